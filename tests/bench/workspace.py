"""Large trees and large files."""

import functools
import os
import statistics
from pathlib import Path
from typing import Any

from clients import Conversation, warm
from lab import NEEDLE, Lab
from model import Call, Order
from processes import Process, timed
from report import Table, both

# These make ripgrep visit the files that `grep` and `glob` do.
SAME_FILES = ["--no-config", "--hidden", "--no-require-git", "--no-ignore-parent", "--no-ignore-global"]
SEARCHES: dict[str, tuple[str, dict[str, Any]]] = {
    "`grep`, no match": ("grep", {"pattern": "absent_9e2b"}),
    "`grep`, a few lines": ("grep", {"pattern": NEEDLE, "output_mode": "content"}),
    "`grep` in `*.rs`, no match": ("grep", {"pattern": "absent_9e2b", "glob": "*.rs"}),
    "`grep`, a common word": ("grep", {"pattern": "return"}),
    "`glob`, a few files": ("glob", {"pattern": f"{NEEDLE}.*"}),
    "`glob` of `*.rs`": ("glob", {"pattern": "*.rs"}),
}
# More results than this may be cut short or set aside.
WHOLE_RESULTS = 100
# A megabyte. The first line of each in a file is a mark.
BLOCK_LINES, LINE = 10_000, b"%-99s\n"
# How much more memory ten times the file may take.
BOUNDED = 1.5


def search(lab: Lab) -> Table:
    sizes = lab.sizes(5000)
    note = "acpkit's figure is a whole turn, with two model calls, and ripgrep's a whole process. Files are in memory."
    table = Table(f"Searching {both(sizes)} files, ms", [note])
    for count in sizes:
        for name, (tool, arguments) in SEARCHES.items():
            with lab.measuring(table, f"search: {name}, {count:,} files"):
                ours, theirs = _search(lab, lab.ripgrep, lab.tree(count), tool, arguments)
                row = table.row(name)
                row.figures |= {f"{count:,} files": ours, f"ripgrep, {count:,}": theirs}
                if count != sizes[0]:
                    row.figures["Ratio"] = ours / theirs
                    row.target, row.met = "ratio ≤ 1.5", ours <= 1.5 * theirs
    return table


def _search(lab: Lab, ripgrep: str, tree: Path, tool: str, arguments: dict[str, Any]) -> tuple[float, float]:
    pattern, names = arguments["pattern"], arguments.get("glob")
    if tool == "glob":
        flags, names = ["--files"], pattern
    else:
        flags = ["--fixed-strings", "--line-number" if "output_mode" in arguments else "--files-with-matches"]
        flags += ["--regexp", pattern]
    # As a type, since ripgrep's --glob would override the ignore files.
    flags += ["--type-add", f"wanted:{names}", "--type", "wanted"] if names else []

    def theirs() -> str:
        with Process([ripgrep, *SAME_FILES, *flags, "."], lab.env, tree) as process:
            return process.finish(0, 1)

    expected = _paths(theirs(), tree)
    with lab.stdio("coder", cwd=tree) as agent:
        order = Order(rounds=[[(tool, arguments, "")]], echo=True)
        answer = Conversation(agent).ask(order).text.removeprefix(order.heading(1))
        found = _paths(answer, tree)
        assert expected or answer.startswith(("No matches.", "No files.")), answer[:300]
        # Where the middle of a result is left out, it cuts two lines.
        is_same = found == expected if len(expected) <= WHOLE_RESULTS else found and len(found - expected) <= 2
        assert is_same, f"acpkit and ripgrep differ on {sorted(found ^ expected)[:3]}"
        order.echo, order.rounds = False, [[(tool, arguments, answer.partition("\n")[0][:12])]]
        pairs = [(warm(agent).ask(order).ms, timed(theirs)[0]) for _ in range(lab.repeats(5))]
    return statistics.median(ms for ms, _ in pairs), statistics.median(ms for _, ms in pairs)


def _paths(output: str, tree: Path) -> set[str]:
    lines = (line for line in output.splitlines() if "/" in line and not line.startswith("["))
    return {os.path.relpath(tree / line.partition(":")[0], tree) for line in lines}


def files(lab: Lab) -> Table:
    table = Table("Large files", ["Files are in memory. A peak is the whole process's."])
    for measure, sizes in ((_pages, lab.sizes(100)), (_edit, lab.sizes(2))):
        with lab.measuring(table, f"files of {both(sizes)} MB"):
            runs = [measure(lab, megabytes) for megabytes in sizes]
            for name in runs[0]:
                table.grown(name.format(both(sizes)), [run[name] for run in runs], BOUNDED if "MiB" in name else None)
    return table


def _large_file(lab: Lab, megabytes: int) -> Path:
    path = lab.workspace / "large.log"
    rest = b"".join(LINE % (b"line %d of a long log" % number) for number in range(1, BLOCK_LINES))
    with path.open("wb") as file:
        for block in range(megabytes):
            file.write(LINE % (b"block%dx" % block) + rest)
        os.fsync(file.fileno())
    return path


def _call(conversation: Conversation, call: Call) -> float:
    return conversation.time(rounds=[[call]])


def _pages(lab: Lab, megabytes: int) -> dict[str, float]:
    path, figures = _large_file(lab, megabytes), {}
    with lab.stdio("coder") as agent:
        conversation = warm(agent)
        for place, block in {"start": 0, "middle": megabytes // 2, "end": megabytes - 1}.items():
            call = "read_file", {"file_path": path.name, "offset": block * BLOCK_LINES}, f"block{block}x"
            figures[f"A page at the {place} of {{}} MB, ms"] = lab.median(
                3, functools.partial(_call, conversation, call)
            )
        figures["Peak for those pages, MiB"] = agent.processes[0].peak_memory()
    path.unlink()
    return figures


def _edit(lab: Lab, megabytes: int) -> dict[str, float]:
    path, old, times = _large_file(lab, megabytes), f"block{megabytes // 2}x", []
    with lab.stdio("coder", "--approve", "edits") as agent:
        conversation = warm(agent)
        for number in range(lab.repeats(3)):
            new = f"edit{number}x"
            expected = path.read_bytes().replace(old.encode(), new.encode())
            call = "edit_file", {"file_path": path.name, "old_string": old, "new_string": new}, "Edited"
            times.append(_call(conversation, call))
            assert path.read_bytes() == expected, "the edit changed the wrong bytes"
            old = new
        peak = agent.processes[0].peak_memory()
    path.unlink()
    # An edit holds its file once, since the log keeps the old content.
    beyond = peak - megabytes * 1e6 / 2**20
    return {"An edit in {} MB, ms": statistics.median(times), "Peak for those edits, less the file, MiB": beyond}
