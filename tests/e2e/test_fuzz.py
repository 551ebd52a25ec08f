"""Good inputs with random changes, through each way in. Nothing may panic, hang or spoil a session.

ACPKIT_FUZZ_CASES sets the number of cases in each test, and ACPKIT_FUZZ_SEED picks other ones.
"""

import hashlib
import itertools
import json
import os
import re
import shutil
import signal

import pytest

from harness import reject
from harness.controls import entry
from harness.driver import eventually
from harness.fake_remote import FakeRemote
from harness.models import Reasoning, ToolCall, Usage
from harness.models.requests import Rejected
from harness.mutation import Mutator
from harness.process import AgentProcess
from harness.releases import FIXTURES
from harness.remote import bearer

CASES = int(os.environ.get("ACPKIT_FUZZ_CASES", 10))
SEED = os.environ.get("ACPKIT_FUZZ_SEED", "0")
SAMPLES = FIXTURES / "0.1"
AGENT = SAMPLES / "sample.wasm"
FACTS = json.loads((SAMPLES / "facts.json").read_text())
EXPORT = (SAMPLES / "export.json").read_bytes()


@pytest.fixture
def mutate(request):
    return Mutator(f"{SEED} {request.node.name}")


def cases(make, count=CASES):
    """pytest shows what a failed test printed, so the last line is the case that failed."""
    for _ in range(count):
        case = make()
        print(ascii(case)[:2000])
        yield case


@pytest.fixture
def attempt(machine, cli):
    """Runs a command, which may refuse but not crash."""
    # In a debug build, CEL's parser needs more than the usual stack to reach its own limit on nesting.
    machine.wrapper = ["prlimit", f"--stack={64 << 20}"]

    def run(*args, **options):
        output = cli(*args, status=None, **options)
        assert output.status in (0, 1, 2) and "panicked" not in output.stderr, output
        return output

    return run


def settle(client, turn):
    client.wait_for(lambda: turn.done, "the end of the turn")


def assert_sound(session, cli, host=None):
    """The process is whole, and so is all that it has stored."""
    assert "panicked" not in (host or session.client).stderr
    cli("audit", "verify", session.id)
    session.call("session/close").wait()
    session.client.load_session(session.id)


@pytest.mark.parametrize("way", ["stdio", "socket", "mirror"])
def test_every_request_gets_one_answer(agent, remotes, cli, model, workspace, mutate, way):
    model.always("Done.")
    if way == "stdio":
        client = host = agent("coder", "--no-mcp", model=model)
    else:
        host = remotes.serve("coder", "--no-mcp", model=model)
        client = host.connect() if way == "socket" else remotes.mirror(host)
    session = client.new_session()
    own, place = {"sessionId": session.id}, {"cwd": str(workspace), "mcpServers": [], "additionalDirectories": []}
    embedded = {"type": "resource", "resource": {"uri": "notes:a", "text": "Notes", "mimeType": "text/plain"}}
    commands = ["/mode plan", "/rewind 1", "/approvals revoke 1", "/thinking high", "/tools", "/continue"]
    requests = [
        ("initialize", {"protocolVersion": 1, "clientCapabilities": {"fs": {"readTextFile": False}, "_meta": {}}}),
        ("session/new", place),
        ("session/resume", own | place),
        ("session/list", {"cwd": str(workspace), "cursor": f"1700000000000.{session.id}"}),
        ("session/set_mode", own | {"modeId": "plan"}),
        ("session/set_config_option", own | {"configId": "thinking", "value": "high"}),
        ("session/prompt", own | {"prompt": [{"type": "text", "text": "Hi"}, embedded], "_meta": {"a": 1}}),
        *(("session/prompt", own | {"prompt": [{"type": "text", "text": command}]}) for command in commands),
    ]

    def make():
        method, params = mutate.random.choice(requests)
        return method, mutate.value(params), mutate.data(json.dumps({"method": method, "params": params}).encode())

    for method, params, noise in cases(make, CASES * 5):
        # A WebSocket has to close on text that is not UTF-8.
        client.write_raw((noise.decode(errors="replace").encode() if way == "socket" else noise) + b"\n")
        settle(client, client.call(method, params))
    assert client.load_session(session.id).prompt("Hi").text == "Done."
    assert_sound(client.load_session(session.id), cli, host)


