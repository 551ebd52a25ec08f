"""Where sessions are kept, two processes on one store, and `acpkit sessions`."""

import codecs
import json
import stat

import pytest

from harness import allow, choose
from harness.controls import (
    BUSY,
    NOT_FOUND,
    act,
    act_call,
    announced_modes,
    entry,
    listed,
    outcome,
    set_option,
    values,
)
from harness.models import Reasoning, Stall, ToolCall

WRITE = ToolCall("write_file", {"file_path": "a.txt", "content": "one\r\ntwo\n"})
# Numbers and text that a careless reader and writer would respell.
AWKWARD = {"sum": 0.1 + 0.2, "tiny": 2.2250738585072011e-308, "big": 1e21, "whole": 2**63, "text": "é😀\u2028\x7f/\r\n"}


def stored_ids(cli, *flags):
    return [session["id"] for session in json.loads(cli("sessions", "list", "--json", *flags).stdout)]


def show(cli, session_id, *flags):
    return json.loads(cli("sessions", "show", session_id, "--json", *flags).stdout)


@pytest.fixture
def recorded(studio, model, folder):
    """A finished session with something of everything."""
    plan = ToolCall("write_todos", {"todos": [entry("Ship")]})
    model.script([Reasoning("Hmm."), WRITE, plan, act_call({"set_metadata": ["awkward", AWKWARD]})], "Fertig, süß.")
    client = studio(permission=choose("allow_always"))
    session = client.new_session(
        additionalDirectories=[str(folder("sibling"))],
        mcpServers=[{"name": "local", "command": "/opt/server", "args": [], "env": []}],
    )
    set_option(session, "style", "ornate").wait()
    session.prompt("Write it")
    # Large enough to be stored as a blob.
    session.prompt("long " * 20_000)
    set_option(session, "approvals", "all").wait()
    set_option(session, "model", "openai-chat:large").wait()
    client.close()
    return session


def test_a_store_in_memory_serves_the_whole_lifecycle_and_leaves_nothing(guest, cli, machine):
    client = guest("counter", "--store", "memory")
    session = client.new_session()
    session.prompt("x")
    session.call("session/close").wait()
    assert client.load_session(client.fork_session(session.id).id).replay.text == "turn 1: x"
    client.close()
    assert list(machine.acpkit_home.rglob("*.db*")) == []
    assert listed(guest("counter", "--store", "memory")) == {}
    assert stored_ids(cli) == []


@pytest.mark.parametrize(("given", "file"), [("deep/my.db", "deep/my.db"), ("", "sessions.db")])
def test_a_store_at_a_path_is_private_and_apart_from_the_default(guest, cli, folder, given, file):
    root = folder("stores")
    client = guest("counter", "--store", root / given)
    session = client.new_session()
    session.prompt("x")
    client.close()
    assert stat.S_IMODE((root / file).stat().st_mode) == 0o600
    assert (stored_ids(cli), stored_ids(cli, "--store", root / given)) == ([], [session.id])
    assert guest("counter", "--store", root / given).load_session(session.id).prompt("y").text == "turn 2: y"


def test_a_file_that_is_no_store_is_named_and_left_alone(cli, controls, machine):
    machine.write({"notes.txt": "my notes\n" * 200})
    output = cli("run", controls, "--store", "notes.txt", status=None)
    assert output.status != 0
    assert "notes.txt" in output.stderr
    assert (machine.workspace / "notes.txt").read_text() == "my notes\n" * 200


@pytest.mark.usefixtures("each_store")
def test_two_windows_that_start_together_share_a_new_store(guest):
    clients = [guest("counter", initialize=False) for _ in range(2)]
    for client in clients:
        client.initialize()
    sessions = [client.new_session() for client in clients for _ in range(3)]
    for number in (1, 2):
        turns = [session.start(session.id) for session in sessions]
        assert [turn.wait().text for turn in turns] == [f"turn {number}: {session.id}" for session in sessions]
    assert all(listed(client).keys() == {session.id for session in sessions} for client in clients)


