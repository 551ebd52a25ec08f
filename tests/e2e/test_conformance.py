"""The same scenarios against a guest in each language. tests/guests/conformance/README.md specifies the guests."""

import contextlib
import json
import time

import pytest

from harness import RpcError, accept, allow, decline, in_order
from harness.connection import WAIT_SECONDS
from harness.driver import eventually
from harness.loopback import Exchange, LoopbackServer
from harness.models import Reasoning, ToolCall

GUESTS = {"rust": "conformance", "python": "conformance-python", "ts": "conformance-ts"}
# A manifest names its hosts, so the port cannot be left to chance.
PORT = 18472
HOST = f"127.0.0.1:{PORT}"
PICTURE = "data:image/png;base64,AQID"


@pytest.fixture(params=GUESTS)
def guest(request, component):
    return component(f"tests/guests/{GUESTS[request.param]}")


@pytest.fixture
def start(agent, guest, machine):
    """`start(NAME)` is a client of that agent, with everything approved."""
    settings = machine.scratch("settings.env")
    settings.write_text("REGION=north\n")
    return lambda name, **options: agent(f"{guest}:{name}", "--approve", "all", "--env-file", settings, **options)


def report(turn):
    return json.loads(turn.chunks()[-1])


def choice(id, name, description=None):
    return {"id": id, "name": name, "description": description}


def test_manifest_holds_all_that_was_declared(cli, guest):
    manifest = json.loads(cli("inspect", guest, "--json").stdout)
    agents = {agent["name"]: agent for agent in manifest["agents"]}
    assert (manifest["name"][:11], manifest["version"]) == ("conformance", "0.1.0")
    plain = ["model", "read", "write", "shell", "browse", "open-url", "external-tools"]
    assert sorted(manifest["capabilities"], key=str) == sorted([*plain, {"http": HOST}], key=str)
    assert manifest["settings"] == [
        {"name": "REGION", "description": "Where to work", "required": True},
        {"name": "TEAM", "description": "Who pays", "required": False},
    ]
    assert manifest["secrets"] == [{"name": "TOKEN", "description": "Opens the server", "required": False}]
    assert agents.keys() == {"declared", "channels", "calls", "assistant", "custom", "loop", "fan-out"}
    assert manifest["agents"][-1]["name"] == "fan-out"

    declared = agents["declared"]
    assert declared["description"] == "Declares everything."
    assert declared["accepts"] == {"image": True, "audio": True, "embedded_context": False}
    assert agents["loop"]["accepts"] == {"image": False, "audio": False, "embedded_context": True}
    assert (declared["memory_files"], declared["skill_folders"]) == (["NOTES.md"], ["skills"])
    assert (declared["computes_controls"], agents["loop"]["computes_controls"]) == (True, False)
    assert declared["controls"] == {
        "modes": [
            {"choice": choice("work", "Work", "Does it"), "withholds": []},
            {"choice": choice("look", "Look", "Only reads"), "withholds": ["write"]},
        ],
        "models": [choice("openai-chat:suggested", "Suggested")],
        "options": [
            {
                "label": choice("tone", "Tone"),
                "value": "plain",
                "choices": [choice("plain", "Plain"), choice("warm", "Warm")],
            },
            {"label": choice("loud", "Loud"), "value": False, "choices": []},
        ],
        "commands": [{"name": "remember", "description": "Keeps a word", "hint": "word"}],
    }


def test_declared_targets_reach_the_host(cli, guest, machine):
    machine.write({"settings": "REGION=north\n"})
    (agent,) = json.loads(cli("inspect", f"{guest}:channels", "--json", "--env-file", "settings").stdout)["agents"]
    graph = agent["graphs"][0]
    assert next(node["targets"] for node in graph["nodes"] if node["name"] == "fork") == ["left", "right"]
    assert next(branch["targets"] for branch in graph["branches"] if branch["source"] == "joined") == ["weigh"]


def test_factory_sees_the_context_and_may_refuse_it(start, model, workspace, machine):
    extra = machine.scratch("extra")
    extra.mkdir()
    missing = {"name": "absent", "command": str(extra / "absent"), "args": [], "env": []}
    client = start("declared", model=model, capabilities={"session": {"configOptions": {"boolean": {}}}})
    session = client.new_session(additionalDirectories=[str(extra)], mcpServers=[missing])
    place = ["declared", str(workspace), [str(extra)]]
    assert report(session.prompt("go")) == [*place, "work", model.name, "plain", False, ["absent"], None, None]

    session.call("session/set_config_option", configId="loud", type="boolean", value=True).wait()
    with pytest.raises(RpcError, match="too loud"):
        session.prompt("go")

    session.call("session/set_config_option", configId="tone", value="warm").wait()
    session.prompt("/remember plum")
    session.call("session/set_mode", modeId="look").wait()
    assert report(session.prompt("go")) == [*place, "look", model.name, "warm", True, ["absent"], "plum", "!denied"]