def test_no_stream_spoils_a_session(agent, cli, each_model, mutate):
    model, encode, check = each_model, each_model.encode, each_model.check

    def lenient(request):
        """A provider has to take back the ids, signatures and reasoning that it gave out."""
        try:
            check(request)
        except Rejected as refusal:
            if not re.search("signature|encrypted|reasoning|phase|invalid tool_use id|id of over", str(refusal)):
                raise
        except (TypeError, KeyError):
            assert '"encrypted_content"' in json.dumps(request.body)

    def spoil(piece):
        found = re.search(rb"\{.*\}", piece)
        if found and mutate.random.random() < 0.8:
            return piece.replace(found[0], json.dumps(mutate.value(json.loads(found[0]))).encode())
        return mutate.random.choice([b"", piece * 2, mutate.data(piece)])

    def spoilt(request, steps):
        pieces = list(encode(request, steps))
        # Once the user has seen some text there is no retry, and so no wait.
        if seen := next((place + 1 for place, piece in enumerate(pieces) if b"Seen." in piece), None):
            place = mutate.random.randrange(seen, len(pieces))
            pieces[place] = spoil(pieces[place])
            print(pieces[place][:2000])
        return pieces

    model.encode, model.check = spoilt, lenient
    model.always("Done.")
    client = agent("coder", model=model, permission=reject)
    for _ in range(CASES):
        session = client.new_session()
        model.script(["Seen.", Reasoning("Hmm."), "More.", ToolCall("write_todos", {"todos": [entry("Go")]})])
        settle(client, session.start("One."))
        assert session.prompt("Two.").text == "Done."
        assert_sound(session, cli)


def test_an_absurd_count_of_tokens_does_not_spoil_a_session(agent, mock_of):
    model = mock_of("google")
    model.script(["One.", Usage(input_tokens=2**64 - 1)])
    model.always("Done.")
    session = agent("coder", model=model).new_session()
    session.prompt("One.")
    assert session.prompt("Two.").text == "Done."


CALLS = {
    "read_file": {"offset": 1, "limit": 2},
    "edit_file": {"old_string": "two\nthree", "new_string": "2\n3", "replace_all": True},
    "write_file": {"content": "new\n![a](b)\n"},
    "glob": {"pattern": "**/[a-c]*.{txt,md}", "max_count": 5},
    "grep": {"pattern": "tw(o|ö)", "glob": "*.txt", "output_mode": "content", "max_count": 5},
    "write_todos": {"todos": [entry("One"), entry("Two", "completed")]},
    "execute": {"command": "echo 'a b' \"$x\" | cat 2>&1 && true <<E\n$(true)\nE", "timeout": 5},
}


def test_every_tool_call_gets_a_result_and_none_that_is_rejected_runs(agent, model, machine, cli, mutate):
    content = "one\r\ntwo\r\nthree é\n".encode()
    machine.write({"a.txt": content})
    client = agent("coder", model=model, permission=reject)

    def make():
        name = mutate.random.choice(list(CALLS))
        return ToolCall(name, mutate.value(CALLS[name]) | ({"file_path": "a.txt"} if name.endswith("file") else {}))

    for calls in cases(lambda: [make() for _ in range(8)]):
        session = client.new_session()
        model.script(calls, "Done.")
        turn = session.prompt("Go on.")
        assert (turn.text, len(model.requests[-1].tool_results)) == ("Done.", len(calls))
        assert {card.status for card in turn.cards} <= {"completed", "failed"}
        assert_sound(session, cli)
    assert [file.read_bytes() for file in machine.workspace.iterdir()] == [content]


