"""A store's memory keys: their leases and steps. Each operation is one transaction."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import msgspec

from agentfn.errors import AgentError, ConfigError, KeyBusyError, LeaseLostError, StoreError
from agentfn.messages.jsontext import encode, well_formed
from agentfn.messages.steps import (
    Extended,
    Nested,
    Replaced,
    Replied,
    Revised,
    Step,
    ToolStarted,
    TurnStarted,
)
from agentfn.storage.databases.database import Database
from agentfn.storage.databases.sqlite import SQLite
from agentfn.storage.owners import Ownership, hold_user
from agentfn.storage.query import Query, leave_event_loop
from agentfn.storage.renewer import Held, Renewer
from agentfn.storage.replays import Replay, Replays
from agentfn.storage.texts import packed, unpacked
from agentfn.user_ids import parts_of, users_key

LEASE_SECONDS = 8
MAX_KEY_LENGTH = 512

_LET_GO = "UPDATE agentfn_keys SET holder = NULL, expires = NOW WHERE key = ? AND holder = ?"

_KEEP_OWNER = """token = coalesce(nullif(k.token, ''), excluded.token),
    owner = coalesce(nullif(k.owner, ''), excluded.owner),
    agent = coalesce(nullif(k.agent, ''), excluded.agent)"""

_decode_steps = msgspec.json.Decoder(list[Step]).decode


class NewsGone(AgentError):
    def __init__(self) -> None:
        super().__init__("another turn has taken up this news, or its conversation has been deleted")


def check_key(key: str) -> str:
    is_storable = isinstance(key, str) and "\0" not in key and well_formed(key) == key
    if not (is_storable and 0 < len(key) <= MAX_KEY_LENGTH):
        raise ConfigError(f"a memory key is text of 1 to {MAX_KEY_LENGTH} characters, not {key!r:.80}")
    return key


def full_key(user: str | None, key: str) -> str:
    """`users_key`, checked."""
    if len(full := users_key(user, check_key(key))) > MAX_KEY_LENGTH:
        raise ConfigError(f"with its user's id, a memory key has at most {MAX_KEY_LENGTH} characters")
    return full


def _lease_lost(key: str) -> LeaseLostError:
    return LeaseLostError(f"this turn has lost its lease on the memory key {key!r}, and may no longer write")


def key_busy(key: str) -> KeyBusyError:
    return KeyBusyError(f"a turn is running on the memory key {key!r}; try again when it has ended")


def needs_sync(step: Step) -> bool:
    """Whether the step lets a tool start that must not run again, as it would if the step were lost."""
    if isinstance(step, Nested):
        return any(map(needs_sync, step.steps))
    return isinstance(step, ToolStarted) and not step.is_repeatable


def is_file(location: str) -> bool:
    """Whether the store's location is a path, as opposed to a URL or to PostgreSQL's name=value pairs."""
    is_pairs = re.match(r"\s*(host|dbname|user|password)\s*=.*\s\w+\s*=", location)
    return not (location in ("", ":memory:") or "://" in location or is_pairs)


def open_database(location: str) -> Database:
    if location.startswith(("postgresql://", "postgres://")):
        from agentfn.storage.databases.postgres import Postgres

        return Postgres(location)
    if is_file(location) or location == ":memory:":
        return SQLite(Path(location).expanduser().resolve() if is_file(location) else None)
    if "=" in (scheme := location.partition("://")[0]):
        raise ConfigError("give the memory store as a postgresql:// URL, not as name=value pairs")
    raise ConfigError(f"a memory store is a SQLite path, a postgresql:// URL or ':memory:', not {scheme!r}")


class Store:
    """A `holder` names one lease. Writes that give one fail once another holder has the key."""

    def __init__(self, location: str, lease_seconds: float) -> None:
        self.database = open_database(location)
        self.lease_seconds = lease_seconds
        self.renewer = Renewer(self.database, lease_seconds)
        self.replays = Replays()
        self.bound_keys: set[str] = set()
        """The keys on which this process has called `bind_history`."""

    def disconnect(self) -> None:
        self.replays.drop(*self.replays.tokens())  # or the store would still be polled for their deletion
        self.database.disconnect()

    def keys(self, user: str | None = None) -> Future[list[Sequence[Any]]]:
        """Each key that holds something, its counts of steps and experiences, and when it was last in use.

        That is in Unix time, or 0 if unknown, and the latest comes last. A lease ends when it is given back.
        """
        whose, values = ("", ()) if user is None else ("WHERE owner = ? AND owner <> ''", (user,))
        statement = f"""SELECT key, last_step, (SELECT count(*) FROM agentfn_experiences WHERE key = k.key),
            CASE WHEN expires < NOW THEN expires ELSE NOW END FROM agentfn_keys k {whose} ORDER BY 4"""
        return self.database.submit(
            "", lambda q: [k for k in q(statement, *values) if k[1] or k[2]], writes=False
        )

    def steps(self, key: str, earlier: bool = False) -> Future[list[Step]]:
        return self.database.submit(key, lambda query: self._steps(query, key, earlier), writes=False)

    def texts_of(self, keys: list[str]) -> Future[list[list[Step]]]:
        """All the steps that each key has had, without their files."""

        def work(query: Query) -> list[list[Step]]:
            return [self._steps(query, key, earlier=True, files=False) for key in keys]

        return self.database.submit(keys[0], work, writes=False)

    def steps_between(self, key: str, token: str, first: int, last: int) -> Future[list[Step]]:
        """The steps with these numbers, or none if the key that had this token has been deleted."""

        def work(query: Query) -> list[Step]:
            statement = """SELECT step FROM agentfn_keys JOIN agentfn_steps USING (key)
                WHERE key = ? AND token = ? AND number BETWEEN ? AND ? ORDER BY number"""
            rows = [str(step) for (step,) in query(statement, key, token, first, last)]
            return self.database.decoded(_checked_steps, _as_list(query, key, rows))

        return self.database.submit(key, work, writes=False)

    def acquire(
        self, key: str, holder: str, abandoned: Callable[[], bool], owner: Ownership | None = None
    ) -> Future[Replay | None]:
        """Take the lease and give the current steps, or None if the key is held."""

        def work(query: Query) -> Replay | None:
            hold_user(query, owner)
            if not (taken := self.take_within(query, key, holder, owner)):
                return None
            replay = self._replay(query, key, *taken)
            self.renewer.add(holder, Held(abandoned, key))
            return replay

        return self.database.submit(key, work)

    def replay(self, key: str, owner: Ownership | None = None) -> Future[Replay]:
        """The current steps, for a caller that has the lease already."""
        return self.database.submit(
            key, lambda query: self._replay(query, key, *lock_key(query, key, owner)[:2])
        )

    def token(self, key: str, owner: Ownership | None = None) -> Future[str]:
        return self.database.submit(key, lambda query: str(lock_key(query, key, owner)[1]))

    def release(self, key: str, holder: str) -> Future[list[Sequence[Any]]]:
        released = self.database.submit(key, lambda query: query(_LET_GO, key, holder))
        released.add_done_callback(lambda _: self.renewer.remove(holder))  # if it fails, the lease runs out
        return released

    def append(self, key: str, holder: str, step: Step, following: Future[None] | None) -> Future[None]:
        """It fails if the append that it is `following` does, since that would leave a gap in the steps."""

        def work(query: Query) -> None:
            if following and following.exception():  # no wait: a lane keeps its order
                raise StoreError(f"an earlier step on the memory key {key!r} could not be stored")
            self.append_within(query, key, holder, step)

        return self.database.submit(key, work)

    def rewrite(self, key: str, change: Callable[[list[Step]], list[Step]]) -> Future[None]:
        """Append the steps that `change` makes of the current ones, if no turn holds the key."""

        def work(query: Query) -> None:
            leave_event_loop()  # `change` reads all steps, and must run only once
            if not self.take_within(query, key, holder := os.urandom(12).hex()):
                raise key_busy(key)
            for step in change(self._steps(query, key)):
                self.append_within(query, key, holder, step)
            query(_LET_GO, key, holder)

        return self.database.submit(key, work)

    def take_within(
        self, query: Query, key: str, holder: str, owner: Ownership | None = None
    ) -> Sequence[Any]:
        """Take the lease and give `first_step` and `token`, or () if the key is held. Nothing renews it."""
        statement = f"""INSERT INTO agentfn_keys AS k (key, holder, expires, token, owner, agent)
            VALUES (?, ?, NOW + ?, ?, ?, ?)
            ON CONFLICT (key) DO UPDATE SET holder = excluded.holder, expires = excluded.expires,
                {_KEEP_OWNER}
            WHERE k.holder IS NULL OR k.expires < NOW RETURNING first_step, token"""
        return next(iter(query(statement, key, holder, self.lease_seconds, *_new_row(key, owner))), ())

    def append_within(self, query: Query, key: str, holder: str, step: Step) -> None:
        """`append`, in a transaction that is under way."""
        first = "last_step + 1" if isinstance(step, Replaced) else "first_step"
        statement = f"""UPDATE agentfn_keys SET last_step = last_step + 1, first_step = {first}
            WHERE key = ? AND holder = ? RETURNING last_step"""
        if not (rows := query(statement, key, holder)):
            raise _lease_lost(key)
        query("INSERT INTO agentfn_steps VALUES (?, ?, ?)", key, rows[0][0], packed(query, key, encode(step)))
        is_news = isinstance(step, TurnStarted | Extended) and step.news
        if is_news and not query("DELETE FROM agentfn_news WHERE id = ? RETURNING id", is_news):
            raise NewsGone

    def steps_within(self, query: Query, key: str) -> list[Step]:
        """`steps` without their files, in a transaction. Nobody else can add one until that ends."""
        query("SELECT 1 FROM agentfn_keys WHERE key = ? FOR UPDATE", key)
        return self._steps(query, key, files=False)

    def _steps(self, query: Query, key: str, earlier: bool = False, files: bool = True) -> list[Step]:
        json = _as_list(query, key, self._rows(query, key, earlier), files)
        return self.database.decoded(_checked_steps, json)

    def _replay(self, query: Query, key: str, first_step: int, token: str) -> Replay:
        """Steps are only ever added to a conversation, so those that are cached need not be read."""
        known, rows = self.replays.get(key), None
        if known and (known.first_step, known.token) == (first_step, token):
            rows = self._rows(query, key, skipped=len(known.steps) - len(known.last_rows))
        if not (known and rows and rows[: len(known.last_rows)] == known.last_rows):
            known, rows = Replay([], first_step, token), self._rows(query, key)
        json = _as_list(query, key, rows[len(known.last_rows) :])
        self.replays.drop(key)  # only now, since any query may send the transaction to a thread
        replay = known.extended(self.database.decoded(_checked_steps, json), rows, len(json))
        self.replays.keep(key, replay)
        return replay

    def _rows(self, query: Query, key: str, earlier: bool = False, skipped: int = 0) -> list[str]:
        first = "1" if earlier else "first_step"
        statement = f"""SELECT step, last_step - {first} + 1 FROM agentfn_keys JOIN agentfn_steps USING (key)
            WHERE key = ? AND number >= {first} + ? ORDER BY number"""
        rows = query(statement, key, skipped)
        if rows and skipped + len(rows) != rows[0][1]:
            raise self.database.damaged(f"steps of the key {key!r} are missing")
        return [str(row[0]) for row in rows]


def _new_row(key: str, owner: Ownership | None) -> tuple[str, str, str]:
    """A key's token, owner and agent, for a row that lacks them."""
    return os.urandom(12).hex(), *((owner.user, owner.agent) if owner else (parts_of(key)[0], ""))


