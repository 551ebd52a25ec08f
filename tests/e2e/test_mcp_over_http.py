"""What the MCP client must set for itself over Streamable HTTP: versions, pages, sizes and failures."""

import json

from harness.mcp_site import BREAK_STREAM, HANG_UP, KEY
from harness.models import ToolCall


def test_the_handshake_names_a_version_that_has_one(mcp_site, agent, model):
    assert mcp_site.coder(agent, model).call("own_one").text == "called"
    assert mcp_site.received[0]["params"]["protocolVersion"] == "2025-11-25"


def test_every_page_of_tools_is_read_and_the_last_may_be_empty(mcp_site, agent, model):
    mcp_site.schemas = dict.fromkeys("abc", {"type": "object"})
    tools = mcp_site.coder(agent, model).request().tools
    assert [name for name in tools if name.startswith("own_")] == ["own_a", "own_b", "own_c"]


def test_a_list_of_over_64_pages_fails_its_server(mcp_site, agent, model):
    mcp_site.schemas = {f"tool{number}": {"type": "object"} for number in range(64)}
    assert "64 pages" in mcp_site.coder(agent, model).session.prompt("/mcp-servers").text


def test_results_may_be_empty_or_over_16_mib(mcp_site, agent, model):
    driver = mcp_site.coder(agent, model)
    mcp_site.result = {"content": []}
    assert driver.call("own_one").text == "(no output)"
    mcp_site.result = {"content": [{"type": "text", "text": "large"}], "_meta": {"padding": "x" * (16 << 20)}}
    assert driver.call("own_one").text == "large"


def test_a_failed_call_keeps_the_url_from_the_model_and_the_log(mcp_site, agent, model, cli):
    driver = mcp_site.coder(agent, model)
    mcp_site.result = HANG_UP
    told = driver.call("own_one").text
    assert "the MCP server failed" in told and "connection closed" in told
    assert KEY not in json.dumps(model.requests[-1].body) + cli("sessions", "export", driver.session.id).stdout


def test_a_call_whose_stream_cannot_be_resumed_fails_and_is_not_repeated(mcp_site, agent, model):
    driver = mcp_site.coder(agent, model)
    mcp_site.result = BREAK_STREAM
    assert "the MCP server failed" in driver.call("own_one").text
    assert [message.get("method") for message in mcp_site.received].count("tools/call") == 1


def test_a_server_whose_name_starts_with_a_digit_suits_gemini(mcp_site, agent, mock_of):
    driver = mcp_site.coder(agent, mock_of("google"), "1password")
    assert driver.batch(ToolCall("_1password_one")).results == ["called"]
