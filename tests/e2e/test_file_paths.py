"""Which paths the file tools accept, and reads and writes through an editor."""

import os

import pytest

from harness import Editor, allow
from harness.driver import Driver

EDIT = {"old_string": "saved", "new_string": "edited"}


def every_tool(path, folder):
    return [
        ("read_file", {"file_path": path}),
        ("grep", {"pattern": "saved", "path": path}),
        ("ls", {"path": folder}),
        ("glob", {"pattern": "*", "path": folder}),
        ("edit_file", {"file_path": path} | EDIT),
        ("write_file", {"file_path": path, "content": "x"}),
        ("write_file", {"file_path": f"{folder}/new/file", "content": "x"}),
        ("delete", {"file_path": path}),
    ]


@pytest.mark.parametrize("folder", ["../workspace-x", "{top}/workspace-x", "sub/../../workspace-x", "link", "~"])
def test_a_path_out_of_the_root_is_denied_and_never_reaches_the_editor(tool_user, machine, workspace, folder):
    machine.write({"../workspace-x/file": "saved", "../home/file": "saved", "sub/file": ""})
    (workspace / "link").symlink_to("../workspace-x")
    folder = folder.format(top=workspace.parent)
    use = tool_user("--approve", "all", editor=Editor())
    for tool, arguments in every_tool(f"{folder}/file", folder):
        done = use.call(tool, **arguments)
        assert (done.ok, "outside the workspace" in done.text) == (False, True), done.text
    assert use.session.client.requests == []
    assert {path.name: path.read_text() for path in (workspace.parent / "workspace-x").iterdir()} == {"file": "saved"}


@pytest.mark.parametrize("folder", ["sub", "{top}/workspace/sub", "../workspace/./sub/", "link"])
def test_any_spelling_of_a_path_in_the_root_works(tool_user, machine, workspace, folder):
    machine.write({"sub/file": "saved"})
    (workspace / "link").symlink_to(workspace / "sub")
    folder = folder.format(top=workspace.parent)
    use = tool_user("--approve", "edits")
    assert [use.call(tool, **arguments).ok for tool, arguments in every_tool(f"{folder}/file", folder)] == [True] * 8
    assert os.listdir(workspace / "sub") == ["new"]


@pytest.mark.parametrize("editor", [None, Editor()], ids=["disk", "editor"])
def test_a_link_to_a_file_outside_is_neither_read_nor_written(tool_user, machine, workspace, editor):
    machine.write({"../present": "saved"})
    use = tool_user("--approve", "all", editor=editor)
    for name in ("present", "absent"):
        (workspace / name).symlink_to(f"../{name}")
        assert not use.call("read_file", file_path=name).ok
        assert not use.call("write_file", file_path=name, content="x").ok
    assert use.session.client.requests == []
    assert ((workspace / "../present").read_text(), (workspace / "../absent").exists()) == ("saved", False)


def test_a_link_takes_on_the_rules_of_its_target(tool_user, machine, workspace):
    machine.write({".env": "x", ".git/config": "x"})
    (workspace / "notes").symlink_to(".env")
    (workspace / "settings").symlink_to(".git/config")
    use = tool_user("--approve", "edits", permission=allow)
    assert use.call("read_file", file_path="notes").asked
    assert use.call("write_file", file_path="settings", content="y").asked


def test_a_root_that_is_a_link_takes_both_spellings_and_shows_the_clients(tool_user, machine, workspace):
    machine.write({"file": "saved"})
    alias = machine.scratch("alias")
    alias.symlink_to(workspace)
    use = tool_user("--approve", "edits", folder=alias)
    for root in (alias, workspace):
        for tool, arguments in [("read_file", {}), ("write_file", {"content": root.name})]:
            done = use.call(tool, file_path=str(root / "file"), **arguments)
            assert (done.ok, done.card.paths) == (True, [str(alias / "file")])


def test_an_additional_directory_is_part_of_the_workspace(agent, model, machine):
    machine.write({"../library/file": "saved"})
    library = str(machine.workspace.parent / "library")
    client = agent("coder", "--approve", "edits", model=model)
    use = Driver(client, model, additionalDirectories=[library])
    assert use.call("grep", pattern="saved", path=library).text == f"{library}/file"
    assert use.call("edit_file", file_path="../library/file", **EDIT).ok
    assert not Driver(client, model).call("read_file", file_path="../library/file").ok


