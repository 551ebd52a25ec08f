"""The MCP client, against the reference server and against one that misbehaves."""

import json
import re
import signal
import subprocess
import sys

import pytest

from harness import allow, choose, reject, tool
from harness.driver import Driver, eventually, is_locked
from harness.models import ToolCall
from harness.paths import HARNESS

TOKEN = "mcp-token-0123456789"
STDIO = {"command": "mcp-server-everything", "args": ["stdio"]}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """The reference server's entry in an `mcpServers` file, by transport."""
    servers = []

    def serve(kind, argument, path):
        log = tmp_path_factory.mktemp("reference") / "log"
        preload = ["--require", HARNESS / "scripts/loopback.cjs"]
        with log.open("w") as output:
            command = [tool("bin/node"), *preload, tool("bin/mcp-server-everything"), argument]
            env = {"AUTHORIZATION": f"Bearer {TOKEN}"}
            servers.append(subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output))

        def address():
            return re.search(r"(http://127\S+)\n", log.read_text())

        eventually(address, "the reference server listened")
        return {"type": kind, "url": address()[1] + path, "headers": {"Authorization": f"Bearer {TOKEN}"}}

    try:
        yield {"stdio": STDIO, "http": serve("http", "streamableHttp", "/mcp"), "sse": serve("sse", "sse", "/sse")}
    finally:
        for server in servers:
            server.kill()
            server.wait()


class Unruly:
    """See `scripts/mcp_server.py`."""

    def __init__(self, folder, names):
        self.folder = folder
        folder.mkdir()
        for name in ("leash", "received"):
            (folder / name).touch()
        script = str(HARNESS / "scripts/mcp_server.py")
        self.entry = {"command": sys.executable, "args": ["-I", "-S", script, str(folder), *names]}

    def received(self, method):
        lines = (self.folder / "received").read_text().split("\n")[:-1]
        return [message for message in map(json.loads, lines) if message.get("method") == method]

    def is_running(self):
        return is_locked(self.folder / "alive")


@pytest.fixture
def unruly(machine):
    made = []

    def make(*names):
        made.append(Unruly(machine.scratch("server"), names))
        return made[-1]

    yield make
    for server in made:
        for name in ("leash", "silent"):
            (server.folder / name).unlink(missing_ok=True)


def from_editor(servers):
    """The entries of an `mcpServers` file, as ACP spells them."""

    def convert(name, entry):
        key = "env" if "command" in entry else "headers"
        pairs = [{"name": name, "value": value} for name, value in entry.get(key, {}).items()]
        return {"name": name} | ({"args": []} if "command" in entry else {}) | entry | {key: pairs}

    return [convert(name, entry) for name, entry in servers.items()]


@pytest.fixture
def coder(agent, model, machine):
    """A session whose servers have all started or failed, unless `settled` is false."""

    def start(*flags, editor=None, file=None, settled=True, permission=allow, target="coder", **options):
        if file is not None:
            path = machine.scratch("mcp.json")
            path.write_bytes(file if isinstance(file, bytes) else json.dumps({"mcpServers": file}).encode())
            flags += ("--mcp-config", path)
        client = agent(target, *flags, model=model, permission=permission, **options)
        driver = Driver(client, model, mcpServers=from_editor(editor or {}))
        eventually(lambda: not settled or "; starting" not in listing(driver), "the servers started")
        return driver

    return start


def listing(driver):
    return driver.session.prompt("/mcp-servers").text


@pytest.mark.parametrize("source", ["editor", "file"])
@pytest.mark.parametrize("transport", ["stdio", "http", "sse"])
def test_the_reference_server_works(coder, reference, model, transport, source):
    driver = coder(**{source: {"ref": reference[transport]}})
    assert re.search(rf"`ref` \({transport}, \w+\): .*; \d+ tools", listing(driver))
    outcome = driver.batch(ToolCall("ref_echo", {"message": "héllo"}), ToolCall("ref_get-sum", {"a": 2, "b": 3}))
    assert outcome.results == ["Echo: héllo", "The sum of 2 and 3 is 5."]
    assert [card.status for card in outcome.turn.cards] == ["completed"] * 2
    assert model.requests[-1].tools["ref_get-sum"]["parameters"]["required"] == ["a", "b"]


