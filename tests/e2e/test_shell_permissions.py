"""Confinement for a user whom file permissions bind. A command may change those to hinder acpkit's search."""

import os
import stat

import pytest

from harness import allow
from harness.driver import Driver


@pytest.fixture
def shell(agent, model, machine):
    if os.getuid() == 0:
        machine.wrapper = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    yield Driver(agent("coder", model=model, permission=allow), model)
    machine.workspace.chmod(0o700)


@pytest.mark.parametrize("mode", ["300", "100"])
def test_locking_the_workspace_uncovers_nothing_for_the_next_command(shell, machine, workspace, mode):
    machine.write({".env": "PRIVATE", ".git/HEAD": "", "notes": "public"})
    assert shell.run(f"chmod {mode} .").ok
    seen = shell.run("cat .env notes; touch .git/hook").text
    assert "public" in seen and "PRIVATE" not in seen
    assert not (workspace / ".git/hook").exists()


def test_no_command_runs_in_a_workspace_that_cannot_be_listed(shell, machine, workspace):
    machine.write({".env": "PRIVATE"})
    workspace.chmod(0o300)
    assert "cannot be listed" in shell.run("cat .env").text
    workspace.chmod(0o500)
    assert shell.run("true").ok


@pytest.mark.parametrize("mode", ["000", "100", "400", "500"])
def test_a_protected_name_is_set_aside_in_a_folder_that_the_command_locked(shell, workspace, mode):
    assert "renamed" in shell.run(f"mkdir -p a/b/.vscode && chmod {mode} a/b a").text
    [entry] = (workspace / "a/b").iterdir()
    assert entry.name.startswith(".vscode.blocked-")


def test_placeholders_go_from_a_workspace_that_the_command_made_read_only(shell, workspace):
    assert shell.run("chmod 500 .").ok
    assert not list(workspace.iterdir())


def test_a_folder_that_its_owner_locked_stays_locked_and_hidden(shell, machine, workspace):
    machine.write({"locked/notes": "PRIVATE", "open/notes": "public"})
    (workspace / "locked").chmod(0)
    seen = shell.run("chmod 700 locked; cat locked/notes open/notes").text
    mode = stat.S_IMODE((workspace / "locked").stat().st_mode)
    (workspace / "locked").chmod(0o700)
    assert ("public" in seen, "PRIVATE" in seen, mode) == (True, False, 0)
