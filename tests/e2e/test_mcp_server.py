"""`acpkit mcp`, driven by the official Python SDK."""

import base64
import contextlib
import json

import pytest
from mcp import MCPError

from harness.connection import WAIT_SECONDS
from harness.graphs import single
from harness.mcp_client import Answer, McpClient
from harness.models import Stall
from harness.process import AgentProcess
from harness.puppet import rule


def picks(start):
    """A user who picks the choice that starts with these words."""

    def answer(question):
        [choice] = [it for it in question.requested_schema["properties"]["decision"]["enum"] if it.startswith(start)]
        return {"action": "accept", "content": {"decision": choice}}

    return answer


def answers(action, **content):
    return lambda _: {"action": action, "content": content or None}


def waits(_):
    return None


@pytest.fixture
def connect(machine):
    with contextlib.ExitStack() as cleanup:

        def start(*args, user=None, model=None, env=None, mode="auto"):
            command, variables = machine.command("mcp", *args, model=model), machine.environment(model, env)
            client = McpClient(command, variables, machine.workspace, machine.scratch("stderr"), user, mode)
            cleanup.callback(lambda: print(client.stderr))
            cleanup.callback(client.close)
            return client

        yield start


@pytest.fixture(scope="module")
def toolkit(component):
    return component("tests/guests/toolkit")


@pytest.fixture
def described(connect, graphs):
    """A server of an agent whose tools evaluate these expressions."""

    def start(tools, *flags, **options):
        graphs.describe(single() | {"tools": tools})
        return connect(graphs.component, *flags, **options)

    return start


@pytest.fixture
def stored(cli):
    return lambda: [session["id"] for session in json.loads(cli("sessions", "list", "--json").stdout)]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_toolkits_tools_are_listed_and_called(connect, component, mode):
    client = connect(component("examples/calculator"), mode=mode)
    assert (client.sdk.server_info.name, client.sdk.protocol_version) == ("acpkit", "2025-11-25")
    tools = client.tools()
    assert sorted(tools) == ["power", "sum"]
    assert tools["power"].description == "Raises a number to a power."
    assert tools["power"].input_schema["required"] == ["base", "exponent"]
    calls = [client.start("power", base=2, exponent=number) for number in range(8)]
    assert [Answer(call.result()).result for call in calls] == [str(2**number) for number in range(8)]


def test_an_agent_serves_its_own_tools_and_those_it_is_given(connect, component, machine):
    machine.write({"settings": "REGION=north"})
    target = f"{component('tests/guests/conformance')}:assistant"
    flags = ["--tool", component("examples/calculator"), "--approve", "all", "--env-file", "settings"]
    client = connect(target, *flags, user=picks("Allow"))
    assert sorted(client.tools()) == ["add", "draw", "power", "sum"]
    assert [client.call("add", a=1, b=2).result, client.call("sum", numbers=[4]).result] == ["3", "4"]
    for withheld in ("whisper", "ls", "task", "unheard_of"):
        with pytest.raises(MCPError, match=f"there is no tool `{withheld}`"):
            client.call(withheld)

    # The agent marks this one as needing approval at any level.
    text, image = client.call("draw", path="a.png").message.content
    assert "May I draw `a.png`?" in client.questions[0].message
    assert (text.text, image.mime_type, base64.b64decode(image.data)) == ("drawn", "image/png", b"\1\2\3")


def test_added_tools_act_within_what_the_target_requests(connect, component, toolkit, machine):
    machine.write({"in": "text"})
    calculator = component("examples/calculator")
    assert "did not request" in connect(calculator, "--tool", toolkit).call("kit_read", path="in").refusal
    assert connect(toolkit, "--tool", calculator).call("kit_read", path="in").result == "text"


def test_a_target_with_no_tools_is_wrong_usage(cli, stored):
    assert "no tools of its own" in cli("mcp", "coder", status=2).stderr
    assert stored() == []


def test_a_failure_is_a_result_and_the_server_goes_on(connect, toolkit, machine, model):
    machine.write({".env": "A=1", "in": "text"})
    (machine.workspace.parent / "outside").write_text("private")
    client = connect(toolkit, model=model)
    for tool, arguments, cause in [
        ("shout", {"text": 1}, "invalid arguments"),
        ("shout", {}, "invalid arguments"),
        ("kit_read", {"path": "../outside"}, "outside the workspace"),
        ("kit_read", {"path": ".env"}, "needs approval"),
        ("kit_model", {"text": "hi"}, "did not request"),
        ("kit_ask", {"question": "Why?"}, "cannot show forms"),
        ("kit_panic", {}, "told to panic"),
    ]:
        assert cause in client.call(tool, **arguments).refusal
        assert client.call("kit_read", path="in").result == "text"


def test_a_result_over_the_limit_keeps_its_ends(connect, toolkit):
    client, text = connect(toolkit), "a" * 80_000
    assert client.call("shout", text=text).result == text.upper()
    cut = client.call("shout", text=f"<{text * 2}>").result
    assert (cut[0], cut[-1]) == ("<", ">") and "bytes are left out" in cut and len(cut) < 81_000


def test_keys_reach_neither_the_client_nor_the_log(connect, toolkit, machine, model):
    machine.write({"in": f"marmalade {model.key}"})
    client = connect(toolkit, model=model, env={"ACPKIT_LOG": "trace"})
    result = client.call("kit_read", path="in").result
    assert "marmalade" in result and model.key not in result
    client.close()
    assert "serving over MCP" in client.stderr and "marmalade" not in client.stderr


