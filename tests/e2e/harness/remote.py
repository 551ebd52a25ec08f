"""`acpkit serve`, WebSocket clients of it, and mirrors."""

import contextlib
import http.client
import json
import queue
import signal
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection, connect

from .client import Client
from .connection import WAIT_SECONDS
from .machine import Argument, Machine, Variables
from .models import Model
from .process import EXIT_SECONDS, AgentProcess, Transport


def bearer(token: str | None) -> dict[str, str]:
    return {} if token is None else {"Authorization": f"Bearer {token}"}


class Socket(Transport):
    """A WebSocket in place of a process. Its exit status is the close code."""

    def __init__(self, websocket: ClientConnection) -> None:
        self.websocket = websocket
        super().__init__()

    def wait(self) -> int | None:
        self._reader.join(WAIT_SECONDS)
        self.close_stdin()
        assert not self._reader.is_alive(), f"the connection did not close within {WAIT_SECONDS} s"
        return self.websocket.close_code

    def _write(self) -> None:
        with contextlib.suppress(ConnectionClosed):
            while (data := self._input.get()) is not None:
                self.websocket.send(data.removesuffix(b"\n"), text=True)
        self.websocket.close()

    def _read(self, on_line: Callable[[bytes], None], on_end: Callable[[], None]) -> None:
        with contextlib.suppress(ConnectionClosed):
            for message in self.websocket:
                self._reading.wait()
                # acpremote reads text messages as lines, so anything else is passed on as a fault.
                one_line = isinstance(message, str) and "\n" not in message
                on_line(message.encode() if one_line else f"not one line of text: {message!r}".encode())
        on_end()


class RemoteClient(Client):
    """A `Client` on a WebSocket. `close` and `wait` return the close code."""

    def __init__(self, websocket: ClientConnection, workspace: Path, **client_options: Any) -> None:
        self.websocket = websocket
        super().__init__(Socket(websocket), workspace, **client_options)

    def finish(self) -> None:
        self.close()


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self) -> Any:
        return json.loads(self.text)


class Endpoint:
    """Any server's WebSocket URL. `token` is what its clients send unless told otherwise."""

    def __init__(self, url: str, workspace: Path, token: str | None = None) -> None:
        self.url, self.workspace, self.token = url, workspace, token
        parts = urlsplit(url)
        self.host, self.port, self.path = parts.hostname, parts.port, parts.path
        self.tls: ssl.SSLContext | None = None
        self._clients: list[Client] = []

    def trust(self, authority: Path) -> None:
        self.tls = ssl.create_default_context(cafile=authority)
        # The client reads and writes on two threads, which TLS 1.3's session tickets now and then trip up.
        self.tls.maximum_version = ssl.TLSVersion.TLSv1_2

    def get(self, path: str, headers: Mapping[str, str] | None = None, method: str = "GET") -> Reply:
        """A plain HTTP request, with no token unless `headers` has one."""
        if self.tls:
            connection = http.client.HTTPSConnection(self.host, self.port, timeout=WAIT_SECONDS, context=self.tls)
        else:
            connection = http.client.HTTPConnection(self.host, self.port, timeout=WAIT_SECONDS)
        with contextlib.closing(connection):
            connection.request(method, path, headers=dict(headers or {}))
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())

    def upgrade(self, headers: Mapping[str, str]) -> ClientConnection:
        """A bare WebSocket, opened with just these headers. A refusal raises `websockets.InvalidStatus`."""
        patience = {"open_timeout": WAIT_SECONDS, "close_timeout": EXIT_SECONDS, "ping_interval": None}
        return connect(
            self.url, additional_headers=headers, ssl=self.tls, proxy=None, max_size=None, legacy=True, **patience
        )

    def connect(
        self, token: str | None = None, *, workspace: Path | None = None, initialize: bool = True, **client_options: Any
    ) -> RemoteClient:
        """An initialized client. The options are those of `Client`."""
        client = RemoteClient(self.upgrade(bearer(token or self.token)), workspace or self.workspace, **client_options)
        self._clients.append(client)
        if initialize:
            client.initialize()
        return client

    def finish(self) -> None:
        with contextlib.ExitStack() as cleanup:
            for client in self._clients:
                cleanup.callback(client.finish)


