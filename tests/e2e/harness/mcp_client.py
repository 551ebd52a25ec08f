"""The official Python MCP SDK as a client of `acpkit mcp`, for tests that are not asynchronous."""

import contextlib
import queue
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client
from mcp_types import CallToolResult, ElicitResult, Tool

from .connection import WAIT_SECONDS

# Gives the result of an elicitation, from its parameters. None leaves it open.
User = Callable[[Any], dict[str, Any] | None]


@dataclass
class Answer:
    message: CallToolResult

    @property
    def result(self) -> str:
        assert not self.message.is_error, self._text
        return self._text

    @property
    def refusal(self) -> str:
        assert self.message.is_error, f"the call succeeded: {self._text!r}"
        return self._text

    @property
    def _text(self) -> str:
        return "".join(block.text for block in self.message.content if block.type == "text")


class McpClient:
    """Offers elicitation only if it has a `user`. `mode` is the SDK's way to settle on a protocol version."""

    def __init__(
        self, command: list[str], env: dict[str, str], cwd: Path, stderr: Path, user: User | None, mode: str
    ) -> None:
        self.questions: list[Any] = []
        # The questions that were left open, and those of them that the server then withdrew.
        self.open_questions: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.withdrawn: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._user, self._stderr = user, stderr
        with contextlib.ExitStack() as cleanup:
            self._portal = cleanup.enter_context(start_blocking_portal())
            server = StdioServerParameters(command=command[0], args=command[1:], env=env, cwd=cwd)
            transport = stdio_client(server, cleanup.enter_context(stderr.open("w")))
            client = Client(
                transport,
                mode=mode,
                read_timeout_seconds=WAIT_SECONDS,
                elicitation_callback=self._elicit if user else None,
            )
            self.sdk = cleanup.enter_context(self._portal.wrap_async_context_manager(client))
            self._cleanup = cleanup.pop_all()

    def tools(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self._portal.call(self.sdk.list_tools).tools}

    def start(self, tool: str, /, **arguments: Any) -> Future[CallToolResult]:
        """Cancelling the future cancels the request."""
        return self._portal.start_task_soon(self.sdk.call_tool, tool, arguments)

    def call(self, tool: str, /, **arguments: Any) -> Answer:
        return Answer(self.start(tool, **arguments).result())

    @property
    def stderr(self) -> str:
        return self._stderr.read_text(errors="replace")

    def close(self) -> None:
        self._cleanup.close()

    async def _elicit(self, _context: Any, question: Any) -> ElicitResult:
        self.questions.append(question)
        if (answer := self._user(question)) is not None:
            return ElicitResult(**answer)
        self.open_questions.put(question)
        try:
            await anyio.sleep_forever()
        finally:
            self.withdrawn.put(question)
