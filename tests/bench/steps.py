"""A checkpointed step, through ACP and the on-disk store, beside LangGraph with its SQLite checkpointer."""

import operator
import time
from collections.abc import Callable
from typing import Annotated, TypedDict

from lab import GUESTS, Lab
from processes import Stopwatch
from report import Table

# Fixed by the conformance guests' agents of these names.
STEPS = 1000
SHAPES = ("loop", "fan-out")


class Total(TypedDict):
    total: Annotated[int, operator.add]


def steps(lab: Lab) -> Table:
    note = f"One graph loops {STEPS:,} times, and the other sends {STEPS:,} tasks at once."
    table = Table("A checkpointed step, µs", [note])
    for shape in SHAPES:
        for language in lab.chosen(GUESTS):
            with lab.measuring(table, f"steps: {shape}, {language}"):
                table.row(shape).figures[language] = _acpkit(lab, language, shape) * 1000 / STEPS
        count = lab.sizes(STEPS)[0]
        table.row(shape).figures["LangGraph"] = _langgraph(lab, shape, count) * 1000 / count
    return table


def _acpkit(lab: Lab, language: str, shape: str) -> float:
    with lab.stdio(*lab.target(language, shape)) as agent:

        def turn() -> float:
            reply = agent.say(agent.open().session, "go")
            assert reply.text == str(STEPS), f"the count is {reply.text}"
            return reply.ms

        return _after_warming(lab, turn)


def _langgraph(lab: Lab, shape: str, count: int) -> float:
    # Imported here, because it takes a second and makes this process slower to collect its garbage.
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph
    from langgraph.types import Send

    builder = StateGraph(Total)
    builder.add_node("add", lambda state: {"total": 1})
    if shape == "loop":
        builder.add_edge(START, "add")
        builder.add_conditional_edges("add", lambda state: END if state["total"] >= count else "add")
    else:
        builder.add_conditional_edges(START, lambda state: [Send("add", state) for _ in range(count)])
    clock = time.process_time if Stopwatch.cpu else time.perf_counter
    with SqliteSaver.from_conn_string(str(lab.machine.scratch("langgraph.db"))) as checkpointer:
        graph = builder.compile(checkpointer)

        def turn() -> float:
            began = clock()
            assert graph.invoke({"total": 0}, {"configurable": {"thread_id": repr(began)}})["total"] == count
            return (clock() - began) * 1000

        return _after_warming(lab, turn)


def _after_warming(lab: Lab, turn: Callable[[], float]) -> float:
    if not lab.options.tiny:
        turn()
    return lab.median(5, turn)
