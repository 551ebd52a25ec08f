"""`/rewind`: the conversation, the channels and the files."""

import pytest

from harness import allow, reject
from harness.graphs import assistant, graph, node, single
from harness.models import ToolCall

COUNTER = graph(
    {"count": node(["write", "seen", ["list", ["prompt"]]], ["say", "Saw ", ["prompt"], "."])},
    "^ count",
    channels={"seen": "list"},
)
WRITER = single(["write_file", "a.txt", ["prompt"]], ["write_file", "b.txt", ["prompt"]])


def talk(session, *prompts):
    return [session.prompt(prompt) for prompt in prompts][-1]


def files(workspace):
    return {path.name: path.read_text() for path in workspace.rglob("*.txt")}


@pytest.mark.parametrize(
    ("prompts", "seen"),
    [
        (["/rewind"], ["one", "two"]),
        (["/rewind 2"], ["one"]),
        (["/rewind 3"], []),
        (["/rewind", "/rewind"], ["one"]),
        (["/tools", "/rewind"], ["one", "two"]),
        (["/rewind", "other", "/rewind 2"], ["one"]),
    ],
)
def test_rewind_goes_back_turns_for_good(graphs, prompts, seen):
    session = graphs.open(COUNTER)
    assert "Went back" in talk(session, "one", "two", "three", *prompts).text
    session.prompt("next")
    assert graphs.channels(session)["seen"] == graphs.texts(session) == [*seen, "next"]
    replayed = graphs.restart(session).replay
    assert [text for text in replayed.chunks("user_message_chunk") if text[0] != "/"] == [*seen, "next"]


@pytest.mark.parametrize("count", ["0", "3", "-1", "many", "1 2"])
def test_a_count_out_of_range_changes_nothing(graphs, count):
    session = graphs.open(COUNTER)
    assert talk(session, "one", "two", f"/rewind {count}").text == "Give `/rewind` a number of turns from 1 to 2."
    assert graphs.channels(session)["seen"] == ["one", "two"]


def test_a_new_session_has_nothing_to_rewind(graphs):
    assert graphs.open(COUNTER).prompt("/rewind").text == "There is nothing to rewind."


def test_the_model_forgets_and_the_log_keeps_what_was_rewound(graphs, cli, model):
    model.script("Kept.", "Regretted.", "Anew.")
    session = graphs.open(assistant(), model=model)
    talk(session, "one", "two", "/rewind", "three")
    assert model.requests[-1].texts("user", "assistant") == ["one", "Kept.", "three"]
    assert "Regretted." in cli("sessions", "export", session.id).stdout
    assert graphs.state(session)["usage"]["input"] == 300
    cli("audit", "verify", session.id)


@pytest.mark.usefixtures("each_store")
def test_changes_by_the_models_tools_are_restored_after_one_question(graphs, machine, model, workspace):
    before = {"edited.txt": "a\r\nb\r\n", "deleted.txt": "gone", "folder/inner.txt": "deep", "binary": b"\xff\x00"}
    machine.write(before)
    (workspace / "deleted.txt").chmod(0o755)
    edit = ToolCall("edit_file", {"file_path": "edited.txt", "old_string": "b", "new_string": "c"})
    create = ToolCall("write_file", {"file_path": "created.txt", "content": "new"})
    deletions = [ToolCall("delete", {"file_path": path}) for path in ("deleted.txt", "folder", "binary")]
    model.script(ToolCall("read_file", {"file_path": "edited.txt"}), [edit, create, *deletions], "Done.")
    session = graphs.open(assistant(host_tools=["read_file", "edit_file", "write_file", "delete"]), model=model)
    assert {card.status for card in session.prompt("go").cards} == {"completed"}
    turn = graphs.restart(session, permission=allow).prompt("/rewind")
    [card] = turn.permissions
    assert str(workspace / "edited.txt") in [diff["path"] for diff in card.diffs]
    assert turn.text == "Went back 1 turn. Files restored: 5."
    for name, content in before.items():
        assert (workspace / name).read_bytes() == (content if isinstance(content, bytes) else content.encode())
    assert not (workspace / "created.txt").exists()
    assert (workspace / "deleted.txt").stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize(("prompts", "left"), [(["/rewind"], "two"), (["/rewind 2"], "one"), (["/rewind"] * 2, "one")])
def test_files_go_back_to_before_the_earliest_rewound_turn(graphs, workspace, prompts, left):
    talk(graphs.open(WRITER, permission=allow), "one", "two", "three", *prompts)
    assert files(workspace) == {"a.txt": left, "b.txt": left}


def test_refusing_keeps_the_files_and_still_rewinds_the_conversation(graphs, workspace):
    session = graphs.open(WRITER, "--approve", "all", permission=reject)
    assert "The files stay as they are" in talk(session, "one", "two", "/rewind").text
    assert (files(workspace), graphs.texts(session)) == ({"a.txt": "two", "b.txt": "two"}, ["one"])


@pytest.mark.parametrize("then", [["/rewind"], ["three", "/rewind 2"]], ids=["since", "in between"])
def test_a_file_that_something_else_changed_is_named_and_left(graphs, machine, workspace, then):
    session = graphs.open(WRITER, permission=allow)
    talk(session, "one", "two")
    machine.write({"a.txt": "mine"})
    report = talk(session, *then).text
    assert "Files restored: 1." in report and f"Not restored: `{workspace / 'a.txt'}`" in report
    assert files(workspace) == {"a.txt": "three" if "three" in then else "mine", "b.txt": "one"}


def test_a_file_that_changes_while_the_question_is_open_is_left(graphs, machine, workspace):
    def meddle(request):
        machine.write({"a.txt": "mine"})
        allow(request)

    assert "a.txt" in talk(graphs.open(WRITER, permission=meddle), "one", "two", "/rewind").text
    assert files(workspace) == {"a.txt": "mine", "b.txt": "one"}


def test_a_file_of_which_no_copy_was_kept_is_named_and_left(graphs, machine, workspace):
    machine.write({".env": "KEY=old"})
    session = graphs.open(single(["write_file", ".env", "KEY=new"]), permission=allow)
    assert f"Not restored: `{workspace / '.env'}`" in talk(session, "go", "/rewind").text
    assert (workspace / ".env").read_text() == "KEY=new"


def test_what_commands_did_is_named_and_not_undone(graphs, workspace):
    session = graphs.open(single(["tool", "execute", {"command": "echo made > made.txt"}]), permission=allow)
    turn = talk(session, "go", "/rewind")
    assert "Not undone: whatever `execute` did (calls: 1)" in turn.text
    assert (turn.permissions, files(workspace)) == ([], {"made.txt": "made\n"})


def test_the_agents_own_folders_are_restored_too(graphs):
    body = ["say", ["try", ["read_file", "/scratch/note"]]], ["write_file", "/scratch/note", ["prompt"]]
    assert talk(graphs.open(single(*body), permission=allow), "one", "two", "/rewind", "three").text == "one"
