"""When a command asks, and what an "always" answer to it covers."""

import pytest

from harness import allow, choose, hold, reject
from harness.driver import Driver
from harness.models import ToolCall


@pytest.fixture
def coder(agent, model):
    def start(*flags, permission=reject):
        return Driver(agent("coder", *flags, model=model, permission=permission), model)

    return start


def answer(shell, option, command, **arguments):
    """Gives one answer to a command, and rejects whatever asks afterwards."""
    shell.client.on_permission(choose(option))
    outcome = shell.run(command, **arguments)
    shell.client.on_permission(reject)
    assert outcome.asked
    return outcome


def asking(shell, commands, **arguments):
    """Those of the commands that ask, when they are sent as one batch."""
    turn = shell.batch(*(ToolCall("execute", {"command": command} | arguments) for command in commands)).turn
    asked = {card["rawInput"]["command"] for card in turn.permissions}
    return [command for command in commands if command in asked]


@pytest.mark.parametrize(("level", "confined_asks"), [("ask", True), ("edits", True), ("all", False)])
def test_an_unconfined_command_asks_at_every_level(coder, level, confined_asks):
    shell = coder("--approve", level, permission=allow)
    confined = shell.run("true")
    assert confined.asked == confined_asks
    assert "unconfined" not in confined.card.title
    (question,) = shell.run("true", unconfined=True).turn.permissions
    assert "unconfined" in question.title
    assert "all your files and the network" in question.title


def test_a_rejected_command_does_not_run(coder, workspace):
    shell = coder()
    assert shell.run("touch marker").text == "Denied: the user rejected it"
    assert not (workspace / "marker").exists()
    answer(shell, "allow_once", "touch marker")
    assert (workspace / "marker").exists()
    assert shell.run("touch marker").asked


def test_the_question_shows_the_whole_command(coder):
    command = "echo " + "long " * 200 + "\n```\ntouch marker"
    (question,) = coder().run(command).turn.permissions
    assert command in question.text


def test_a_rule_covers_each_part_of_a_compound_command(coder, workspace):
    shell = coder()
    outcome = answer(shell, "allow_always", "git status")
    assert outcome.options["allow_always"] == "Always allow commands that start with `git status` in this session"
    covered = ["git status -s", "git  status 2>&1", "git status >/dev/null; git status", "git status '$(touch marker)'"]
    assert asking(shell, covered) == []
    uncovered = [
        *(f"git status{joint}touch marker" for joint in (" && ", " || ", "; ", " | ", " & ", "\n", " # a\n")),
        "git status $(touch marker)",
        'git status "$(touch marker)"',
        "git status `touch marker`",
        "git status <(touch marker)",
        "git status > marker",
        "git status 2>>marker",
        "git status &>marker",
        "git status <<END\n$(touch marker)\nEND",
        "git status ${X:=y}",
        "(git status; touch marker)",
        "if git status; then touch marker; fi",
        "git() { touch marker; }; git status",
        "PATH=. git status",
        "git status 'unclosed",
        "git statusx",
        "git -c core.pager=x status",
        "git push",
    ]
    assert asking(shell, uncovered) == uncovered
    assert not (workspace / "marker").exists()


def test_one_answer_makes_a_rule_for_each_part(coder):
    shell = coder()
    label = answer(shell, "allow_always", "ls -l | wc -l && touch a").options["allow_always"]
    assert all(part in label for part in ("`ls`", "`wc`", "`touch a`"))
    assert asking(shell, ["touch a; ls", "ls | wc -c", "touch b"]) == ["touch b"]


@pytest.mark.parametrize(
    ("allowed", "others"),
    [
        ("python3 check.py", ["python3 other.py", "python3 check.pyx", "python3 check.py --fix", "python3"]),
        ("sh -c true", ["sh -c false", "sh"]),
        ("env ls", ["env touch marker"]),
        ("npm run lint", ["npm run deploy", "npm install"]),
        ("echo true | sh", ["echo touch marker | sh"]),
    ],
    ids=["interpreter", "shell", "wrapper", "runner", "piped-interpreter"],
)
def test_a_rule_never_widens_to_a_program_that_runs_others(coder, allowed, others):
    shell = coder()
    answer(shell, "allow_always", allowed)
    assert asking(shell, [allowed, *others]) == others


