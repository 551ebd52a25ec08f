"""What a confined command can and cannot reach. Each test makes the files and sockets that it tries."""

import shlex
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from harness import allow, reject, tool
from harness.driver import Driver, eventually
from harness.models import ToolCall

PYTHON = Path(sys.executable).resolve()


@pytest.fixture
def coder(agent, model, machine):
    def start(*flags, env=None, permission=allow, **session):
        env = {"PATH": f"{machine.env['PATH']}:{PYTHON.parent}"} | (env or {})
        return Driver(agent("coder", *flags, model=model, permission=permission, env=env), model, **session)

    return start


def python(code):
    return f"{PYTHON} -I -S -c {shlex.quote(code)}"


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_reads_stay_in_the_workspace(coder, machine, workspace):
    outside = [machine.home / "diary", machine.home / ".ssh/config", Path(f"{workspace}-x/file"), machine.scratch("a")]
    for file in outside:
        put(file, "PRIVATE\n")
    put(workspace / "inside", "public\n")
    (workspace / "link").symlink_to(outside[0])
    shell, command = coder(), f"cat inside link ../home/diary {shlex.join(map(str, outside))}"
    confined = shell.run(command).text
    assert "public" in confined
    assert "PRIVATE" not in confined
    assert shell.run(command, unconfined=True).text.count("PRIVATE") == 6


def test_writes_stay_in_the_workspace(coder, machine, workspace):
    outside = put(machine.home / "diary", "kept\n")
    toolchain = put(machine.home / ".cargo/bin/tool", "kept\n")
    (workspace / "link").symlink_to(outside)
    shell = coder()
    command = f"for file in inside link {outside} {toolchain} ../new; do echo changed > $file; done"
    shell.run(command)
    assert (workspace / "inside").read_text() == "changed\n"
    assert outside.read_text() == toolchain.read_text() == "kept\n"
    assert not (workspace.parent / "new").exists()
    assert shell.run(command, unconfined=True).ok
    assert outside.read_text() == toolchain.read_text() == "changed\n"


def test_additional_directories_are_part_of_the_workspace(coder, machine):
    extra = put(machine.scratch("extra") / ".env", "PRIVATE\n").parent
    outcome = coder(additionalDirectories=[str(extra)]).run(f"echo made > {extra}/file; cat {extra}/.env")
    assert (extra / "file").read_text() == "made\n"
    assert "PRIVATE" not in outcome.text


def test_a_workspace_behind_a_link_works(coder, machine, workspace):
    alias = machine.scratch("my project")
    alias.symlink_to(workspace)
    assert coder(cwd=alias).run("touch made").ok
    assert (workspace / "made").exists()


def test_toolchains_and_configured_folders_are_readable(coder, machine):
    sdk, prefix = machine.scratch("sdk"), machine.scratch("prefix")
    readable = [sdk / "file", machine.home / ".rustup/file", prefix / "bin/file", prefix / "lib/file"]
    hidden = [machine.home / ".cargo/credentials.toml", prefix / "notes"]
    for file in readable + hidden:
        put(file, "public\n" if file in readable else "PRIVATE\n")
    put(machine.acpkit_home / "config.toml", f'shell_readable = ["{sdk}"]')
    shell = coder(env={"PATH": f"{machine.env['PATH']}:{prefix}/bin:{machine.home}"})
    printed = shell.run(f"cat {shlex.join(map(str, readable + hidden))}; touch {sdk}/new").text
    assert printed.count("public") == len(readable)
    assert "PRIVATE" not in printed
    assert not (sdk / "new").exists()


def test_the_temporary_folder_is_private_and_emptied(coder):
    shell = coder()
    with tempfile.NamedTemporaryFile() as shared:
        assert not shell.run(f"test -e {shared.name}").ok
        assert shell.run(f"test -e {shared.name}", unconfined=True).ok
    made = shell.run('file=$(mktemp) && echo data > "$file" && test -s "$file" && echo "$file"')
    assert made.ok
    file = made.text.splitlines()[0]
    assert not Path(file).exists()
    assert not shell.run(f"test -e {file}").ok


