"""A full or read-only disk, a store or cache that cannot be used, and peers that go without a word."""

import json
import os
import re
import socket
import sqlite3
import subprocess
from contextlib import closing

import pytest

from harness import ROOT, allow
from harness.connection import WAIT_SECONDS
from harness.controls import listed
from harness.disk import Disk
from harness.driver import eventually, is_locked
from harness.graphs import single
from harness.models import Drop, Reasoning, Stall, ToolCall

SAMPLE = ROOT / "tests/fixtures/0.1/sample.wasm"


def assert_says(message, *parts):
    assert all(str(part) in message for part in parts), message


def write(content, path="a.txt"):
    return ToolCall("write_file", {"file_path": path, "content": content})


def stored_texts(cli, session_id):
    messages = json.loads(cli("sessions", "show", session_id, "--json").stdout)["messages"]
    return [part["text"] for message in messages for part in message["parts"] if "text" in part]


@pytest.fixture
def home_disk(machine, compile_cache):
    with Disk(machine, machine.acpkit_home) as disk:
        (disk.path / "cache").symlink_to(compile_cache)
        yield disk


@pytest.fixture
def workspace_disk(machine):
    with Disk(machine, machine.workspace) as disk:
        yield disk


@pytest.fixture
def coder(agent, model):
    model.always("Done.")
    return lambda: agent("coder", model=model, permission=allow)


@pytest.fixture
def store(machine):
    return machine.acpkit_home / "sessions.db"


@pytest.fixture
def stored(cli, model):
    """`stored(prompt)` is the id of a session of one turn, whose process has ended."""
    model.always("Done.")

    def make(prompt="One."):
        output = cli("prompt", "coder", "-", "--json", "--approve", "edits", model=model, stdin=prompt)
        return json.loads(output.stdout)["session"]

    return make


def change(store, sql, *values):
    with closing(sqlite3.connect(store)) as database, database:
        return database.execute(sql, values).rowcount


def use_up_the_stores_room(session):
    """The store keeps some room in hand, so on a full disk its first few writes succeed."""
    for _ in range(1000):
        call = session.call("session/set_mode", modeId="code")
        session.client.wait_for(lambda call=call: call.done)
        if "error" in call.response:
            return
    pytest.fail("the store has no end of room")


def test_a_disk_that_fills_in_a_turn_stops_it_before_its_next_change(home_disk, coder, model, cli, store, workspace):
    session, stall = coder().new_session(), Stall()
    other = session.client.new_session()
    session.prompt("One.")
    model.script(["Writing.", stall, write("text")])
    turn = session.start("Two.")
    stall.wait_until_reached()
    with home_disk.full():
        use_up_the_stores_room(other)
        stall.release()
        assert_says(turn.error.message, store, "disk is full", "free some space")
    assert not (workspace / "a.txt").exists()
    assert {card.status for card in turn.cards} <= {"failed"}

    assert session.prompt("Three.").text == "Done."
    texts = stored_texts(cli, session.id)
    assert (texts[:2], texts[-2:]) == (["One.", "Done."], ["Three.", "Done."])
    cli("audit", "verify", session.id)


def test_requests_that_a_full_disk_refuses_change_nothing(home_disk, coder, model, workspace):
    client = coder()
    session = client.new_session()
    session.prompt("One.")
    place = {"cwd": str(workspace), "mcpServers": []}
    with home_disk.full():
        use_up_the_stores_room(session)
        assert "disk is full" in client.call("session/new", place).error.message
        assert "disk is full" in session.call("session/fork", **place).error.message
        assert "disk is full" in session.call("session/set_mode", modeId="plan").error.message
        assert "disk is full" in session.start("Two.").error.message
    session.prompt("Three.")
    assert model.requests[-1].said("user") == ["One.", "Three."]
    assert "write_file" in model.requests[-1].tools
    assert list(listed(client)) == [session.id]


def test_whatever_room_is_left_a_turn_is_either_refused_or_kept(home_disk, coder, model):
    session, answered = coder().new_session(), []
    amounts = range(0, 400, 24)
    for kib in amounts:
        model.unused.clear()
        model.script(write(str(kib)), f"Wrote {kib}.")
        with home_disk.full(spare_kib=kib):
            turn = session.start("Write.")
            session.client.wait_for(lambda turn=turn: turn.done)
        if "result" in turn.response:
            answered.append(turn.text)
        else:
            assert "free some space" in turn.error.message
    assert 0 < len(answered) < len(amounts)
    session.client.kill()
    replayed = coder().load_session(session.id).replay.text
    assert_says(replayed, *answered)


