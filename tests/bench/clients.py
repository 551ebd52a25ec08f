"""A client for each way to reach an agent. Unlike the tests' client, these use one thread and check no schema."""

import itertools
import json
import re
import signal
import socket
import tempfile
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from model import LAST, Order
from processes import Process, Stopwatch, timed

# From a stalled answer's first text to its cancellation, so that the host is idle by then.
SETTLE_SECONDS = 0.02


@dataclass
class Reply:
    ms: float
    session: str
    # Each piece of the agent's text, after the nanoseconds since 1970 at which it came.
    chunks: list[tuple[int, str]] = field(default_factory=list)
    cancelled: bool = False

    @property
    def text(self) -> str:
        return "".join(text for _, text in self.chunks)


class Agent(Protocol):
    # From nothing to being able to open a session.
    start_ms: float
    processes: Sequence[Process]

    def open(self, session: str | None = None) -> Reply:
        """Loads a stored session, or makes a new one."""

    def prompt(self, session: str, order: Order) -> Reply:
        """An order to stall is cancelled, and only that is timed."""


class WebSocket:
    """Has a `Process`'s `send` and `receive`."""

    def __init__(self, url: str, token: str) -> None:
        address = urlsplit(url)
        self.socket = socket.create_connection((address.hostname, address.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._protocol = ClientProtocol(parse_uri(url), max_size=None)
        self._messages: deque[bytes] = deque()
        self._parts: list[bytes] = []
        request = self._protocol.connect()
        request.headers["Authorization"] = f"Bearer {token}"
        self._protocol.send_request(request)
        self._flush()
        while self._protocol.state.name == "CONNECTING":
            self._read()

    def send(self, line: bytes) -> None:
        self._protocol.send_text(line)
        self._flush()

    def receive(self) -> bytes:
        while not self._messages:
            self._read()
        return self._messages.popleft()

    def _flush(self) -> None:
        for data in self._protocol.data_to_send():
            self.socket.sendall(data)

    def _read(self) -> None:
        data = self.socket.recv(1 << 16)
        assert data, "the server closed the connection"
        self._protocol.receive_data(data)
        assert not self._protocol.handshake_exc, self._protocol.handshake_exc
        for frame in self._protocol.events_received():
            if isinstance(frame, Frame) and frame.opcode in (Opcode.TEXT, Opcode.CONT):
                self._parts.append(frame.data)
                if frame.fin:
                    self._messages.append(b"".join(self._parts))
                    self._parts.clear()
        self._flush()


class Rpc:
    """JSON-RPC, one request at a time."""

    def __init__(self, peer: Process | WebSocket) -> None:
        self._peer = peer
        self._id = 0
        self.chunks: list[tuple[int, str]] = []

    def request(self, method: str, **params: Any) -> Any:
        self.begin(method, **params)
        return self.result()

    def begin(self, method: str, **params: Any) -> None:
        self._id += 1
        self.chunks = []
        self._peer.send(json.dumps({"jsonrpc": "2.0", "id": self._id, "method": method, "params": params}).encode())

    def notify(self, method: str, **params: Any) -> None:
        self._peer.send(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}).encode())

    def result(self) -> Any:
        while "id" not in (message := self.receive()):
            pass
        assert "result" in message and message["id"] == self._id, f"unexpected: {str(message)[:500]}"
        return message["result"]

    def receive(self) -> dict[str, Any]:
        line = self._peer.receive()
        now, message = time.time_ns(), json.loads(line)
        update = message.get("params", {}).get("update", {})
        if update.get("sessionUpdate") == "agent_message_chunk":
            self.chunks.append((now, update["content"]["text"]))
        return message


