"""A remote agent that the test speaks for, so as to see what a mirror sends it and lets it do."""

import contextlib
import itertools
import json
import socket
import threading
from collections.abc import Callable
from typing import Any

from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from .driver import eventually
from .wire import Message


class FakeRemote:
    """Answers each request from `results`, and leaves any other open. `metadata=None` has no such route."""

    def __init__(self, metadata: dict[str, Any] | None = None) -> None:
        self.metadata = metadata
        self.http_requests: list[Request] = []
        self.received: list[Message] = []
        self.connections: list[ServerConnection] = []
        self._numbers = itertools.count(1)
        # Given, it answers an HTTP request in place of the usual routes, unless it returns None.
        self.intercept: Callable[[ServerConnection, Request], Response | None] = lambda *_: None
        self.results: dict[str, Callable[[dict[str, Any]], Any]] = {
            "initialize": lambda _: {
                "protocolVersion": 1,
                "agentCapabilities": {"loadSession": True, "sessionCapabilities": {"resume": {}}},
            },
            "session/new": self._new_session,
            "session/fork": self._new_session,
            "session/load": lambda _: {},
            "session/resume": lambda _: {},
            "session/close": lambda _: {},
            "session/delete": lambda _: {},
            "session/list": lambda _: {"sessions": []},
            "session/prompt": lambda _: {"stopReason": "end_turn"},
        }
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"ws://127.0.0.1:{listener.getsockname()[1]}/acp/ws"
        self._server = serve(self._converse, sock=listener, process_request=self._route, max_size=None)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()

    def params(self, method: str) -> list[dict[str, Any]]:
        return [message["params"] for message in self.received if message.get("method") == method]

    def wait_for(self, method: str) -> Message:
        """The latest message of this method, once there is one."""
        eventually(lambda: self.params(method), f"the remote got {method}")
        return [message for message in self.received if message.get("method") == method][-1]

    def send(self, **message: Any) -> None:
        self.connections[-1].send(json.dumps({"jsonrpc": "2.0"} | message))

    def request(self, method: str, params: dict[str, Any]) -> Message:
        """Asks the editor, and returns the whole response."""
        request_id = f"remote-{next(self._numbers)}"
        self.send(id=request_id, method=method, params=params)

        def responses() -> list[Message]:
            return [message for message in self.received if message.get("id") == request_id]

        eventually(responses, f"the response to {method}")
        return responses()[0]

    def _new_session(self, _: dict[str, Any]) -> dict[str, str]:
        return {"sessionId": f"session-{next(self._numbers)}"}

    def _route(self, connection: ServerConnection, request: Request) -> Response | None:
        self.http_requests.append(request)
        if (response := self.intercept(connection, request)) or request.path == "/acp/ws":
            return response
        if request.path == "/acp" and self.metadata is not None:
            return connection.respond(200, json.dumps(self.metadata))
        return connection.respond(404, "not found\n")

    def _converse(self, connection: ServerConnection) -> None:
        self.connections.append(connection)
        with contextlib.suppress(ConnectionClosed):
            for text in connection:
                message = json.loads(text)
                self.received.append(message)
                if "id" in message and (result := self.results.get(message.get("method"))):
                    reply = {"jsonrpc": "2.0", "id": message["id"], "result": result(message["params"])}
                    connection.send(json.dumps(reply))
