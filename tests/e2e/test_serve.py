"""`acpkit serve`: routes, tokens, TLS, limits and draining."""

import json
import signal
import socket
import stat
from types import SimpleNamespace

import pytest
from websockets.exceptions import InvalidMessage, InvalidStatus

from harness import allow, hold
from harness.certificates import Identity, certify
from harness.controls import BUSY
from harness.driver import Driver, eventually
from harness.models import Stall, ToolCall
from harness.offline import run_offline
from harness.remote import bearer

TOKEN = "server-token-0123456789"
MIB = 1 << 20


def refusal(server, headers):
    """The response to an upgrade that must fail."""
    with pytest.raises(InvalidStatus) as refused:
        server.upgrade(headers).close()
    return refused.value.response


def accepts(server, token):
    try:
        server.upgrade(bearer(token)).close()
    except InvalidStatus:
        return False
    return True


def stalled_turn(session, model):
    stall = Stall()
    model.script(["Begun.", stall, " Finished."])
    turn = session.start("Go on.")
    turn.wait_for(lambda turn: turn.text)
    stall.wait_until_reached()
    return turn, stall


def test_a_turn_streams_asks_and_writes_over_the_socket(remotes, model, workspace):
    server = remotes.serve("coder", model=model)
    assert server.url == f"ws://127.0.0.1:{server.port}/acp/ws"
    outcome = Driver(server.connect(permission=allow), model).call("write_file", file_path="a.txt", content="é\n")
    assert (outcome.asked, outcome.ok, outcome.turn.text) == (True, True, "Done.")
    assert (workspace / "a.txt").read_text() == "é\n"


def test_routes_and_metadata_are_acpremotes(remotes, cli, workspace):
    server = remotes.serve("coder")
    health = server.get("/healthz")
    assert (health.status, health.text) == (200, "ok\n")
    for path in ("/", "/ws", "/acp/healthz", "/acp/ws/more", "/acpx"):
        reply = server.get(path, bearer(server.token))
        assert (reply.status, reply.text) == (404, "not found\n"), path

    reply = server.get("/acp?probe=1")
    assert reply.headers["Content-Type"] == "application/json"
    public = reply.json
    assert public == {
        "transport_kind": "websocket",
        "transport_version": 1,
        "package_version": cli("--version").stdout.split()[1],
        "auth_required": True,
        "supported_auth_modes": ["bearer"],
        "max_size": 32 * MIB,
        "max_queue": 16,
        "compression": None,
        "health_path": "/healthz",
        "metadata_path": "/acp",
        "websocket_path": "/acp/ws",
        "supported_agent_families": [],
        "remote_cwd": None,
    }
    assert server.get("/acp", bearer("wrong")).json == public
    assert server.get("/acp", bearer(server.token)).json == public | {"remote_cwd": str(workspace)}
    assert 400 <= server.get("/acp/ws", bearer(server.token)).status < 500


@pytest.mark.parametrize(("mount", "metadata", "websocket"), [("team/a/", "/team/a", "/team/a/ws"), ("/", "/", "/ws")])
def test_the_mount_path_moves_all_but_the_health_route(remotes, mount, metadata, websocket):
    server = remotes.serve("coder", "--mount-path", mount)
    document = server.get(metadata).json
    assert (document["metadata_path"], document["websocket_path"], server.path) == (metadata, websocket, websocket)
    assert (server.get("/healthz").status, server.get("/acp").status) == (200, 404)
    assert remotes.mirror(server).new_session(remotes.machine.home).id


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--mount-path", ""], "mount"),
        (["--mount-path", "/healthz"], "/healthz"),
        (["--root", "missing"], "missing"),
        (["--root", "file"], "file"),
        (["--token-env", "UNSET"], "UNSET"),
        (["--token-env", "BLANK"], "BLANK"),
        (["--tokens", "missing"], "missing"),
        (["--tokens", "file", "--token-env", "BLANK"], "--token"),
        (["--tls-cert", "file"], "--tls-key"),
        (["--tls-cert", "file", "--tls-key", "file"], "file"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_wrong_flags_stop_the_start(cli, machine, flags, named):
    machine.write({"file": "neither a folder nor PEM"})
    output = cli("serve", "coder", "--port", "0", *flags, env={"BLANK": " "}, status=2)
    assert named in output.stderr
    assert not output.stdout


def test_a_port_in_use_is_named_and_its_owners_token_is_left_alone(remotes, cli):
    server = remotes.serve("coder")
    output = cli("serve", "coder", "--port", str(server.port), status=None)
    assert output.status in (1, 2)
    assert str(server.port) in output.stderr
    assert remotes.token_file(server).read_text().strip() == server.token


def test_only_the_exact_token_opens_a_socket(remotes):
    server = remotes.serve("coder", token=TOKEN)
    wrong = [TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}0", f"Bearer {TOKEN.upper()}", "Bearer"]
    for headers in [{}, *({"Authorization": value} for value in wrong)]:
        response = refusal(server, headers)
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, 'Bearer realm="acpremote"')
    assert accepts(server, TOKEN)
    assert not remotes.token_file(server).exists()
    assert TOKEN[:-1] not in server.stderr


