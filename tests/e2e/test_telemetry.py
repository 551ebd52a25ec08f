"""OpenTelemetry spans, and the log on stderr."""

import contextlib
import json
import signal

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from harness import allow, reject
from harness.collector import Collector
from harness.graphs import graph, node, single, subgraph
from harness.models import HttpError, Reasoning, Stall, ToolCall, Usage
from harness.puppet import rule

CONTENT = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}
PRIVATE = "marmalade"


@pytest.fixture
def collector():
    with contextlib.closing(Collector()) as server:
        yield server


@pytest.fixture
def traced(cli, model, collector):
    """Runs one turn of `coder` with these replies, and returns its output."""

    def run(*replies, env=None, flags=(), status=0):
        model.script(*replies)
        variables = collector.env | (env or {})
        return cli("prompt", "coder", f"Find {PRIVATE}.", "--json", *flags, model=model, env=variables, status=status)

    return run


@pytest.fixture
def private_turn(traced, machine, model):
    """A turn with the private word in every place that holds text, and with the key in a file."""
    machine.write({f"{PRIVATE}.txt": f"Buy {PRIVATE} with {model.key}."})
    calls = [ToolCall("read_file", {"file_path": f"{PRIVATE}.{ending}"}, id=ending) for ending in ("txt", "gone")]
    return lambda env: traced([Reasoning(f"{PRIVATE}?"), *calls], f"It is {PRIVATE}.", env=env)


def test_a_turn_is_a_trace_of_nodes_models_and_tools(traced, collector, model):
    first = [ToolCall("ls", {"path": "."}, id="call_ls"), Usage(120, 7, cache_read=64)]
    session = json.loads(traced(first, "Done.").stdout)["session"]

    [turn] = collector.roots
    chat = f"chat {model.model}"
    assert turn.outline() == [
        "invoke_agent coder",
        *("  node model", f"    {chat}"),
        *("  node tools", "    execute_tool ls"),
        *("  node model", f"    {chat}"),
    ]
    assert turn.resource["service.name"] == "acpkit"
    assert turn.attributes == {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "coder",
        "gen_ai.agent.id": "coder",
        "gen_ai.conversation.id": session,
        "user.id": "local",
        "acpkit.stop": "done",
    }
    request = collector.named("chat")[0]
    assert request.message.kind == Span.SPAN_KIND_CLIENT
    assert request.attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": model.model,
        "gen_ai.usage.input_tokens": 120,
        "gen_ai.usage.output_tokens": 7,
        "gen_ai.usage.cache_read.input_tokens": 64,
        "gen_ai.usage.cache_creation.input_tokens": 0,
    }
    assert collector.named("execute_tool")[0].attributes == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "ls",
        "gen_ai.tool.call.id": "call_ls",
    }
    for span in collector.spans:
        assert span.error is None
        for child in span.children:
            assert span.message.start_time_unix_nano <= child.message.start_time_unix_nano
            assert child.message.end_time_unix_nano <= span.message.end_time_unix_nano


def test_providers_have_the_conventions_names(cli, each_model, collector):
    each_model.script("Hello.")
    cli("prompt", "coder", "Hi.", model=each_model, env=collector.env)
    [request] = collector.named("chat")
    known = {name.value for name in gen_ai_attributes.GenAiProviderNameValues}
    assert request.attributes["gen_ai.provider.name"] in known | {"ollama"}
    assert request.attributes["gen_ai.usage.input_tokens"] == 100
    assert each_model.key.encode() not in collector.everything


def test_a_guests_own_calls_and_subgraphs_nest_under_their_nodes(graphs, machine, model, collector):
    machine.write({"in": "text"})
    model.script("Hello.")
    inner = graph(
        {"deep": node(["complete", "Hi."], ["tool", "mine", {}])}, "^ deep", tools={"mine": ["read_file", "in"]}
    )
    session = graphs.open(graph({"outer": subgraph(inner)}, "^ outer"), model=model, env=collector.env)
    session.prompt("go")
    session.client.close()
    [turn] = collector.roots
    assert turn.outline()[-5:] == [
        "  node outer",
        "    node deep",
        f"      chat {model.model}",
        "      execute_tool mine",
        "        execute_tool read_file",
    ]