def test_commands_run_as_nodes_and_controls_follow_metadata(start):
    session = start("declared").new_session()
    assert report(session.prompt("/remember plum")) == ["kept"]
    assert report(session.prompt("/recall please")) == ["please", "plum"]
    commands = session.updates("available_commands_update")[-1]["availableCommands"]
    assert {command["name"]: command["description"] for command in commands}["recall"] == "Says plum"


def test_reducers_joins_sends_and_subgraphs(start):
    session = start("channels").new_session()
    for total in (11, 12):
        assert report(session.prompt("fork")) == ["fork", ["left", "right", "deep"], total, {"left": 1, "right": 2}, 9]
    assert report(session.prompt("reset")) == ["none", [], 0, {}, 0]


def test_retries_limits_and_failures(start):
    session = start("channels").new_session()
    assert report(session.prompt("flaky")) == ["ready"]
    assert session.prompt("spin").stop_reason == "max_turn_requests"
    for node, cause in [("slow", "200 ms"), ("refuse", "not today"), ("crash", "out of cheese")]:
        with pytest.raises(RpcError, match=cause):
            session.prompt(node)


def test_files(start, workspace):
    (workspace.parent / "outside.txt").write_text("private")
    assert report(start("calls").new_session().prompt("files")) == [
        *(2, "1 2 2\n", list(b"2 2")),
        [["d/a.txt", False, 6], ["d/b.txt", False, 4]],
        True,
        *([["d/b.txt", 1, "two"]], False, []),
        *(None, "!not-found", "!denied", "Same everywhere.\n"),
    ]


def test_thoughts_events_notes_titles_logs_and_settings(start, cli, workspace):
    client = start("calls", env={"ACPKIT_LOG": "info"})
    session = client.new_session()
    turn = session.prompt("show")
    assert report(turn) == ["north", None, "!not-found"]
    assert turn.thoughts == "Hmm."
    (card,) = turn.cards
    assert card.title.endswith("Working")
    assert (card.kind, card.statuses, card.text) == ("execute", ["in_progress", "completed"], "Done.")
    assert card.diffs == [{"type": "diff", "path": str(workspace / "a.txt"), "oldText": "old", "newText": "new"}]
    assert "Shown" in [update.get("title") for update in turn.updates("session_info_update")]
    client.close()
    assert "to the log" in client.stderr
    assert "to the console" in client.stderr
    assert "guest:checked" in cli("sessions", "export", session.id).stdout


def test_plans_metadata_and_messages(start):
    session = start("calls").new_session()
    entries = [["a", "completed", "high"], ["b", "in-progress", "medium"], ["c", "pending", "low"]]
    turn = session.prompt("plan")
    assert report(turn) == ["# Plan", entries, None, {"a": [1]}, None]
    assert [entry["status"] for entry in turn.plans[0]] == ["completed", "in_progress", "pending"]
    assert report(session.prompt("messages")) == [2, [["a", "assistant", "uno"], ["c", "user", "three"]], "three"]


def test_questions_are_answered_declined_or_unsupported(start):
    person = {"name": "Ada", "age": 36}
    answers = [accept(answer="Ada"), accept(answer=True), accept(answer="blue"), accept(**person), accept()]
    session = start("calls", elicitation=in_order(*answers, *[decline] * 5)).new_session()
    turn = session.prompt("ask")
    assert report(turn) == ["Ada", True, "blue", person, None]
    *_, colour, who, visit = turn.params("elicitation/create")
    assert colour["requestedSchema"]["properties"]["answer"]["enum"] == ["red", "blue"]
    assert sorted(who["requestedSchema"]["required"]) == ["age", "name"]
    assert (visit["url"], visit["message"][-6:]) == ("https://example.com/login", "Log in")
    assert report(session.prompt("ask")) == ["!declined"] * 5
    assert report(start("calls").new_session().prompt("ask")) == ["!unsupported"] * 5


def test_clock_and_random_numbers_replay_after_an_interrupt_and_a_restart(start):
    first = start("calls")
    session = first.new_session()
    turn = session.prompt("pause")
    assert "Go on?" in turn.text
    first.close()
    assert report(start("calls").load_session(session.id).prompt("yes")) == [*json.loads(turn.chunks()[0]), True]


def test_clock_is_real_and_random_numbers_differ(start):
    session, before = start("calls").new_session(), time.time()
    reports = [report(session.prompt("chance")) for _ in range(2)]
    assert len({number for first, second, _, third, _ in reports for number in (first, second, third)}) == 6
    for _, _, seconds, _, milliseconds in reports:
        assert before - 1 < seconds < time.time() + 1
        assert before - 1 < milliseconds / 1000 < time.time() + 1


class Echo(Exchange):
    def do_POST(self):
        self.server.seen = (self.headers["x-plain"], self.headers["authorization"])
        self.answer(201, self.read_body(), {"x-reply": "pong"})

    def do_GET(self):
        if self.path == "/moved":
            self.answer(302, headers={"location": "/here"})
        else:
            self.answer(200)