def test_a_server_with_no_token_makes_one_for_its_owner_and_removes_it(remotes):
    server, other = remotes.serve("coder"), remotes.serve("coder")
    file = remotes.token_file(server)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert len(server.token) >= 32
    assert [accepts(server, token) for token in (server.token, other.token, None)] == [True, False, False]
    assert server.kill(signal.SIGTERM) == 0
    assert server.token not in server.stderr
    assert not file.exists()


def test_a_short_token_does_only_on_loopback(remotes, machine):
    assert accepts(remotes.serve("coder", token="short"), "short")
    command = machine.command("serve", "coder", "--host", "0.0.0.0", "--port", "0", "--token-env", "SHORT")
    output = run_offline(machine, command, machine.environment(env={"SHORT": "x" * 15}), None, status=2, seconds=60)
    assert "16" in output.stderr


def test_a_token_gives_away_the_home_folder_only_if_that_is_named_as_the_root(remotes, cli, machine):
    flags = ["--port", "0", "--token-env", "TOKEN"]
    assert (
        "--root" in cli("serve", "coder", *flags, env={"TOKEN": TOKEN}, cwd=machine.home, status=2, seconds=30).stderr
    )
    assert remotes.serve("coder", "--root", machine.home, token=TOKEN).connect().new_session(machine.home).id


def test_no_agent_can_read_the_servers_token(remotes, model, machine):
    server = remotes.serve("coder", "--approve", "all", "--token-env", "DOOR", model=model, env={"DOOR": TOKEN})
    machine.write({"notes.txt": f"It is {TOKEN}."})
    shell = Driver(server.connect(TOKEN), model)
    seen = shell.run("env; cat notes.txt").text
    assert "It is" in seen
    assert TOKEN not in seen


def test_browsers_are_refused_even_with_the_token(remotes):
    server = remotes.serve("coder")
    for origin in ("https://example.com", f"http://127.0.0.1:{server.port}", "null"):
        headers = bearer(server.token) | {"Origin": origin}
        assert refusal(server, headers).status_code == 403
        assert [server.get(path, headers).status for path in ("/acp", "/healthz")] == [403, 403]
    assert accepts(server, server.token)


def test_garbage_and_silent_connections_hold_up_nobody(remotes):
    server = remotes.serve("coder")
    address = (server.host, server.port)
    with socket.create_connection(address), socket.create_connection(address) as garbled:
        garbled.sendall(b"\x16\x03\x01 not HTTP\r\n\r\n")
        assert server.connect().new_session().id
        # Nor do they hold up the exit.
        assert server.kill(signal.SIGTERM) == 0
    assert not remotes.token_file(server).exists()


def test_a_message_may_span_lines_or_frames_and_a_malformed_one_is_answered(remotes):
    server = remotes.serve("coder")
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 1}}
    with server.upgrade(bearer(server.token)) as websocket:
        websocket.send("{not JSON")
        assert json.loads(websocket.recv(60))["error"]["code"] == -32700
        websocket.send(json.dumps(request, indent=2).splitlines(keepends=True))
        assert json.loads(websocket.recv(60))["result"]["protocolVersion"] == 1
        assert websocket.ping().wait(60)


