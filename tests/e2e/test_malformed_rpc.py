"""Malformed JSON-RPC gets an error, or is passed over, and the connection lives."""

import json

import pytest

from harness import hold


@pytest.fixture
def client(agent):
    return agent("survey", permission=hold)


@pytest.mark.parametrize(
    ("line", "code"),
    [
        pytest.param(b"hello", -32700, id="not JSON"),
        pytest.param(b'{"jsonrpc":"2.0","id":90,"method":', -32700, id="cut short"),
        pytest.param(b'{"jsonrpc":"2.0","method":"a"}{"jsonrpc":"2.0","method":"b"}', -32700, id="two on a line"),
        pytest.param(b'{"jsonrpc":"2.0","id":90,"method":"caf\xe9"}', -32700, id="not UTF-8"),
        pytest.param(b"\0\0\0", -32700, id="zero bytes"),
        pytest.param(b"[" * 100_000, -32700, id="deeply nested"),
        pytest.param(b"42", -32600, id="a number"),
        pytest.param(b"{}", -32600, id="an empty object"),
        pytest.param(b"[]", -32600, id="an empty batch"),
        pytest.param(b'[{"jsonrpc":"2.0","id":90,"method":"session/list","params":{}}]', -32600, id="a batch"),
        pytest.param(b'{"id":90,"method":"session/list","params":{}}', -32600, id="no version"),
        pytest.param(b'{"jsonrpc":"1.0","id":90,"method":"session/list","params":{}}', -32600, id="old version"),
        pytest.param(b'{"jsonrpc":"2.0","id":90,"method":7}', -32600, id="a number as method"),
        pytest.param(b'{"jsonrpc":"2.0","id":{},"method":"session/list","params":{}}', -32600, id="an object as id"),
    ],
)
def test_a_malformed_line_gets_one_error(client, line, code):
    client.write_raw(line + b"\n")
    client.wait_for(lambda: client.stray_errors)
    assert client.new_session().id
    assert [error.code for error in client.stray_errors] == [code]


@pytest.mark.parametrize("size", [1 << 20, 65 << 20])
def test_a_long_malformed_line_gets_a_short_error(client, size):
    client.write_raw(b"x" * size + b"\n")
    assert client.new_session().id
    [error] = client.stray_errors
    assert len(str(error)) < 2000


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(b"", id="blank"),
        pytest.param(b" \t\r", id="spaces"),
        pytest.param(b'{"jsonrpc":"2.0","id":null,"error":{"code":-32602,"message":"no"}}', id="error with null id"),
        pytest.param(b'{"jsonrpc":"2.0","id":"never-asked","result":{}}', id="unasked response"),
        pytest.param(b'{"jsonrpc":"2.0","method":"_custom/note","params":{}}', id="unknown notification"),
        pytest.param(b'{"jsonrpc":"2.0","method":"session/cancel","params":{"sessionId":7}}', id="bad notification"),
        pytest.param(b'{"jsonrpc":"2.0","method":"session/cancel"}', id="no params"),
        pytest.param(b'{"jsonrpc":"2.0","method":"$/cancel_request","params":{"requestId":99}}', id="stray cancel"),
    ],
)
def test_what_asks_for_no_answer_gets_none(client, line):
    client.write_raw(line + b"\n")
    assert client.new_session().id
    assert client.stray_errors == []


@pytest.mark.parametrize("envelope", [{"type": "request"}, {"id": "a string"}, {"id": 0}, {"id": -1}, {"id": 2**53}])
def test_unusual_envelopes_are_answered(client, envelope):
    assert client.call("session/list", {"_meta": {"x": 1}, "unknown": 1}, **envelope).result == {"sessions": []}


def test_text_that_javascript_cut_inside_a_character_is_answered(cli):
    params = {"protocolVersion": 1, "clientInfo": {"name": "cut \ud83d", "version": "1"}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params})
    assert "result" in json.loads(cli("run", "coder", stdin=request).stdout)


def test_a_message_may_come_in_pieces_and_end_in_crlf(client):
    for piece in (b'{"jsonrpc":"2.0","id":90,"met', b'hod":"_caf\xc3', b'\xa9","params":{}}\r', b"\n"):
        client.write_raw(piece)
    [error] = client.wait_for(lambda: client.stray_errors)
    assert (error.code, "café" in error.message) == (-32601, True)


@pytest.mark.parametrize("method", ["nonsense", "_custom/method", "fs/read_text_file", "session/cancel"])
def test_an_unknown_method_is_not_found(client, method):
    assert client.call(method).error.code == -32601


def test_bad_parameters_are_named(client, workspace):
    (workspace / "file").touch()
    session = client.new_session()
    cases = [
        ("session/new", {"mcpServers": []}, "cwd"),
        ("session/new", {"cwd": "relative", "mcpServers": []}, "absolute"),
        ("session/new", {"cwd": str(workspace / "absent"), "mcpServers": []}, "absent"),
        ("session/new", {"cwd": str(workspace / "file"), "mcpServers": []}, "file"),
        ("session/new", {"cwd": str(workspace), "mcpServers": [{"name": "odd"}]}, "odd"),
        ("session/load", {"cwd": str(workspace), "mcpServers": []}, "sessionId"),
        ("session/prompt", {"prompt": []}, "sessionId"),
        ("session/prompt", {"sessionId": session.id}, "prompt"),
        ("session/prompt", {"sessionId": session.id, "prompt": "text"}, ""),
        ("session/prompt", {"sessionId": session.id, "prompt": [{"type": "text"}]}, ""),
        ("session/prompt", {"sessionId": session.id, "prompt": [{"type": "hologram"}]}, ""),
        ("session/prompt", {"sessionId": session.id, "prompt": [{"type": "text", "text": " "}]}, "empty"),
        ("session/prompt", [], "sessionId"),
    ]
    for method, params, named in cases:
        error = client.call(method, params).error
        assert (error.code, named in error.message) == (-32602, True), (params, error)


def test_a_bad_initialize_can_be_followed_by_a_good_one(agent):
    client = agent("survey", initialize=False)
    assert client.call("initialize", {"protocolVersion": "1"}).error.code == -32602
    assert client.initialize()["protocolVersion"] == 1


@pytest.mark.parametrize("session_id", ["unknown", "", "../../x", 'a"b\n'])
def test_a_prompt_for_an_unknown_session_is_an_error(client, session_id):
    call = client.call("session/prompt", {"sessionId": session_id, "prompt": [{"type": "text", "text": "x"}]})
    assert call.error.code in (-32002, -32602)


@pytest.mark.parametrize(
    "answer",
    [
        lambda request: request.fail(-32603, "broken"),
        lambda request: request.answer(None),
        lambda request: request.answer({"outcome": "yes"}),
        lambda request: request.answer({"outcome": {"outcome": "selected", "optionId": "never offered"}}),
    ],
    ids=["error", "null", "wrong shape", "unknown option"],
)
def test_a_malformed_answer_to_a_permission_request_is_a_denial(client, workspace, answer):
    client.on_permission(answer)
    turn = client.new_session().prompt("anything")
    assert "not saved" in turn.text
    assert list(workspace.iterdir()) == []


def test_garbage_during_a_turn_does_not_disturb_it(client, workspace):
    turn = client.new_session().start("anything")
    [request] = client.held()
    client.write_raw(b'\xff\n{"jsonrpc":"2.0","id":null,"error":{"code":-32602,"message":"no"}}\n{{{\n')
    request.choose("allow_once")
    assert turn.stop_reason == "end_turn"
    assert (workspace / "survey-report.md").exists()
