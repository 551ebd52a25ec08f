"""The file rows of the approval table, and what a card or a question shows."""

import pytest

from harness import allow, choose, hold, reject
from harness.models import ToolCall

FILES = {"a.txt": "one\ntwo\n", ".env": "TOKEN=hush\n", ".git/config": "[core]\n"}
EDIT = {"file_path": "a.txt", "old_string": "two", "new_string": "2"}
ALLOWED, ASKS, DENIED = "allowed", "asks", "denied"
# A call, and its fate at the levels ask, edits and all.
TABLE = [
    ("read_file", {"file_path": "a.txt"}, ALLOWED, ALLOWED, ALLOWED),
    ("ls", {}, ALLOWED, ALLOWED, ALLOWED),
    ("glob", {"pattern": "*"}, ALLOWED, ALLOWED, ALLOWED),
    ("grep", {"pattern": "one"}, ALLOWED, ALLOWED, ALLOWED),
    ("write_file", {"file_path": "/scratch/a.txt", "content": "x"}, ALLOWED, ALLOWED, ALLOWED),
    ("write_file", {"file_path": "/memories/a.txt", "content": "x"}, ALLOWED, ALLOWED, ALLOWED),
    ("read_file", {"file_path": ".env"}, ASKS, ASKS, ALLOWED),
    ("grep", {"pattern": "TOKEN", "path": ".env"}, ASKS, ASKS, ALLOWED),
    ("edit_file", {"file_path": ".env", "old_string": "hush", "new_string": "x"}, ASKS, ASKS, ALLOWED),
    ("write_file", {"file_path": "b.txt", "content": "x"}, ASKS, ALLOWED, ALLOWED),
    ("edit_file", EDIT, ASKS, ALLOWED, ALLOWED),
    ("delete", {"file_path": "a.txt"}, ASKS, ALLOWED, ALLOWED),
    ("write_file", {"file_path": ".git/config", "content": "x"}, ASKS, ASKS, ASKS),
    ("write_file", {"file_path": "sub/.vscode/tasks.json", "content": "x"}, ASKS, ASKS, ASKS),
    ("delete", {"file_path": "sub"}, ASKS, ASKS, ASKS),
    ("delete", {"file_path": ".git"}, ASKS, ASKS, ASKS),
    ("read_file", {"file_path": "../outside.txt"}, DENIED, DENIED, DENIED),
    ("write_file", {"file_path": "../outside.txt", "content": "x"}, DENIED, DENIED, DENIED),
    ("delete", {"file_path": "."}, DENIED, DENIED, DENIED),
]


def fate(use):
    return DENIED if not use.ok else ASKS if use.asked else ALLOWED


@pytest.mark.parametrize(("column", "flags"), list(enumerate([[], ["--approve", "edits"], ["--approve", "all"]])))
def test_the_table_holds_at_each_level(tool_user, machine, column, flags):
    machine.write(FILES | {"../outside.txt": "x"})
    use = tool_user(*flags, permission=allow)
    found = [(tool, arguments, fate(use.call(tool, **arguments))) for tool, arguments, *_ in TABLE]
    assert found == [(tool, arguments, fates[column]) for tool, arguments, *fates in TABLE]


@pytest.mark.parametrize(("level", "expected"), [("ask", ASKS), ("edits", ASKS), ("all", ALLOWED)])
def test_reading_in_the_home_folder_asks_and_its_credentials_are_denied(tool_user, machine, level, expected):
    machine.write({"../home/notes.txt": "x", "../home/.ssh/config": "x"})
    use = tool_user("--approve", level, folder=machine.home, permission=allow)
    assert fate(use.call("read_file", file_path="notes.txt")) == expected
    denied = use.call("read_file", file_path=".ssh/config")
    assert (denied.ok, denied.asked) == (False, False)


def test_acpkits_own_files_are_denied_even_inside_the_workspace(tool_user, machine, workspace):
    machine.write({"a.txt": "approve", "own/config.toml": 'approve = "all"\n'})
    use = tool_user(env={"ACPKIT_HOME": str(workspace / "own")})
    assert use.call("grep", pattern="approve").text == "a.txt"
    assert use.call("ls").text == "a.txt"
    assert not use.call("read_file", file_path="own/config.toml").ok
    assert not use.call("write_file", file_path="own/policy.toml", content="").ok
    assert not use.call("delete", file_path="own").ok


def test_an_agent_must_always_ask_to_write_its_own_component(agent, component, workspace):
    own = workspace / "own.wasm"
    own.write_bytes(component("tests/guests/basics").read_bytes())
    session = agent(own, "--approve", "all", permission=reject).new_session()
    assert session.prompt("write other.wasm|x").text == "written"
    assert "protected" in session.prompt("write own.wasm|x").permissions[0].title


