"""What a turn yields, and filters over a stream of it."""

import copy
import inspect
import logging
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Generic, Literal, TypeGuard, overload

from typing_extensions import TypeVar

from agentfn.events.base import EventOrigin, LazyCost, ReActEvent, ReActEventType
from agentfn.events.outcome import Outcome
from agentfn.events.types import Status
from agentfn.messages.deferred import Deferred, Lazy
from agentfn.messages.history import MessageList
from agentfn.messages.wire import Citation, LLMUsage
from agentfn.pending import PendingCall

T = TypeVar("T")
R = TypeVar("R", default=Any)

log = logging.getLogger("agentfn")


class _Ending:
    """How a turn has ended. As a base class, it adds no dataclass fields and so no cost per chunk."""

    status: Status | None = None
    """None on a response that is not the turn's last."""
    usage: LLMUsage | None = None
    """The turn's tokens, with those of its forks, nested agents and compaction."""
    agent_name: str = ""
    """The agent that gave the answer."""
    cost = LazyCost()
    """`usage` in US dollars, or None if any call's price is unknown."""
    quota_renews: datetime | None = None
    """Set if the user's quota has ended the turn."""

    @cached_property
    def citations(self) -> list[Citation]:
        """The sources that the agent's replies in this turn cite."""
        return []

    @cached_property
    def pending(self) -> list[PendingCall]:
        """The calls for which a paused turn waits."""
        return []


@dataclass
class ResponseYield(_Ending, Generic[R]):
    """A response, with the history so far. It unpacks as `(response, messages)`.

    A turn's last response also says how the turn ended. Equality and `asdict` ignore those attributes.
    """

    response: R
    messages: Lazy[MessageList] = Lazy()
    type: Literal["response"] = "response"

    def __iter__(self) -> Iterator[Any]:
        return iter((self.response, self.messages))


def result_of(response: Any, outcome: Outcome) -> ResponseYield:
    """A turn's last response."""
    result = ResponseYield(response, outcome.history)
    result.status, result.agent_name = outcome.status, outcome.agent_name
    result.usage, result.cost = outcome.usage, outcome.cost
    if outcome.stop:
        result.quota_renews = outcome.stop.quota_renews
    if outcome.pending:
        result.pending = copy.deepcopy(outcome.pending)
    distinct = {tuple(each.values()): each.copy() for each in outcome.citations}
    result.citations = [*distinct.values()]
    return result


@dataclass(init=False)
class EventYield:
    """An event, with the outermost agent's last consistent history. It unpacks as `("", messages)`."""

    event: ReActEvent
    origin: EventOrigin
    messages: Lazy[MessageList] = Lazy("_messages")
    type: Literal["event"] = "event"

    def __init__(
        self,
        event: ReActEvent,
        origin: EventOrigin | None = None,
        messages: MessageList | Deferred[MessageList] | None = None,
        type: Literal["event"] = "event",
    ) -> None:
        self.event = event
        self.origin = event.origin if origin is None else origin
        self.type = type
        self._messages = [] if messages is None else messages

    def __iter__(self) -> Iterator[Any]:
        return iter(("", self.messages))

    def __repr__(self) -> str:
        return f"EventYield({self.event!r})"

    def respond(self, response: Any) -> ResponseYield:
        """A response that shares this output's history."""
        return ResponseYield(response, self._messages)


ReactOutput = ResponseYield | EventYield
Outputs = AsyncGenerator[ReactOutput, None]


@overload
def is_response_yield(output: ResponseYield[T] | EventYield) -> TypeGuard[ResponseYield[T]]: ...
@overload
def is_response_yield(output: object) -> TypeGuard[ResponseYield]: ...
def is_response_yield(output: object) -> TypeGuard[ResponseYield]:
    return isinstance(output, ResponseYield)


def is_event_yield(output: object) -> TypeGuard[EventYield]:
    return isinstance(output, EventYield)


def closing_stream(stream: AsyncIterable[T]) -> AbstractAsyncContextManager[AsyncIterable[T]]:
    """`aclosing`, for streams that may have nothing to close."""
    return aclosing(stream) if hasattr(stream, "aclose") else nullcontext(stream)  # type: ignore[type-var]


async def observed(outputs: AsyncIterable[Any], observer: Callable[[Any], Any]) -> AsyncGenerator[Any, None]:
    async with closing_stream(outputs):
        async for output in outputs:
            if isinstance(output, EventYield):
                try:
                    if inspect.isawaitable(pending := observer(output.event)):
                        await pending
                except Exception:
                    log.exception("an event observer failed on %s", output.event.event_type)
            yield output


async def final(outputs: Outputs) -> ResponseYield:
    """Read a turn to its end, and give the response that closes it."""
    async with aclosing(outputs):
        async for output in outputs:
            last = output
    assert isinstance(last, ResponseYield)
    return last


async def responses_only(stream: AsyncIterable[Any]) -> AsyncGenerator[tuple[Any, MessageList], None]:
    """The `(response, history)` pairs of a turn."""
    async with closing_stream(stream):
        async for output in stream:
            if not isinstance(output, EventYield):
                response, messages = output
                yield response, messages


def events_only(stream: AsyncIterable[Any], root_only: bool = False) -> AsyncGenerator[ReActEvent, None]:
    """The events of a turn; with `root_only`, not those of forks and nested agents."""
    return filter_events(stream, ReActEventType, root_only)


async def filter_events(
    stream: AsyncIterable[Any], event_types: Iterable[ReActEventType], root_only: bool = False
) -> AsyncGenerator[ReActEvent, None]:
    """The events of the given types."""
    wanted = frozenset(event_types)
    async with closing_stream(stream):
        async for output in stream:
            is_wanted = isinstance(output, EventYield) and output.event.event_type in wanted
            if is_wanted and (output.origin.is_root or not root_only):
                yield output.event