@pytest.mark.parametrize(
    ("flags", "user", "written"),
    [
        ([], None, False),
        (["--approve", "edits"], None, True),
        ([], picks("Allow"), True),
        ([], picks("Reject"), False),
        ([], answers("decline"), False),
        ([], answers("cancel"), False),
        ([], answers("accept"), False),
        ([], answers("accept", decision="Yes"), False),
    ],
)
def test_a_write_needs_the_users_approval(connect, toolkit, machine, flags, user, written):
    machine.write({"out": "old\n"})
    client = connect(toolkit, *flags, user=user)
    assert client.call("kit_write", path="out", text="new\n").message.is_error != written
    assert (machine.workspace / "out").read_text() == ("new\n" if written else "old\n")
    assert ["`out`" in it.message and "-old\n+new" in it.message for it in client.questions] == [True] * bool(user)


def test_always_lasts_as_long_as_the_server(connect, toolkit):
    for _ in range(2):
        client = connect(toolkit, user=picks("Always"))
        assert [client.call("kit_write", path=name, text="x").result for name in "ab"] == ["Done."] * 2
        assert len(client.questions) == 1


def test_a_policy_denies_asks_totals_and_kills(connect, component, machine):
    policy = machine.acpkit_home / "policy.toml"
    totals = "[totals]\npowers = 'tool == \"power\" ? 1.0 : 0.0'\n"
    policy.write_text(totals + rule("deny", "totals.powers > 1", "cap") + rule("ask", 'tool == "sum"', "check"))
    client = connect(component("examples/calculator"), "--approve", "all", user=picks("Allow"))
    assert client.call("sum", numbers=[1]).result == "1"
    assert "why check exists" in client.questions[0].message
    assert client.call("power", base=2, exponent=2).result == "4"
    assert "why cap exists" in client.call("power", base=2, exponent=2).refusal
    policy.write_text("kill = true\n")
    assert "kill" in client.call("sum", numbers=[1]).refusal


@pytest.mark.parametrize(
    ("question", "filled", "result"),
    [
        (["ask", "Name?"], {"answer": "Ada"}, "Ada"),
        (["confirm", "Sure?"], {"answer": True}, "true"),
        (["choose", "Which?", "red", "blue"], {"answer": "blue"}, "blue"),
        (["book", "Where?"], {"city": "Oslo", "nights": 2}, '{"city":"Oslo","nights":2}'),
    ],
)
def test_a_tools_question_is_an_elicitation(described, question, filled, result):
    client = described({"ask": question}, user=answers("accept", **filled))
    assert client.call("ask").result == result
    [asked] = client.questions
    assert asked.message.endswith(f"asks: {question[1]}")
    assert asked.requested_schema["properties"].keys() == filled.keys()


def test_a_declined_question_says_so(connect, toolkit):
    client = connect(toolkit, user=answers("decline"))
    assert "declined" in client.call("kit_ask", question="Why?").refusal


def test_cancelling_ends_the_running_call_and_drops_a_waiting_one(described, model, workspace):
    model.script(stall := Stall())
    tools = {"think": ["complete", "Hi."], "write": ["write_file", "out", "x"], "echo": ["input"]}
    client = described(tools, "--approve", "edits", model=model)
    running = client.start("think")
    stall.wait_until_reached()
    waiting = client.start("write")
    client.tools()
    waiting.cancel()
    client.tools()
    running.cancel()
    stall.wait_until_abandoned()
    assert client.call("echo", input="still here").result == "still here"
    assert not (workspace / "out").exists()


def test_cancelling_withdraws_an_open_question(connect, toolkit, workspace):
    client = connect(toolkit, user=waits)
    call = client.start("kit_write", path="out", text="x")
    question = client.open_questions.get(timeout=WAIT_SECONDS)
    call.cancel()
    assert client.call("shout", text="hi").result == "HI"
    assert client.withdrawn.get(timeout=WAIT_SECONDS) is question
    assert not (workspace / "out").exists()


def test_each_call_is_in_one_signed_session(connect, toolkit, cli, stored):
    client = connect(toolkit)
    client.call("shout", text="marmalade")
    client.call("kit_write", path="out", text="x")
    client.call("kit_ask", question="Why?")
    client.close()
    [session] = stored()
    assert session in client.stderr
    assert "Signed turns: 3" in cli("audit", "verify", session).stdout
    shown = cli("sessions", "show", session).stdout
    assert 'allowed  shout {"text":"marmalade"}' in shown and "denied   write_file" in shown


def test_a_server_that_was_never_called_stores_nothing(connect, toolkit, stored):
    client = connect(toolkit)
    assert client.tools()
    client.close()
    assert stored() == []


def test_a_bare_client_of_the_oldest_version_is_answered_after_it_closes_stdin(graphs, machine, model, cli, stored):
    graphs.describe(single() | {"tools": {"think": ["complete", "Hi."]}})
    model.script([stall := Stall(), "Hello."])
    command, replies = machine.command("mcp", graphs.component, model=model), []
    server = AgentProcess(command, machine.environment(model), machine.workspace, machine.scratch("stderr"))
    server.listen(lambda line: replies.append(json.loads(line)), lambda: None)
    hello = {"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "bare", "version": "1"}}
    for message in (
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        None,
        {"id": 2, "method": "tools/call", "params": {"name": "think"}},
    ):
        server.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n" if message else b"not JSON\n")
    try:
        stall.wait_until_reached()
    finally:
        server.close_stdin()
    stall.release()
    assert server.wait() == 0
    results = {reply["id"]: reply["result"] for reply in replies if "result" in reply}
    assert results[1]["protocolVersion"] == "2024-11-05"
    assert results[2]["content"] == [{"type": "text", "text": "Hello."}]
    cli("audit", "verify", *stored())
