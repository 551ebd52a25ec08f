"""Times acpkit's features, checks every answer, and prints a Markdown table for each group.

The exit status is 1 if an answer was wrong, but not if a target was missed. Work is done under TMPDIR, which should
be on a real disk with 3 GB free.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import platform
import sys
import tempfile
import time
from pathlib import Path

from calls import calls, first_run
from harness.paths import BINARY, TARGET_DIR
from interfaces import MEASURES, interfaces
from lab import INTERFACES, Lab
from processes import Stopwatch
from steps import steps
from stored import history, sessions
from workspace import files, search

GROUPS = {
    group.__name__.replace("_", "-"): group
    for group in (interfaces, search, files, sessions, history, calls, first_run, steps)
}
NAMES = f"""\
names for --only:
  groups      {" ".join(GROUPS)}
  measures    {" ".join(MEASURES)}
  interfaces  {" ".join(INTERFACES)}

Measures are the rows of the first group. Interfaces are its columns, and also pick the store (stdio, postgres) and
the guest in the other groups:
  tests/bench/run --only stream cancel floor stdio
  tests/bench/run --only history postgres
"""


def parse() -> argparse.Namespace:
    registry = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo") / "registry/src"
    parser = argparse.ArgumentParser(
        "tests/bench/run", description=__doc__, epilog=NAMES, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", nargs="+", default=[], choices=[*GROUPS, *MEASURES, *INTERFACES], metavar="NAME")
    add("--quick", action="store_true", help="only the usual sizes, and fewer repeats")
    add("--tiny", action="store_true", help="sizes too small to mean anything, to test the benchmark itself")
    add("--cpu", action="store_true", help="processor time in place of elapsed time, but for the library and latency")
    add("--json", type=Path, metavar="FILE", help="also write the figures there")
    add("--tree", type=Path, default=registry, metavar="DIR", help="the files to search (default: Cargo's sources)")
    add("--library", type=Path, metavar="FILE", help="host/benches/library.rs, built (default: Cargo builds it)")
    add("--keep", type=Path, default=TARGET_DIR / "bench", metavar="DIR", help="for guests and tools, between runs")
    options = parser.parse_args()
    options.keep = options.keep.resolve()
    if not BINARY.exists():
        parser.error(f"{BINARY} is missing: run cargo build --release")
    return options


def main() -> int:
    options = parse()
    Stopwatch.cpu = options.cpu
    only = set(options.only)
    groups = [name for name in GROUPS if name in only or (name == "interfaces" and only & set(MEASURES))]
    report = {"system": platform.platform(), "cores": os.cpu_count(), "load": round(os.getloadavg()[0], 2)}
    report |= {"clock": "processor" if options.cpu else "elapsed", "groups": {}}
    print("Medians of {clock} time. {system}, {cores} cores, load {load}.\n".format(**report), flush=True)
    with tempfile.TemporaryDirectory(prefix="acpkit-bench-") as folder, contextlib.ExitStack() as cleanup:
        lab = Lab(options, Path(folder).resolve(), cleanup)
        for name in groups or (["interfaces"] if only else GROUPS):
            began = time.monotonic()
            table = GROUPS[name](lab)
            print("\x1b[K" * sys.stdout.isatty() + table.markdown(), flush=True)
            report["groups"][name] = dataclasses.asdict(table) | {"seconds": round(time.monotonic() - began, 1)}
            if options.json:
                options.json.write_text(json.dumps(report, indent=2, ensure_ascii=False) + "\n")
    return int(any(group["failures"] for group in report["groups"].values()))


if __name__ == "__main__":
    sys.exit(main())
