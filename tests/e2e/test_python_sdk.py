"""Python's own idioms inside a component, and the snippets in the guides. test_conformance.py covers the host calls."""

import json
import re
import shutil

import pytest

from harness import ROOT
from harness.components import BUILD_SECONDS
from harness.machine import Machine
from harness.models import ToolCall
from harness.python_builds import python_env

SNIPPETS = {
    f"{page}_{number}": snippet
    for page in ("python", "porting")
    for number, snippet in enumerate(
        re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S), 1
    )
}
# One component holds them all, so one snippet's secret must not be asked of the others.
WITH_SNIPPET = """
import {0} as _snippet
{0} = getattr(_snippet, "agent", None) or _snippet.graph
{0} = _replace({0}, secrets=()) if isinstance({0}, Agent) else {0}
"""


@pytest.fixture(scope="module")
def project(run_folder, compile_cache, tmp_path_factory):
    """A folder for `-p`, already built. It is shared, since the cache of builds goes by path."""
    folder = run_folder / "idioms-python"
    staged = shutil.copytree(ROOT / "tests/guests/idioms-python", tmp_path_factory.mktemp("idioms") / "project")
    for name, snippet in SNIPPETS.items():
        (staged / f"{name}.py").write_text(snippet)
    demo = staged / "app/agents/demo.py"
    source, last = demo.read_text().split("\ntyped = ")
    snippets = "".join(map(WITH_SNIPPET.format, SNIPPETS))
    demo.write_text(f"{source}\nfrom dataclasses import replace as _replace\n{snippets}\ntyped = {last}")
    try:
        staged.rename(folder)
    except OSError:
        assert folder.is_dir()
    builder = Machine(tmp_path_factory.mktemp("builder"), compile_cache)
    builder.cli("inspect", "--build", "app.agents.demo", "-p", folder, env=python_env(), seconds=BUILD_SECONDS)
    return folder


@pytest.fixture
def start(agent, project):
    return lambda name, *flags, **options: agent(f"app.agents.demo{name}", "-p", project, *flags, **options)


@pytest.fixture
def session(start):
    return start(":graph").new_session()


def report(turn):
    return json.loads(turn.chunks()[-1])


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("coroutines", [["quick", "slow", "timeout"], 3]),
        ("own_loop", ["ran"]),
        ("late_imports", [["a", "b"], "ascii", 3]),
        ("assets", ["From an asset.\n", "From an asset.\n", 1970]),
        ("unlisted_host", ["denied"]),
        ("stray_secrets", ["invalid"] * 5),
    ],
)
def test_ordinary_python_works(session, node, expected):
    assert report(session.prompt(node)) == expected


def test_chance_and_the_clock_differ_between_turns_and_sessions(session):
    turns = [session.prompt("chance"), session.prompt("chance"), session.client.new_session().prompt("chance")]
    for values in zip(*map(report, turns), strict=True):
        assert len(set(values)) == 3


def test_chance_and_the_clock_replay_after_an_interrupt_and_a_restart(session, start):
    before = json.loads(session.prompt("replay").chunks()[0])
    session.client.close()
    assert report(start(":graph").resume_session(session.id).prompt("yes")) == before


def test_unwritten_keys_are_absent_and_values_come_back_as_their_types(session):
    assert report(session.prompt("count")) == [False, 0, []]
    assert report(session.prompt("count")) == [True, 1, ["Point(x=1, y=2)"]]


def test_a_node_may_return_the_state_that_it_changed(session):
    session.prompt("whole_state")
    assert report(session.prompt("count"))[1] == 7
    assert report(session.prompt("history"))[0] == 3


def test_messages_are_written_in_any_form_and_read_as_a_sequence(session):
    session.prompt("message_forms")
    everything = ["message_forms", "a", "b", "c", "history", "+"]
    assert report(session.prompt("history")) == [5, ["c", "history"], ["history"], everything]


def test_a_list_can_be_put_before_the_messages(start, model):
    model.script("Yes.")
    assert start(":graph", model=model).new_session().prompt("with_system").text == "Yes."
    assert (model.requests[0].system, model.requests[0].prompt) == ("Be terse.", "with_system")


def test_dataclass_state_and_sends_under_a_dotted_name(start):
    turn = start(":group.basket").new_session().prompt("go")
    assert report(turn) == ["Basket(items=['first', '3 HumanMessage'], limit=3)"]


