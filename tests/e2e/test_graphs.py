"""Steps, channels, subgraphs, retries, limits and the checks on a graph."""

import json
import threading

import pytest

from harness import allow, hold, reject
from harness.connection import WAIT_SECONDS
from harness.graphs import END, START, append_line, assistant, graph, lines, node, router, single, subgraph
from harness.loopback import Exchange, LoopbackServer
from harness.models import HttpError, Stall, ToolCall


def log(*pieces):
    return ["write", "log", ["list", ["text", *pieces]]]


def fan_out(count, *body):
    sends = [["send", "work", number] for number in range(count)]
    return graph({"work": node(*body)}, routers=[router(START, *sends)], channels={"log": "list"})


def test_nodes_run_at_once_and_commit_by_name_then_in_the_order_sent(graphs, model):
    order = ["a", "b", "c", "sent first", "sent second"]
    stalls = {name: Stall() for name in order}
    model.always(lambda request: [stalls[request.prompt], request.prompt])
    nodes = {name: node(log(["complete", name]), ["say", name]) for name in "cab"}
    nodes["_work"] = node(log(["complete", ["input"]]), ["say", ["input"]])
    sends = router(START, ["send", "_work", "sent first"], ["send", "_work", "sent second"])
    session = graphs.open(graph(nodes, "^ c+b+a", routers=[sends], channels={"log": "list"}), model=model)
    turn = session.start("go")
    for stall in stalls.values():
        stall.wait_until_reached()
    for name in reversed(order):
        stalls[name].release()
        session.client.wait_for(lambda name=name: name in [chunk.strip() for chunk in turn.chunks()])
    assert turn.stop_reason == "end_turn"
    assert graphs.channels(session)["log"] == order


@pytest.mark.parametrize(("limits", "bound"), [({}, 16), ({"parallelism": 3}, 3)])
def test_parallelism_is_bounded(graphs, model, limits, bound):
    full = threading.Barrier(bound, timeout=WAIT_SECONDS)
    model.always(lambda request: (full.wait(), request.prompt)[1])
    graphs.limit(**limits)
    body = ["say", "in"], log(["complete", ["input"]]), ["say", "out"]
    session = graphs.open(fan_out(bound * 3, *body), model=model)
    running = [0]
    for chunk in session.prompt("go").chunks():
        running.append(running[-1] + {"in": 1, "out": -1}.get(chunk.strip(), 0))
    assert max(running) == bound
    assert graphs.channels(session)["log"] == [str(number) for number in range(bound * 3)]


def test_a_waiting_parent_does_not_keep_its_children_from_running(graphs):
    graphs.limit(parallelism=1)
    inner = graph({"x": node(log(["tool", "echo", {"input": "x"}])), "y": node(log("y"))}, "^ x+y")
    inner |= {"channels": {"log": "list"}, "tools": {"echo": ["input"]}}
    session = graphs.open(graph({"a": subgraph(inner), "b": node(log("b"))}, "^ a+b", channels={"log": "list"}))
    session.prompt("go")
    assert graphs.channels(session)["log"] == ["x", "y", "b"]


@pytest.mark.parametrize(
    ("reducer", "first", "second", "expected"),
    [
        ("list", ["list", 1], ["list", 2, 3], [1, 2, 3]),
        ("text", "é", "b", "éb"),
        ("sum", 2, 0.5, 2.5),
        ("sum", 2**62, 1, 2**62 + 1),
        ("merge", {"a": {"x": 1}, "b": 1}, {"a": {"y": 2}}, {"a": {"y": 2}, "b": 1}),
        ("hash", 1, 2, 33),
    ],
)
def test_reducer_folds_a_steps_writes(graphs, reducer, first, second, expected):
    nodes = {"a": node(["write", "value", first]), "b": node(["write", "value", second])}
    session = graphs.open(graph(nodes, "^ a+b", channels={"value": reducer}))
    session.prompt("go")
    assert graphs.channels(session) == {"value": expected}


