"""The same conversations through each interface."""

import itertools
import os
import re
import statistics
import time
import timeit
from collections.abc import Callable, Iterator

from clients import SETTLE_SECONDS, Conversation, PromptCommand, warm
from lab import GUESTS, INTERFACES, PADDING, Lab, additions
from model import Order
from report import LINEAR, Row, Table

# A row's name, and its figure.
Figures = Iterator[tuple[str, float]]

# For stdio: the best figure of four other ACP agents on two cores, and the share of it to stay under.
TARGETS = {
    "Start, ms": 63 / 10,
    "Start to first answer, ms": 132 / 10,
    "Short turn, ms": 19 / 10,
    "5,000 chunks, ms": 289 / 10,
    "Each of 30 tool rounds, ms": 13.8 / 8,
    "Turn after 200 turns, ms": 70 / 8,
    "Start and load 200 turns, ms": 131 / 8,
    "Cancel, ms": 1.6 / 2,
    "Memory, MiB": 73 / 3,
    "Each of 50 more sessions, KiB": 29 / 2,
    "Lone chunk, median ms": 1,
    "Lone chunk, p99 ms": 1,
}
NOTE = (
    "`stdio` is `coder` with SQLite, and targets are for it. `floor` is the model and the client with no host."
    " `websocket` and `mirror` start with the server listening. `prompt` starts a process for each turn."
    " `rust`, `python` and `typescript` are the conformance guests on stdio, with middleware and a tool of their own."
    " A stored turn has 4 KB."
)


def start(lab: Lab, interface: str) -> Figures:
    starts, answers = [], []
    for _ in range(1 + lab.repeats(9)):
        with lab.agent(interface) as agent:
            conversation = Conversation(agent)
            starts.append(agent.start_ms + conversation.opened.ms)
            answers.append(starts[-1] + conversation.time())
    if interface != "prompt":
        yield "Start, ms", statistics.median(starts[1:])
    yield "Start to first answer, ms", statistics.median(answers[1:])


def turn(lab: Lab, interface: str) -> Figures:
    with lab.agent(interface) as agent:
        yield "Short turn, ms", lab.median(21, warm(agent).time)


def stream(lab: Lab, interface: str) -> Figures:
    with lab.agent(interface) as agent:
        for chunks in lab.sizes(5000):
            yield f"{chunks:,} chunks, ms", lab.median(7, lambda chunks=chunks: warm(agent).time(chunks=chunks))


def tools(lab: Lab, interface: str) -> Figures:
    with lab.agent(interface) as agent:
        for count in lab.sizes(30):
            calls = additions(count) if interface in GUESTS else lab.reads(count)
            ms = lab.median(3, lambda calls=calls: warm(agent).time(rounds=[[call] for call in calls]))
            yield f"Each of {count:,} tool rounds, ms", ms / count


def long_history(lab: Lab, interface: str) -> Figures:
    for turns in lab.sizes(200):
        session = lab.stored(interface, turns)
        with lab.agent(interface) as agent:
            conversation = lab.load(agent, session, turns)
            conversation.time()
            yield f"Turn after {turns:,} turns, ms", lab.median(9, lambda it=conversation: it.time(padding=PADDING))


def load(lab: Lab, interface: str) -> Figures:
    for turns in lab.sizes(200) if interface != "prompt" else []:
        session, times = lab.stored(interface, turns), []
        for _ in range(lab.repeats(5)):
            with lab.agent(interface) as agent:
                times.append(agent.start_ms + lab.load(agent, session, turns).opened.ms)
        yield f"Start and load {turns:,} turns, ms", statistics.median(times)


def cancel(lab: Lab, interface: str) -> Figures:
    with lab.agent(interface) as agent:
        conversation = warm(agent)
        ms = lab.median(9, lambda: conversation.time(stall=True))
        conversation.time()
        yield "Cancel, ms", ms


def memory(lab: Lab, interface: str) -> Figures:
    if interface == "floor":
        return
    with lab.agent(interface) as agent:
        conversation = warm(agent)
        if isinstance(agent, PromptCommand):
            conversation.time(stall=True)
            yield "Memory, MiB", agent.stalled_memory
            return
        yield "Memory, MiB", sum(process.memory() for process in agent.processes)
        first, opened = sum(process.resident() for process in agent.processes), 0
        for sessions in lab.sizes(50):
            for _ in range(sessions - opened):
                warm(agent)
            grown, opened = sum(process.resident() for process in agent.processes) - first, sessions
            yield f"Each of {sessions:,} more sessions, KiB", grown * 1024 / sessions


def latency(lab: Lab, interface: str) -> Figures:
    """From the model's write to the client's read."""
    count = lab.sizes(300)[0] if lab.options.tiny else lab.repeats(300)
    with lab.agent(interface) as agent:
        chunks = warm(agent).ask(Order(stamps=count)).chunks
    # A stamp has arrived with its last digit.
    ends = list(itertools.accumulate(len(text) for _, text in chunks))
    delays = [
        (next(at for (at, _), end in zip(chunks, ends, strict=True) if end >= stamp.end()) - int(stamp[0])) / 1e6
        for stamp in re.finditer(r"\d{19}", "".join(text for _, text in chunks))
    ]
    assert len(delays) == count, f"{len(delays)} of {count} chunks arrived"
    yield "Lone chunk, median ms", statistics.median(delays)
    yield "Lone chunk, p99 ms", statistics.quantiles(delays, n=100, method="inclusive")[-1]


MEASURES: dict[str, Callable[[Lab, str], Figures]] = {
    measure.__name__.replace("_", "-"): measure
    for measure in (start, turn, stream, tools, long_history, load, cancel, memory, latency)
}


def interfaces(lab: Lab) -> Table:
    table = Table("Through each interface", [NOTE], columns=lab.chosen(INTERFACES))
    for name in lab.chosen(MEASURES):
        for interface in lab.chosen(INTERFACES):
            with lab.measuring(table, f"{name} {interface}"):
                for row, figure in MEASURES[name](lab, interface):
                    table.row(row).figures[interface] = figure
    for before, row in itertools.pairwise([Row(""), *table.rows]):
        _judge(row, before)
    table.notes.append(f"After a pause, a sync to this disk takes {_sync(lab):.2f} ms, and each turn needs one.")
    return table


def _judge(row: Row, before: Row) -> None:
    ours, floor = row.figures.get("stdio"), row.figures.get("floor") or 0
    if ours is None:
        return
    if (limit := TARGETS.get(row.name)) and limit < floor:
        row.target, row.met = "≤ 1.5 × floor", ours <= 1.5 * floor
    elif limit:
        row.target, row.met = f"≤ {limit:.3g}", ours <= limit
    elif _unsized(before.name) == _unsized(row.name) and not row.name.startswith("Each"):
        row.target, row.met = f"growth ≤ {LINEAR}", ours <= LINEAR * before.figures["stdio"]


def _unsized(name: str) -> str:
    return re.sub(r"\d[\d,]*", "", name)


def _sync(lab: Lab) -> float:
    """An append to a log, after the same pause as comes before a cancel."""
    with lab.machine.scratch("synced").open("wb", buffering=0) as file:

        def append() -> None:
            file.write(bytes(4096))
            os.fdatasync(file.fileno())

        return statistics.median(timeit.repeat(append, lambda: time.sleep(SETTLE_SECONDS), number=1, repeat=21)) * 1000
