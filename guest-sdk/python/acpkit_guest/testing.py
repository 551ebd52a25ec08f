"""Running an agent in a test, on a scripted model and with no key. This runs natively, and starts `acpkit`."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

# The model's text, or an object with any of `text`, `thought`, `calls` and `when`.
Reply = str | Mapping[str, Any]


@dataclass(frozen=True)
class Call:
    """A tool call, as the user was shown it."""

    name: str | None
    input: Any
    status: str
    # The start of its result, or its error.
    output: str


@dataclass(frozen=True)
class Turn:
    text: str
    calls: list[Call]
    # `done`, or `waiting` if the agent ended with a question.
    stop: str


def call(name: str, /, **arguments: object) -> Reply:
    """A reply that calls one tool."""
    return {"calls": [{"name": name, "arguments": arguments}]}


def run(
    target: str | Path,
    prompt: str,
    replies: Sequence[Reply] = (),
    *,
    workspace: Path | None = None,
    approve: Literal["ask", "edits", "all"] = "ask",
    settings: Mapping[str, str] | None = None,
    flags: Sequence[str] = (),
) -> Turn:
    """Builds the target if it has changed, and runs one turn of a new session. A turn that fails is an error.

    The workspace is an empty folder unless one is given. Nobody is there to approve anything, so what would ask is
    denied. `ACPKIT_BIN` names the program, if it is not the `acpkit` on the path. What the agent prints goes to
    stderr, where pytest shows it if the test fails.
    """
    __tracebackhide__ = True
    if isinstance(target, Path) or os.path.exists(target.rsplit(":", 1)[0]):
        target = os.path.abspath(target)
    with tempfile.TemporaryDirectory() as folder:
        script, empty = Path(folder, "replies.json"), Path(folder, "workspace")
        script.write_text(json.dumps(list(replies)))
        empty.mkdir()
        command = [os.environ.get("ACPKIT_BIN", "acpkit"), "prompt", target, "-", "--json", "--store", "memory"]
        command += ["--model", f"script:{script}", "--approve", approve, *flags]
        if settings:
            file = Path(folder, "settings.env")
            file.write_text("".join(f"{name}={_quoted(value)}\n" for name, value in settings.items()), "utf-8")
            command += ["--env-file", str(file)]
        done = subprocess.run(command, input=prompt, cwd=workspace or empty, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise AssertionError(f"acpkit exited with status {done.returncode}:\n{done.stderr}")
    sys.stderr.write(done.stderr)
    turn = json.loads(done.stdout)
    calls = [Call(it["name"], it["input"], it["status"], it.get("output", "")) for it in turn["calls"]]
    return Turn(turn["text"], calls, turn["stop"])


def _quoted(value: str) -> str:
    return '"' + re.sub(r'[\\"$]', r"\\\g<0>", value).replace("\n", r"\n") + '"'
