"""The examples `python-weather`, `python-modes` and `python-research`."""

import json
import shutil

import pytest

from harness import ROOT, allow
from harness.components import BUILD_SECONDS
from harness.loopback import Exchange, LoopbackServer
from harness.models import ToolCall
from harness.python_builds import python_env


def test_weather_runs_from_its_file_and_requests_only_the_model(agent, cli, model):
    file = ROOT / "examples/python-weather/agent.py"
    manifest = json.loads(cli("inspect", "--build", file, "--json", env=python_env(), seconds=BUILD_SECONDS).stdout)
    assert manifest["capabilities"] == ["model"]

    model.script(ToolCall("weather", {"city": "Oslo", "unit": "fahrenheit"}), "Sunny.")
    turn = agent(file, model=model).new_session().prompt("And in Oslo?")
    assert json.loads(model.requests[1].tool_results[0]) == {"sky": "sunny", "temperature": 68}
    assert [(card.title, card.kind, card.status) for card in turn.cards] == [
        ("Weather in `Oslo`", "fetch", "completed")
    ]
    assert turn.text == "Sunny."


def test_modes_rebuilds_its_graph_and_defaults_to_a_codex_model(agent, component, mock_of, workspace):
    codex = mock_of("codex", "gpt-5.3-codex")
    client = agent(component("examples/python-modes"), "--approve", "edits", env=codex.env, permission=allow)
    session = client.new_session()
    codex.script("Fine.", ToolCall("write_file", {"file_path": "a.txt", "content": "fixed"}), "Fixed.")
    assert session.prompt("Look.").text == "Fine."
    session.call("session/set_mode", modeId="fix").wait()
    assert session.prompt("Mend.").text == "Fixed."

    assert ["codex:gpt-5.3-codex" in card.title for card in session.permissions] == [True]
    review, fix, _ = codex.requests
    assert review.body["model"] == "gpt-5.3-codex"
    assert ("Review the code" in review.system, "write_file" in review.tools) == (True, False)
    assert ("Make the change" in fix.system, "write_file" in fix.tools) == (True, True)
    assert (workspace / "a.txt").read_text() == "fixed"


class SearchApi(Exchange):
    def do_POST(self):
        asked = json.loads(self.read_body())
        self.server.searches.append((self.headers["authorization"], asked))
        body = json.dumps({"results": [{"title": "Tides", "url": "https://example.com/", "content": "The moon."}]})
        self.answer(200, body.encode())


@pytest.fixture
def search_api():
    with LoopbackServer(SearchApi) as server:
        server.searches = []
        yield server


def test_research_searches_through_a_subagent_with_a_key_that_it_never_sees(agent, machine, model, search_api):
    host, key = search_api.host, "search-key-93b1f07c"
    project = shutil.copytree(ROOT / "examples/python-research", machine.scratch("research"))
    source = (project / "agent.py").read_text()
    assert "https://api.tavily.com" in source
    (project / "agent.py").write_text(source.replace("https://api.tavily.com", f"http://{host}"))
    built = machine.scratch("research.wasm")
    machine.cli("build", project, "-o", built, env=python_env(), seconds=BUILD_SECONDS)
    (machine.acpkit_home / "config.toml").write_text(f'private_hosts = ["{host}"]\n')
    machine.cli("login", "TAVILY_API_KEY", "--host", host, stdin=f"{key}\n")

    model.script(
        ToolCall("task", {"subagent_type": "researcher", "description": "Why tides?"}),
        ToolCall("search", {"query": "tides"}),
        "The moon, says example.com.",
        ToolCall("write_file", {"file_path": "report.md", "content": "The moon."}),
        "Written.",
    )
    assert agent(built, "--approve", "all", model=model).new_session().prompt("Tides?").text == "Written."

    lead, researcher, searched, reported, _ = model.requests
    assert lead.system.startswith("You lead a piece of research.")
    assert ("search" in lead.tools, list(researcher.tools)) == (False, ["search"])
    assert search_api.searches == [(f"Bearer {key}", {"query": "tides", "max_results": 5})]
    assert json.loads(searched.tool_results[0])[0]["excerpt"] == "The moon."
    assert reported.tool_results == ["The moon, says example.com."]
    assert (machine.workspace / "report.md").read_text() == "The moon."
    assert key not in json.dumps([request.body for request in model.requests])
