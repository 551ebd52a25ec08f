"""Commands, MCP and parallel calls, and the first run on a machine."""

import contextlib
import json
import sys
from pathlib import Path

from clients import Acp, Conversation, Rpc, warm
from harness.machine import Argument
from harness.paths import HARNESS
from harness.registry import Registry
from lab import GUESTS, Lab, additions
from model import Call
from processes import timed
from report import LINEAR, Table, both

TRUE: Call = "execute", {"command": "true"}, "[Exit status 0]"
PING: Call = "test_ping", {}, "called ping"
FIRST_RUN = (
    "`Cold` and `Warm` are from spawn to the end of the first answer, `Cold` with no store and no cache."
    " The registry is on loopback, and the pulled component is already compiled."
)


def calls(lab: Lab) -> Table:
    table = Table("Calls, ms", ["A round is a call and the model's reply. Parallel calls are timed as a whole turn."])
    in_turn, at_once, trees = lab.sizes(30)[0], lab.sizes(10), lab.sizes(5000)

    def rounds(agent: Acp, call: Call, count: int) -> float:
        conversation = warm(agent)
        conversation.time(rounds=[[call]])
        return conversation.time(rounds=[[call]] * count) / count

    def parallel(name: str, agent: Acp, each: list[Call]) -> None:
        figures = [lab.median(5, lambda count=count: warm(agent).time(rounds=[each[:count]])) for count in at_once]
        table.grown(f"{both(at_once)} parallel calls: {name}", figures, LINEAR)

    def execute(folder: Path) -> float:
        # An unconfined command would ask, and this client takes any question for a failure.
        with lab.stdio("coder", "--approve", "all", cwd=folder) as agent:
            return rounds(agent, TRUE, lab.repeats(9))

    empty = lab.machine.scratch("empty")
    empty.mkdir()
    with lab.measuring(table, "calls: execute"):
        table.grown("A round of confined `true`, in an empty folder", [execute(empty)])
        table.grown(f"The same among {both(trees)} files", [execute(lab.tree(count)) for count in trees], LINEAR)
    with lab.measuring(table, "calls: MCP client"), lab.stdio("coder", "--approve", "all", *_mcp(lab)) as agent:
        table.grown("A round of an MCP call", [rounds(agent, PING, in_turn)])
        parallel("MCP", agent, [PING] * at_once[-1])
    with lab.measuring(table, "calls: MCP server"):
        sizes = lab.sizes(100)
        table.grown(f"Each of {both(sizes)} calls to `acpkit mcp`", [_served(lab, count) for count in sizes])
    with lab.measuring(table, "calls: parallel reads"), lab.stdio("coder") as agent:
        parallel("`read_file`", agent, lab.reads(at_once[-1]))
    with lab.measuring(table, "calls: parallel commands"), lab.stdio("coder", "--approve", "all", cwd=empty) as agent:
        parallel("confined `true`", agent, [TRUE] * at_once[-1])
    for language in lab.chosen(GUESTS):
        with lab.measuring(table, f"calls: parallel {language}"), lab.stdio(*lab.target(language)) as agent:
            parallel(f"a {language} guest's tool", agent, additions(at_once[-1]))
    return table


def _mcp(lab: Lab) -> list[Argument]:
    folder = lab.machine.scratch("mcp")
    folder.mkdir()
    server = {"command": sys.executable, "args": [str(HARNESS / "scripts/mcp_server.py"), str(folder), "ping"]}
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"test": server}}))
    return ["--mcp-config", folder / "mcp.json"]


def _served(lab: Lab, count: int) -> float:
    def call(server: Rpc, each: list[Call]) -> None:
        for name, arguments, expected in each:
            result = server.request("tools/call", name=name, arguments=arguments)
            assert result["content"][0]["text"] == expected, result

    with lab.spawn("mcp", *lab.target("rust")) as process:
        server, about = Rpc(process), {"name": "bench", "version": "1"}
        server.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=about)
        server.notify("notifications/initialized")
        call(server, additions(1))
        return timed(call, server, additions(count))[0] / count


def first_run(lab: Lab) -> Table:
    table = Table("A first run, ms", [FIRST_RUN])
    # The other guests carry an interpreter, which is slow to compile.
    brief = lab.options.quick or lab.options.tiny
    for name in lab.chosen(["stdio", "rust"] if brief else ["stdio", *GUESTS]):
        with lab.measuring(table, f"first-run {name}"):
            target, home = lab.target(name), lab.machine.scratch("home")
            row = table.row(f"A {name} guest" if name in GUESTS else "`coder`")
            row.figures |= {run: _first_answer(lab, target, home) for run in ("Cold", "Warm")}
            if name in GUESTS:
                row.figures |= _push_and_pull(lab, lab.guest(name), home)
    return table


def _first_answer(lab: Lab, target: list[Argument], home: Path) -> float:
    with lab.stdio(*target, ACPKIT_HOME=str(home)) as agent:
        conversation = Conversation(agent)
        return agent.start_ms + conversation.opened.ms + conversation.time()


def _push_and_pull(lab: Lab, component: Path, home: Path) -> dict[str, float]:
    folder, copy = lab.machine.scratch("registry"), lab.machine.scratch("pulled.wasm")
    folder.mkdir()
    with contextlib.closing(Registry(folder)) as registry:
        reference = f"{registry.host}/bench/guest:1"
        push, _ = timed(lab.cli, "push", component, reference)
        pull, _ = timed(lab.cli, "pull", reference, "-o", copy, ACPKIT_HOME=str(home))
    assert copy.read_bytes() == component.read_bytes(), "the pulled component differs"
    return {"`push`": push, "`pull`": pull, "Size, MB": component.stat().st_size / 1e6}