def test_no_link_or_guidance_fails_a_turn(agent, model, machine, cli, mutate):
    memory = b"# Rules\n<!-- hidden -->\nBe brief.\n"
    skill = b"---\nname: ship\ndescription: >\n  Ships: fast\nmetadata: {tags: [&a x, *a]}\n---\nSteps.\n"
    machine.write({"a b.txt": "one\ntwo\nthree\n"})
    model.always("Done.")
    session = agent("coder", model=model, permission=reject).new_session()

    def make():
        files = {"AGENTS.md": mutate.data(memory), ".agents/skills/ship/SKILL.md": mutate.data(skill)}
        return files, mutate.text("a%20b.txt#L1-L2")

    for files, link in cases(make):
        machine.write(files)
        mention = {"type": "resource_link", "name": "a", "uri": f"{machine.workspace.as_uri()}/{link}"}
        session = session.client.new_session()
        assert session.prompt("/ship this", mention).text == "Done."
    assert_sound(session, cli)


CONDITION = "kind == 'write' && (path.matches('^/a.*') || args.todos.exists(t, size(t.content) > 1 + 2 * -totals.n))"
POLICY = "[totals]\nn = 'has(args.n) ? double(args.n) : 0.0'\n\n[[rule]]\nname = 'a'\nverdict = 'ask'\nwhen = {}\n"
SERVER = {"command": "${TOOL:-tool}", "args": ["${HOME}"], "env": {"A_KEY": "b"}, "allowedTools": ["get_{a,b}*"]}
# The flag that names each, if any, and a good content. With no session, nothing is started or reached.
FILES = {
    "config.toml": (None, 'approve = "ask"\n[limits]\nstack_kib = 512\n[budgets]\nday = { cost = 2.0 } # é\n'),
    "rules.toml": ("--policy", POLICY.format(json.dumps(CONDITION))),
    "mcp.json": ("--mcp-config", json.dumps({"mcpServers": {"local": SERVER}})),
    "keys.env": ("--env-file", "# é\nexport A=b\nC='d e'\nF=\"${A}\\n\"\n"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_of_settings_is_used_or_named(attempt, machine, mutate, name):
    (flag, good), file = FILES[name], machine.acpkit_home / name
    for content in itertools.chain([good.encode()], cases(lambda: mutate.data(good.encode()))):
        file.write_bytes(content)
        output = attempt("run", "coder", *([flag, file] if flag else []))
        # A limit that is too low for any agent is named by its key.
        named = name in output.stderr or "stack" in output.stderr
        assert output.status == 0 or (content != good.encode() and named), (content, output)


def test_a_condition_is_refused_at_the_start_or_gives_a_verdict(attempt, machine, model, mutate):
    policy = machine.scratch("policy.toml")
    model.always("Done.")
    for condition in cases(lambda: mutate.text(CONDITION.replace("==", "!="))):
        policy.write_text(POLICY.format(json.dumps(condition, ensure_ascii=False).replace("\x7f", "")))
        output = attempt("prompt", "coder", "Hi", "--policy", policy, "--store", "memory", model=model)
        assert output.status == 0 or re.search("policy|needs approval", output.stderr), output


def test_no_changed_export_verifies(attempt, machine, mutate):
    for content in cases(lambda: mutate.data(EXPORT)):
        machine.write({"export.json": content})
        if attempt("audit", "verify", "--file", "export.json", "--key", FACTS["key"]).status == 0:
            # Nothing follows the last receipt, so only its signature is vouched for.
            assert json.loads(content)["events"][:-1] == json.loads(EXPORT)["events"][:-1]


def chained(events):
    """An export of these events whose hashes fit."""
    lines, previous = [], "0" * 64
    for seq, event in enumerate(events):
        lines.append({"v": 1, "seq": seq, "at": 1, "prev": previous, "event": event})
        previous = hashlib.sha256(json.dumps(lines[-1], ensure_ascii=False, separators=(",", ":")).encode()).hexdigest()
    return json.dumps(json.loads(EXPORT) | {"events": lines})


def test_a_log_with_senseless_events_is_refused_or_usable(attempt, cli, agent, model, mutate):
    model.always("Done.")
    # The log says that this model wrote its calls, so their ids go back as they are.
    model.check = lambda request: None
    client = agent(AGENT, model=model, permission=reject)
    good = [line["event"] for line in json.loads(EXPORT)["events"]]

    def make():
        place, other = (mutate.random.randrange(1, len(good)) for _ in range(2))
        changed = [mutate.value(good[place])]
        return place, mutate.random.choice([changed] * 4 + [[], [good[other]], [{"rewound": {"to": other}}]])

    for place, events in itertools.chain([(0, good[:1])], cases(make)):
        export = chained(good[:place] + events + good[place + 1 :])
        imported = attempt("sessions", "import", "-", "--agent", AGENT, stdin=export)
        assert imported.status == 0 or place
        if session_id := imported.stdout.strip():
            cli("sessions", "show", session_id)
            attempt("replay", session_id, AGENT)
            assert client.load_session(session_id).prompt("Go on.").text == "Done."
    assert "panicked" not in client.stderr


def test_a_store_with_changed_bytes_is_read_or_refused(attempt, machine, mutate):
    good = (SAMPLES / "home/sessions.db").read_bytes()

    def make():
        # Each page starts with its structure.
        place = mutate.random.randrange(0, len(good), 4096) + mutate.random.randrange(mutate.random.choice([24, 4096]))
        return place, mutate.random.randbytes(1)

    for place, byte in cases(make):
        folder = machine.scratch("store")
        folder.mkdir()
        (folder / "sessions.db").write_bytes(good[:place] + byte + good[place + 1 :])
        attempt("sessions", "list", "--store", folder)
        attempt("sessions", "show", FACTS["fork"], "--store", folder)
        shutil.rmtree(folder)


def test_a_component_with_changed_assets_is_run_or_named(attempt, machine, mutate):
    cache, good = machine.use_empty_cache(), AGENT.read_bytes()
    start = good.rindex(b"acpkit:asset/") - 3
    # Each that is still valid has to be compiled.
    for section in cases(lambda: mutate.data(good[start:]), CASES // 2):
        machine.write({"agent.wasm": good[:start] + section})
        output = attempt("inspect", "agent.wasm")
        assert output.status == 0 or "agent.wasm" in output.stderr, output
        shutil.rmtree(cache, ignore_errors=True)


def test_a_mirror_outlasts_a_servers_nonsense_and_passes_on_only_what_it_may(remotes, machine, mutate):
    remote, shown = FakeRemote({"remote_cwd": "/srv"}), []
    remotes.cleanup.callback(remote.close)
    command = machine.command("run", "--addr", remote.url)
    # The usual client would object to what the mirror has no need to understand.
    mirror = AgentProcess(command, machine.environment(), machine.home, machine.scratch("stderr"))
    mirror.listen(shown.append, lambda: None)
    remotes.cleanup.callback(mirror.close_stdin)
    results = {
        "initialize": {"authMethods": [{"id": "a", "_meta": {"terminal-auth": {}}}], "agentCapabilities": {"a": {}}},
        "session/new": {"sessionId": "a"},
    }
    messages = [
        {"id": 1, "method": "session/request_permission", "params": {"sessionId": "a", "options": []}},
        {"id": "b", "method": "fs/read_text_file", "params": {"path": "/a"}},
        {"method": "$/cancel_request", "params": {"requestId": 1}},
        {"method": "session/update", "params": {"sessionId": "a", "update": {}}},
        {"id": 2, "error": {"code": -32603, "message": "a"}},
    ]

    def ask(method, result):
        remote.results[method], name = lambda _: result, f"request-{len(shown)}"
        mirror.write(json.dumps({"jsonrpc": "2.0", "id": name, "method": method, "params": {}}).encode() + b"\n")
        eventually(lambda: shown and name.encode() in shown[-1], f"the reply to {method}")

    def make():
        method, message = mutate.random.choice(list(results)), mutate.random.choice(messages)
        noise = [json.dumps(message), json.dumps(mutate.value(message)), mutate.text(json.dumps(message))]
        return noise, method, mutate.value(results[method])

    ask("initialize", results["initialize"])
    for noise, method, result in cases(make, CASES * 3):
        for text in noise:
            remote.connections[-1].send(text)
        ask(method, result)
    mirror.close_stdin()
    assert (mirror.wait(), len(remote.connections)) == (0, 1) and "panicked" not in mirror.stderr
    methods = {json.loads(line).get("method") for line in shown}
    assert methods <= {None, "session/request_permission", "session/update", "$/cancel_request"}


def argument(mutate, text):
    return mutate.text(text).replace("\0", "")


def server_or_refusal(remotes, *flags):
    try:
        return remotes.serve("coder", *flags), ""
    except AssertionError as failure:
        assert "\nerror: " in str(failure) and "panicked" not in str(failure)
        return None, str(failure)


def test_a_tokens_file_is_used_or_named_and_gives_no_token_away(remotes, machine, workspace, mutate):
    tokens, file = {"red": "Zq7Xv-Kw9Jp", "blue-2": "Yh4Qz_Vx8Wk"}, machine.scratch("tokens.toml")
    good = "# é\nred = \"{red}\"\n'blue-2' = '{blue-2}'\n".format_map(tokens).encode()
    for content in itertools.chain([good], cases(lambda: mutate.data(good))):
        file.write_bytes(content)
        server, said = server_or_refusal(remotes, "--tokens", file)
        if server:
            for token in tokens.values():
                folder = server.get("/acp", bearer(token)).json["remote_cwd"]
                assert os.path.dirname(folder) == str(workspace) if folder else content != good
            assert server.kill(signal.SIGTERM) == 0
            said = server.stderr
        assert server or (content != good and file.name in said)
        assert not any(token in said for token in tokens.values())


def test_a_mount_path_is_refused_or_reachable(remotes, machine, mutate):
    good = "/team-1/v.2/acp"
    for path in itertools.chain([good, "/a/../b", "/./b"], cases(lambda: argument(mutate, good))):
        server, said = server_or_refusal(remotes, f"--mount-path={path}")
        if server:
            # The home folder is outside the root, so this needs the metadata too.
            assert remotes.mirror(server).new_session(machine.home).id
            assert server.kill(signal.SIGTERM) == 0
        assert server or (path != good and "mount path" in said)


def test_a_reference_is_refused_or_looked_for(attempt, dead_host, mutate):
    # The registry stays as it is, so that no case reaches another machine.
    for rest in cases(lambda: argument(mutate, f"team/a_b:1.0@sha256:{'ab' * 32}:agent")):
        output = attempt("inspect", f"oci://{dead_host}/{rest}")
        assert output.status != 0 and dead_host in output.stderr, output


def test_a_postgres_url_is_used_or_refused_and_gives_no_password_away(attempt, postgres, mutate):
    # The address stays as it is, so that no case reaches another machine.
    credentials, address = postgres.new_store().removeprefix("postgres://").removesuffix("/postgres").split("@")
    user, password = credentials.split(":")
    good = [user, password, "postgres?sslmode=disable&application_name=a%20b&options=-cwork_mem%3D4MB"]

    def make():
        place = mutate.random.randrange(len(good))
        return [argument(mutate, part) if index == place else part for index, part in enumerate(good)]

    for parts in itertools.chain([good], cases(make)):
        output = attempt("sessions", "list", "--store", "postgres://{1}:{2}@{0}/{3}".format(address, *parts))
        assert output.status == 0 or (parts != good and "PostgreSQL" in output.stderr), output
        assert password[:8] not in output.stderr and password[-8:] not in output.stderr
