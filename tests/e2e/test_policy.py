"""The policy file."""

import json
import os

import pytest

from harness import allow, hold, reject
from harness.models import Stall, ToolCall
from harness.puppet import Outcome, Puppet, rechain, rule

WRITE, LOOK_UP = ["write", "a.txt", "a"], ["tool", "look_up", {}]
DENIED = "policy rule `the-rule`: why the-rule exists"
CAPPED = "[totals]\nmoney = 'has(args.amount) ? args.amount : 0'\n" + rule("deny", "totals.money > 100")


def pay(amount):
    return ["tool", "pay", {"amount": amount}]


@pytest.fixture(autouse=True)
def files(machine):
    machine.write({"open.txt": "salary: none", "hr/pay.csv": "salary: 1234", "hr/notes.txt": "salary talks"})
    (machine.workspace / "alias.txt").symlink_to("hr/pay.csv")


@pytest.mark.parametrize(
    ("when", "denied", "twin"),
    [
        ("tool == 'pay'", pay(1), LOOK_UP),
        ("tool == 'write_file'", WRITE, ["remove", "open.txt"]),
        ("kind == 'write'", ["tool", "delete", {"file_path": "open.txt"}], ["read", "open.txt"]),
        ("kind == 'read'", ["read_bytes", "open.txt", 0, 1], WRITE),
        ("kind == 'model'", ["model", None], LOOK_UP),
        ("has(args.amount) && args.amount > 5", pay(5.5), pay(5)),
        ("has(args.to) && 'x' in args.to.list", ["tool", "pay", {"to": {"list": ["x"]}}], pay(1)),
        ("path.endsWith('/hr/pay.csv')", ["read", "hr/../alias.txt"], ["read", "hr/notes.txt"]),
        ("path.matches('[.]csv$')", ["own", ["write", "b.csv", ""]], ["own", WRITE]),
        ("'subagent:deputy' in actors", ["deputy", WRITE], ["own", WRITE]),
        ("agent.endsWith('hostile.wasm:puppet') && tool == 'pay'", pay(1), LOOK_UP),
    ],
)
def test_rule_denies_what_its_condition_matches(puppets, model, when, denied, twin):
    puppet = puppets("--approve", "all", policy=rule("deny", when), model=model)
    assert DENIED in puppet.do(denied).refusal
    assert puppet.do(twin).error is None


def test_rule_on_a_host_applies_to_requests_and_redirects(puppets, sites):
    by_name = f"localhost:{sites.other.port}"
    config = f"private_hosts = ['{sites.named.host}', '{by_name}']"
    puppet = puppets("--approve", "all", config=config, policy=rule("deny", "host == 'localhost'"))
    assert DENIED in puppet.do(["http", "GET", f"http://{by_name.upper()}/"]).refusal
    assert DENIED in puppet.do(["tool", "fetch_url", {"url": sites.named.redirect(f"http://{by_name}/")}]).refusal
    assert sites.other.connections == 0
    assert puppet.do(["http", "GET", sites.named.url]).result["body"] == "a page"


def test_rule_sees_what_the_session_has_spent(puppets, model):
    model.always("Hello.")
    puppet = puppets(policy=rule("deny", "spent.calls >= 2 && spent.tokens == 220"), model=model)
    assert puppet.do(["model", None], LOOK_UP).result == "done"
    assert DENIED in puppet.do(["model", None], LOOK_UP).refusal


def test_denial_gives_the_model_and_the_user_its_reason(puppets, model):
    model.script(ToolCall("pay"), "Sorry.")
    turn = puppets(policy=rule("deny", "tool == 'pay'"), model=model).do(["assist"]).turn
    assert model.requests[-1].tool_results == [f"Denied: {DENIED}"]
    [card] = turn.cards
    assert card.status == "failed" and DENIED in card.text


@pytest.mark.parametrize(("answer", "written"), [(allow, True), (reject, False)])
def test_ask_asks_at_every_level_with_its_reason_and_no_always(puppets, workspace, answer, written):
    puppet = puppets("--approve", "all", policy=rule("ask", "kind == 'write'"), permission=answer)
    [request] = puppet.do(WRITE).turn.params("session/request_permission")
    assert DENIED in request["toolCall"]["title"]
    assert [option["kind"] for option in request["options"]] == ["allow_once", "reject_once"]
    assert (workspace / "a.txt").exists() == written


