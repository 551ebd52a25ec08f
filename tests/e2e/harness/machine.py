"""A user's machine on which acpkit has never run."""

import itertools
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .client import Client
from .models import Model
from .paths import BINARY, TARGET_DIR, TOOLS
from .process import AgentProcess

COMMAND_SECONDS = 120
STORE_COMMANDS = ("run", "serve", "prompt", "sessions", "audit", "replay")

Argument = str | Path
# None removes a variable.
Variables = Mapping[str, str | None]


@dataclass
class Output:
    status: int
    stdout: str
    stderr: str


class Machine:
    """Separate home, data and workspace folders, and an environment that inherits no key or proxy."""

    def __init__(self, folder: Path, compile_cache: Path) -> None:
        self.home = folder / "home"
        self.acpkit_home = folder / "acpkit"
        self.workspace = folder / "workspace"
        self._scratch = folder / "scratch"
        for path in (self.home, self.acpkit_home, self.workspace, self._scratch):
            path.mkdir(mode=0o700, parents=True)
        (self.acpkit_home / "cache").symlink_to(compile_cache)
        self.env = {
            "ACPKIT_HOME": str(self.acpkit_home),
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "PATH": f"{TOOLS}/bin:/usr/local/bin:/usr/bin:/bin",
        }
        # The words that come before acpkit's in a command.
        self.wrapper: list[str] = []
        # The `--store` of each command that names none.
        self.store: str | None = None
        self._numbers = itertools.count(1)

    def use_empty_cache(self) -> Path:
        """Leaves the compile cache that the tests share, and returns where acpkit will make its own."""
        cache = self.acpkit_home / "cache"
        cache.unlink()
        return cache

    def write(self, files: Mapping[str, str | bytes]) -> None:
        """Puts files in the workspace, byte for byte."""
        for name, content in files.items():
            path = self.workspace / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def scratch(self, name: str) -> Path:
        """An unused path outside the workspace."""
        return self._scratch / f"{next(self._numbers)}-{name}"

    def command(self, *args: Argument, model: Model | None = None) -> list[str]:
        assert BINARY.exists(), f"{BINARY} is missing: run cargo build"
        if self.store and args[0] in STORE_COMMANDS and not {"--store", "--addr", "key"} & set(args):
            args += ("--store", self.store)
        return [*self.wrapper, str(BINARY), *map(str, args), *(["--model", model.name] if model else [])]

    def environment(self, model: Model | None = None, env: Variables | None = None) -> dict[str, str]:
        merged = {**self.env, **(model.env if model else {}), **(env or {})}
        return {name: value for name, value in merged.items() if value is not None}

    def agent(
        self,
        *args: Argument,
        model: Model | None = None,
        env: Variables | None = None,
        cwd: Path | None = None,
        **client_options: Any,
    ) -> Client:
        """Starts `acpkit run ARGS` away from the workspace, so that only the session's directory can lead there."""
        command = self.command("run", *args, model=model)
        process = AgentProcess(command, self.environment(model, env), cwd or self.home, self.scratch("stderr"))
        return Client(process, self.workspace, **client_options)

    def cli(
        self, *args: Argument, model: Model | None = None, env: Variables | None = None, **run_options: Any
    ) -> Output:
        """Runs `acpkit ARGS` to its end. The options are those of `run`."""
        return self.run(self.command(*args, model=model), self.environment(model, env), **run_options)

    def run(
        self,
        command: Sequence[str],
        env: dict[str, str],
        *,
        cwd: Path | None = None,
        stdin: str = "",
        status: int | None = 0,
        seconds: float = COMMAND_SECONDS,
        pass_fds: Sequence[int] = (),
    ) -> Output:
        """Runs a program in the workspace, with no terminal. It must exit with `status`, unless that is None."""
        # Files, because a daemon that the program leaves behind would hold a pipe open.
        stdout, stderr = self.scratch("stdout"), self.scratch("stderr")
        with stdout.open("wb") as out, stderr.open("wb") as err:
            process = subprocess.Popen(
                command,
                env=env,
                cwd=cwd or self.workspace,
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                pass_fds=pass_fds,
                start_new_session=True,
            )
        try:
            process.communicate(stdin.encode(), seconds)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"{command} ran for over {seconds} s:\n{_text(stderr)[-4000:]}") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        output = Output(process.returncode, _text(stdout), _text(stderr))
        assert status in (None, output.status), (
            f"{command} exited with {output.status}, not {status}:\n{output.stdout[-4000:]}\n{output.stderr[-4000:]}"
        )
        return output


def rust_env() -> dict[str, str]:
    """What to add to a machine's environment so that acpkit can build Rust there."""
    prefixes = ("NODE_EXTRA_", "NPM_CONFIG_", "CARGO", "RUSTUP_", "SSL_CERT_")
    env = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(prefixes) or name == "PATH" or name.upper().endswith("_PROXY")
    }
    env.setdefault("CARGO_HOME", str(Path.home() / ".cargo"))
    env.setdefault("RUSTUP_HOME", str(Path.home() / ".rustup"))
    env.setdefault("NPM_CONFIG_USERCONFIG", str(Path.home() / ".npmrc"))
    env.setdefault("NPM_CONFIG_CACHE", str(Path.home() / ".npm"))
    env["CARGO_TARGET_DIR"] = str(TARGET_DIR)
    if rustc := os.environ.get("ACPKIT_TEST_RUSTC"):
        env["RUSTC"] = rustc
    return env


def _text(file: Path) -> str:
    return file.read_bytes().decode(errors="replace")
