"""An operator's chores: users' sessions, editors' settings, mistakes in TLS, the log and stopping."""

import contextlib
import json
import resource
import signal
import socket
import subprocess

import pytest

from harness.client import Client
from harness.connection import WAIT_SECONDS
from harness.controls import listed
from harness.driver import eventually
from harness.graphs import single
from harness.models import Stall
from harness.process import AgentProcess

MAX_STRANGERS = 4096


@pytest.fixture
def tokens(machine):
    file = machine.scratch("tokens.toml")
    file.write_text('red = "token-of-red"\nblue = "token-of-blue"\n')
    return file


@pytest.fixture
def serve_tls(remotes, machine):
    """A server whose certificate signed itself, and is `identity.pem` in the workspace."""

    def start(constraint, **options):
        key, certificate = machine.scratch("key.pem"), machine.workspace / "identity.pem"
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        command += ["-keyout", key, "-out", certificate, "-subj", "/CN=agents"]
        command += ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", f"basicConstraints=critical,{constraint}"]
        subprocess.run(command, check=True, capture_output=True)
        return remotes.serve("coder", "--tls-cert", certificate, "--tls-key", key, **options)

    return start


@pytest.mark.usefixtures("each_store")
def test_one_users_sessions_are_found_moved_and_deleted(remotes, cli, model, tokens, workspace):
    def ids(user):
        return [line.split()[0] for line in cli("sessions", "list", "--user", user).stdout.splitlines()]

    model.always("Done.")
    server = remotes.serve("coder", "--tokens", tokens, model=model)
    red, blue = (server.connect(f"token-of-{name}", workspace=workspace / name) for name in ("red", "blue"))
    session, other = red.new_session(), blue.new_session()
    session.prompt("Hi.")
    assert [ids(user) for user in ("red", "blue", "local")] == [[session.id], [other.id], []]
    assert {line.split()[2] for line in cli("sessions", "list").stdout.splitlines()} == {"red", "blue"}

    export = cli("sessions", "export", session.id).stdout
    cli("sessions", "delete", *ids("red"))
    assert "--cwd" in cli("sessions", "import", "-", "--user", "blue", stdin=export, status=2).stderr
    cli("sessions", "import", "-", "--user", "blue", "--cwd", workspace / "blue", stdin=export)
    own = cli("sessions", "import", "-", stdin=export).stdout.strip()
    assert (set(listed(red)), set(listed(blue)), ids("local")) == (set(), {session.id, other.id}, [own])
    assert blue.load_session(session.id).replay.text == "Done."


def test_the_settings_for_a_remote_agent_reach_it_once_the_token_is_filled_in(serve_tls, cli, machine, model):
    machine.write({"project/a.txt": ""})
    server = serve_tls("CA:FALSE", model=model, token="the-token")
    flags = ["--addr", server.url, "--token-env", "AGENT", "--ca-cert", "identity.pem", "--remote-cwd", "project"]
    output = cli("setup", "zed", *flags, env={"AGENT": "the-token"})
    entry = json.loads(output.stdout)["agent_servers"]["acpkit remote"]
    assert entry["env"]["AGENT"] == "" and "the-token" not in output.stdout + output.stderr

    command, env = [entry["command"], *entry["args"]], entry["env"] | {"AGENT": "the-token"}
    client = Client(AgentProcess(command, env, machine.home, machine.scratch("stderr")), machine.home)
    try:
        client.initialize()
        client.new_session()
    finally:
        client.finish()
    assert str(machine.workspace / "project") in cli("sessions", "list").stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--addr", "http://127.0.0.1/acp/ws"], "ws://"),
        (["--addr", "wss://127.0.0.1/acp/ws", "--ca-cert", "absent.pem"], "absent.pem"),
        (["--addr", "wss://127.0.0.1/acp/ws", "survey"], "cannot be used with"),
        (["--addr", "wss://127.0.0.1/acp/ws", "--approve", "all"], "cannot be used with"),
    ],
)
def test_setup_refuses_what_the_mirror_would(cli, flags, cause):
    output = cli("setup", "zed", *flags, status=2)
    assert cause in output.stderr and not output.stdout


