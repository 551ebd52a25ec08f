"""Making, loading, resuming, listing, forking, closing and deleting sessions."""

import json
import re
from datetime import datetime

import pytest

from harness import allow, reject
from harness.controls import (
    INVALID_PARAMS,
    NOT_FOUND,
    act,
    act_call,
    entry,
    listed,
    outcome,
    set_option,
    told,
    values,
)
from harness.models import Reasoning, Stall, ToolCall

SECRET = "hunter2-0123456789"
# None of these is connected, since the agent does not request external tools.
SERVERS = [
    {"name": "local", "command": "/opt/server", "args": ["--key", SECRET], "env": [{"name": "K", "value": SECRET}]},
    {
        "type": "http",
        "name": "web",
        "url": f"https://me:{SECRET}@web.invalid/{SECRET}?key={SECRET}",
        "headers": [{"name": "Authorization", "value": f"Bearer {SECRET}"}],
    },
    {"type": "sse", "name": "events", "url": "https://events.invalid/sse", "headers": [{"name": "X", "value": SECRET}]},
    {"type": "acp", "name": "older", "id": "workspace-reviewer"},
    {"type": "acp", "name": "newer", "serverId": "workspace-linter"},
]
REOPENERS = ["load_session", "resume_session", "fork_session"]


def conversation(request):
    return request.texts("user", "assistant")


def test_every_lifecycle_method_is_advertised(guest):
    capabilities = guest("counter").info["agentCapabilities"]
    assert capabilities["loadSession"] is True
    methods = ["list", "resume", "fork", "close", "delete", "additionalDirectories"]
    assert capabilities["sessionCapabilities"] == dict.fromkeys(methods, {})
    assert capabilities["mcpCapabilities"] == {"http": True, "sse": True}


def test_new_sessions_have_distinct_ids_and_state(guest):
    client = guest("counter")
    first, second = client.new_session(), client.new_session()
    assert first.id != second.id
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,128}", first.id)
    assert [session.prompt("x").text for session in (first, first, second)] == ["turn 1: x", "turn 2: x", "turn 1: x"]


@pytest.mark.usefixtures("each_store")
def test_load_replays_the_whole_conversation_in_order_before_its_reply(studio, model, workspace):
    write = ToolCall("write_file", {"file_path": "a.txt", "content": "one\n"})
    model.script([Reasoning("Hmm."), "Writing.", write], "Written.", ToolCall("stumble"), "Oops.")
    client = studio(permission=allow)
    live = client.new_session()
    live.prompt("First")
    live.prompt("Second")
    client.kill()

    replay = studio().load_session(live.id).replay
    assert (replay.user_text, replay.thoughts, replay.text) == ("FirstSecond", "Hmm.", live.text)
    assert [card.fields for card in replay.cards] == [card.fields for card in live.cards]
    written, failed = replay.cards
    assert (written.status, failed.status) == ("completed", "failed")
    assert written.paths == [str(workspace / "a.txt")]
    assert [(diff["oldText"], diff["newText"]) for diff in written.diffs] == [(None, "one\n")]
    order = ["user_message_chunk", "agent_thought_chunk", "agent_message_chunk", "tool_call"]
    kinds = [order.index(update["sessionUpdate"]) for update in replay.updates(*order)]
    assert kinds == [0, 1, 2, 3, 2, 0, 3, 2]
    assert len(model.requests) == 4


def test_a_rejected_call_is_replayed_as_failed_without_asking_again(studio, model):
    model.script(ToolCall("write_file", {"file_path": "a.txt", "content": "x"}))
    client = studio(permission=reject)
    session = client.new_session()
    session.prompt("Write")
    replay = client.load_session(session.id).replay
    assert [card.status for card in replay.cards] == ["failed"]
    assert replay.permissions == []


@pytest.mark.parametrize(
    ("reopen", "flags", "replayed"),
    [
        ("load_session", [], "My name is Ada."),
        ("load_session", ["--no-replay"], ""),
        ("resume_session", [], ""),
        ("fork_session", [], ""),
    ],
)
def test_only_load_replays_but_the_model_always_remembers(studio, model, reopen, flags, replayed):
    client = studio()
    session = client.new_session()
    session.prompt("My name is Ada.")
    client.close()

    again = getattr(studio(*flags), reopen)(session.id)
    again.prompt("Who am I?")
    assert again.user_text == replayed
    assert bool(again.replay.updates()) == bool(replayed)
    assert conversation(model.requests[-1]) == ["My name is Ada.", "Done.", "Who am I?"]


@pytest.mark.parametrize("method", ["session/load", "session/resume"])
def test_a_session_reopens_only_in_its_own_directory(guest, folder, workspace, tmp_path, method):
    client = guest("counter")
    session = client.new_session()
    session.prompt("x")
    refused = session.call(method, cwd=str(folder("elsewhere")), mcpServers=[])
    assert refused.error.code == INVALID_PARAMS
    assert str(workspace) in refused.error.message
    assert refused.text == ""

    (tmp_path / "link").symlink_to(workspace)
    for spelling in (f"{workspace}/", tmp_path / "link"):
        session.call(method, cwd=str(spelling), mcpServers=[]).wait()
    assert session.prompt("y").text == "turn 2: y"


