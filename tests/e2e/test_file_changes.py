"""`write_file`, `edit_file` and `delete`: no byte changes but those that were asked for."""

import os
import stat

import pytest

from harness.models import ToolCall

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def use(tool_user):
    return tool_user("--approve", "edits")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        pytest.param(b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\ny", b"a\r\nx\r\ny\r\nc\r\n", id="CRLF"),
        pytest.param(b"a\nb\r\nc\nd\r\n", "b", "b\nx", b"a\nb\r\nx\r\nc\nd\r\n", id="mixed endings"),
        pytest.param(b"a\r\nb\nc\r\n", "a\nb\nc", "a\nb\nC", b"a\r\nb\nC\r\n", id="mixed within the span"),
        pytest.param(b"50%\r100%\nkey\n", "key", "lock", b"50%\r100%\nlock\n", id="lone CR"),
        pytest.param(BOM + b"key\n", "key", "lock", BOM + b"lock\n", id="byte-order mark"),
        pytest.param(b"caf\xe9\nkey\n", "key", "lock", b"caf\xe9\nlock\n", id="Latin-1"),
        pytest.param(b"\tif a:\n\t\tb  \n", "\t\tb", "\t\tc", b"\tif a:\n\t\tc  \n", id="tabs"),
        pytest.param(b"a\nkey", "key", "lock", b"a\nlock", id="no final newline"),
        pytest.param("naïve é\n".encode(), "é", "è 🌍", "naïve è 🌍\n".encode(), id="multibyte"),
        pytest.param(b"a.*b $1\n", ".*", "$0\\1", b"a$0\\1b $1\n", id="no pattern syntax"),
        pytest.param(b"all\n", "all\n", "", b"", id="to nothing"),
    ],
)
def test_an_edit_changes_only_its_span(use, machine, before, old, new, after):
    machine.write({"file": before})
    assert use.call("edit_file", file_path="file", old_string=old, new_string=new).ok
    assert (machine.workspace / "file").read_bytes() == after
    assert os.listdir(machine.workspace) == ["file"]


@pytest.mark.parametrize(
    ("before", "old", "complaint"),
    [
        (b"\tif a:\n", "    if a:", "whitespace differs"),
        (b"a\n", "b", "not found"),
        (b"a a\n", "a", "occurs 2 times"),
        (b"a\n", "", "empty"),
        (b"new\n", "new", "the same"),
        (b"caf\xe9\n", "café", "not UTF-8"),
        ("key\n".encode("utf-16"), "k", "UTF-16"),
    ],
)
def test_an_edit_that_is_refused_says_why(use, machine, before, old, complaint):
    machine.write({"file": before})
    done = use.call("edit_file", file_path="file", old_string=old, new_string="new")
    assert not done.ok
    assert complaint in done.text
    assert (machine.workspace / "file").read_bytes() == before


def test_replace_all_replaces_and_counts_each(use, machine):
    machine.write({"file": "a b a\na\n"})
    assert (
        "3 occurrences"
        in use.call("edit_file", file_path="file", old_string="a", new_string="aa", replace_all=True).text
    )
    assert (machine.workspace / "file").read_text() == "aa b aa\naa\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [(b"old\n", b"a\nb\n"), (b"old\r\n", b"a\r\nb\r\n"), (BOM + b"old\n", BOM + b"a\nb\n")],
    ids=["LF", "CRLF", "byte-order mark"],
)
def test_a_rewritten_file_keeps_its_style(use, machine, before, after):
    machine.write({"file": before})
    assert use.call("write_file", file_path="file", content="a\nb\n").ok
    assert (machine.workspace / "file").read_bytes() == after


def test_a_lossy_reading_is_not_written_back(use, machine):
    machine.write({"file": b"caf\xe9\nold\n"})
    assert "not UTF-8" in use.call("write_file", file_path="file", content="caf\ufffd\nnew\n").text
    assert (machine.workspace / "file").read_bytes() == b"caf\xe9\nold\n"
    assert use.call("write_file", file_path="file", content="café\nnew\n").ok