def test_two_windows_take_turns_in_one_session(guest, cli):
    first = guest("counter").new_session()
    second = guest("counter").load_session(first.id)
    texts = [session.prompt("x").text for session in (first, second, second, first)]
    assert texts == [f"turn {number}: x" for number in (1, 2, 3, 4)]
    assert "Signed turns: 4" in cli("audit", "verify", first.id).stdout


def test_a_turn_in_one_window_keeps_the_other_out_until_its_process_dies(studio, model, cli):
    stall = Stall()
    model.script(stall)
    first = studio().new_session()
    second = studio().load_session(first.id)
    first.start("one")
    stall.wait_until_reached()

    assert second.start("two").error.code == BUSY
    assert set_option(second, "mode", "review").error.code == BUSY
    assert second.call("session/delete").error.code == BUSY
    assert first.id in cli("sessions", "delete", first.id, status=1).stderr
    first.client.kill()
    # The refused deletion has changed nothing, so the session is still open.
    assert second.prompt("three").text == "Done."
    assert "two" not in model.requests[-1].prompt


@pytest.mark.usefixtures("each_store")
def test_a_window_learns_of_controls_that_the_other_has_changed(studio, model, workspace):
    first = studio().new_session()
    set_option(first, "mode", "review").wait()
    second = studio().load_session(first.id)
    set_option(first, "mode", "make").wait()
    set_option(first, "approvals", "all").wait()

    model.script(WRITE)
    turn = second.prompt("Write")
    assert (workspace / "a.txt").exists()
    assert announced_modes(turn) == ["make"]
    assert values(turn.updates("config_option_update")[-1])["approvals"] == "all"


@pytest.mark.usefixtures("each_store")
def test_a_session_deleted_in_one_window_is_not_revived_by_the_other(guest):
    first = guest("counter").new_session()
    second = guest("counter").load_session(first.id)
    first.call("session/delete").wait()
    assert second.start("x").error.code == NOT_FOUND
    assert listed(second.client) == {}


@pytest.mark.usefixtures("each_store")
def test_sessions_list_and_show_tell_what_is_stored(recorded, cli, controls, workspace, folder):
    [line] = cli("sessions", "list").stdout.splitlines()
    assert all(text in line for text in (recorded.id, f"{controls}:studio", str(workspace), "Write it"))
    assert (stored_ids(cli, "--cwd", "."), stored_ids(cli, "--cwd", folder("other"))) == ([recorded.id], [])

    timeline = cli("sessions", "show", recorded.id).stdout
    assert all(text in timeline for text in ("Write it", "write_file", "Fertig, süß."))
    state = show(cli, recorded.id)
    assert (state["title"], state["cwd"], state["unfinished"]) == ("Write it", str(workspace), False)
    assert state["options"] == {"style": "ornate", "approvals": "all", "model": "openai-chat:large"}
    assert state["plan"] == {"entries": [entry("Ship")]}
    assert state["metadata"] == {"awkward": AWKWARD}


@pytest.mark.usefixtures("each_store")
def test_an_export_round_trips_with_its_history_and_no_authority(recorded, cli, studio, model, folder, workspace):
    file, store, there = workspace / "export.json", ("--store", folder("store")), folder("there")
    cli("sessions", "export", recorded.id, "-o", file)
    assert file.read_text() == cli("sessions", "export", recorded.id).stdout
    assert cli("sessions", "import", file, "--cwd", there, *store).stdout.strip() == recorded.id

    original, copy = show(cli, recorded.id), show(cli, recorded.id, *store)
    dropped = {"cwd": str(there), "additional_directories": [], "mcp_servers": [], "options": {"style": "ornate"}}
    assert copy == original | dropped
    before, after = json.loads(file.read_text()), json.loads(cli("sessions", "export", recorded.id, *store).stdout)
    assert (after["events"][: len(before["events"])], after["blobs"]) == (before["events"], before["blobs"])
    assert before["blobs"]

    session = studio(*store, permission=allow).load_session(recorded.id, there)
    assert session.replay.text == recorded.text
    assert [card.fields for card in session.replay.cards] == [card.fields for card in recorded.cards]
    model.script(ToolCall(WRITE.name, WRITE.arguments))
    assert len(session.prompt("Again").permissions) == 1
    assert model.requests[-1].texts("user")[0] == "Write it"


