"""A throw-away PostgreSQL server, on a loopback port and a socket of its own."""

import itertools
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Self

from .paths import TOOLS, tool
from .process import wait_until_started


class Postgres:
    """`with Postgres() as server` runs one. Keyword arguments are server settings."""

    def __init__(self, **settings: object) -> None:
        self.settings = {"fsync": "off", "shared_buffers": "32MB", "max_connections": 300} | settings
        self.password = secrets.token_hex(12)
        self.folder = Path(tempfile.mkdtemp(prefix="acpkit-postgres-"))
        self._programs = tool("bin/postgres").resolve().parent
        self._owner: dict[str, Any] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._numbers = itertools.count(1)
        # Bound but not listening, this keeps the port from others while the server is down.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port: int = self._reservation.getsockname()[1]
        if os.getuid() == 0:
            self._leave_root()

    def __enter__(self) -> Self:
        try:
            password = self.write("password", self.password.encode())
            options = ["--username=acpkit", f"--pwfile={password}", "--auth=scram-sha-256", "--encoding=UTF8"]
            self.run("initdb", *options, "--no-locale", "--no-sync", "data")
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGQUIT)
        self._reservation.close()
        shutil.rmtree(self.folder)

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def url(self, database: str = "postgres", user: str = "acpkit") -> str:
        return f"postgres://{user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_store(self) -> str:
        """The URL of an ordinary user with an empty schema, which is far quicker to make than a database."""
        name = f"store{next(self._numbers)}"
        self.sql(f"create role {name} login password '{self.password}'; create schema authorization {name}")
        return self.url(user=name)

    def sql(self, statement: str, url: str | None = None) -> list[str]:
        """The rows of the result, with `|` between their columns."""
        return self.run("psql", "-XAtq", "--command", statement, url or self.url()).splitlines()

    def run(self, program: str, *args: str) -> str:
        """Runs one of PostgreSQL's programs in `folder`."""
        done = subprocess.run([self._programs / program, *args], capture_output=True, text=True, **self._as_owner())
        assert done.returncode == 0, f"{program} failed:\n{done.stderr}"
        return done.stdout

    def write(self, name: str, content: bytes) -> Path:
        """Makes a file that only the server can read."""
        file = self.folder / name
        file.write_bytes(content)
        file.chmod(0o600)
        os.chown(file, self.folder.stat().st_uid, -1)
        return file

    def start(self) -> None:
        place = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": self.folder}
        settings = [f"--{name}={value}" for name, value in (place | self.settings).items()]
        log = self.folder / "log"
        with log.open("ab") as file:
            command = [str(self._programs / "postgres"), "-D", "data", *settings]
            self._process = subprocess.Popen(command, stdout=file, stderr=file, **self._as_owner())
        ready = [str(self._programs / "pg_isready"), "--quiet", "--dbname", self.url()]
        wait_until_started(self._process, log, lambda: subprocess.run(ready, **self._as_owner()).returncode == 0)

    def stop(self, number: int = signal.SIGINT) -> None:
        """SIGINT is an orderly shutdown, and SIGQUIT is as good as a crash."""
        if self._process:
            self._process.send_signal(number)
            self._process.wait()

    def _leave_root(self) -> None:
        """PostgreSQL refuses to run as root."""
        nobody = pwd.getpwnam("nobody")
        os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        self._owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        # The tools may lie in root's home, which nobody else can enter. A plain copy would still read from there.
        if self._programs.is_relative_to(TOOLS):
            copy = self.folder / "prefix"
            clone = ["micromamba", "create", "--quiet", "--yes", "--clone", self._programs.parent, "--prefix", copy]
            subprocess.run(clone, check=True)
            self._programs = copy / "bin"

    def _as_owner(self) -> dict[str, Any]:
        """Without the developer's own PG* variables."""
        return {"cwd": self.folder, "env": {"PATH": os.defpath, "LC_ALL": "C"}, **self._owner}
