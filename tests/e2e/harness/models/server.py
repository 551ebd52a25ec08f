"""What mock model servers have in common: the script, the record of requests and streaming over HTTP."""

import base64
import contextlib
import hashlib
import json
import select
import socket
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from ..loopback import Exchange
from .replies import Document, Drop, End, Finish, HttpError, Raw, Reply, Stall, Step, ToolCall, Usage
from .requests import ModelRequest, Rejected

# What a dialect makes of a reply: bytes to send, between the steps that act on the connection.
Piece = bytes | Stall | Drop | End

R = TypeVar("R", bound=ModelRequest)


class MockModel(ABC, Generic[R]):
    """A provider's API on loopback. A rejected or unscripted request fails the test."""

    content_type = "text/event-stream"
    key = "mock-key-5f3a9c1e7b2d4068"
    request_type: type[R]
    provider: str
    model: str

    # How this API says each of these things.
    truncated: Finish
    refused: Finish | None
    busy_in_stream: Raw
    bad_key: HttpError
    overflow: HttpError
    spent_quota: HttpError

    def __init__(self) -> None:
        # Each signature or piece of encrypted reasoning that it has given out.
        self.signatures: list[str] = []
        self.requests: list[R] = []
        self.unused: deque[Reply | Callable[[R], Reply]] = deque()
        self.faults: list[str] = []
        self._fallback: Callable[[R], Reply] | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port: int = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.serve(listener)

    @property
    def name(self) -> str:
        """The value for `--model`."""
        return f"{self.provider}:{self.model}"

    @property
    @abstractmethod
    def env(self) -> dict[str, str]:
        """The variables that point acpkit here."""

    @abstractmethod
    def authorised(self, request: R) -> bool: ...

    @abstractmethod
    def check(self, request: R) -> None:
        """Raises `Rejected` where the real API would refuse."""

    @abstractmethod
    def encode(self, request: R, steps: list[Step]) -> Iterator[Piece]: ...

    @abstractmethod
    def encode_error(self, error: HttpError) -> bytes: ...

    def side_route(self, path: str, headers: dict[str, str], body: bytes) -> Document | None:
        """Answers a request that is not for a reply."""
        return None

    def rate_limited(self, seconds: int) -> HttpError:
        return HttpError(429, "Rate limit reached.", {"retry-after": str(seconds)}, "rate_limit_exceeded")

    def seal_of(self, content: str) -> str:
        """Only this provider's model makes this, and only for this content."""
        return base64.b64encode(hashlib.sha256(f"{self.name} {content}".encode()).digest()).decode()

    def sign(self, content: str) -> str:
        self.signatures.append(self.seal_of(content))
        return self.signatures[-1]

    def script(self, *replies: Reply | Callable[[R], Reply]) -> None:
        """Queues one reply for each coming request."""
        self.unused.extend(replies)

    def always(self, reply: Reply | Callable[[R], Reply]) -> None:
        """Answers every request for which nothing is queued."""
        self._fallback = reply if callable(reply) else lambda _: reply

    def serve(self, listener: socket.socket) -> None:
        """Answers on this socket too, which may belong to another network namespace."""

        def accept() -> None:
            with listener:
                while not self._closed.is_set():
                    if _readable(listener):
                        threading.Thread(target=self._converse, args=listener.accept(), daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()

    def finish(self) -> None:
        self._closed.set()
        assert not self.faults, "\n".join(self.faults)

    def _converse(self, connection: socket.socket, address: Any) -> None:
        with connection, contextlib.suppress(ConnectionError):
            _Exchange(connection, address, self)  # type: ignore[arg-type]

    def _answer(self, path: str, headers: dict[str, str], body: bytes) -> Document | HttpError | Iterable[Piece]:
        try:
            if document := self.side_route(path, headers, body):
                return document
            request = self.request_type(path, headers, json.loads(body))
            with self._lock:
                self.requests.append(request)
                if not self.authorised(request):
                    return self.bad_key
                self.check(request)
                reply = self.unused.popleft() if self.unused else self._fallback
            if reply is None:
                raise Rejected("the test has scripted no reply for it")
            if callable(reply):
                reply = reply(request)
            if isinstance(reply, HttpError):
                return reply
            return list(self.encode(request, reply if isinstance(reply, list) else [reply]))
        except Exception as error:
            reason = str(error) if isinstance(error, Rejected) else traceback.format_exc()
            self.faults.append(f"The mock model refused a request to {path}: {reason}\n{body[:4000]!r}")
            return HttpError(400, reason)


def event(data: dict[str, Any]) -> bytes:
    """A server-sent event, named after its `type` if it has one."""
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


def in_any_dialect(step: Step) -> Iterator[Piece]:
    """A step that is not content. `Finish` and `Usage` are left for the end of the stream."""
    if isinstance(step, Raw):
        yield step.event if isinstance(step.event, bytes) else event(step.event)
    elif not isinstance(step, Finish | Usage):
        yield step


def halves(text: str) -> list[str]:
    """As in a real stream, no one fragment of a call's arguments is valid JSON."""
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def usage_in(steps: list[Step]) -> Usage:
    return next((step for step in steps if isinstance(step, Usage)), Usage())


def reason_in(steps: list[Step], plain: str, with_calls: str | None = None) -> str:
    """Why the reply stops."""
    usual = with_calls if with_calls and any(isinstance(step, ToolCall) for step in steps) else plain
    return next((step.reason for step in steps if isinstance(step, Finish)), usual)


class _Exchange(Exchange):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: MockModel  # type: ignore[assignment]

    def do_POST(self) -> None:
        answer = self.server._answer(self.path, self.lowered_headers, self.read_body())
        if isinstance(answer, Document):
            self._send_error(HttpError(answer.status, body=json.dumps(answer.body).encode()))
        elif isinstance(answer, HttpError):
            self._send_error(answer)
        else:
            self._stream(answer)

    def _send_head(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_error(self, error: HttpError) -> None:
        body = self.server.encode_error(error) if error.body is None else error.body
        usual = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        self._send_head(error.status, usual | {name.title(): value for name, value in error.headers.items()})
        self.wfile.write(body)

    def _stream(self, pieces: Iterable[Piece]) -> None:
        self._send_head(200, {"Content-Type": self.server.content_type, "Transfer-Encoding": "chunked"})
        for piece in pieces:
            if isinstance(piece, End):
                break
            if isinstance(piece, Drop) or (isinstance(piece, Stall) and not self._outlast(piece)):
                self.close_connection = True
                return
            if isinstance(piece, bytes) and piece:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def _outlast(self, stall: Stall) -> bool:
        """Returns whether the reply should go on."""
        stall.reached.set()
        deadline = time.monotonic() + stall.seconds
        while not stall.released.is_set() and time.monotonic() < deadline:
            if self.server._closed.is_set():
                return False
            # In the middle of a response, the only thing left for a client to send is its hang-up.
            if _readable(self.connection):
                stall.abandoned.set()
                return False
        return True


def _readable(connection: socket.socket) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(20))
