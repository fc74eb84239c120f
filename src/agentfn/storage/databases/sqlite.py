"""The store in a SQLite file."""

import json
import os
import re
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from agentfn.errors import StoreError
from agentfn.storage.databases.database import Database
from agentfn.storage.databases.eager_lane import EagerLane
from agentfn.storage.databases.slots import Slot
from agentfn.storage.databases.wiping import reserve_room, wait_for_wiping, wipe, wipe_later
from agentfn.storage.migrations.upgrading import VERSION, stored_version, upgrade
from agentfn.storage.query import BIG_BYTES, NeedsThread, Query, leave_event_loop
from agentfn.user_code import running_loop

OWN_DIRECTORY = ".agentfn"
BUSY_SECONDS = 30
MIGRATION_SECONDS = 600
"""How long a process waits for another that is migrating the store."""
CHECKED_BYTES = 64 * 2**20
"""A file up to this size is checked whole when it is opened; damage in a larger one shows when it is read."""
LOG_BYTES = 8 * 2**20
"""A longer write-ahead log is copied into the file and begun again, before the next write."""
CALM_LOG_BYTES, CALM_SECONDS = 3 * 2**20, 0.015
"""Writers wait for that copying. So it comes at this length already, if writes are this far apart."""
SPARE_BYTES = 4 * LOG_BYTES
"""What a REPL's state leaves free on the disk: for the log, for what that holds, and for conversations."""
QUICK_ROWS, QUICK_SECONDS = 1000, 0.025
"""A transaction leaves the event loop at a statement that gives so many rows, or after so long."""

_CATALOG = """SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
    WHERE t.type = 'table' AND t.name GLOB 'agentfn_*'"""

T = TypeVar("T")

named_files: set[Path] = set()
"""The file of every SQLite store that this process has created, so that sandboxes can hide them."""


class SQLite(Database):
    def __init__(self, path: Path | None) -> None:
        super().__init__(1, EagerLane)
        self._path = path
        named_files.update([path] if path else [])
        self.location = str(path or f":memory:{os.urandom(4).hex()}")
        self._slot = Slot(self, "file" if path else "memory")
        self._checked, self._written_at = False, 0.0
        self._commits = self._synced_commits = 0
        self._deletions: list[None] = []
        """An entry for each that is under way. Opening the file must not take their room back."""

    def _transact(self, work: Callable[[Query], T], writes: bool, syncs: bool = False) -> T:
        if running_loop():
            return self._transact_at_once(work, writes)
        try:
            with self._slot.lock:
                if self._slot.connection is None:
                    if not writes and self._path and not (self._path.exists() and self._path.stat().st_size):
                        return work(lambda *_: [])  # nothing is stored yet, and reading creates no file
                    self._slot.connection = self._open()
                with _patient(connection := self._slot.connection, syncs):
                    longest_log = CALM_LOG_BYTES if work is _rewrite_a_page else LOG_BYTES
                    if writes and self._log_bytes() > longest_log:
                        connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
                    result = _in_transaction(connection, work, writes)
                self._commits += writes
                return result
        except (sqlite3.Error, OSError) as error:
            damaged = type(error) is sqlite3.DatabaseError or str(error).startswith("no such")
            state = "is damaged, or is no memory store" if damaged else "cannot be used"
            raise StoreError(f"the memory store {self.location} {state}: {error}") from error

    def _transact_at_once(self, work: Callable[[Query], T], writes: bool) -> T:
        """Run `work` on an event loop, unless it is big, or would wait for a lock or for the disk."""

        def checked(query: Query) -> T:
            # The write that begins a log syncs its header. Whoever copies a shorter log makes that write.
            if writes and self._path and not 0 < self._log_bytes() <= LOG_BYTES:
                raise NeedsThread
            return work(query)

        if not self._slot.lock.acquire(blocking=False):
            raise NeedsThread
        try:
            if self._slot.connection is None:
                raise NeedsThread
            result = _in_transaction(self._slot.connection, checked, writes, is_quick=True)
            if writes:
                is_calm = (now := time.monotonic()) - self._written_at > CALM_SECONDS
                self._written_at, self._commits = now, self._commits + 1
                if self._log_bytes() > (CALM_LOG_BYTES if is_calm else LOG_BYTES):
                    self.submit("", _rewrite_a_page)
            return result
        except sqlite3.Error:  # the file is locked, or a value is big; any other error will come again
            raise NeedsThread from None
        finally:
            self._slot.lock.release()

    def _log_bytes(self) -> int:
        try:
            return os.stat(f"{self._path}-wal").st_size if self._path else 0
        except OSError:
            return 0

    def has_room(self, size: int) -> bool:
        if self._path is None or (room := _room_beside(self._path)) >= size + SPARE_BYTES:
            return True
        # The file does not shrink, so the pages of a removed state are free too, though not for the log.
        statement = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        ((unused,),) = self.submit("", lambda query: query(statement), writes=False).result()
        return bool(room >= SPARE_BYTES / 2 and room + unused >= size + SPARE_BYTES)

    def sync(self, key: str) -> Future[None]:
        return self._lane(key).submit(partial(self._sync, self._commits))

    def _sync(self, commits: int) -> None:
        """One sync covers the whole log, so those that were asked for before it find nothing to do."""
        if commits > self._synced_commits:
            self._transact(_rewrite_a_page, True, syncs=True)
            self._synced_commits = self._commits

    @contextmanager
    def deleting(self, rebuilds: bool = True) -> Iterator[None]:
        self._deletions.append(None)
        reserve_room(self._path, is_held=False)
        try:
            yield
            self.wipe(rebuilds)
        finally:
            self._deletions.pop()
            reserve_room(self._path)

    def wipe(self, rebuilds: bool = True) -> None:
        if self._path is not None:
            with self._slot.lock, suppress(sqlite3.DatabaseError):
                if wipe(self._path, 0.25, rebuilds):  # which also syncs
                    return
            wipe_later(self._path)
            super().wipe()

    def wait_until_wiped(self, seconds: float) -> None:
        if self._path is not None:
            wait_for_wiping(self._path, seconds)

    def _open(self) -> sqlite3.Connection:
        size = 0
        if self._path is not None:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._path.parent.name == OWN_DIRECTORY:
                with suppress(OSError), open(self._path.with_name(".gitignore"), "x") as file:
                    file.write("*\n")
            # Not opened here if it exists: closing any descriptor would drop this process's SQLite locks.
            if not self._path.exists():
                self._path.touch(mode=0o600)
            size = self._path.stat().st_size
        check_whole = size <= CHECKED_BYTES and not self._checked  # not again after each fork
        target = self._path or ":memory:"
        connection = sqlite3.connect(
            target, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )

        def check(query: Query) -> bool:
            if query("SELECT name FROM sqlite_master LIMIT 1"):
                query("SELECT version FROM agentfn_schema")  # fails for another program's database
            elif self._path is not None:
                self._path.chmod(0o600)
            is_current = stored_version(query, _CATALOG, self.location) == VERSION
            if check_whole and (report := query("PRAGMA quick_check(1)")[0][0]) != "ok":
                raise sqlite3.DatabaseError(" ".join(report.split()))
            return is_current

        try:
            connection.execute("PRAGMA secure_delete = ON")  # also for what a migration rewrites
            if not _in_transaction(connection, check, writes=False):
                connection.execute(f"PRAGMA busy_timeout = {MIGRATION_SECONDS * 1000}")
                _in_transaction(connection, lambda q: upgrade(q, _CATALOG, self.location), writes=True)
                connection.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000:.0f}")
            _use_write_ahead_log(connection)  # only now, so that a file that is refused stays untouched
        except BaseException:
            connection.close()
            raise
        reserve_room(self._path, is_held=not self._deletions)
        self._checked = True
        return connection


