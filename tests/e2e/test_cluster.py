"""Several `acpkit serve` processes on one PostgreSQL database."""

import json
import signal
from urllib.parse import urlsplit

import pytest

from harness import allow, hold
from harness.controls import BUSY, INTERNAL_ERROR, NOT_FOUND, listed, set_option
from harness.driver import eventually
from harness.machine import Machine
from harness.models import Stall, ToolCall

TOKEN = "the-same-token-on-every-host"
# It leaves a line each time that it is made.
EDIT = ToolCall("edit_file", {"file_path": "ledger", "old_string": ".", "new_string": "edit\n."})


@pytest.fixture
def host(remotes, machine, database, model):
    """`host(*flags)` starts one more. Its model answers a prompt by repeating it in capitals."""
    machine.write({"ledger": "."})
    model.always(lambda request: request.prompt.upper())
    return lambda *flags, token=TOKEN, **options: remotes.serve("coder", *flags, model=model, token=token, **options)


@pytest.fixture
def stored_texts(cli):
    def read(session):
        messages = json.loads(cli("sessions", "show", session.id, "--json").stdout)["messages"]
        return [part["text"] for message in messages for part in message["parts"] if "text" in part]

    return read


def once_free(session, prompt):
    """The first turn that is not refused as busy. The database takes a moment to notice that a host has gone."""
    turns = []

    def is_taken():
        turns.append(turn := session.start(prompt))
        session.client.wait_for(lambda: turn.done)
        return turn.response.get("error", {}).get("code") != BUSY

    eventually(is_taken, "the session was free")
    return turns[-1].wait()


def stalled(session, model, *after):
    """A turn that has shown its first word, and the stall before the rest."""
    stall = Stall()
    model.script(["Half", stall, *after])
    turn = session.start("stalled")
    turn.wait_for(lambda turn: turn.text == "Half")
    return turn, stall


def test_hosts_take_turns_in_one_session_with_no_pause_between(host, model, cli):
    first = host().connect().new_session()
    second = host().connect().load_session(first.id)
    prompts = [f"turn {number}" for number in range(20)]
    for session, prompt in zip([first, second] * 10, prompts, strict=True):
        assert session.prompt(prompt).text == prompt.upper()
    assert model.requests[-1].texts("user") == prompts
    assert "Signed turns: 20" in cli("audit", "verify", first.id).stdout


def test_scratch_and_memories_follow_a_session_through_the_data_folder(host, model):
    paths = ["/scratch/note", "/memories/note"]
    model.script([ToolCall("write_file", {"file_path": path, "content": f"kept in {path}"}) for path in paths])
    session = host().connect().new_session()
    session.prompt("write")
    model.script([ToolCall("read_file", {"file_path": path}) for path in paths])
    host().connect().load_session(session.id).prompt("read")
    assert all(f"kept in {path}" in it for path, it in zip(paths, model.requests[-1].tool_results[2:], strict=True))


def test_a_host_with_a_data_folder_of_its_own_signs_with_another_key(host, cli, tmp_path, compile_cache):
    elsewhere = {"ACPKIT_HOME": str(Machine(tmp_path / "elsewhere", compile_cache).acpkit_home)}
    session = host().connect().new_session()
    session.prompt("one")
    assert host(env=elsewhere).connect().load_session(session.id).prompt("two").text == "TWO"
    keys = [word for env in (None, elsewhere) for word in ("--key", cli("audit", "key", env=env).stdout.strip())]
    cli("audit", "verify", session.id, status=1)
    assert "Signed turns: 2" in cli("audit", "verify", session.id, *keys).stdout


def test_a_session_is_its_users_on_every_host(host, workspace):
    session = host().connect().new_session()
    same, other = host().connect(), host(token="the-token-of-another-user").connect()
    assert (list(listed(same)), list(listed(other))) == ([session.id], [])
    load = {"sessionId": session.id, "cwd": str(workspace), "mcpServers": []}
    assert other.call("session/load", load).error.code == NOT_FOUND
    other.call("session/delete", {"sessionId": session.id})
    assert list(listed(other)) == []
    assert same.load_session(session.id).prompt("mine").text == "MINE"


def test_a_turn_on_one_host_keeps_the_others_out_of_that_session_alone(host, model):
    first = host().connect().new_session()
    second = host().connect().load_session(first.id)
    turn, stall = stalled(first, model, " whole")
    assert second.start("refused").error.code == BUSY
    assert set_option(second, "mode", "plan").error.code == BUSY
    assert second.call("session/delete").error.code == BUSY
    assert second.client.new_session().prompt("free").text == "FREE"
    stall.release()
    assert turn.wait().text == "Half whole"
    assert second.prompt("next").text == "NEXT"
    assert model.requests[-1].texts("user") == ["stalled", "next"]


def test_of_prompts_that_race_on_three_hosts_exactly_one_runs(host, model, stored_texts):
    first = host().connect().new_session()
    sessions = [first, *(host().connect().load_session(first.id) for _ in range(2))]
    for _ in range(5):
        stall = Stall()
        model.script([stall, "Won."])
        turns = [session.start("race") for session in sessions]
        eventually(lambda turns=turns: sum(turn.done for turn in turns) >= 2, "two were refused")
        (winner,) = (turn for turn in turns if not turn.done)
        assert [turn.error.code for turn in turns if turn is not winner] == [BUSY, BUSY]
        stall.release()
        assert winner.wait().text == "Won."
    assert stored_texts(first) == ["race", "Won."] * 5


