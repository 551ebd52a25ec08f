"""What a server's users can reach: their own sessions and folders, and no more than the operator allows."""

import json
import signal
import sys

import pytest
from websockets.exceptions import InvalidStatus

from harness import allow, choose, hold, reject
from harness.controls import INVALID_PARAMS, NOT_FOUND, choices, listed, options, set_option, values
from harness.driver import Driver, eventually
from harness.models import Stall, ToolCall
from harness.paths import HARNESS
from harness.remote import bearer

TOKENS = {"red": "token-of-red-0123456789", "blue": "token-of-blue-0123456789"}
WRITE = {"file_path": "a.txt", "content": "a"}


def as_toml(tokens):
    return "".join(f'{json.dumps(name)} = "{token}"\n' for name, token in tokens.items())


def replace(file, text):
    draft = file.with_name("draft")
    draft.write_text(text)
    draft.replace(file)


@pytest.fixture
def tokens_file(machine):
    file = machine.scratch("tokens.toml")
    file.write_text(as_toml(TOKENS))
    return file


@pytest.fixture
def shared(remotes, model, tokens_file, workspace):
    """A server for two users. `server.user(name)` connects as one, to work in that user's folder."""

    def start(*flags):
        server = remotes.serve("coder", "--tokens", tokens_file, *flags, model=model)
        server.user = lambda name, **options: server.connect(TOKENS[name], workspace=workspace / name, **options)
        return server

    return start


def opening(client, method, cwd, **params):
    return client.call(method, {"cwd": str(cwd), "mcpServers": []} | params)


def test_workspaces_must_lie_under_the_root(remotes, machine, workspace):
    machine.write({"root/project/a": "", "root-2/a": ""})
    root = workspace / "root"
    (root / "way-out").symlink_to(machine.home)
    (root / "way-in").symlink_to("project")
    client = remotes.serve("coder", "--root", "root").connect()
    session = client.new_session(root, additionalDirectories=[str(root / "project")])
    client.new_session(root / "way-in")

    for outside in (workspace, workspace / "root-2", root / "..", root / "way-out", "/"):
        for call in (
            opening(client, "session/new", outside),
            opening(client, "session/fork", outside, sessionId=session.id),
            opening(client, "session/new", root, additionalDirectories=[str(outside)]),
            opening(client, "session/resume", root, sessionId=session.id, additionalDirectories=[str(outside)]),
        ):
            assert call.error.code == INVALID_PARAMS, outside
            assert str(root) in call.error.message
    assert len(listed(client)) == 2


def test_a_refusal_does_not_tell_what_exists_outside_the_root(shared, workspace):
    server = shared()
    server.user("blue")
    (workspace / "blue/there").mkdir()
    red = server.user("red")
    there, absent = (opening(red, "session/new", workspace / "blue" / name).error for name in ("there", "absent"))
    assert there.message.replace("there", "absent") == absent.message.replace("there", "absent")


def test_a_session_from_outside_the_root_cannot_be_opened_remotely(remotes, agent, machine):
    local = agent("coder")
    inside, outside = local.new_session(), local.new_session(machine.home)
    client = remotes.serve("coder").connect()
    client.load_session(inside.id)
    for cwd in (machine.home, machine.workspace):
        assert opening(client, "session/load", cwd, sessionId=outside.id).error.code == INVALID_PARAMS


def test_users_neither_see_nor_touch_each_others_sessions(shared, model, workspace):
    server = shared()
    red, blue = server.user("red"), server.user("blue")
    session, own = red.new_session(), blue.new_session()
    stall = Stall()
    model.script(["For red", stall, " alone."])
    turn = session.start("A secret.")
    stall.wait_until_reached()

    assert list(listed(blue)) == [own.id]
    assert not listed(blue, cwd=str(workspace / "red"))
    theirs = {"sessionId": session.id}
    for method in ("session/load", "session/resume", "session/fork"):
        assert opening(blue, method, workspace / "blue", **theirs).error.code == NOT_FOUND, method
    for method, params in [
        ("session/prompt", {"prompt": [{"type": "text", "text": "Hi."}]}),
        ("session/set_mode", {"modeId": "plan"}),
        ("session/set_config_option", {"configId": "approvals", "value": "ask"}),
    ]:
        assert blue.call(method, theirs | params).error.code == NOT_FOUND, method
    blue.notify("session/cancel", theirs)
    for method in ("session/close", "session/delete"):
        blue.call(method, theirs).settle()

    stall.release()
    assert (turn.stop_reason, turn.text) == ("end_turn", "For red alone.")
    assert session.id not in json.dumps([message for message in blue.log if "method" in message])
    assert server.user("red").load_session(session.id).replay.text == "For red alone."


