"""The store in PostgreSQL.

A pooler may give the session to another client after each transaction, so no setting or lock outlasts one.
"""

import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar, cast
from urllib.parse import quote

from agentfn.errors import StoreError, needs_extra
from agentfn.storage.databases.database import Database
from agentfn.storage.databases.postgres_server import Connection, Server
from agentfn.storage.databases.slots import Slot
from agentfn.storage.migrations.upgrading import VERSION, stored_version, upgrade
from agentfn.storage.query import Query
from agentfn.storage.texts import MissingText

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

CONNECTIONS = 4
_SCHEMA_LOCK = 0x6167656E74666E  # "agentfn", as an advisory lock's number
# Not to_regclass, whose cache may not show yet what another process has just made.
_CATALOG = """SELECT relname, attname FROM pg_attribute JOIN pg_class t ON t.oid = attrelid
    JOIN pg_namespace s ON s.oid = relnamespace WHERE nspname = ANY(current_schemas(false))
    AND relname ~ '^agentfn_' AND relkind IN ('r', 'p') AND attnum > 0"""

T = TypeVar("T")


class Postgres(Database):
    def __init__(self, url: str) -> None:
        super().__init__(CONNECTIONS, partial(ThreadPoolExecutor, 1, "agentfn-store"))
        self._local = threading.local()
        settings = {"connect_timeout": 10, **_settings_in(url), "client_encoding": "utf8"}
        self._server, self.location = Server(settings), _location(settings)

    @property
    def _slot(self) -> Slot:
        """That of the lane on whose thread this runs."""
        if not hasattr(self._local, "slot"):
            self._local.slot = Slot(self, "server")
        return cast(Slot, self._local.slot)

    def _transact(self, work: Callable[[Query], T], writes: bool) -> T:
        try:
            with self._slot.lock:
                if not writes:  # each statement sees the latest commits, so a text may be deleted in between
                    with suppress(MissingText):
                        return _finish(self._begin(), work)
                return _finish(self._begin(), work)
        except psycopg.Error as error:
            damaged = isinstance(error, psycopg.errors.UndefinedTable | psycopg.errors.UndefinedColumn)
            state, reason = "is damaged" if damaged else "cannot be used", str(error).partition("\n")[0]
            raise StoreError(f"the memory store {self.location} {state}: {reason}") from None

    def _begin(self) -> Connection:
        connection: Connection | None = self._slot.connection
        if connection is not None:
            with suppress(psycopg.Error):  # it has been dropped, or is silent
                connection.begin()
                return connection
        self._slot.close()
        with ExitStack() as on_failure:
            self._set_up(connection := on_failure.enter_context(closing(self._server.connect())))
            on_failure.pop_all()
        self._slot.connection = connection
        connection.begin()
        return connection

    def glance(self, work: Callable[[Query], T]) -> Future[T]:
        def job() -> T:
            with nullcontext() if self._slot.connection else closing(self._slot):
                return self._transact(work, writes=False)

        return self._lane("").submit(job)

    def sync(self, key: str) -> Future[None]:
        def work(query: Query) -> None:
            # A commit waits for the disk only if it has written to the log, as this empty message does.
            query("SET LOCAL synchronous_commit = on")
            query("SELECT pg_logical_emit_message(true, 'agentfn', '')")

        return self.submit(key, work) if self._server.commits_lazily else self.caught_up(key)

    def disconnect(self) -> None:
        for (process, _), lane in self._lanes.copy().items():
            if process == os.getpid():
                lane.submit(lambda: self._slot.close())

    def _set_up(self, connection: Connection) -> None:
        def migrate(query: Query) -> None:
            # Time-outs that suit a turn would end the migration of a large store, or the wait for it.
            query("SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '2min'")
            query("SELECT pg_advisory_xact_lock(?)", _SCHEMA_LOCK)
            upgrade(query, _CATALOG, self.location)

        connection.begin()
        if _finish(connection, lambda query: stored_version(query, _CATALOG, self.location)) == VERSION:
            return None
        while True:
            with suppress(psycopg.errors.DeadlockDetected):  # with a process of an earlier release
                connection.begin()
                return _finish(connection, migrate)


def _settings_in(url: str) -> dict[str, Any]:
    # Drop `pgbouncer=`, a hint for other clients that libpq rejects. We detect poolers ourselves.
    url = re.sub(r"(?<=[?&])pgbouncer=\w*(&|$)", "", url)
    # Accept an unescaped "options=-csearch_path=a", as SQLAlchemy does.
    url = re.sub(r"(?<=[?&]options=)[^&]*", lambda value: quote(value[0], safe="%"), url)
    try:
        settings = conninfo_to_dict(url)
    except UnicodeError:
        raise _malformed("it is not UTF-8") from None
    except psycopg.Error as error:
        if unknown := re.match(r'invalid URI query parameter: "([\w.-]+)"', str(error)):
            raise _malformed(f"PostgreSQL has no connection parameter {unknown[1]!r}") from None
        # Cut the message before it quotes the URL, which may hold the password.
        raise _malformed(re.findall(r'^(?:[\w /%-]|"[=\]]")*', str(error))[0].strip()) from None
    # An unescaped @ or / in a password spills the rest of it into these fields, which errors show.
    host, port, name = (str(settings.get(part, "")) for part in ("host", "port", "dbname"))
    if re.search("(^|,)[^/,][^,]*@", host) or re.search(r"[^\d,\s]", port) or re.search("@.*[:/]", name):
        raise _malformed("a port is a number, and a password has %40 for @ and %2F for /")
    return settings


def _malformed(reason: str) -> StoreError:
    return StoreError(f"the memory store's postgresql:// URL is malformed: {reason}")


def _location(settings: dict[str, Any]) -> str:
    """The URL without its password, but with all that selects the tables, such as the user's schema."""
    user, host, port, name = (settings.get(part, "") for part in ("user", "host", "port", "dbname"))
    others = ("hostaddr", "service", "options")
    more = "&".join(f"{part}={settings[part]}" for part in others if part in settings)
    return f"postgresql://{user and f'{user}@'}{host}{port and f':{port}'}/{name}{more and f'?{more}'}"


def _finish(connection: Connection, work: Callable[[Query], T]) -> T:
    """Run `work` in the transaction that has begun, and end it."""
    try:
        result = work(partial(_query, connection))
    except BaseException:
        if not connection.closed:
            connection.execute("ROLLBACK")
        raise
    connection.execute("COMMIT")
    return result


def _query(connection: Connection, statement: str, *values: Any) -> list[Any]:
    statement = statement.replace("?", "%s").replace("NOW", "extract(epoch FROM clock_timestamp())")
    # Bytes are in columns named `data`. As text they would come in hexadecimal, which takes twice as long.
    cursor = connection.execute(statement, values or None, binary=" data FROM " in statement)
    return cursor.fetchall() if cursor.description else []