@pytest.mark.parametrize("reopen", REOPENERS)
@pytest.mark.usefixtures("each_store")
def test_a_session_keeps_its_controls_title_plan_metadata_and_servers(studio, model, folder, reopen):
    extra = [str(folder("sibling"))]
    client = studio()
    session = client.new_session(additionalDirectories=extra, mcpServers=SERVERS)
    chosen = {"mode": "review", "model": "openai-chat:large", "thinking": "high", "style": "ornate", "verbose": "true"}
    for name, value in chosen.items():
        set_option(session, name, value).wait()
    model.script([act_call({"set_metadata": ["note", "kept"]}), ToolCall("write_todos", {"todos": [entry("Ship")]})])
    session.prompt("A title")
    client.kill()

    client = studio()
    again = getattr(client, reopen)(session.id, additionalDirectories=extra)
    assert values(again.info).items() >= chosen.items()
    assert again.info["modes"]["currentModeId"] == "review"
    summary = listed(client)[again.id]
    assert (summary["title"], summary["additionalDirectories"]) == ("A title", extra)

    model.script([act_call("get_plan"), act_call({"metadata": "note"})])
    again.prompt("Again")
    request = model.requests[-1]
    plan, note = (json.loads(result)["ok"] for result in request.tool_results[-2:])
    assert (plan["entries"], note) == ([entry("Ship")], "kept")
    assert request.body["model"] == "large"
    expected = {"directories": extra, "mode": "review", "style": "ornate", "verbose": True}
    assert told(request).items() >= (expected | {"servers": [server["name"] for server in SERVERS]}).items()


@pytest.mark.parametrize("reopen", REOPENERS)
def test_graph_state_survives_a_restart(guest, reopen):
    client = guest("counter")
    session = client.new_session()
    session.prompt("x")
    client.kill()
    assert getattr(guest("counter"), reopen)(session.id).prompt("y").text == "turn 2: y"


def test_metadata_is_per_session_and_can_be_removed(guest):
    client = guest("actor")
    session = client.new_session()
    read = {"metadata": "k"}
    assert outcome(act(session, {"set_metadata": ["k", {"a": [1]}]}, read)) == {"ok": {"a": [1]}}
    assert outcome(act(client.new_session(), read)) == {"ok": None}
    assert outcome(act(session, {"remove_metadata": "k"}, read)) == {"ok": None}


@pytest.mark.usefixtures("each_store")
def test_reopening_sets_the_additional_directories_anew(guest, folder):
    sibling = folder("sibling")
    (sibling / "a.txt").write_text("hello")
    read = {"read": str(sibling / "a.txt")}
    client = guest("actor")
    session = client.new_session(additionalDirectories=[str(sibling)])
    assert outcome(act(session, read)) == {"ok": "hello"}
    # The protocol says that a list left out is an empty one.
    assert outcome(act(client.resume_session(session.id), read)) == {"error": "Denied"}
    assert listed(client)[session.id]["additionalDirectories"] == []


def test_mcp_descriptors_of_every_transport_are_kept_without_their_secrets(guest, cli, machine):
    client = guest("counter")
    session = client.new_session(mcpServers=SERVERS)
    session.prompt("x")
    client.close()

    lines = guest("counter").load_session(session.id).prompt("/mcp-servers").text.splitlines()
    assert [line.split(";")[0] for line in lines] == [
        "- `local` (stdio, editor): `/opt/server`",
        "- `web` (http, editor): `https://web.invalid`",
        "- `events` (sse, editor): `https://events.invalid`",
        "- `older` (acp, editor): `workspace-reviewer`",
        "- `newer` (acp, editor): `workspace-linter`",
    ]
    assert SECRET not in cli("sessions", "export", session.id).stdout
    stored = [path for path in machine.acpkit_home.rglob("sessions.db*") if path.is_file()]
    assert stored
    assert not any(SECRET.encode() in path.read_bytes() for path in stored)


def test_servers_given_on_load_replace_the_stored_ones(guest):
    client = guest("counter")
    session = client.new_session(mcpServers=SERVERS[:2])
    text = client.load_session(session.id, mcpServers=SERVERS[-1:]).prompt("/mcp-servers").text
    assert re.findall(r"^- `(\w+)`", text, re.MULTILINE) == ["newer"]


@pytest.mark.usefixtures("each_store")
def test_list_is_newest_first_and_filters_by_directory(guest, folder, workspace):
    client, other = guest("counter"), folder("other")
    assert client.request("session/list") == {"sessions": []}
    first, second, elsewhere = client.new_session(), client.new_session(), client.new_session(other)
    # Times are in milliseconds, so a turn on a fast machine may not be later than the last session's start.
    while listed(client)[first.id]["updatedAt"] in (listed(client)[it.id]["updatedAt"] for it in (second, elsewhere)):
        first.prompt("Latest")
    first.prompt("Latest")

    assert next(iter(listed(client))) == first.id
    assert list(listed(client, cwd=str(workspace))) == [first.id, second.id]
    assert list(listed(client, cwd=f"{other}/")) == [elsewhere.id]
    assert listed(client, cwd=str(workspace / "absent")) == {}
    summary = listed(client)[first.id]
    assert (summary["cwd"], summary["title"]) == (str(workspace), "Latest")
    assert datetime.fromisoformat(summary["updatedAt"]).tzinfo


