"""What a module exports: agents and toolkits, with what they ask of the host."""

import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, overload

from .controls import Capability, Choice, CommandInfo, Context, Controls, Mode, Select, Toggle
from .graph import CompiledGraph
from .tools import AnyTool

Factory = Callable[[Context], CompiledGraph | Awaitable[CompiledGraph]]
# Takes the state, and the text after the command's name. It returns what a node does.
CommandHandler = Callable[[Any, str], Any]


@dataclass(frozen=True)
class Setting:
    """A value that the user supplies."""

    name: str
    description: str
    required: bool = True


@dataclass(frozen=True)
class SlashCommand:
    """What `@command` makes."""

    info: CommandInfo
    handler: CommandHandler


@overload
def command(handler: CommandHandler, /) -> SlashCommand: ...
@overload
def command(name: str | None = None, /, *, hint: str | None = None) -> Callable[[CommandHandler], SlashCommand]: ...
def command(target: Any = None, /, *, hint: str | None = None) -> Any:
    """Makes a slash command of a function of the state and a text. Its docstring describes it."""

    def make(handler: CommandHandler) -> SlashCommand:
        name = target if isinstance(target, str) else handler.__name__.replace("_", "-")
        return SlashCommand(CommandInfo(name, inspect.getdoc(handler) or "", hint), handler)

    return make(target) if callable(target) else make


@dataclass(frozen=True, kw_only=True, eq=False)
class Needs:
    """What agents and toolkits ask for alike. A component has all that any of its parts asks for."""

    # What is not requested is denied. None requests `model` if the module has a model, and what the host's tools in
    # a fixed graph need.
    requests: Sequence[Capability] | None = None
    # Where it may send HTTP requests, as `name` or `name:port`.
    hosts: Sequence[str] = ()
    # For `session.setting`.
    settings: Sequence[Setting] = ()
    # For `http.secret`.
    secrets: Sequence[Setting] = ()

    def __post_init__(self) -> None:
        for field in ("requests", "hosts"):
            if isinstance(value := getattr(self, field), str):
                raise TypeError(f"`{field}` takes a list: write [{value!r}]")
        for host in self.hosts:
            if not host or re.search(r"[/*\s]", host):
                raise ValueError(f"{host!r} is not a host: write `name` or `name:port`, with no scheme, path or `*`")
        for field in ("settings", "secrets"):
            given = getattr(self, field)
            if isinstance(given, Setting) or not all(isinstance(it, Setting) for it in given):
                raise TypeError(f'`{field}` takes a list such as [Setting("NAME", "What it is for")]')


@dataclass(frozen=True, eq=False)
class Toolkit(Needs):
    """Tools that any agent can be given with `--tool`. They see only their arguments."""

    tools: Sequence[AnyTool | Callable[..., Any]]


@dataclass(frozen=True, eq=False)
class Agent(Needs):
    """A graph, with what it asks of the host and what it offers the user.

    In place of a graph it takes a factory, which runs again when the mode, model, options or directories change.
    A factory may read files and ask the user, but not write or call a model.
    """

    graph: CompiledGraph | Factory
    _: KW_ONLY
    # By default, the name of the module's attribute that holds it.
    name: str | None = None
    description: str = ""
    modes: Sequence[Mode] = ()
    # As `provider:name`. The first is the default for a user who has chosen none.
    models: Sequence[str | Choice] = ()
    options: Sequence[Select | Toggle] = ()
    commands: Sequence[SlashCommand] = ()
    # Changes the controls for each session, in place. It cannot call the host.
    controls: Callable[[Context, Controls], None] | None = None
    # What a prompt may hold besides text and links.
    accepts: Sequence[Literal["image", "audio", "embedded_context"]] = ("embedded_context",)
    # Files, such as `AGENTS.md`, that join the system prompt where they exist.
    memory: Sequence[str] = ()
    # Folders that hold skills, each in `<name>/SKILL.md`.
    skills: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.graph, CompiledGraph) or callable(self.graph)):
            raise TypeError(f"an Agent takes a compiled graph or a factory, not a {type(self.graph).__name__}")