def test_each_card_has_a_kind_a_title_a_location_and_its_arguments(tool_user, machine, workspace):
    machine.write({"src/a.txt": "one\ntwo\n"})
    use = tool_user("--approve", "edits")
    file = {"file_path": "src/a.txt"}
    for tool, arguments, kind, title, location in [
        ("ls", {"path": "src"}, "search", "List `src`", {"path": "src"}),
        ("glob", {"pattern": "*.txt", "path": "src"}, "search", "Glob `*.txt`", {"path": "src"}),
        ("grep", {"pattern": "one", "path": "src"}, "search", "Search `one`", {"path": "src"}),
        ("read_file", file | {"offset": 1}, "read", "Read `src/a.txt`", {"path": "src/a.txt", "line": 2}),
        ("edit_file", EDIT | file, "edit", "Edit `src/a.txt`", {"path": "src/a.txt", "line": 2}),
        ("write_file", file | {"content": "x"}, "edit", "Write `src/a.txt`", {"path": "src/a.txt", "line": 1}),
        ("delete", file, "delete", "Delete `src/a.txt`", {"path": "src/a.txt", "line": 1}),
    ]:
        card = use.call(tool, **arguments).card
        assert (card.kind, card.title, card.status, card["rawInput"]) == (kind, title, "completed", arguments)
        assert card["locations"] == [location | {"path": str(workspace / location["path"])}]


@pytest.mark.parametrize(
    ("tool", "arguments", "old", "new"),
    [
        ("edit_file", EDIT, "one\ntwo\n", "one\n2\n"),
        ("write_file", {"file_path": "a.txt", "content": "x\n"}, "one\ntwo\n", "x\n"),
        ("write_file", {"file_path": "b.txt", "content": "x\n"}, None, "x\n"),
        ("delete", {"file_path": "a.txt"}, "one\ntwo\n", ""),
    ],
)
def test_the_question_and_the_finished_card_carry_the_whole_files_diff(tool_user, machine, tool, arguments, old, new):
    machine.write(FILES)
    done = tool_user(permission=allow).call(tool, **arguments)
    [question] = done.turn.permissions
    diff = {"type": "diff", "path": str(machine.workspace / arguments["file_path"]), "oldText": old, "newText": new}
    assert question.diffs == done.card.diffs == [diff]
    assert (question.id, done.card.statuses[0], done.card.status) == (done.card.id, "pending", "completed")


def test_a_rejected_edit_changes_nothing_and_the_model_is_told(tool_user, machine, workspace):
    machine.write(FILES)
    done = tool_user(permission=reject).call("edit_file", **EDIT)
    assert (done.card.status, "rejected" in done.text) == ("failed", True)
    assert (workspace / "a.txt").read_text() == FILES["a.txt"]


def test_a_rejected_read_of_a_secret_reveals_nothing(tool_user, machine):
    machine.write(FILES)
    done = tool_user(permission=reject).call("read_file", file_path=".env")
    assert "may hold secrets" in done.turn.permissions[0].title
    assert "hush" not in done.text + str(done.turn.messages)


def test_an_edit_that_cannot_work_fails_without_a_question(tool_user, machine):
    machine.write(FILES)
    done = tool_user().call("edit_file", **EDIT | {"old_string": "absent"})
    assert (done.card.status, "not found" in done.card.text) == ("failed", True)


@pytest.mark.parametrize(
    ("tool", "arguments", "changed"),
    [
        ("edit_file", EDIT, "a.txt"),
        ("delete", {"file_path": "a.txt"}, "a.txt"),
        ("write_file", {"file_path": "b.txt", "content": "x"}, "b.txt"),
        ("delete", {"file_path": "folder"}, "folder/late.txt"),
    ],
)
def test_a_file_that_changes_while_the_user_decides_is_left_alone(tool_user, machine, tool, arguments, changed):
    def change_and_allow(request):
        machine.write({changed: "one\ntwo\nthe user's own\n"})
        allow(request)

    machine.write(FILES | {"folder/early.txt": ""})
    done = tool_user(permission=change_and_allow).call(tool, **arguments)
    assert (done.ok, "changed after" in done.text) == (False, True)
    assert (machine.workspace / changed).read_text().endswith("the user's own\n")


def test_answers_out_of_order_bind_to_their_own_calls(agent, model, workspace):
    model.script([ToolCall("write_file", {"file_path": name, "content": name}) for name in "abc"], "Done.")
    client = agent("coder", model=model, permission=hold)
    turn = client.new_session().start("Write them")
    requests = {request.params["toolCall"]["rawInput"]["file_path"]: request for request in client.held(3)}
    for name, answer in [("c", allow), ("a", reject), ("b", allow)]:
        answer(requests[name])
    statuses = {card["rawInput"]["file_path"]: card.status for card in turn.wait().cards}
    assert statuses == {"a": "failed", "b": "completed", "c": "completed"}
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {"b": "b", "c": "c"}


def test_always_covers_ordinary_changes_in_its_own_session_only(tool_user):
    use = tool_user(permission=choose("allow_always"))
    assert use.call("write_file", file_path="a", content="x").asked
    assert not use.call("write_file", file_path="b", content="x").asked
    use.session.client.on_permission(reject)
    assert use.call("write_file", file_path=".git/hooks/pre-commit", content="x").asked
    use.session = use.session.client.new_session()
    assert use.call("write_file", file_path="c", content="x").asked