@pytest.mark.parametrize("fate", ["cut off", "frozen"])
def test_a_host_that_lost_its_claim_adds_nothing_and_changes_nothing(
    host, model, postgres, database, workspace, cli, stored_texts, fate
):
    # A role of its own lets the server shut out this host alone.
    role = f"loser_of_{(owner := urlsplit(database).username)}"
    postgres.sql(f"create role {role} login password '{postgres.password}' in role {owner}")
    postgres.sql(f"alter role {role} set role {owner}")
    loser = host("--approve", "edits", "--store", postgres.url(user=role))
    first = loser.connect().new_session()
    first.prompt("before")
    second = host().connect().load_session(first.id)
    long_turn, long_stall = stalled(busy := second.client.new_session(), model)
    turn, stall = stalled(first, model, EDIT)
    eventually(lambda: "stalled" in stored_texts(first), "the prompt was stored")
    model.script("Taken.")
    if fate == "frozen":
        loser.process.signal(signal.SIGSTOP)
    else:
        postgres.sql(f"alter role {role} nologin")
        postgres.sql(f"select pg_terminate_backend(pid) from pg_stat_activity where usename = '{role}'")
    try:
        assert once_free(second, "taken over").text == "Taken."
        stored = cli("sessions", "export", first.id).stdout
        postgres.sql(f"alter role {role} login")
        stall.release()
    finally:
        loser.process.signal(signal.SIGCONT)

    assert turn.error.code == INTERNAL_ERROR
    assert cli("sessions", "export", first.id).stdout == stored
    assert (workspace / "ledger").read_text() == "."
    assert first.prompt("back").text == "BACK"
    assert stored_texts(first) == ["before", "BEFORE", "stalled", "taken over", "Taken.", "back", "BACK"]
    cli("audit", "verify", first.id)
    # A claim that is as old, but whose host is well, still stands.
    assert first.client.resume_session(busy.id).start("refused").error.code == BUSY
    long_stall.release()
    assert long_turn.stop_reason == "end_turn"


def test_a_host_whose_connection_was_reset_keeps_its_claim_if_nobody_took_it(host, model, postgres, database):
    first = host().connect().new_session()
    turn, stall = stalled(first, model, " whole")
    own = f"usename = '{urlsplit(database).username}' and locktype = 'advisory'"
    reset = f"select pg_terminate_backend(pid, 60000) from pg_stat_activity join pg_locks using (pid) where {own}"
    assert postgres.sql(reset) == ["t"]
    present = "select id from acpkit_sessions where not pg_try_advisory_xact_lock_shared(holder)"
    eventually(lambda: postgres.sql(present, database), "the host was back")
    assert host().connect().load_session(first.id).start("refused").error.code == BUSY
    stall.release()
    assert turn.wait().text == "Half whole"


@pytest.mark.parametrize("through", ["mirror", "plain client"])
def test_a_turn_finishes_on_the_other_host_when_its_own_is_killed(host, remotes, model, workspace, cli, through):
    doomed, survivor = host(), host()
    if through == "mirror":
        client = remotes.mirror(doomed, survivor, token=TOKEN, permission=allow)
    else:
        client = doomed.connect(permission=allow)
    session = client.new_session()
    assert session.prompt("acknowledged").text == "ACKNOWLEDGED"
    model.script(EDIT)
    turn, _ = stalled(session, model)
    doomed.kill()

    if through == "mirror":
        assert turn.error.code == INTERNAL_ERROR
    else:
        client.wait()
        session = survivor.connect().load_session(session.id)
        assert session.replay.text == "ACKNOWLEDGED"
        assert [card.status for card in session.replay.cards] == ["completed"]
    model.script("Whole.")
    assert once_free(session, "/continue").text == "Whole."
    assert model.requests[-1].messages == model.requests[-2].messages
    assert (workspace / "ledger").read_text() == "edit\n."
    assert session.prompt("after").text == "AFTER"
    assert model.requests[-1].texts("user") == ["acknowledged", "stalled", "after"]
    cli("audit", "verify", session.id)
    cli("replay", session.id)


def test_an_approval_that_was_open_on_a_killed_host_is_asked_again_by_the_next(host, remotes, model, cli, workspace):
    doomed, survivor = host(), host()
    client = remotes.mirror(doomed, survivor, token=TOKEN, permission=hold)
    session = client.new_session()
    model.script(EDIT, "Edited.")
    turn = session.start("edit")
    (question,) = client.held()
    eventually(lambda: '"requested"' in cli("sessions", "export", session.id).stdout, "the call was stored")
    doomed.kill()
    client.wait_for(lambda: turn.done and question.withdrawn)
    client.on_permission(allow)
    turn = once_free(session, "/continue")
    assert (len(turn.permissions), turn.text) == (1, "Edited.")
    assert (workspace / "ledger").read_text() == "edit\n."


def test_a_host_that_drains_finishes_its_turn_and_the_mirror_moves_on(host, remotes, model):
    leaving, staying = host(), host()
    session = remotes.mirror(leaving, staying, token=TOKEN).new_session()
    turn, stall = stalled(session, model, " whole")
    leaving.process.signal(signal.SIGTERM)
    eventually(lambda: "draining" in leaving.stderr, "the host began to drain")
    stall.release()
    assert turn.wait().text == "Half whole"
    assert leaving.wait() == 0
    assert session.prompt("next").text == "NEXT"
    assert model.requests[-1].texts("assistant") == ["Half whole"]