@pytest.mark.parametrize("is_first", [True, False], ids=["first start", "later start"])
def test_a_start_on_a_full_disk_says_so_and_works_once_there_is_room(home_disk, stored, cli, model, store, is_first):
    before = [] if is_first else [stored()]
    with home_disk.full():
        assert_says(cli("prompt", "coder", "Hi", model=model, status=1).stderr, store, "full", "free some space")
    for session_id in [*before, stored()]:
        assert stored_texts(cli, session_id) == ["One.", "Done."]


def test_a_write_to_a_full_disk_leaves_the_file_as_it_was(workspace_disk, tool_user):
    file = workspace_disk.path / "a.txt"
    file.write_text("old")
    use = tool_user("--approve", "edits")
    with workspace_disk.full(spare_kib=8):
        failed = use.call("write_file", file_path="a.txt", content="new\n" * 5000)
    assert not failed.ok
    assert (os.listdir(workspace_disk.path), file.read_text()) == (["a.txt"], "old")
    assert_says(failed.text, "a.txt", "No space left", "free some space")
    assert use.call("write_file", file_path="a.txt", content="new\n" * 5000).ok


def test_an_export_to_a_full_disk_leaves_the_last_one_as_it_was(workspace_disk, stored, cli):
    session_id, file = stored("long " * 5000), workspace_disk.path / "export.json"
    file.write_text("old")
    with workspace_disk.full(spare_kib=8):
        stderr = cli("sessions", "export", session_id, "-o", "export.json", status=1).stderr
    assert (os.listdir(workspace_disk.path), file.read_text()) == (["export.json"], "old")
    assert_says(stderr, "export.json", "No space left", "free some space")
    assert ".tmp" not in stderr


def test_an_export_goes_through_a_link_or_a_pipe_and_replaces_neither(stored, cli, workspace):
    session_id, link, pipe = stored(), workspace / "link", workspace / "pipe"
    (workspace / "file").write_text("old")
    link.symlink_to("file")
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        for path in (link, pipe):
            cli("sessions", "export", session_id, "-o", path)
        assert link.is_symlink() and pipe.is_fifo()
        assert json.load(reader)["id"] == json.loads((workspace / "file").read_text())["id"] == session_id


def test_an_export_to_a_full_stdout_fails(stored, machine, cli):
    session_id = stored()
    machine.wrapper = ["sh", "-c", 'exec "$@" >/dev/full', "sh"]
    assert_says(cli("sessions", "export", session_id, status=1).stderr, "the output", "No space left")


def test_a_login_on_a_full_disk_keeps_the_earlier_keys(home_disk, cli):
    cli("login", "openai", stdin="first-key-0123456789")
    with home_disk.full():
        stderr = cli("login", "anthropic", stdin="second-key-0123456789", status=1).stderr
    assert "first-key" in (home_disk.path / "credentials.json").read_text()
    assert_says(stderr, "credentials.json", "No space left", "free some space")


def test_a_compile_on_a_full_disk_warns_and_leaves_no_part_of_an_entry(machine, cli, model):
    cache = machine.use_empty_cache()
    cache.mkdir()
    model.script("Hello.")
    with Disk(machine, cache) as disk, disk.full(spare_kib=64):
        output = cli("prompt", "coder", "Hi", model=model)
        assert not any(file.stat().st_size for file in (disk.path / "components").iterdir())
    assert output.stdout == "Hello.\n"
    assert_says(output.stderr, cache, "No space left", "each start will compile again")


def test_assets_that_cannot_be_unpacked_name_the_cache(machine, cli, compile_cache):
    cli("inspect", SAMPLE)
    cache = machine.use_empty_cache()
    cache.mkdir()
    with Disk(machine, cache) as disk:
        (disk.path / "components").symlink_to(compile_cache / "components")
        with disk.full():
            stderr = cli("run", SAMPLE, status=2).stderr
        assert not os.listdir(disk.path / "assets")
        cli("run", SAMPLE)
    assert_says(stderr, cache, "No space left", "free some space")


@pytest.mark.parametrize("is_first", [True, False], ids=["first start", "later start"])
def test_a_read_only_home_is_named_and_its_remedy_works(home_disk, stored, cli, model, store, is_first):
    if not is_first:
        stored()
    home_disk.make_read_only()
    stderr = cli("prompt", "coder", "Hi", model=model, status=1).stderr
    assert cli("prompt", "coder", "Hi", "--store", "memory", model=model).stdout == "Done.\n"
    assert_says(stderr.lower(), str(store).lower(), "read-only", "--store")


