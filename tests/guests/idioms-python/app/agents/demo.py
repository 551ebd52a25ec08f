"""Python as a LangGraph author writes it. The prompt names the node of `graph` to run."""

import asyncio
import json
import logging
import operator
import os
import random
import secrets
import time
import urllib.request
import uuid
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Literal

import httpx
from acpkit_guest import (
    START,
    Agent,
    AnyMessage,
    Failure,
    HumanMessage,
    MessagesState,
    Send,
    StateGraph,
    SystemMessage,
    create_agent,
    dynamic_prompt,
    files,
    http,
    init_chat_model,
    interrupt,
    prompt,
    session,
    tool,
)

from ..shapes import Label, Point, Tree, explode

NOTE = (Path(__file__).parent / "assets/note.txt").read_text()
EPOCH = time.gmtime(0).tm_year
CLIENT = httpx.Client()
logging.basicConfig(format="logged: %(message)s")
print("printed while building")


def report(*values):
    session.say(json.dumps(values, default=repr))


class State(MessagesState):
    visits: int
    points: Annotated[list[Point], operator.add]


async def coroutines(state):
    order = []

    async def after(seconds, name):
        await asyncio.sleep(seconds)
        order.append(name)

    await asyncio.gather(after(0.02, "slow"), after(0.01, "quick"))
    try:
        await asyncio.wait_for(asyncio.Event().wait(), 0.01)
    except TimeoutError:
        order.append("timeout")
    report(order, await asyncio.to_thread(sum, [1, 2]))


def own_loop(state):
    report(asyncio.run(asyncio.sleep(0, "ran")))


def late_imports(state):
    import csv

    import charset_normalizer

    day = datetime.strptime("2020-02-03", "%Y-%m-%d").day
    report(next(csv.reader(["a,b"])), charset_normalizer.detect(b"plain text")["encoding"], day)


def assets(state):
    report(NOTE, files.read("/assets/note.txt"), EPOCH)


def draw():
    return [random.random(), str(uuid.uuid4()), secrets.token_hex(8), time.time_ns(), datetime.now().isoformat()]


def chance(state):
    report(*draw())


def replay(state):
    drawn = draw()
    report(*drawn)
    interrupt("Go on?")
    report(*drawn)


def count(state):
    report("visits" in state, state.get("visits", 0), state["points"])
    return {"visits": state.get("visits", 0) + 1, "points": [Point(1, 2)]}


def whole_state(state):
    state["visits"] = 7
    return state


def history(state):
    messages = state["messages"]
    texts = [
        [it.content for it in part] for part in (messages[-2:], messages[::-1][:1], messages + [HumanMessage("+")])
    ]
    report(len(messages), *texts)


def with_system(state):
    return {"messages": init_chat_model().invoke([SystemMessage("Be terse.")] + state["messages"])}


def message_forms(state):
    return {"messages": ["a", ("assistant", "b"), {"role": "user", "content": "c"}]}


def crash(state):
    logging.warning("about to fail")
    explode()


def wrong_result(state):
    return "done"


def unwritable(state):
    return {"visits": object()}


def unlisted_host(state):
    try:
        CLIENT.get("http://127.0.0.1:18473/")
    except Failure as failure:
        report(failure.kind)


def open_file(state):
    Path("notes.txt").read_text()


def environment(state):
    report(os.environ["TEAM"])


def own_socket(state):
    urllib.request.urlopen("http://127.0.0.1:18473/")


def stray_secrets(state):
    url, secret, kinds = "http://127.0.0.1:18473/", http.secret("TOKEN"), []
    for send, options in [
        (http.get, {"params": {"key": secret}}),
        (http.post, {"json": {"key": secret}}),
        (http.get, {"headers": {"Cookie": f"key={secret}; a=1"}}),
        (CLIENT.get, {"params": {"key": secret}}),
        (CLIENT.post, {"data": {"key": secret}}),
    ]:
        try:
            send(url, **options)
        except Failure as failure:
            kinds.append(failure.kind)
    report(*kinds)


def unknown_option(state):
    http.post("http://127.0.0.1:18473/", data={"a": 1})


_builder = StateGraph(State).add_conditional_edges(START, lambda state: prompt())
for _node in (
    coroutines, own_loop, late_imports, assets, chance, replay, count, whole_state, history, with_system, message_forms,
    crash, wrong_result, unwritable, unlisted_host, open_file, environment, own_socket, stray_secrets, unknown_option,
):  # fmt: skip
    _builder.add_node(_node)
graph = _builder.compile()


@dataclass
class Basket:
    items: Annotated[list[str], operator.add] = field(default_factory=lambda: ["first"])
    limit: int = 3


@dataclass
class Job:
    at: Point
    message: AnyMessage


def _work(job: Job):
    return {"items": [f"{job.at.x} {type(job.message).__name__}"]}


group = SimpleNamespace(
    basket=StateGraph(Basket)
    .add_conditional_edges(START, lambda state: Send("work", Job(Point(state.limit), HumanMessage("hi"))))
    .add_node("work", _work)
    .add_conditional_edges("work", lambda state: len(state.items) > 1, {True: "show", False: "work"})
    .add_node("show", lambda state: report(state))
    .compile()
)


@tool
def place(
    at: Point,
    labels: list[Label],
    size: tuple[int, float],
    on: date | None = None,
    layer: Literal["top", "bottom"] = "top",
    weight: Annotated[int, "In grams.", {"minimum": 1}] = 1,
    tree: Tree | None = None,
) -> str:
    """Places a thing.

    Args:
        labels (list): What to write.
    """
    return repr((at, labels, size, on, layer, weight, tree))


def broken() -> str:
    """Fails."""
    return explode()


@dynamic_prompt
async def _counted(state):
    return f"There are {len(state['messages'])} messages."


typed = Agent(create_agent("openai-chat:suggested", [place, broken], middleware=[_counted]), description="The last.")
