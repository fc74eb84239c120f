"""The store in PostgreSQL.

Nothing outlasts a transaction, because a pooler may give the session to another client after each.
"""

import os
import threading
import weakref
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from agentfn.errors import StoreError, needs_extra
from agentfn.memory.database import SCHEMA, Database, Query

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

CONNECTIONS = 4
_SCHEMA_LOCK = 0x6167656E74666E  # "agentfn", as an advisory lock's number

# Our locks rely on each statement seeing the latest commits, whatever the server's default level is.
# The time-out takes the row locks from a process that freezes. As one message, it is one round trip.
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '5s'"

T = TypeVar("T")

_inherited: list["psycopg.Connection[Any]"] = []
"""A forked child keeps these: closing one would end its parent's session, and dropping it would warn."""


class _Held:
    """Holds a connection, and closes it when its thread ends or its database is dropped."""

    def __init__(self, connection: "psycopg.Connection[Any]") -> None:
        self.connection, owner = connection, os.getpid()
        weakref.finalize(
            self, lambda: connection.close() if os.getpid() == owner else _inherited.append(connection)
        )


class Postgres(Database):
    def __init__(self, url: str) -> None:
        super().__init__(lanes=CONNECTIONS)
        self._local = threading.local()
        try:
            self._settings: dict[str, Any] = {"connect_timeout": 10, **conninfo_to_dict(url)}
        except psycopg.Error:  # its message may quote the password
            raise StoreError("the memory store's postgresql:// URL is malformed") from None
        host, port, name = (self._settings.get(part, "") for part in ("host", "port", "dbname"))
        self.location = f"postgresql://{host}{':' if port else ''}{port}/{name}"

    def _transact(self, work: Callable[[Query], T], writes: bool) -> T:
        try:
            try:
                connection = self._local.held.connection
                connection.execute(_BEGIN)
            except (AttributeError, psycopg.Error):  # no connection yet, or one that the server has dropped
                self._local.held = self._open()
                connection = self._local.held.connection
                connection.execute(_BEGIN)
            return _finish(connection, work)
        except psycopg.Error as error:
            damaged = isinstance(error, psycopg.errors.UndefinedTable | psycopg.errors.UndefinedColumn)
            state, reason = "is damaged" if damaged else "cannot be used", str(error).partition("\n")[0]
            raise StoreError(f"the memory store {self.location} {state}: {reason}") from None

    def _open(self) -> _Held:
        held = _Held(
            psycopg.connect(**self._settings, autocommit=True, prepare_threshold=None, client_encoding="utf8")
        )
        held.connection.execute(_BEGIN)
        _finish(held.connection, self._prepare)
        return held

    def _prepare(self, query: Query) -> None:
        if not create_missing(query, SCHEMA, "agentfn_schema", "agentfn_keys"):
            self._check_schema(query)


def create_missing(query: Query, schema: Iterable[str], *tables: str) -> bool:
    """Run the statements of `schema` if none of `tables` exists, and say whether they were run."""
    query("SELECT pg_advisory_xact_lock(?)", _SCHEMA_LOCK)
    # Not to_regclass, whose cache may not show yet what the lock's last holder has made.
    found = "SELECT 1 FROM pg_tables WHERE schemaname = ANY(current_schemas(false)) AND tablename = ANY(?)"
    if query(found, list(tables)):
        return False
    for statement in schema:
        query(statement)
    return True


def _finish(connection: "psycopg.Connection[Any]", work: Callable[[Query], T]) -> T:
    """Run `work` in the transaction that has begun, and end it."""
    try:
        result = work(partial(_query, connection))
    except BaseException:
        if not connection.broken:
            connection.execute("ROLLBACK")
        raise
    connection.execute("COMMIT")
    return result


def _query(connection: "psycopg.Connection[Any]", statement: str, *values: Any) -> list[Any]:
    statement = statement.replace("?", "%s").replace("NOW", "extract(epoch FROM clock_timestamp())")
    cursor = connection.execute(statement, values or None)
    return cursor.fetchall() if cursor.description else []