def test_channels_last_across_turns_and_restarts_unless_per_turn(graphs):
    count = node(["write", "kept", 1], ["write", "fresh", 1])
    session = graphs.open(graph({"count": count}, "^ count", channels={"kept": "sum", "fresh": "sum per turn"}))
    session.prompt("one")
    session = graphs.restart(session)
    session.prompt("two")
    assert graphs.channels(session) == {"kept": 2, "fresh": 1}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (["put", "third"], ["go", "first", "second", "third"]),
        (["put", "changed", "1"], ["go", "changed", "second"]),
        (["remove", "1"], ["go", "second"]),
        (["do", ["remove", "1"], ["put", "moved", "1"]], ["go", "second", "moved"]),
        (["do", ["clear"], ["put", "alone", "2"]], ["alone"]),
    ],
)
def test_messages_append_replace_and_remove(graphs, change, expected):
    nodes = {"a": node(["put", "first", "1"], ["put", "second", "2"]), "b": node(change)}
    session = graphs.open(graph(nodes, "^ a b"))
    session.prompt("go")
    assert graphs.texts(session) == expected


@pytest.mark.parametrize(
    ("a", "b", "named"),
    [
        (["write", "last", 1], ["write", "last", 2], ["`last`", "2 tasks", "reducer"]),
        (["write", "sum", "text"], None, ["`sum`", "text"]),
        (["write", "hash", "text"], None, ["a number"]),
        (["write", "missing", 1], None, ["node `a`", "`missing`"]),
        (["read", "missing"], None, ["node `a`", "`missing`"]),
        (["write", "messages", 1], None, ["`messages`", "not a value"]),
        (["remove", "missing"], None, ["`missing`"]),
        (["goto", "missing"], None, ["node `a`", "`missing`"]),
        (["send", "missing", 1], None, ["node `a`", "`missing`"]),
        (["fail", "it broke"], None, ["node `a`", "it broke"]),
    ],
)
def test_a_failed_step_is_named_and_commits_nothing(graphs, a, b, named):
    channels = {"last": "replace", "sum": "sum", "hash": "hash", "log": "list"}
    session = graphs.open(graph({"a": node(a), "b": node(b, log("b"))}, "^ a+b", channels=channels))
    message = session.start("go").error.message
    assert all(part in message for part in named), message
    assert graphs.channels(session)["log"] == []


def test_subgraph_shares_only_the_channels_that_both_declare(graphs):
    steps = {"x": node(["write", "own", ["read", "last"]], ["write", "last", "x"])}
    steps["y"] = node(log(["read", "own"], ["read", "last"], ["try", ["read", "outer"]]), ["write", "last", "y"])
    inner = graph(steps, "^ x y", channels={"log": "list", "last": "replace", "own": "replace"})
    nodes = {"a": node(log("a"), ["write", "last", "a"]), "b": subgraph(inner)}
    session = graphs.open(graph(nodes, "^ a b", channels={"log": "list", "last": "replace", "outer": "sum"}))
    session.prompt("go")
    assert graphs.channels(session) == {"log": ["a", "axNotFound"], "last": "y", "outer": 0}


def test_a_send_sets_a_subgraphs_channels(graphs):
    inner = graph({"x": node(log(["read", "item"]))}, "^ x", channels={"log": "list", "item": "replace"})
    sends = router(START, ["send", "each", {"item": "p"}], ["send", "each", {"item": "q"}])
    session = graphs.open(graph({"each": subgraph(inner)}, routers=[sends], channels={"log": "list"}))
    session.prompt("go")
    assert graphs.channels(session) == {"log": ["p", "q"]}


@pytest.mark.parametrize("nested", [False, True])
def test_retry_repeats_only_what_failed(graphs, machine, model, nested):
    machine.write({"ledger": "."})
    model.script("one", HttpError(400), HttpError(400), "two")
    body = append_line("ledger", ["complete", "first"], ["random"], "-", ["now"]), ["say", ["complete", "second"]]
    outer = graph({"outer": subgraph(single(*body), attempts=3)}, "^ outer")
    session = graphs.open(outer if nested else single(*body, attempts=3), model=model)
    assert session.prompt("go").text == "two"
    assert [request.prompt for request in model.requests] == ["first", "second", "second", "second"]
    assert len(lines(machine.workspace / "ledger")) == 1


def test_retry_runs_a_failed_command_again(graphs):
    second_time = "echo run >> runs; test $(wc -l < runs) = 2"
    description = single(["tool", "execute", {"command": second_time}], ["say", "passed"], attempts=3)
    assert graphs.open(description, permission=allow).prompt("go").text == "passed"


def test_retry_sends_a_request_that_was_refused_again(graphs, machine):
    statuses = [503, 200]

    class Flaky(Exchange):
        def do_GET(self):
            self.answer(statuses.pop(0), b"served")

    with LoopbackServer(Flaky) as server:
        (machine.acpkit_home / "config.toml").write_text(f'private_hosts = ["{server.host}"]')
        graphs.component = graphs.rebuilt("127.0.0.1:10000", server.host)
        session = graphs.open(single(["say", ["get", f"{server.url}/"]], attempts=2), permission=allow)
        assert session.prompt("go").text == "served"