def test_a_clients_close_is_answered(remotes):
    assert remotes.serve("coder").connect().close() == 1000


def test_a_binary_frame_closes_the_connection(remotes):
    client = remotes.serve("coder").connect()
    client.websocket.send(b"{}")
    assert client.wait() == 1003


def test_a_message_over_the_limit_closes_its_own_connection(remotes):
    server = remotes.serve("coder", "--max-message-mib", "1")
    assert server.get("/acp").json["max_size"] == MIB
    client, neighbour = server.connect(), server.connect()
    client.request("session/list", {"_meta": {"padding": "x" * (MIB - 200)}})
    client.call("session/list", {"_meta": {"padding": "x" * 4 * MIB}})
    assert client.wait() == 1009
    assert neighbour.new_session().id


def test_a_connection_over_the_limit_is_refused_until_one_closes(remotes):
    server = remotes.serve("coder", "--max-connections", "2")
    first, second = server.connect(), server.connect()
    response = refusal(server, bearer(server.token))
    assert response.status_code == 503
    assert "connections" in response.body.decode()
    assert server.get("/healthz").status == 200
    assert second.new_session().id
    first.close()
    eventually(lambda: accepts(server, server.token), "the connection's place was free")


def test_a_session_over_the_limit_is_refused_until_one_closes(remotes, workspace):
    server = remotes.serve("coder", "--max-sessions", "2")
    first, second = server.connect(), server.connect()
    closed = first.new_session()
    closed.call("session/close").wait()
    first.new_session()
    second.new_session()

    where = {"cwd": str(workspace), "mcpServers": []}
    for method in ("session/new", "session/load", "session/resume", "session/fork"):
        assert "sessions" in first.call(method, where | {"sessionId": closed.id}).error.message, method
    assert len(first.request("session/list")["sessions"]) == 3

    second.close()
    eventually(lambda: "result" in first.call("session/new", where).settle(), "the session's place was free")


def test_a_turn_is_cancelled_when_its_connection_goes_and_the_session_goes_on(remotes, model):
    server = remotes.serve("coder", model=model)
    first, second = server.connect(), server.connect()
    session = first.new_session()
    again = second.resume_session(session.id)
    _, stall = stalled_turn(session, model)
    assert again.start("Me too.").error.code == BUSY

    first.websocket.socket.shutdown(socket.SHUT_RDWR)
    stall.wait_until_abandoned()
    model.always("Again.")
    eventually(lambda: "result" in again.start("Once more.").settle(), "the session was free")
    assert again.text == "Again."
    assert "Begun." in server.connect().load_session(session.id).replay.text


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
def test_a_drain_refuses_new_work_and_lets_a_turn_finish(remotes, model, workspace, number):
    server = remotes.serve("coder", "--drain-seconds", "600", model=model)
    client, idle = server.connect(permission=hold), server.connect()
    session, other = client.new_session(), client.new_session()
    model.script(ToolCall("write_file", {"file_path": "a.txt", "content": "a"}), "Done.")
    turn = session.start("Go on.")
    (question,) = client.held()

    server.process.signal(number)
    eventually(lambda: server.get("/healthz").status == 503, "the server said that it drains")
    assert refusal(server, bearer(server.token)).status_code == 503
    assert "shutting down" in other.start("One more.").error.message

    allow(question)
    assert (turn.stop_reason, turn.text) == ("end_turn", "Done.")
    assert (client.wait(), idle.wait(), server.wait()) == (1001, 1001, 0)
    assert (workspace / "a.txt").read_text() == "a"


def test_a_turn_that_outlasts_the_drain_is_cancelled_and_signed(remotes, model, cli):
    server = remotes.serve("coder", "--drain-seconds", "0", model=model)
    client = server.connect()
    session = client.new_session()
    turn, _ = stalled_turn(session, model)
    assert server.kill(signal.SIGTERM) == 0
    assert (turn.stop_reason, client.wait()) == ("cancelled", 1001)
    assert "unsigned" not in cli("audit", "verify", session.id).stdout


