"""An MCP server on Streamable HTTP, whose tools and answers a test sets."""

import json
from collections.abc import Callable
from typing import Any

from .client import Client
from .driver import Driver, eventually
from .loopback import Exchange, LoopbackServer
from .models import MockModel

KEY = "key-in-the-path"
# In place of a result: the connection breaks, before any answer or within a stream that could be resumed.
HANG_UP, BREAK_STREAM = object(), object()


class McpSite(LoopbackServer):
    """It lists one tool to a page, agrees to any version, and resumes no stream."""

    def __init__(self) -> None:
        super().__init__(_Exchange)
        self.schemas: dict[str, Any] = {"one": {"type": "object"}}
        self.result: Any = {"content": [{"type": "text", "text": "called"}]}
        self.received: list[dict[str, Any]] = []

    def coder(self, agent: Callable[..., Client], model: MockModel, name: str = "own") -> Driver:
        """A session of `coder` that has this server's tools."""
        entry = {"type": "http", "name": name, "url": f"{self.url}/{KEY}", "headers": []}
        driver = Driver(agent("coder", "--approve", "all", model=model), model, mcpServers=[entry])  # type: ignore[arg-type]
        eventually(lambda: "; starting" not in driver.session.prompt("/mcp-servers").text, "the server answered")
        return driver

    def answer(self, method: str, params: dict[str, Any]) -> Any:
        if method == "initialize":
            about = {"serverInfo": {"name": "test", "version": "1"}, "capabilities": {"tools": {}}}
            return about | {"protocolVersion": params["protocolVersion"]}
        if method == "tools/list":
            page = int(params.get("cursor", 0))
            tools = [{"name": name, "inputSchema": schema} for name, schema in self.schemas.items()]
            return {"tools": tools[page : page + 1]} | ({"nextCursor": str(page + 1)} if tools[page:] else {})
        return self.result


class _Exchange(Exchange):
    server: McpSite

    def do_POST(self) -> None:
        message = json.loads(self.read_body())
        self.server.received.append(message)
        if "id" not in message:
            return self._send(202, "text/plain", "")
        result = self.server.answer(message["method"], message.get("params") or {})
        if result is BREAK_STREAM:
            self._send(200, "text/event-stream", "id: 1\nretry: 0\ndata:\n\n")
        elif result is not HANG_UP:
            self._send(200, "application/json", json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}))

    def do_GET(self) -> None:
        """Hangs up, as a server that has died does."""

    def _send(self, status: int, kind: str, body: str) -> None:
        self.answer(status, body.encode(), {"Content-Type": kind})
