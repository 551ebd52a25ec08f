"""The TypeScript SDK and its builder. What it shares with the other SDKs is in test_conformance.py."""

import json
import re
import shutil

import pytest

from harness import ROOT, RpcError, accept, allow, rust_env
from harness.loopback import Exchange, LoopbackServer
from harness.models import ToolCall
from harness.paths import BINARY

BUILD_SECONDS = 400
AGENT = 'import { agent, Graph } from "acpkit-guest";\nexport default agent({ graph: new Graph() });\n'


@pytest.fixture
def build(cli):
    return lambda *args, **options: cli("build", *args, env=rust_env(), seconds=BUILD_SECONDS, **options)


def test_new_project_builds_passes_its_test_and_completes_a_tool_call(cli, build, agent, machine, model, workspace):
    project = workspace / "counter"
    cli("new", "counter", "--lang", "ts")
    assert "# counter" in (project / "README.md").read_text()
    assert "Building" in build(cwd=project).stderr

    model.script(ToolCall("count_words", {"text": "one two three"}), "Three.")
    turn = agent(f"{project}/counter.wasm:counter", model=model).new_session().prompt("Count.")
    assert (turn.text, turn.cards[0].status, model.requests[1].tool_results) == ("Three.", "completed", ["3 words"])

    env = machine.environment(env={"PATH": f"{BINARY.parent}:{machine.env['PATH']}"})
    machine.run(["npm", "test"], env, cwd=project, seconds=BUILD_SECONDS)
    assert "Building" not in cli("inspect", "--build", project).stderr
    (project / "agent.ts").write_text("export const changed = ;")
    assert "changed" in cli("inspect", "--build", project, status=2).stderr


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("const fine = 1;\nconst broken = (;", ["agent.ts:2:16", 'Unexpected ";"']),
        ('import "node:fs";', ["node:fs", "no Node.js modules"]),
        ('import "@langchain/langgraph";', ["@langchain/langgraph", "porting.md"]),
        ('import "./absent.ts";', ['Could not resolve "./absent.ts"']),
        ("await 1;\nexport {};", ["agent.ts:1", "Top-level await is not supported"]),
        (
            'import { Graph } from "acpkit-guest";\nexport const graph = new Graph(), count = 3;',
            ["exports no agent", "`count` is a number", "`graph` is a graph"],
        ),
        ('import { files } from "acpkit-guest";\n\nfiles.read("a");', ["runs while building", "agent.ts:3"]),
    ],
    ids=["syntax", "node-module", "langchain", "absent-file", "top-level-await", "no-agent", "host-call"],
)
def test_build_gives_the_cause_of_a_mistake(build, machine, source, expected):
    machine.write({"agent.ts": source})
    stderr = build("agent.ts", status=2).stderr
    assert [text for text in expected if text not in stderr] == [], stderr
    assert not (machine.workspace / "agent.wasm").exists()


def test_bare_imports_are_looked_for_in_path_folders(build, machine):
    machine.write({"agent.ts": 'import "words";', "lib/words.ts": "a mistake"})
    assert 'Could not resolve "words"' in build("agent.ts", status=2).stderr
    assert "lib/words.ts:1" in build("agent.ts", "-p", "lib", status=2).stderr


def test_missing_node_is_named(cli, machine):
    machine.write({"agent.ts": AGENT})
    assert "install Node.js 20" in cli("build", "agent.ts", env={"PATH": str(machine.home)}, status=2).stderr


def test_missing_npm_is_named_and_leaves_no_half_toolchain(cli, machine):
    cache = machine.use_empty_cache()
    (machine.home / "node").symlink_to(shutil.which("node", path=machine.env["PATH"]))
    machine.write({"agent.ts": AGENT})
    assert "needs npm" in cli("build", "agent.ts", env={"PATH": str(machine.home)}, status=2).stderr
    assert list((cache / "toolchains").iterdir()) == []


def test_only_an_agent_given_by_path_gets_installs_and_outside_imports(cli, machine, workspace):
    (workspace.parent / "outside.json").write_text('"from outside"')
    machine.write(
        {
            "local/package.json": '{"name": "local", "version": "1.0.0"}',
            "local/index.js": 'export default "from a package";',
            "found/package.json": '{"dependencies": {"local": "file:../local"}}',
            "found/agent.ts": 'import a from "../../outside.json";\nimport b from "local";\nthrow Error(`${a}, ${b}`);',
        }
    )
    options = {"env": rust_env(), "status": 2, "seconds": BUILD_SECONDS}
    stderr = cli("inspect", "--build", "found", **options).stderr
    assert "may import only code in its own folder" in stderr
    assert not (workspace / "found/node_modules").exists()
    assert "from outside, from a package" in cli("inspect", "--build", "./found", **options).stderr


@pytest.fixture
def runtime(component):
    return component("tests/guests/runtime-ts")


