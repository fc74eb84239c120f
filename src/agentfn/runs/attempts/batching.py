"""The commit that a process's runs share for events that report no step, such as the pieces of replies."""

import asyncio
from collections import defaultdict
from typing import Protocol
from weakref import WeakValueDictionary

from agentfn.storage.runs import attempt_writes
from agentfn.storage.runs.attempt_writes import Write, Written
from agentfn.storage.runs.log import RunLog

SOON_SECONDS = 0.002
"""How long a piece that is in a hurry waits, for those right behind it."""
BUSY_STREAMS = 8
"""With so many, replies are read once for each batch. A process works much faster in bursts."""


class Gatherer(Protocol):
    run_id: str
    latest: Written | None

    def batch(self) -> Write | None: ...


class Batcher:
    def __init__(self, log: RunLog, least_seconds: float) -> None:
        self.streaming: set[Gatherer] = set()
        self._log, self._least_seconds, self._loop = log, least_seconds, asyncio.get_running_loop()
        self._waiting: dict[Gatherer, None] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._next_read: asyncio.Event | None = None
        self._hurries_until = 0.0

    @property
    def _seconds(self) -> float:
        """Each batch costs a write to every client, so more streams get longer ones."""
        streams = len(self.streaming)
        return max(self._least_seconds, min(streams * 0.0015, 0.025), min(streams * 0.001, 0.2))

    def add(self, gatherer: Gatherer, is_urgent: bool = False) -> None:
        """Have a run's events stored with the next batch."""
        self._waiting[gatherer] = None
        now = self._loop.time()
        due = now + (SOON_SECONDS if is_urgent or now < self._hurries_until else self._seconds)
        if self._timer is None or due < self._timer.when():
            self._stop_timer()
            self._timer = self._loop.call_at(due, self._commit)

    def remove(self, gatherer: Gatherer) -> None:
        self.streaming.discard(gatherer)
        self._waiting.pop(gatherer, None)
        if not self._waiting:
            self._stop_timer()

    def next_read(self) -> asyncio.Event | None:
        """What a model's reply should wait for, before more of it is read."""
        if len(self.streaming) < BUSY_STREAMS or asyncio.get_running_loop() is not self._loop:
            return None
        if self._next_read is None:
            self._next_read = asyncio.Event()
            self._loop.call_later(self._seconds, self._let_read, self._next_read)
        return self._next_read

    def _let_read(self, due: asyncio.Event) -> None:
        due.set()
        self._next_read, self._hurries_until = None, self._loop.time() + self._seconds / 2  # they have waited
        if self._waiting:
            self.add(next(iter(self._waiting)))

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _commit(self) -> None:
        waiting, self._waiting, self._timer = self._waiting, {}, None
        lanes: dict[int, dict[Gatherer, Write]] = defaultdict(dict)
        for each in waiting:
            if each.latest and not each.latest.done():  # so a slow store gets fewer, larger writes
                self.add(each)
            elif write := each.batch():
                lanes[self._log.store.database.lane_of(each.run_id)][each] = write
        for writes in lanes.values():
            written = attempt_writes.append(self._log, [*writes.values()])
            for each in writes:
                each.latest = written


_batchers: WeakValueDictionary[tuple[object, object], Batcher] = WeakValueDictionary()


def batcher_for(log: RunLog, least_seconds: float) -> Batcher:
    """The one for this event loop and store. It lasts as long as a run uses it."""
    return _batchers.setdefault((asyncio.get_running_loop(), log.store), Batcher(log, least_seconds))
