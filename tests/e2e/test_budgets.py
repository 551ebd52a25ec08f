"""What may be spent on models."""

import json

import pytest

from harness import allow, dismiss, in_order, reject
from harness.models import HttpError, Stall, ToolCall, Usage
from harness.puppet import Puppet

ONCE = ["model", None]
# The mock reports 110 tokens for a request, which at these prices cost 1.10.
PRICES = "[models.'openai-chat:mock']\ninput_price = 10000\noutput_price = 10000\n"


def times(count):
    return ["repeat", count, ONCE]


def budget(period, measure, most, ask=False):
    return f"{PRICES}[budgets]\nask = {json.dumps(ask)}\n{period}.{measure} = {most}\n"


def assert_used_up(outcome, name):
    assert outcome.turn.stop_reason == "max_turn_requests"
    assert f"the budget `{name}`" in outcome.turn.text


@pytest.fixture(autouse=True)
def replies(model):
    model.always("Hello.")


@pytest.mark.parametrize(("measure", "most"), [("calls", 3), ("tokens", 300), ("cost", 3.0)])
@pytest.mark.parametrize("period", ["turn", "session", "day"])
@pytest.mark.usefixtures("each_store")
def test_budget_stops_the_request_after_it_is_used_up(puppets, model, period, measure, most):
    config = budget(period, measure, most)
    puppet = puppets(config=config, model=model)
    assert_used_up(puppet.do(times(10)), f"{period}.{measure}")
    assert len(model.requests) == 3

    next_turn, next_host = puppet.do(ONCE), puppets(config=config, model=model).do(ONCE)
    assert (next_turn.error is None, next_host.error is None) == (period == "turn", period != "day")


def test_default_budget_asks_before_a_runaway_agent_goes_on(puppets, model):
    model.always(["Hello.", Usage(20_000_000, 0)])
    outcome = puppets("--approve", "all", model=model, permission=in_order(allow, reject)).do(times(10**6))
    assert [card.title for card in outcome.turn.permissions] == [
        "Go on? (the budget `turn.tokens` (50000000) is used up)"
    ] * 2
    assert_used_up(outcome, "turn.tokens")
    assert len(model.requests) == 6


def test_setting_one_measure_keeps_the_defaults_for_the_others(puppets, model):
    model.always(["Hello.", Usage(50_000_000, 0)])
    puppet = puppets(config="[budgets]\nask = false\nturn.calls = 5", model=model)
    assert_used_up(puppet.do(times(10)), "turn.tokens")


def test_dismissing_the_question_cancels_the_turn(puppets, model):
    puppet = puppets(config=budget("turn", "calls", 1, ask=True), model=model, permission=dismiss)
    assert puppet.do(times(2)).turn.stop_reason == "cancelled"
    assert len(model.requests) == 1


def test_each_answer_at_a_budget_is_logged_with_its_approver(puppets, model):
    puppet = puppets(config=budget("turn", "calls", 1, ask=True), model=model, permission=in_order(allow, reject))
    puppet.do(times(3))
    answers = [{"budget": "turn.calls", "approver": "local", "allowed": allowed} for allowed in (True, False)]
    assert puppet.events("noted") == [{"name": "budget", "data": answer} for answer in answers]


def test_with_nobody_to_ask_the_budget_holds(cli, hostile, machine, model):
    (machine.acpkit_home / "config.toml").write_text(budget("turn", "calls", 2, ask=True))
    output = cli("prompt", hostile, json.dumps([times(5)]), "--approve", "all", model=model, status=1)
    assert "the budget `turn.calls` (2) is used up" in output.stdout
    assert len(model.requests) == 2


def test_continue_goes_on_without_repeating_requests(puppets, model):
    puppet = puppets(config=budget("turn", "calls", 2), model=model)
    assert_used_up(puppet.do(times(3)), "turn.calls")
    assert puppet.session.prompt("/continue").stop_reason == "end_turn"
    assert len(model.requests) == 3


def test_model_that_calls_tools_for_ever_is_stopped(puppets, model, hostile):
    model.always(lambda _: ToolCall("ls"))
    puppet = puppets(target=f"{hostile}:assistant", config=budget("turn", "calls", 4), model=model)
    assert_used_up(puppet.do(), "turn.calls")
    assert len(model.requests) == 4


def test_parallel_subagents_share_the_budget(puppets, model):
    deputy = ["task", {"subagent_type": "deputy", "description": json.dumps(ONCE)}]
    puppet = puppets(config=budget("turn", "calls", 3), model=model)
    assert puppet.do(["tools", [deputy] * 2]).error is None
    assert_used_up(puppet.do(["tools", [deputy] * 12]), "turn.calls")
    assert len(model.requests) <= 2 + 3


def test_retries_count(puppets, model):
    model.always(HttpError(429, headers={"retry-after": "0"}))
    assert_used_up(puppets(config=budget("turn", "calls", 2), model=model).do(ONCE), "turn.calls")
    assert len(model.requests) == 2


def test_summaries_count(puppets, model):
    puppet = puppets(config=budget("session", "calls", 2), model=model)
    assert puppet.do(["converse"]).error is None
    assert puppet.session.prompt("/compact").stop_reason == "end_turn"
    assert_used_up(puppet.do(ONCE), "session.calls")
    assert len(model.requests) == 2


@pytest.mark.parametrize("period", ["session", "day"])
def test_cancelled_stream_counts_by_estimate(puppets, model, period):
    model.script(["word " * 200, Stall()])
    puppet = puppets(config=budget(period, "tokens", 200), model=model)
    turn = puppet.start(ONCE)
    turn.wait_for(lambda it: it.text.count("word") == 200)
    puppet.session.cancel()
    assert turn.stop_reason == "cancelled"
    assert_used_up(puppet.do(ONCE), f"{period}.tokens")


def test_rewind_and_fork_refund_nothing(puppets, model, machine):
    puppet = puppets(config=budget("session", "calls", 1), model=model)
    assert puppet.do(ONCE).error is None
    assert "Went back" in puppet.session.prompt("/rewind").text
    assert_used_up(puppet.do(ONCE), "session.calls")
    assert_used_up(Puppet(puppet.client.fork_session(puppet.session.id), machine).do(ONCE), "session.calls")


@pytest.mark.usefixtures("each_store")
def test_deleting_a_session_does_not_refund_the_day(puppets, model, cli):
    first = puppets(config=budget("day", "calls", 1), model=model)
    assert first.do(ONCE).error is None
    assert first.client.close() == 0
    cli("sessions", "delete", first.session.id)
    assert_used_up(puppets(model=model).do(ONCE), "day.calls")
