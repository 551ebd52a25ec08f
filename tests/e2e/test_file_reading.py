"""`read_file`, `ls`, `glob` and `grep`."""

import os

import pytest

PROJECT = {
    "README.md": "a needle\n",
    "src/main.rs": "one\nneedle(a.*b)\nNEEDLE\nneedle\n",
    "src/deep/lib.rs": "nothing\n",
    ".hidden/x.rs": "",
}


@pytest.fixture
def use(tool_user):
    return tool_user()


def test_a_file_is_read_in_pages(use, machine):
    machine.write({"file": "".join(f"line {number}\n" for number in range(1, 251))})
    first = use.call("read_file", file_path="file").text.splitlines()
    assert (first[0], first[-1]) == ("@@ lines 1-100 of 250 | next offset 100 @@", "line 100")
    last = use.call("read_file", file_path="file", offset=248, limit=5).text
    assert last == "@@ lines 249-250 of 250 @@\nline 249\nline 250\n"
    assert use.call("read_file", file_path="file", offset=2**62).text == "No lines there: the file has 250."


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        pytest.param(b"a\r\nb\r\n", "of 2 @@\na\nb\n", id="CRLF"),
        pytest.param(b"\xef\xbb\xbfa\n", "of 1 @@\na\n", id="byte-order mark"),
        pytest.param(b"\ta  \n  b", "of 2 @@\n\ta  \n  b\n", id="tabs and no final newline"),
        pytest.param(b"\xff\xfe" + "é\r\n".encode("utf-16-le"), "of 1 @@\né\n", id="UTF-16LE"),
        pytest.param(b"\xfe\xff" + "é\n".encode("utf-16-be"), "of 1 @@\né\n", id="UTF-16BE"),
        pytest.param(b"caf\xe9 noir\n", "marks each unreadable byte @@\ncaf\ufffd noir\n", id="Latin-1"),
        pytest.param(b"", "The file is empty.", id="empty"),
        pytest.param(b"\x7fELF\0\0", "it is a binary file", id="binary"),
    ],
)
def test_a_messy_file_is_shown_as_text_or_explained(use, machine, content, shown):
    machine.write({"file": content})
    assert use.call("read_file", file_path="file").text.endswith(shown)


def test_an_image_is_attached(use, machine, model):
    machine.write({"picture": b"\x89PNG\r\n\x1a\n\0\0"})
    assert "image/png" in use.call("read_file", file_path="picture").text
    assert "data:image/png;base64,iVBORw0KGgoAAA==" in str(model.requests[-1].messages)


def test_long_lines_and_long_pages_are_cut(use, machine):
    machine.write({"line": "x" * 5_000_000 + "\nnext\n", "page": ("y" * 999 + "\n") * 1000})
    line = use.call("read_file", file_path="line").text
    assert (len(line) < 6000, line.endswith("more bytes on this line]\nnext\n")) == (True, True)
    assert use.call("read_file", file_path="page", limit=10**9).text.startswith(
        "@@ lines 1-60 of 1000 | next offset 60 "
    )
    assert len(use.call("grep", pattern="x", output_mode="content").text) < 600


def test_a_file_of_many_gigabytes_is_read_without_loading_it(use, workspace):
    with (workspace / "huge").open("wb") as file:
        file.write(b"line\n" * 100_000)
        file.truncate(8 << 30)
    assert use.call("read_file", file_path="huge", limit=1).text == "@@ lines 1-1 of many | next offset 1 @@\nline\n"
    assert use.session.client.process.resident_bytes() < 1 << 30
    (workspace / "huge").unlink()


def test_ls_lists_one_folder_by_name(use, machine, workspace):
    machine.write(PROJECT)
    (workspace / "empty").mkdir()
    assert use.call("ls").text.splitlines() == [".hidden/", "README.md", "empty/", "src/"]
    assert use.call("ls", path=str(workspace / "src")).text.splitlines() == ["src/deep/", "src/main.rs"]
    assert use.call("ls", path="empty").text == "No files."
    assert "does not exist" in use.call("ls", path="absent").text


def test_glob_matches_names_at_any_depth_and_paths_from_its_start(use, machine, workspace):
    machine.write(PROJECT)
    for arguments, found in [
        ({"pattern": "*.rs"}, [".hidden/x.rs", "src/deep/lib.rs", "src/main.rs"]),
        ({"pattern": "src/*.rs"}, ["src/main.rs"]),
        ({"pattern": "src/**/*.rs"}, ["src/deep/lib.rs", "src/main.rs"]),
        ({"pattern": "./*.{md,rs}"}, ["README.md"]),
        ({"pattern": "deep/*", "path": "src"}, ["src/deep/lib.rs"]),
        ({"pattern": f"{workspace}/src/*.rs"}, ["src/main.rs"]),
        ({"pattern": "*.py"}, ["No files."]),
    ]:
        assert use.call("glob", **arguments).text.splitlines() == found, arguments
    assert not use.call("glob", pattern="[").ok