def lock_key(query: Query, key: str, owner: Ownership | None, holder: str | None = None) -> Sequence[Any]:
    """Lock the key's row, which is made if need be, and give `first_step`, `token` and `experiences_made`."""
    hold_user(query, owner)
    statement = f"""INSERT INTO agentfn_keys AS k (key, expires, token, owner, agent) VALUES (?, NOW, ?, ?, ?)
        ON CONFLICT (key) DO UPDATE SET {_KEEP_OWNER} RETURNING holder, first_step, token, experiences_made"""
    ((current, *columns),) = query(statement, key, *_new_row(key, owner))
    if holder not in (None, current):
        raise _lease_lost(key)
    return columns


def _as_list(query: Query, key: str, rows: list[str], files: bool = True) -> str | bytes:
    return unpacked(query, key, f"[{','.join(rows)}]", files)


def _checked_steps(json: str | bytes) -> list[Step]:
    steps: list[Step] = _decode_steps(json)
    for step in steps:
        if type(step) is TurnStarted or type(step) is Replied:
            is_whole = "role" in step.message
        elif type(step) is Extended or type(step) is Replaced:
            is_whole = all("role" in message for message in step.messages)
        else:
            is_whole = type(step) is not Revised or all(type(m) is tuple or "role" in m for m in step.pieces)
        if not is_whole:
            raise ValueError("a message has no role")
    return steps
