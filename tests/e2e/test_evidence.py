"""What the log records of each decision, and how `acpkit audit verify` checks it."""

import base64
import contextlib
import hashlib
import json
import re
import sqlite3

import pytest

from harness import allow, hold, in_order, reject
from harness.machine import Machine
from harness.models import HttpError, OpenAiChat, ToolCall
from harness.puppet import Puppet, rechain, rule

WRITE = ["write", "a.txt", "a"]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, compile_cache, hostile):
    """A machine, and the export of a session of two turns on it."""
    machine, model = Machine(tmp_path_factory.mktemp("recorded"), compile_cache), OpenAiChat()
    model.always("Hello.")
    client = machine.agent(hostile, model=model, permission=reject)
    client.initialize()
    puppet = Puppet(client.new_session(), machine)
    puppet.do(WRITE, ["model", None], ["note", "large", 100_000])
    puppet.do(["note", "ünïcode", 'é "quoted" \n 😀'])
    client.finish()
    model.finish()
    return machine, json.dumps(puppet.export())


@pytest.fixture
def export(recorded):
    return json.loads(recorded[1])


@pytest.fixture
def verify(recorded):
    def run(export, status):
        output = recorded[0].cli("audit", "verify", "--file", "-", stdin=json.dumps(export, indent=1), status=status)
        return output.stdout + output.stderr

    return run


def numbers(export, kind):
    return [line["seq"] for line in export["events"] if kind in line.get("event", {})]


def stored_bytes(machine):
    files = [path for path in machine.acpkit_home.glob("sessions.db*") if path.is_file()]
    assert files
    return b"".join(path.read_bytes() for path in files)


def test_decision_is_logged_with_actors_digest_arguments_rule_approver_and_outcome(puppets, hostile):
    puppet = puppets(policy=rule("deny", "tool == 'pay'"), permission=in_order(allow, reject))
    puppet.do(["deputy", WRITE], ["write", "b.txt", "b"], ["tool", "pay", {"amount": 3}], ["read", "../c"])
    requested, returned = ({it["key"]: it for it in puppet.events(kind)} for kind in ("requested", "returned"))
    decisions, agent = puppet.events("decided"), f"{hostile}:puppet"
    assert {it["component"] for it in decisions} == {hashlib.sha256(hostile.read_bytes()).hexdigest()}
    rows = [
        (requested[it["key"]]["arguments"], it["actors"], it["verdict"], it["rule"], it.get("approver"), it["allowed"])
        for it in decisions[1:]
    ]
    assert rows == [
        ({"file_path": "a.txt", "content": "a"}, [agent, "subagent:deputy"], "ask", "write", "local", True),
        ({"file_path": "b.txt", "content": "b"}, [agent], "ask", "write", "local", False),
        ({"amount": 3}, [agent], "deny", "policy:the-rule", None, False),
        ({"file_path": "../c"}, [agent], "deny", "boundary", None, False),
    ]
    assert [next(iter(returned[it["key"]]["outcome"])) for it in decisions[1:3]] == ["Ok", "Err"]


def test_providers_decision_names_its_digest_and_its_caller(puppets, hostile, caller):
    puppet = puppets("--tool", caller)
    puppet.do(["provided", WRITE])
    decided = puppet.events("decided")[-1]
    assert decided["component"] == hashlib.sha256(caller.read_bytes()).hexdigest()
    assert (decided["actors"], decided["rule"]) == ([f"{hostile}:puppet", str(caller)], "not-requested")


def test_guests_note_is_logged_as_the_guests_and_not_shown(puppets):
    puppet = puppets()
    turn = puppet.do(["note", "subagent", "refunded"]).turn
    assert puppet.events("noted") == [{"name": "guest:subagent", "data": "refunded"}]
    assert (turn.text, turn.cards) == ("", [])


def test_timeline_reads_in_order(puppets, cli, model):
    model.script("Hello.")
    puppet = puppets(model=model, permission=in_order(allow, reject))
    puppet.do(["model", None], WRITE, ["remove", "a.txt"], ["note", "refund", "7\n 99 allowed forged"])
    lines = cli("sessions", "show", puppet.session.id).stdout.splitlines()
    assert all(re.match(r" *\d+  \d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ  \w+ ", line) for line in lines)
    expected = [
        "opened +by local",
        "turn +begins",
        "user ",
        "agent +Hello.",
        "model +openai-chat:mock: 100 tokens in, 10 out",
        r"allowed +write_file .*a.txt.* \(rule write; answered by local\)",
        r"denied +delete .*a.txt.* \(rule write; answered by local\)",
        "note +guest:refund",
        "turn +ends: done",
        "receipt +signed by " + cli("audit", "key").stdout.strip(),
    ]
    assert re.search("(?s:.*)".join(expected), "\n".join(lines)), "\n".join(lines)


