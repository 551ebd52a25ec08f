"""A session after `kill -9`, and the size of its log."""

import itertools
import json
import random
import re
import sqlite3
import time
from collections import Counter
from contextlib import closing

import pytest

from harness import Editor, allow, hold
from harness.driver import eventually
from harness.graphs import END, START, append_line, assistant, graph, lines, node, router, single, subgraph
from harness.models import Stall, ToolCall

KILLS_IN_A_SESSION = 20


def run(command):
    return ToolCall("execute", {"command": command})


def test_continue_repeats_only_the_model_call_that_was_in_flight(graphs, machine, model):
    machine.write({"ledger": "."})
    stall = Stall()
    edit = ToolCall("edit_file", {"file_path": "ledger", "old_string": ".", "new_string": "edit\n."})
    model.script([edit, run("echo ran >> runs")], ["Half", stall], "Whole.")
    session = graphs.open(assistant(host_tools=["edit_file", "execute"]), model=model, permission=allow)
    session.start("go")
    stall.wait_until_reached()
    session = graphs.restart(session, model=model)
    assert session.prompt("/continue").text == "Whole."
    assert model.requests[2].messages == model.requests[1].messages
    assert (lines(machine.workspace / "ledger"), (machine.workspace / "runs").read_text()) == (["edit"], "ran\n")


@pytest.mark.parametrize("prompt", ["/continue", "Something else."])
def test_a_command_that_was_running_is_reported_as_unknown_and_not_run_again(graphs, machine, model, prompt):
    model.script(run("echo quick"), run("echo ran >> runs; while test ! -e over; do sleep 0.1; done"), "Noted.")
    session = graphs.open(assistant(host_tools=["execute"]), model=model, permission=allow)
    session.start("go")
    runs = machine.workspace / "runs"
    try:
        eventually(lambda: runs.exists() and runs.read_text(), "the command ran")
        session = graphs.restart(session, model=model)
    finally:
        machine.write({"over": ""})
    assert [card.status for card in session.replay.cards] == ["completed", "failed"]
    assert session.prompt(prompt).text == "Noted."
    quick, slow = model.requests[-1].tool_results
    assert "quick" in quick and "may or may not have taken effect" in slow
    assert runs.read_text() == "ran\n"
    assert model.requests[-1].texts("user") == ["go"] + [prompt] * (prompt != "/continue")


@pytest.mark.parametrize(
    ("found", "outcome", "left"),
    [(".", "null", "x\n."), ("x\n.", "null", "x\n."), ("other.", "Unknown", "other.")],
    ids=["not begun", "done", "neither"],
)
@pytest.mark.parametrize("saved", [True, False], ids=["on disk", "in the editor"])
def test_a_write_that_was_in_flight_is_settled_from_the_file(graphs, machine, found, outcome, left, saved):
    machine.write({"ledger": "."})
    ledger, editor = machine.workspace / "ledger", Editor()
    session = graphs.open(single(["say", ["try", append_line("ledger", "x")]]), editor=editor)
    session.client.handlers["fs/write_text_file"] = hold
    session.start("go")
    session.client.wait_for(lambda: session.params("fs/write_text_file"))
    if saved:
        ledger.write_text(found)
    else:
        editor.buffers[ledger] = found
    assert graphs.restart(session, editor=editor).prompt("/continue").text == outcome
    assert editor.buffers.get(ledger, ledger.read_text()) == left


def test_a_call_that_awaited_approval_asks_again(graphs, machine):
    session = graphs.open(single(["write_file", "file", "text"]), "--approve", "ask", permission=hold)
    session.start("go")
    session.client.held()
    eventually(lambda: graphs.events(session, "stepped"), "a step was stored")
    turn = graphs.restart(session, "--approve", "ask", permission=allow).prompt("/continue")
    assert len(turn.permissions) == 1
    assert (machine.workspace / "file").read_text() == "text"


def test_a_rebuilt_agent_keeps_the_history_and_closes_unfinished_work(graphs, machine):
    original, graphs.component = graphs.component, machine.scratch("agent.wasm")
    graphs.component.write_bytes(original.read_bytes())
    session = graphs.open(single(["ask", ["edition"]]))
    session.prompt("first")
    graphs.rebuilt().replace(graphs.component)
    session = graphs.restart(session)
    assert "rebuilt" in session.prompt("/continue").text
    turn = session.prompt("second")
    assert "rebuilt" in turn.cards[0].title and turn.text.endswith("edition-two")
    assert graphs.texts(session) == ["first", "second"]


def lane(effect):
    """Asks the model for a word that it never says twice, makes a change that shows it, and keeps both."""
    word = ["let", ["complete", ["text", ["prompt"], "/", ["input"]]]]
    return node(word, ["write", "results", ["list", ["list", ["input"], ["try", effect]]]])