def test_retry_gives_up_and_continue_tries_again(graphs, model):
    model.script(HttpError(400, "Not yet."), HttpError(400, "Still not."), "At last.")
    session = graphs.open(single(["say", ["complete", "try"]], attempts=2), model=model)
    assert "Still not." in session.start("go").error.message
    assert session.prompt("/continue").text == "At last."


@pytest.mark.parametrize("call", [["write_file", "file", "x"], ["tool", "execute", {"command": "touch file"}]])
def test_a_denial_is_not_retried(graphs, call):
    turn = graphs.open(single(call, attempts=3), "--approve", "ask", permission=reject).start("go")
    assert "node `only`" in turn.error.message
    assert len(turn.permissions) == 1


def test_finished_siblings_of_a_failed_node_do_not_repeat_their_effects(graphs, machine):
    machine.write({"ledger": "."})
    nodes = {"a": node(append_line("ledger", "a"), log("a")), "b": node(log(["read_file", "later"]))}
    session = graphs.open(graph(nodes, "^ a+b", channels={"log": "list"}))
    assert "later" in session.start("go").error.message
    machine.write({"later": "b"})
    session.prompt("/continue")
    assert (lines(machine.workspace / "ledger"), graphs.channels(session)["log"]) == (["a"], ["a", "b"])


@pytest.mark.parametrize("body", [["spin"], ["complete", "stall"]])
def test_timeout_ends_a_node(graphs, model, body):
    model.always([Stall(), "late"])
    message = graphs.open(single(body, timeout_ms=100), model=model).start("go").error.message
    assert "node `only`" in message and "timed out after 100 ms" in message


def test_timeout_applies_to_each_attempt(graphs, model):
    model.script([Stall(), "late"])
    model.always("prompt")
    session = graphs.open(single(["say", ["complete", "go"]], timeout_ms=1000, attempts=30), model=model)
    assert session.prompt("go").text == "prompt"


def test_timeout_does_not_count_the_wait_for_the_user(graphs):
    # Each attempt that a busy machine makes too slow is retried, but the question must be asked only once.
    session = graphs.open(single(["say", ["ask", "Name?"]], timeout_ms=500, attempts=30), elicitation=hold)
    turn = session.start("go")
    [form] = session.client.held()
    threading.Event().wait(0.7)
    form.answer({"action": "accept", "content": {"answer": "Ada"}})
    assert turn.wait().text == "Ada"
    assert len(turn.params("elicitation/create")) == 1


@pytest.mark.parametrize(
    "judge", [node(["write", "verdict", ["extract", "judge"]]), {"kind": "model", "output": "verdict"}]
)
def test_structured_output_is_checked_and_goes_to_a_channel(graphs, model, judge):
    model.script('{"score": "high"}', "not JSON", '{"score": 7}')
    description = graph({"judge": judge | {"attempts": 2}}, "^ judge", channels={"verdict": "replace"})
    session = graphs.open(description, model=model)
    assert "does not fit the output schema" in session.start("go").error.message
    assert session.prompt("/continue").text == ""
    assert graphs.channels(session) == {"verdict": {"score": 7}}
    assert "score" in model.requests[0].body["response_format"]["json_schema"]["schema"]["properties"]


def counting(to, **parts):
    again = router("add", ["goto", ["pick", ["less", ["read", "count"], to], END, "add"]])
    return graph({"add": node(["write", "count", 1])}, "^ add", routers=[again], channels={"count": "sum"}, **parts)


@pytest.mark.parametrize(("own", "hosts"), [(4, 100), (100, 4), (None, 4)])
def test_step_limit_stops_a_turn_and_continue_goes_on(graphs, own, hosts):
    graphs.limit(steps=hosts)
    session = graphs.open(counting(12, step_limit=own))
    turn = session.prompt("go")
    assert turn.stop_reason == "max_turn_requests"
    assert "(4)" in turn.text and "/continue" in turn.text
    assert graphs.channels(session) == {"count": 4}
    assert [session.prompt("/continue").stop_reason for _ in range(2)] == ["max_turn_requests", "end_turn"]
    assert graphs.channels(session) == {"count": 12}
    assert session.prompt("/continue").text == "There is nothing to continue."