def test_a_subagent_nests_under_its_call(traced, collector, model):
    traced(ToolCall("task", {"description": "Look.", "subagent_type": "general-purpose"}), "Seen.", "Done.")
    [task] = collector.named("execute_tool")
    assert task.outline() == ["execute_tool task", "  node model", f"    chat {model.model}"]


def test_turns_that_overlap_keep_their_own_traces(agent, model, collector):
    client, stalls = agent("coder", model=model, env=collector.env), [Stall(), Stall()]
    turns, sessions = [], [client.new_session(), client.new_session()]
    for tokens, (session, stall) in enumerate(zip(sessions, stalls, strict=True)):
        model.script([stall, "Done.", Usage(100, tokens + 1)])
        turns.append(session.start("go"))
        stall.wait_until_reached()
    for stall, turn in zip(stalls, turns, strict=True):
        stall.release()
        turn.wait()
    client.close()
    assert {
        turn.attributes["gen_ai.conversation.id"]: turn.children[0].children[0].attributes["gen_ai.usage.output_tokens"]
        for turn in collector.roots
    } == {sessions[0].id: 1, sessions[1].id: 2}
    assert len({turn.message.trace_id for turn in collector.roots}) == 2


@pytest.mark.parametrize(
    ("call", "answer", "error"),
    [
        (ToolCall("write_file", {"file_path": "a", "content": "x"}), allow, None),
        (ToolCall("write_file", {"file_path": "a", "content": "x"}), reject, "denied"),
        (ToolCall("read_file", {"file_path": "../outside"}), allow, "denied"),
        (ToolCall("read_file", {"file_path": "missing"}), allow, "failed"),
        (ToolCall("read_file", "{not json"), allow, "failed"),
    ],
)
def test_a_tools_failure_marks_its_span_alone(tool_user, collector, call, answer, error):
    use = tool_user(permission=answer, env=collector.env)
    use.each(call)
    use.session.client.close()
    [span] = collector.named("execute_tool")
    assert span.error == error
    assert [other.name for other in collector.spans if other.error] == [span.name] * bool(error)


def test_each_attempt_at_a_request_has_a_span(traced, collector, model):
    traced(model.rate_limited(0), "Done.")
    assert [span.error for span in collector.named("chat")] == ["failed", None]
    assert collector.roots[0].error is None


def test_a_failed_turn_is_marked_without_its_message(traced, collector):
    traced(HttpError(400, f"Cannot parse {PRIVATE}."), status=1)
    assert [span.error for span in collector.spans] == ["failed"] * 3
    assert collector.roots[0].attributes["acpkit.stop"] == "failed"
    assert PRIVATE.encode() not in collector.everything


@pytest.mark.parametrize(
    ("description", "stop", "error"),
    [
        (single(["ask", "Why?"]), "waiting", None),
        (graph({"a": node()}, "^ a a", step_limit=2), "exhausted", "exhausted"),
    ],
)
def test_a_turn_says_how_it_stopped(graphs, collector, description, stop, error):
    session = graphs.open(description, env=collector.env)
    session.prompt("go")
    session.client.close()
    [turn] = collector.roots
    assert (turn.attributes["acpkit.stop"], turn.error) == (stop, error)


@pytest.mark.parametrize("cancel", [True, False])
def test_a_cancel_or_a_signal_ends_the_open_spans(agent, model, collector, cancel):
    model.script(stall := Stall())
    client = agent("coder", model=model, env=collector.env)
    session = client.new_session()
    running = session.start("go")
    stall.wait_until_reached()
    if cancel:
        session.cancel()
        running.wait()
    client.kill(signal.SIGTERM)
    [turn] = collector.roots
    assert turn.outline() == ["invoke_agent coder", "  node model", f"    chat {model.model}"]
    assert (turn.attributes.get("acpkit.stop"), turn.error) == ("cancelled", None)


