"""Making and building Python projects, and what an author is told when that fails."""

import sys

import pytest

from harness.components import BUILD_SECONDS
from harness.models import ToolCall
from harness.paths import BINARY
from harness.python_builds import python_env

AGENT = "from acpkit_guest import create_agent\nagent = create_agent()\n"
# With no Python on the path, nothing can be built.
NO_PYTHON = {"PATH": "/nonexistent"}


@pytest.fixture
def refusal(cli, machine):
    """`refusal(FILES, TARGET)` is what `acpkit run` says of a project that does not build."""

    def run(files, target="./agent.py", **env):
        machine.write(files)
        output = cli("run", target, env=python_env() | env, status=2, seconds=BUILD_SECONDS)
        assert output.stdout == ""
        return output.stderr

    return run


def test_new_project_builds_runs_and_passes_its_own_test(agent, cli, machine, model, workspace):
    # As for a user, the SDK is the one that the binary carries.
    env, project = python_env() | {"ACPKIT_SDK": None}, workspace / "word-counter"
    cli("new", "word-counter", "--lang", "python")
    assert "word-counter" in (project / "README.md").read_text()
    assert "Building word-counter" in cli("build", env=env, cwd=project, seconds=BUILD_SECONDS).stderr

    for target in ("./word-counter/word-counter.wasm", "./word-counter"):
        model.script(ToolCall("count_words", {"text": "one two three"}), "Three.")
        turn = agent(target, model=model, cwd=workspace, env=NO_PYTHON).new_session().prompt("Count.")
        assert (turn.text, turn.cards[0].status, model.requests[-1].tool_results) == ("Three.", "completed", ["3"])

    own_test = machine.environment(env=env | {"ACPKIT_BIN": str(BINARY)})
    assert "1 passed" in machine.run([sys.executable, "-m", "pytest"], own_test, cwd=project).stdout

    (project / "notes.py").write_text("Nothing imports this.")
    cli("inspect", "--build", project, env=NO_PYTHON)
    (project / "agent.py").write_text(AGENT)
    assert "install Python 3.11" in cli("inspect", "--build", project, env=NO_PYTHON, status=2).stderr


def test_a_module_of_tools_is_a_provider(agent, cli, machine, model):
    source = '''
        # /// script
        # dependencies = ["acpkit-guest", "idna"]
        # ///
        import idna
        from acpkit_guest import tool

        @tool
        def punycode(name: str) -> str:
            """Encodes a domain's name."""
            return idna.encode(name).decode()
    '''
    machine.write({"names.py": source.replace("\n        ", "\n")})
    cli("build", "names.py", env=python_env(), seconds=BUILD_SECONDS)
    provider = machine.workspace / "names.wasm"
    assert "--tool" in cli("run", provider, status=2).stderr

    model.script(ToolCall("punycode", {"name": "bücher.example"}), "Done.")
    agent("coder", "--tool", provider, "--approve", "all", model=model).new_session().prompt("Encode.")
    assert model.requests[1].tool_results == ["xn--bcher-kva.example"]


FROZEN = """\
import os, time
from datetime import datetime
STARTED = time.time()
def today():
    return datetime.now()
DAY = today()
LEVEL = os.getenv("LEVEL")
KEY = os.environ["KEY"]
"""


@pytest.mark.parametrize(
    ("files", "said"),
    [
        pytest.param(
            {"agent.py": f"{AGENT}import helper\n", "helper.py": "x = 1\ndef broken(:\n"},
            ['File "helper.py", line 2', "def broken(:", "SyntaxError"],
            id="syntax error",
        ),
        pytest.param(
            {"agent.py": "from acpkit_guest import StateGraph\nprint('hello')\nlimit = 3\ngraph = StateGraph()\n"},
            ["hello", "defines no agent", "`limit` (int)", "`graph` (a StateGraph: call its `compile()`)"],
            id="no agent",
        ),
        pytest.param(
            {"agent.py": "from acpkit_guest import create_deep_agent\ncreate_deep_agent(name='a', interupt_on={})\n"},
            ['File "agent.py", line 2', "an agent has no option `interupt_on`", "interrupt_on"],
            id="misspelt option",
        ),
        pytest.param(
            {"agent.py": FROZEN},
            [
                f"agent.py, line {it}"
                for it in ("3 reads the clock", "5 reads the clock", "7 reads the e", "8 reads the e")
            ],
            id="clock and environment",
        ),
        pytest.param(
            {"agent.py": "from langchain.agents import create_agent\n"},
            ['File "agent.py", line 1', "`langchain` cannot run in a component", "docs/porting.md"],
            id="real LangChain",
        ),
    ],
)
def test_a_module_that_cannot_be_an_agent_is_explained(refusal, workspace, files, said):
    stderr = refusal(files)
    assert [part for part in said if part not in stderr] == []
    assert "backtrace" not in stderr
    assert sorted(path.name for path in workspace.iterdir()) == sorted(files)


def test_module_level_code_reaches_neither_the_project_nor_the_host(refusal, workspace):
    source = """\
from pathlib import Path
from acpkit_guest import session
here = Path(__file__).parent
print(sorted(path.name for path in here.iterdir() if path.is_file()))
(here / "left.txt").write_text("x")
session.say("hello")
"""
    stderr = refusal({"agent.py": source, ".env": "KEY=hush", "unrelated.py": ""})
    assert "['agent.py']" in stderr
    assert 'File "agent.py", line 6' in stderr
    assert "runs at build time, with no host" in stderr
    assert not (workspace / "left.txt").exists()


@pytest.mark.parametrize(
    ("requirement", "said"),
    [
        ("pydantic>=2", "`pydantic` needs native code, which cannot run in a component. Use dataclasses or TypedDicts"),
        ("markupsafe", "`MarkupSafe` needs native code"),
        ("pydantic_ai[openai]", "docs/porting.md"),
        ("langgraph==1.0", "docs/porting.md"),
        ("absent-package", "No matching distribution found for absent-package"),
        ("-e .", "`-e .` is not a package's name"),
        ("./vendored", "For local code, use --path"),
    ],
)
def test_a_dependency_that_cannot_be_bundled_is_named(refusal, requirement, said):
    assert said in refusal({"agent.py": AGENT, "requirements.txt": requirement})


@pytest.mark.parametrize(
    ("files", "target", "said"),
    [
        ({"pyproject.toml": "", "main.py": AGENT}, ".", "it has main.py"),
        ({"pyproject.toml": "[project", "agent.py": AGENT}, ".", "pyproject.toml: Expected ']'"),
        ({"pyproject.toml": "tool.acpkit.module = 'a.b'"}, ".", "has none of a/b.py, a/b/__init__.py"),
        ({"queue.py": AGENT}, "queue.py", "cannot be imported as `queue`: rename it"),
    ],
)
def test_a_project_with_no_usable_module_is_explained(refusal, files, target, said):
    assert said in refusal(files, target)


def test_nothing_is_installed_for_a_name_found_in_the_working_directory(refusal):
    files = {"agent.py": AGENT, "requirements.txt": "absent-package"}
    found, named = refusal(files, "agent"), refusal(files, "./agent.py")
    assert ("Installing" in found, "give its path" in found) == (False, True)
    assert "Installing absent-package" in named


def test_a_componentizer_that_cannot_be_fetched_says_how_to_install_it(refusal, machine):
    cache = machine.use_empty_cache()
    stderr = refusal({"agent.py": AGENT}, PIP_FIND_LINKS=str(machine.home))
    assert "To install it yourself: pip install --target" in stderr
    assert "componentize-py==0.25.1" in stderr
    assert list((cache / "toolchains").iterdir()) == []