class Acp(Rpc):
    def __init__(self, peer: Process | WebSocket, processes: Sequence[Process], cwd: Path, since: Stopwatch) -> None:
        super().__init__(peer)
        self.processes = processes
        self.place = {"cwd": str(cwd), "mcpServers": []}
        self.request("initialize", protocolVersion=1, clientCapabilities={})
        self.start_ms = since()

    def open(self, session: str | None = None) -> Reply:
        watch = Stopwatch()
        if session:
            self.request("session/load", sessionId=session, **self.place)
        else:
            session = self.request("session/new", **self.place)["sessionId"]
        return Reply(watch(), session, self.chunks)

    def prompt(self, session: str, order: Order) -> Reply:
        return self.say(session, order.prompt, cancel_at=order.tag if order.stall else None)

    def say(self, session: str, text: str, cancel_at: str | None = None) -> Reply:
        watch = Stopwatch()
        self.begin("session/prompt", sessionId=session, prompt=[{"type": "text", "text": text}])
        if cancel_at:
            while not any(cancel_at in text for _, text in self.chunks):
                assert "id" not in (message := self.receive()), f"the turn ended by itself: {message}"
            time.sleep(SETTLE_SECONDS)
            watch = Stopwatch()
            self.notify("session/cancel", sessionId=session)
        stop = self.result()["stopReason"]
        return Reply(watch(), session, self.chunks, stop == "cancelled")


class Library:
    """Drives host/benches/library.rs, which does the timing."""

    def __init__(self, process: Process) -> None:
        self.processes = [process]
        self.start_ms = json.loads(process.receive())["seconds"] * 1000

    def open(self, session: str | None = None) -> Reply:
        return self._request(do="open", session=session)

    def prompt(self, session: str, order: Order) -> Reply:
        cancel_after = SETTLE_SECONDS if order.stall else None
        return self._request(do="prompt", session=session, text=order.prompt, cancel_after=cancel_after)

    def _request(self, **request: Any) -> Reply:
        self.processes[0].send(json.dumps(request).encode())
        reply = json.loads(self.processes[0].receive())
        return Reply(reply["seconds"] * 1000, reply["session"], reply["chunks"], reply["stop"] == "cancelled")


class PromptCommand:
    """`acpkit prompt`, with a process for each turn."""

    start_ms = 0.0
    processes: Sequence[Process] = ()

    def __init__(self, spawn: Callable[..., Process]) -> None:
        self._spawn = spawn
        self.stalled_memory = 0.0

    def open(self, session: str | None = None) -> Reply:
        return Reply(0, session or "")

    def prompt(self, session: str, order: Order) -> Reply:
        resume = ["--resume", session] if session else []
        # Only --json gives a new session's id, and it holds the text back until the end.
        with_json = not (order.stall or order.stamps)
        text, watch, chunks = order.prompt, Stopwatch(), []
        with self._spawn(text, *resume, *["--json"] * with_json) as process:
            while data := process.child.stdout.read1():
                chunks.append((time.time_ns(), data.decode()))
                if order.stall:
                    time.sleep(SETTLE_SECONDS)
                    self.stalled_memory, watch = process.memory(), Stopwatch()
                    process.child.send_signal(signal.SIGINT)
                    break
            process.finish(130 if order.stall else 0)
            reply = Reply(watch(), session, chunks, order.stall)
        if with_json:
            report = json.loads(reply.text)
            return Reply(reply.ms, report["session"], [(0, report["text"])])
        return reply


