"""Exceptions, told in terms of the author's own files."""

import linecache
import traceback
from pathlib import Path

# Where the componentizer mounts the folders that the builder gives it.
PROJECT, DEPENDENCIES, SDK = "/0/", "/1/", "/2/"


def remember_sources() -> None:
    """Keeps the project's lines for tracebacks. An entry with no time is never checked against its file."""
    for path in Path(PROJECT).rglob("*.py"):
        linecache.cache[str(path)] = (0, None, path.read_text("utf-8", "replace").splitlines(True), str(path))


def describe(error: BaseException) -> str:
    """The traceback, without the frames of the SDK and of what it runs the author's code with."""
    report = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = report
    while link:
        frames = [frame for frame in link.stack if not frame.filename.startswith((SDK, "<frozen"))]
        first = next((place for place, frame in enumerate(frames) if frame.filename.startswith(PROJECT)), len(frames))
        link.stack = traceback.StackSummary.from_list(frames[first:])
        link = link.__cause__ or link.__context__
    return "".join(report.format()).replace(f'"{PROJECT}', '"').replace(f'"{DEPENDENCIES}', '"')


def summarise(error: BaseException) -> str:
    """The exception, with the last line of the author's that it passed through."""
    places = [
        f" ({frame.f_code.co_filename.removeprefix(PROJECT)}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename.startswith(PROJECT)
    ]
    return f"{type(error).__name__}: {error}".removesuffix(": ") + "".join(places[-1:]) + _remedy(error)


def _remedy(error: BaseException) -> str:
    """For what works in any other Python, and whose error here points to a wrong cause."""
    modules = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)}
    if isinstance(error, FileNotFoundError) and error.filename is not None:
        return ". A component has no file system: use `acpkit_guest.files`"
    if isinstance(error, KeyError) and "os" in modules:
        return ". A component has no environment: declare a `Setting`, and use `session.setting`"
    if isinstance(error, OSError) and modules & {"socket", "http.client", "urllib.request"}:
        return ". A component has no sockets: use `acpkit_guest.http` or httpx"
    return ""