def test_a_turn_waits_for_a_locked_store_and_gives_up_in_the_end(coder, model, store, cli):
    session = coder().new_session()
    with closing(sqlite3.connect(store, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        turn = session.start("One.")
        turn.wait_for(lambda turn: turn.text)
        other.execute("ROLLBACK")
        assert turn.stop_reason == "end_turn"

        other.execute("BEGIN IMMEDIATE")
        turn = session.start("Two.")
        assert stored_texts(cli, session.id) == ["One.", "Done."]
        assert_says(turn.error.message, store, "locked", "end the program")
    session.prompt("Three.")
    assert model.requests[-1].said("user") == ["One.", "Three."]


def overwrite(store, offset, length):
    with store.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xa5" * length)


UNUSABLE = {
    "header": (lambda store: overwrite(store, 0, 100), "not a database", "move it aside"),
    "pages": (lambda store: overwrite(store, 4096, store.stat().st_size - 4096), "malformed", "move it aside"),
    "cut short": (lambda store: os.truncate(store, 6000), "malformed", "move it aside"),
    "newer": (lambda store: change(store, "PRAGMA user_version = 1000"), "newer acpkit", "upgrade"),
    "foreign": (lambda store: change(store, "PRAGMA application_id = 7"), "not acpkit's", "--store"),
}


@pytest.mark.parametrize("fault", UNUSABLE)
def test_a_store_that_cannot_be_used_is_named_and_left_as_it_is(stored, cli, model, store, fault):
    spoil, cause, remedy = UNUSABLE[fault]
    stored()
    spoil(store)
    spoilt = store.read_bytes()
    for command in (["prompt", "coder", "Hi", "--model", model.name], ["sessions", "list"]):
        assert_says(cli(*command, env=model.env, status=1).stderr, store, cause, remedy)
    assert store.read_bytes() == spoilt


SWAP = "UPDATE events SET line = replace(line, ?, ?) WHERE session = 1 AND instr(line, ?1)"
DAMAGE = {
    "not JSON": (SWAP, '"stepped":', '"stepped"'),
    "a letter in a reply": (SWAP, "Done.", "Gone."),
    "a lost event": ("DELETE FROM events WHERE session = 1 AND seq = 3",),
    "lost last events": ("DELETE FROM events WHERE seq > (SELECT max(seq) - 2 FROM events)",),
    "a lost blob": ("DELETE FROM blobs WHERE session = 1",),
    "a letter in a blob": ("UPDATE blobs SET content = CAST(replace(content, 'long', 'lone') AS BLOB)",),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_session_is_refused_and_spoils_no_other(stored, coder, cli, store, workspace, damage):
    damaged = stored("long " * 14_000)
    assert change(store, *DAMAGE[damage])
    client = coder()
    refused = client.call("session/load", {"sessionId": damaged, "cwd": str(workspace), "mcpServers": []})
    assert client.new_session().prompt("Hi").text == "Done."
    assert_says(refused.error.message, damaged, "damaged", "sessions export")
    assert "long long" in cli("sessions", "export", damaged).stdout
    cli("sessions", "delete", damaged)


def test_a_long_log_loads_in_order_and_names_a_damaged_event_near_its_end(graphs, cli, store):
    words = [f"w{number}x" for number in range(1600)]
    session = graphs.open(single(*(["say", word] for word in words)))
    session.prompt("go")
    last = len(graphs.export(session)["events"]) - 1
    assert last > 3000
    assert re.findall(r"w\d+x", graphs.restart(session).replay.text) == words

    assert change(store, "UPDATE events SET line = substr(line, 2) WHERE seq = ?", last - 5)
    refused = cli("prompt", graphs.component, "go", "--resume", session.id, status=1)
    assert f"event {last - 5} is damaged" in refused.stderr


@pytest.mark.parametrize("command", [["sessions", "list"], ["audit", "verify", "some-id"], ["replay", "some-id"]])
def test_a_store_that_is_missing_is_not_made_by_reading_it(cli, workspace, command):
    assert_says(cli(*command, "--store", "missing.db", status=2).stderr, "missing.db", "no such store")
    assert os.listdir(workspace) == []


def test_a_session_with_a_newer_event_is_refused(stored, cli, store):
    session_id = stored()
    change(store, """UPDATE events SET line = replace(line, '{"v":1,', '{"v":2,') WHERE seq > 3""")
    assert_says(cli("prompt", "coder", "Hi", "--resume", session_id, status=1).stderr, "newer acpkit", "upgrade")


def test_a_fork_that_fails_leaves_no_copy(stored, coder, model, machine, store):
    model.script(write("notes", "/scratch/notes.txt"))
    session = coder().load_session(stored())
    assert change(store, *DAMAGE["a lost event"])
    assert "dropped" in session.call("session/fork", cwd=str(machine.workspace), mcpServers=[]).error.message
    assert len(list(machine.acpkit_home.rglob("notes.txt"))) == 1


def test_a_rewind_does_not_restore_a_damaged_copy(stored, coder, model, machine, store):
    machine.write({"a.txt": "precious"})
    model.script(write("new"))
    session_id = stored()
    assert change(store, "UPDATE blobs SET content = ? WHERE content = ?", b"preciouz", b"precious")
    turn = coder().load_session(session_id).prompt("/rewind")
    assert (machine.workspace / "a.txt").read_text() == "new"
    assert_says(turn.text, "Not restored", "a.txt", "damaged")


def test_a_cache_entry_with_a_flipped_byte_is_compiled_again(cli, machine):
    cache = machine.use_empty_cache()
    cli("run", "coder")
    entry = max((cache / "components").iterdir(), key=lambda file: file.stat().st_size)
    flipped = bytearray(entry.read_bytes())
    # In the code, where Wasmtime checks nothing.
    flipped[len(flipped) // 4] ^= 1
    entry.write_bytes(flipped)
    cli("run", "coder")
    assert entry.read_bytes() != flipped


def test_a_dropped_reply_is_kept_and_continue_asks_again(coder, model, workspace):
    model.script(write("text"), ["Half a ", Drop()], "Whole.")
    session = coder().new_session()
    message = session.start("Write.").error.message
    session.client.kill()
    session = coder().load_session(session.id)
    assert session.replay.text == "Half a "
    turn = session.prompt("/continue")
    assert (turn.text, turn.permissions, (workspace / "a.txt").read_text()) == ("Whole.", [], "text")
    assert_says(message, model.name, "cut short", "/continue")


def test_a_reply_dropped_after_a_thought_does_not_spoil_the_session(agent, each_model):
    each_model.script(["Half a ", Reasoning("Hmm."), Drop()], "Fine.")
    session = agent("coder", model=each_model).new_session()
    assert "cut short" in session.start("One.").error.message
    assert session.prompt("Two.").text == "Fine."


def pipes():
    """Our ends and then the agent's, of its input and of its output."""
    (their_input, our_input), (our_output, their_output) = os.pipe(), os.pipe()
    return our_input, our_output, their_input, their_output


def sockets():
    """As Node gives them. Closing one that has unread data resets it."""
    ours, theirs = (end.detach() for end in socket.socketpair())
    return ours, os.dup(ours), theirs, os.dup(theirs)


@pytest.mark.parametrize("connect", [pipes, sockets])
def test_an_editor_that_vanishes_leaves_a_whole_log_and_no_process(machine, stored, model, cli, workspace, connect):
    session_id = stored()
    lingering = "flock held sh -c 'touch ready; while [ -e ready ]; do echo more; sleep 0.05; done'"
    model.script(["Running.", ToolCall("execute", {"command": lingering})])
    requests = {
        "initialize": {"protocolVersion": 1},
        "session/resume": {"sessionId": session_id, "cwd": str(workspace), "mcpServers": []},
        "session/prompt": {"sessionId": session_id, "prompt": [{"type": "text", "text": "Two."}]},
    }
    our_input, our_output, their_input, their_output = connect()
    command, env = machine.command("run", "coder", "--approve", "all", model=model), machine.environment(model)
    process = subprocess.Popen(command, env=env, stdin=their_input, stdout=their_output, stderr=subprocess.PIPE)
    os.close(their_input)
    os.close(their_output)
    try:
        with open(our_input, "w", buffering=1) as sent, open(our_output) as received, process.stderr:
            for method, params in requests.items():
                print(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}), file=sent)
                while method != "session/prompt" and json.loads(received.readline()).get("id") != method:
                    pass
            eventually((workspace / "ready").exists, "the command started")
        status = process.wait(WAIT_SECONDS)
        eventually(lambda: not is_locked(workspace / "held"), "the command ended")
    finally:
        process.kill()
        (workspace / "ready").unlink(missing_ok=True)
    assert stored_texts(cli, session_id)[:4] == ["One.", "Done.", "Two.", "Running."]
    assert "Signed turns: 2" in cli("audit", "verify", session_id).stdout
    # A reset is reported as a failure, though nobody is left to see it.
    assert status in (0, 1)


def test_a_store_that_was_copied_without_its_journal_mode_goes_on(stored, cli, model, store, machine):
    session_id, copy = stored(), machine.scratch("copy.db")
    with closing(sqlite3.connect(store)) as database:
        database.execute("VACUUM INTO ?", [str(copy)])
    cli("prompt", "coder", "Two.", "--resume", session_id, "--store", copy, model=model)
    assert "Signed turns: 2." in cli("audit", "verify", session_id, "--store", copy).stdout
