"""The buffer between a turn's task and whoever reads its events."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any

from msgspec import Struct, field

from agentfn.events.base import ReActEvent

BUFFERED_EVENTS = 256
"""How far a step may run ahead of the consumer, give or take one read from the socket."""


class Channel(Struct, eq=False):
    events: deque[ReActEvent] = field(default_factory=deque)
    closed: bool = False
    """The consumer has left, so nobody will read any more."""
    ended: bool = False
    """The turn has sent its last event."""
    early: list[ReActEvent] | None = []
    """Hooks' events that wait for `ReactStartEvent` to go first. None once that is out."""
    consumer: asyncio.Task[Any] | None = None
    """The task in which the reader last waited for an event."""
    take_pieces: Callable[[deque[Any]], bool] | None = None
    """Lets a waiting reader take a reply's pieces without waking up. It gives False if it has not."""
    _reader: asyncio.Future[None] | None = None
    _writers: list[asyncio.Future[None]] = []

    def wake_reader(self) -> None:
        if (reader := self._reader) is not None:
            self._reader = None
            if not reader.done():
                reader.set_result(None)

    def pass_pieces(self) -> None:
        # Any other event wakes the reader, so while it waits there are only pieces.
        if self.take_pieces and self._reader is not None and self.take_pieces(self.events):
            self.events.clear()
        else:
            self.wake_reader()

    def more(self) -> asyncio.Future[None]:
        """A future for the reader, once it has dealt with every event. It is done when there is news."""
        loop = asyncio.get_running_loop()
        self._reader, self.consumer = loop.create_future(), asyncio.current_task(loop)
        if self._writers:
            self._wake_writers()
        return self._reader

    async def taken(self) -> None:
        """Wait until the reader has dealt with every event so far, and has asked for the next."""
        if self._reader is None:
            await asyncio.sleep(0)  # a reader that keeps up is done by then, which saves a round of the loop
        if self._reader is None and not self.closed:
            waiter = asyncio.get_running_loop().create_future()
            self._writers.append(waiter)
            await waiter

    @property
    def full(self) -> bool:
        return len(self.events) >= BUFFERED_EVENTS

    def would_wait_for_ever(self, other: "Channel") -> bool:
        """Whether the other turn cannot go on before its consumer, which now reads this one, comes back."""
        is_held_up = bool(other._writers) and not other.closed
        return is_held_up and other is not self and other.consumer is self.consumer

    def close(self) -> None:
        self.closed = True
        self._wake_writers()

    def _wake_writers(self) -> None:
        for waiter in self._writers:
            if not waiter.done():
                waiter.set_result(None)
        self._writers.clear()
