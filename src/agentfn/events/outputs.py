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
    """How the turn has ended: "completed", "aborted", "paused", or at a "limit".

    Unless it is "completed", the answer may be cut short or missing. Only a turn's last response has it.
    """
    usage: LLMUsage | None = None
    """The turn's tokens, with those of agents inside it and of summaries. None if the provider gave none."""
    agent_name: str = ""
    """The name of the agent that gave the answer, which a hand-off changes."""
    cost = LazyCost()
    """What the turn has cost in US dollars, as a `Decimal`. It is None if any call's price is unknown."""
    quota_renews: datetime | None = None
    """When the user's `Quota` renews, if it has ended the turn."""

    @cached_property
    def citations(self) -> list[Citation]:
        """The sources that the agent's replies in this turn cite."""
        return []

    @cached_property
    def pending(self) -> list[PendingCall]:
        """The tool calls that wait for an answer, if the turn is paused. `agent.resume` takes the answers."""
        return []


@dataclass
class ResponseYield(_Ending, Generic[R]):
    """The result of a turn: the answer is `response`, and the history for the next turn is `messages`.

    `agent.run` gives one, and a stream ends with one. It also has the turn's `status`, `usage` and `cost`,
    which equality and `asdict` ignore. It unpacks as `(response, messages)`.
    """

    response: R
    """The answer. It is text, or a validated value if the agent has an `output_type` or a return type."""
    messages: Lazy[MessageList] = Lazy()
    """The history so far, as OpenAI-style dicts without the system prompt. Give it to the next turn."""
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
    """What a turn yields for each `event`, with the history so far. It unpacks as `("", messages)`."""

    event: ReActEvent
    origin: EventOrigin
    """Which agent and which tool call the event comes from, and its number in the stream."""
    messages: Lazy[MessageList] = Lazy("_messages")
    """The outermost agent's history so far, which a next turn can start from."""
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
        """Make a `ResponseYield` that has this `response` and this output's history."""
        return ResponseYield(response, self._messages)


ReactOutput = ResponseYield | EventYield
"""Anything that a turn yields: an `EventYield` for each event, or a `ResponseYield` with the answer."""
Outputs = AsyncGenerator[ReactOutput, None]


@overload
def is_response_yield(output: ResponseYield[T] | EventYield) -> TypeGuard[ResponseYield[T]]: ...
@overload
def is_response_yield(output: object) -> TypeGuard[ResponseYield]: ...
def is_response_yield(output: object) -> TypeGuard[ResponseYield]:
    """Say whether something that a turn has yielded is a `ResponseYield`, and narrow its type if so."""
    return isinstance(output, ResponseYield)


def is_event_yield(output: object) -> TypeGuard[EventYield]:
    """Say whether something that a turn has yielded is an `EventYield`, and narrow its type if so."""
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
    """Yield only the `(response, history)` pairs of a turn, as in `responses_only(agent("Hello"))`."""
    async with closing_stream(stream):
        async for output in stream:
            if not isinstance(output, EventYield):
                response, messages = output
                yield response, messages


def events_only(stream: AsyncIterable[Any], root_only: bool = False) -> AsyncGenerator[ReActEvent, None]:
    """Yield only the events of a turn, as in `async for event in events_only(agent("Hello"))`.

    With `root_only`, those of forks and nested agents are left out.
    """
    return filter_events(stream, ReActEventType, root_only)


async def filter_events(
    stream: AsyncIterable[Any], event_types: Iterable[ReActEventType], root_only: bool = False
) -> AsyncGenerator[ReActEvent, None]:
    """Yield only those of a turn's events whose `event_type` is among `event_types`.

    With `root_only`, those of forks and nested agents are left out.
    """
    wanted = frozenset(event_types)
    async with closing_stream(stream):
        async for output in stream:
            is_wanted = isinstance(output, EventYield) and output.event.event_type in wanted
            if is_wanted and (output.origin.is_root or not root_only):
                yield output.event