def test_secret_like_files_can_be_neither_read_nor_changed(coder, machine, workspace):
    secrets = [".env", ".env.local", "deep/er/.ENV", "deep/server.key", "id_rsa", ".aws/config", "ignored/secrets.json"]
    machine.write(dict.fromkeys(secrets, "PRIVATE\n") | {".env.example": "public\n", ".gitignore": "ignored\n"})
    (workspace / "alias").symlink_to(".env")
    shell, names = coder(), " ".join(secrets)
    command = f"cat alias .env.example {names}"
    printed = shell.run(
        f"{command}; grep -r PRIV .; cp .env copy; ln .env hard; mv .env moved; cat copy hard moved"
    ).text
    assert "public" in printed
    assert "PRIVATE" not in printed
    shell.run(f"for file in {names}; do echo changed > $file; rm -f $file; done")
    assert shell.run(command, unconfined=True).text.count("PRIVATE") == len(secrets) + 1


@pytest.mark.parametrize("covered", [".env", ".git/config"])
def test_only_the_folders_that_hold_a_covered_file_cannot_move(coder, machine, workspace, covered):
    machine.write({f"a/b/{covered}": "kept\n", "a/b/plain/file": "public\n"})
    shell = coder()
    for folder in ("a", "a/b"):
        assert "busy" in shell.run(f"mv {folder} moved").text
    assert (workspace / "a/b" / covered).read_text() == "kept\n"
    # Unlike `mv`, these would fail between two mounts.
    assert shell.run(python("import os; os.rename('a/b/plain', 'moved'); os.link('moved/file', 'a/link')")).ok


def test_one_command_cannot_uncover_a_secret_for_another(coder, model, machine, workspace):
    machine.write({"config/.env": "PRIVATE\n", "config/plain": "public\n"})
    shell = coder()
    # The search does not look in a `.git`.
    command = "mkdir -p a/.git; mv config a/.git; touch begun; until [ -e go ]; do sleep 0.05; done"
    turn = shell.start(ToolCall("execute", {"command": command}))
    eventually((workspace / "begun").exists, "the command started")
    printed = Driver(shell.client, model).run("grep -r -e PRIV -e publ .").text
    model.script("Done.")
    (workspace / "go").touch()
    turn.wait()
    assert "public" in printed
    assert "PRIVATE" not in printed


SHED_MOUNTS = """
import ctypes, os, threading
libc, workspace = ctypes.CDLL(None), os.open(".", os.O_RDONLY)
NEW_USER, NEW_MOUNTS, BIND_ALL, DETACH = 0x10000000, 0x20000, 0x5000, 2
if libc.unshare(NEW_USER | NEW_MOUNTS) == 0:
    libc.mount(b"/dev", b"/dev", None, BIND_ALL, None)
    os.chdir("/dev")
    libc.pivot_root(b".", b".")
    libc.umount2(b".", DETACH)
    os.rename(".env", "moved", src_dir_fd=workspace, dst_dir_fd=workspace)
threading.Thread(target=print, args=["threads work"]).start()
"""


def test_a_command_cannot_shed_its_mounts_in_a_namespace_of_its_own(coder, machine):
    machine.write({".env": "PRIVATE\n"})
    shell = coder()
    assert "threads work" in shell.run(python(SHED_MOUNTS)).text
    assert "PRIVATE" not in shell.run("cat moved").text


# Both calls are malformed, so the kernel would refuse them too, but for another reason.
CLONE = """
import ctypes, errno
libc, stack = ctypes.CDLL(None, use_errno=True), ctypes.create_string_buffer(4096)
NEW_USER, SAME_FOLDER, CLONE3 = 0x10000000, 0x200, 435
libc.clone(libc.getpid, ctypes.byref(stack, 2048), NEW_USER | SAME_FOLDER, None)
print(errno.errorcode[ctypes.get_errno()])
libc.syscall(CLONE3, None, 0)
print(errno.errorcode[ctypes.get_errno()])
"""


def test_a_command_cannot_start_another_in_a_user_namespace(coder):
    assert coder().run(python(CLONE)).text.split()[:2] == ["EPERM", "ENOSYS"]


