"""Faults that other agent hosts have had, where two features meet."""

import json
import re
import stat
import sys
from email.utils import formatdate

import pytest

from harness import Editor, allow, hold
from harness.driver import Driver, eventually
from harness.models import HttpError, Reasoning, Stall, ToolCall, Usage
from harness.models.samples import IMAGE, PNG, read
from harness.paths import HARNESS

REFUSAL = HttpError(400, "Could not process image")


@pytest.mark.parametrize("provider", ["anthropic", "google", "openai"])
def test_signatures_survive_a_fork_and_an_export(agent, cli, machine, mock_of, provider):
    model = mock_of(provider)
    machine.write({"a.txt": "alpha", "empty": ""})
    model.script([Reasoning("Hm."), read("a.txt"), read("empty")], "Done.", "Yes.", "Yes.")
    client = agent("coder", model=model)
    session = client.new_session()
    session.prompt("Read them.")
    signatures = model.requests[-1].signatures
    assert signatures
    imported = cli("sessions", "import", "-", stdin=cli("sessions", "export", session.id).stdout).stdout.strip()
    for copy in (client.fork_session(session.id), client.load_session(imported)):
        copy.prompt("Sure?")
        assert model.requests[-1].signatures[: len(signatures)] == signatures


def test_a_fork_taken_while_calls_are_open_gives_each_a_result(agent, each_model, workspace):
    each_model.script([ToolCall("write_file", {"file_path": name, "content": ""}) for name in "ab"], "Fine.")
    client = agent("coder", model=each_model, permission=hold)
    session = client.new_session()
    turn = session.start("One.")
    client.held(2)
    assert client.fork_session(session.id).prompt("Two.").text.endswith("Fine.")
    kinds = each_model.requests[-1].kinds
    assert kinds.count("call") == kinds.count("result")
    session.cancel()
    assert (turn.stop_reason, list(workspace.iterdir())) == ("cancelled", [])


def test_a_refused_attachment_is_not_sent_again_until_the_user_attaches_it_again(agent, model):
    model.always(lambda request: REFUSAL if request.said("image") else "I cannot see it.")
    session = agent("coder", model=model).new_session()
    session.prompt("What is this?", IMAGE)
    assert session.prompt("Never mind.").cards == []
    assert [len(request.said("image")) for request in model.requests] == [1, 0, 0]
    model.always("I see.")
    session.prompt("And now?", IMAGE)
    assert model.requests[-1].said("image") == [PNG]
    session.prompt("/model openai-chat:another")
    session.prompt("And you?")
    assert model.requests[-1].said("image") == [PNG, PNG]


def test_an_attachment_is_kept_if_leaving_it_out_did_not_help(agent, model):
    model.script(REFUSAL, REFUSAL, "I see.")
    session = agent("coder", model=model).new_session()
    assert REFUSAL.message in session.start("What is this?", IMAGE).error.message
    session.prompt("Again.")
    assert model.requests[-1].said("image") == [PNG]


@pytest.mark.parametrize(
    ("window", "size", "whole"),
    [(32_000, 32_000, True), (32_000, 32_001, False), (9_000, 10_000, True), (1_000_000, 80_001, False)],
)
def test_a_result_is_set_aside_sooner_in_a_small_window(agent, cli, machine, model, window, size, whole):
    config = machine.acpkit_home / "config.toml"
    config.write_text(f'[models."{model.name}"]\nwindow = {window}\n')
    report = ("123456789\n" * 9000)[: size - 1] + "."
    delegate = ToolCall("task", {"description": "Report.", "subagent_type": "general-purpose"})
    model.script([delegate, Usage(100)], report, "Done.")
    session = agent("coder", model=model).new_session()
    session.prompt("Go.")
    [result] = model.requests[-1].tool_results
    assert (result == report, "/scratch/results/" in result) == (whole, not whole)
    config.unlink()
    assert "No difference" in cli("replay", session.id).stdout


def test_a_long_wait_given_as_a_date_fails_at_once_and_a_past_one_is_retried(agent, model):
    def limited(moment):
        return HttpError(429, "Slow down.", {"retry-after": formatdate(moment, usegmt=True)})

    model.script(limited(2**32), limited(0), "Back.")
    session = agent("coder", model=model).new_session()
    assert re.search(r"Slow down\..*minutes", session.start("One.").error.message)
    assert session.prompt("Two.").text == "Back."