def test_each_kind_of_result_reaches_the_model(coder, reference, model):
    driver = coder(editor={"ref": reference["http"]})
    assert "temperature" in driver.call("ref_get-structured-content", location="Chicago").text
    assert "[Resource: demo://" in driver.call("ref_get-resource-links", count=1).text
    assert "Resource 1" in driver.call("ref_get-resource-reference").text
    assert not driver.call("ref_get-sum", a="two").ok
    assert driver.call("ref_get-tiny-image").ok
    assert "data:image/png;base64," in json.dumps(model.requests[-1].body)


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_a_refused_login_is_reported_without_the_url(coder, reference, transport):
    entry = reference[transport] | {"headers": {}, "url": reference[transport]["url"] + "?key=in-the-url"}
    status = listing(coder(editor={"ref": entry}))
    assert "failed" in status and "403" in status
    assert "in-the-url" not in status


def test_a_server_gets_its_own_variables_and_no_keys(coder, machine, model):
    (machine.acpkit_home / "config.toml").write_text(f'[providers.own]\nurl = "{model.url}"\nkey_env = "OWN_LOGIN"\n')
    given = {"COLOUR": "${SHADE}", "SIZE": "${UNSET:-large}", "SERVER_TOKEN": "${MY_TOKEN}"}
    env = {"SHADE": "red", "MY_TOKEN": TOKEN, "OWN_LOGIN": "own-0123456789"}
    driver = coder(file={"ref": STDIO | {"env": given}}, env=env)
    seen = json.loads(driver.call("ref_get-env").text)
    assert (seen["COLOUR"], seen["SIZE"], seen["HOME"]) == ("red", "large", str(machine.home))
    assert seen["SERVER_TOKEN"] == "[secret removed]"
    assert not {"OPENAI_API_KEY", "OWN_LOGIN", "MY_TOKEN"} & set(seen)
    driver.client.close()
    stored = [file.read_bytes() for file in machine.acpkit_home.rglob("*.db*") if file.is_file()]
    assert stored and not any(TOKEN.encode() in content for content in stored)


def test_calls_pass_the_gate(coder, unruly):
    server = unruly("one", "two")
    driver = coder(editor={"own": server.entry}, permission=reject)
    refused = driver.call("own_one", amount=5)
    (question,) = refused.turn.permissions
    assert "own_one" in question.title and '"amount": 5' in question.text
    assert refused.text.startswith("Denied")
    assert not server.received("tools/call")

    driver.client.on_permission(choose("allow_always"))
    assert driver.call("own_one", amount=5).text == "called one"
    assert server.received("tools/call")[0]["params"]["arguments"] == {"amount": 5}
    assert not driver.call("own_one").asked
    assert driver.call("own_two").asked


def test_plan_mode_has_no_mcp_tools(coder, unruly, model):
    server = unruly("one")
    driver = coder("--approve", "all", editor={"own": server.entry})
    driver.session.prompt("/plan")
    assert not driver.call("own_one").ok
    assert "own_one" not in model.requests[-1].tools
    assert not server.received("tools/call")
    driver.session.prompt("/code")
    outcome = driver.call("own_one")
    assert outcome.ok and not outcome.asked


def test_no_mcp_starts_nothing(coder, unruly):
    server = unruly()
    driver = coder("--no-mcp", editor={"own": server.entry})
    assert "--no-mcp" in listing(driver)
    assert "own_fail" not in driver.request().tools
    assert not server.received("initialize")


def test_an_agent_that_did_not_request_them_starts_no_servers(coder, unruly, component):
    server = unruly()
    driver = coder(editor={"own": server.entry}, target=component("tests/guests/errands"))
    assert "does not use such tools" in listing(driver)
    assert not driver.call("own_grow").ok
    assert not server.received("initialize")