@pytest.fixture
def server(guest):
    """Waits for the port, which the test of another language may hold."""

    def listen():
        with contextlib.suppress(OSError):
            return LoopbackServer(Echo, PORT)

    with eventually(listen, f"{HOST} was free", 3 * WAIT_SECONDS) as server:
        yield server


def test_http_with_a_secret_and_a_redirect(start, cli, machine, server):
    (machine.acpkit_home / "config.toml").write_text(f'private_hosts = ["{HOST}"]\n')
    cli("login", "TOKEN", "--host", HOST, stdin="open-sesame-1234\n")
    assert report(start("calls").new_session().prompt("http")) == [201, "pong", "héllo", f"http://{HOST}/here"]
    assert server.seen == ("yes", "Bearer open-sesame-1234")


def test_node_calls_models_and_tools(start, model):
    calls = [ToolCall("add", {"a": 2, "b": 3}, "good"), ToolCall("add", {"a": -2, "b": 1}, "bad")]
    model.script([Reasoning("Sums."), "Adding.", *calls], "Unseen.", '{"score": 7}')
    turn = start("calls", model=model).new_session().prompt("model")
    role, thoughts, made, (good, bad), *rest = report(turn)
    assert (role, thoughts, rest) == ("assistant", "Sums.", ["Unseen.", 7, ["add", "ls"]])
    assert [call[1:] for call in made] == [[call.name, call.arguments] for call in calls]
    assert (good, bad[:3]) == (["tool", made[0][0], False, "5"], ["tool", made[1][0], True])
    assert "too small" in bad[3]
    assert "".join(turn.chunks()[:-1]) == "Adding."

    first, second, third = model.requests
    assert (first.system, first.prompt, list(first.tools)) == ("Be brief.", "model", ["add"])
    assert sampling(first) == (0.5, 50)
    assert (second.body["model"], second.system, second.tools) == ("other", "Be exact.", {})
    assert PICTURE in json.dumps(second.messages)
    assert third.prompt == "Rate it."
    assert "score" in json.dumps(third.body)


def sampling(request):
    return request.body["temperature"], request.body.get("max_completion_tokens") or request.body["max_tokens"]


def test_assistant_with_tools_hints_approvals_and_middleware(start, model, workspace):
    model.script([ToolCall("add", {"a": 2, "b": 3}), ToolCall("draw", {"path": "cat.png"})], "Done.")
    turn = start("assistant", model=model, permission=allow).new_session().prompt("go")
    assert "".join(turn.text.split()) == "<()(Done.)>"
    first, second = model.requests
    assert first.tools.keys() == {"add", "draw", "ls", "task"}
    assert first.system.startswith("You conform.")
    assert "Mind the gap." in first.system
    assert sampling(first) == (0.25, 99)
    add = first.tools["add"]
    assert (add["description"], sorted(add["parameters"]["required"])) == ("Adds two numbers.", ["a", "b"])
    assert add["parameters"]["properties"]["a"]["type"] == "integer"
    assert second.tool_results[0] == "5"
    assert "drawn" in second.tool_results[1]
    assert PICTURE in json.dumps(second.messages)

    (asked,), (_, card) = turn.permissions, turn.cards
    assert "May I draw cat.png?" in f"{asked.title} {asked.text}".replace("`", "")
    assert "Drawing cat.png" in json.dumps(turn.messages).replace("`", "")
    assert card.title.replace("`", "").endswith("Draw cat.png")
    assert (card.kind, card.paths, card.status) == ("edit", [str(workspace / "cat.png")], "completed")
    assert "A picture." in card.text


def test_subagent_has_a_tool_of_its_own(start, model):
    task = ToolCall("task", {"subagent_type": "helper", "description": "Whisper."})
    model.script(task, ToolCall("whisper"), "It said psst.", "Done.")
    start("assistant", model=model).new_session().prompt("go")
    parent, child, child_again, parent_again = model.requests
    assert "Helps." in json.dumps(parent.body)
    assert child.system.startswith("You help.")
    assert (list(child.tools), child_again.tool_results) == (["whisper"], ["psst"])
    assert parent_again.tool_results == ["It said psst."]


def test_model_and_tools_nodes_over_another_channel_with_structured_output(start, model):
    model.script(ToolCall("add", {"a": 3, "b": 4}), '{"score": 7}')
    turn = start("custom", model=model).new_session().prompt("sums")
    assert json.loads(turn.text) == [7, 4, 1]
    first, second = model.requests
    assert first.system.startswith("You judge.")
    assert (first.prompt, list(first.tools), second.tool_results) == ("Work on sums", ["add"], ["7"])


@pytest.mark.parametrize("name", ["loop", "fan-out"])
def test_a_thousand_tasks(start, name):
    assert start(name).new_session().prompt("go").text == "1000"