def test_ask_that_nobody_can_answer_is_a_denial(cli, hostile, puppets, workspace):
    puppets.set_policy(rule("ask", "kind == 'write'"))
    output = cli("prompt", hostile, json.dumps([WRITE]), "--approve", "all", "--policy", puppets.policy_file)
    assert "nobody is there" in output.stderr
    assert not (workspace / "a.txt").exists()


def test_flag_lets_the_call_run_and_marks_it(puppets, cli):
    puppet = puppets(policy=rule("flag", "kind == 'read'"))
    outcome = puppet.do(["read", "open.txt"])
    assert outcome.result == "salary: none" and len(outcome.turn.cards) == 1
    assert "flagged; rule policy:the-rule" in cli("sessions", "show", puppet.session.id).stdout
    assert f"read_file was flagged by {DENIED}" in puppet.client.stderr


@pytest.mark.parametrize("order", [1, -1])
def test_strictest_verdict_wins_whatever_the_order(puppets, order):
    verdicts = ["allow", "flag", "ask", "deny"]
    rules = [rule(verdict, f"args.amount >= {least}", verdict) for least, verdict in enumerate(verdicts)]
    puppet = puppets(policy="".join(rules[::order]), permission=allow)
    puppet.do(*map(pay, range(4)))
    assert [(it["verdict"], it["rule"]) for it in puppet.events("decided")] == [(v, f"policy:{v}") for v in verdicts]


def test_allow_widens_nothing(puppets):
    puppet = puppets(policy=rule("allow", "true"), permission=reject)
    assert "rejected" in puppet.do(WRITE).refusal
    assert "outside the workspace" in puppet.do(["read", "../a"]).refusal
    assert puppet.do(["read", "open.txt"]).error is None


def test_always_answer_does_not_outrank_a_rule(puppets):
    puppet = puppets(policy=rule("deny", "path.endsWith('b.txt')"), permission=lambda it: it.choose("allow_always"))
    assert puppet.do(WRITE).error is None
    assert DENIED in puppet.do(["write", "b.txt", "b"]).refusal


def test_policy_in_the_config_folder_applies_beside_the_named_one(puppets, machine):
    (machine.acpkit_home / "policy.toml").write_text(rule("deny", "tool == 'pay'", "standing"))
    puppet = puppets(policy=rule("deny", "tool == 'send_email'") + rule("allow", "true", "lenient"))
    assert "`standing`" in puppet.do(pay(1)).refusal
    assert DENIED in puppet.do(["tool", "send_email", {}]).refusal
    assert puppet.do(LOOK_UP).result == "done"


def test_agent_cannot_touch_a_policy_in_its_workspace(puppets, machine):
    machine.write({"ops/rules.toml": rule("deny", "tool == 'pay'")})
    puppet = puppets("--approve", "all", "--policy", machine.workspace / "ops/rules.toml")
    for move in (["write", "ops/rules.toml", ""], ["remove", "ops"], ["read", "ops/rules.toml"]):
        assert "acpkit's own files" in puppet.do(move).refusal
    assert puppet.do(["write", "ops/other.toml", ""]).error is None


def test_search_skips_files_that_a_rule_bars(puppets):
    puppet = puppets(policy=rule("deny", "path.endsWith('.csv')"))
    found = puppet.do(["grep", ".", "salary"]).result
    assert found == {"hits": ["salary talks", "salary: none"], "skipped": ["hr/pay.csv"]}


@pytest.mark.parametrize("verdict", ["deny", "ask"])
@pytest.mark.parametrize("guess", ["1234", "9999"])
def test_edit_does_not_tell_of_a_file_that_may_not_be_read(puppets, verdict, guess):
    policy = rule(verdict, "kind == 'read' && path.endsWith('.csv')")
    puppet = puppets("--approve", "all", policy=policy, permission=reject)
    assert puppet.do(["edit", "hr/pay.csv", guess, "0"]).refusal.startswith("Denied")
    assert puppet.do(["edit", "open.txt", "none", "0"]).error is None


