"""JSON-RPC with an agent. Every message that it sends is checked, and a fault ends the test's next wait."""

import itertools
import json
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from .process import AgentProcess
from .schema import Violation
from .transcript import Card, Transcript
from .wire import Message, Wire

# Only failures wait this long, and a debug build compiles slowly on a busy machine.
WAIT_SECONDS = 60

T = TypeVar("T")


class RpcError(Exception):
    """The agent answered with an error."""

    def __init__(self, error: dict[str, Any]) -> None:
        self.code: int = error["code"]
        self.message: str = error["message"]
        self.data: Any = error.get("data")
        super().__init__(f"{self.message} ({self.code})" + ("" if self.data is None else f": {self.data}"))


@dataclass
class Request:
    """A request from the agent. It stays open until a handler or the test answers it."""

    _connection: "Connection" = field(repr=False)
    id: Any
    method: str
    params: dict[str, Any]
    answered: bool = False
    withdrawn: bool = False

    def answer(self, result: Any) -> None:
        self._respond({"result": result})

    def fail(self, code: int, message: str) -> None:
        self._respond({"error": {"code": code, "message": message}})

    @property
    def card(self) -> Card:
        """What a permission request shows."""
        return Card.of(self.params["toolCall"])

    def choose(self, wanted: str) -> None:
        """Answers a permission request with the first option of this kind or id."""
        options = self.params["options"]
        matches = [option["optionId"] for option in options if wanted in (option["kind"], option["optionId"])]
        assert matches, f"{wanted} is not among {options}"
        self.answer({"outcome": {"outcome": "selected", "optionId": matches[0]}})

    def _respond(self, body: Message) -> None:
        self.answered = True
        self._connection.write({"id": self.id} | body)


# Runs on the reading thread, so it must not wait for the agent.
Handler = Callable[[Request], None]


class Call(Transcript):
    """A request to the agent, with what the agent sent for its session until the response."""

    def __init__(self, connection: "Connection", request: Message) -> None:
        params = request.get("params")
        session_id = params.get("sessionId") if isinstance(params, dict) else None
        super().__init__(connection.log, session_id, len(connection.log))
        self._connection = connection
        self.id = request["id"]
        self.method = request["method"]
        self.response: Message = {}

    def finish(self, response: Message) -> None:
        self._end = len(self._log)
        self.response = response

    @property
    def done(self) -> bool:
        return bool(self.response)

    def wait(self, seconds: float = WAIT_SECONDS) -> Self:
        """Waits for the response, and raises `RpcError` if it is an error."""
        self._wait_for_response(seconds)
        if "error" in self.response:
            raise RpcError(self.response["error"])
        return self

    def settle(self) -> Message:
        """Waits for the response, and returns it whether or not it is an error."""
        self._wait_for_response(WAIT_SECONDS)
        return self.response

    def wait_for(self, condition: Callable[[Self], T], seconds: float = WAIT_SECONDS) -> T:
        """Waits until `condition(self)` is true, and fails if the response comes first."""
        self._connection.wait_for(lambda: self.done or condition(self), f"a condition in {self.method}", seconds)
        value = condition(self)
        assert value, f"{self.method} ended before the condition held: {self.response}"
        return value

    @property
    def result(self) -> Any:
        return self.wait().response["result"]

    @property
    def stop_reason(self) -> str:
        return self.result["stopReason"]

    @property
    def error(self) -> RpcError:
        """Waits for the response, which must be an error."""
        self._wait_for_response(WAIT_SECONDS)
        assert "error" in self.response, f"{self.method} succeeded: {self.response['result']}"
        return RpcError(self.response["error"])

    def _wait_for_response(self, seconds: float) -> None:
        self._connection.wait_for(lambda: self.done, f"the response to {self.method}", seconds)


class Connection:
    def __init__(self, process: AgentProcess, handlers: dict[str, Handler]) -> None:
        self.process = process
        self.handlers = handlers
        self.log: list[Message] = []
        self.requests: list[Request] = []
        # Errors that answer no call, which only `write_raw` may cause.
        self.stray_errors: list[RpcError] = []
        self._wire = Wire()
        self._ids = itertools.count(1)
        self._calls: dict[Any, Call] = {}
        self._faults: list[str] = []
        self._ended = False
        self._changed = threading.Condition()
        process.listen(self._on_line, self._on_end)

    def call(self, method: str, params: Any = None, **envelope: Any) -> Call:
        """Sends a request without waiting. `envelope` adds or replaces top-level members."""
        request = {"id": next(self._ids), "method": method, "params": {} if params is None else params} | envelope
        with self._changed:
            call = self._calls[request["id"]] = Call(self, request)
            self.write(request)
        return call

    def request(self, method: str, params: Any = None) -> Any:
        return self.call(method, params).result

    def notify(self, method: str, params: Any) -> None:
        self.write({"method": method, "params": params})

    def write(self, message: Message) -> None:
        with self._changed:
            self._wire.from_client(message)
            self.process.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")

    def write_raw(self, data: bytes) -> None:
        """Writes malformed input as it is, with no newline added."""
        self._wire.garbled = True
        self.process.write(data)

    def held(self, count: int = 1) -> list[Request]:
        """Waits until at least `count` of the agent's requests are open, and returns all that are."""

        def enough() -> list[Request]:
            still_open = [request for request in self.requests if not request.answered and not request.withdrawn]
            return still_open if len(still_open) >= count else []

        return self.wait_for(enough, f"{count} open request(s)")

    def wait_for(self, condition: Callable[[], T], what: str = "a condition", seconds: float = WAIT_SECONDS) -> T:
        """Tests `condition` after each message, and returns its first true value."""
        with self._changed:
            self._changed.wait_for(lambda: self._faults or self._ended or condition(), seconds)
            self.raise_faults()
            if value := condition():
                return value
            cause = "the agent closed its stdout" if self._ended else f"{seconds} s passed"
            latest = "\n".join(json.dumps(message)[:400] for message in self.log[-5:])
            raise AssertionError(f"{cause} before {what}. Its last messages:\n{latest}")

    def raise_faults(self) -> None:
        """Raises each fault once."""
        with self._changed:
            faults, self._faults = self._faults, []
        if faults:
            raise Violation("\n".join(faults[:5]))

    def _on_line(self, line: bytes) -> None:
        with self._changed:
            try:
                self._dispatch(self._wire.from_agent(line))
            except Violation as violation:
                self._faults.append(str(violation))
            except Exception:
                self._faults.append(f"a handler failed:\n{traceback.format_exc()}")
            self._changed.notify_all()

    def _on_end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _dispatch(self, message: Message) -> None:
        self.log.append(message)
        if "method" not in message:
            if call := self._calls.pop(message["id"], None):
                call.finish(message)
            elif "error" in message:
                self.stray_errors.append(RpcError(message["error"]))
        elif "id" in message:
            request = Request(self, message["id"], message["method"], message.get("params") or {})
            self.requests.append(request)
            if request.method not in self.handlers:
                request.fail(-32601, "Method not found")
                raise Violation(f"the test did not expect this request: {json.dumps(message)[:2000]}")
            self.handlers[request.method](request)
        elif message["method"] == "$/cancel_request":
            for request in self.requests:
                request.withdrawn |= request.id == message["params"]["requestId"]
