"""The lessons that are stored under a memory key, for its system prompt."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import TypedDict

import msgspec

from agentfn.errors import LeaseLostError
from agentfn.messages.jsontext import encode, well_formed
from agentfn.storage.databases.database import Database
from agentfn.storage.query import Query

MAX_EXPERIENCE_LENGTH = 4000
MAX_EXPERIENCES = 1000

_decode_text = msgspec.json.Decoder(str).decode


class Experience(TypedDict):
    id: str
    text: str


def checked_experience(text: object, known: Sequence[Experience]) -> tuple[str, Experience | None]:
    """The text as it is stored, and the experience that already has it."""
    if not (isinstance(text, str) and 0 < len(text.strip()) <= MAX_EXPERIENCE_LENGTH):
        raise ValueError(f"an experience is text of 1 to {MAX_EXPERIENCE_LENGTH} characters")
    text = well_formed(text.strip())
    same = next((experience for experience in known if experience["text"] == text), None)
    if same is None and len(known) >= MAX_EXPERIENCES:
        raise ValueError(f"a key holds at most {MAX_EXPERIENCES} experiences; forget one first")
    return text, same


def lease_lost(key: str) -> LeaseLostError:
    return LeaseLostError(f"this turn has lost its lease on the memory key {key!r}, and may no longer write")


class Experiences:
    """A write that gives a `holder` fails once another has the key."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, key: str) -> Future[list[Experience]]:
        return self._database.submit(key, lambda query: self._read(query, key), writes=False)

    def remember(self, key: str, text: str, holder: str | None = None) -> Future[Experience]:
        def work(query: Query) -> Experience:
            number = _lock_key(query, key, holder) + 1
            stored, same = checked_experience(text, self._read(query, key))
            if same is not None:
                return same
            query("UPDATE agentfn_keys SET experiences_made = ? WHERE key = ?", number, key)
            query("INSERT INTO agentfn_experiences VALUES (?, ?, ?)", key, number, encode(stored).decode())
            return Experience(id=f"exp_{number}", text=stored)

        return self._database.submit(key, work)

    def forget(self, key: str, experience_id: str, holder: str | None = None) -> Future[bool]:
        def work(query: Query) -> bool:
            if holder is not None:
                _lock_key(query, key, holder)
            statement = "DELETE FROM agentfn_experiences WHERE key = ? AND 'exp_' || number = ? RETURNING key"
            return str(experience_id).isprintable() and bool(query(statement, key, str(experience_id)))

        return self._database.submit(key, work)

    def _read(self, query: Query, key: str) -> list[Experience]:
        rows = query("SELECT number, json FROM agentfn_experiences WHERE key = ? ORDER BY number", key)
        return [Experience(id=f"exp_{n}", text=self._database.decoded(_decode_text, t)) for n, t in rows]


def _lock_key(query: Query, key: str, holder: str | None) -> int:
    """Gives how many experiences the key has ever had."""
    statement = """INSERT INTO agentfn_keys (key, expires) VALUES (?, NOW)
        ON CONFLICT (key) DO UPDATE SET key = excluded.key RETURNING holder, experiences_made"""
    ((current, made),) = query(statement, key)
    if holder not in (None, current):
        raise lease_lost(key)
    return int(made)
