"""When SQLite's write-ahead log reaches the disk, as the system calls show it."""

import re

import pytest

from harness import tool
from harness.driver import eventually
from harness.models import Stall

LETTERS = {r"pwrite64\(\d+<.*-wal>": "w", r"fdatasync\(\d+<.*-wal>": "s", r"write\(\d+<pipe.*stopReason": "r"}


@pytest.fixture
def trace(machine):
    return machine.scratch("trace")


@pytest.fixture
def coder(agent, model, machine, trace):
    def start(fault):
        calls = "--trace=pwrite64,fsync,fdatasync,write"
        # A call is printed when it has ended, on one line.
        form = ["--status=successful,failed", "--decode-fds=path", "--string-limit=4096", f"--output={trace}"]
        machine.wrapper = [tool("bin/strace"), "--follow-forks", calls, f"--inject=fdatasync:{fault}", *form]
        return agent("coder", model=model)

    return start


def history(trace):
    """A letter for each write to the log, each sync of it and each turn's reply."""
    lines = trace.read_text().splitlines()
    return "".join(letter for line in lines for call, letter in LETTERS.items() if re.search(call, line))


def test_a_reply_waits_for_the_sync_even_if_the_turn_was_cancelled(coder, model, trace):
    model.script("Done.", ["Half", Stall()])
    client = coder("delay_enter=100ms")
    session = client.new_session()
    assert session.prompt("one").stop_reason == "end_turn"
    turn = session.start("two")
    turn.wait_for(lambda turn: "Half" in turn.text)
    session.cancel()
    assert turn.wait().stop_reason == "cancelled"
    client.close()
    assert history(trace).count("wsr") == 2


def test_the_log_is_synced_while_the_model_thinks(coder, model, trace):
    model.script(Stall())
    session = coder("delay_enter=1ms").new_session()
    turn = session.start("a prompt to keep")
    eventually(lambda: re.search(r"-wal>, .*a prompt to keep", trace.read_text()), "the prompt was written")
    eventually(lambda: history(trace).endswith("ws"), "the log was synced")
    assert "r" not in history(trace)
    session.cancel()
    turn.wait()


def test_a_failed_sync_that_nobody_awaited_fails_the_next_turn(coder, model, trace):
    model.always(lambda _: "Done.")
    session = coder("error=EIO:when=1").new_session()
    eventually(lambda: "s" in history(trace), "the log was synced")
    assert "Input/output error" in session.start("one").error.message
    assert session.prompt("two").stop_reason == "end_turn"


def test_a_new_logs_name_is_synced_before_a_reply_and_sqlite_syncs_as_it_closes(coder, cli, machine, model, trace):
    cli("prompt", "survey", "x")
    model.script("Done.")
    client = coder("delay_enter=1ms")
    client.new_session().prompt("one")
    client.close()
    before, after = trace.read_text().split("stopReason")
    assert re.search(rf" fsync\(\d+<{re.escape(str(machine.acpkit_home))}>", before)
    assert re.search(r" fsync\(\d+<.*/sessions\.db>", after)