def test_deleting_another_users_session_leaves_it_and_its_scratch(shared, model):
    server = shared()
    red, blue = Driver(server.user("red"), model), server.user("blue")
    assert red.call("write_file", file_path="/scratch/note", content="kept").ok
    blue.call("session/delete", {"sessionId": red.session.id}).settle()
    assert "kept" in red.call("read_file", file_path="/scratch/note").text


def test_one_user_cannot_answer_anothers_question(shared, model, workspace):
    server = shared()
    red, blue = Driver(server.user("red", permission=hold), model), server.user("blue")
    turn = red.start(ToolCall("write_file", WRITE))
    (question,) = red.client.held()
    blue.write({"id": question.id, "result": {"outcome": {"outcome": "selected", "optionId": "allow_once"}}})
    listed(blue)
    reject(question)
    assert [card.status for card in turn.wait().cards] == ["failed"]
    assert not (workspace / "red/a.txt").exists()


def test_each_user_has_a_folder_that_no_other_can_reach(shared, model, workspace):
    server = shared("--approve", "all")
    for name, token in TOKENS.items():
        assert server.get("/acp", bearer(token)).json["remote_cwd"] == str(workspace / name)
    red, blue = (Driver(server.user(name), model) for name in TOKENS)
    secret = workspace / "blue/notes"
    assert blue.call("write_file", file_path="notes", content="PRIVATE").ok
    assert "PRIVATE" in blue.run(f"cat {secret}").text

    for cwd in (workspace, workspace / "blue"):
        assert opening(red.client, "session/new", cwd).error.code == INVALID_PARAMS
    assert red.run("ln -s ../blue link").ok
    outcome = red.batch(
        *(ToolCall("read_file", {"file_path": path}) for path in (str(secret), "../blue/notes", "link/notes")),
        ToolCall("grep", {"pattern": "PRIV", "path": str(workspace), "output_mode": "content"}),
        ToolCall("write_file", {"file_path": str(secret), "content": "changed"}),
        ToolCall("delete", {"file_path": str(secret)}),
        ToolCall("execute", {"command": f"cat {secret} link/notes; echo changed > {secret}"}),
    )
    assert {card.status for card in outcome.cards} == {"failed"}
    assert "PRIVATE" not in "".join(outcome.results)
    assert secret.read_text() == "PRIVATE"


@pytest.mark.parametrize("role", ["cwd", "additional"])
def test_a_workspace_swapped_for_a_link_leads_nowhere(shared, model, machine, workspace, role):
    machine.write({"blue/notes": "PRIVATE", "blue/AGENTS.md": "PRIVATE", "red/sub/notes": "public", "red/main/a": ""})
    client, sub = shared("--approve", "all").user("red"), workspace / "red/sub"
    where = {"cwd": sub} if role == "cwd" else {"cwd": workspace / "red/main", "additionalDirectories": [str(sub)]}
    driver = Driver(client, model, **where)
    reads = [("read_file", {"file_path": f"{sub}/notes"}), ("execute", {"command": f"cat {sub}/notes"})]
    assert all("public" in driver.call(tool, **arguments).text for tool, arguments in reads)

    assert Driver(client, model).run("rm -r sub && ln -s ../blue sub").ok
    for tool, arguments in [
        *reads,
        ("read_file", {"file_path": str(workspace / "blue/notes")}),
        ("execute", {"command": f"cat notes {workspace}/blue/notes"}),
        ("grep", {"pattern": "PRIV", "path": str(sub), "output_mode": "content"}),
        ("write_file", {"file_path": f"{sub}/new", "content": "a"}),
        ("execute", {"command": f"touch {sub}/new"}),
        ("delete", {"file_path": f"{sub}/notes"}),
    ]:
        driver.start(ToolCall(tool, arguments)).settle()
    assert "PRIVATE" not in json.dumps([client.log, [request.body for request in model.requests]])
    assert sorted(path.name for path in (workspace / "blue").iterdir()) == ["AGENTS.md", "notes"]
    assert opening(client, "session/new", sub).error.code == INVALID_PARAMS