@pytest.mark.parametrize("mode", [0o755, 0o600, 0o664], ids=oct)
def test_the_mode_survives(use, machine, mode):
    machine.write({"file": "a"})
    file = machine.workspace / "file"
    file.chmod(mode)
    assert use.call("edit_file", file_path="file", old_string="a", new_string="b").ok
    assert use.call("write_file", file_path="file", content="c").ok
    assert stat.S_IMODE(file.stat().st_mode) == mode


def test_a_read_only_file_is_not_replaced(use, machine):
    machine.write({"file": "a"})
    (machine.workspace / "file").chmod(0o444)
    assert "read-only" in use.call("write_file", file_path="file", content="b").text
    assert {path.name: path.read_text() for path in machine.workspace.iterdir()} == {"file": "a"}


def test_a_new_file_gets_its_folders_and_the_usual_mode(use, machine, workspace):
    machine.write({"usual": ""})
    assert use.call("write_file", file_path="a/b/c.txt", content="").ok
    assert (workspace / "a/b/c.txt").stat().st_mode == (workspace / "usual").stat().st_mode


def test_an_edit_through_a_link_changes_the_target_and_keeps_the_link(use, machine, workspace):
    machine.write({"real/file": "a"})
    (workspace / "link").symlink_to("real/file")
    done = use.call("edit_file", file_path="link", old_string="a", new_string="b")
    assert done.card.paths == [str(workspace / "real/file")]
    assert (workspace / "link").is_symlink()
    assert (workspace / "real/file").read_text() == "b"


def test_a_write_is_one_stroke_so_hard_links_and_open_readers_keep_the_old_content(use, machine, workspace):
    machine.write({"file": "old"})
    other = machine.scratch("hard-link")
    other.hardlink_to(workspace / "file")
    with (workspace / "file").open() as reader:
        assert use.call("write_file", file_path="file", content="new").ok
        assert reader.read() == "old"
    assert ((workspace / "file").read_text(), other.read_text()) == ("new", "old")


def test_calls_on_one_file_in_one_reply_happen_in_order(use, machine):
    steps = [
        ToolCall("edit_file", {"file_path": "f", "old_string": str(n), "new_string": str(n + 1)}) for n in range(8)
    ]
    create, read = ToolCall("write_file", {"file_path": "f", "content": "0"}), ToolCall("read_file", {"file_path": "f"})
    done = use.each(create, *steps, read)
    assert [it.ok for it in done] == [True] * 10
    assert done[-1].text.endswith("\n8\n")


def test_delete_takes_a_file_a_folder_or_a_link_but_never_what_a_link_names(use, machine, workspace):
    machine.write({"file": "", "folder/sub/file": "", "kept/file": "", "../outside/file": ""})
    (workspace / "link").symlink_to("kept")
    (workspace / "broken").symlink_to("nowhere")
    (workspace / "folder/out").symlink_to("../../outside")
    for name in ("file", "folder", "link", "broken"):
        assert use.call("delete", file_path=name).ok
    assert sorted(str(path.relative_to(workspace)) for path in workspace.rglob("*")) == ["kept", "kept/file"]
    assert (workspace / "../outside/file").exists()


