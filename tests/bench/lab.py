"""What the groups of measurements share: the plan, the model, the inputs, and a way to start each interface."""

import argparse
import contextlib
import functools
import itertools
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from clients import Acp, Agent, Conversation, Floor, Library, PromptCommand, WebSocket
from harness.components import Components
from harness.machine import Argument, Machine
from harness.paths import BINARY, ROOT, TARGET_DIR
from harness.postgres import Postgres
from model import Call, Order
from processes import Process, Stopwatch
from report import Table

MODEL = "openai-chat:bench"
GUESTS = {"rust": "conformance", "python": "conformance-python", "typescript": "conformance-ts"}
STORES = {"stdio": "SQLite", "postgres": "PostgreSQL"}
INTERFACES = ["floor", *STORES, "websocket", "mirror", "prompt", "library", *GUESTS]
PATIENCE_SECONDS = 300
# In a stored history, each prompt and each answer has this many bytes.
PADDING = 2000
# A few files of each tree have this name and this text.
NEEDLE = "needle_5c1f"


class Unavailable(Exception):
    """Something that a measurement needs is not on this machine."""


class Lab:
    def __init__(self, options: argparse.Namespace, folder: Path, cleanup: contextlib.ExitStack) -> None:
        self.options, self.folder, self.cleanup = options, folder, cleanup
        cache = options.keep / "compile-cache"
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.machine = Machine(folder, cache)
        self.workspace = self.machine.workspace
        model = cleanup.enter_context(Process([sys.executable, Path(__file__).with_name("model.py")], {}, folder))
        Process.running.discard(model.child.pid)
        self._port = int(model.receive())
        self.env = self.machine.env | {"OPENAI_BASE_URL": f"http://127.0.0.1:{self._port}/v1", "OPENAI_API_KEY": "sk-1"}
        self._histories: dict[int, tuple[Path, list[str]]] = {}
        self._floor_sessions: dict[str, list[str]] = {}

    # The plan

    def sizes(self, usual: int) -> list[int]:
        if self.options.tiny:
            return [size := max(usual // 100, 2), size + 1]
        return [usual] if self.options.quick else [usual, usual * 10]

    def repeats(self, full: int) -> int:
        return 1 if self.options.tiny else max(full // 3, 1) if self.options.quick else full

    def median(self, repeats: int, measure: Callable[[], float]) -> float:
        return statistics.median(measure() for _ in range(self.repeats(repeats)))

    def chosen(self, names: list[str] | dict[str, object]) -> list[str]:
        """Those of the names that --only gives, or all if it gives none of them."""
        return [name for name in names if name in self.options.only] or list(names)

    @contextlib.contextmanager
    def measuring(self, table: Table, what: str) -> Iterator[None]:
        """Notes a wrong answer or a hang in the table, so that the other measurements go on."""

        def give_up(*_: object) -> None:
            raise TimeoutError(f"no end after {PATIENCE_SECONDS} s")

        if sys.stderr.isatty():
            print(f"\x1b[K{what}", end="\r", file=sys.stderr, flush=True)
        signal.signal(signal.SIGALRM, give_up)
        signal.alarm(PATIENCE_SECONDS)
        try:
            yield
        except Unavailable as error:
            if str(error) not in table.notes:
                table.notes.append(str(error))
        except (AssertionError, OSError, subprocess.CalledProcessError) as error:
            table.failures.append(f"{what}: {error}")
        finally:
            signal.alarm(0)

    # Programs

    def spawn(self, *args: Argument, cwd: Path | None = None, **env: str) -> Process:
        return Process([BINARY, *args], self.env | env, cwd or self.workspace)

    def cli(self, *args: Argument, **env: str) -> str:
        with self.spawn(*args, **env) as process:
            return process.finish(0)

    @contextlib.contextmanager
    def stdio(self, *args: Argument, cwd: Path | None = None, model: str = MODEL, **env: str) -> Iterator[Acp]:
        since = Stopwatch()
        with self.spawn("run", *args, "--model", model, **env) as process:
            yield Acp(process, [process], cwd or self.workspace, since)
            process.finish(0)

    @contextlib.contextmanager
    def agent(self, interface: str) -> Iterator[Agent]:
        """A new process, with default settings, reached in that way."""
        with contextlib.ExitStack() as stack:
            keep = stack.enter_context
            if interface == "floor":
                cat = functools.partial(Process, env=self.env, cwd=self.folder)
                floor = Floor(lambda *files: keep(cat(["cat", *files])), self._port, self._floor_sessions)
                keep(floor.socket)
                yield floor
            elif interface == "prompt":
                yield PromptCommand(functools.partial(self.spawn, "prompt", "coder", "--model", MODEL))
            elif interface == "library":
                yield Library(keep(Process([self.library], self.env | {"ACPKIT_BENCH_MODEL": MODEL}, self.workspace)))
            elif interface in ("websocket", "mirror"):
                server = keep(self.spawn("serve", "coder", "--port", "0", "--model", MODEL))
                url = server.receive().decode().strip()
                token = (self.machine.acpkit_home / f"tokens/127.0.0.1-{urlsplit(url).port}").read_text().strip()
                since = Stopwatch()
                if interface == "mirror":
                    mirror = keep(self.spawn("run", "--addr", url))
                    yield Acp(mirror, [server, mirror], self.workspace, since)
                else:
                    websocket = WebSocket(url, token)
                    keep(websocket.socket)
                    yield Acp(websocket, [server], self.workspace, since)
            else:
                yield keep(self.stdio(*self.target(interface), *self.store(interface)))

    def target(self, interface: str, agent: str = "assistant") -> list[Argument]:
        """A target, and the flags that it needs."""
        if interface not in GUESTS:
            return ["coder"]
        settings = self.folder / "settings.env"
        settings.write_text("REGION=north\n")
        return [f"{self.guest(interface)}:{agent}", "--env-file", settings]

    def store(self, interface: str, empty: bool = False) -> list[Argument]:
        """The flags for the interface's usual store, or for an empty one of that kind."""
        if interface == "postgres":
            return ["--store", self._postgres.new_store() if empty else self._postgres_store]
        return ["--store", self.machine.scratch("sessions.db")] if empty else []

    @functools.cached_property
    def _postgres(self) -> Postgres:
        return self.cleanup.enter_context(Postgres(fsync="on", shared_buffers="128MB"))

    @functools.cached_property
    def _postgres_store(self) -> str:
        return self._postgres.new_store()

    @functools.cached_property
    def library(self) -> Path:
        if self.options.library:
            return self.options.library.resolve()
        if (TARGET_DIR / "release/acpkit").resolve() != BINARY:
            raise Unavailable("The library is left out: with ACPKIT_BIN, it needs `--library`.")
        # A build may outlast the patience that a measurement gets.
        signal.alarm(0)
        build = ["cargo", "bench", "--bench", "library", "--no-run", "--message-format", "json-render-diagnostics"]
        messages = map(json.loads, subprocess.check_output(build, cwd=ROOT).splitlines())
        return next(Path(it["executable"]) for it in messages if it.get("target", {}).get("kind") == ["bench"])

    @functools.cached_property
    def ripgrep(self) -> str:
        prefix = self.options.keep / "ripgrep"
        if not (found := shutil.which("rg") or shutil.which(prefix / "bin/rg")):
            if not shutil.which("micromamba"):
                raise Unavailable("Searches are left out: they need `rg`, or `micromamba` to fetch it.")
            fetch = ["micromamba", "create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge"]
            subprocess.run([*fetch, "--prefix", prefix, "ripgrep"], check=True, stdout=sys.stderr)
        return str(found or prefix / "bin/rg")

    # Inputs

    @functools.cache  # noqa: B019
    def guest(self, language: str) -> Path:
        """The conformance guest, built again if its sources have changed, and compiled."""
        project, folder = f"tests/guests/{GUESTS[language]}", self.options.keep / "components"
        listed = subprocess.check_output(["git", "ls-files", "-z", project, "guest-sdk", "wit"], cwd=ROOT, text=True)
        newest = max(file.stat().st_mtime for name in listed.split("\0") if (file := ROOT / name).is_file())
        built = folder / f"{project}.wasm"
        if not built.exists() or built.stat().st_mtime < newest:
            built.unlink(missing_ok=True)
            built.with_suffix(".failed").unlink(missing_ok=True)
        self.cli("inspect", Components(folder, self.machine)(project))
        return built

    def reads(self, count: int) -> list[Call]:
        """Calls that each read another file of 1 KB."""
        calls = [("read_file", {"file_path": f"note{number}.txt"}, f"mark{number}x") for number in range(count)]
        for _, arguments, mark in calls:
            (self.workspace / arguments["file_path"]).write_text(f"{mark}\n" + f"{'a note ' * 7}\n" * 20)
        return calls

    def history(self, turns: int) -> tuple[Path, list[str]]:
        """An exported session, in which every tenth turn reads a file, and its prompts and answers by turns."""
        if turns not in self._histories:
            # Written replies, since sending a model the history at each turn would take time by its square.
            script, store, texts = self.machine.scratch("script.json"), self.store("stdio", empty=True), []
            name, arguments, mark = self.reads(1)[0]
            call = {"when": "@order:", "calls": [{"name": name, "arguments": arguments}]}
            with self.stdio("coder", *store, model=f"script:{script}") as agent:
                session = agent.open().session
                for turn in range(1, turns + 1):
                    order = Order(padding=PADDING)
                    answer = {"when": mark if turn % 10 == 0 else order.prompt, "text": order.answer(turn)}
                    script.write_text(json.dumps([answer, call]))
                    assert agent.prompt(session, order).text == answer["text"], "the script was not followed"
                    texts += [order.prompt, answer["text"]]
            exported = self.machine.scratch("history.json")
            self.cli("sessions", "export", session, "-o", exported, *store)
            self._histories[turns] = exported, texts
        return self._histories[turns]

    def stored(self, interface: str, turns: int) -> str:
        """The id of a new copy of `history`, which that interface can open."""
        exported, texts = self.history(turns)
        if interface == "floor":
            self._floor_sessions[str(turns)] = texts
            return str(turns)
        owner = self.target(interface)[0]
        return self.cli("sessions", "import", exported, "--agent", owner, *self.store(interface)).strip()

    def load(self, agent: Agent, session: str, turns: int) -> Conversation:
        """Opens a copy of `history`, which must show every answer."""
        conversation = Conversation(agent, session, turns)
        is_whole = conversation.opened.text == "".join(self.history(turns)[1][1::2])
        assert is_whole or isinstance(agent, PromptCommand), "the load did not show every answer once"
        return conversation

    @functools.cache  # noqa: B019
    def tree(self, count: int) -> Path:
        """That many real files, in their own layout, with `NEEDLE` in five folders. The source is repeated if short."""
        source, tree = self.options.tree, self.machine.scratch("tree")
        assert any(_files(source)), f"{source} has no files; give --tree"
        files = ((tree / f"{copy}", file) for copy in itertools.count() for file in _files(source))
        for number, (root, file) in enumerate(itertools.islice(files, count)):
            path = root / file.relative_to(source)
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(file, path)
            except OSError:
                shutil.copyfile(file, path)
            if number % max(count // 5, 1) == 0:
                path.with_name(f"{NEEDLE}.{number}.txt").write_text(f"one\ntwo {NEEDLE}\n")
        return tree


def additions(count: int) -> list[Call]:
    """Calls to a conformance guest's own tool."""
    return [("add", {"a": 7_000_000, "b": number}, str(7_000_000 + number)) for number in range(count)]


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - {".git"})
        yield from (file for name in sorted(names) if (file := Path(parent, name)).is_file() and not file.is_symlink())
