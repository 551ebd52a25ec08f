"""The benchmark still runs, and still gets right answers. Its figures are not looked at."""

import json
import os
import subprocess

from harness import ROOT
from harness.paths import BINARY

GROUPS = ["interfaces", "search", "files", "sessions", "history", "calls", "first-run", "steps"]
# The library needs a build of its own, and the other guests take the same path as this one.
INTERFACES = ["floor", "stdio", "postgres", "websocket", "mirror", "prompt", "rust"]

# Stands in for ripgrep, which the benchmark would otherwise fetch.
RIPGREP = """#!/bin/sh
names='*' search=
while [ $# -gt 0 ]; do
    case $1 in
        --regexp) search=$2 ;;
        --type-add) names=${2#*:} ;;
    esac
    shift
done
find . -type f -name "$names" -exec grep -lF -e "$search" {} +
"""


def test_every_group_runs_at_tiny_sizes(component, run_folder, tmp_path):
    component("tests/guests/conformance")
    ripgrep, results = tmp_path / "rg", tmp_path / "results.json"
    ripgrep.write_text(RIPGREP)
    ripgrep.chmod(0o700)
    options = ["--tiny", "--keep", run_folder, "--tree", ROOT / "host/tools/src", "--json", results]
    env = os.environ | {"ACPKIT_BIN": str(BINARY), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command = [ROOT / "tests/bench/run", *options, "--only", *GROUPS, *INTERFACES]

    done = subprocess.run(command, env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    groups = json.loads(results.read_text())["groups"]
    assert [name for name, table in groups.items() if table["rows"] and f"## {table['title']}" in done.stdout] == GROUPS
    turn = next(row for row in groups["interfaces"]["rows"] if row["name"] == "Short turn, ms")
    assert list(turn["figures"]) == INTERFACES