def test_promises_timers_and_web_globals(agent, runtime):
    session = agent(runtime).new_session()
    expected = {
        "order": ["now", "job", "timer", "soon", "late"],
        "sleep": True,
        "iterate": [3, 2, 1],
        "decode": [9, "é😀", "a\ufffd\ufffdé"],
        "web": ["https://example.com/a/b?x=1%202#top", False, {"a": 1}, "application/json", [2]],
        "refused": "AbortError",
    }
    assert {probe: json.loads(session.prompt(probe).text) for probe in expected} == expected
    assert session.prompt("surrogate").thoughts == "\ufffd"


def test_errors_name_the_authors_file_and_line(agent, runtime):
    client = agent(runtime)
    session = client.new_session()
    with pytest.raises(RpcError, match=r"TypeError.*\(explode\.ts:6\)"):
        session.prompt("explode")
    with pytest.raises(RpcError, match="stack"):
        session.prompt("recurse")
    with pytest.raises(RpcError, match="nothing is left to settle"):
        session.prompt("hang")
    with pytest.raises(RpcError, match=r'a node returns .* not \{"count":1\}'):
        agent(f"{runtime}:mistaken").new_session().prompt("go")
    client.close()
    assert re.search(r"at light \(explode\.ts:6\)\n.*\(explode\.ts:11\)", client.stderr)
    assert "runtime/loop.ts" not in client.stderr


def test_a_name_that_is_no_agent_is_answered_with_those_that_are(cli, runtime):
    stderr = cli("run", f"{runtime}:probes", status=2).stderr
    assert all(name in stderr for name in ("probes", "mistaken", "last"))


class Forecast(Exchange):
    def do_GET(self):
        found = self.path.startswith("/v1/forecast?latitude=59.9&longitude=10.7&")
        self.answer(200 if found else 404, b'{"current": {"temperature_2m": -3.5, "wind_speed_10m": 12}}')


@pytest.fixture
def forecasts():
    with LoopbackServer(Forecast) as server:
        yield server.host


def test_weather_example_fetches_and_parses_with_zod(agent, component, machine, model, forecasts):
    (machine.acpkit_home / "config.toml").write_text(f'private_hosts = ["{forecasts}"]\n')
    settings = machine.scratch("settings.env")
    settings.write_text(f"WEATHER_URL=http://{forecasts}\n")
    places = [("Oslo", 59.9), ("Lost", 0), ("Nowhere", 200)]
    model.script([ToolCall("weather", {"place": a, "latitude": b, "longitude": 10.7}) for a, b in places], "Cold.")
    client = agent(component("examples/ts-weather"), "--env-file", settings, model=model, permission=allow)
    assert client.new_session().prompt("Oslo?").text == "Cold."
    assert model.requests[0].tools["weather"]["parameters"]["properties"]["place"]["description"] == "Its name"
    oslo, lost, nowhere = model.requests[1].tool_results
    assert oslo == "Oslo: -3.5 °C, wind 12 km/h"
    assert "status 404" in lost
    assert "latitude" in nowhere


@pytest.fixture
def snippets(machine):
    """Writes the guide's snippets as modules of one project, and returns their names."""
    found = re.findall(r"```ts\n(.*?)```", (ROOT / "docs/typescript.md").read_text(), re.DOTALL)
    modules = {f"snippet{number}.ts": code for number, code in enumerate(found)}
    machine.write({f"guide/{name}": code for name, code in modules.items()})
    return modules


def test_agents_in_the_guide_work(build, agent, machine, model, snippets):
    for name in ("package.json", "package-lock.json"):
        shutil.copy(ROOT / "examples/ts-weather" / name, machine.workspace / "guide")
    machine.write({"guide/agent.ts": "".join(f'export * from "./{name}";\n' for name in snippets)})
    machine.write({"notes/a.md": "1\n2\n", "notes/b.md": "3\n"})
    guide = machine.scratch("guide.wasm")
    build("guide", "-o", guide)

    model.script(ToolCall("shout", {"text": "hey"}), "Done.", "Edited.")
    agent(f"{guide}:crier", model=model).new_session().prompt("Go.")
    assert model.requests[1].tool_results == ["HEY"]
    session = agent(f"{guide}:counter").new_session(machine.workspace / "notes")
    assert session.prompt("Go.").text == "3 lines of Markdown."
    turn = agent(guide, model=model, elicitation=accept(answer="MIT")).new_session().prompt("Go.")
    assert (turn.text, len(turn.params("elicitation/create"))) == ("Edited.", 1)
    assert model.requests[2].system.startswith("You edit code.")


def test_module_of_only_tools_is_a_tool_provider(build, cli, agent, machine, model, snippets):
    (name,) = (name for name, code in snippets.items() if "toolkit(" in code)
    provider = machine.scratch("tickets.wasm")
    build(f"guide/{name}", "-o", provider)
    assert b"acpkit:agent/factory" not in provider.read_bytes()
    assert json.loads(cli("inspect", "--build", provider, "--json").stdout)["capabilities"] == [
        {"http": "tickets.example.com"}
    ]
    model.script("Hello.")
    agent("coder", "--tool", provider, model=model).new_session().prompt("Hi.")
    assert model.requests[0].tools["search"]["description"] == "Searches the tickets."