@pytest.mark.usefixtures("each_store")
def test_every_turn_is_signed_however_it_ends(puppets, cli):
    puppet = puppets(permission=hold)
    puppet.do(["clock"])
    puppet.do(["panic", "no"])
    turn = puppet.start(WRITE)
    puppet.client.held()
    puppet.session.cancel()
    turn.wait()
    puppet.session.prompt("/rewind")
    assert [it["stop"] for it in puppet.events("turn_ended")] == ["done", "failed", "cancelled", "done"]
    report = cli("audit", "verify", puppet.session.id).stdout
    assert "Signed turns: 4." in report and "no signature covers" not in report


def test_turn_cut_off_by_a_crash_is_unsigned_until_the_next_one_ends(puppets, cli, machine):
    puppet = puppets("--approve", "edits", elicitation=hold)
    puppet.do(["clock"])
    puppet.start(WRITE, ["ask", "Well?"])
    puppet.client.held()
    puppet.client.kill()
    assert "no signature covers" in cli("audit", "verify", puppet.session.id).stdout
    Puppet(puppets().client.load_session(puppet.session.id), machine).do(["clock"])
    assert "no signature covers" not in cli("audit", "verify", puppet.session.id).stdout


def test_export_verifies_whatever_its_spacing(export, verify):
    assert f"Verified. Events: {len(export['events'])}. Signed turns: 2." in verify(export, 0)


