"""Many stored sessions, and long ones."""

import json
import statistics
from collections import defaultdict

from clients import Acp, Conversation, warm
from harness.machine import Argument
from lab import STORES, Lab
from processes import timed
from report import LINEAR, Table, both

PAGE = 100
# The other figures are mostly the cost of the entries listed, of which ten sessions have fewer.
JUDGED = ("Start", "First turn", "Start and `session/list`", "`session/list` of a folder with none")


def sessions(lab: Lab) -> Table:
    counts = [min(10, lab.sizes(1000)[0] // 2), *lab.sizes(1000)]
    table = Table("Many stored sessions, ms", [f"Each session has one turn. A page lists up to {PAGE}."])
    for interface in lab.chosen(STORES):
        with lab.measuring(table, f"sessions {interface}"):
            store, made = lab.store(interface, empty=True), 0
            for count in counts:
                with lab.stdio("coder", *store) as agent:
                    for _ in range(count - made):
                        agent.request("session/close", sessionId=warm(agent).id)
                made = count
                for name, ms in _with_sessions(lab, store, count).items():
                    row = table.row(f"{name}, {STORES[interface]}")
                    row.figures[f"{count:,}"] = ms
                    if count == counts[-1] and name in JUDGED:
                        row.target, row.met = f"≤ twice that with {counts[0]}", ms <= 2 * row.figures[f"{counts[0]}"]
    return table


def _with_sessions(lab: Lab, store: list[Argument], count: int) -> dict[str, float]:
    times = defaultdict(list)
    for _ in range(lab.repeats(9)):
        with lab.stdio("coder", *store) as agent:
            conversation = Conversation(agent)
            times["Start"].append(agent.start_ms + conversation.opened.ms)
            times["First turn"].append(conversation.time())
            agent.request("session/delete", sessionId=conversation.id)
        with lab.stdio("coder", *store) as agent:
            times["Start and `session/list`"].append(agent.start_ms + _list(agent, min(count, PAGE)))
            times["`session/list` of one folder"].append(_list(agent, min(count, PAGE), cwd=str(lab.workspace)))
            times["`session/list` of a folder with none"].append(_list(agent, 0, cwd=str(lab.folder)))
    ms, listed = timed(lab.cli, "sessions", "list", "--json", *store)
    assert len(json.loads(listed)) == count, "`sessions list` left some out"
    return {name: statistics.median(each) for name, each in times.items()} | {"`acpkit sessions list`, whole": ms}


def _list(agent: Acp, expected: int, **params: str) -> float:
    ms, page = timed(agent.request, "session/list", **params)
    assert len(page["sessions"]) == expected, f"{len(page['sessions'])} sessions were listed, not {expected}"
    return ms


def history(lab: Lab) -> Table:
    sizes = lab.sizes(200)
    table = Table(f"A session of {both(sizes)} turns", ["A turn has 4 KB, and every tenth reads a file."])
    for interface in lab.chosen(STORES):
        with lab.measuring(table, f"history {interface}"):
            # The sizes take turns, so that a change in the machine's load falls on both.
            runs = [[_with_history(lab, interface, turns) for turns in sizes] for _ in range(lab.repeats(5))]
            for name in runs[0][0]:
                figures = [statistics.median(run[name] for run in each) for each in zip(*runs, strict=True)]
                table.grown(f"{STORES[interface]}: {name}", figures, LINEAR)
    return table


def _with_history(lab: Lab, interface: str, turns: int) -> dict[str, float]:
    store, (original, _) = lab.store(interface, empty=True), lab.history(turns)
    exported, figures = lab.machine.scratch("exported.json"), {}
    with lab.stdio("coder", *store):
        pass  # This creates the store, which is no part of an import's time.
    figures["import, ms"], output = timed(lab.cli, "sessions", "import", original, *store)
    session = output.strip()
    figures["export, ms"], _ = timed(lab.cli, "sessions", "export", session, "-o", exported, *store)
    assert exported.stat().st_size >= original.stat().st_size, "the export is cut short"
    exported.unlink()
    # Each of these exits with 1 if it finds a fault.
    figures["verify, ms"], _ = timed(lab.cli, "audit", "verify", session, *store)
    figures["replay, ms"], output = timed(lab.cli, "replay", session, *store)
    assert str(turns) in output.replace(",", ""), f"not every turn was replayed: {output}"
    with lab.stdio("coder", *store) as agent:
        conversation = lab.load(agent, session, turns)
        figures["load, ms"] = conversation.opened.ms
        figures["peak after load, MiB"] = agent.processes[0].peak_memory()
        figures["fork, ms"], fork = timed(agent.request, "session/fork", sessionId=session, **agent.place)
        lab.load(agent, fork["sessionId"], turns).time()
        conversation.time()
        figures["rewind, ms"] = agent.say(session, "/rewind").ms
        conversation.prompts -= 1
        conversation.time()
    return figures
