"""Holds many sessions in one `acpkit serve`, on loopback, and prints what they cost it.

Each streaming session has a connection of its own, and the idle ones, which have had one turn, share those. Every word
of an answer names its prompt. An error, a crossed message or too much memory ends the run with status 1.
Run this on Linux, with the tests' Python. Other flags, such as `--store`, go to acpkit.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Coroutine, Iterable
from pathlib import Path
from typing import Any

from websockets.asyncio.client import ClientConnection, connect

ROOT = Path(__file__).resolve().parents[2]
TOKEN = "load-test-0123456789abcdef"
MOST_BYTES = 500_000_000
# A streamed answer, and a short one.
WORDS, WORDS_A_SECOND, FEW_WORDS = 50, 20, 3
# Requests at once, outside the streaming phase.
AT_ONCE = 10


class Failure(Exception):
    pass


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


def answer(prompt: str) -> list[str]:
    """A prompt is its session's name, its number in that session, and a kind of answer."""
    return [f"{prompt}:{number} " for number in range(WORDS if prompt.endswith("/stream") else FEW_WORDS)]


class Model:
    """OpenAI's Chat Completions. One event loop carries more streams than the tests' mock, which has a thread each."""

    def __init__(self) -> None:
        self.go_on = asyncio.Event()
        self.streams = self.floods = 0
        # Set while the host is not taking the answer that has no end.
        self.held_up = asyncio.Event()
        self.flooded_bytes = 0

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                length = int(head.partition(b"content-length:")[2].split()[0])
                messages = json.loads(await reader.readexactly(length))["messages"]
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n")
                writer.write(b"Transfer-Encoding: chunked\r\n\r\n")
                await self.reply([it["content"] for it in messages if it["role"] in ("user", "assistant")], writer)
                writer.write(chunk(event({}, "stop") + b"data: [DONE]\n\n") + chunk(b""))

    async def reply(self, history: list[str], writer: asyncio.StreamWriter) -> None:
        *earlier, prompt = history
        name, number, kind = prompt.split("/")
        if len(earlier) != 2 * int(number) or not all(text.startswith(f"{name}/") for text in earlier):
            writer.write(word(f"the model was given another history: {history}"))
        elif kind == "flood":
            await self.flood(writer)
        elif kind == "stream":
            first, *rest = answer(prompt)
            self.streams += 1
            writer.write(word(first))
            await self.go_on.wait()
            for text in rest:
                await asyncio.sleep(1 / WORDS_A_SECOND)
                writer.write(word(text))
            self.streams -= 1
        else:
            writer.writelines(map(word, answer(prompt)))

    async def flood(self, writer: asyncio.StreamWriter) -> None:
        piece = word("flood " * 1000)
        self.floods += 1
        try:
            while True:
                writer.write(piece)
                self.flooded_bytes += len(piece)
                stuck = asyncio.get_running_loop().call_later(1, self.held_up.set)
                await writer.drain()
                stuck.cancel()
                await asyncio.sleep(0)
        finally:
            self.floods -= 1


def event(delta: dict[str, str], finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    body = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "mock", "choices": [choice]}
    return f"data: {json.dumps(body)}\n\n".encode()


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def word(text: str) -> bytes:
    return chunk(event({"content": text}))


class Client:
    def __init__(self, websocket: ClientConnection) -> None:
        self.websocket = websocket
        self.sessions: dict[str, Session] = {}
        self._numbers = itertools.count()
        self._replies: dict[int, asyncio.Future[Any]] = {}

    async def request(self, method: str, **params: Any) -> Any:
        number = next(self._numbers)
        reply = self._replies[number] = asyncio.get_running_loop().create_future()
        await self.websocket.send(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}))
        return await reply

    async def read(self) -> None:
        async for text in self.websocket:
            message = json.loads(text)
            if "result" in message:
                # At once, since the session's first update may be the next message.
                if session_id := message["result"].get("sessionId"):
                    self.sessions[session_id] = Session(self, session_id)
                self._replies.pop(message["id"]).set_result(message["result"])
                continue
            require(message.get("method") == "session/update", f"the server sent {text}")
            session = self.sessions.get(message["params"]["sessionId"])
            require(session, f"a connection was sent another's message: {text}")
            session.take(message["params"]["update"])
        raise Failure("the server closed a connection")

    async def new_session(self, workspace: Path) -> "Session":
        return self.sessions[(await self.request("session/new", cwd=str(workspace), mcpServers=[]))["sessionId"]]


