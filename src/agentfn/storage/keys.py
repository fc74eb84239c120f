"""What is stored under memory keys: the operations, each one transaction, in SQL that both databases take."""

import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, TypeVar

import msgspec

from agentfn.errors import ConfigError, KeyBusyError, LeaseLostError, StoreError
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
from agentfn.storage.query import Query, leave_event_loop
from agentfn.storage.replays import Replay, Replays
from agentfn.storage.texts import packed, unpacked
from agentfn.user_code import process_lock

MAX_KEY_LENGTH = 512
MAX_EXPERIENCE_LENGTH = 4000
MAX_EXPERIENCES = 1000

T = TypeVar("T")

_LET_GO = "UPDATE agentfn_keys SET holder = NULL, expires = NOW WHERE key = ?"
_ROW = "expires, first_step, last_step"
"""The columns that validate a cached replay: taking, changing or deleting a key alters one of them."""

_decode_steps = msgspec.json.Decoder(list[Step]).decode
_decode_text = msgspec.json.Decoder(str).decode


class Experience(TypedDict):
    id: str
    text: str


def check_key(key: object) -> str:
    if not (isinstance(key, str) and 0 < len(key) <= MAX_KEY_LENGTH and _is_storable(key)):
        raise ConfigError(f"a memory key is text of 1 to {MAX_KEY_LENGTH} characters, not {key!r:.80}")
    return key


def _is_storable(text: str) -> bool:
    return "\0" not in text and well_formed(text) == text


def checked_experience(text: object, known: Sequence[Experience]) -> tuple[str, Experience | None]:
    """The text as it is stored, and the experience that already has it."""
    if not (isinstance(text, str) and 0 < len(text.strip()) <= MAX_EXPERIENCE_LENGTH):
        raise ValueError(f"an experience is text of 1 to {MAX_EXPERIENCE_LENGTH} characters")
    text = well_formed(text.strip())
    same = next((experience for experience in known if experience["text"] == text), None)
    if same is None and len(known) >= MAX_EXPERIENCES:
        raise ValueError(f"a key holds at most {MAX_EXPERIENCES} experiences; forget one first")
    return text, same


def needs_sync(step: Step) -> bool:
    """Whether the step lets a tool start that must not run again, as it would if the step were lost."""
    if isinstance(step, Nested):
        return any(map(needs_sync, step.steps))
    return isinstance(step, ToolStarted) and not step.is_repeatable


def open_database(location: str) -> Database:
    if location.startswith(("postgresql://", "postgres://")):
        from agentfn.storage.databases.postgres import Postgres

        return Postgres(location)
    if re.match(r"\s*(host|dbname|user|password)\s*=.*\s\w+\s*=", location):  # a DSN, not a file name
        raise ConfigError("give the memory store as a postgresql:// URL, not as name=value pairs")
    if "://" in location or not location:
        scheme = location.partition("://")[0]
        raise ConfigError(
            f"a memory store is a SQLite path, a postgresql:// URL or ':memory:', not {scheme!r}"
        )
    return SQLite(None if location == ":memory:" else Path(location).expanduser().resolve())