@pytest.mark.parametrize("log", [None, "trace"])
def test_spans_and_logs_hold_no_text_and_no_key(private_turn, collector, model, log):
    output = private_turn({"ACPKIT_LOG": log, "ACPKIT_LOG_FORMAT": "json"})
    assert len(collector.named("execute_tool")) == 2
    logged = "".join(line for line in output.stderr.splitlines() if line.startswith("{"))
    assert logged or not log
    for secret in (PRIVATE, model.key):
        assert secret.encode() not in collector.everything
        assert secret not in logged


def test_text_is_exported_on_request_but_never_a_key(private_turn, collector, model):
    output = private_turn(CONTENT | {"ACPKIT_LOG": "trace", "ACPKIT_LOG_FORMAT": "json"})
    first, second = (
        {name: json.loads(value) for name, value in span.attributes.items() if "messages" in name or "system" in name}
        for span in collector.named("chat")
    )
    assert first["gen_ai.system_instructions"] == [{"type": "text", "content": model.requests[0].system}]
    assert first["gen_ai.input.messages"] == [
        {"role": "user", "parts": [{"type": "text", "content": f"Find {PRIVATE}."}]}
    ]
    [reply] = first["gen_ai.output.messages"]
    call = {"type": "tool_call", "id": "txt", "name": "read_file", "arguments": {"file_path": f"{PRIVATE}.txt"}}
    assert reply["parts"][:2] == [{"type": "reasoning", "content": f"{PRIVATE}?"}, call]
    assert [message["role"] for message in second["gen_ai.input.messages"]] == ["user", "assistant", "tool", "tool"]
    [read] = [span.attributes for span in collector.named("execute_tool") if not span.error]
    assert json.loads(read["gen_ai.tool.call.arguments"]) == call["arguments"]
    assert f"Buy {PRIVATE}" in read["gen_ai.tool.call.result"]

    assert model.key.encode() not in collector.everything
    assert not [line for line in output.stderr.splitlines() if line.startswith("{") and PRIVATE in line]
    used = {name for span in collector.spans for name in span.attributes if name.startswith("gen_ai.")}
    assert used <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}


@pytest.mark.parametrize(
    ("env", "exported"),
    [
        ({"OTEL_SDK_DISABLED": "true"}, False),
        ({"OTEL_SDK_DISABLED": "false"}, True),
        ({"OTEL_TRACES_EXPORTER": "none"}, False),
        ({"OTEL_TRACES_SAMPLER": "always_off"}, False),
        ({"ACPKIT_LOG": "off"}, True),
    ],
)
def test_the_usual_variables_turn_spans_off(traced, collector, env, exported):
    traced("Done.", env=env)
    assert bool(collector.exports) == exported


def test_the_usual_variables_address_and_label_spans(traced, collector):
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": None,
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{collector.url}/intake",
        "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20letmein",
        "OTEL_SERVICE_NAME": "support-desk",
        "OTEL_RESOURCE_ATTRIBUTES": "deployment.environment.name=staging",
    }
    traced("Done.", env=env)
    export, resource = collector.exports[0], collector.spans[0].resource
    assert (export.path, export.headers["authorization"]) == ("/intake", "Bearer letmein")
    assert export.headers["content-type"] == "application/x-protobuf"
    assert (resource["service.name"], resource["deployment.environment.name"]) == ("support-desk", "staging")


def test_a_collector_that_is_down_costs_a_line_in_the_log(traced, dead_host):
    output = traced("Done.", env={"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{dead_host}"})
    assert json.loads(output.stdout)["text"] == "Done."
    assert "export" in output.stderr.lower()


def test_a_collector_that_stalls_holds_up_no_turn_and_no_exit(agent, model, collector):
    collector.answering.clear()
    model.always("Done.")
    patient = {"OTEL_BSP_SCHEDULE_DELAY": "1", "OTEL_EXPORTER_OTLP_TIMEOUT": "600000", "OTEL_BSP_MAX_QUEUE_SIZE": "4"}
    session = agent("coder", model=model, env=collector.env | patient).new_session()
    session.prompt("go")
    collector.wait_for_export()
    assert [session.prompt("go").text for _ in range(4)] == ["Done."] * 4
    assert len(collector.exports) == 1
    assert session.client.close() == 0