def _room_beside(path: Path) -> int:
    import resource  # only POSIX has it, and only the REPL needs it

    free, longest = shutil.disk_usage(path.parent).free, resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return free if longest == resource.RLIM_INFINITY else min(free, longest - path.stat().st_size)


def _rewrite_a_page(query: Query) -> None:
    """SQLite syncs a commit, or begins its log again, only if a page has changed."""
    leave_event_loop()
    query("UPDATE agentfn_schema SET rowid = rowid")


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:  # SQLite does not wait for this lock by itself
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA wal_autocheckpoint = 0")  # it would run in a commit, maybe on an event loop
    connection.execute(f"PRAGMA journal_size_limit = {CALM_LOG_BYTES}")
    connection.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync leaves data in the drive's cache


@lru_cache(256)
def _in_dialect(statement: str) -> str:
    statement = statement.replace("NOW", "((julianday('now') - 2440587.5) * 86400)")
    return re.sub(" FOR (UPDATE( SKIP LOCKED)?|KEY SHARE)", "", statement)  # a writer has the whole file


def _without_lists(statement: str, values: Sequence[Any]) -> tuple[str, tuple[Any, ...]]:
    if all(len(value) == 1 for value in values if type(value) is list):  # this way is twice as quick
        return statement.replace("ANY(?)", "?"), tuple(v[0] if type(v) is list else v for v in values)
    statement = statement.replace("= ANY(?)", "IN (SELECT value FROM json_each(?))")
    return statement, tuple(json.dumps(value) if type(value) is list else value for value in values)


def _in_transaction(
    connection: sqlite3.Connection, work: Callable[[Query], T], writes: bool, is_quick: bool = False
) -> T:
    deadline = time.monotonic() + QUICK_SECONDS

    def query(statement: str, *values: Any) -> list[Any]:
        if "= ANY(?)" in statement:
            statement, values = _without_lists(statement, values)
        cursor.execute(_in_dialect(statement), values)
        if not is_quick:
            return cursor.fetchall()
        if len(rows := cursor.fetchmany(QUICK_ROWS)) == QUICK_ROWS or time.monotonic() > deadline:
            raise NeedsThread
        return rows

    with closing(connection.cursor()) as cursor:
        try:
            cursor.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            result = work(query)
            cursor.execute("COMMIT")  # unlike commit(), this is prepared only once
            return result
        finally:
            connection.rollback()


@contextmanager
def _patient(connection: sqlite3.Connection, syncs: bool) -> Iterator[None]:
    """Set a connection up for a thread. Afterwards it fails rather than wait or handle a big value."""
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 2**31 - 1)
    connection.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000:.0f}")
    connection.execute(f"PRAGMA synchronous = {'FULL' if syncs else 'NORMAL'}")
    try:
        yield
    finally:
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, BIG_BYTES)
        connection.execute("PRAGMA busy_timeout = 0")
        connection.execute("PRAGMA synchronous = NORMAL")
