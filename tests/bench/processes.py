"""The programs under test, and the clock by which they are timed."""

import re
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self


class Process:
    """A child with pipes for stdin and stdout. Leaving its `with` block kills it."""

    running: ClassVar[set[int]] = set()

    def __init__(self, command: Sequence[str | Path], env: dict[str, str], cwd: Path) -> None:
        self._name = " ".join(map(str, command))[:200]
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        pipe = subprocess.PIPE
        self.child = subprocess.Popen(command, env=env, cwd=cwd, stdin=pipe, stdout=pipe, stderr=self._stderr)
        self.running.add(self.child.pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.running.discard(self.child.pid)
        with self.child, self._stderr:
            self.child.kill()

    def send(self, line: bytes) -> None:
        self.child.stdin.write(line + b"\n")
        self.child.stdin.flush()

    def receive(self) -> bytes:
        line = self.child.stdout.readline()
        assert line, self._failure("ended")
        return line

    def finish(self, *statuses: int) -> str:
        """Waits for one of these exit statuses, and gives the rest of stdout."""
        self.child.stdin.close()
        output = self.child.stdout.read().decode()
        status = self.child.wait()
        self.running.discard(self.child.pid)
        assert status in statuses, self._failure(f"exited with {status}") + output[-500:]
        return output

    def memory(self) -> float:
        """MiB now, with each shared page divided among its users (PSS)."""
        return self._mebibytes("smaps_rollup", "Pss")

    def resident(self) -> float:
        """MiB now. Unlike `memory`, this does not move when another process starts to share the program's pages."""
        return self._mebibytes("smaps_rollup", "Rss")

    def peak_memory(self) -> float:
        """The most MiB that have been resident."""
        return self._mebibytes("status", "VmHWM")

    def _mebibytes(self, file: str, name: str) -> float:
        return int(re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{self.child.pid}/{file}").read_text())[1]) / 1024

    def _failure(self, what: str) -> str:
        self._stderr.seek(0)
        return f"`{self._name}` {what}: {self._stderr.read()[-1000:].decode(errors='replace')}"


class Stopwatch:
    """Milliseconds since it was made: elapsed, or with `cpu`, of the processor time of each `Process`."""

    cpu = False

    def __init__(self) -> None:
        self._began = self._now()

    def __call__(self) -> float:
        return (self._now() - self._began) * 1000

    def _now(self) -> float:
        if not self.cpu:
            return time.perf_counter()
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        # This is clock_getcpuclockid, which Python lacks.
        return ended.ru_utime + ended.ru_stime + sum(time.clock_gettime(~pid << 3 | 2) for pid in Process.running)


def timed(action: Callable[..., Any], *args: Any, **options: Any) -> tuple[float, Any]:
    watch = Stopwatch()
    result = action(*args, **options)
    return watch(), result