class Session:
    def __init__(self, client: Client, session_id: str) -> None:
        self.client, self.id = client, session_id
        self.begun = asyncio.Event()
        self._turns = itertools.count()
        self._awaited = ""

    def take(self, update: dict[str, Any]) -> None:
        if update["sessionUpdate"] == "agent_message_chunk":
            text = update["content"]["text"]
            require(self._awaited.startswith(text), f"session {self.id} awaited {self._awaited[:80]!r}, not {text!r}")
            self._awaited = self._awaited.removeprefix(text)
            self.begun.set()

    async def turn(self, kind: str = "short") -> float:
        """Returns the seconds that it took."""
        prompt = f"{self.id}/{next(self._turns)}/{kind}"
        self._awaited, began = "".join(answer(prompt)), time.perf_counter()
        result = await self.client.request(
            "session/prompt", sessionId=self.id, prompt=[{"type": "text", "text": prompt}]
        )
        require(result["stopReason"] == "end_turn" and not self._awaited, f"{prompt} was cut short: {result}")
        return time.perf_counter() - began


class Server:
    def __init__(self, pid: int, url: str, workspace: Path) -> None:
        self.url, self.workspace, self._proc = url, workspace, Path(f"/proc/{pid}")

    def memory(self, field: str = "VmRSS") -> int:
        return int((self._proc / "status").read_text().partition(f"{field}:")[2].split()[0]) * 1024

    def cpu_seconds(self) -> float:
        user, system = (self._proc / "stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def descriptors(self) -> int:
        return len(os.listdir(self._proc / "fd"))

    def mappings(self) -> int:
        return (self._proc / "maps").read_text().count("\n")


@contextlib.asynccontextmanager
async def serve(arguments: argparse.Namespace, flags: list[str], folder: Path, port: int) -> AsyncIterator[Server]:
    home, workspace, log = folder / "home", folder / "workspace", folder / "log"
    home.mkdir(mode=0o700)
    workspace.mkdir()
    if arguments.cache:
        (home / "cache").symlink_to(arguments.cache.resolve())
    env = {"ACPKIT_HOME": str(home), "HOME": str(home), "PATH": os.environ["PATH"], "TOKEN": TOKEN}
    env |= {"OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1", "OPENAI_API_KEY": "load-test-key"}
    # Compiled beforehand, so that the compiler's memory is not the peak.
    subprocess.run([arguments.acpkit, "inspect", arguments.target], env=env, stdout=subprocess.DEVNULL, check=True)
    command = [arguments.acpkit, "serve", arguments.target, "--model", "openai-chat:mock", "--root", workspace]
    command += ["--port", "0", "--token-env", "TOKEN", *flags]
    with log.open("wb") as stderr:
        process = await asyncio.create_subprocess_exec(*command, env=env, stdout=subprocess.PIPE, stderr=stderr)
    try:
        url = (await process.stdout.readline()).decode().strip()
        require(url, f"the server did not start:\n{log.read_text()}")
        yield Server(process.pid, url, workspace)
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def in_lanes(jobs: Iterable[Coroutine[Any, Any, Any]]) -> list[Any]:
    """Runs `AT_ONCE` at a time, and returns their results in any order."""
    remaining, results = iter(jobs), []

    async def lane() -> None:
        for job in remaining:
            results.append(await job)

    await asyncio.gather(*(lane() for _ in range(AT_ONCE)))
    return results


def kib(size: float) -> float:
    return round(size / 1024, 1)


def milliseconds(seconds: float) -> float:
    return round(seconds * 1000, 2)


class Load:
    def __init__(self, server: Server, model: Model, tasks: asyncio.TaskGroup) -> None:
        self.server, self.model, self.tasks = server, model, tasks
        self.clients: list[Client] = []
        self.idle: list[Session] = []
        # Tasks that last until the end of the run.
        self.lasting: list[asyncio.Task[Any]] = []

    async def connect(self) -> Client:
        headers = {"Authorization": f"Bearer {TOKEN}"}
        options = {"proxy": None, "compression": None, "ping_interval": None, "open_timeout": None, "max_size": None}
        client = Client(await connect(self.server.url, additional_headers=headers, **options))
        self.lasting.append(self.tasks.create_task(client.read()))
        await client.request("initialize", protocolVersion=1, clientCapabilities={})
        return client

    async def used_session(self, client: Client) -> Session:
        session = await client.new_session(self.server.workspace)
        await session.turn()
        return session

    async def warm_up(self) -> dict[str, Any]:
        client = await self.connect()
        await in_lanes(self.used_session(client) for _ in range(5 * AT_ONCE))
        return {"memory_mb": round(self.server.memory() / 1e6), "descriptors": self.server.descriptors()}

    async def open_connections(self, count: int) -> dict[str, Any]:
        memory = self.server.memory()
        self.clients = await in_lanes(self.connect() for _ in range(count))
        return {"count": count, "kib_each": kib((self.server.memory() - memory) / count)}

    async def open_idle_sessions(self, count: int) -> dict[str, Any]:
        memory, cpu = self.server.memory(), self.server.cpu_seconds()
        self.idle = await in_lanes(map(self.used_session, itertools.islice(itertools.cycle(self.clients), count)))
        return {
            "count": count,
            "kib_each": kib((self.server.memory() - memory) / count),
            "cpu_ms_for_opening_and_a_turn": milliseconds((self.server.cpu_seconds() - cpu) / count),
            "descriptors": self.server.descriptors(),
        }

    async def stream(self) -> dict[str, Any]:
        """No answer gets its second word until every client has been shown its first."""
        memory, count = self.server.memory(), len(self.clients)
        sessions = await in_lanes(client.new_session(self.server.workspace) for client in self.clients)
        cpu = self.server.cpu_seconds()
        turns = [self.tasks.create_task(session.turn("stream")) for session in sessions]
        for session in sessions:
            await session.begun.wait()
        figures = {
            "at_once": self.model.streams,
            "descriptors": self.server.descriptors(),
            "mappings": self.server.mappings(),
        }
        require(self.model.streams == count, f"only {self.model.streams} of {count} answers were under way at once")
        self.model.go_on.set()
        await asyncio.gather(*turns)
        return figures | {
            "kib_each": kib((self.server.memory("VmHWM") - memory) / count),
            "words_each": WORDS,
            "cpu_ms_for_a_turn": milliseconds((self.server.cpu_seconds() - cpu) / count),
        }

    async def timed_turns(self, sessions: list[Session]) -> dict[str, Any]:
        cpu = self.server.cpu_seconds()
        seconds = await in_lanes(session.turn() for session in sessions)
        return {
            "count": len(seconds),
            "at_once": AT_ONCE,
            "median_ms": milliseconds(statistics.median(seconds)),
            "p99_ms": milliseconds(statistics.quantiles(seconds, n=100, method="inclusive")[-1]),
            "cpu_ms_each": milliseconds((self.server.cpu_seconds() - cpu) / len(seconds)),
        }

    async def stop_reading(self) -> dict[str, Any]:
        """One more client asks for an answer that has no end, and reads none of it."""
        memory = self.server.memory()
        session = await (await self.connect()).new_session(self.server.workspace)
        session.client.websocket.transport.pause_reading()
        self.lasting.append(self.tasks.create_task(session.turn("flood")))
        await self.model.held_up.wait()
        return {
            "kib_sent_by_the_model": kib(self.model.flooded_bytes),
            "kib_of_memory": kib(self.server.memory() - memory),
        }

    async def run(self, streaming: int, idle: int) -> dict[str, Any]:
        report = {
            "at_rest": await self.warm_up(),
            "connections": await self.open_connections(streaming),
            "idle_sessions": await self.open_idle_sessions(idle),
            "streaming_sessions": await self.stream(),
            # These also show that the idle sessions are still open, each with its own history.
            "short_turns": await self.timed_turns(self.idle[::20]),
            "client_that_never_reads": await self.stop_reading(),
            "short_turns_beside_it": await self.timed_turns(self.idle[1::20]),
            # The server hangs up on a silent client in the end.
            "it_was_still_connected": self.model.floods == 1,
            "peak_memory_mb": round(self.server.memory("VmHWM") / 1e6),
        }
        for task in self.lasting:
            task.cancel()
        return report


async def measure(arguments: argparse.Namespace, flags: list[str], folder: Path) -> dict[str, Any]:
    model = Model()
    listener = await asyncio.start_server(model.converse, "127.0.0.1", 0, backlog=4096)
    async with (
        asyncio.timeout(arguments.seconds),
        serve(arguments, flags, folder, listener.sockets[0].getsockname()[1]) as server,
        asyncio.TaskGroup() as tasks,
    ):
        # Only now, so that the server starts with the limit that most systems give.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        return await Load(server, model, tasks).run(arguments.streaming, arguments.idle)


def main() -> None:
    release = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release/acpkit"
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--acpkit", type=Path, default=os.environ.get("ACPKIT_BIN", release), help="the binary")
    parser.add_argument("--target", default="coder", help="an agent that passes prompts to its model")
    parser.add_argument("--streaming", type=int, default=1000, help="sessions that stream at once")
    parser.add_argument("--idle", type=int, default=10_000, help="further sessions that stay open; at least 40")
    parser.add_argument("--seconds", type=float, default=500, help="when to give up")
    parser.add_argument("--cache", type=Path, help="a compile cache to use")
    arguments, flags = parser.parse_known_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with tempfile.TemporaryDirectory() as folder:
        report = asyncio.run(measure(arguments, flags, Path(folder)))
    print(json.dumps(report, indent=2))
    if report["peak_memory_mb"] * 1e6 >= MOST_BYTES:
        raise SystemExit(f"the server's peak memory was not under {MOST_BYTES // 10**6} MB")


if __name__ == "__main__":
    main()
