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
    """What a tool's `event_emitter` parameter gets.

    An emitter that you make yourself discards the events, so that a tool can be called outside a turn.
    """

    tool_name: str | None = None
    tool_call_id: str | None = None
    """The provider's id for the call. Providers use their ids again, so it is no idempotency key."""
    _call_context = CallContext()

    @cached_property
    def idempotency_key(self) -> str:
        """Text that no other call has, and that is the same on each attempt at this one."""
        return self._call_context.idempotency_key()

    async def emit(self, event_name: str, data: Any = None) -> None:
        """Send a `CustomEvent`. It waits while the consumer is far behind."""
        await self._call_context.emit(event_name, data)

    def emit_sync(self, event_name: str, data: Any = None) -> None:
        """`emit`, for sync code."""
        self._call_context.emit_sync(event_name, data)

    async def emit_batch(self, events: Iterable[tuple[str, Any]]) -> None:
        for event_name, data in events:
            await self.emit(event_name, data)

    async def forward(self, stream: AsyncIterable[Any]) -> str:
        """Run another agent's turn with its events in this stream, and give its final text."""
        return await self._call_context.forward(stream)


class Context(ToolEventEmitter, Generic[Deps]):
    """A tool's parameter of this type is hidden from the model. Make one yourself to test a tool."""

    user_id: str | None
    agent_name: str
    memory_key: str | None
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
        """What `using(deps=...)` was given."""
        return self._deps

    @property
    def messages(self) -> MessageList:
        """A copy of the history so far."""
        return self._call_context.messages()

    @property
    def usage(self) -> LLMUsage | None:
        """The turn's tokens so far."""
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
