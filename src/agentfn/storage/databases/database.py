"""What a store needs of a SQL database."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from agentfn.errors import StoreError
from agentfn.storage.databases.eager_lane import EagerLane
from agentfn.storage.query import Query

T = TypeVar("T")
Lane = EagerLane | ThreadPoolExecutor


class Database(ABC):
    """Runs transactions without holding up an event loop. Those for one key run in order of submission."""

    location: str
    """Names the database in errors, so it holds no password."""

    def __init__(self, lanes: int, new_lane: Callable[[], Lane]) -> None:
        self._lane_count, self._new_lane = lanes, new_lane
        self._lanes: dict[tuple[int, int], Lane] = {}
        """Keyed by process id and lane number, because threads do not survive a fork."""

    @abstractmethod
    def _transact(self, work: Callable[[Query], T], writes: bool) -> T:
        """Run `work` in one transaction. Only a lane calls it."""

    def submit(self, key: str, work: Callable[[Query], T], writes: bool = True) -> Future[T]:
        """`work` may have run by the time that this returns. It may also be rolled back and run again."""
        return self._lane(key).submit(partial(self._transact, work, writes))

    def caught_up(self, key: str) -> Future[None]:
        """Done once a transaction for this key would not have to wait for the earlier ones."""
        return self._lane(key).submit(lambda: None)

    def glance(self, work: Callable[[Query], T]) -> Future[T]:
        """Read, without keeping a connection that `disconnect` has given back."""
        return self.submit("", work, writes=False)

    @abstractmethod
    def sync(self, key: str) -> Future[None]:
        """Make the transactions that have ended by now outlast a power cut."""

    def has_room(self, size: int) -> bool:
        """Whether so many bytes can be added and leave room for conversations, as far as we can tell."""
        return True

    def decoded(self, decode: Callable[[Any], T], stored: object) -> T:
        try:
            return decode(stored)
        except (ValueError, TypeError) as error:
            raise self.damaged(error) from None

    def damaged(self, reason: object) -> StoreError:
        return StoreError(f"the memory store {self.location} is damaged: {reason}")

    def lane_of(self, key: str) -> int:
        return hash(key) % self._lane_count

    def _lane(self, key: str) -> Lane:
        name = os.getpid(), self.lane_of(key)
        return self._lanes.get(name) or self._lanes.setdefault(name, self._new_lane())

    def disconnect(self) -> None:  # noqa: B027
        """Give a server its connections back, after the work submitted so far. Later work connects again."""

    @contextmanager
    def deleting(self, rebuilds: bool = True) -> Iterator[None]:
        """Deletions belong inside it. It makes room for them, and ends with `wipe`."""
        yield
        self.wipe(rebuilds)

    def wipe(self, rebuilds: bool = True) -> None:
        """Make the deletions so far outlast a power cut, and wipe them from the files that we control.

        Without `rebuilds` that is quicker, but may miss a stray copy of a row.
        """
        self.sync("").result()

    def wait_until_wiped(self, seconds: float) -> None:  # noqa: B027
        """Wait for what `wipe` has left to another process."""


async def completed(pending: Future[T]) -> T:
    """Wait for a transaction. A cancellation ends the wait, never the transaction."""
    if pending.done():
        return pending.result()
    loop = asyncio.get_running_loop()
    done = loop.create_future()

    def wake() -> None:
        if not done.cancelled():
            done.set_result(None)

    pending.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(wake))
    await done
    return pending.result()
