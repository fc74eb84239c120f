"""An agent's tools and their definitions, including tools that change between turns."""

import asyncio
import copy
import inspect
import operator
import warnings
from collections.abc import Awaitable, Callable, Iterable
from functools import cached_property, partial, singledispatch
from pathlib import Path
from typing import Any, NoReturn

from agentfn.errors import ConfigError
from agentfn.messages.jsontext import copy_data
from agentfn.tools.context import Context
from agentfn.tools.tool import ProviderTool, Tool, UnusableSchema, mark_of, tool_from, with_function
from agentfn.user_code import call_user_function


class LiveTool(Tool):
    """A tool whose source may change or withdraw it. Its `Offer` sets the two private attributes."""

    shared_guidance = ""
    """Text for the system prompt, shown once for all the tools that have it."""
    _offer: "Offer"
    _as_offered: dict[str, Any]

    def _edits(self) -> dict[str, Any]:
        """The attributes that the user has set or changed."""
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("_offer", "_as_offered")
            and not isinstance(getattr(type(self), name, None), cached_property)
            and (name not in self._as_offered or value != self._as_offered[name])
        }


class OuterTool(Tool):
    """A tool that runs a model's code, which may call the tools of `inner`. Each turn gets a copy."""

    inner: "Toolkit"
    has_foreign_guidance = True  # a third party may have written its inner tools' descriptions

    async def offered(self, context: Callable[[], Context]) -> Tool:
        for_turn = copy.copy(self)
        for_turn.inner = await self.inner.offered(context)
        return for_turn


class KeepsState:
    """An object whose methods are tools, and whose state a resumed turn may have lost."""

    is_saved = False
    """Its state is stored with a conversation, under a name that counts the agent's objects of this kind."""

    def adopt_store(self, reference: Any) -> None:
        """agentfn calls this with the memory store of an agent that has these tools."""

    def prepare_to_serve(self) -> None:
        """agentfn calls this before web users get these tools. It raises `ConfigError` if that is unsafe."""

    async def after_interruption(self) -> str:
        """agentfn calls this in a resumed turn, for what the model must be told of these tools' state."""
        return ""

    def start_over(self) -> None:
        """agentfn calls this when the one person at a terminal leaves their conversation for a new one."""

    def directory_for_results(self) -> Path | None:
        """agentfn calls this to learn where these tools can read a long result. None means anywhere."""
        return None


class _Joined(list[Any]):
    """A list of tools that knows the offers in it, and passes them on through `+`.

    Only such a list gains its sources' new tools. A plain list may be the result of a filter.
    """

    offers: list["Offer"]

    def __add__(self, other: list[Any]) -> list[Any]:
        return beside(self, other)

    def __radd__(self, other: list[Any]) -> list[Any]:
        return beside(other, self)

    __iadd__ = __add__  # type: ignore[assignment]


def beside(first: Iterable[Any], second: Iterable[Any]) -> list[Any]:
    both = _Joined([*first, *second])
    both.offers = _offers_in(first) + _offers_in(second)
    return both


def _offers_in(tools: object) -> list["Offer"]:
    return tools.offers if isinstance(tools, _Joined) else []


class UsersTools:
    """Stands in a list for tools that differ by user. Code that would filter or change them gets an error."""

    _offer: "Offer"

    def __init__(self, offer: "Offer") -> None:
        vars(self)["_offer"] = offer

    def __getattr__(self, name: str, _: object = None) -> NoReturn:
        if name.startswith("_"):  # Python probes for these
            raise AttributeError(name)
        raise ConfigError(
            "these tools differ by user and are known only in a turn, so they cannot be read or changed "
            "one by one. Give the MCPToolset only=[...] or requires_approval=."
        )

    __setattr__ = __getattr__


class Offer(_Joined):
    """All the tools that a source has at one moment.

    Args:
        newer: Gives the source's tools for a turn as new objects, or None if they are those of this offer.
    """

    def __init__(
        self, tools: Iterable[LiveTool], newer: Callable[[Context], Awaitable["Offer | None"]]
    ) -> None:
        self.newer, self.offers = newer, [self]
        self.by_name = {tool.name: tool for tool in tools}
        super().__init__(self.by_name.values())
        for tool in self.by_name.values():
            tool._as_offered, tool._offer = copy_data(vars(tool)), self

    def is_taken_whole(self, held: "list[Entry]") -> bool:
        """Whether the user has left none of these tools out, and has neither copied nor changed one."""
        identities = set(map(id, held))
        return all(id(tool) in identities and not tool._edits() for tool in self.by_name.values())


Entry = Tool | ProviderTool | UsersTools


