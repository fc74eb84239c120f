"""What tools, hooks and prompts see of their turn."""

from collections.abc import AsyncIterable, Iterable
from decimal import Decimal
from functools import cached_property
from typing import Any, Generic

from typing_extensions import TypeVar

from agentfn.messages.history import MessageList
from agentfn.messages.wire import LLMUsage
from agentfn.tools.call_context import CallContext
from agentfn.user_ids import checked_user

Deps = TypeVar("Deps", default=Any, covariant=True)
C = TypeVar("C", bound="Context")


class ToolEventEmitter:
    """Lets a tool report its progress as events. A tool gets one in a parameter named `event_emitter`.

    An emitter that you make yourself discards the events, so that a tool can be called outside a turn.
    """

    tool_name: str | None = None
    """The name of the tool that is running, or None outside a tool call."""
    tool_call_id: str | None = None
    """The provider's id for the call. Providers use their ids again, so it is no idempotency key."""
    _call_context = CallContext()

    @cached_property
    def idempotency_key(self) -> str:
        """Text that no other tool call has, and that stays the same if this one is run again."""
        return self._call_context.idempotency_key()

    async def emit(self, event_name: str, data: Any = None) -> None:
        """Send a `CustomEvent` to whoever reads the turn. This waits if the reader is far behind."""
        await self._call_context.emit(event_name, data)

    def emit_sync(self, event_name: str, data: Any = None) -> None:
        """Send a `CustomEvent` to whoever reads the turn, from a tool that is not async."""
        self._call_context.emit_sync(event_name, data)

    async def emit_batch(self, events: Iterable[tuple[str, Any]]) -> None:
        """Send a `CustomEvent` for each `(event_name, data)` pair, in order."""
        for event_name, data in events:
            await self.emit(event_name, data)

    async def forward(self, stream: AsyncIterable[Any]) -> str:
        """Run another agent's turn with its events in this turn's stream, and give its final text.

        Write it as `await ctx.forward(other_agent("A question"))`.
        """
        return await self._call_context.forward(stream)


class Context(ToolEventEmitter, Generic[Deps]):
    """What a tool or a hook knows of its turn: the `deps`, the user, the history and the spending so far.

    A tool gets it in a parameter of this type, which the model does not see. `Context[Database]` gives `deps`
    a type. To test a tool, make one yourself, as in `Context(database, user_id="ann")`.
    """

    user_id: str | None
    """The id of the user for whom the turn works, as text. It is None if the turn has no user."""
    agent_name: str
    """The name of the agent that has the turn."""
    memory_key: str | None
    """The full key under which the conversation is stored, or None if the agent has no memory."""
    _deps: Deps

    def __init__(
        self,
        deps: Deps = None,  # type: ignore[assignment]
        *,
        user_id: str | int | None = None,
        agent_name: str = "",
        memory_key: str | None = None,
        tool_call_id: str | None = None,
    ) -> None:
        call_context = CallContext()
        call_context.deps, call_context.agent_name = deps, agent_name
        call_context.memory_key, call_context.tool_call_id = memory_key, tool_call_id
        call_context.user_id = None if user_id is None else checked_user(user_id)
        placed(self, call_context)

    @property
    def deps(self) -> Deps:
        """The object that the agent was given as `deps=`, or None."""
        return self._deps

    @property
    def messages(self) -> MessageList:
        """A copy of the history so far."""
        return self._call_context.messages()

    @property
    def usage(self) -> LLMUsage | None:
        """The tokens that the turn has used so far, or None if none have been reported."""
        return self._call_context.usage()

    @property
    def cost(self) -> Decimal | None:
        """The turn's cost so far in US dollars, or None if a call's price is unknown."""
        return self._call_context.cost()

    def __repr__(self) -> str:
        return f"<Context of {self.agent_name or 'no agent'}>"  # the deps may hold credentials


def placed(context: C, call_context: CallContext) -> C:
    """Make `context` a view of `call_context`."""
    vars(context).update(
        _call_context=call_context,
        _deps=call_context.deps,
        user_id=call_context.user_id,
        agent_name=call_context.agent_name,
        memory_key=call_context.memory_key,
        tool_name=call_context.tool_name,
        tool_call_id=call_context.tool_call_id,
    )
    return context


def context_at(call_context: CallContext) -> Context:
    return placed(object.__new__(Context), call_context)


def call_context_of(emitter: ToolEventEmitter | None) -> CallContext:
    return (emitter or ToolEventEmitter)._call_context
