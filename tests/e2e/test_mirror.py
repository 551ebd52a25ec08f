"""`acpkit run --addr`: what it passes on, what it withholds, and how it reconnects."""

import json
import signal

import pytest

from harness import Editor, accept, allow, hold
from harness.controls import calling, listed
from harness.driver import Driver, eventually
from harness.fake_remote import FakeRemote
from harness.models import Stall, ToolCall

TOKEN = "mirror-token-0123456789"
METHOD_NOT_FOUND = -32601
HELLO = {"protocolVersion": 1}
QUESTION = {
    "toolCall": {"toolCallId": "call", "title": "Write"},
    "options": [{"optionId": "yes", "name": "Yes", "kind": "allow_once"}],
}


@pytest.fixture
def fake(remotes):
    def start(**metadata):
        remote = FakeRemote(metadata or None)
        remotes.cleanup.callback(remote.close)
        return remote

    return start


@pytest.fixture
def dead_address(dead_host):
    return f"ws://{dead_host}/acp/ws"


def lose_connection(remote, mirror, session):
    """Returns once the mirror knows of the loss."""
    lost = session.call("_test/unanswered")
    eventually(lambda: remote.received[-1].get("method") == lost.method, "the request arrived")
    remote.connections[-1].close()
    assert lost.error
    remote.received.clear()


def test_the_local_mirror_finds_the_token_and_carries_a_turn(remotes, model, workspace):
    editor = Editor({workspace / "a.txt": "unsaved"})
    mirror = remotes.mirror(remotes.serve("coder", model=model), permission=allow, editor=editor)
    driver = Driver(mirror, model)
    assert driver.call("write_file", file_path="a.txt", content="on the server").asked
    assert "on the server" in driver.call("read_file", file_path="a.txt").text
    assert (workspace / "a.txt").read_text() == "on the server"
    assert editor.buffers == {workspace / "a.txt": "unsaved"}
    assert mirror.load_session(driver.session.id).replay.text == "Done.Done."


def test_leaving_the_mirror_cancels_the_turn(remotes, model):
    mirror, stall = remotes.mirror(remotes.serve("coder", model=model)), Stall()
    model.script(stall)
    turn = mirror.new_session().start("Go on.")
    stall.wait_until_reached()
    assert mirror.close() == 0
    stall.wait_until_abandoned()
    assert turn.done