def test_an_export_imports_however_an_editor_has_saved_it(recorded, cli, workspace):
    text = cli("sessions", "export", recorded.id).stdout
    saved = {
        "crlf": text.replace("\n", "\r\n").encode(),
        "bom": codecs.BOM_UTF8 + text.encode(),
        "utf-16": text.replace("\n", "\r\n").encode("utf-16"),
        "indented": json.dumps(json.loads(text), indent="\t", ensure_ascii=False).encode(),
        "escaped": json.dumps(json.loads(text), separators=(",", ":")).encode(),
    }
    imports = [cli("sessions", "import", "-", stdin="\ufeff" + text.replace("\n", "\r\n"))]
    for name, content in saved.items():
        (workspace / name).write_bytes(content)
        imports.append(cli("sessions", "import", name))
    ids, messages = [output.stdout.strip() for output in imports], show(cli, recorded.id)["messages"]
    # The original is in this store, so each copy needs an id of its own.
    assert len({recorded.id, *ids}) == len(ids) + 1
    assert all(show(cli, copy)["messages"] == messages for copy in ids)


def test_a_damaged_export_is_refused_with_the_cause(recorded, cli, workspace):
    text = cli("sessions", "export", recorded.id).stdout
    document = json.loads(text)
    damaged = [
        ("", "not an exported session"),
        (text[: len(text) // 2], "not an exported session"),
        (json.dumps(document | {"format": "other"}), "its format is `other`"),
        (json.dumps(document | {"version": 99}), "newer"),
        (json.dumps(document | {"id": "../up"}), "not an exported session"),
        (json.dumps(document | {"events": []}), "does not open a session"),
        (json.dumps(document | {"blobs": {}}), "missing"),
        (json.dumps(document, sort_keys=True), "its keys were sorted"),
        (text.replace("Fertig", "Kaputt"), "was changed"),
    ]
    for content, cause in damaged:
        (workspace / "bad.json").write_text(content)
        stderr = cli("sessions", "import", "bad.json", status=2).stderr
        assert "bad.json" in stderr
        assert cause in stderr
    assert stored_ids(cli) == [recorded.id]


def test_an_import_gets_a_copy_of_scratch_and_no_path_leads_out_of_it(guest, cli, machine):
    session, path = guest("actor").new_session(), '/scratch/deep/"süß".txt'
    act(session, {"write": [path, "noted"]})
    export = json.loads(cli("sessions", "export", session.id).stdout)
    session.call("session/delete").wait()

    outside = machine.scratch("outside")
    for name in (str(outside), "../outside"):
        stray = json.dumps(export | {"scratch": {name: "eA=="}})
        assert "is not a relative path" in cli("sessions", "import", "-", stdin=stray, status=2).stderr
    assert not outside.exists() and stored_ids(cli) == []

    cli("sessions", "import", "-", stdin=json.dumps(export))
    assert outcome(act(session.client.load_session(session.id), {"read": path})) == {"ok": "noted"}


@pytest.mark.usefixtures("each_store")
def test_an_import_can_go_to_another_agent(guest, cli, controls):
    session = guest("counter").new_session()
    session.prompt("x")
    export = cli("sessions", "export", session.id).stdout
    copy = cli("sessions", "import", "-", "--agent", f"{controls}:plain", stdin=export).stdout.strip()
    assert guest("plain").load_session(copy).prompt("y").text == "turn 2: y"


@pytest.mark.usefixtures("each_store")
def test_sessions_delete_takes_all_of_its_ids_or_none(guest, cli):
    client = guest("counter")
    first, second, third = (client.new_session().id for _ in range(3))
    assert "absent" in cli("sessions", "delete", first, "absent", status=None).stderr
    assert len(stored_ids(cli)) == 3
    cli("sessions", "delete", first, second, first)
    assert stored_ids(cli) == [third]


@pytest.mark.parametrize("action", ["show", "export", "delete"])
@pytest.mark.usefixtures("each_store")
def test_a_command_on_an_unknown_or_malformed_id_fails(cli, action):
    unknown = cli("sessions", action, "absent", status=None)
    assert (unknown.status != 0, unknown.stdout, "absent" in unknown.stderr) == (True, "", True)
    assert "128" in cli("sessions", action, "../up", status=2).stderr
