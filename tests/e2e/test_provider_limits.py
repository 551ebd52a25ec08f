"""Requests that a provider would refuse for their shape, and answers that its documentation leaves out."""

import json

import pytest

from harness.graphs import graph
from harness.models import End, Finish, HttpError, Raw, ToolCall
from harness.models.openai_chat import chunk
from harness.models.samples import IMAGE

TEXT = {"type": "string"}
EITHER = {
    "type": "object",
    "$defs": {"remote": {"properties": {"kind": {"const": "remote"}, "url": TEXT}, "required": ["url"]}},
    "properties": {"tags": {"type": "array"}},
    "oneOf": [
        {"$ref": "#/$defs/remote"},
        {"properties": {"kind": {"const": "local"}, "path": TEXT}, "required": ["path"]},
    ],
}


@pytest.mark.parametrize("provider", ["anthropic", "openai", "openai-chat"])
def test_a_schema_is_offered_with_no_choice_at_its_top_and_no_bare_array(mcp_site, agent, mock_of, provider):
    mcp_site.schemas, model = {"one": EITHER}, mock_of(provider)
    assert mcp_site.coder(agent, model).call("own_one", path="a").text == "called"
    tool = model.requests[0].tools["own_one"]
    schema = tool.get("input_schema") or tool["parameters"]
    assert "oneOf" not in schema
    assert schema["properties"] == {"kind": {}, "url": TEXT, "path": TEXT, "tags": {"type": "array", "items": {}}}
    assert json.loads(schema["description"].split(": ", 1)[1]) == {"oneOf": EITHER["oneOf"]}


@pytest.mark.parametrize(("attachments", "marked"), [([], True), ([IMAGE], False)])
def test_a_failed_call_is_marked_for_anthropic_unless_it_has_an_image(mcp_site, agent, mock_of, attachments, marked):
    model = mock_of("anthropic")
    mcp_site.result = {"content": [{"type": "text", "text": "No such button."}, *attachments], "isError": True}
    assert not mcp_site.coder(agent, model).call("own_one").ok
    [result] = model.requests[-1].body["messages"][-1]["content"]
    assert (result["is_error"], len(result["content"])) == (marked, 1 + len(attachments))


def test_two_model_nodes_may_run_in_a_row(graphs, each_model):
    each_model.script("A draft.", ToolCall("own"), "Done.")
    nodes = {name: {"kind": "model"} for name in "abc"} | {"tools": {"kind": "tools"}}
    session = graphs.open(graph(nodes, "^ a b tools c", tools={"own": ["text", "x"]}), model=each_model)
    assert session.prompt("Go.").text.endswith("Done.")
    assert each_model.requests[-1].kinds == ["user", "assistant", "call", "result"]


def test_content_may_come_as_a_list_of_parts(agent, model):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    model.script(
        [Raw(chunk({"content": [thinking]})), Raw(chunk({"content": [{"type": "text", "text": "Hel"}]})), "lo"]
    )
    turn = agent("coder", model=model).new_session().prompt("Hello.")
    assert (turn.updates("agent_thought_chunk")[0]["content"]["text"], turn.text) == ("Hm.", "Hello")


@pytest.mark.parametrize("reason", ["error", "aborted", "insufficient_system_resource"])
def test_a_reply_that_the_server_gave_up_on_is_not_taken_as_whole(agent, model, reason):
    model.script(["Half of", Finish(reason)])
    assert f"cut short: {reason}" in agent("coder", model=model).new_session().start("Hello.").error.message


def limited(wait):
    message = f"Rate limit reached on tokens per min. Please try again in {wait}. Visit the dashboard."
    return Raw({"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded", "message": message}}})


@pytest.mark.parametrize(
    ("failure", "wait"),
    [(limited("0.104s"), "0.1"), (limited("20ms"), "0.0"), (HttpError(520, headers={"retry-after": "0"}), "0.0")],
)
def test_a_retry_comes_after_the_wait_that_was_asked_for(agent, mock_of, failure, wait):
    model = mock_of("openai")
    model.script(failure, "Fine.")
    turn = agent("coder", model=model).new_session().prompt("Hello.")
    assert (turn.text, [card.title.split(" (")[0] for card in turn.cards]) == (
        "Fine.",
        [f"Retrying the model in {wait} s"],
    )


def test_a_long_wait_in_words_fails_at_once(agent, mock_of):
    model = mock_of("openai")
    model.script(limited("6m0s"))
    assert "a wait of 6 minutes" in agent("coder", model=model).new_session().start("Hello.").error.message


def test_a_proxy_that_refuses_the_size_of_a_request_leads_to_a_summary(agent, model):
    model.script("A long answer. " * 500, HttpError(413, body=b"<h1>413 Request Entity Too Large</h1>"))
    model.always(lambda request: "Short." if request.tools else "They said hello.")
    session = agent("coder", model=model).new_session()
    session.prompt("Hello.")
    assert session.prompt("And now?").text == "Short."


def test_a_page_in_place_of_a_stream_is_named_but_a_mislabelled_stream_is_read(agent, model):
    model.content_type = "text/html"
    session = agent("coder", model=model).new_session()
    model.script(HttpError(200, headers={"content-type": "text/html"}, body=b"<html>\n\nSign in\n\n</html>\n"))
    assert "`text/html`, not a stream of events; check OPENAI_BASE_URL" in session.start("Hello.").error.message
    model.script(End(), "Hi.")
    assert session.prompt("Hello.").text == "Hi."
