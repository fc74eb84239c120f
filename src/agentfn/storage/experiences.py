"""Lessons that outlive a transcript. A key has its own, and a user's keys with one agent share theirs."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import TypedDict

import msgspec

from agentfn.messages.jsontext import to_json, well_formed
from agentfn.storage.keys import Store, lock_key
from agentfn.storage.owners import Ownership, lock_user
from agentfn.storage.query import Query
from agentfn.user_ids import parts_of

MAX_EXPERIENCE_LENGTH = 4000
MAX_EXPERIENCES = 1000

_decode_text = msgspec.json.Decoder(str).decode


class Experience(TypedDict):
    """A lesson that an agent has in its system prompt, as a dict with its `id` and `text`."""

    id: str
    text: str


def checked_experience(text: object, known: Sequence[Experience]) -> tuple[str, Experience | None]:
    """The text as it is stored, and the experience that already has it."""
    if not (isinstance(text, str) and 0 < len(text.strip()) <= MAX_EXPERIENCE_LENGTH):
        raise ValueError(f"an experience is text of 1 to {MAX_EXPERIENCE_LENGTH} characters")
    text = well_formed(text.strip())
    same = next((experience for experience in known if experience["text"] == text), None)
    if same is None and len(known) >= MAX_EXPERIENCES:
        raise ValueError(f"there may be at most {MAX_EXPERIENCES} experiences; forget one first")
    return text, same


def experiences_of(store: Store, key: str, owner: Ownership | None = None) -> Future[list[Experience]]:
    """The key's experiences, with those of its user's other conversations with the same agent."""

    def work(query: Query) -> list[Experience]:
        return experiences_within(store, query, key, _sharing(query, key, owner))

    return store.database.submit(key, work, writes=False)


def remember(
    store: Store, key: str, text: str, holder: str | None = None, owner: Ownership | None = None
) -> Future[Experience]:
    def work(query: Query) -> Experience:
        if sharing := _sharing(query, key, owner):
            lock_user(query, sharing.user, sharing.token)
        number = lock_key(query, key, owner, holder)[2] + 1
        stored, same = checked_experience(text, experiences_within(store, query, key, sharing))
        if same is not None:
            return same
        if sharing:  # an id must be unique in all of the user's conversations
            ((made,),) = query("SELECT experiences_made FROM agentfn_users WHERE id = ?", sharing.user)
            number = max(number, made + 1)
            query("UPDATE agentfn_users SET experiences_made = ? WHERE id = ?", number, sharing.user)
        query("UPDATE agentfn_keys SET experiences_made = ? WHERE key = ?", number, key)
        whose = (sharing.user, sharing.agent) if sharing else ("", "")
        query("INSERT INTO agentfn_experiences VALUES (?, ?, ?, ?, ?)", key, number, to_json(stored), *whose)
        return Experience(id=f"exp_{number}", text=stored)

    return store.database.submit(key, work)


def forget(
    store: Store, key: str, experience_id: str, holder: str | None = None, owner: Ownership | None = None
) -> Future[bool]:
    def work(query: Query) -> bool:
        if holder is not None:
            lock_key(query, key, owner, holder)
        reach, values = _within_reach(key, _sharing(query, key, owner))
        statement = f"DELETE FROM agentfn_experiences WHERE {reach} AND 'exp_' || number = ? RETURNING key"
        return str(experience_id).isprintable() and bool(query(statement, *values, str(experience_id)))

    return store.database.submit(key, work)


def experiences_within(store: Store, query: Query, key: str, sharing: Ownership | None) -> list[Experience]:
    reach, values = _within_reach(key, sharing)
    rows = query(f"SELECT number, json FROM agentfn_experiences WHERE {reach} ORDER BY number", *values)
    return [Experience(id=f"exp_{n}", text=store.database.decoded(_decode_text, t)) for n, t in rows]


def _sharing(query: Query, key: str, owner: Ownership | None) -> Ownership | None:
    """The user and the agent whose experiences the key shares, if it shares any."""
    if owner is None:  # the host names only a key
        user, agent = parts_of(key)
        for known in query("SELECT owner, agent FROM agentfn_keys WHERE key = ? AND agent <> ''", key):
            user, agent = known
        owner = Ownership(user, "", agent)
    return owner if owner.agent else None


def _within_reach(key: str, sharing: Ownership | None) -> tuple[str, list[str]]:
    if sharing is None:
        return "key = ?", [key]
    return "(key = ? OR (owner = ? AND owner <> '' AND agent = ?))", [key, sharing.user, sharing.agent]