def test_grep_finds_literal_text_in_three_modes(use, machine):
    machine.write(PROJECT | {"binary": b"\0needle", "crlf.txt": "pin\r\n", "utf16.txt": "pin\n".encode("utf-16")})
    for arguments, found in [
        ({"pattern": "needle"}, ["README.md", "src/main.rs"]),
        ({"pattern": "needle", "output_mode": "count"}, ["README.md: 1", "src/main.rs: 2"]),
        ({"pattern": "(a.*b", "output_mode": "content"}, ["src/main.rs:2: needle(a.*b)"]),
        ({"pattern": "pin", "output_mode": "content"}, ["crlf.txt:1: pin", "utf16.txt:1: pin"]),
        ({"pattern": "needle", "glob": "*.md"}, ["README.md"]),
        ({"pattern": "needle", "path": "src/main.rs"}, ["src/main.rs"]),
        ({"pattern": "needle", "max_count": 1}, ["README.md", "[Only the first 1 are shown. Narrow the search.]"]),
        ({"pattern": "n.edle"}, ["No matches."]),
    ]:
        assert use.call("grep", **arguments).text.splitlines() == found, arguments
    assert not use.call("grep", pattern="").ok


def test_searches_respect_gitignore(use, machine):
    kept = ["keep.log", "main.c", "sub/build/x.c", "sub/main.c"]
    ignored = ["a.log", "build/x.c", "sub/b.log", "sub/local.c", "private.c", "extra.c", ".git/x.c"]
    rules = {
        ".gitignore": "# Comment\r\n*.log\r\n!keep.log\r\n/build/\r\n",
        "sub/.gitignore": "local.c",
        ".git/info/exclude": "private.c",
        ".ignore": "extra.c",
    }
    machine.write(dict.fromkeys(kept + ignored, "needle") | rules)
    assert use.call("grep", pattern="needle").text.splitlines() == kept
    assert use.call("glob", pattern="*.{c,log}").text.splitlines() == kept
    assert use.call("grep", pattern="needle", path="sub").text.splitlines() == kept[2:]
    assert use.call("grep", pattern="needle", path="build").text == "build/x.c"
    assert use.call("read_file", file_path="a.log").ok


def test_a_workspace_within_a_repository_takes_its_ignore_rules(tool_user, machine, workspace):
    machine.write({".git/HEAD": "", ".gitignore": "*.log", "sub/a.log": "", "sub/a.c": ""})
    assert tool_user(folder=workspace / "sub").call("glob", pattern="*").text == "a.c"


def test_grep_skips_secret_like_files_and_says_so(use, machine):
    secret = [".env", "conf/.env.local", "id_rsa", "tls.key"]
    machine.write(dict.fromkeys(secret, "TOKEN=hush") | {".env.example": "TOKEN="})
    result = use.call("grep", pattern="TOKEN", output_mode="content").text
    assert result.startswith(".env.example:1: TOKEN=\n")
    assert "hush" not in result
    assert all(f"`{name}`" in result for name in secret)


def test_searches_pass_over_links_loops_and_pipes(use, machine, workspace):
    machine.write({"file": "needle", "../outside/file": "needle"})
    for name, target in {"loop": ".", "out": "../outside", "out-file": "../outside/file"}.items():
        (workspace / name).symlink_to(target)
    os.mkfifo(workspace / "pipe")
    assert use.call("grep", pattern="needle").text == "file"
    assert use.call("glob", pattern="**/*").text == "file"


def test_a_listing_says_that_it_was_cut_though_it_leaves_out_forbidden_files(tool_user, machine):
    machine.write({f"f{number:04}": "" for number in range(1001)})
    lines = tool_user("--store", machine.workspace / "a.db").call("ls").text.splitlines()
    assert "a.db" not in lines
    assert lines[-1] == "[Only the first 1000 are shown. Narrow the search.]"


def test_a_long_listing_is_cut_and_says_so(use, machine):
    machine.write({f"{number:04}": "" for number in range(1100)})
    for done in (use.call("ls"), use.call("glob", pattern="*")):
        assert done.text.splitlines()[-2:] == ["0999", "[Only the first 1000 are shown. Narrow the search.]"]
