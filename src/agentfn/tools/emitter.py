"""A tool's line to the event stream."""

import asyncio
import time
from collections.abc import AsyncIterable, Hashable, Iterable
from typing import Any, NamedTuple

from agentfn.events.outputs import EventYield, closing_stream
from agentfn.events.types import ReactEndEvent
from agentfn.messages.content import text_of


class Caller(NamedTuple):
    """Who makes a call, for a tool that keeps track of what the model has seen."""

    names: tuple[Hashable, ...]
    """From the narrowest to the widest: its turn, its conversation, and its memory key or fork."""
    reply: Hashable
    """The same for all calls of one reply."""
    resumed: bool = False
    """The reply came before the turn was resumed, so some of its calls may have run back then."""


class ToolEventEmitter:
    """What a tool's `event_emitter` parameter gets.

    One that you make yourself discards the events, so that a tool can be called outside a turn.
    """

    tool_name: str | None = None
    tool_call_id: str | None = None
    """Stays the same when a resumed turn runs the call again, so it serves as an idempotency key."""

    async def emit(self, event_name: str, data: Any = None) -> None:
        """Send a `CustomEvent`. It waits while the consumer is far behind."""

    def emit_sync(self, event_name: str, data: Any = None) -> None:
        """`emit`, for a sync tool."""

    async def emit_batch(self, events: Iterable[tuple[str, Any]]) -> None:
        for event_name, data in events:
            await self.emit(event_name, data)

    async def forward(self, stream: AsyncIterable[Any]) -> str:
        """Run another agent's turn with its events in this stream, and give its final text."""
        final = ""
        async with closing_stream(stream):
            async for output in stream:
                if isinstance(output, EventYield):
                    if isinstance(output.event, ReactEndEvent):
                        final = output.event.final_response
                    await self._relay(output)
                elif isinstance(output, tuple):  # this mode has no events, but its history has the answer
                    last = output[1][-1]
                    final = text_of(last.get("content")) if last["role"] == "assistant" else ""
        return final

    async def _relay(self, output: EventYield) -> None:
        pass

    def _caller(self) -> Caller:
        return Caller((None,), object())

    def _clock(self) -> float:
        """Seconds on a clock that stands still while the tool waits for a slow consumer."""
        return time.monotonic()


async def finishes_within(work: "asyncio.Future[Any]", seconds: float, emitter: ToolEventEmitter) -> bool:
    """Wait for `work`, without cancelling it. Time spent on a slow consumer does not count."""
    deadline = emitter._clock() + seconds
    while not work.done() and (left := deadline - emitter._clock()) > 0:
        await asyncio.wait([work], timeout=max(left, 0.005))
    return work.done()