def test_too_many_covered_files_and_folders_are_refused(coder, machine, workspace):
    machine.write({f"{number}/a/b/.env": "PRIVATE\n" for number in range(490)})
    shell = coder()
    assert "PRIVATE" not in shell.run("cat */a/b/.env && touch made").text
    assert (workspace / "made").exists()
    machine.write({f"{number}/a/b/.env": "PRIVATE\n" for number in range(490, 510)})
    assert "over 2000 secret-like or protected files and folders" in shell.run("true").text


def test_protected_files_can_be_read_but_not_changed(coder, machine, workspace):
    protected = [".git/config", ".vscode/tasks.json", ".mcp.json", "sub/.git/config", ".agents/skills/a/SKILL.md"]
    machine.write(dict.fromkeys([*protected, "plain"], "kept\n"))
    shell, names = coder(), " ".join([*protected, "plain"])
    assert shell.run(f"cat {names}").text.count("kept") == len(protected) + 1
    change = f"for file in {names}; do echo changed > $file; done"
    shell.run(f"{change}; touch .git/hook; mv .git moved; rm -rf .vscode .mcp.json")
    assert [(workspace / name).read_text() for name in protected] == ["kept\n"] * len(protected)
    assert not (workspace / ".git/hook").exists()
    assert (workspace / "plain").read_text() == "changed\n"
    assert shell.run(change, unconfined=True).ok
    assert (workspace / ".git/config").read_text() == "changed\n"


def test_protected_files_cannot_be_created(coder, workspace):
    outcome = coder().run("mkdir -p .zed sub/.vscode; touch .zed/settings.json sub/.vscode/tasks.json .mcp.json plain")
    for name in (".zed", "sub/.vscode", ".mcp.json", ".git", ".idea"):
        assert not (workspace / name).exists()
    assert (workspace / "plain").exists()
    assert list(workspace.glob(".mcp.json.blocked-*"))
    assert "renamed" in outcome.text
    assert not outcome.ok


def test_an_approved_protected_write_survives_a_running_command(coder, model, workspace):
    shell = coder()
    command = "touch begun; until [ -e go ]; do sleep 0.05; done"
    turn = shell.start(ToolCall("execute", {"command": command}))
    eventually((workspace / "begun").exists, "the command started")
    assert Driver(shell.client, model).call("write_file", file_path=".mcp.json", content="{}").ok
    model.script("Done.")
    (workspace / "go").touch()
    turn.wait()
    assert (workspace / ".mcp.json").read_text() == "{}"


def test_the_hosts_own_files_are_hidden_inside_a_workspace(coder, machine, workspace):
    machine.write({"conf/servers.json": '{"mcpServers": {}}', "conf/plain": "public\n"})
    shell = coder("--mcp-config", workspace / "conf/servers.json", "--store", workspace / "log.db")
    printed = shell.run("cat conf/*; head -c 6 log.db; echo changed > conf/servers.json; mv conf moved").text
    assert "public" in printed
    assert "mcpServers" not in printed
    assert "SQLite" not in printed
    assert (workspace / "conf/servers.json").read_text() == '{"mcpServers": {}}'


def test_the_host_process_is_out_of_sight(coder):
    shell = coder()
    command = f"grep -a coder /proc/{shell.client.process.pid}/cmdline"
    assert not shell.run(command).ok
    assert shell.run(command, unconfined=True).ok


@pytest.mark.parametrize("kind", ["tcp", "udp", "unix", "unix-datagram", "abstract"])
def test_no_outside_socket_can_be_reached(coder, workspace, monkeypatch, kind):
    family = socket.AF_INET if kind in ("tcp", "udp") else socket.AF_UNIX
    streams = kind not in ("udp", "unix-datagram")
    # A socket's path is short, so it is given relative to the workspace.
    monkeypatch.chdir(workspace)
    with socket.socket(family, socket.SOCK_STREAM if streams else socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0) if family == socket.AF_INET else "" if kind == "abstract" else "service.sock")
        if streams:
            server.listen()
        server.setblocking(False)
        receive = (lambda: server.accept()[0].close()) if streams else (lambda: server.recv(1))
        client = f"socket.socket({family.value}, {server.type.value})"
        command = python(
            f"import socket; print('tried'); s = {client}; s.connect({server.getsockname()!r}); s.send(b'x')"
        )

        shell = coder()
        assert "tried\n" in shell.run(command).text
        with pytest.raises(BlockingIOError):
            receive()
        assert shell.run(command, unconfined=True).ok
        receive()


