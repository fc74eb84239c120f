"""The commit that a process's runs share for events that report no step, such as the pieces of replies."""

import asyncio
from collections import defaultdict
from typing import Protocol
from weakref import WeakKeyDictionary

from agentfn.storage.runs import attempt_writes
from agentfn.storage.runs.attempt_writes import Write, Written
from agentfn.storage.runs.log import RunLog

FIRST_PIECE_SECONDS = 0.002
"""How long the first piece of a reply waits, in case the whole reply is right behind it."""


class Gatherer(Protocol):
    run_id: str
    latest: Written | None

    def batch(self) -> Write | None: ...


class Batcher:
    def __init__(self) -> None:
        self._waiting: dict[Gatherer, None] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._last_size = 0

    def add(self, log: RunLog, gatherer: Gatherer, seconds: float, is_urgent: bool = False) -> None:
        """Have a run's events stored after `seconds`, or later if many runs are streaming."""
        self._waiting[gatherer] = None
        if self._timer is None or is_urgent:
            # Each batch costs a write to a socket too. Up to 30 runs, it still comes before anybody notices.
            size, loop = self._last_size, asyncio.get_running_loop()
            wait = max(seconds, min(size * 0.0015, 0.03), min(size * 0.001, 0.2))
            due = loop.time() + (FIRST_PIECE_SECONDS if is_urgent else wait)
            if self._timer is None or due < self._timer.when():
                self._stop_timer()
                self._timer = loop.call_at(due, self._commit, log, seconds)

    def remove(self, gatherer: Gatherer) -> None:
        self._waiting.pop(gatherer, None)
        if not self._waiting:
            self._stop_timer()

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _commit(self, log: RunLog, seconds: float) -> None:
        waiting, self._waiting, self._timer, self._last_size = self._waiting, {}, None, len(self._waiting)
        lanes: dict[int, dict[Gatherer, Write]] = defaultdict(dict)
        for each in waiting:
            if each.latest and not each.latest.done():  # so a slow store gets fewer, larger writes
                self.add(log, each, seconds)
            elif write := each.batch():
                lanes[log.store.database.lane_of(each.run_id)][each] = write
        for writes in lanes.values():
            written = attempt_writes.append(log, [*writes.values()])
            for each in writes:
                each.latest = written


_batchers: WeakKeyDictionary[asyncio.AbstractEventLoop, WeakKeyDictionary[object, Batcher]] = (
    WeakKeyDictionary()
)


def batcher_for(log: RunLog) -> Batcher:
    """The one for this event loop and store."""
    own = _batchers.setdefault(asyncio.get_running_loop(), WeakKeyDictionary())
    return own.get(log.store) or own.setdefault(log.store, Batcher())