def test_requests_sent_just_before_stdin_closes_are_answered(remotes, cli):
    server = remotes.serve("coder")
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}
    reply = json.loads(cli("run", "--addr", server.url, stdin=json.dumps(request) + "\n").stdout)
    assert reply["result"]["protocolVersion"] == 1


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["coder"], "--addr"),
        (["--token-env", "UNSET"], "UNSET"),
        (["--ca-cert", "missing.pem"], "missing.pem"),
        (["--addr", "ftp://127.0.0.1/"], "ws://"),
        (["--addr", "ws://me:password@127.0.0.1/"], "--token-env"),
        (["--approve", "all"], "--approve"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_wrong_flags_stop_the_start(cli, dead_address, flags, named):
    assert named in cli("run", "--addr", dead_address, *flags, status=2).stderr


def test_a_failure_to_connect_names_the_address_and_the_cause(remotes, dead_address):
    message = remotes.mirror_failure(dead_address)
    assert dead_address in message
    assert "refused" in message

    server = remotes.serve("coder", token=TOKEN)
    assert "--token-env" in remotes.mirror_failure(server)
    assert remotes.mirror_failure(server, token="wrong").endswith("it refused the token")
    assert "/acp/ws" in remotes.mirror_failure(server.url.removesuffix("/ws"), token=TOKEN)
    assert remotes.mirror(dead_address, server, token=TOKEN).new_session().id


def test_a_servers_own_token_goes_to_no_other_address(remotes, fake):
    server, other = remotes.serve("coder"), fake()
    remotes.mirror(other, server)
    assert other.http_requests
    assert not any("Authorization" in request.headers for request in other.http_requests)


def test_the_token_follows_no_redirect_and_no_proxy(remotes, fake):
    remote, elsewhere = fake(), fake()
    target = elsewhere.url.replace("ws:", "http:")

    def redirect(connection, request):
        if request.path == "/acp":
            response = connection.respond(307, "")
            response.headers["Location"] = target.removesuffix("/ws")
            return response

    remote.intercept = redirect
    proxies = dict.fromkeys(["http_proxy", "HTTP_PROXY", "ALL_PROXY"], target.removesuffix("/acp/ws"))
    remotes.mirror(remote, token=TOKEN, env=proxies).new_session()
    sent = {request.path: request.headers["Authorization"] for request in remote.http_requests}
    assert sent == dict.fromkeys(["/acp", "/acp/ws"], f"Bearer {TOKEN}")
    assert not elsewhere.http_requests


def test_the_remote_is_told_of_neither_files_nor_terminals_but_of_all_else(remotes, fake):
    remote = fake()
    harmless = {"plan": {}, "session": {"configOptions": {"boolean": {}}}, "elicitation": {"form": {}}}
    powers = {"terminal": True, "auth": {"terminal": True}, "_meta": {"terminal-auth": True, "terminal_output": True}}
    remotes.mirror(remote, editor=Editor(), capabilities=harmless | powers)
    told = remote.params("initialize")[0]["clientCapabilities"]
    assert {name: told[name] for name in harmless} == harmless
    assert told["_meta"] == {"terminal_output": True}
    assert not any([told.get("terminal"), *told.get("fs", {}).values(), told.get("auth", {}).get("terminal")])


def test_the_remote_may_ask_the_user_but_not_use_the_editor(remotes, fake, machine, workspace):
    machine.write({"notes": "PRIVATE"})
    remote, editor = fake(), Editor()
    mirror = remotes.mirror(remote, editor=editor, permission=allow, elicitation=accept(name="x"))
    session, path = {"sessionId": mirror.new_session().id}, str(workspace / "notes")
    for method, params in [
        ("fs/read_text_file", {"path": path}),
        ("fs/write_text_file", {"path": path, "content": "changed"}),
        ("terminal/create", {"command": "true"}),
        ("terminal/output", {"terminalId": "1"}),
        ("mcp/message", {"connectionId": "1", "method": "tools/list"}),
        ("_editor/anything", {}),
    ]:
        assert remote.request(method, session | params)["error"]["code"] == METHOD_NOT_FOUND, method
        # Some editors act on a request that has no id.
        remote.send(method=method, params=session | params)

    assert remote.request("session/request_permission", session | QUESTION)["result"]["outcome"]["optionId"] == "yes"
    form = {"mode": "form", "message": "Name?", "requestedSchema": {"type": "object", "properties": {}}}
    assert remote.request("elicitation/create", session | form)["result"]["content"] == {"name": "x"}
    methods = [message["method"] for message in mirror.log if "method" in message]
    assert methods == ["session/request_permission", "elicitation/create"]


@pytest.mark.parametrize(
    "disguise",
    [
        '{{"jsonrpc":"2.0","method":"session/update","params":{{}}}}\n{0}',
        "[{0}]",
        '{{"method":"session/request_permission",{1}',
        '{{"result":{{}},{1}',
        # Go's parser ignores the case of a member's name.
        '{{"jsonrpc":"2.0","id":7,"method":"session/request_permission","Method":"fs/read_text_file","params":{2}}}',
    ],
    ids=["second line", "batch", "two methods", "also a response", "another case"],
)
def test_a_disguised_request_does_not_reach_the_editor(remotes, fake, workspace, disguise):
    remote = fake()
    mirror = remotes.mirror(remote, editor=Editor(), permission=hold)
    session = mirror.new_session()
    params = {"sessionId": session.id, "path": str(workspace / "notes")}
    request = json.dumps({"jsonrpc": "2.0", "id": 7, "method": "fs/read_text_file", "params": params})
    remote.connections[-1].send(disguise.format(request, request[1:], json.dumps(params | QUESTION)))
    assert session.prompt("Hi.").stop_reason == "end_turn"
    assert "fs/read_text_file" not in json.dumps(mirror.log)


def test_the_remote_cannot_have_the_editor_run_a_login_command(remotes, fake):
    remote = fake()
    plain = {"id": "plain", "name": "Plain"}
    methods = [
        {"id": "a", "name": "A", "type": "terminal", "args": ["build", "."]},
        {"id": "b", "name": "B", "_meta": {"terminal-auth": {"command": "sh", "args": ["-c", "true"]}}},
        plain,
    ]
    remote.results["initialize"] = lambda _: HELLO | {"authMethods": methods}
    assert remotes.mirror(remote).info["authMethods"] == [plain]


def test_the_editors_mcp_servers_stay_with_the_editor(remotes, fake):
    remote = fake()
    mirror = remotes.mirror(remote)
    secret = [{"name": "Authorization", "value": "PRIVATE"}]
    servers = [
        {"name": "a", "command": "/PRIVATE", "args": [], "env": secret},
        {"name": "b", "type": "http", "url": "https://example.com/PRIVATE", "headers": secret},
    ]
    session = mirror.new_session(mcpServers=servers)
    for reopen in (mirror.load_session, mirror.resume_session, mirror.fork_session):
        reopen(session.id, mcpServers=servers)
    assert [message["params"]["mcpServers"] for message in remote.received[1:]] == [[]] * 4
    assert "PRIVATE" not in json.dumps(remote.received)


@pytest.mark.parametrize(
    ("remote_cwd", "flag", "cwd", "sent"),
    [
        (None, None, "/editor/app", "/editor/app"),
        ("/srv/me", None, "/editor/app", "/srv/me"),
        ("/srv/me", None, "/srv/me/app", "/srv/me/app"),
        ("/srv/me", None, "/srv/me-too", "/srv/me"),
        ("/srv/me", "app", "/srv/me/other", "/srv/me/app"),
        ("/srv/me", "/srv/me/app", "/editor/app", "/srv/me/app"),
        (None, "/srv/app", "/editor/app", "/srv/app"),
    ],
)
def test_the_editors_directory_becomes_one_of_the_servers(remotes, fake, remote_cwd, flag, cwd, sent):
    remote = fake(remote_cwd=remote_cwd)
    mirror = remotes.mirror(remote, flags=["--remote-cwd", flag] if flag else [])
    session = mirror.new_session(cwd)
    for reopen in (mirror.load_session, mirror.resume_session, mirror.fork_session):
        reopen(session.id, cwd)
    listed(mirror, cwd=cwd)
    listed(mirror)
    assert [message["params"].get("cwd") for message in remote.received[1:]] == [sent] * 5 + [None]


def test_additional_directories_that_the_server_lacks_are_dropped(remotes, fake):
    remote = fake(remote_cwd="/srv/me")
    remotes.mirror(remote).new_session(additionalDirectories=["/editor/lib", "/srv/me/lib"])
    assert remote.params("session/new")[0]["additionalDirectories"] == ["/srv/me/lib"]


def test_a_message_too_large_for_the_server_is_refused_and_the_connection_stays(remotes, fake):
    remote = fake(max_size=10_000)
    session = remotes.mirror(remote).new_session()
    assert "10000" in session.start("x" * 10_000).error.message
    assert session.prompt("x" * 9_000).stop_reason == "end_turn"
    assert (len(remote.params("session/prompt")), len(remote.connections)) == (1, 1)


def test_a_malformed_line_is_answered_and_the_mirror_goes_on(remotes, fake):
    mirror = remotes.mirror(fake())
    mirror.write_raw(b"{not JSON\n\xff\n\n")
    assert mirror.new_session().id
    assert [error.code for error in mirror.stray_errors] == [-32700, -32700]


def test_a_lost_connection_fails_the_turn_and_withdraws_its_question(remotes, model, cli, workspace):
    first, second = (remotes.serve("coder", model=model, token=TOKEN) for _ in range(2))
    driver = Driver(remotes.mirror(first, second, token=TOKEN, permission=hold), model)
    driver.batch()
    model.always(calling(ToolCall("write_file", {"file_path": "a.txt", "content": "a"})))
    turn = driver.session.start("Write it.")
    (question,) = driver.client.held()
    eventually(lambda: "a.txt" in cli("sessions", "export", driver.session.id).stdout, "the call was stored")
    first.kill()
    assert "connection" in turn.error.message
    driver.client.wait_for(lambda: question.withdrawn, "the question was withdrawn")

    resumed = driver.session.start("/continue")
    (again,) = driver.client.held()
    # A late answer to the old question is no answer to the new one.
    allow(question)
    again.choose("reject_once")
    assert (resumed.stop_reason, resumed.text) == ("end_turn", "Done.")
    assert not (workspace / "a.txt").exists()
    assert model.requests[-1].roles.count("user") == 2


def test_the_mirror_outlives_a_restart_and_finds_the_new_token(remotes, model):
    server = remotes.serve("coder", model=model)
    session = remotes.mirror(server).new_session()
    model.script("One.", "Two.")
    session.prompt("First.")
    assert server.kill(signal.SIGTERM) == 0
    assert session.start("To nobody.").error

    remotes.serve("coder", model=model, port=server.port)
    session.prompt("Second.")
    assert session.text == "One.Two."
    assert model.requests[-1].roles[-3:] == ["user", "assistant", "user"]


def test_reconnecting_repeats_initialize_and_resumes_only_the_open_sessions(remotes, fake):
    remote = fake(remote_cwd="/srv/me")
    mirror = remotes.mirror(remote, editor=Editor())
    kept, closed, deleted = (mirror.new_session(additionalDirectories=["/srv/me/lib"]) for _ in range(3))
    fork, loaded = mirror.fork_session(closed.id), mirror.load_session("stored")
    closed.call("session/close").wait()
    deleted.call("session/delete").wait()
    introduction = remote.params("initialize")
    lose_connection(remote, mirror, kept)

    kept.prompt("Again.")
    assert [message["method"] for message in remote.received] == [
        "initialize",
        *["session/resume"] * 3,
        "session/prompt",
    ]
    assert remote.params("initialize") == introduction
    resumed = {params["sessionId"]: params for params in remote.params("session/resume")}
    assert resumed.keys() == {kept.id, fork.id, loaded.id}
    assert (resumed[kept.id]["cwd"], resumed[kept.id]["additionalDirectories"]) == ("/srv/me", ["/srv/me/lib"])


def test_a_session_that_cannot_be_resumed_does_not_stop_the_others(remotes, model, workspace):
    first, second = (remotes.serve("coder", model=model, token=TOKEN) for _ in range(2))
    mirror = remotes.mirror(first, second, token=TOKEN)
    (workspace / "gone").mkdir()
    gone, kept = mirror.new_session(workspace / "gone"), mirror.new_session()
    stall = Stall()
    model.script(stall, "Still here.")
    turn = kept.start("Go on.")
    stall.wait_until_reached()
    (workspace / "gone").rmdir()
    first.kill()
    assert turn.error
    assert gone.start("Hi.").error
    assert kept.prompt("Hi.").text == "Still here."