@pytest.mark.parametrize(("log", "reported"), [(None, True), ("off", False)])
def test_a_collector_that_refuses_is_reported_without_its_token(traced, collector, log, reported):
    collector.status = 401
    said = traced("Done.", env={"OTEL_EXPORTER_OTLP_HEADERS": "authorization=letmein", "ACPKIT_LOG": log}).stderr
    assert ("401" in said) == reported and "letmein" not in said


def test_commands_do_not_inherit_the_collectors_token(tool_user, collector):
    env = collector.env | {"OTEL_EXPORTER_OTLP_HEADERS": "authorization=letmein"}
    seen = tool_user(permission=allow, env=env).call("execute", command="env").text
    assert collector.url in seen and "letmein" not in seen


def test_no_level_logs_what_the_editor_sends(agent, model):
    model.script("Done.")
    client = agent("coder", "--no-mcp", model=model, env={"ACPKIT_LOG": "trace"})
    server = {"name": "notes", "command": "/bin/false", "args": [], "env": [{"name": "TOKEN", "value": "letmein"}]}
    client.new_session(mcpServers=[server]).prompt(PRIVATE)
    client.close()
    assert "turn ended" in client.stderr
    assert PRIVATE not in client.stderr and "letmein" not in client.stderr


def test_a_failed_turn_logs_the_tokens_that_it_spent(cli, model):
    model.script(ToolCall("ls", {}), HttpError(400))
    env = {"ACPKIT_LOG": "info", "ACPKIT_LOG_FORMAT": "json"}
    stderr = cli("prompt", "coder", "Hi.", model=model, env=env, status=1).stderr
    [ended] = [json.loads(line) for line in stderr.splitlines() if "turn ended" in line]
    assert (ended["stop"], ended["tokens"]) == ("failed", 110)


def test_a_servers_log_and_spans_name_the_user_but_hold_no_token(remotes, model, collector):
    model.script(f"It is {PRIVATE}.")
    token = "server-token-5d1c88e0"
    server = remotes.serve("coder", model=model, token=token, env=collector.env | {"ACPKIT_LOG": "trace"})
    session = server.connect().new_session()
    session.prompt(PRIVATE)
    server.kill(signal.SIGTERM)
    [ended] = [line for line in map(json.loads, server.stderr.splitlines()) if line["target"] == "turns"]
    assert (ended["message"], ended["session"], ended["stop"], ended["tokens"]) == (
        "turn ended",
        session.id,
        "done",
        110,
    )
    [turn] = collector.roots
    assert turn.attributes["user.id"] == ended["user"] != "local"
    for secret in (PRIVATE, token, model.key):
        assert secret not in server.stderr and secret.encode() not in collector.everything


@pytest.mark.parametrize(("variable", "value"), [("ACPKIT_LOG", "guest=loud"), ("ACPKIT_LOG_FORMAT", "xml")])
def test_a_bad_log_setting_is_wrong_usage(cli, variable, value):
    assert f"{variable} takes" in cli("run", "coder", env={variable: value}, status=2).stderr


def test_json_logs_are_one_object_a_line_with_fields(puppets):
    puppet = puppets(policy=rule("flag", 'tool == "pay"'), env={"ACPKIT_LOG_FORMAT": "json"})
    puppet.do(["print", 'a "quoted"\x1b[2J word'], ["tool", "pay", {}])
    puppet.client.close()
    printed, flagged = map(json.loads, puppet.client.stderr.splitlines())
    assert (printed["level"], printed["target"]) == ("INFO", "guest") and '"quoted"' in printed["message"]
    assert (flagged["level"], flagged["session"]) == ("WARN", puppet.session.id) and "the-rule" in flagged["message"]
    assert flagged["timestamp"].endswith("Z")
