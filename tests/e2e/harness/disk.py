"""A small disk that only one test's programs see, which can fill up or turn read-only."""

import contextlib
import errno
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from .machine import Machine

MOUNT = 'mount -t tmpfs -o "size=$1,mode=700" tmpfs "$0" && echo mounted && exec cat'


class Disk:
    """An empty tmpfs over `folder`, in a mount namespace of its own. `machine` then starts acpkit in there."""

    def __init__(self, machine: Machine, folder: Path, mib: int = 16) -> None:
        self._folder = folder
        unshare = ["unshare", "--mount", "--map-root-user", "sh", "-c", MOUNT, str(folder), f"{mib}m"]
        self._holder = subprocess.Popen(unshare, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout and self._holder.stdout.readline(), "these tests need user namespaces"
        enter = f'exec nsenter -t {self._holder.pid} -U -m --preserve-credentials env -C "$PWD" "$@"'
        self._enter = ["sh", "-c", enter, "sh"]
        machine.wrapper = self._enter
        # Where the test itself finds the disk.
        self.path = Path(f"/proc/{self._holder.pid}/root{folder}")

    @contextlib.contextmanager
    def full(self, spare_kib: int = 0) -> Iterator[None]:
        ballast = self.path / "ballast"
        with ballast.open("wb", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(1 << 20))
            except OSError as error:
                assert error.errno == errno.ENOSPC
            os.truncate(ballast, file.tell() - (spare_kib << 10))
        try:
            yield
        finally:
            ballast.unlink()

    def make_read_only(self) -> None:
        """Unlike a file's mode, this stops root too."""
        subprocess.run([*self._enter, "mount", "-o", "remount,bind,ro", str(self._folder)], check=True, cwd="/")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._holder.communicate()