def test_a_path_of_the_wrong_kind_is_explained(use, machine, workspace):
    machine.write({"folder/file": "a"})
    os.mkfifo(workspace / "pipe")
    for tool, arguments, complaint in [
        ("edit_file", {"file_path": "absent", "old_string": "a", "new_string": "b"}, "does not exist"),
        ("delete", {"file_path": "absent"}, "does not exist"),
        ("write_file", {"file_path": "folder", "content": ""}, "is a folder"),
        ("write_file", {"file_path": "folder/file/inner", "content": ""}, "under a file"),
        ("write_file", {"file_path": "pipe", "content": ""}, "not a regular file"),
        ("read_file", {"file_path": "pipe"}, "not a regular file"),
        ("read_file", {"file_path": "folder"}, "is a folder"),
        ("ls", {"path": "folder/file"}, "not a folder"),
    ]:
        done = use.call(tool, **arguments)
        assert (done.ok, complaint in done.text) == (False, True), done.text


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (ToolCall("write_file", {"file_path": "file"}), "content"),
        (ToolCall("write_file", {"file_path": 7, "content": ""}), "file_path"),
        (ToolCall("write_file", '{"file_path": "file", "content": "cut sh'), "JSON"),
        (ToolCall("read_file", {"file_path": "file", "offset": -1}), "offset"),
        (ToolCall("shred", {}), "shred"),
    ],
)
def test_a_malformed_call_fails_its_card_and_tells_the_model(use, workspace, call, complaint):
    [done] = use.each(call)
    assert not done.ok
    assert complaint in done.text
    assert os.listdir(workspace) == []


def test_a_change_to_a_large_file_shows_only_its_surroundings(use, machine, workspace):
    filler = "filler filler filler\n" * 100_000
    machine.write({"large": filler + "key\n" + filler})
    done = use.call("edit_file", file_path="large", old_string="key", new_string="lock")
    [diff] = done.card.diffs
    assert ("key" in diff["oldText"], "lock" in diff["newText"], len(diff["newText"]) < 1000) == (True, True, True)
    assert done.card["locations"][0]["line"] == 100_001
    assert (workspace / "large").read_text() == filler + "lock\n" + filler


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_replacing_all_in_a_large_file_shows_and_changes_only_that_stretch(use, workspace, ending):
    filler, context = f"filler{ending}" * 100_000, f"filler{ending}" * 3
    old, new = (f"a {word}{ending}between{ending}b {word}{ending}" for word in ("key", "lock"))
    (workspace / "large").write_bytes((filler + old + filler).encode())
    done = use.call("edit_file", file_path="large", old_string="key", new_string="lock", replace_all=True)
    [diff] = done.card.diffs
    assert (diff["oldText"], diff["newText"]) == (context + old + context, context + new + context)
    assert (workspace / "large").read_bytes() == (filler + new + filler).encode()


def test_the_diff_of_a_large_deleted_file_is_cut_and_says_so(use, machine):
    machine.write({"large": "filler filler filler\n" * 100_000})
    done = use.call("delete", file_path="large")
    assert done.ok
    assert len(done.card.diffs[0]["oldText"]) <= 1 << 20
    assert "not shown" in done.card.text


def test_a_file_past_the_size_limit_can_be_deleted_but_not_edited(use, workspace):
    with (workspace / "huge").open("wb") as file:
        file.truncate(300 << 20)
    refusal = use.call("edit_file", file_path="huge", old_string="a", new_string="b")
    assert (refusal.ok, "256 MiB" in refusal.text) == (False, True), refusal.text
    assert use.call("delete", file_path="huge").ok
    assert os.listdir(workspace) == []


def test_a_guests_own_calls_read_and_write_exactly(agent, component, machine, workspace):
    machine.write({"crlf": "a\r\na\r\n", "latin": b"caf\xe9!", "folder/file": ""})
    session = agent(component("tests/guests/basics"), "--approve", "edits").new_session()
    for prompt, answer in [
        ("read crlf", r'"a\r\na\r\n"'),
        ("edit crlf|a|b", "2 replaced"),
        ("write crlf|lf\n", "written"),
        ("read crlf", r'"lf\n"'),
        ("bytes latin", "[102, 233, 33]"),
        ("list .", '[("crlf", false, 3), ("folder", true, 0), ("latin", false, 5)]'),
        ("remove folder", "removed"),
    ]:
        assert session.prompt(prompt).text == answer
    assert "not UTF-8" in session.prompt("read latin").text
    assert sorted(os.listdir(workspace)) == ["crlf", "latin"]