@pytest.mark.usefixtures("each_store")
def test_list_pages_through_every_session_once(guest, workspace):
    client = guest("counter")
    calls = [client.call("session/new", {"cwd": str(workspace), "mcpServers": []}) for _ in range(105)]
    made = [call.result["sessionId"] for call in calls]
    first = client.request("session/list")
    second = client.request("session/list", {"cursor": first["nextCursor"]})
    assert (len(first["sessions"]), "nextCursor" in second) == (100, False)
    assert sorted(session["sessionId"] for session in first["sessions"] + second["sessions"]) == sorted(made)
    assert client.call("session/list", {"cursor": "nonsense"}).error.code == INVALID_PARAMS


@pytest.mark.usefixtures("each_store")
def test_a_fork_of_an_unused_fork_has_the_history_and_branches_stay_apart(studio, model):
    client = studio()
    root = client.new_session()
    root.prompt("shared")
    child = client.fork_session(root.id)
    grandchild = client.fork_session(child.id)
    assert len({root.id, child.id, grandchild.id}) == 3
    root.prompt("only in the root")
    client.kill()

    client = studio()
    for session, earlier in [(grandchild, []), (child, []), (root, ["only in the root"])]:
        loaded = client.load_session(session.id)
        assert loaded.replay.chunks("user_message_chunk") == ["shared", *earlier]
        loaded.prompt(session.id)
        assert model.requests[-1].texts("user") == ["shared", *earlier, session.id]


def test_a_fork_works_in_its_new_directory_with_a_copy_of_scratch(guest, folder, machine):
    machine.write({"where": "old"})
    new = folder("new")
    (new / "where").write_text("new")
    client = guest("actor")
    session = client.new_session()
    act(session, {"write": ["/scratch/note", "before"]})
    fork = client.fork_session(session.id, new)
    act(session, {"write": ["/scratch/note", "after"]})

    assert outcome(act(fork, {"read": "where"})) == {"ok": "new"}
    assert outcome(act(fork, {"read": str(machine.workspace / "where")})) == {"error": "Denied"}
    assert outcome(act(fork, {"read": "/scratch/note"})) == {"ok": "before"}
    assert list(listed(client, cwd=str(new))) == [fork.id]


@pytest.mark.usefixtures("each_store")
def test_a_fork_of_a_running_session_takes_no_pending_work(studio, model):
    stall = Stall()
    model.script(["Half", stall, " and half."])
    client = studio()
    session = client.new_session()
    turn = session.start("Slowly")
    stall.wait_until_reached()
    fork = client.fork_session(session.id)
    assert "nothing to continue" in fork.prompt("/continue").text
    assert fork.prompt("Next").text == "Done."
    stall.release()
    assert turn.wait().text == "Half and half."


def test_close_cancels_the_turn_and_keeps_the_session(studio, model):
    stall = Stall()
    model.script(["Partial", stall])
    client = studio()
    session = client.new_session()
    turn = session.start("Slowly")
    turn.wait_for(lambda turn: turn.text)
    assert session.call("session/close").result == {}
    assert turn.stop_reason == "cancelled"

    assert session.start("Closed").error.code == NOT_FOUND
    assert session.id in listed(client)
    again = client.load_session(session.id)
    assert (again.replay.user_text, again.replay.text) == ("Slowly", "Partial")
    assert again.prompt("Open").text == "Done."


@pytest.mark.usefixtures("each_store")
def test_delete_removes_one_session_for_good_and_spares_its_fork(guest, machine):
    client = guest("actor")
    session = client.new_session()
    act(session, {"write": ["/scratch/note", "kept"]})
    fork = client.fork_session(session.id)
    assert len(list(machine.acpkit_home.rglob("note"))) == 2
    assert [session.call("session/delete").result for _ in range(2)] == [{}, {}]

    assert list(listed(client)) == [fork.id]
    assert len(list(machine.acpkit_home.rglob("note"))) == 1
    assert session.start("[]").error.code == NOT_FOUND
    assert session.call("session/load", cwd=str(machine.workspace), mcpServers=[]).error.code == NOT_FOUND
    assert outcome(act(client.load_session(fork.id), {"read": "/scratch/note"})) == {"ok": "kept"}


@pytest.mark.usefixtures("each_store")
def test_deleting_a_running_session_cancels_it_first(studio, model):
    stall = Stall()
    model.script(stall)
    client = studio()
    session = client.new_session()
    turn = session.start("Slowly")
    stall.wait_until_reached()
    session.call("session/delete").wait()
    assert turn.stop_reason == "cancelled"
    assert listed(client) == {}
