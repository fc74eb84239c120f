"""Whom a person talks to: an agent, or a user's async generator that wraps one."""

import asyncio
import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, Callable, Iterable
from contextlib import aclosing
from typing import Any, NamedTuple

from agentfn.agents.chat import HISTORY_PARAMS, ChatAgent, spec_of, spec_of_call
from agentfn.agents.inbox import Inbox
from agentfn.agents.memory import store_or_default
from agentfn.errors import ConfigError, PausedError, ToolError
from agentfn.events.base import ReActEvent
from agentfn.events.outputs import events_only
from agentfn.events.types import ReactEndEvent
from agentfn.loop.controls.abort import ABORT_SIGNAL_PARAM, AbortSignal
from agentfn.loop.controls.options import Approver
from agentfn.messages.history import MessageList
from agentfn.models.base import Model
from agentfn.pending import LATER
from agentfn.tools.tool import Tool
from agentfn.view.terminal import TerminalFolder

Wrapper = Callable[..., AsyncIterable[Any]]
Partner = ChatAgent[..., Any] | Wrapper

_UNANSWERED = "the user has sent a new message in place of this call's result."


class Turn(NamedTuple):
    message: Any
    signal: AbortSignal
    inbox: Inbox
    folder: TerminalFolder
    take: Callable[[ReActEvent], None]


class Speaker(ABC):
    model: Model | None = None
    outer_signal: AbortSignal | None = None
    takes_inbox = person_approves = has_memory = False

    def __init__(self, partner: Partner, keywords: dict[str, Any]) -> None:
        self.name: str = partner.__name__
        self.tools: dict[str, Tool] = {}
        self._message_parameter = message_parameter(partner, keywords)
        self._history_parameter = history_parameter(partner)
        self._keywords = keywords
        self.history: MessageList | None = self._keywords.get(self._history_parameter or "")
        """The history after the latest turn."""

    @abstractmethod
    async def run(self, turn: Turn) -> None: ...

    async def so_far(self) -> MessageList:
        """The history that the next turn will continue from."""
        return self.history or []

    @abstractmethod
    async def clear(self) -> None:
        """Have the next turn start from nothing."""

    def _give_next_turn(self, history: MessageList | None) -> None:
        if self._history_parameter:
            self._keywords[self._history_parameter] = history


class AgentSpeaker(Speaker):
    takes_inbox = True

    def __init__(self, agent: Any, keywords: dict[str, Any], use_history: bool, approve: Approver) -> None:
        super().__init__(agent, keywords)
        self._agent = agent.using(return_mode="text", enable_event=True)  # some modes yield no events
        self._give_next_turn(self.history)
        # A wrong argument is raised here: before any download, and before the screen opens.
        spec = spec_of_call(agent, (), self._keywords | {self._message_parameter: ""})
        if spec.options["approve"] in (None, LATER):  # a user is present, so ask instead of pausing
            self._keywords["_approve"], self.person_approves = approve, True
        self.outer_signal = spec.options["abort_signal"]
        self.model, self.tools = spec.model, spec.toolkit.by_name
        self._carries_history = use_history and spec.memory_key is None
        self._memory = spec.memory_key and (store_or_default(spec.options["self_reference"]), spec.memory_key)

    async def run(self, turn: Turn) -> None:
        controls = {ABORT_SIGNAL_PARAM: turn.signal, "_inbox": turn.inbox, "_answers": await self._refusals()}
        outputs = self._agent(**self._keywords | controls | {self._message_parameter: turn.message})
        async with aclosing(events_only(outputs)) as events:
            async for event in events:
                if isinstance(event, ReactEndEvent) and event.origin.is_root:
                    self.history = event.final_messages
                    self._give_next_turn(self.history if self._carries_history else None)
                turn.take(event)

    async def so_far(self) -> MessageList:
        if self._memory and self.history is None:
            store, key = self._memory
            return await asyncio.to_thread(store.snapshot_history, key)
        return await super().so_far()

    async def clear(self) -> None:
        if self._memory:
            store, key = self._memory
            try:
                await asyncio.to_thread(store.replace_history, key, [])
            except PausedError:
                raise ConfigError("the last turn is paused. Send a message to end it, then clear.") from None
        self.history = None
        self._give_next_turn(None)

    async def _refusals(self) -> dict[str, Any]:
        """Refusals for the calls that a paused turn waits for, so that a new message can go through."""
        if not self._memory:
            return {}
        store, key = self._memory
        pending = await asyncio.to_thread(store.pending, key)
        return {call.id: False if call.kind == "approval" else ToolError(_UNANSWERED) for call in pending}


def is_wrapper(value: object) -> bool:
    """Whether `value` is an async generator function, perhaps under decorators."""
    return callable(value) and inspect.isasyncgenfunction(_undecorated(value))


def _undecorated(function: Callable[..., Any]) -> Any:
    return inspect.unwrap(function, stop=lambda f: isinstance(f, ChatAgent) or inspect.isasyncgenfunction(f))


def agent_in(value: Any) -> ChatAgent[..., Any] | None:
    """The agent itself, or the one that `functools.wraps` has marked a function with."""
    if inspect.isfunction(value):
        value = inspect.unwrap(value, stop=lambda inner: isinstance(inner, ChatAgent))
    return value if isinstance(value, ChatAgent) else None


def parameters_of(partner: Partner) -> dict[str, inspect.Parameter]:
    """The parameters by name. A wrapper that takes `**kwargs` also has those of what it wraps."""
    wrapped = dict(inspect.signature(partner).parameters)
    if isinstance(partner, ChatAgent):
        return wrapped
    generator = partner if inspect.ismethod(partner) else _undecorated(partner)
    own = dict(inspect.signature(generator, follow_wrapped=inspect.ismethod(partner)).parameters)
    return own | wrapped | own if _has_var_keyword(own) else own


def takes(wrapper: Partner, keyword: str) -> bool:
    return keyword in (parameters := parameters_of(wrapper)) or _has_var_keyword(parameters)


def _has_var_keyword(parameters: dict[str, inspect.Parameter]) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())


def history_parameter(partner: Partner) -> str | None:
    return next((name for name in HISTORY_PARAMS if name in parameters_of(partner)), None)


def own_parameters(partner: Partner) -> list[str]:
    """The names of the parameters that are neither the history nor a call-time keyword."""
    if isinstance(partner, ChatAgent):
        return [*spec_of(partner).parameters]
    skipped = (*HISTORY_PARAMS, "self", "cls")
    return [name for name in parameters_of(partner) if name not in skipped and name[0] != "_"]


def message_parameter(partner: Any, supplied: Iterable[str] = ()) -> str:
    """The parameter that gets what the person types: the first that is not supplied or the history."""
    if not (isinstance(partner, ChatAgent) or is_wrapper(partner)):
        raise TypeError(
            "the terminal UI needs an agent: put @tui above @llm_chat, "
            "or above an async generator that yields an agent's outputs"
        )
    declared = parameters_of(partner)
    for parameter in (declared[name] for name in own_parameters(partner) if name not in supplied):
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            return parameter.name
    raise ConfigError(f"{partner.__name__} has no parameter left for the message that the person types")