class Toolkit:
    """An agent's tools by name, checked once.

    Args:
        given_as: The list that the tools came in, which says whose new tools are added.
    """

    def __init__(self, tools: Iterable[Entry] = (), given_as: object = None) -> None:
        self.by_name: dict[str, Tool] = {}
        self.provider_tools: list[dict[str, Any]] = []
        """Definitions of the tools that the provider runs."""
        self.definitions: list[dict[str, Any]] = []
        """Definitions of the tools in `by_name`."""
        self.shared_guidance: dict[str, list[str]] = {}
        """Each shared guidance text, with the names of the tools that it is about."""
        self.roles: set[str] = set()
        """Those whose approval a tool needs, or one that its cells call or its agent has."""
        self._growing = {id(offer): offer for offer in _offers_in(given_as)}
        self.offers = dict(self._growing)
        """The offers that the tools came from, by `id()`."""
        self.entries = list(tools)
        for item in self.entries:
            if isinstance(item, ProviderTool):
                self.provider_tools.append(item.definition)
            elif isinstance(item, UsersTools):
                self._growing[id(item._offer)] = self.offers[id(item._offer)] = item._offer
            else:
                self._add(item)

    def _add(self, tool: Tool) -> None:
        if tool.name in self.by_name:
            raise ConfigError(f"two tools are named {tool.name}; rename one with @tool(name=...)")
        if isinstance(tool, LiveTool):
            self.offers[id(tool._offer)] = tool._offer
        try:
            self.definitions.append(tool.definition)
        except UnusableSchema as error:  # one odd tool of an MCP server must not take the others down
            warnings.warn(f"{error}. The tool is left out.", stacklevel=5)
            return
        self.by_name[tool.name] = tool
        inner = tool.inner if isinstance(tool, OuterTool) else tool.nested and tool.nested.toolkit
        self.roles.update(filter(None, [tool.approved_by]), inner.roles if inner else ())
        if isinstance(tool, LiveTool) and tool.shared_guidance:
            self.shared_guidance.setdefault(tool.shared_guidance, []).append(tool.name)

    async def offered(self, context: Callable[[], Context]) -> "Toolkit":
        """The toolkit for one turn: the sources' latest tools, less those whose `when` does not hold."""
        toolkit = (await self._newer(context()) if self.offers else None) or self
        tools = [*toolkit.by_name.values()]
        offered = [
            await tool.offered(context) if isinstance(tool, OuterTool) else tool
            for tool in tools
            if tool.when is None or await call_user_function(tool.when, context())
        ]
        if len(offered) == len(tools) and all(map(operator.is_, offered, tools)):
            return toolkit
        return Toolkit([*offered, *map(ProviderTool, toolkit.provider_tools)])

    def plus(self, tools: Iterable[Tool]) -> "Toolkit":
        """A copy with more tools. It is only for reading, since it may not follow its sources' changes."""
        return Toolkit([*self.by_name.values(), *tools, *map(ProviderTool, self.provider_tools)])

    async def _newer(self, context: Context) -> "Toolkit | None":
        """The toolkit with what the tools' sources offer now, or None if that has not changed."""
        answers = await asyncio.gather(*(offer.newer(context) for offer in self.offers.values()))
        changed = {key: new for key, new in zip(self.offers, answers, strict=True) if new is not None}
        if not changed:
            return None
        tools: list[Entry] = []
        for item in self.entries:
            if not (isinstance(item, LiveTool) and id(item._offer) in changed):
                tools.append(item)
            elif successor := changed[id(item._offer)].by_name.get(item._as_offered["name"]):
                successor = copy.copy(successor)  # the user may hold one tool twice, under two names
                vars(successor).update(item._edits())
                tools.append(successor)
        names = {tool.name for tool in tools if isinstance(tool, Tool)}
        for key, latest in changed.items():
            # Add no new tools if the user filtered or changed this offer: they would bypass that choice.
            if key not in self._growing or not self.offers[key].is_taken_whole(self.entries):
                continue
            for name in (name for name in latest.by_name if name not in self.offers[key].by_name):
                if name in names:
                    warnings.warn(
                        f"the new tool {name} is left out, because its name is taken.", stacklevel=1
                    )
                else:
                    names.add(name)
                    tools.append(latest.by_name[name])
        return Toolkit(tools)


def owners_in(toolkit: Toolkit) -> list[KeepsState]:
    owners = (getattr(tool.func, "__self__", None) for tool in toolkit.by_name.values())
    return [owner for owner in owners if isinstance(owner, KeepsState)]


def toolkit_of(given: Any, option: str = "toolkit") -> Toolkit:
    """A `Toolkit` from a user's list. `option` is the option's name, for errors."""
    if isinstance(given, Toolkit):
        return given
    if isinstance(given, str) or not isinstance(given, Iterable | None):
        raise TypeError(f"{option} must be a list of tools, not {type(given).__name__}")
    entries = (entry for entry in given or () if entry is not ...)  # `[...]` marks tools to come
    return Toolkit([tool_for(e.func if isinstance(e, partial) else e, e) for e in entries], given)


@singledispatch
def tool_for(target: Any, entry: Any) -> Entry:
    """The tool for a toolkit entry, which is `target` or a `partial` of it. Agents register a case here."""
    if isinstance(entry, Entry):
        return entry
    if isinstance(entry, dict):
        raise TypeError("a toolkit takes no dict; for a provider's own tool, write ProviderTool({...})")
    if isinstance(entry, list | tuple) or hasattr(entry, "toolset"):
        raise TypeError("a toolkit is a flat list of tools: unpack a toolset, as in [*repl.toolset, other]")
    if inspect.isclass(entry) or not callable(entry):
        raise TypeError(f"a toolkit takes tools, functions, methods and agents, not {entry!r}")
    marked = mark_of(entry)
    if marked is None:
        return tool_from(entry)
    # A bound method or a wrapper carries the mark of the function inside it.
    return marked if marked.func is entry else with_function(marked, entry)
