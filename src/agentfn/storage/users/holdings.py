"""All that a store has of one user: reading it, and erasing it."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from msgspec.json import decode

from agentfn.messages.jsontext import to_json
from agentfn.pending import DeferredCall
from agentfn.storage.deleting import NOBODY, Erased, delete_keys, family, in_small_steps, keep_links
from agentfn.storage.experiences import (
    Experience,
    experiences_within,
)
from agentfn.storage.keys import Store
from agentfn.storage.owners import Ownership, hold_user, lock_user
from agentfn.storage.query import Query, leave_event_loop
from agentfn.storage.texts import unpacked
from agentfn.storage.users import approvals, ledger
from agentfn.user_ids import users_key

_OWN = "owner = ? AND owner <> ''"
"""The second half lets the databases use the indexes that leave out what belongs to no user."""


class Conversation(NamedTuple):
    key: str
    agent: str
    title: str | None
    experiences: list[Experience]
    news: list[Any]
    runs: list[tuple[str, Any, list[Any]]]
    """Each run's id, its call and its steering messages."""


class Holdings(NamedTuple):
    conversations: list[Conversation]
    asked: list[DeferredCall]
    decided: list[DeferredCall]
    model_calls: list[ledger.Totals]
    elsewhere: list[Sequence[str]]


def token_of(store: Store, user: str) -> Future[str]:
    return store.database.submit(user, lambda query: lock_user(query, user))


def note_other_store(store: Store, owner: Ownership, place: str) -> Future[None]:
    """Have the user's erasure and export go on to a store that one of their turns has used."""

    def work(query: Query) -> None:
        hold_user(query, owner)
        key = users_key(owner.user, "")
        query("INSERT INTO agentfn_links VALUES (?, ?, '', ?) ON CONFLICT DO NOTHING", key, place, place)

    return store.database.submit(owner.user, work)


def drop_if_empty(store: Store, user: str) -> Future[None]:
    """Remove the user's row, unless the store holds something of theirs."""

    def work(query: Query) -> None:
        query("SELECT 1 FROM agentfn_users WHERE id = ? FOR UPDATE", user)
        has_spent = query("SELECT 1 FROM agentfn_ledger WHERE owner = ? LIMIT 1", user)
        if not has_spent and _keys_of(query, user, []) == ([users_key(user, "")], []):
            query("DELETE FROM agentfn_users WHERE id = ?", user)

    return store.database.submit(user, work)


def owns(store: Store, user: str, key: str) -> Future[bool]:
    statement = "SELECT 1 FROM agentfn_keys WHERE key = ? AND owner = ?"
    return store.database.submit(key, lambda query: bool(query(statement, key, user)), writes=False)


def conversations_with(store: Store, user: str, agent: str) -> Future[list[str]]:
    """The keys of the user's conversations with an agent, the latest first."""
    statement = (
        f"SELECT key FROM agentfn_keys WHERE {_OWN} AND agent = ? AND last_step > 0 ORDER BY expires DESC"
    )
    return store.database.submit(user, lambda q: [key for (key,) in q(statement, user, agent)], writes=False)


def _keys_of(query: Query, user: str, more: list[str]) -> tuple[list[str], list[Sequence[str]]]:
    own = [key for (key,) in query(f"SELECT key FROM agentfn_keys WHERE {_OWN}", user)]
    return family(query, [users_key(user, ""), *own, *more], with_shared=True)


def other_stores(store: Store, user: str, more: list[str]) -> Future[list[Sequence[str]]]:
    """The links from the user's keys, and from `more`, to other stores. Some name only the store."""
    return store.database.submit(user, lambda query: _keys_of(query, user, more)[1], writes=False)


def read(store: Store, user: str, more: list[str]) -> Future[Holdings]:
    def conversation(query: Query, key: str, agent: str, title: str | None) -> Conversation:
        def data(statement: str, value: str = key) -> list[Any]:
            return [decode(unpacked(query, key, json)) for (json,) in query(statement, value)]

        steering = "SELECT json FROM agentfn_run_messages WHERE run_id = ? ORDER BY number"
        runs = [
            (run_id, decode(unpacked(query, key, call)), data(steering, run_id))
            for run_id, call in query(
                "SELECT id, stored_call FROM agentfn_runs WHERE key = ? ORDER BY touched", key
            )
        ]
        news = data("SELECT json FROM agentfn_news WHERE key = ? ORDER BY place")
        return Conversation(key, agent, title, experiences_within(store, query, key, None), news, runs)

    def work(query: Query) -> Holdings:
        leave_event_loop()
        keys, elsewhere = _keys_of(query, user, more)
        statement = """SELECT key, k.agent, title FROM agentfn_keys k
            LEFT JOIN agentfn_web_threads USING (key) WHERE key = ANY(?) ORDER BY key"""
        conversations = [conversation(query, *row) for row in query(statement, keys)]
        asked = approvals.matching(query, "key = ANY(?) ORDER BY id", keys)
        decided = approvals.matching(query, "decided_by = ? AND decided_by <> '' ORDER BY id", user)
        calls = [each.shown for each in asked], [each.shown for each in decided]
        return Holdings(conversations, *calls, ledger.calls_of(query, user), elsewhere)

    return store.database.submit(user, work, writes=False)


def erase(store: Store, user: str, more: list[str]) -> tuple[Erased, str]:
    """Remove the user's rows and the keys `more`, whoever is using them. It also gives the user's token.

    The links that name only a store are given too, but are not kept.
    """

    def work(query: Query) -> tuple[Erased, str]:
        leave_event_loop()
        token = "".join(
            each for (each,) in query("SELECT token FROM agentfn_users WHERE id = ? FOR UPDATE", user)
        )
        tokens: dict[str, str] = {}
        # Once a key is locked nothing more can be linked to it, but something may have been just before.
        while True:
            keys, links = _keys_of(query, user, [*more, *tokens])
            if tokens.keys() >= {*keys}:
                break
            query("SELECT 1 FROM agentfn_web_turns WHERE key = ANY(?) FOR UPDATE", keys)
            query("SELECT 1 FROM agentfn_runs WHERE key = ANY(?) ORDER BY id FOR UPDATE", keys)
            rows = query(
                "SELECT key, token FROM agentfn_keys WHERE key = ANY(?) ORDER BY key FOR UPDATE", keys
            )
            tokens = dict.fromkeys(keys, "") | {row[0]: row[1] for row in rows}
        existed = any(tokens.values()) or bool(token)
        delete_keys(query, keys)
        keep_links(query, NOBODY, [link for link in links if link[1]])
        query("DELETE FROM agentfn_ledger WHERE owner = ?", user)
        statement = """UPDATE agentfn_approvals SET decided_by = '', reason = ?
            WHERE decided_by = ? AND decided_by <> '' RETURNING id"""
        existed |= bool(query(statement, to_json(""), user))
        query("DELETE FROM agentfn_users WHERE id = ?", user)
        return Erased(existed, {key: each for key, each in tokens.items() if each}, links), token

    return in_small_steps(store, user, work)