EDIT = append_line("edits", ["input"])
COMMAND = ["tool", "execute", ["object", "command", ["text", "echo ", ["input"], " >> commands"]]]
RESULTS = {"results": "list"}
BUSY = graph(
    {
        "edit": lane(EDIT),
        "command": lane(COMMAND),
        "inner": subgraph(
            graph({"edit": lane(EDIT)}, routers=[router(START, ["send", "edit", "nested"])], channels=RESULTS)
        ),
        "loop": subgraph(assistant(host_tools=["edit_file"])),
        "last": node(["say", "Finished ", ["prompt"], "."], ["write", "finished", ["list", ["prompt"]]]),
    },
    "edit+command inner loop last",
    routers=[router(START, ["send", "edit", "a"], ["send", "edit", "b"], ["send", "command", "c"])],
    channels=RESULTS | {"finished": "list"},
    host_tools=["execute"],
)


@pytest.mark.parametrize("seed", range(200 // KILLS_IN_A_SESSION))
def test_kills_at_random_points_lose_no_acknowledged_turn_and_repeat_no_effect(graphs, machine, model, seed):
    rng, numbers = random.Random(seed), itertools.count()
    machine.write({"edits": ".", "commands": ""})

    def reply(request):
        word = f"{request.prompt}#{next(numbers)}"
        if "/" in request.prompt:
            return word
        if request.roles[-1] == "tool":
            return "Edited."
        return ToolCall("edit_file", {"file_path": "edits", "old_string": ".", "new_string": f"{word}\n."})

    def effects():
        return lines(machine.workspace / "edits") + (machine.workspace / "commands").read_text().split()

    model.always(reply)
    options = {"model": model, "permission": allow}
    session = graphs.open(BUSY, "--approve", "all", **options)
    length = len(session.prompt("t0").messages)
    acknowledged, unanswered = ["t0"], False
    for kill in range(1, KILLS_IN_A_SESSION + 1):
        # A new prompt closes whatever the last kill left.
        turn = session.start("/continue" if unanswered and rng.random() < 0.7 else f"t{kill}")
        messages = rng.randint(0, length)
        session.client.wait_for(lambda turn=turn, count=messages: turn.done or len(turn.messages) >= count)
        time.sleep(rng.choice([0, rng.random() * 0.002, rng.random() * 0.015]))
        session = graphs.restart(session, "--approve", "all", **options)
        assert {card.status for card in session.replay.cards} <= {"completed", "failed"}
        unanswered = not turn.done
        if turn.done:
            assert turn.stop_reason == "end_turn"
            acknowledged += re.findall(r"Finished (\w+)", turn.text)
        for name in acknowledged:
            assert session.replay.text.count(f"Finished {name}.") == 1
    session.prompt("/continue")

    state, done = graphs.state(session), effects()
    assert not state["unfinished"]
    assert set(acknowledged) <= set(state["channels"]["finished"])
    assert set(Counter(state["channels"]["finished"]).values()) == {1}
    # A model call that was made again after its effect began would show here as a second word for one lane.
    assert set(Counter(word.split("#")[0] for word in done).values()) == {1}
    for word, outcome in state["channels"]["results"]:
        assert word in done or re.search("Unknown|Failed", outcome), (word, outcome)
    machine.cli("audit", "verify", session.id)
    machine.cli("replay", session.id)


def stored_bytes(machine, session):
    [store] = machine.acpkit_home.rglob("*.db")
    with closing(sqlite3.connect(f"file:{store}?mode=ro", uri=True)) as database:
        owned = "WHERE session = (SELECT key FROM sessions WHERE id = :id)"
        query = f"SELECT length(line) FROM events {owned} UNION ALL SELECT length(content) FROM blobs {owned}"
        return sum(size for (size,) in database.execute(query, {"id": session.id}))


ITEM = ["text", "x" * 200, ["read", "count"]]


@pytest.mark.parametrize(
    "growth",
    [
        ["write", "list", ["list", ITEM]],
        ["write", "merge", ["object", ITEM, 1]],
        ["write", "replace", ["text", ["read", "replace"], ITEM]],
        ["put", ITEM],
    ],
    ids=["append", "merge", "a growing value with no reducer", "messages"],
)
def test_twice_the_steps_take_twice_the_storage(graphs, machine, growth):
    def size(steps):
        again = router("add", ["goto", ["pick", ["less", ["read", "count"], steps], END, "add"]])
        channels = {"count": "sum", "list": "list", "merge": "merge", "replace": "replace"}
        graphs.describe(
            graph({"add": node(["write", "count", 1], growth)}, "^ add", routers=[again], channels=channels)
        )
        session = client.new_session()
        session.prompt("go")
        return stored_bytes(machine, session)

    client = graphs.launch()
    assert 1.8 < size(400) / size(200) <= 2.02


def test_twice_the_model_calls_take_twice_the_storage(graphs, machine):
    def size(rounds):
        script = machine.scratch("script.json")
        script.write_text(json.dumps([{"text": "x" * 500, "calls": [{"name": "echo"}]}] * rounds + ["Done."]))
        session = graphs.open(assistant(tools={"echo": "y" * 500}), "--model", f"script:{script}")
        assert session.prompt("go").stop_reason == "end_turn"
        return stored_bytes(machine, session)

    assert 1.8 < size(80) / size(40) <= 2.02
