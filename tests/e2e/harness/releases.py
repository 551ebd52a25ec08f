"""Where the fixtures of `tests/fixtures` live while they are made and opened.

A store knows agents and workspaces by their paths, so these are the same on every machine, on a private disk.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from .disk import Disk
from .machine import Machine
from .paths import ROOT

FIXTURES = ROOT / "tests/fixtures"
PLACE = Path("/srv")
AGENT, HOME, WORKSPACE = PLACE / "sample.wasm", PLACE / "home", PLACE / "workspace"


@contextlib.contextmanager
def in_place(machine: Machine, compile_cache: Path) -> Iterator[Path]:
    """Moves acpkit's home to `HOME`. Yields where this process finds `PLACE`."""
    with Disk(machine, PLACE) as disk:
        for folder in (HOME, WORKSPACE):
            (disk.path / folder.name).mkdir(mode=0o700)
        (disk.path / HOME.name / "cache").symlink_to(compile_cache)
        machine.env["ACPKIT_HOME"] = str(HOME)
        yield disk.path