class Floor:
    """What is left with no host: the model's replies to requests of the same size, and the client's messages through
    `cat`. Nothing is stored, and the clock stops while a reply is parsed."""

    # About the size of `coder`'s prompt and tools.
    PREAMBLE = b" " * 8000

    def __init__(self, cat: Callable[..., Process], port: int, stored: dict[str, list[str]]) -> None:
        """`stored` holds the prompts and answers of the sessions that can be loaded."""
        watch = Stopwatch()
        self.processes = [cat()]
        self._pipe = Rpc(self.processes[0])
        self._pass("initialize")
        self.start_ms = watch()
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._cat, self._stored = cat, stored
        self._requests: dict[str, bytearray] = {}

    def open(self, session: str | None = None) -> Reply:
        texts = self._stored[session] if session else []
        session = session or f"new{len(self._requests)}"
        self._requests[session] = bytearray(self.PREAMBLE + json.dumps(texts).encode())
        reply = Reply(timed(self._pass, "session/new")[0], session)
        if texts:
            with tempfile.NamedTemporaryFile("w") as file:
                for kind, text in zip(itertools.cycle(["user_message_chunk", "agent_message_chunk"]), texts):
                    update = {"sessionUpdate": kind, "content": {"type": "text", "text": text}}
                    print(json.dumps({"params": {"sessionId": session, "update": update}}), file=file)
                print(json.dumps({"id": 0, "result": {}}), file=file, flush=True)
                replay = Rpc(self._cat(file.name))
                reply.ms += timed(replay.result)[0]
                reply.chunks = replay.chunks
        return reply

    def prompt(self, session: str, order: Order) -> Reply:
        request, text = self._requests[session], order.prompt
        watch = Stopwatch()
        self._pass(text)
        request += text.encode()
        if order.stall:
            time.sleep(SETTLE_SECONDS)
            return Reply(timed(self._pass, "session/cancel")[0], session, cancelled=True)
        for calls in order.rounds:
            self._complete(request)
            results = [expected.ljust(1000) for _, _, expected in calls]
            self._pass("tool_call", *results)
            request += b'"tool_calls"' + "".join(results).encode()
        received = self._complete(request)
        ms, chunks, rest = watch(), [], b""
        for at, data in received:
            events, _, rest = (rest + data).rpartition(b"\n\n")
            chunks += [(at, json.loads(text)) for text in re.findall(rb'"content":("(?:[^"\\]|\\.)*")', events)]
        reply = Reply(ms, session, chunks)
        answer, watch = reply.text, Stopwatch()
        # In pieces that a pipe can hold.
        self._pass(*(answer[at : at + 30_000] for at in range(0, len(answer), 30_000)))
        reply.ms += watch()
        request += answer.encode()
        return reply

    def _pass(self, *texts: str) -> None:
        for text in texts:
            self._pipe.notify("floor", text=text)
            self._pipe.receive()

    def _complete(self, request: bytearray) -> list[tuple[int, bytes]]:
        self.socket.sendall(b"POST / HTTP/1.1\r\ncontent-length: %d\r\n\r\n" % len(request), socket.MSG_MORE)
        self.socket.sendall(request)
        received, end = [], b""
        while not end.endswith(b"\n" + LAST):
            data = self.socket.recv(1 << 20)
            assert data, "the model hung up"
            received.append((time.time_ns(), data))
            end = end[-8:] + data[-8:]
        return received


class Conversation:
    """A session in which every answer is checked."""

    def __init__(self, agent: Agent, stored: str | None = None, prompts: int = 0) -> None:
        """A `stored` session is loaded, and must have that many `prompts`."""
        self._agent, self.prompts = agent, prompts
        self.opened = agent.open(stored)
        self.id = self.opened.session

    def ask(self, order: Order) -> Reply:
        reply = self._agent.prompt(self.id, order)
        self.id = reply.session
        self.prompts += 1
        assert reply.cancelled == order.stall, "only a stalled turn should end as cancelled"
        if not order.stall:
            # The conformance guests' middleware says these marks around each answer.
            answer, expected = reply.text.lstrip("<()\n"), order.answer(self.prompts)
            rest = answer[len(expected) :].strip(")>\n")
            is_right = answer.startswith(expected.rstrip()) and (order.echo or order.stamps or not rest)
            assert is_right, f"the answer should be {expected[:80]!r}, but is {answer[:1200]!r}"
        return reply

    def time(self, **order: Any) -> float:
        return self.ask(Order(**order)).ms


def warm(agent: Agent) -> Conversation:
    """A new session, after its first turn."""
    conversation = Conversation(agent)
    conversation.time()
    return conversation
