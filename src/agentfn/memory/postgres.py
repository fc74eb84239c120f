"""The store in PostgreSQL."""

import os
import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from agentfn.errors import StoreError, needs_extra
from agentfn.memory.database import SCHEMA, Database, Query

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

CONNECTIONS = 4
SCHEMA_LOCK = 0x6167656E74666E  # "agentfn", as an advisory lock's number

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
                connection.execute("BEGIN")
            except (AttributeError, psycopg.Error):  # no connection yet, or one that the server has dropped
                self._local.held = self._open()
                connection = self._local.held.connection
                connection.execute("BEGIN")
            try:
                result = work(partial(_query, connection))
            except BaseException:
                if not connection.broken:
                    connection.execute("ROLLBACK")
                raise
            connection.execute("COMMIT")
            return result
        except psycopg.Error as error:
            damaged = isinstance(error, psycopg.errors.UndefinedTable | psycopg.errors.UndefinedColumn)
            state, reason = "is damaged" if damaged else "cannot be used", str(error).partition("\n")[0]
            raise StoreError(f"the memory store {self.location} {state}: {reason}") from None

    def _open(self) -> _Held:
        held = _Held(psycopg.connect(**self._settings, autocommit=True, client_encoding="utf8"))
        query = partial(_query, held.connection)
        # A process that freezes inside a transaction must not keep its row locks.
        query("SET idle_in_transaction_session_timeout = '5s'")
        with held.connection.transaction():
            query("SELECT pg_advisory_xact_lock(?)", SCHEMA_LOCK)
            if not any(query("SELECT to_regclass('agentfn_schema'), to_regclass('agentfn_keys')")[0]):
                for statement in SCHEMA:
                    query(statement)
            self._check_schema(query)
        return held


def _query(connection: "psycopg.Connection[Any]", statement: str, *values: Any) -> list[Any]:
    statement = statement.replace("?", "%s").replace("NOW", "extract(epoch FROM clock_timestamp())")
    cursor = connection.execute(statement, values or None)
    return cursor.fetchall() if cursor.description else []
