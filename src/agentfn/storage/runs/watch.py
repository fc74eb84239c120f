"""Waits for a run to change. This process's writes wake its watchers at once; one poll finds all others."""

import asyncio
import itertools
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import NamedTuple

from agentfn.storage.databases.database import completed
from agentfn.storage.runs.state import State, UnknownRun
from agentfn.user_code import process_lock, running_loop

POLL_SECONDS = 0.05
LOCAL_POLLS = 5
"""Where answers and aborts mostly come from this process, only one poll in this many looks for them."""
RECENT_BATCHES = 8
"""A reader that is further behind than this reads the store."""

Batch = tuple[int, str | bytes]
"""The number of a batch's last event, and its records as JSON."""
ReadStates = Callable[[list[str]], Future[dict[str, State]]]


class Appended(NamedTuple):
    """The news that the events after `after` are stored."""

    state: State
    after: int
    json: bytes


class Watcher:
    """Follows one run for one task. With `only_orders`, as for an attempt, new events are no change."""

    def __init__(self, state: State, only_orders: bool, read: ReadStates) -> None:
        self.state, self.only_orders, self._read = state, only_orders, read
        self.is_stale = False
        """A write has changed the run in a way that only a read can tell."""
        self.loop, self.quiet_at = asyncio.get_running_loop(), math.inf
        self.appended: deque[Appended] = deque(maxlen=0 if only_orders else RECENT_BATCHES)
        self.waiting: asyncio.Future[None] | None = None

    async def changed(self, known: State, quiet_seconds: float = math.inf) -> State:
        """A state other than `known`, or after `quiet_seconds` that one itself."""
        self.quiet_at = time.monotonic() + quiet_seconds
        while True:
            self.waiting = self.loop.create_future()  # before looking, so that no news falls in between
            if self.is_stale:
                await self._refresh()
            if self.differs(state := self.state, known):
                return state
            if time.monotonic() > self.quiet_at:
                return known
            await self.waiting

    async def _refresh(self) -> None:
        self.is_stale, before = False, self.state
        try:
            state = (await completed(self._read([self.state.id]))).get(self.state.id)
            if state is None or state.token != before.token or state.last_seq < before.last_seq:
                raise UnknownRun(self.state.id)
        except BaseException:
            self.is_stale = True
            raise
        with process_lock("watch"):
            self.state = state if state.last_seq >= self.state.last_seq else self.state

    def differs(self, one: State, other: State) -> bool:
        return one[self.only_orders :] != other[self.only_orders :]

    def hear(self, state: State | None) -> bool:
        """Take in news from any thread, and say whether to wake. Only more events prove a state newer."""
        if state is None or state.last_seq <= self.state.last_seq or state.token != self.state.token:
            self.is_stale = True
            return True
        before, self.state = self.state, state
        return self.differs(state, before)

    def recent(self, after: int) -> list[Batch]:
        """The batches that follow the event `after` without a gap, if this process has written them."""
        batches: list[Batch] = []
        while self.appended and self.appended[0].after <= after:
            state, _, json = self.appended.popleft()
            if state.last_seq > after and state.token == self.state.token:
                batches.append((after := state.last_seq, json))
        return batches


_watchers: dict[tuple[int, str, str], list[Watcher]] = {}
"""By process id, the database's location and the run's id. A forked process inherits no watchers."""


class Watch:
    """Polls on a thread. PostgreSQL's NOTIFY would make all of the database's commits queue for one lock."""

    def __init__(self, location: str, read: ReadStates, is_local: bool) -> None:
        self._location, self._read, self._is_local = location, read, is_local
        self._own: set[Watcher] = set()
        self._poller: threading.Thread | None = None

    @contextmanager
    def watching(self, state: State, only_orders: bool = False, may_lag: bool = False) -> Iterator[Watcher]:
        """With `may_lag`, a write since `state` was read is noticed only at the next write or poll."""
        watcher, place = Watcher(state, only_orders, self._read), self._place(state.id)
        watcher.is_stale = not may_lag and (self._is_local or self.is_here(state.id))
        with process_lock("watch"):
            self._own.add(watcher)
            _watchers.setdefault(place, []).append(watcher)
            if not (self._poller and self._poller.is_alive()):
                self._poller = threading.Thread(target=self._poll, name="agentfn-runs", daemon=True)
                self._poller.start()
        try:
            yield watcher
        finally:
            with process_lock("watch"):
                self._own.remove(watcher)
                _watchers[place].remove(watcher)
                if not _watchers[place]:
                    del _watchers[place]

    def tell(self, writes: Mapping[str, Appended | None]) -> None:
        """Pass on what has been written to each run. None stands for any other write, even a failed one."""
        woken = []
        with process_lock("watch"):
            for run_id, appended in writes.items():
                for watcher in [*_watchers.get(self._place(run_id), ())]:
                    watcher.appended.extend([appended] if appended else ())
                    if watcher.hear(appended and appended.state):
                        woken.append(watcher)
        _wake(woken)

    def is_here(self, run_id: str) -> bool:
        """Whether an attempt in this process has the run, so that its readers here need no poll."""
        watchers = [*_watchers.get(self._place(run_id), ())]
        return any(each.only_orders and not each.loop.is_closed() for each in watchers)

    def _place(self, run_id: str) -> tuple[int, str, str]:
        return os.getpid(), self._location, run_id

    def _poll(self) -> None:
        for number in itertools.count(1):
            time.sleep(POLL_SECONDS)
            with process_lock("watch"):
                if not (watchers := [each for each in self._own if not each.loop.is_closed()]):
                    self._poller = None
                    return
            waiting = [each for each in watchers if each.waiting and not each.waiting.done()]
            orders_are_due = not self._is_local or number % LOCAL_POLLS == 0
            due = [w for w in waiting if (orders_are_due if w.only_orders else not self.is_here(w.state.id))]
            try:
                states = self._read([each.state.id for each in due]).result() if due else {}
            except Exception:  # each watcher then reads for itself, and gets the error if it lasts
                states = {}
            woken = [each for each in waiting if time.monotonic() > each.quiet_at]
            with process_lock("watch"):
                for each in due:
                    state = states.get(each.state.id)
                    if (state is None or each.differs(state, each.state)) and each.hear(state):
                        woken.append(each)
            _wake(woken)


def _wake(watchers: list[Watcher]) -> None:
    """Wake watchers from any thread, with one call into each event loop."""
    for loop in {watcher.loop for watcher in watchers}:
        own = [watcher for watcher in watchers if watcher.loop is loop]
        if loop is running_loop():
            for watcher in own:
                if watcher.waiting and not watcher.waiting.done():
                    watcher.waiting.set_result(None)
        else:
            with suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(_wake, own)
