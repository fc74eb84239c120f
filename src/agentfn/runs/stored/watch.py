"""Waits for a run to change. This process's writes wake waiters at once; one poll finds all others."""

import asyncio
import itertools
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field

from agentfn.memory.database import completed
from agentfn.runs.stored.state import State
from agentfn.user_code import process_lock

POLL_SECONDS = 0.05
LOCAL_POLLS = 5
"""Where answers and aborts mostly come from this process, only one poll in this many looks for them."""
RECENT_BATCHES = 8
"""A reader that is further behind than this reads the store."""

Place = tuple[int, str, str]
"""A process id, a database's location and a run's id. A forked process inherits no attempts."""


@dataclass(eq=False)
class _Waiter:
    run_id: str
    known: State | None
    only_orders: bool
    news: Future[State | None] = field(default_factory=Future)
    """The run's new state, or None to make the waiter read it again."""

    def is_news(self, state: State) -> bool:
        if self.only_orders and self.known:
            state = state._replace(last_seq=self.known.last_seq)
        return state != self.known

    def tell(self, state: State | None) -> None:
        with process_lock("watch"):
            if not self.news.done():
                self.news.set_result(state)


Batch = tuple[int, str]
"""The number of a batch's last event, and its records as they are stored."""


@dataclass
class _Live:
    """A run with an attempt in this process. Its readers here need no poll, and seldom a read."""

    loops: list[asyncio.AbstractEventLoop] = field(default_factory=list)
    """The event loop of each attempt."""
    state: State | None = None
    """The state after this process's latest write, or None if that write did not report it."""
    batches: deque[tuple[int, Batch]] = field(default_factory=lambda: deque(maxlen=RECENT_BATCHES))
    """The latest stored batches, each paired with the number of the event before it."""


_waiters: dict[Place, list[_Waiter]] = {}
_live: dict[Place, _Live] = {}


class Watch:
    """Polls on a thread. PostgreSQL's NOTIFY would make all of the database's commits queue for one lock."""

    def __init__(
        self, location: str, read: Callable[[list[str]], Future[dict[str, State]]], is_local: bool
    ) -> None:
        self._location, self._read, self._is_local = location, read, is_local
        self._waiting: set[_Waiter] = set()
        self._poller: threading.Thread | None = None

    async def changed(self, run_id: str, known: State | None, only_orders: bool = False) -> State | None:
        """Wait for a state other than `known`; None if the run is gone. `only_orders` ignores new events."""
        must_read = self._is_local or self.is_here(run_id)  # a write may have come just before the wait
        while True:
            with self._listed(waiter := _Waiter(run_id, known, only_orders)):
                if must_read:
                    state = self._just_written(waiter) or (await completed(self._read([run_id]))).get(run_id)
                    if state is None or waiter.is_news(state):
                        return state
                if state := await completed(waiter.news):
                    return state
            must_read = True

    def _place(self, run_id: str) -> Place:
        return os.getpid(), self._location, run_id

    def _just_written(self, waiter: _Waiter) -> State | None:
        """The cached state, for readers only. An attempt must query, to see other processes' orders."""
        live = _live.get(self._place(waiter.run_id))
        if live is None or waiter.only_orders or waiter.known is None or (state := live.state) is None:
            return None
        # Any other difference may mean that the reader has seen a later write, from another process.
        return state if state == waiter.known or state.last_seq > waiter.known.last_seq else None

    def recent(self, run_id: str, after: int) -> list[Batch]:
        """The batches from the one that holds the event after `after` on, if this process still has them."""
        live = _live.get(self._place(run_id))
        later = [(before, batch) for before, batch in live.batches.copy() if batch[0] > after] if live else []
        return [batch for _, batch in later] if later and later[0][0] <= after else []

    def appended(self, run_id: str, state: State, after: int, records: str) -> None:
        """Note that an attempt has stored the events after `after`, if any, and that the run goes on."""
        if (live := _live.get(self._place(run_id))) is not None:
            if live.batches and live.batches[-1][1][0] != after:  # another process has written between
                live.batches.clear()
            if state.last_seq > after:
                live.batches.append((after, (state.last_seq, records)))
            live.state = state
        for waiter in [*_waiters.get(self._place(run_id), ())]:
            if not waiter.only_orders:
                waiter.tell(None)

    def ordered(self, run_id: str) -> None:
        """Wake all of a run's waiters after any write but `appended`'s, whether or not it succeeded."""
        if (live := _live.get(self._place(run_id))) is not None:
            live.state = None
        for waiter in [*_waiters.get(self._place(run_id), ())]:
            waiter.tell(None)

    def is_here(self, run_id: str) -> bool:
        live = _live.get(self._place(run_id))
        return live is not None and not all(loop.is_closed() for loop in [*live.loops])

    @contextmanager
    def attempt_at(self, run_id: str) -> Iterator[None]:
        place, loop = self._place(run_id), asyncio.get_running_loop()
        with process_lock("watch"):
            live = _live.setdefault(place, _Live())
            live.loops.append(loop)
        try:
            yield
        finally:
            with process_lock("watch"):
                live.loops.remove(loop)
                if not live.loops:
                    del _live[place]

    @contextmanager
    def _listed(self, waiter: _Waiter) -> Iterator[None]:
        place = self._place(waiter.run_id)
        with process_lock("watch"):
            self._waiting.add(waiter)
            _waiters.setdefault(place, []).append(waiter)
            if not (self._poller and self._poller.is_alive()):
                self._poller = threading.Thread(target=self._poll, name="agentfn-runs", daemon=True)
                self._poller.start()
        try:
            yield
        finally:
            with process_lock("watch"):
                self._waiting.remove(waiter)
                _waiters[place].remove(waiter)
                if not _waiters[place]:
                    del _waiters[place]

    def _poll(self) -> None:
        for number in itertools.count(1):
            time.sleep(POLL_SECONDS)
            with process_lock("watch"):
                if not (waiting := [waiter for waiter in self._waiting if not waiter.news.done()]):
                    self._poller = None
                    return
            orders_are_due = not self._is_local or number % LOCAL_POLLS == 0
            due = [w for w in waiting if (orders_are_due if w.only_orders else not self.is_here(w.run_id))]
            try:
                states = self._read([waiter.run_id for waiter in due]).result() if due else {}
            except Exception:  # each waiter then reads for itself, and gets the error if it lasts
                states = {}
            for waiter in due:
                if (state := states.get(waiter.run_id)) is None or waiter.is_news(state):
                    waiter.tell(state)