def test_an_exception_shows_the_authors_files_and_lines(session, project):
    line = (project / "app/shapes.py").read_text().splitlines().index('    return {}["missing"]') + 1
    assert f"KeyError: 'missing' (app/shapes.py, line {line})" in str(session.start("crash").error)
    assert report(session.prompt("own_loop")) == ["ran"]
    session.client.close()
    log = session.client.stderr
    for part in ("logged: about to fail", 'File "app/agents/demo.py"', "in crash", 'return {}["missing"]'):
        assert part in log
    assert "acpkit_guest" not in log


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("wrong_result", "must return a dict, a Command or None, not a str"),
        ("unwritable", "cannot be written as JSON"),
        ("open_file", "no file system: use `acpkit_guest.files`"),
        ("environment", "no environment: declare a `Setting`"),
        ("own_socket", "no sockets: use `acpkit_guest.http`"),
        ("unknown_option", "no option `data`; it has params, headers, content, json"),
    ],
)
def test_a_mistake_names_the_node_and_the_cause(session, node, cause):
    error = str(session.start(node).error)
    assert node in error
    assert cause in error


def test_a_bare_module_is_its_last_agent_whose_tools_get_typed_arguments(start, model):
    arguments = {"at": {"x": 1}, "labels": [{"text": "a", "colour": "red"}], "size": [2, 0.5], "on": "2020-02-03"}
    calls = [ToolCall("place", arguments | {"tree": {"children": [{}]}}), ToolCall("place", arguments | {"weight": 0})]
    model.script([*calls, ToolCall("broken")], "Done.")
    assert start("", model=model).new_session().prompt("go").text == "Done."

    placed, too_light, broken = model.requests[1].tool_results
    assert placed == (
        "(Point(x=1, y=0), [{'text': 'a', 'colour': <Colour.RED: 'red'>}], (2, 0.5), datetime.date(2020, 2, 3), "
        "'top', 1, Tree(children=[Tree(children=[])]))"
    )
    assert "weight" in too_light
    assert "KeyError: 'missing' (app/shapes.py, line" in broken
    assert [request.system for request in model.requests] == ["There are 1 messages.", "There are 5 messages."]

    tool = model.requests[0].tools["place"]
    fields = tool["parameters"]["properties"]
    assert (tool["description"], tool["parameters"]["required"]) == ("Places a thing.", ["at", "labels", "size"])
    assert fields["at"] == {
        "type": "object",
        "description": "A place.",
        "properties": {
            "x": {"type": "integer", "description": "From the left, in metres."},
            "y": {"type": "integer", "default": 0},
        },
        "required": ["x"],
    }
    assert (fields["labels"]["description"], fields["labels"]["items"]["required"]) == ("What to write.", ["text"])
    assert fields["layer"] == {"type": "string", "enum": ["top", "bottom"], "default": "top"}
    assert fields["weight"] == {"type": "integer", "description": "In grams.", "minimum": 1, "default": 1}


def test_an_attribute_that_is_not_an_agent_is_refused_with_those_that_are(cli, project):
    stderr = cli("run", "app.agents.demo:NOTE", "-p", project, status=2).stderr
    assert all(name in stderr for name in ("`NOTE`", "`graph`", "`group.basket`"))


def test_every_snippet_makes_a_graph_that_the_host_accepts(cli, project):
    agents = json.loads(cli("inspect", "--build", "app.agents.demo", "-p", project, "--json").stdout)["agents"]
    assert {agent["name"] for agent in agents if agent["graphs"]} >= SNIPPETS.keys()


@pytest.mark.parametrize(
    ("snippet", "prompt", "replies", "shown", "told"),
    [
        ("python_1", "go", [ToolCall("count_words", {"text": "a b"}), "Two."], "Two.", "2"),
        ("python_3", "a bcd", [], "[1, 3], and the longest so far has 3 letters.", None),
        ("python_4", "go", ['{"title": "Sums"}', "Four."], "Four.", None),
        ("python_5", "go", [ToolCall("read_file", {"file_path": "list.txt"}), "Read."], "Read.", "pear"),
        ("python_6", "/greet you", [], "Hello, you.", None),
        ("porting_1", "go", [ToolCall("multiply", {"a": 6, "b": 7}), "Done."], "Done.", "42"),
        ("porting_3", "go", ['{"text": "Save.", "risk": 2}'], "Save. (risk 2)", None),
    ],
)
def test_snippets_do_what_the_guides_say(start, model, machine, snippet, prompt, replies, shown, told):
    machine.write({"list.txt": "pear\napple\n"})
    model.script(*replies)
    assert start(f":{snippet}", model=model).new_session().prompt(prompt).text == shown
    assert told is None or told in model.requests[-1].tool_results[0]
