"""The file tools and mentions, on text and names as they come from other systems."""

import os

import pytest

from harness.saving import FORMS, decomposed

TEXT = "première ligne\nclé = 日本語\ndernière\n"


@pytest.fixture
def use(tool_user):
    return tool_user("--approve", "edits")


def test_each_form_is_read_searched_and_edited_or_refused(use, machine, workspace):
    for form, save in FORMS.items():
        machine.write({"file": save(TEXT)})
        assert use.call("read_file", file_path="file").text.split("@@")[-1].split() == TEXT.split(), form
        found = use.call("grep", pattern="première", output_mode="content").text
        assert found.split(": ")[1].rstrip() == "première ligne", form
        edit = use.call("edit_file", file_path="file", old_string="clé = 日本語", new_string="clé = 한국어")
        refused = "UTF-16" in form
        assert (not edit.ok, "UTF-16" in edit.text) == (refused, refused), form
        assert (workspace / "file").read_bytes() == save(TEXT if refused else TEXT.replace("日本語", "한국어")), form


def test_a_mention_gives_the_same_lines_in_each_form(agent, machine, model, workspace):
    model.always("Seen.")
    client, path = agent("coder", model=model), workspace / decomposed("été #1 (50%)?.txt")
    for form, save in FORMS.items():
        machine.write({path.name: save(TEXT)})
        lines = "#L3:5" if form == "blank lines" else "#L2"
        client.new_session().prompt({"type": "resource_link", "name": "a", "uri": path.as_uri() + lines})
        prompt = model.requests[-1].prompt
        assert [line in prompt for line in TEXT.splitlines()] == [False, True, False], form
        assert "\r" not in prompt, form


def test_grep_finds_accents_in_either_encoding(use, machine):
    machine.write({"composed": "un café\n", "decomposed": decomposed("un café\n"), "other": "un cafè\n"})
    for pattern in ("café", decomposed("café")):
        assert use.call("grep", pattern=pattern).text.splitlines() == ["composed", "decomposed"]


@pytest.mark.parametrize(
    ("content", "old", "cause"),
    [
        (decomposed("café noir\n"), "café noir", "accents"),
        ("café noir\n", decomposed("café noir"), "accents"),
        ("prix\u00a0: 5\n", "prix : 5", "whitespace differs"),
        ("a\u3000b\n", "a b", "whitespace differs"),
        ("a\rb\r", "a\nb", "whitespace differs"),
    ],
    ids=["decomposed file", "decomposed text", "no-break space", "wide space", "lone CR"],
)
def test_an_edit_that_misses_by_something_invisible_says_what(use, machine, workspace, content, old, cause):
    machine.write({"file": content})
    assert cause in use.call("edit_file", file_path="file", old_string=old, new_string="new").text
    assert (workspace / "file").read_bytes() == content.encode()


def test_an_edit_leaves_the_encoding_of_other_accents_alone(use, machine, workspace):
    mixed = "é " + decomposed("é") + "\n"
    machine.write({"file": mixed + "key\n"})
    assert use.call("edit_file", file_path="file", old_string="key", new_string=decomposed("ü")).ok
    assert (workspace / "file").read_text() == mixed + decomposed("ü\n")


def test_names_in_any_script_work_in_a_workspace_with_such_a_name(tool_user, workspace):
    root = workspace / decomposed("Mes données 资料")
    root.mkdir()
    use = tool_user("--approve", "all", folder=root)
    for name in [decomposed("été"), "한글 문서", "ملف جديد", "🙂\u200d↔", "a\u00a0b", " padded "]:
        path = f"{name}/{name}.txt"
        assert use.call("write_file", file_path=path, content="saved").card.paths == [str(root / path)]
        assert use.call("ls").text == f"{name}/"
        assert (
            use.call("glob", pattern=f"**/{name}.*").text == use.call("grep", pattern="saved", path=name).text == path
        )
        assert "saved" in use.call("execute", command=f"cat '{root / path}'").text
        assert use.call("delete", file_path=name).ok
        assert os.listdir(root) == []


def test_a_gitignore_from_windows_applies(use, machine):
    machine.write({".gitignore": "\ufeffété/\r\nmy notes.txt  \r\n", "été/a.txt": "", "my notes.txt": "", "b.txt": ""})
    assert use.call("glob", pattern="*.txt").text == "b.txt"