def test_what_cannot_be_analysed_is_not_offered_a_rule(coder):
    shell = coder()
    for command in ["echo $(date)", "echo a > file", "A=1 ls", "for a in b; do ls; done", "ls 'unclosed"]:
        assert list(shell.run(command).options) == ["allow_once", "reject_once"], command


def test_a_denial_wins_over_a_rule_that_allows(coder, workspace):
    shell = coder()
    answer(shell, "allow_always", "ls")
    answer(shell, "reject_always", "touch marker")
    shell.session.prompt("/approvals all")
    for command in ["touch marker", "ls && touch marker", "echo $(ls); touch marker"]:
        outcome = shell.run(command)
        assert "always rejects" in outcome.text
        assert not outcome.asked
    assert not (workspace / "marker").exists()
    assert shell.run("ls").ok


def test_a_rule_for_an_unconfined_command_is_separate_and_exact(coder):
    shell = coder()
    answer(shell, "allow_always", "ls")
    label = answer(shell, "allow_always", "ls -l", unconfined=True).options["allow_always"]
    assert "the command `ls -l` (unconfined)" in label
    assert asking(shell, ["ls -l", "ls", "ls -l /"], unconfined=True) == ["ls", "ls -l /"]


@pytest.mark.usefixtures("each_store")
def test_a_rule_lasts_for_the_session_or_the_workspace_until_revoked(coder, model, machine):
    shell = coder()
    answer(shell, "allow_always", "ls")
    answer(shell, "allow_workspace", "pwd")
    later = coder()
    assert asking(later, ["ls", "pwd"]) == ["ls"]

    elsewhere = machine.scratch("project")
    elsewhere.mkdir()
    assert Driver(later.client, model, cwd=elsewhere).run("pwd").asked
    later.session.prompt("/approvals revoke all")
    assert later.run("pwd").asked


def test_answers_out_of_order_bind_to_their_own_calls(coder, model, workspace):
    shell = coder(permission=hold)
    turn = shell.start(*(ToolCall("execute", {"command": f"echo {name} | tee -a {name}"}) for name in "abc"))
    questions = {request.card["rawInput"]["command"][-1]: request for request in shell.client.held(3)}
    allow(questions["c"])
    turn.wait_for(lambda turn: any(card.status == "completed" for card in turn.cards))
    reject(questions["a"])
    allow(questions["b"])
    turn.wait()
    assert {file.name: file.read_text() for file in workspace.iterdir()} == {"b": "b\n", "c": "c\n"}
    assert [result.split()[0] for result in model.requests[-1].tool_results] == ["Denied:", "b", "c"]


def test_a_command_that_ran_is_not_run_again_on_resuming(coder, agent, model, workspace):
    shell = coder(permission=hold)
    turn = shell.start(*(ToolCall("execute", {"command": f"echo ran >> {name}"}) for name in "ab"))
    questions = {request.card["rawInput"]["command"][-1]: request for request in shell.client.held(2)}
    allow(questions["b"])
    turn.wait_for(lambda turn: any(card.status == "completed" for card in turn.cards))
    shell.client.kill()

    resumed = agent("coder", model=model, permission=allow).load_session(shell.session.id).prompt("/continue")
    assert [card["rawInput"]["command"] for card in resumed.permissions] == ["echo ran >> a"]
    assert [(workspace / name).read_text() for name in "ab"] == ["ran\n", "ran\n"]


def test_cancel_during_the_question_runs_nothing(coder, workspace):
    shell = coder(permission=hold)
    turn = shell.start(ToolCall("execute", {"command": "touch marker"}))
    (question,) = shell.client.held()
    shell.session.cancel()
    assert turn.stop_reason == "cancelled"
    allow(question)
    assert answer(shell, "allow_once", "ls").text == "[Exit status 0]"
    assert not (workspace / "marker").exists()