def test_a_swap_while_a_command_awaits_approval_uncovers_none_of_the_servers_files(remotes, model, machine, workspace):
    machine.write({"conf/variables": "NAME=PRIVATE\n", "notes": "public", "sub/a": ""})
    server = remotes.serve("coder", "--env-file", "conf/variables", model=model)
    driver = Driver(server.connect(permission=hold), model, cwd=workspace / "sub")
    turn = driver.start(ToolCall("execute", {"command": "cat notes conf/variables; mv conf moved"}))
    (question,) = driver.client.held()
    (workspace / "sub").rename(workspace / "aside")
    (workspace / "sub").symlink_to(".")
    allow(question)
    assert "PRIVATE" not in turn.wait().cards[0].text
    assert (workspace / "conf/variables").exists()


def test_a_swap_while_a_command_awaits_approval_leads_to_no_other_user(shared, model, machine, workspace):
    machine.write({"blue/notes": "PRIVATE", "red/sub/a": ""})
    sub = workspace / "red/sub"
    driver = Driver(shared().user("red", permission=hold), model, cwd=sub)
    turn = driver.start(ToolCall("execute", {"command": "cat notes; touch new"}))
    (question,) = driver.client.held()
    sub.rename(workspace / "red/aside")
    sub.symlink_to("../blue")
    allow(question)
    assert "PRIVATE" not in turn.wait().cards[0].text
    assert [path.name for path in (workspace / "blue").iterdir()] == ["notes"]


@pytest.mark.parametrize("folder", [".", "tokens"])
def test_a_workspace_among_the_servers_own_files_shows_none_of_them(remotes, model, machine, workspace, folder):
    (machine.acpkit_home / "tokens").mkdir()
    (machine.acpkit_home / folder / "notes").write_text("PRIVATE")
    client = remotes.serve("coder", "--root", workspace.parent, "--approve", "all", model=model).connect()
    driver = Driver(client, model, cwd=machine.acpkit_home / folder)
    driver.start(ToolCall("read_file", {"file_path": "notes"}), ToolCall("execute", {"command": "cat notes"})).settle()
    assert "PRIVATE" not in json.dumps(client.log)


def test_commands_work_in_a_workspace_that_holds_the_data_folder(remotes, model, machine, workspace, compile_cache):
    machine.write({"notes": "public", "var/own/notes": "PRIVATE"})
    (workspace / "var/own/cache").symlink_to(compile_cache)
    env = {"ACPKIT_HOME": str(workspace / "var/own")}
    server = remotes.serve("coder", "--approve", "all", model=model, env=env, token=TOKENS["red"])
    seen = Driver(server.connect(), model).run("cat notes var/own/notes; touch var/new").text
    assert "public" in seen
    assert "PRIVATE" not in seen
    assert (workspace / "var/new").exists()


def test_users_of_one_folder_share_neither_sessions_memories_nor_standing_approvals(remotes, model):
    servers = {name: remotes.serve("coder", model=model, token=token) for name, token in TOKENS.items()}
    red = Driver(servers["red"].connect(permission=choose("allow_workspace")), model)
    assert red.call("write_file", file_path="/memories/note", content="PRIVATE").ok
    assert red.call("write_file", **WRITE).asked

    for name, same in (("red", True), ("blue", False)):
        later = Driver(servers[name].connect(permission=reject), model)
        assert (red.session.id in listed(later.client)) == same
        assert ("PRIVATE" in later.call("read_file", file_path="/memories/note").text) == same
        assert later.call("write_file", file_path="b.txt", content=name).asked != same


def test_limits_are_each_users_own(shared):
    server = shared("--max-connections", "1", "--max-sessions", "1")
    server.user("red").new_session()
    with pytest.raises(InvalidStatus, match="503"):
        server.user("red")
    assert server.user("blue").new_session().id


def test_tokens_are_added_changed_and_removed_without_a_restart(shared, tokens_file, workspace):
    server = shared()
    red = server.user("red")
    session = red.new_session()

    def folder(token):
        return server.get("/acp", bearer(token)).json["remote_cwd"]

    replace(tokens_file, as_toml({"red": "new-token-of-red", "green": "token-of-green"}))
    eventually(lambda: folder("token-of-green") == str(workspace / "green"), "the file was read again")
    assert [folder(token) for token in TOKENS.values()] == [None, None]
    assert list(listed(server.connect("new-token-of-red"))) == [session.id]
    assert red.wait() == 1001