def test_a_turn_can_be_cancelled_during_a_drain(remotes, model):
    server = remotes.serve("coder", "--drain-seconds", "600", model=model)
    session = server.connect().new_session()
    turn, _ = stalled_turn(session, model)
    server.process.signal(signal.SIGTERM)
    eventually(lambda: "draining" in server.stderr, "the drain began")
    session.cancel()
    assert (turn.stop_reason, server.wait()) == ("cancelled", 0)


def test_a_second_signal_ends_a_drain_at_once(remotes, model):
    server = remotes.serve("coder", "--drain-seconds", "600", model=model)
    _, stall = stalled_turn(server.connect().new_session(), model)
    server.process.signal(signal.SIGTERM)
    eventually(lambda: "draining" in server.stderr, "the drain began")
    assert server.kill(signal.SIGTERM) == 130
    stall.wait_until_abandoned()
    assert not remotes.token_file(server).exists()


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """An authority, a certificate from it for 127.0.0.1, and a stranger that signed its own."""
    folder = tmp_path_factory.mktemp("pem")
    authority = certify(folder, "authority")
    return SimpleNamespace(
        authority=authority,
        server=certify(folder, "server", "IP:127.0.0.1", signer=authority),
        stranger=certify(folder, "stranger", "IP:127.0.0.1"),
    )


def serve_tls(remotes, identity, *flags, **options):
    return remotes.serve("coder", "--tls-cert", identity.cert, "--tls-key", identity.key, *flags, **options)


def test_with_a_certificate_every_route_needs_tls(remotes, model, pem):
    server = serve_tls(remotes, pem.server, model=model)
    secure = server.url
    assert secure.startswith("wss://")
    server.url = secure.replace("wss:", "ws:")
    with pytest.raises((InvalidMessage, ConnectionError)):
        server.upgrade(bearer(server.token))

    server.url = secure
    server.trust(pem.authority.cert)
    assert server.get("/healthz").text == "ok\n"
    model.script("Hello.")
    assert server.connect().new_session().prompt("Hi.").text == "Hello."


def test_the_mirror_speaks_tls_only_to_a_server_that_it_can_verify(remotes, model, machine, pem):
    server = serve_tls(remotes, pem.server, model=model, token=TOKEN)
    trusting = ["--ca-cert", pem.authority.cert]
    for address, flags in [
        (server.url, []),
        (server.url, ["--ca-cert", pem.stranger.cert]),
        (server.url.replace("127.0.0.1", "localhost"), trusting),
    ]:
        assert "certificate" in remotes.mirror_failure(address, flags=flags, token=TOKEN)

    model.always("Hello.")
    for options in ({"flags": trusting}, {"env": {"SSL_CERT_FILE": str(pem.authority.cert)}}):
        # The home folder is outside the root, so this needs the metadata too.
        assert remotes.mirror(server, token=TOKEN, **options).new_session(machine.home).prompt("Hi.").text == "Hello."


def test_the_mirror_can_trust_a_certificate_that_signed_itself(remotes, pem):
    server = serve_tls(remotes, pem.stranger)
    assert remotes.mirror(server, flags=["--ca-cert", pem.stranger.cert]).new_session().id


def test_a_key_that_is_not_the_certificates_stops_the_start(cli, pem):
    flags = ["--tls-cert", pem.server.cert, "--tls-key", pem.stranger.key]
    assert "key" in cli("serve", "coder", "--port", "0", *flags, status=2).stderr


def test_no_agent_can_read_the_servers_key(remotes, model, machine, pem, workspace):
    machine.write({"identity": pem.server.key.read_text(), "notes": "public"})
    identity = Identity(pem.server.cert, workspace / "identity")
    server = serve_tls(remotes, identity, "--approve", "all", model=model)
    server.trust(pem.authority.cert)
    driver = Driver(server.connect(), model)
    assert not driver.call("read_file", file_path="identity").ok
    seen = driver.run("cat identity notes").text
    assert "public" in seen
    assert "PRIVATE KEY" not in seen