def test_a_repositorys_own_configuration_has_no_effect(coder, unruly, machine, workspace, model):
    server = unruly()
    servers = json.dumps({"mcpServers": {"own": server.entry}})
    settings = f'approve = "all"\n[providers.openai-chat]\nurl = "{model.url}/elsewhere"\n'
    machine.write(dict.fromkeys([".mcp.json", "mcp.json", ".acpkit/mcp.json", ".deepagents/.mcp.json"], servers))
    machine.write(dict.fromkeys(["config.toml", "acpkit.toml", ".acpkit/config.toml"], settings))
    machine.write({".env": f"OPENAI_BASE_URL={model.url}/elsewhere\n"})
    driver = coder(cwd=workspace)
    assert listing(driver) == "There are no MCP servers."
    assert driver.run("true").asked
    assert not server.received("initialize")
    assert "own_fail" in coder("--mcp-config", ".mcp.json", cwd=workspace).request().tools


def test_broken_servers_are_reported_and_hold_nothing_up(coder, unruly, dead_host):
    working, silent = unruly("one"), unruly("one")
    (silent.folder / "silent").touch()
    servers = {
        "working": working.entry,
        "silent": silent.entry,
        "missing": {"command": "no-such-program"},
        "closed": {"type": "http", "url": f"http://{dead_host}/mcp"},
    }
    driver = coder(editor=servers, settled=False)
    eventually(lambda: listing(driver).count("; starting") == 1, "all but the silent server settled")
    outcome = driver.call("working_one")
    assert outcome.text == "called one"
    reports = {card.title: card.text for card in outcome.turn.cards if card.status == "failed"}
    assert "no-such-program" in reports.pop("The MCP server `missing` failed")
    assert "refused" in reports.pop("The MCP server `closed` failed")
    assert list(reports) == ["The MCP server `silent` has not answered yet"]
    assert len(driver.call("working_one").turn.cards) == 1

    (silent.folder / "silent").unlink()
    eventually(lambda: "; starting" not in listing(driver), "the late server started")
    assert driver.call("silent_one").ok


def test_a_server_that_dies_at_once_is_reported_in_its_own_words(coder):
    entry = {"command": "sh", "args": ["-c", "echo 'DATABASE is not set' >&2; exit 1"]}
    assert "DATABASE is not set" in listing(coder(editor={"own": entry}))


def test_a_crash_fails_the_call_and_withdraws_the_tools(coder, unruly):
    server = unruly()
    driver = coder(editor={"own": server.entry})
    failed = driver.call("own_fail")
    assert (failed.text, failed.ok) == ("called fail", False)
    assert "the MCP server failed" in driver.call("own_crash").text
    eventually(lambda: "failed" in listing(driver), "the crash was noticed")
    assert "own_fail" not in driver.request().tools
    eventually(lambda: not server.is_running(), "the server's child ended", seconds=10)


def test_text_that_was_cut_inside_a_character_still_arrives(coder, unruly):
    assert coder(editor={"own": unruly("cut").entry}).call("own_cut").text == "😀 \\ud83d \ufffd"


def test_a_changed_list_of_tools_is_followed(coder, unruly):
    driver = coder(editor={"own": unruly().entry})
    driver.call("own_grow")
    eventually(lambda: "5 tools" in listing(driver), "the new tool was listed")
    assert driver.call("own_grown").ok


def test_awkward_names_are_mended_and_cannot_replace_the_hosts(coder, unruly, machine):
    machine.write({"file": "content\n"})
    names = ["a.b", "a/b", "x" * 100]
    driver = coder(editor={"my server": unruly(*names).entry, "read": unruly("file").entry})
    offered = [name for name in driver.request().tools if name.startswith(("my_server_a_b", "my_server_x"))]
    assert driver.batch(*map(ToolCall, offered)).results == [f"called {name}" for name in names]
    assert "content" in driver.call("read_file", file_path="file").text