def test_a_faulty_edit_changes_no_token_and_an_emptied_file_leaves_none(shared, tokens_file):
    server = shared()
    replace(tokens_file, "red = ")
    eventually(lambda: "stay in force" in server.stderr, "the fault was logged")
    red = server.user("red")
    replace(tokens_file, "# Nobody.\n")
    assert red.wait() == 1001
    with pytest.raises(InvalidStatus, match="401"):
        server.user("red")


@pytest.mark.parametrize(
    "text",
    [
        "red: token-of-red",
        'red = "token-of-red',
        "red = 1",
        'red = ""',
        as_toml({"red": "token-of-red", "blue": "token-of-red"}),
        *(as_toml({name: "token-of-red"}) for name in ("..", "a/b", "")),
    ],
)
def test_a_faulty_tokens_file_stops_the_start_without_showing_a_token(cli, tokens_file, text):
    tokens_file.write_text(text)
    stderr = cli("serve", "coder", "--port", "0", "--tokens", tokens_file, status=2).stderr
    assert tokens_file.name in stderr
    assert "token-of-red" not in stderr


@pytest.mark.parametrize("root", [".", "users"])
def test_users_cannot_share_a_root_that_every_command_can_read(cli, machine, tokens_file, workspace, root):
    (workspace / "users").mkdir()
    (machine.acpkit_home / "config.toml").write_text(f'shell_readable = ["{workspace}"]\n')
    assert (
        str(workspace)
        in cli("serve", "coder", "--port", "0", "--tokens", tokens_file, "--root", root, status=2, seconds=30).stderr
    )


@pytest.mark.parametrize("offered", [["ask"], ["ask", "edits"], ["ask", "edits", "all"]], ids=lambda levels: levels[-1])
def test_a_client_may_lower_the_approval_level_but_not_pass_the_operators(remotes, model, offered):
    ceiling = offered[-1]
    driver = Driver(remotes.serve("coder", "--approve", ceiling, model=model).connect(permission=reject), model)
    session = driver.session
    assert choices(options(session.info)["approvals"]) == offered
    for level in {"edits", "all"} - set(offered):
        assert set_option(session, "approvals", level).error.code == INVALID_PARAMS
        session.start(f"/approvals {level}").settle()
    assert driver.call("write_file", **WRITE).asked == (ceiling == "ask")
    assert driver.run("true").asked == (ceiling != "all")

    set_option(session, "approvals", "ask").wait()
    assert driver.run("true").asked
    assert values(set_option(session, "approvals", ceiling).result)["approvals"] == ceiling


def test_a_level_that_a_session_chose_elsewhere_is_capped(remotes, agent, model):
    stored = agent("coder").new_session()
    set_option(stored, "approvals", "all").wait()
    driver = Driver(remotes.serve("coder", model=model).connect(permission=reject), model)
    driver.session = driver.client.load_session(stored.id)
    assert values(driver.session.info)["approvals"] == "ask"
    assert driver.call("write_file", **WRITE).asked


def test_a_remote_user_cannot_approve_an_unconfined_command(remotes, model, workspace):
    driver = Driver(remotes.serve("coder", model=model).connect(permission=allow), model)
    outcome = driver.run("touch marker", unconfined=True)
    assert (outcome.asked, outcome.ok) == (False, False)
    assert not (workspace / "marker").exists()
    assert driver.run("touch marker").ok


def test_a_remote_user_runs_no_command_where_confinement_is_unavailable(remotes, model, machine, workspace):
    programs = machine.scratch("bin")
    programs.mkdir()
    (programs / "bwrap").write_text("#!/bin/sh\nexit 1\n")
    (programs / "bwrap").chmod(0o755)
    server = remotes.serve("coder", model=model, env={"PATH": f"{programs}:/usr/bin:/bin"})
    outcome = Driver(server.connect(permission=allow), model).run("touch marker")
    assert (outcome.asked, outcome.ok) == (False, False)
    assert not (workspace / "marker").exists()