@pytest.mark.parametrize("method", ["fs/read_text_file", "fs/write_text_file"])
def test_cancel_ends_a_turn_whose_editor_never_answers_a_file_method(agent, machine, model, workspace, method):
    machine.write({"file": "old"})
    editor, edit = Editor(), {"file_path": "file", "old_string": "old", "new_string": "new"}
    driver = Driver(agent("coder", "--approve", "edits", model=model, editor=editor), model)
    answer, driver.client.handlers[method] = driver.client.handlers[method], hold
    turn = driver.start(ToolCall("edit_file", edit))
    driver.client.held()
    driver.session.cancel()
    assert turn.stop_reason == "cancelled"
    driver.client.handlers[method] = answer
    assert driver.call("edit_file", **edit).ok
    assert (editor.buffers, (workspace / "file").read_text()) == ({workspace / "file": "new"}, "old")


def test_cancel_leaves_another_sessions_question_open(agent, model, workspace):
    client = agent("coder", model=model, permission=hold)
    stopped, spared = client.new_session(), client.new_session()
    model.script(ToolCall("write_file", {"file_path": "file", "content": ""}), ["Half", Stall()], "Done.")
    asking = spared.start("One.")
    [question] = client.held()
    streaming = stopped.start("Two.")
    streaming.wait_for(lambda turn: turn.text)
    stopped.cancel()
    assert streaming.stop_reason == "cancelled"
    allow(question)
    assert (asking.wait().text, (workspace / "file").exists()) == ("Done.", True)


def test_a_script_behind_a_chain_of_links_keeps_its_mode_through_an_edit_and_a_rewind(tool_user, machine, workspace):
    machine.write({"bin/run": b"\xef\xbb\xbfold\r\n\xe9\n"})
    script = workspace / "bin/run"
    script.chmod(0o750)
    (workspace / "near").symlink_to("bin/run")
    (workspace / "far").symlink_to(workspace / "near")
    use = tool_user(permission=allow)

    def state():
        return script.read_bytes(), stat.S_IMODE(script.stat().st_mode), (workspace / "far").is_symlink()

    before = state()
    assert use.call("edit_file", file_path="far", old_string="old", new_string="new").ok
    assert state() == (before[0].replace(b"old", b"new"), *before[1:])
    use.session.prompt("/rewind")
    assert state() == before


def test_a_range_that_is_reversed_or_past_the_end_is_not_passed_off_as_an_empty_file(agent, machine, model, workspace):
    machine.write({"a": "<1>\n<2>\n<3>\n<4>\n"})
    model.always("Seen.")
    client = agent("coder", model=model)
    for fragment, shown in [("L3-L2", "<2>\n<3>"), ("L7:9", "[The file has only 4 lines.]")]:
        client.new_session().prompt({"type": "resource_link", "name": "a", "uri": f"{workspace.as_uri()}/a#{fragment}"})
        assert shown in model.requests[-1].prompt and "<1>" not in model.requests[-1].prompt


def test_no_file_that_configures_the_running_host_can_be_edited_by_tool_or_command(tool_user, machine, workspace):
    files = {"rules.toml": "# Mine\n", "servers.json": json.dumps({"mcpServers": {}}), "keys": "A=1\n"}
    machine.write(files | {"ordinary": "# Mine\n"})
    flags = zip(("--policy", "--mcp-config", "--env-file"), files, strict=True)
    use = tool_user("--approve", "all", *(f"{flag}={workspace / name}" for flag, name in flags))
    for name in [*files, "ordinary"]:
        assert use.call("write_file", file_path=name, content="changed").ok == (name == "ordinary")
        use.call("execute", command=f"echo x >> {name}; mv {name} {name}.old")
    assert {name: (workspace / name).read_text() for name in files} == files
    assert (workspace / "ordinary.old").read_text() == "changedx\n"


@pytest.mark.parametrize(("kib", "said"), [(2 << 10, "bytes are left out"), (65 << 10, "exceeded the maximum")])
def test_a_flood_from_an_mcp_server_is_neither_logged_nor_sent(agent, cli, model, kib, said):
    server = {"name": "big", "command": sys.executable, "args": [str(HARNESS / "scripts/flooding_mcp_server.py")]}
    driver = Driver(agent("coder", "--approve", "all", model=model), model, mcpServers=[server | {"env": []}])
    eventually(lambda: "; starting" not in driver.session.prompt("/mcp-servers").text, "the server started")
    outcome = driver.call("big_flood", kib=kib)
    assert said in outcome.text
    assert len(outcome.text) < 10_000 and len(json.dumps(outcome.turn.messages)) < 100_000
    log = json.loads(cli("sessions", "export", driver.session.id).stdout)
    assert len(json.dumps([log["events"], log["blobs"]])) < 200_000
