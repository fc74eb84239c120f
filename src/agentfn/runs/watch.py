"""Waiting for a run to change. This process's writes say so at once, and one query finds all others."""

import asyncio
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field

from agentfn.memory.database import outcome
from agentfn.runs.schema import State
from agentfn.threads import process_lock

POLL_SECONDS = 0.05
LOCAL_POLLS = 5
"""Where orders mostly come from this process, only one poll in so many looks for those of others."""

Place = tuple[str, str]
"""A database's location and a run's id."""


@dataclass(eq=False)
class _Waiter:
    run_id: str
    known: State | None
    only_orders: bool
    news: Future[State | None] = field(default_factory=Future)
    """None says only that the run is worth reading again."""

    def is_news(self, state: State) -> bool:
        if self.only_orders and self.known:
            state = state._replace(last_seq=self.known.last_seq)
        return state != self.known

    def tell(self, state: State | None) -> None:
        with process_lock("watch"):
            if not self.news.done():
                self.news.set_result(state)


_waiters: dict[Place, list[_Waiter]] = {}
_attempts: dict[Place, list[asyncio.AbstractEventLoop]] = {}
"""The loop of each one in this process. Their readers need no poll."""


class Watch:
    """It polls, on a thread: NOTIFY would make all of the database's commits queue for one lock."""

    def __init__(
        self, location: str, read: Callable[[list[str]], Future[dict[str, State]]], is_local: bool
    ) -> None:
        self._location, self._read, self._is_local = location, read, is_local
        self._waiting: set[_Waiter] = set()
        self._poller: threading.Thread | None = None

    async def changed(self, run_id: str, known: State | None, only_orders: bool = False) -> State | None:
        """None if the run is gone. With `only_orders`, new events are no news."""
        must_read = self._is_local or self.is_here(run_id)  # a write may have come just before the wait
        while True:
            with self._listed(waiter := _Waiter(run_id, known, only_orders)):
                if must_read:
                    state = (await outcome(self._read([run_id]))).get(run_id)
                    if state is None or waiter.is_news(state):
                        return state
                if state := await outcome(waiter.news):
                    return state
            must_read = True

    def written(self, run_id: str, is_order: bool) -> None:
        for waiter in [*_waiters.get((self._location, run_id), ())]:
            if is_order or not waiter.only_orders:
                waiter.tell(None)

    def is_here(self, run_id: str) -> bool:
        return not all(loop.is_closed() for loop in [*_attempts.get((self._location, run_id), ())])

    @contextmanager
    def attempt_at(self, run_id: str) -> Iterator[None]:
        place, loop = (self._location, run_id), asyncio.get_running_loop()
        with process_lock("watch"):
            _attempts.setdefault(place, []).append(loop)
        try:
            yield
        finally:
            with process_lock("watch"):
                _attempts[place].remove(loop)
                if not _attempts[place]:
                    del _attempts[place]

    @contextmanager
    def _listed(self, waiter: _Waiter) -> Iterator[None]:
        place = self._location, waiter.run_id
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
