"""Connections to PostgreSQL that tell a slow statement from a connection that has gone silent.

TCP cannot tell, because a proxy or a frozen server still acknowledges what we send. So we ask the server
over a second connection, and a pooler that has no free session for that counts as silent.
"""

import time
from collections.abc import Generator
from contextlib import closing
from typing import Any, TypeVar

from agentfn.errors import needs_extra

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import timeout_from_conninfo

PREPARE_AFTER = 5
POLL_SECONDS = 0.1
GRACE_POLLS = 10
"""How long an answer may be on its way after the server has stopped working on the statement."""
AWAY_SECONDS = 2
"""For this long after connecting has timed out it fails at once, so that queued work does not wait too."""

# Our locks rely on each statement seeing the latest commits, whatever the server's default level is.
# The time-out takes the row locks from a process that freezes. As one message, it is one round trip.
_BEGIN = """BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_backend_pid(), extract(epoch FROM now())::text,
    current_setting('synchronous_commit'), set_config('idle_in_transaction_session_timeout', '5s', true)"""

# A pooler shares a process between clients, so the start time is needed too, if the server tracks it.
# Only the role that logged in may see these columns.
_ABOUT_TRANSACTION = """SET LOCAL ROLE NONE; SELECT {} FROM pg_stat_activity
    WHERE pid = {:d} AND (extract(epoch FROM xact_start)::text = '{}' OR {})"""

T = TypeVar("T")


class Server:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._away_until, self._reason = 0.0, ""
        self.commits_lazily = False
        """Whether `synchronous_commit` was off when the latest transaction began."""

    def connect(self) -> "Connection":
        began, patience = time.monotonic(), timeout_from_conninfo(self._settings) / 2
        if began < self._away_until:
            raise psycopg.OperationalError(self._reason)
        try:
            connection = Connection.connect(**self._settings, autocommit=True, prepare_threshold=None)
            connection.server, connection.patience = self, patience
            # Prepared statements spare the server a third of its work, but need a session of our own.
            # A pooler gives itself away by reporting a made-up process id.
            if connection.execute("SELECT pg_backend_pid()").fetchone() == (connection.info.backend_pid,):
                connection.prepare_threshold = PREPARE_AFTER
        except (psycopg.Error, UnicodeError) as error:  # UnicodeError is for a host name such as "a..b"
            self._reason = " ".join(str(error).split())  # the message has a line for each host
            if (now := time.monotonic()) - began >= patience:
                self._away_until = now + AWAY_SECONDS
            raise psycopg.OperationalError(self._reason) from None
        return connection


class Connection(psycopg.Connection[Any]):
    """After `patience` seconds of silence it fails, unless the server says that it is still at work."""

    server: Server
    patience: float
    _begun: tuple[int, str] | None = None
    """The server's process and the start time of our latest transaction."""

    def begin(self) -> None:
        self._begun = None
        process, start, commit_mode, _ = self._second_result(_BEGIN)
        self._begun, self.server.commits_lazily = (process, start), commit_mode == "off"

    def wait(self, gen: Generator[Any, Any, T], *_: Any, **__: Any) -> T:
        """psycopg waits for the socket only here, and resumes `gen` with no event after each empty poll."""
        return super().wait(self._watched(gen), POLL_SECONDS)

    def _watched(self, exchange: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        # Silence is counted in polls and not by the clock, which runs on while this process is frozen.
        empty_polls, limit = 0, round(self.patience / POLL_SECONDS)
        try:
            wanted = next(exchange)
            while empty_polls < limit + (GRACE_POLLS if self._begun else 0):
                ready = yield wanted
                wanted = exchange.send(ready)
                empty_polls = 0 if ready else empty_polls + 1
                if empty_polls == limit and self._server_is_working():
                    empty_polls = 0
        except StopIteration as ended:
            result: T = ended.value
            return result
        self.close()
        self._ask("pg_terminate_backend(pid)")  # a process that is stuck in mid-message would keep our locks
        raise psycopg.OperationalError(f"the server has not answered for {self.patience:g} s")

    def _server_is_working(self) -> bool:
        return self._ask("wait_event_type IS DISTINCT FROM 'Client'", or_if="state = 'disabled'")

    def _ask(self, column: str, or_if: str = "false") -> bool:
        """Select a column of our transaction's row in `pg_stat_activity`, over a new connection."""
        if self._begun is None:
            return False
        question = _ABOUT_TRANSACTION.format(column, *self._begun, or_if)
        try:
            with closing(self.server.connect()) as other:
                return bool(other._second_result(question) == (True,))
        except psycopg.Error:
            return False

    def _second_result(self, statements: str) -> Any:
        cursor = self.execute(statements)
        cursor.nextset()
        return cursor.fetchone()