@pytest.mark.parametrize(
    "name", ["a b.txt", "a%20b", "日本語 é.txt", "-rf", "[x]*?.txt", "a\nb", "`a`\"'\\", "~a", "a:b"]
)
def test_an_odd_name_is_taken_as_it_is(tool_user, workspace, name):
    use = tool_user("--approve", "edits")
    written = use.call("write_file", file_path=name, content="saved")
    assert "\n" not in written.card.title
    assert os.listdir(workspace) == [name]
    assert use.call("edit_file", file_path=name, **EDIT).card.paths == [str(workspace / name)]
    assert use.call("grep", pattern="edited").text == name
    assert use.call("delete", file_path=name).ok


def test_a_name_that_is_not_utf8_does_not_spoil_a_search(tool_user, machine):
    machine.write({os.fsdecode(b"caf\xe9"): "needle", "plain": "needle"})
    use = tool_user()
    assert use.call("ls").text == use.call("grep", pattern="needle").text == "caf\ufffd\nplain"


def test_an_unusable_path_is_an_error(tool_user, workspace):
    use = tool_user("--approve", "all")
    for path in ("", "a\0b", "x" * 300, "x/" * 3000):
        assert not use.call("write_file", file_path=path, content="x").ok
    assert os.listdir(workspace) == []


def test_unsaved_text_is_read_and_edited_through_the_editor_alone(tool_user, machine, workspace):
    machine.write({"file": "on disk\n"})
    editor = Editor({workspace / "file": "not yet saved\n"})
    use = tool_user(editor=editor, permission=allow)
    assert use.call("read_file", file_path="file").text.endswith("\nnot yet saved\n")
    assert use.call("edit_file", file_path="file", **EDIT).turn.permissions[0].diffs[0]["oldText"] == "not yet saved\n"
    assert editor.buffers == {workspace / "file": "not yet edited\n"}
    assert (workspace / "file").read_text() == "on disk\n"


@pytest.mark.parametrize("blank_if_absent", [False, True])
def test_a_new_file_is_made_by_the_editor(tool_user, workspace, blank_if_absent):
    editor = Editor({workspace / "sub/file": ""} if blank_if_absent else {})
    use = tool_user("--approve", "edits", editor=editor)
    assert "does not exist" in use.call("read_file", file_path="sub/file").text
    assert use.call("write_file", file_path="sub/file", content="x").card.diffs[0]["oldText"] is None
    assert editor.buffers == {workspace / "sub/file": "x"}
    assert os.listdir(workspace / "sub") == []


def test_typing_in_the_editor_while_deciding_is_not_overwritten(tool_user, machine, workspace):
    def type_and_allow(request):
        editor.buffers[workspace / "file"] = "saved, and more"
        allow(request)

    machine.write({"file": "saved"})
    editor = Editor()
    assert (
        "changed after"
        in tool_user(editor=editor, permission=type_and_allow).call("edit_file", file_path="file", **EDIT).text
    )
    assert editor.buffers == {workspace / "file": "saved, and more"}


@pytest.mark.parametrize(
    ("stored", "shown"),
    [(b"caf\xe9 saved\n", None), (b"a\r\nsaved\n", "a\nsaved\n"), (b"\xef\xbb\xbfsaved\n", "saved\n")],
    ids=["Latin-1", "mixed endings", "byte-order mark"],
)
def test_a_file_that_the_editor_would_alter_is_changed_on_disk(tool_user, machine, workspace, stored, shown):
    machine.write({"file": stored})
    use = tool_user("--approve", "edits", editor=Editor({workspace / "file": shown} if shown else {}))
    assert use.call("edit_file", file_path="file", **EDIT).ok
    assert (workspace / "file").read_bytes() == stored.replace(b"saved", b"edited")
    assert use.session.params("fs/write_text_file") == []


def test_a_write_that_the_editor_refuses_fails_and_leaves_the_disk_alone(tool_user, machine, workspace):
    machine.write({"file": "saved"})
    use = tool_user("--approve", "edits", editor=Editor())
    use.session.client.handlers["fs/write_text_file"] = lambda request: request.fail(-32603, "the buffer is locked")
    done = use.call("edit_file", file_path="file", **EDIT)
    assert (done.ok, "the buffer is locked" in done.text) == (False, True)
    assert (workspace / "file").read_text() == "saved"


@pytest.mark.parametrize("offered", ["readTextFile", "writeTextFile"])
def test_only_the_method_that_the_editor_offers_is_used(tool_user, machine, offered):
    machine.write({"file": "saved"})
    use = tool_user("--approve", "edits", editor=Editor(), capabilities={"fs": {offered: True}})
    assert use.call("edit_file", file_path="file", **EDIT).ok
    methods = {request.method for request in use.session.client.requests}
    assert methods == {"fs/read_text_file" if offered == "readTextFile" else "fs/write_text_file"}
    assert (machine.workspace / "file").read_text() == ("edited" if offered == "readTextFile" else "saved")
