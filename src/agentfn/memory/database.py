"""What a store needs of a SQL database, and its tables."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from agentfn.errors import StoreError

VERSION = 3

# `key` is the memory of the nested agent `agent` under the key `parent`. It is in this store, or else in
# the one whose location is `store`.
_LINKS = """CREATE TABLE IF NOT EXISTS agentfn_links (
    parent TEXT, agent TEXT, key TEXT NOT NULL, store TEXT NOT NULL, PRIMARY KEY (parent, agent))"""
SCHEMA = (
    "CREATE TABLE agentfn_schema (version INTEGER NOT NULL)",
    f"INSERT INTO agentfn_schema VALUES ({VERSION})",
    # The current transcript is the steps from first_step on. The holder's lease ends at `expires`.
    """CREATE TABLE agentfn_keys (
        key TEXT PRIMARY KEY,
        holder TEXT,
        expires DOUBLE PRECISION NOT NULL DEFAULT 0,
        first_step BIGINT NOT NULL DEFAULT 1,
        last_step BIGINT NOT NULL DEFAULT 0,
        last_experience BIGINT NOT NULL DEFAULT 0)""",
    "CREATE TABLE agentfn_steps (key TEXT, number BIGINT, json TEXT NOT NULL, PRIMARY KEY (key, number))",
    """CREATE TABLE agentfn_experiences (
        key TEXT, number BIGINT, json TEXT NOT NULL, PRIMARY KEY (key, number))""",
    _LINKS,
)

T = TypeVar("T")
Query = Callable[..., list[Sequence[Any]]]
"""Runs a statement with `?` for each value, and gives its rows. `NOW` is the database's clock in seconds.

On SQLite too, `= ANY(?)` takes a list, and a SELECT may end in `FOR UPDATE`.
"""


class Database(ABC):
    """Runs transactions on threads of its own. Those for one key run in the order of their submission."""

    location: str
    """Names the database in errors, so it holds no password."""

    def __init__(self, lanes: int) -> None:
        self._lane_count = lanes
        self._lanes: dict[tuple[int, int], ThreadPoolExecutor] = {}
        """Keyed by process id and lane number, because threads do not survive a fork."""

    @abstractmethod
    def _transact(self, work: Callable[[Query], T], writes: bool) -> T:
        """Run `work` in one transaction. Only a lane's thread calls it."""

    @abstractmethod
    def has_table(self, query: Query, table: str) -> bool: ...

    def lock_schema(self, query: Query) -> None:  # noqa: B027
        """Keep other processes from creating tables until this transaction ends."""

    def create_missing(self, query: Query, schema: Iterable[str], *tables: str) -> bool:
        """Run the statements of `schema` if none of `tables` exists, and say whether they were run."""
        self.lock_schema(query)
        if any(self.has_table(query, table) for table in tables):
            return False
        for statement in schema:
            query(statement)
        return True

    def submit(self, key: str, work: Callable[[Query], T], writes: bool = True) -> Future[T]:
        return self._lane(key).submit(self._transact, work, writes)

    @abstractmethod
    def sync(self, key: str) -> Future[None]:
        """Make the transactions that have ended by now outlast a power cut."""

    def _lane(self, key: str) -> ThreadPoolExecutor:
        name = os.getpid(), hash(key) % self._lane_count
        return self._lanes.get(name) or self._lanes.setdefault(name, ThreadPoolExecutor(1, "agentfn-store"))

    def disconnect(self) -> None:  # noqa: B027
        """Give a server its connections back, after the work submitted so far. Later work connects again."""

    def scrub(self) -> None:
        """Make deletions outlast a power cut, and clear them from the write-ahead log if we control that."""
        self.sync("").result()

    def _is_up_to_date(self, query: Query) -> bool:
        """Whether no migration is needed. Raises if the store is damaged or has a newer schema."""
        versions = [version for (version,) in query("SELECT version FROM agentfn_schema")]
        if len(versions) != 1 or not isinstance(versions[0], int):
            raise StoreError(f"the memory store {self.location} is damaged: it has no single schema version")
        if not 1 <= versions[0] <= VERSION:
            raise StoreError(
                f"the memory store {self.location} has schema version {versions[0]}, and this agentfn reads "
                f"versions 1 to {VERSION}. It was written by a newer release: upgrade agentfn."
            )
        for table in ("keys", "steps", "experiences"):
            query(f"SELECT key FROM agentfn_{table} LIMIT 1")
        return versions[0] == VERSION and self.has_table(query, "agentfn_links")

    def _migrate(self, query: Query) -> None:
        """Versions 2 and 3 only added kinds of step. A store of any version may lack the table of links."""
        query(_LINKS)
        query("UPDATE agentfn_schema SET version = ? WHERE version < ?", VERSION, VERSION)


async def completed(pending: Future[T]) -> T:
    """Wait for a transaction. A cancellation ends the wait, never the transaction."""
    loop = asyncio.get_running_loop()
    done = loop.create_future()

    def wake() -> None:
        if not done.cancelled():
            done.set_result(None)

    pending.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(wake))
    await done
    return pending.result()