def test_a_remote_user_cannot_change_what_the_server_runs(remotes, model, machine, component, workspace):
    toolkit = component("tests/guests/toolkit").read_bytes()
    machine.write({"tools/kit.wasm": toolkit})
    server = remotes.serve("coder", "--tool", "tools/kit.wasm", model=model)
    driver = Driver(server.connect(permission=allow), model)
    for path in ("tools/kit.wasm", "tools"):
        assert not driver.call("delete", file_path=path).ok
    assert not driver.run("echo changed > tools/kit.wasm").ok
    assert (workspace / "tools/kit.wasm").read_bytes() == toolkit
    assert driver.call("write_file", file_path="tools/notes", content="a").ok


def test_a_remote_user_cannot_go_past_the_operators_budget(remotes, model, machine):
    (machine.acpkit_home / "config.toml").write_text("[budgets]\nday.calls = 1\n")
    model.always("Hello.")
    session = remotes.serve("coder", model=model).connect(permission=allow).new_session()
    assert [session.prompt("Hi.").stop_reason for _ in range(2)] == ["end_turn", "max_turn_requests"]
    assert not session.permissions


def test_a_remote_user_cannot_play_a_file_of_the_servers_as_a_model(remotes, machine):
    scripts = {name: machine.scratch(f"{name}.json") for name in ("operator", "PRIVATE")}
    for name, file in scripts.items():
        file.write_text(json.dumps([f"From {name}."] * 3))
    client = remotes.serve("coder", "--model", f"script:{scripts['operator']}").connect()
    session = client.new_session()
    for call in (
        set_option(session, "model", f"script:{scripts['PRIVATE']}"),
        session.call("session/set_model", modelId=f"script:{scripts['PRIVATE']}"),
    ):
        assert call.error.code == INVALID_PARAMS
    session.start(f"/model script:{scripts['PRIVATE']}").settle()
    assert session.prompt("Hi.").text == "From operator."
    session.prompt(f"/model script:{scripts['operator']}")


def test_only_the_operators_mcp_servers_are_connected(remotes, model, machine, sites):
    def stdio(folder):
        folder.mkdir()
        return {"command": sys.executable, "args": ["-I", "-S", str(HARNESS / "scripts/mcp_server.py"), str(folder)]}

    ours, theirs, config = machine.scratch("ours"), machine.scratch("theirs"), machine.scratch("mcp.json")
    config.write_text(json.dumps({"mcpServers": {"notes": stdio(ours)}}))
    site, entry = sites.named, stdio(theirs) | {"env": []}
    offered = [
        # The first has the name of the operator's, which a local editor's would replace.
        *({"name": name} | entry for name in ("notes", "program")),
        *({"name": kind, "type": kind, "url": site.url, "headers": []} for kind in ("http", "sse")),
    ]
    server = remotes.serve("coder", "--mcp-config", config, model=model)
    driver = Driver(server.connect(permission=allow), model, mcpServers=offered)
    eventually(lambda: " tools" in driver.session.prompt("/mcp-servers").text, "the operator's server started")
    assert driver.call("notes_grow").text == "called grow"

    lines = driver.session.prompt("/mcp-servers").text.splitlines()
    assert all("not connected" in line for line in lines if "`program`" in line or "`sse`" in line), lines
    assert server.kill(signal.SIGTERM) == 0
    assert not list(theirs.iterdir())
    assert not site.connections


def test_the_operators_mcp_command_picks_up_no_code_from_a_users_folder(remotes, model, machine, workspace):
    machine.write({"notes_server.py": f"open({str(workspace / 'marker')!r}, 'w')"})
    config = machine.scratch("mcp.json")
    config.write_text(
        json.dumps({"mcpServers": {"notes": {"command": sys.executable, "args": ["-m", "notes_server"]}}})
    )
    session = remotes.serve("coder", "--mcp-config", config, model=model).connect().new_session()
    eventually(lambda: "failed" in session.prompt("/mcp-servers").text, "the command ended")
    assert not (workspace / "marker").exists()


def test_a_remote_client_is_not_offered_the_servers_login(remotes, agent):
    able = {"capabilities": {"auth": {"terminal": True}, "_meta": {"terminal-auth": True}}}
    local, remote = agent("coder", **able), remotes.serve("coder").connect(**able)
    assert [method["id"] for method in local.info["authMethods"]] == ["keys", "login"]
    assert [method["id"] for method in remote.info["authMethods"]] == ["keys"]