class Store:
    """A `holder` names one lease. Writes that give one fail once another holder has the key."""

    def __init__(self, location: str, lease_seconds: float) -> None:
        self.database = open_database(location)
        self.lease_seconds = lease_seconds
        self._held: dict[str, tuple[str, Callable[[], bool]]] = {}
        """For each holder, its key and a check of whether it has been abandoned."""
        self._failed: set[str] = set()
        """Holders with a failed write. They may not write again, as that would leave a gap in the steps."""
        self._renewer: threading.Thread | None = None
        self.replays = Replays()

    def keys(self) -> Future[list[Sequence[Any]]]:
        """Each key, with its counts of steps and experiences."""
        statement = """SELECT key, last_step, (SELECT count(*) FROM agentfn_experiences e WHERE e.key = k.key)
            FROM agentfn_keys k"""
        return self.database.submit("", lambda query: sorted(query(statement), key=tuple), writes=False)

    def last_used(self) -> Future[dict[str, float]]:
        """For each key that holds something, when it was last in use, in Unix time, or 0 if unknown.

        The latest comes last. A lease that is given back ends at that moment, so its end is the date.
        """
        statement = """SELECT key, CASE WHEN expires < NOW THEN expires ELSE NOW END FROM agentfn_keys
            WHERE last_step > 0 OR experiences_made > 0 ORDER BY 2"""
        return self.database.submit(
            "", lambda query: {key: float(when) for key, when in query(statement)}, writes=False
        )

    def steps(self, key: str, earlier: bool = False) -> Future[list[Step]]:
        return self.database.submit(key, lambda query: self._steps(query, key, earlier), writes=False)

    def steps_between(self, key: str, token: str, first: int, last: int) -> Future[list[Step]]:
        """The steps with these numbers, or none if the key that had this token has been deleted."""

        def work(query: Query) -> list[Step]:
            statement = """SELECT step FROM agentfn_keys JOIN agentfn_steps USING (key)
                WHERE key = ? AND token = ? AND number BETWEEN ? AND ? ORDER BY number"""
            rows = query(statement, key, token, first, last)
            return self._decoded(_checked_steps, _as_list(query, key, rows))

        return self.database.submit(key, work, writes=False)

    def experiences(self, key: str) -> Future[list[Experience]]:
        return self.database.submit(key, lambda query: self._experiences(query, key), writes=False)

    def acquire(self, key: str, holder: str, abandoned: Callable[[], bool]) -> Future[Replay | None]:
        """Take the lease and give the current steps, or None if the key is held."""

        def work(query: Query) -> Replay | None:
            replay, row = self.replays.take(key), f"SELECT {_ROW} FROM agentfn_keys WHERE key = ? FOR UPDATE"
            if replay is None or query(row, key) != [replay.as_released]:
                replay = Replay()
            if not (taken := self.take_within(query, key, holder)):
                return None
            replay.first_step, replay.token = taken
            json = self._steps_json(query, key, skipped=len(replay.steps))
            replay.steps += self._decoded(_checked_steps, json)
            replay.stored_bytes += len(json)
            self.keep_renewed(key, holder, abandoned)
            return replay

        return self.database.submit(key, work)

    def release(self, key: str, holder: str, replay: Replay | None = None) -> Future[None]:
        """Free the key. Pass the `replay` from `acquire` to cache it, if steps were only appended since."""

        def work(query: Query) -> None:
            if (rows := query(f"{_LET_GO} AND holder = ? RETURNING {_ROW}", key, holder)) and replay:
                replay.as_released = rows[0]
                self.replays.keep(key, replay)

        def forget(_: object) -> None:
            self._held.pop(holder, None)
            self._failed.discard(holder)

        released = self.database.submit(key, work)
        released.add_done_callback(forget)  # also if the database is away: the lease then runs out
        return released

    def append(self, key: str, holder: str, step: Step) -> Future[None]:
        def work(query: Query) -> None:
            if holder in self._failed:
                raise StoreError(f"an earlier step on the memory key {key!r} could not be stored")
            self.append_within(query, key, holder, step)

        appended = self.database.submit(key, work)
        appended.add_done_callback(lambda done: self._failed.add(holder) if done.exception() else None)
        return appended

    def rewrite(self, key: str, change: Callable[[list[Step]], list[Step]]) -> Future[None]:
        """Append the steps that `change` makes of the current ones, if no turn holds the key."""

        def work(query: Query, holder: str) -> None:
            for step in change(self._steps(query, key)):
                self.append_within(query, key, holder, step)

        return self._between_turns(key, work)

    def remember(self, key: str, text: str, holder: str | None = None) -> Future[Experience]:
        def work(query: Query) -> Experience:
            self._lock_row(query, key, holder)
            stored, same = checked_experience(text, self._experiences(query, key))
            if same is not None:
                return same
            statement = """UPDATE agentfn_keys SET experiences_made = experiences_made + 1 WHERE key = ?
                RETURNING experiences_made"""
            ((number,),) = query(statement, key)
            query("INSERT INTO agentfn_experiences VALUES (?, ?, ?)", key, number, encode(stored).decode())
            return Experience(id=f"exp_{number}", text=stored)

        return self.database.submit(key, work)

    def forget(self, key: str, experience_id: str, holder: str | None = None) -> Future[bool]:
        def work(query: Query) -> bool:
            if holder is not None:
                self._lock_row(query, key, holder)
            statement = (
                "DELETE FROM agentfn_experiences WHERE key = ? AND 'exp_' || number = ? RETURNING number"
            )
            return str(experience_id).isprintable() and bool(query(statement, key, str(experience_id)))

        return self.database.submit(key, work)

    def _between_turns(self, key: str, work: Callable[[Query, str], T]) -> Future[T]:
        def briefly_held(query: Query) -> T:
            leave_event_loop()
            holder = os.urandom(12).hex()
            self._take_or_fail(query, key, holder)
            result = work(query, holder)
            query(_LET_GO, key)
            return result

        return self.database.submit(key, briefly_held)

    def _take_or_fail(self, query: Query, key: str, holder: str) -> None:
        if not self.take_within(query, key, holder):
            raise KeyBusyError(f"a turn is running on the memory key {key!r}; try again when it has ended")

    def take_within(self, query: Query, key: str, holder: str) -> Sequence[Any]:
        """Take the lease and give `first_step` and `token`, or () if the key is held. Nothing renews it."""
        statement = """INSERT INTO agentfn_keys AS k (key, holder, expires, token) VALUES (?, ?, NOW + ?, ?)
            ON CONFLICT (key) DO UPDATE SET holder = excluded.holder, expires = excluded.expires,
                token = coalesce(nullif(k.token, ''), excluded.token)
            WHERE k.holder IS NULL OR k.expires < NOW RETURNING first_step, token"""
        return next(iter(query(statement, key, holder, self.lease_seconds, os.urandom(12).hex())), ())

    def _lock_row(self, query: Query, key: str, holder: str | None) -> None:
        statement = """INSERT INTO agentfn_keys (key, expires) VALUES (?, NOW)
            ON CONFLICT (key) DO UPDATE SET key = excluded.key RETURNING holder"""
        ((current,),) = query(statement, key)
        if holder is not None and holder != current:
            raise _lease_lost(key)

    def append_within(self, query: Query, key: str, holder: str, step: Step) -> None:
        """`append`, in a transaction that is under way."""
        first = "last_step + 1" if isinstance(step, Replaced) else "first_step"
        statement = f"""UPDATE agentfn_keys SET last_step = last_step + 1, first_step = {first}
            WHERE key = ? AND holder = ? RETURNING last_step"""
        if not (rows := query(statement, key, holder)):
            raise _lease_lost(key)
        query("INSERT INTO agentfn_steps VALUES (?, ?, ?)", key, rows[0][0], packed(query, key, encode(step)))

    def steps_within(self, query: Query, key: str) -> list[Step]:
        """`steps`, in a transaction that is under way. Nobody else can add one until that ends."""
        query("SELECT 1 FROM agentfn_keys WHERE key = ? FOR UPDATE", key)
        return self._steps(query, key)

    def _steps(self, query: Query, key: str, earlier: bool = False) -> list[Step]:
        return self._decoded(_checked_steps, self._steps_json(query, key, earlier))

    def _steps_json(self, query: Query, key: str, earlier: bool = False, skipped: int = 0) -> str | bytes:
        first = "1" if earlier else "first_step"
        statement = f"""SELECT step, last_step - {first} + 1 FROM agentfn_keys JOIN agentfn_steps USING (key)
            WHERE key = ? AND number >= {first} + ? ORDER BY number"""
        rows = query(statement, key, skipped)
        if rows and skipped + len(rows) != rows[0][1]:
            raise self._damaged(f"steps of the key {key!r} are missing")
        return _as_list(query, key, rows)

    def _experiences(self, query: Query, key: str) -> list[Experience]:
        rows = query("SELECT number, json FROM agentfn_experiences WHERE key = ? ORDER BY number", key)
        return [Experience(id=f"exp_{n}", text=self._decoded(_decode_text, text)) for n, text in rows]

    def _decoded(self, decode: Callable[[Any], T], stored: object) -> T:
        try:
            return decode(stored)
        except (ValueError, TypeError) as error:
            raise self._damaged(error) from None

    def _damaged(self, reason: object) -> StoreError:
        return StoreError(f"the memory store {self.database.location} is damaged: {reason}")

    def keep_renewed(self, key: str, holder: str, abandoned: Callable[[], bool] = lambda: False) -> None:
        with process_lock("renewers"):
            if not (self._renewer and self._renewer.is_alive()):
                self._held.clear()  # after a fork, these are the parent's
                self._renewer = threading.Thread(target=self._renew, name="agentfn-leases", daemon=True)
                self._renewer.start()
            self._held[holder] = key, abandoned

    def stop_renewing(self, holder: str) -> None:
        self._held.pop(holder, None)

    def _renew(self) -> None:
        """Renew the held leases. Runs on a thread, so that a blocked event loop does not lose them."""

        def work(query: Query, key: str, holder: str) -> None:
            statement = "UPDATE agentfn_keys SET expires = NOW + ? WHERE key = ? AND holder = ?"
            query(statement, self.lease_seconds, key, holder)

        while True:
            time.sleep(self.lease_seconds / 4)
            with process_lock("renewers"):
                if not (held := self._held.copy()):
                    self._renewer = None
                    return
            try:
                for holder, (key, abandoned) in held.items():
                    if abandoned():
                        self._held.pop(holder, None)
                    else:
                        self.database.submit(key, partial(work, key=key, holder=holder))
            except RuntimeError:  # the interpreter is exiting
                return


def _as_list(query: Query, key: str, rows: list[Sequence[Any]]) -> str | bytes:
    return unpacked(query, key, f"[{','.join([str(row[0]) for row in rows])}]")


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


def _lease_lost(key: str) -> LeaseLostError:
    return LeaseLostError(f"this turn has lost its lease on the memory key {key!r}, and may no longer write")