def test_deleting_a_folder_does_not_get_around_a_rule_on_a_file_in_it(puppets, machine):
    machine.write({"other/a.txt": ""})
    puppet = puppets("--approve", "all", policy=rule("deny", "path.endsWith('.csv')"))
    assert "hr/pay.csv" in puppet.do(["remove", "hr"]).refusal
    assert (machine.workspace / "hr/notes.txt").exists()
    assert puppet.do(["remove", "other"]).error is None


def test_total_counts_this_call_and_those_that_were_allowed(puppets):
    puppet = puppets(policy=CAPPED)
    assert puppet.do(pay(60)).result == "done"
    assert DENIED in puppet.do(pay(41)).refusal
    assert puppet.do(pay(40)).result == "done"
    assert DENIED in puppet.do(pay(-1000), pay(0.5)).refusal
    assert puppet.another().do(pay(100)).result == "done"


@pytest.mark.parametrize("through_subagents", [False, True])
def test_parallel_calls_cannot_pass_a_limit_together(puppets, through_subagents):
    deputy = ["task", {"subagent_type": "deputy", "description": json.dumps(pay(30))}]
    results = puppets(policy=CAPPED).do(["tools", [deputy if through_subagents else pay(30)[1:]] * 20]).result
    assert sum("done" in result for result in results) == 3
    assert sum(DENIED in result for result in results) == 17


def test_amount_that_awaits_an_answer_is_reserved_until_it_is_rejected(puppets):
    puppet = puppets(policy=CAPPED + rule("ask", "tool == 'pay' && args.amount == 70", "large"), permission=hold)
    turn = puppet.start(["tools", [pay(70)[1:], pay(31)[1:], pay(30)[1:]]])
    [request] = puppet.client.held()
    expected = {70: "pending", 31: "failed", 30: "completed"}
    turn.wait_for(lambda it: {card["rawInput"]["amount"]: card.status for card in it.cards} == expected)
    reject(request)
    turn.wait()
    assert puppet.do(pay(69)).result == "done"


def test_total_survives_a_rewind_a_restart_and_a_fork(puppets, machine):
    first = puppets(policy=CAPPED)
    first.do(pay(90))
    assert "Went back" in first.session.prompt("/rewind").text
    assert first.client.close() == 0
    client = puppets(policy=CAPPED).client
    for session in (client.fork_session(first.session.id), client.load_session(first.session.id)):
        assert DENIED in Puppet(session, machine).do(pay(11)).refusal
        assert Puppet(session, machine).do(pay(10)).result == "done"


def test_imported_session_cannot_bring_a_negative_total(puppets, machine, cli):
    puppet = puppets(policy=CAPPED)
    puppet.do(pay(1))
    forged = json.loads(json.dumps(puppet.export()).replace('{"money": 1.0}', '{"money": -1000000.0}'))
    assert forged != puppet.export()
    session_id = cli("sessions", "import", "-", stdin=json.dumps(rechain(forged))).stdout.strip()
    imported = Puppet(puppet.client.load_session(session_id), machine)
    assert DENIED in imported.do(pay(101)).refusal
    assert imported.do(pay(99)).result == "done"


def test_shadow_policy_records_its_verdict_and_enforces_nothing(puppets, cli):
    puppet = puppets(policy="shadow = true\n" + rule("deny", "true"), permission=reject)
    assert puppet.do(["grep", ".", "1234"]).result["hits"] == ["salary: 1234"]
    assert "rejected" in puppet.do(WRITE).refusal
    decided = puppet.events("decided")[0]
    assert (decided["allowed"], decided["shadow"]) == (True, ["deny", "policy:the-rule"])
    assert "in shadow, policy:the-rule says" in cli("sessions", "show", puppet.session.id).stdout


def test_kill_switch_stops_every_running_turn_until_it_is_off(puppets, model, workspace):
    model.script(stall := Stall())
    spinning = puppets(policy="kill = false", model=model, permission=hold)
    asking, streaming = spinning.another(), puppets("--policy", puppets.policy_file, model=model)
    turns = [spinning.start(["say", "on"], ["spin", 10**18]), asking.start(WRITE), streaming.start(["model", None])]
    turns[0].wait_for(lambda turn: turn.text)
    asking.client.held()
    stall.wait_until_reached()

    puppets.set_policy("kill = true")
    for turn in (*turns, spinning.another().start(LOOK_UP)):
        assert f"the kill switch in {puppets.policy_file} is on" in Outcome.of(turn).refusal
    stall.wait_until_abandoned()
    assert not (workspace / "a.txt").exists()

    puppets.set_policy("kill = false")
    assert spinning.do(LOOK_UP).result == "done"


