"""The line in which a model's requests wait for its limits on requests and on tokens."""

import asyncio
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, field

from agentfn.models.http.allowances import Booking, TokenAllowance, TokenBucket
from agentfn.models.http.token_counts import Tally

RECHECK_SECONDS = 0.25
"""How often the first in line looks whether replies have left more tokens than was expected."""
STALL_SECONDS = 5.0
"""A waiter that is this late is passed over, because its event loop is blocked or gone."""
IDLE_SECONDS = 600.0
"""A shared limit is forgotten once it has not been used for so long."""


@dataclass(eq=False)
class _Waiter:
    loop: asyncio.AbstractEventLoop
    looks_at: float
    """When it will next look whether it may go."""
    is_first: asyncio.Event = field(default_factory=asyncio.Event)


class RateLimit:
    """Lets requests go in order of arrival, from any event loop. One that leaves the line has used nothing.

    A request is booked only as it goes, so its estimate has learned from the replies that came meanwhile.
    """

    def __init__(self, burst: float | None, per_second: float | None, tokens_per_minute: int | None) -> None:
        self._requests = TokenBucket((burst or 1) - 1, per_second or 1) if burst or per_second else None
        self._tokens = TokenAllowance(tokens_per_minute) if tokens_per_minute else None
        self._line: OrderedDict[_Waiter, None] = OrderedDict()
        self._lock = threading.Lock()
        self.used_at = time.monotonic()

    async def take(
        self, tally: Tally | None, in_line: AbstractContextManager[None] | None = None
    ) -> Booking | None:
        """Wait until a request may go. If it has a tally, its booking must be settled."""
        now = time.monotonic()
        waiter = _Waiter(asyncio.get_running_loop(), now)
        tokens = self._tokens
        with ExitStack() as stack:
            stack.callback(self._leave, waiter)
            while True:
                with self._lock:
                    self._line[waiter] = None
                    self.used_at = now
                    is_first = self._first(waiter.loop, now) is waiter
                    due = self._free_at(tally, now) if is_first else now + STALL_SECONDS
                    if due <= now:
                        if self._requests:
                            self._requests.take(1, now)
                        return tokens.book(tally, now) if tokens and tally else None
                    waiter.looks_at = min(due, now + RECHECK_SECONDS) if is_first and tokens else due
                    waiter.is_first.clear()
                if in_line:
                    stack.enter_context(in_line)
                    in_line = None
                if is_first:
                    await asyncio.sleep(waiter.looks_at - now)
                    now = max(time.monotonic(), waiter.looks_at)  # a timer may fire a little early
                else:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(STALL_SECONDS):
                            await waiter.is_first.wait()
                    now = time.monotonic()

    def settle(self, booking: Booking) -> None:
        assert self._tokens is not None
        with self._lock:
            self._tokens.settle(booking, time.monotonic())

    def _free_at(self, tally: Tally | None, now: float) -> float:
        for_tokens = self._tokens.free_at(tally, now) if self._tokens and tally else -math.inf
        return max(for_tokens, self._requests.free_at) if self._requests else for_tokens

    def _first(self, running: asyncio.AbstractEventLoop, now: float) -> _Waiter | None:
        alive = (each for each in self._line if each.loop is running or now < each.looks_at + STALL_SECONDS)
        return next(alive, None)

    def _leave(self, waiter: _Waiter) -> None:
        with self._lock:
            self._line.pop(waiter, None)
            first = self._first(waiter.loop, time.monotonic())
        if first is not None:
            with suppress(RuntimeError):  # its event loop is closed
                first.loop.call_soon_threadsafe(first.is_first.set)


_shared: dict[Hashable, RateLimit] = {}
_sharing = threading.Lock()


def shared_limit(account: Hashable, make: Callable[[], RateLimit]) -> RateLimit:
    """The account's one limit in this process. It outlives a model object that is made for a single call."""
    with _sharing:
        now = time.monotonic()
        if account not in _shared:
            for idle in [name for name, limit in _shared.items() if limit.used_at + IDLE_SECONDS < now]:
                del _shared[idle]
            _shared[account] = make()
        _shared[account].used_at = now
        return _shared[account]