@pytest.mark.parametrize(
    ("constraint", "scheme", "trusted", "remedy"),
    [("CA:TRUE", "wss", True, "CA:FALSE"), ("CA:FALSE", "wss", False, "--ca-cert"), ("CA:FALSE", "ws", True, "wss://")],
)
def test_the_mirror_names_the_remedy_for_a_mistake_in_tls(
    serve_tls, remotes, workspace, constraint, scheme, trusted, remedy
):
    address = serve_tls(constraint).url.replace("wss", scheme, 1)
    flags = ["--ca-cert", workspace / "identity.pem"] if trusted else []
    assert remedy in remotes.mirror_failure(address, flags=flags)


def test_a_session_that_is_open_can_be_loaded_again_at_the_limit(remotes, model, workspace):
    model.always("Done.")
    server = remotes.serve("coder", "--max-sessions", "1", model=model)
    client = server.connect()
    session = client.new_session()
    for reopen in (client.load_session, client.resume_session):
        assert reopen(session.id).prompt("Hi.").text == "Done."

    where = {"cwd": str(workspace), "mcpServers": []}
    assert "close one" in client.call("session/new", where).error.message
    assert "close one" in server.connect().call("session/load", where | {"sessionId": session.id}).error.message
    session.call("session/close").wait()
    eventually(lambda: "result" in client.call("session/new", where).settle(), "the session's place was free")


def test_silent_connections_give_way_to_newer_ones(remotes):
    def is_answered(connection):
        with contextlib.suppress(ConnectionError):
            connection.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
            return bool(connection.recv(1))
        return False

    server = remotes.serve("coder")
    user = server.connect()
    with contextlib.ExitStack() as cleanup:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * MAX_STRANGERS), hard))
        cleanup.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        silent = [
            cleanup.enter_context(socket.create_connection((server.host, server.port), WAIT_SECONDS))
            for _ in range(MAX_STRANGERS)
        ]
        newcomer = server.connect()
        assert (is_answered(silent[0]), is_answered(silent[-1])) == (False, True)
        assert user.new_session().id != newcomer.new_session().id


def test_the_log_tells_a_revocation_from_a_client_that_left(remotes, tokens):
    def logged(message):
        lines = map(json.loads, server.stderr.split("\n")[:-1])
        return {line["user"]: line.get("why") for line in lines if line["message"] == message}

    server = remotes.serve("coder", "--tokens", tokens)
    server.connect("token-of-red")
    assert remotes.mirror(server, token="token-of-blue").close() == 0
    tokens.write_text('blue = "token-of-blue"\n')
    eventually(lambda: len(logged("disconnected")) == 2, "both connections ended")
    assert logged("disconnected") == {"red": "the server closed it", "blue": "the client closed it"}
    assert list(logged("token removed")) == ["red"]


def assert_one_signed_turn(cli):
    [session] = json.loads(cli("sessions", "list", "--json").stdout)
    verdict = cli("audit", "verify", session["id"]).stdout
    assert "Signed turns: 1" in verdict and "no signature" not in verdict


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP], ids=["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_an_editors_turn_signed_and_ready_to_go_on(agent, model, cli, number):
    model.script(stall := Stall(), "Done.")
    session = agent("coder", model=model).new_session()
    session.start("Hi.")
    stall.wait_until_reached()
    assert session.client.kill(number) == 130
    assert_one_signed_turn(cli)
    assert agent("coder", model=model).resume_session(session.id).prompt("/continue").text == "Done."


def test_a_signal_leaves_an_mcp_clients_call_signed(graphs, machine, model, cli):
    graphs.describe(single() | {"tools": {"think": ["complete", "Hi."]}})
    model.script(stall := Stall())
    command = machine.command("mcp", graphs.component, model=model)
    server = AgentProcess(command, machine.environment(model), machine.workspace, machine.scratch("stderr"))
    server.listen(lambda _: None, lambda: None)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bare", "version": "1"}}
    for message in (
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "think"}},
    ):
        server.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
    try:
        stall.wait_until_reached()
    finally:
        server.signal(signal.SIGTERM)
    assert server.wait() == 130
    assert_one_signed_turn(cli)
