"""An OTLP/HTTP receiver, which decodes with OpenTelemetry's own message definitions."""

import threading
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from .connection import WAIT_SECONDS
from .loopback import Exchange, LoopbackServer


@dataclass
class Span:
    message: trace_pb2.Span
    resource: dict[str, Any]
    children: list["Span"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.message.name

    @property
    def attributes(self) -> dict[str, Any]:
        return _plain(self.message.attributes)

    @property
    def error(self) -> str | None:
        """Its `error.type`, which must agree with its status."""
        kind = self.attributes.get("error.type")
        assert (kind is not None) == (self.message.status.code == trace_pb2.Status.STATUS_CODE_ERROR), self.message
        return kind

    def outline(self) -> list[str]:
        """Its name, and under it those of its descendants in the order in which they began."""
        return [self.name, *(f"  {line}" for child in self.children for line in child.outline())]


@dataclass
class Export:
    path: str
    # With names in lower case.
    headers: dict[str, str]
    body: bytes


class Collector(LoopbackServer):
    def __init__(self) -> None:
        super().__init__(_Exchange)
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url}
        self.exports: list[Export] = []
        self.received = threading.Event()
        self.status = 200
        # While this is clear, exports get no answer.
        self.answering = threading.Event()
        self.answering.set()

    def close(self) -> None:
        self.answering.set()
        super().close()

    def wait_for_export(self) -> None:
        assert self.received.wait(WAIT_SECONDS), "nothing was exported"

    @property
    def everything(self) -> bytes:
        return b"".join(export.body for export in self.exports)

    @property
    def spans(self) -> list[Span]:
        """In the order in which they began."""
        spans = [
            Span(message, _plain(batch.resource.attributes))
            for export in self.exports
            for batch in ExportTraceServiceRequest.FromString(export.body).resource_spans
            for scope in batch.scope_spans
            for message in scope.spans
        ]
        spans.sort(key=lambda span: span.message.start_time_unix_nano)
        by_id = {(span.message.trace_id, span.message.span_id): span for span in spans}
        for span in spans:
            if span.message.parent_span_id:
                parent = by_id.get((span.message.trace_id, span.message.parent_span_id))
                assert parent, f"the parent of {span.name} was not exported"
                parent.children.append(span)
        return spans

    @property
    def roots(self) -> list[Span]:
        return [span for span in self.spans if not span.message.parent_span_id]

    def named(self, prefix: str) -> list[Span]:
        return [span for span in self.spans if span.name.startswith(prefix)]


def _plain(attributes: Any) -> dict[str, Any]:
    plain = {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in attributes}
    assert len(plain) == len(attributes), f"a key is repeated: {attributes}"
    return plain


class _Exchange(Exchange):
    server: Collector

    def do_POST(self) -> None:
        self.server.exports.append(Export(self.path, self.lowered_headers, self.read_body()))
        self.server.received.set()
        self.server.answering.wait()
        self.answer(self.server.status, headers={"Content-Type": "application/x-protobuf"})