class Server(Endpoint):
    """A running `acpkit serve`, which has printed its URL."""

    def __init__(self, process: AgentProcess, workspace: Path) -> None:
        self.process = process
        self._exit_seen = False
        lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        process.listen(lines.put, lambda: lines.put(b""))
        try:
            url = lines.get(timeout=WAIT_SECONDS).decode().strip()
        except queue.Empty:
            url = ""
        if not url:
            self.kill()
            raise AssertionError(f"the server printed no URL:\n{process.stderr[-4000:]}")
        super().__init__(url, workspace)

    @property
    def stderr(self) -> str:
        return self.process.stderr

    def kill(self, number: int = signal.SIGKILL) -> int:
        """Signals the server, and returns its exit status."""
        self.process.signal(number)
        return self.wait()

    def wait(self) -> int:
        self._exit_seen = True
        return self.process.wait()

    def finish(self) -> None:
        """Ends a test. Unless the test saw to the exit itself, the server must exit cleanly on SIGTERM."""
        seen = self._exit_seen
        try:
            super().finish()
        finally:
            status = self.kill(signal.SIGTERM)
            # pytest shows this only for a test that failed.
            print(f"stderr of server {self.process.pid}:\n{self.stderr[-10_000:]}")
        assert seen or status == 0, f"the server exited with status {status}"


class Remotes:
    """Starts servers and mirrors on a machine, and ends them in reverse order."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.cleanup = contextlib.ExitStack()

    def serve(
        self,
        *args: Argument,
        model: Model | None = None,
        env: Variables | None = None,
        cwd: Path | None = None,
        port: int = 0,
        token: str | None = None,
    ) -> Server:
        """Starts `acpkit serve ARGS` in the workspace, which is thus its root, with `token` or one that it makes."""
        machine = self.machine
        flags = ["--token-env", "SERVER_TOKEN"] if token else []
        command = machine.command("serve", *args, "--port", str(port), *flags, model=model)
        variables = machine.environment(model, {"SERVER_TOKEN": token, **(env or {})})
        process = AgentProcess(command, variables, cwd or machine.workspace, machine.scratch("stderr"))
        server = Server(process, machine.workspace)
        self.cleanup.callback(server.finish)
        made = self.token_file(server)
        server.token = token or (made.read_text().strip() if made.exists() else None)
        return server

    def token_file(self, server: Endpoint) -> Path:
        """Where a server that was given no token keeps its own."""
        return self.machine.acpkit_home / "tokens" / f"{server.host}-{server.port}"

    def mirror(
        self,
        *servers: Endpoint | str,
        flags: tuple[Argument, ...] | list[Argument] = (),
        token: str | None = None,
        env: Variables | None = None,
        initialize: bool = True,
        **client_options: Any,
    ) -> Client:
        """An initialized client of `acpkit run --addr URL...`. Without `token`, the mirror is told of none."""
        addresses = [word for server in servers for word in ("--addr", getattr(server, "url", server))]
        arguments = [*addresses, *(["--token-env", "MIRROR_TOKEN"] if token else []), *flags]
        client = self.machine.agent(*arguments, env={"MIRROR_TOKEN": token, **(env or {})}, **client_options)
        self.cleanup.callback(client.finish)
        if initialize:
            client.initialize()
        return client

    def mirror_failure(self, *servers: Endpoint | str, **options: Any) -> str:
        """Why a mirror cannot connect. It must say so to the editor, and again as it exits with 1."""
        client = self.mirror(*servers, initialize=False, **options)
        message = client.call("initialize", {"protocolVersion": 1}).error.message
        assert client.close() == 1
        assert message in client.stderr
        return message
