"""The load test in `tests/bench`, with fewer idle sessions, since a debug build is slow to open them."""

import json
import sys

import pytest

from harness import ROOT
from harness.paths import BINARY


@pytest.mark.parametrize(("each_store", "count"), [("sqlite", 1000), ("postgres", 200)], indirect=["each_store"])
def test_one_server_keeps_many_sessions_apart_beside_a_client_that_never_reads(
    each_store, machine, compile_cache, count
):
    command = [sys.executable, ROOT / "tests/bench/load.py", "--acpkit", BINARY, "--cache", compile_cache]
    command += ["--streaming", count, "--idle", count, *(["--store", machine.store] if machine.store else [])]
    report = json.loads(machine.run([*map(str, command)], machine.env, seconds=550).stdout)
    assert (report["streaming_sessions"]["at_once"], report["idle_sessions"]["count"]) == (count, count)
    assert report["peak_memory_mb"] < 500
