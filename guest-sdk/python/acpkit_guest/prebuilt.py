"""A model that calls tools until it has an answer, wired from the host's own nodes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypedDict, Unpack

from . import host_tools
from ._loop import resolve
from .graph import END, START, Approvals, CompiledGraph, Function, StateGraph, SubAgent
from .middleware import AgentMiddleware
from .models import ChatModel
from .nodes import ModelNode, ToolNode, tools_condition
from .state import MessagesState
from .tools import ToolLike, as_tools, names_of

_STRUCTURED_RESPONSE = "structured_response"

_GENERAL_PURPOSE = SubAgent(
    name="general-purpose",
    description="Has your tools. Use it for a broad search or a self-contained job.",
    system_prompt="You are doing one task for another agent, which will see only your last message. Report there.",
)


class AgentOptions(TypedDict, total=False):
    system_prompt: str
    middleware: Sequence[AgentMiddleware]
    # The type of the final reply, which goes to the channel `structured_response` and is not shown.
    response_format: type
    state_schema: type
    subagents: Sequence[SubAgent]
    interrupt_on: Approvals
    recursion_limit: int
    # Taken so that LangChain code runs as it is. An agent goes by the name of its attribute.
    name: str


def create_agent(
    model: str | ChatModel | None = None, tools: Iterable[ToolLike] = (), **options: Unpack[AgentOptions]
) -> CompiledGraph:
    """A graph of the nodes `model` and `tools`, with the middleware's nodes around them.

    The model is offered all of the session's tools, unless it was bound to some. Where this graph is the agent's
    own, `model` is only a default for a user who has chosen none.
    """
    _check_keys(options, AgentOptions, "an agent")
    middleware = options.get("middleware", ())
    chat = model if isinstance(model, ChatModel) else ChatModel(model)
    prompts = [chat.system_prompt, options.get("system_prompt"), *(it.system_prompt for it in middleware)]
    chat = replace(chat, system_prompt="\n\n".join(filter(None, prompts)) or None, tools=chat.tools or None)

    builder = StateGraph(options.get("state_schema", MessagesState))
    for schema in filter(None, (it.state_schema for it in middleware)):
        builder.add_channels(schema)
    if response_format := options.get("response_format"):
        builder.add_channels(_schema_with(_STRUCTURED_RESPONSE, response_format))

    def add_hooks(hook: str) -> list[str]:
        hooks = {
            f"{it.name}.{hook}": getattr(it, hook)
            for it in middleware
            if getattr(type(it), hook) is not getattr(AgentMiddleware, hook)
        }
        for name, function in hooks.items():
            if hook == "override_model":
                builder.add_channels(_schema_with(name, Any))
            builder.add_node(name, _writing_to(name, function) if hook == "override_model" else function)
        return list(hooks)

    opening, overrides = add_hooks("before_agent"), add_hooks("override_model")
    cycle = [*add_hooks("before_model"), *overrides, "model", *reversed(add_hooks("after_model"))]
    closing = [*reversed(add_hooks("after_agent")), END]
    output_key = _STRUCTURED_RESPONSE if response_format else None
    builder.add_node("model", ModelNode(chat, overrides=overrides, output_key=output_key))
    tools = as_tools([*tools, *(tool for it in middleware for tool in it.tools)])
    builder.add_node("tools", ToolNode(chat.tools))
    for source, target in [*pairwise([START, *opening, *cycle]), ("tools", cycle[0]), *pairwise(closing)]:
        builder.add_edge(source, target)
    builder.add_conditional_edges(cycle[-1], tools_condition, {"tools": "tools", END: closing[0]})

    approvals = [*(it.interrupt_on for it in middleware), options.get("interrupt_on", {})]
    graph = builder.compile(
        subagents=options.get("subagents", ()),
        interrupt_on={tool: mark for marks in approvals for tool, mark in marks.items()},
        recursion_limit=options.get("recursion_limit"),
    )
    return replace(graph, tools=tools, default_model=chat.name)


def create_deep_agent(
    model: str | ChatModel | None = None,
    tools: Iterable[ToolLike] = (),
    *,
    memory: Sequence[str] = (),
    skills: Sequence[str] = (),
    **options: Unpack[AgentOptions],
) -> CompiledGraph:
    """As `create_agent`, with the host's file and planning tools and a general-purpose subagent.

    `memory` lists files that join the system prompt, and `skills` folders of skills. For a shell, add the tool
    `"execute"`.
    """
    subagents = {it["name"]: it for it in (_GENERAL_PURPOSE, *options.get("subagents", ()))}
    options["subagents"] = list(subagents.values())
    graph = create_agent(model, [*tools, *host_tools.READ, *host_tools.WRITE, *host_tools.TODOS], **options)
    return replace(graph, memory=memory, skills=skills)


def subagent_graph(subagent: SubAgent) -> CompiledGraph:
    _check_keys(subagent, SubAgent, f"the subagent `{subagent['name']}`")
    if "runnable" in subagent:
        return subagent["runnable"]
    model, tools = subagent.get("model"), subagent.get("tools", ())
    chat = model if isinstance(model, ChatModel) else ChatModel(model)
    return create_agent(
        chat.bind_tools(names_of(tools)) if tools else chat,
        tools,
        system_prompt=subagent.get("system_prompt", ""),
        interrupt_on=subagent.get("interrupt_on", {}),
    )


def _check_keys(given: Iterable[str], shape: type, owner: str) -> None:
    """A `TypedDict` checks nothing, and a misspelt `interrupt_on` would silently drop its questions."""
    known = shape.__annotations__
    if unknown := [key for key in given if key not in known]:
        raise TypeError(f"{owner} has no option `{unknown[0]}`; remove it, or use one of {', '.join(known)}")


def _schema_with(channel: str, hint: Any) -> type:
    return TypedDict("Added", {channel: hint})  # type: ignore[operator, no-any-return]


def _writing_to(channel: str, function: Function) -> Function:
    return lambda state: {channel: resolve(function(state))}
