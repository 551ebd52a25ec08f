"""Finds the functions that a usual session runs, and writes a linker script that puts them side by side.

host/layout/rebuild runs this, on a program that still has its symbols.
"""

import argparse
import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from clients import Acp, Conversation, warm
from harness.paths import BINARY
from lab import MODEL, Lab
from processes import Process, Stopwatch

# A trace may miss these. The crates choose code by the processor, and the rest runs when a timer ends a guest's slice.
UNTRACED = ["8chacha20", "9const_hex", "9crc32fast", "8httparse", "6memchr", "4sha2"]
UNTRACED += ["new_epoch", "CallThreadState", "Stopwatch7overrun", "9yield_now"]
# More of a name tells little more. Those of generic functions run to thousands of characters.
LONGEST = 100


def converse(lab: Lab, agent: Acp) -> None:
    # Enough for the store to split its pages and fold its log.
    for _ in range(100):
        conversation = warm(agent)
    conversation.time(chunks=500, padding=1000)
    conversation.time(stall=True)
    conversation.time(rounds=[lab.reads(1)])
    Conversation(agent, conversation.id, conversation.prompts).time()


def functions_run(lab: Lab) -> set[str]:
    profile = lab.machine.scratch("profile")
    tracer = ["valgrind", "--tool=callgrind", "--fair-sched=yes", "--demangle=no", "--compress-strings=no"]
    command = [*tracer, f"--callgrind-out-file={profile}", BINARY, "run", "coder", "--model", MODEL]
    with Process(command, lab.env, lab.workspace) as process:
        converse(lab, Acp(process, [process], lab.workspace, Stopwatch()))
        process.finish(0)
    return set(re.findall(r"^fn=([^'\n]+)", profile.read_text(), re.MULTILINE))


def sections(link_map: Path) -> Iterator[tuple[str, str]]:
    """Each function in a map that LLD wrote, and the section that holds it."""
    section = None
    for line in link_map.read_text().splitlines():
        if found := re.search(r":\((.*)\)$", line):
            section = found[1] if found[1].startswith(".text.") else None
        elif section:
            yield line.split()[-1], section


def pattern(section: str) -> str:
    """Less its hashes and serial number, which change from build to build."""
    name = re.sub(r"(?<=17h)[0-9a-f]{16}E.*", "*", section)
    name = re.sub(r"(?<=Cs)[0-9A-Za-z]{10,11}_", "*_", name)
    name = re.sub(r"^(.*\._R[^.]*).*", r"\1*", name)
    return name if len(name) <= LONGEST else name[:LONGEST].rstrip("*") + "*"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map", type=Path)
    parser.add_argument("script", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="acpkit-layout-") as folder, contextlib.ExitStack() as cleanup:
        lab = Lab(argparse.Namespace(keep=Path(folder, "keep")), Path(folder).resolve(), cleanup)
        # Only a first run compiles the agent and sets up the store.
        functions_run(lab)
        hot = functions_run(lab)
    patterns = {pattern(section) for function, section in sections(options.map) if function in hot}
    assert patterns, f"{options.map} names none of the functions that ran"
    # The program's entry point is in plain `.text`.
    lines = [".text", *(f".text.*{name}*" for name in UNTRACED), *sorted(patterns)]
    script = [
        "/* Written by host/layout/rebuild. */",
        "SECTIONS { .text.hot : { *(",
        *lines,
        ") } } INSERT AFTER .text;",
    ]
    options.script.write_text("\n".join(script) + "\n")


if __name__ == "__main__":
    main()
