"""The commit that a process's runs share for events that report no step, such as the pieces of replies."""

import asyncio
from collections import defaultdict, deque
from functools import partial
from typing import Protocol
from weakref import WeakValueDictionary

from agentfn.storage.runs import attempt_writes
from agentfn.storage.runs.attempt_writes import Write, Written
from agentfn.storage.runs.log import RunLog

FIRST_PIECE_SECONDS = 0.002
"""How long the first piece of a reply waits, in case the whole reply is right behind it."""


class Gatherer(Protocol):
    run_id: str
    latest: Written | None
    batch_failed: asyncio.Event

    def batch(self) -> Write | None: ...


class Batcher:
    def __init__(self, log: RunLog, least_seconds: float) -> None:
        self.streaming: set[Gatherer] = set()
        self._log, self._least_seconds, self._loop = log, least_seconds, asyncio.get_running_loop()
        self._waiting: dict[Gatherer, None] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._line: deque[asyncio.Future[None]] = deque()

    @property
    def _seconds(self) -> float:
        """Each batch costs a write to every client, so more streams get longer ones."""
        streams = len(self.streaming)
        return max(self._least_seconds, min(streams * 0.0015, 0.03), min(streams * 0.001, 0.2))

    def add(self, gatherer: Gatherer, is_urgent: bool = False) -> None:
        """Have a run's events stored with the next batch."""
        self._waiting[gatherer] = None
        due = self._loop.time() + (FIRST_PIECE_SECONDS if is_urgent else self._seconds)
        if self._timer is None or due < self._timer.when():
            self._stop_timer()
            self._timer = self._loop.call_at(due, self._commit)

    def remove(self, gatherer: Gatherer) -> None:
        self.streaming.discard(gatherer)
        self._waiting.pop(gatherer, None)
        if not self._waiting:
            self._stop_timer()

    async def make_way(self) -> None:
        """Let a few runs go on in each round of the event loop.

        Replies that end together would otherwise hold up every stream's text, for all the work that follows.
        """
        self._line.append(waiter := self._loop.create_future())
        if len(self._line) == 1:
            self._loop.call_soon(self._let_some_go)
        await waiter

    def _let_some_go(self) -> None:
        for _ in range(1 + len(self._line) // 16):
            if not (waiter := self._line.popleft()).done():
                waiter.set_result(None)
        if self._line:
            self._loop.call_soon(self._let_some_go)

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
            written.add_done_callback(partial(self._report_failures, [*writes]))

    def _report_failures(self, gatherers: list[Gatherer], written: Written) -> None:
        stored = {} if written.exception() else written.result()
        for each in gatherers:
            if each.run_id not in stored and not self._loop.is_closed():
                self._loop.call_soon_threadsafe(each.batch_failed.set)


_batchers: WeakValueDictionary[tuple[object, object], Batcher] = WeakValueDictionary()


def batcher_for(log: RunLog, least_seconds: float) -> Batcher:
    """The one for this event loop and store. It lasts as long as a run uses it."""
    return _batchers.setdefault((asyncio.get_running_loop(), log.store), Batcher(log, least_seconds))