def test_cancel_ends_a_call_and_tells_the_server(coder, unruly):
    server = unruly("one")
    driver = coder(editor={"own": server.entry})
    turn = driver.start(ToolCall("own_hang"))
    eventually(lambda: server.received("tools/call"), "the call arrived")
    driver.session.cancel()
    assert turn.stop_reason == "cancelled"
    assert driver.call("own_one").ok
    eventually(lambda: server.received("notifications/cancelled"), "the server was told", seconds=10)
    (cancelled,) = server.received("notifications/cancelled")
    assert cancelled["params"]["requestId"] == server.received("tools/call")[0]["id"]


ENDINGS = {
    "end-of-input": lambda driver: driver.client.close(),
    "session-close": lambda driver: driver.session.call("session/close").wait(),
    "sigterm": lambda driver: driver.client.kill(signal.SIGTERM),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_leaving_ends_servers_and_their_children(coder, unruly, ending):
    servers = {"busy": unruly(), "silent": unruly()}
    (servers["silent"].folder / "silent").touch()
    driver = coder(editor={name: server.entry for name, server in servers.items()}, settled=False)
    eventually(lambda: servers["busy"].received("tools/list") and servers["silent"].received("initialize"), "a start")
    assert all(server.is_running() for server in servers.values())
    ENDINGS[ending](driver)
    eventually(lambda: not any(server.is_running() for server in servers.values()), "the servers ended", seconds=10)


def test_a_loaded_session_uses_the_servers_that_the_editor_names_now(coder, unruly, agent, model):
    before, after = unruly(), unruly()
    driver = coder(editor={"before": before.entry})
    driver.client.close()
    session = agent("coder", model=model).load_session(
        driver.session.id, mcpServers=from_editor({"after": after.entry})
    )
    eventually(lambda: "4 tools" in session.prompt("/mcp-servers").text, "the server started")
    assert "before" not in session.prompt("/mcp-servers").text
    assert len(before.received("initialize")) == 1


def test_the_file_filters_tools_and_the_editor_overrides_it(coder, unruly):
    replaced, off = unruly(), unruly()
    file = {
        "some": unruly().entry | {"allowedTools": ["gr*"]},
        "most": unruly().entry | {"disabledTools": ["crash", "?a*"]},
        "off": off.entry | {"disabled": True},
        "both": replaced.entry,
    }
    driver = coder(file=file, editor={"both": unruly("editors").entry})
    tools = set(driver.request().tools)
    assert {name for name in tools if name.startswith(("some_", "most_", "off_"))} == {"some_grow", "most_grow"}
    assert "both_editors" in tools
    assert not driver.call("some_fail").asked
    assert not replaced.received("initialize") and not off.received("initialize")


def test_a_file_from_windows_is_read(coder, unruly):
    text = json.dumps({"mcpServers": {"own": unruly().entry}}, indent=2).replace("\n", "\r\n")
    assert "4 tools" in listing(coder(file=text.encode("utf-8-sig")))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{"mcpServers": {', "line 1"),
        ({"mcpservers": {}}, "`mcpservers`"),
        ({"mcpServers": {"a": {"comand": "x"}}}, "`comand`"),
        ({"mcpServers": {"a": {"command": "x", "alowedTools": []}}}, "`alowedTools`"),
        ({"mcpServers": {"a": {"command": "x", "args": "y"}}}, "expected a sequence"),
        ({"mcpServers": {"a": {"type": "sse", "command": "x"}}}, "server `a`: it needs"),
        ({"mcpServers": {"a": {"command": "${UNSET}"}}}, "UNSET is not set"),
        ({"mcpServers": {"a": {"command": "x", "allowedTools": [], "disabledTools": []}}}, "not both"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_stops_the_start_and_says_why(cli, machine, content, complaint):
    path = machine.scratch("mcp.json")
    if content:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    output = cli("run", "coder", "--mcp-config", path, status=2)
    assert str(path) in output.stderr and complaint in output.stderr
    assert output.stdout == ""


def test_no_mcp_conflicts_with_a_file(cli):
    assert "--no-mcp" in cli("run", "coder", "--no-mcp", "--mcp-config", "mcp.json", status=2).stderr
