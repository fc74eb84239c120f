"""Time-outs that are set for every request and almost never run out, at no timer each."""

import asyncio
import math
from contextvars import Context
from types import TracebackType
from weakref import WeakKeyDictionary


class _Deadlines:
    """One event loop's. Its one timer is moved only for a deadline that is earlier than all the others."""

    def __init__(self) -> None:
        self.waiting: dict[Deadline, float] = {}
        self.next_check = math.inf

    def check_at(self, loop: asyncio.AbstractEventLoop, when: float) -> None:
        self.next_check = when
        # A new context, because the request's own would keep its turn alive.
        loop.call_at(when, self._check, when, context=Context())

    def _check(self, due: float) -> None:
        if due != self.next_check:  # an earlier timer has taken its place
            return
        loop, self.next_check = asyncio.get_running_loop(), math.inf
        for deadline in [each for each, when in self.waiting.items() if when <= due]:
            del self.waiting[deadline]
            deadline.task.cancel()
        if self.waiting:
            self.check_at(loop, min(self.waiting.values()))


_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, _Deadlines] = WeakKeyDictionary()


class Deadline:
    """Like `asyncio.timeout_at`, but for a plain `with`."""

    def __init__(self, loop: asyncio.AbstractEventLoop, when: float) -> None:
        task = asyncio.current_task(loop)
        assert task is not None
        self.task, self._cancels = task, task.cancelling()
        self._all = _by_loop.get(loop) or _by_loop.setdefault(loop, _Deadlines())
        self._all.waiting[self] = when
        if when < self._all.next_check:
            self._all.check_at(loop, when)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, _: object, __: TracebackType | None) -> None:
        has_run_out = self._all.waiting.pop(self, None) is None
        if has_run_out and self.task.uncancel() <= self._cancels and kind is asyncio.CancelledError:
            raise TimeoutError
