"""`acpkit replay`."""

import json

import pytest

from harness import accept, allow
from harness.graphs import append_line, assistant, graph, lines, node, router, single, subgraph
from harness.models import HttpError, Stall, ToolCall

CHANCE = ["list", ["now"], ["wasi_now"], ["random"], ["wasi_random"]]
SEEN = {"seen": "list"}


def keep(value):
    return ["write", "seen", ["list", value]]


@pytest.fixture
def recorded(graphs, machine, model):
    """A session with an effect of every kind, whose model and files are then gone."""
    machine.write({"ledger": ".", "file": "text"})
    model.script(HttpError(400), "word", [ToolCall("own"), ToolCall("read_file", {"file_path": "file"})], "Done.")
    nodes = {
        "a": node(keep(CHANCE), keep(["complete", "x"]), keep(["read_file", "file"]), attempts=2),
        "b": node(append_line("ledger", "b"), keep(["tool", "execute", {"command": "date +%N | tee ran"}])),
        "c": subgraph(graph({"x": node(keep(CHANCE), keep(["ask", "Name?"]))}, "^ x", channels=SEEN)),
        "d": subgraph(assistant(tools={"own": CHANCE}, host_tools=["read_file"])),
    }
    description = graph(nodes, "^ a+b+c d", channels=SEEN, host_tools=["execute"])
    session = graphs.open(description, model=model, permission=allow)
    session.prompt("go")
    assert session.prompt("Ada").text == "Done."
    for name in ("graph.json", "file", "ran"):
        (machine.workspace / name).unlink()
    return session


@pytest.mark.parametrize("rebuilt", [False, True])
@pytest.mark.usefixtures("each_store")
def test_a_session_replays_with_no_model_or_writes(recorded, graphs, cli, model, workspace, rebuilt):
    stored = graphs.export(recorded)
    output = cli("replay", recorded.id, *([graphs.rebuilt()] if rebuilt else []), "--approve", "all", model=model)
    assert output.stdout == "No difference. Turns: 2. Steps: 3.\n"
    assert len(model.requests) == 4
    assert [path.name for path in workspace.iterdir()] == ["ledger"]
    assert lines(workspace / "ledger") == ["b"]
    assert graphs.export(recorded) == stored


def test_an_exported_session_replays_where_its_store_and_workspace_are_missing(recorded, graphs, machine, cli):
    file = machine.scratch("session.json")
    file.write_text(json.dumps(graphs.export(recorded), indent=2))
    recorded.client.close()
    cli("sessions", "delete", recorded.id)
    machine.workspace.rename(machine.scratch("moved"))
    assert "No difference" in cli("replay", file, graphs.component, cwd=machine.home).stdout


def test_clocks_and_random_numbers_differ_between_tasks_and_turns(graphs):
    session = graphs.open(graph({name: node(keep(CHANCE)) for name in "ab"}, "^ a+b", channels=SEEN))
    session.prompt("one")
    session.prompt("two")
    seen = graphs.channels(session)["seen"]
    assert len({number for _, _, *numbers in seen for number in numbers}) == 8
    assert 1.7e18 < seen[0][1] < seen[2][1]


def by_edition(one, two):
    return ["pick", ["equal", ["edition"], "edition-one"], two, one]


DIFFERENCES = {
    "a write to a channel": (single(keep(["edition"])), "edition-one", "edition-two"),
    "a message": (single(["put", ["edition"]]), "edition-one", "edition-two"),
    "what is said": (single(["say", ["edition"]]), "edition-one", "edition-two"),
    "a file's content": (single(["write_file", "file", ["edition"]]), "edition-one", "edition-two"),
    "a model's prompt": (single(["complete", ["edition"]]), "edition-one", "edition-two"),
    "a question": (single(["ask", ["edition"]]), "edition-one", "edition-two"),
    "a tool's result": (single(["tool", "own", {}]) | {"tools": {"own": ["edition"]}}, "edition-one", "edition-two"),
    "a new call": (single(by_edition(None, ["write_file", "new", "x"])), "no call", "write_file"),
    "a missing call": (single(by_edition(["write_file", "old", "x"], None)), "write_file", "no call"),
    "a failure": (single(by_edition(None, ["fail", "it broke"])), "success", "it broke"),
    "a route": (
        graph(
            {name: node() for name in ("only", "left", "right")},
            "^ only",
            routers=[router("only", ["goto", by_edition("left", "right")])],
        ),
        "left",
        "right",
    ),
}


@pytest.mark.parametrize("kind", DIFFERENCES)
def test_the_first_difference_is_shown(graphs, cli, model, workspace, kind):
    description, before, after = DIFFERENCES[kind]
    model.always("Reply.")
    session = graphs.open(description | {"channels": SEEN}, model=model, elicitation=accept(answer="x"))
    session.prompt("one")
    session.prompt("two")
    place, was, now = cli("replay", session.id, graphs.rebuilt(), status=1).stdout.splitlines()
    assert place.startswith("Difference in turn 1, node `only`")
    assert was.startswith("  recorded:") and before in was and after not in was
    assert now.startswith("  now:") and after in now
    assert not (workspace / "new").exists()


@pytest.mark.usefixtures("each_store")
def test_rewound_cancelled_failed_and_forked_turns_replay(graphs, cli, model):
    stall = Stall()
    model.script("One.", ["Cut", stall], HttpError(400), "Three.", "Four.", "Five.")
    session = graphs.open(assistant(), model=model)
    session.prompt("one")
    turn = session.start("two")
    stall.wait_until_reached()
    session.cancel()
    assert turn.stop_reason == "cancelled"
    assert session.start("three").error
    for prompt in ("/continue", "/rewind", "/ping", "four"):
        session.prompt(prompt)
    fork = session.client.fork_session(session.id)
    assert fork.prompt("five").text == "Five."
    assert "No difference. Turns: 8." in cli("replay", fork.id).stdout


def test_a_changed_export_is_refused(graphs, machine, cli):
    session = graphs.open(single(["say", "original"]))
    session.prompt("go")
    file = machine.scratch("session.json")
    file.write_text(json.dumps(graphs.export(session)).replace("original", "forgery"))
    output = cli("replay", file, graphs.component, status=None)
    assert output.status != 0 and "was changed" in output.stderr


def test_another_agent_is_a_difference(graphs, agent, cli):
    session = agent(f"{graphs.component}:loop").new_session()
    session.prompt("go")
    assert "No difference" in cli("replay", session.id).stdout
    assert "Difference in turn 1" in cli("replay", session.id, f"{graphs.component}:fan-out", status=1).stdout