def test_a_subgraphs_step_limit_fails_its_node(graphs):
    session = graphs.open(graph({"inner": subgraph(counting(12, step_limit=4))}, "^ inner"))
    assert "step limit (4)" in session.start("go").error.message


@pytest.mark.parametrize(("sends", "allowed"), [(5, True), (6, False)])
def test_fan_out_is_limited(graphs, sends, allowed):
    graphs.limit(fan_out=5)
    session = graphs.open(fan_out(sends, log(["input"])))
    turn = session.start("go")
    assert (turn.stop_reason == "end_turn") if allowed else ("fan_out" in turn.error.message)


A = {"a": node(["say", "ran"])}


@pytest.mark.parametrize(
    ("description", "named"),
    [
        (graph(A), ["no entry"]),
        (graph(A, "^ a typo"), ["the edge from `a` to `typo`", "no node `typo`"]),
        (graph(A, "^ a", "typo a"), ["no node `typo`"]),
        (graph(A, "^ a", "$ a"), ["no node `__end__`"]),
        (graph(A, "^ a", routers=[router("typo")]), ["the router after `typo`"]),
        (graph(A, "^ a", routers=[router("a", targets=["typo"])]), ["the router after `a`", "no node `typo`"]),
        (graph({"a": node(leads_to=["typo"])}, "^ a"), ["node `a`", "no node `typo`"]),
        (graph({"a": {"kind": "model", "output": "typo"}}, "^ a"), ["node `a`", "no channel `typo`"]),
        (graph({END: node()}, "^ $"), ["cannot be named `__end__`"]),
        (graph(A, "^ a") | {"nodes": [*A.items()] * 2}, ["the node `a` is defined twice"]),
        (graph(A, "^ a", channels={"total": "unsuited"}), ["`total`", "reducer"]),
        (graph(A, "^ a", channels={"messages": "list"}), ["`messages`"]),
        (graph(A, "^ a", host_tools=["typo"]), ["no host tool `typo`"]),
        (graph(A | {"inner": subgraph(graph(A))}, "^ a inner"), ["`inner`", "no entry"]),
        (graph(A | {"inner": subgraph(graph(A, "^ typo"))}, "^ a inner"), ["`inner`", "no node `typo`"]),
    ],
)
def test_a_faulty_graph_is_refused_by_name_before_anything_runs(graphs, description, named):
    session = graphs.open(description)
    turn = session.start("go")
    assert all(part in turn.error.message for part in ["cannot build the agent", *named]), turn.error.message
    assert turn.text == ""
    graphs.describe(graph(A, "^ a"))
    assert session.prompt("again").text == "ran"


@pytest.mark.parametrize("name", ["loop", "fan-out"])
def test_a_thousand_tasks_add_up(graphs, agent, name):
    session = agent(f"{graphs.component}:{name}").new_session()
    assert session.prompt("go").stop_reason == "end_turn"
    assert graphs.channels(session) == {"total": 1000}


def test_inspect_draws_the_graph_as_mermaid(graphs, cli):
    chart = """\
flowchart TD
    g0start([start])
    g0n0["say #34;end#34;"]
    g0n1{{"model"}}
    g0n2[["inner"]]
    g0n2 -.-> g0n2router{?}
    g0start --> g0n1
    g0n0 ==> g0n2
    g0n1 ==> g0n2
    g0n0 -.-> g0n2
    subgraph g1 ["subgraph"]
        g1start([start])
        g1n0["x"]
        g1start --> g1n0
    end
    g0n2 --- g1
"""
    target = f"{graphs.component}:shapes"
    assert f"```mermaid\n{chart}```" in cli("inspect", target).stdout
    assert json.loads(cli("inspect", target, "--json").stdout)["agents"][0]["mermaid"] == chart


def test_inspect_says_why_a_graph_cannot_be_drawn(graphs, cli):
    report = cli("inspect", f"{graphs.component}:described").stdout
    assert "cannot be drawn" in report and "graph.json" in report


def test_a_tool_works_in_a_new_instance_after_a_slow_model_call(graphs, model):
    count = ToolCall("count", {})
    model.script(count, [Stall(0.3), count], "Done.")
    session = graphs.open(assistant(tools={"count": ["text", "count ", ["count_in_a_static"]]}), model=model)
    assert session.prompt("go").text == "Done."
    # The static starts again, since the first instance was let go.
    assert [result.strip('"') for result in model.requests[-1].tool_results] == ["count 0", "count 0"]