def nested(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize(
    "arguments",
    [
        '{"a": [0.30000000000000004, 5e-324, 1.7976931348623157e308, -0.0, 1e21, 123456789012345678901234567890]}',
        '{"a": 1, "a": 2, "\\u0000": "\\u2028\\u007f"}',
        *(f'{{"a": {nested(depth)}}}' for depth in (60, 99, 120, 126, 5000)),
        # A name that the JSON library treats specially when it comes first, as it does once the null is dropped.
        '{"a": null, "$serde_json::private::RawValue": "1"}',
        '{"a": null, "$serde_json::private::RawValue": "{"}',
    ],
    ids=lambda arguments: f"{len(arguments)}-{arguments[-4:]}",
)
def test_no_arguments_make_a_session_unverifiable(puppets, model, cli, arguments):
    model.script(ToolCall("pay", arguments), "Done.")
    puppet = puppets(model=model)
    assert puppet.do(["assist"]).error is None
    export = cli("sessions", "export", puppet.session.id).stdout
    assert "Signed turns: 1." in cli("audit", "verify", puppet.session.id).stdout
    assert "Signed turns: 1." in cli("audit", "verify", "--file", "-", stdin=export).stdout


def test_someone_elses_export_verifies_only_against_their_named_key(recorded, cli):
    theirs, export = recorded[0].cli("audit", "key").stdout.strip(), recorded[1]

    def verify(*keys, status):
        return cli("audit", "verify", "--file", "-", *(f"--key={key}" for key in keys), stdin=export, status=status)

    assert f"signed by another key, {theirs}" in verify(status=1).stderr
    assert "signed by another key" in verify("0" * 64, status=1).stderr
    assert "is not a key" in verify("abc", status=2).stderr
    assert "Verified" in verify("0" * 64, theirs.upper(), status=0).stdout


@pytest.mark.parametrize("kind", ["opened", "decided", "turn_ended", "receipt"])
def test_verify_names_the_event_that_was_changed(export, verify, kind):
    number = numbers(export, kind)[0]
    export["events"][number]["at"] += 1
    assert f"event {number} was changed" in verify(export, 1)


@pytest.mark.parametrize("kind", ["opened", "decided", "receipt"])
def test_verify_names_the_event_that_was_dropped(export, verify, kind):
    number = numbers(export, kind)[0]
    del export["events"][number]
    assert f"event {number} was dropped" in verify(export, 1)


def test_verify_names_the_first_event_that_was_reordered(export, verify):
    number, events = numbers(export, "decided")[0], export["events"]
    events[number], events[number + 3] = events[number + 3], events[number]
    assert f"event {number} was reordered" in verify(export, 1)


def test_verify_notices_events_passed_off_as_another_sessions(export, verify):
    original, export["id"] = export["id"], "another"
    assert f"the events are those of session `{original}`" in verify(export, 1)
    export["events"][0]["event"]["opened"]["id"] = "another"
    assert "does not match: one of events 0 to" in verify(rechain(export), 1)


def test_verify_notices_a_dropped_last_receipt(export, verify):
    assert f"event {export['events'].pop()['seq']} was dropped" in verify(export, 1)


@pytest.mark.parametrize("forgery", ["change", "drop", "unsign"])
def test_forger_who_mends_the_chain_is_caught_by_a_receipt(export, verify, forgery):
    assert "Verified" in verify(rechain(export), 0)
    decided, ended = numbers(export, "decided")[0], numbers(export, "turn_ended")[0]
    if forgery == "drop":
        del export["events"][decided]
    else:
        export["events"][decided]["event"]["decided"]["allowed"] = True
    if forgery == "unsign":
        del export["events"][ended : ended + 2]
    assert "does not match: one of events 0 to" in verify(rechain(export), 1)


@pytest.mark.parametrize("holding", [b"xxxxxxxx", b"Hello."], ids=["large-event", "model-request"])
@pytest.mark.parametrize("dropped", [False, True], ids=["changed", "dropped"])
def test_verify_notices_tampering_with_content_that_an_event_cites(export, verify, holding, dropped):
    [digest] = [digest for digest, blob in export["blobs"].items() if holding in base64.b64decode(blob)]
    export["blobs"][digest] = base64.b64encode(b"{}").decode()
    if dropped:
        del export["blobs"][digest]
    output = verify(export, None)
    assert "Verified" not in output and "was changed" in output


def test_dropped_final_turn_shows_only_in_the_last_signed_hash(export, verify):
    whole = verify(export, 0)
    del export["events"][numbers(export, "receipt")[0] + 1 :]
    shortened = verify(export, 0)
    assert "Signed turns: 1." in shortened and shortened.split()[-1] != whole.split()[-1]


def test_verify_checks_the_store_too(puppets, cli, machine):
    puppet = puppets(permission=reject)
    puppet.do(WRITE)
    [number] = numbers(puppet.export(), "decided")
    assert puppet.client.close() == 0
    cli("audit", "verify", puppet.session.id)
    with contextlib.closing(sqlite3.connect(machine.acpkit_home / "sessions.db")) as store, store:
        store.execute("""UPDATE events SET line = replace(line, '"allowed":false', '"allowed":true')""")
    assert f"event {number} was changed" in cli("audit", "verify", puppet.session.id, status=1).stderr


@pytest.mark.parametrize("source", ["environment", "login", "secret"])
def test_known_secret_never_reaches_the_store(puppets, cli, machine, model, source):
    secret = model.key if source == "environment" else "stored-1f8e5c2a90d47b63"
    if source != "environment":
        cli("login", *(["anthropic"] if source == "login" else ["TOKEN", "--host", "localhost:1"]), stdin=secret)
    machine.write({name: f"marker-{name} {secret}\n" for name in "abcd"})
    reading = [ToolCall("read_file", {"file_path": "a"}), ToolCall("pay", {"memo": secret})]
    model.script([f"It is {secret[:9]}", secret[9:], *reading], "Done.", HttpError(400, f"Bad {secret}"))
    puppet = puppets("--approve", "all", model=model)
    puppet.do(["read", "a"], ["read_bytes", "a", 0, 99], ["grep", ".", "marker"], ["note", "n", secret], ["assist"])
    puppet.do(
        ["write", "b", "new"], ["edit", "c", "marker", "mark"], ["remove", "d"], ["model", None], ["panic", secret]
    )
    blobs = b"".join(map(base64.b64decode, puppet.export()["blobs"].values()))
    assert puppet.client.close() == 0
    stored = stored_bytes(machine) + blobs
    assert b"marker-a [secret removed]" in stored
    assert secret.encode() not in stored
    assert secret not in json.dumps([request.body for request in model.requests])


@pytest.mark.parametrize("answer", [allow, reject])
def test_content_of_a_secret_like_file_is_not_kept_when_it_is_replaced(puppets, machine, answer):
    machine.write({".env": "PASSWORD=hunter2-secret\n", "plain.txt": "hunter2-plain\n"})
    puppet = puppets(permission=answer)
    puppet.do(["write", ".env", "new"], ["write", "plain.txt", "new"])
    assert puppet.client.close() == 0
    assert b"hunter2-plain" in stored_bytes(machine)
    assert b"hunter2-secret" not in stored_bytes(machine)
