"""An agent's process and its three streams, and the start of a server's."""

import contextlib
import os
import queue
import signal
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

EXIT_SECONDS = 15
START_SECONDS = 60

T = TypeVar("T")


def wait_until_started(server: subprocess.Popen[bytes], log: Path, is_ready: Callable[[], T | None]) -> T:
    """A server that does not get ready is killed, and fails the test with the end of its log."""
    deadline = time.monotonic() + START_SECONDS
    while not (found := is_ready()):
        if server.poll() is not None or time.monotonic() > deadline:
            server.kill()
            server.wait()
            raise AssertionError(f"{server.args} did not start:\n{log.read_text(errors='replace')[-4000:]}")
        time.sleep(0.02)
    return found


class Transport(ABC):
    """Reads and writes lines on threads of its own, so that a full pipe never blocks the test."""

    def __init__(self) -> None:
        self._input: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._reading = threading.Event()
        self._reading.set()
        threading.Thread(target=self._write, daemon=True).start()

    def listen(self, on_line: Callable[[bytes], None], on_end: Callable[[], None]) -> None:
        self._reader = threading.Thread(target=self._read, args=(on_line, on_end), daemon=True)
        self._reader.start()

    def write(self, data: bytes) -> None:
        self._input.put(data)

    @contextlib.contextmanager
    def not_reading(self) -> Iterator[None]:
        self._reading.clear()
        try:
            yield
        finally:
            self._reading.set()

    def close_stdin(self) -> None:
        self._input.put(None)

    @abstractmethod
    def wait(self) -> int | None: ...

    @abstractmethod
    def _write(self) -> None: ...

    @abstractmethod
    def _read(self, on_line: Callable[[bytes], None], on_end: Callable[[], None]) -> None: ...


class AgentProcess(Transport):
    def __init__(self, command: Sequence[str], env: dict[str, str], cwd: Path, stderr: Path) -> None:
        with stderr.open("wb") as file:
            self._child = subprocess.Popen(
                command,
                env=env,
                cwd=cwd,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=file,
                start_new_session=True,
            )
        self.pid = self._child.pid
        self._stderr = stderr
        self._signalled = False
        super().__init__()

    @property
    def stderr(self) -> str:
        return self._stderr.read_text(errors="replace")

    def resident_bytes(self) -> int:
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.pid)])) * 1024

    def signal(self, number: int) -> None:
        self._signalled = True
        self._child.send_signal(number)

    def wait(self) -> int:
        """Waits for the exit status, and for the last of the output."""
        try:
            status = self._child.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._signalled = True
            os.killpg(self.pid, signal.SIGKILL)
            self._child.wait()
            raise AssertionError(f"the agent did not exit within {EXIT_SECONDS} s") from None
        finally:
            self.close_stdin()
        if self._reading.is_set():
            self._reader.join(EXIT_SECONDS)
            assert not self._reader.is_alive(), "the agent has exited, but something still holds its stdout"
        return status

    def _write(self) -> None:
        assert self._child.stdin
        with contextlib.suppress(BrokenPipeError), self._child.stdin as stdin:
            while (data := self._input.get()) is not None:
                stdin.write(data)
                stdin.flush()

    def _read(self, on_line: Callable[[bytes], None], on_end: Callable[[], None]) -> None:
        assert self._child.stdout
        with self._child.stdout as stdout:
            for line in stdout:
                self._reading.wait()
                # A killed process may stop in the middle of a line.
                if line.endswith(b"\n") or not self._signalled:
                    on_line(line)
        on_end()