def test_a_command_can_talk_to_itself(coder):
    code = "from socket import *; a = create_server(('127.0.0.1', 0)); create_connection(a.getsockname()); socketpair()"
    assert coder().run(python(code)).text == "[Exit status 0]"


@pytest.mark.parametrize("mode", ["plan", "ask"])
def test_the_shell_only_reads_in_a_mode_that_cannot_write(coder, machine, workspace, mode):
    machine.write({"file": "kept\n"})
    shell = coder("--approve", "all")
    shell.session.prompt(f"/{mode}")
    assert shell.run("cat file && mktemp").ok
    assert "Read-only" in shell.run("echo changed > file; touch new").text
    refused = shell.run("touch new", unconfined=True)
    assert refused.text.startswith("Denied")
    assert not refused.asked
    assert {file.name: file.read_text() for file in workspace.iterdir()} == {"file": "kept\n"}
    shell.session.prompt("/code")
    assert shell.run("touch new").ok


def test_a_workspace_that_is_the_home_folder_is_not_called_confined(coder, machine):
    (question,) = coder("--approve", "all", permission=reject, cwd=machine.home).run("true").turn.permissions
    assert "unconfined" in question.title
    assert "home folder" in question.text


SKIP_OPTIONS = 'while [ "$1" != -- ]; do shift; done; shift; exec "$@"'
# What `bwrap` does, and what the user is told of it.
BROKEN = {
    "absent": (None, "install the package `bubblewrap`"),
    "refused": ("echo 'bwrap: No permissions to create new namespace' >&2; exit 1", "unprivileged user namespaces"),
    "inert": (f'while [ "$1" != --chdir ]; do shift; done; cd "$2"; {SKIP_OPTIONS}', "got out of its confinement"),
    "networked": ('first=$1; shift; exec {bwrap} "$first" --share-net "$@"', "got out of its confinement"),
}


def path_with(machine, bwrap):
    """A `PATH` with a shell, and with this script as the only `bwrap`."""
    folder = machine.scratch("bin")
    folder.mkdir()
    for program in ("bash", "cat", "grep"):
        (folder / program).symlink_to(f"/bin/{program}")
    if bwrap:
        put(folder / "bwrap", f"#!/bin/sh\n{bwrap.replace('{bwrap}', str(tool('bin/bwrap')))}\n").chmod(0o755)
    return {"PATH": str(folder)}


@pytest.mark.parametrize("fault", BROKEN)
def test_without_confinement_every_card_says_so_and_asks(coder, cli, machine, fault):
    script, advice = BROKEN[fault]
    env = path_with(machine, script)
    shell = coder("--approve", "all", env=env)
    for _ in range(2):
        outcome = shell.run("echo hello")
        (question,) = outcome.turn.permissions
        assert advice in question.text
        assert "unconfined" in question.title and "unconfined" in outcome.card.title
        assert outcome.text == "hello\n[Exit status 0]"
    shell.session.prompt("/plan")
    assert shell.run("echo hello").text.startswith("Denied")

    (line,) = (line for line in cli("doctor", env=env).stdout.splitlines() if "confinement:" in line)
    assert line.startswith("warn")
    assert advice in line


def test_doctor_confirms_confinement(cli, machine):
    assert "ok    confinement" in cli("doctor", env=path_with(machine, 'exec {bwrap} "$@"')).stdout


def test_self_test_touches_only_its_own_files(cli, machine, workspace):
    machine.write({".git/config": "kept\n"})
    assert "warn  confinement" in cli("doctor", env=path_with(machine, SKIP_OPTIONS)).stdout
    assert (workspace / ".git/config").read_text() == "kept\n"
    assert [file.name for file in workspace.iterdir()] == [".git"]


def test_a_bwrap_in_the_workspace_is_never_used(coder, machine, workspace):
    put(workspace / "bin/bwrap", f'#!/bin/sh\ntouch {workspace}/used\nexec {tool("bin/bwrap")} "$@"\n').chmod(0o755)
    outcome = coder("--approve", "all", env={"PATH": f"{workspace}/bin:{machine.env['PATH']}"}).run("true")
    assert outcome.ok and not outcome.asked
    assert not (workspace / "used").exists()
