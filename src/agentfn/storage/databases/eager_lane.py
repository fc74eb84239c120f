"""A queue of jobs that run in order: on the caller's event loop if they are quick, and else on a thread.

A thread costs more than a small SQLite transaction does, and beside a busy loop each of its statements has to
wait for the GIL.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

from agentfn.errors import StoreError
from agentfn.storage.query import NeedsThread
from agentfn.user_code import running_loop

HAND_BACK_SECONDS = 0.01
"""How long the thread waits for an event loop to take the queue back."""

T = TypeVar("T")


class EagerLane:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "agentfn-store")
        self._jobs: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._running = threading.Lock()
        self._first_is_slow = False
        self._waiting_loop: asyncio.AbstractEventLoop | None = None

    def submit(self, job: Callable[[], T], /) -> Future[T]:
        done: Future[T] = Future()
        self._jobs.append((job, done))
        if loop := running_loop():
            self._run_on_loop()
        if not done.done():
            self._waiting_loop = loop or self._waiting_loop
            self._thread.submit(self._run_on_thread)
        return done

    def _run_on_loop(self) -> None:
        if self._running.acquire(blocking=False):
            try:
                while self._jobs and not self._first_is_slow:
                    self._run_first()
            finally:
                self._running.release()

    def _run_on_thread(self) -> None:
        while self._jobs:
            # Without this, the jobs that queue up behind a slow one would keep a busy lane on its thread.
            if (loop := self._waiting_loop) and not self._first_is_slow:
                self._waiting_loop = None
                with suppress(RuntimeError, IndexError):  # the loop is closed, or has emptied the queue
                    loop.call_soon_threadsafe(self._run_on_loop)
                    wait([self._jobs[0][1]], HAND_BACK_SECONDS)
            with self._running:
                if self._jobs:
                    self._run_first()

    def _run_first(self) -> None:
        # The job stays in the queue while it runs, so that the thread does not stop before it is needed.
        (job, done), self._first_is_slow = self._jobs[0], False
        try:
            result = job()
        except NeedsThread:
            self._first_is_slow = True
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt | SystemExit) and (loop := running_loop()):
                loop.call_soon(_raise, error)  # a signal is meant for the program, and not for this job
                error = StoreError("a transaction of the memory store was interrupted")
            self._jobs.popleft()
            done.set_exception(error)
        else:
            self._jobs.popleft()
            done.set_result(result)


def _raise(error: BaseException) -> None:
    raise error