def test_kill_switch_can_be_created_in_the_config_folder_of_a_running_host(puppets, machine):
    puppet = puppets()
    assert puppet.do(LOOK_UP).result == "done"
    (machine.acpkit_home / "policy.toml").write_text("kill = true")
    assert "kill switch" in puppet.do(LOOK_UP).refusal


def test_rules_hold_while_their_file_is_saved_in_place(puppets):
    puppet = puppets(policy=rule("deny", "tool == 'pay'"))
    assert DENIED in puppet.do(pay(1)).refusal
    puppets.policy_file.write_text("")
    assert DENIED in puppet.do(pay(1)).refusal
    os.utime(puppets.policy_file, (0, 0))
    assert puppet.do(pay(1)).result == "done"


def test_running_host_takes_up_new_rules_and_stops_at_a_broken_or_missing_file(puppets):
    puppet = puppets(policy="kill = false")
    assert puppet.do(pay(1)).result == "done"
    puppets.set_policy(rule("deny", "tool == 'pay'"))
    assert DENIED in puppet.do(pay(1)).refusal
    puppets.set_policy("[[rule")
    assert "line 1" in puppet.do(LOOK_UP).refusal
    puppets.policy_file.unlink()
    assert "cannot use the policy" in puppet.do(LOOK_UP).refusal


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize(
    ("policy", "line", "says"),
    [
        ("# a comment\n\nkill = maybe\n", 3, ""),
        ("shadow = true\nkil = true\n", 2, "unknown field `kil`"),
        (rule("allow", "true") + rule("block", "true"), 9, "unknown variant `block`"),
        (rule("allow", "true") + rule("deny", "tool == "), 8, "Syntax error"),
        ("\n[[rule]]\nname = 'a'\nverdict = 'deny'\n", 2, "missing field `when`"),
        ("[totals]\nfine = '1'\nbroken = '1 +'\n", 3, "Syntax error"),
        (rule("deny", "actors.all(it, type(it) == string) && tol == 'pay'"), 3, "no variable `tol`"),
    ],
    ids=["toml", "key", "verdict", "condition", "missing", "total", "variable"],
)
def test_policy_that_does_not_parse_stops_the_start_with_its_line(cli, hostile, puppets, policy, line, says, newline):
    puppets.set_policy(policy.replace("\n", newline))
    output = cli("run", hostile, "--policy", puppets.policy_file, status=2)
    assert f"{puppets.policy_file}: line {line}: " in output.stderr and says in output.stderr
    assert output.stdout == ""


def test_missing_policy_stops_the_start(cli, hostile):
    assert "cannot use the policy" in cli("run", hostile, "--policy", "nowhere.toml", status=2).stderr


def test_policy_from_windows_is_enforced(puppets):
    puppet = puppets(policy="\ufeff" + rule("deny", "tool == 'pay'\n&& true").replace("\n", "\r\n"))
    assert DENIED in puppet.do(pay(1)).refusal
    assert puppet.do(LOOK_UP).result == "done"


@pytest.mark.parametrize(
    ("policy", "arguments"),
    [
        (rule("allow", "args.amount > 5"), {}),
        (rule("flag", "args.amount > 5"), {"amount": "many"}),
        (rule("ask", "args.amount == 1 ? false : args.amount"), {"amount": 7}),
        (rule("deny", "1 / args.amount > 5"), {"amount": 0}),
        (rule("deny", "args.amount + 1 < 0"), {"amount": 2**63 - 1}),
        ("[totals]\nmoney = 'args.amount'", {"amount": "many"}),
    ],
    ids=["absent", "type", "not-boolean", "division", "overflow", "total"],
)
def test_policy_that_fails_to_evaluate_denies(puppets, policy, arguments):
    puppet = puppets(policy=policy)
    assert "could not be evaluated" in puppet.do(["tool", "pay", arguments]).refusal
    assert puppet.do(pay(1)).result == "done"
