"""Deleting a conversation, and the links by which all that belongs to it is found."""

import os
from collections.abc import Sequence
from concurrent.futures import Future

from agentfn.storage.databases.database import completed
from agentfn.storage.keys import Store
from agentfn.storage.query import Query
from agentfn.storage.runs.log import RunLog
from agentfn.storage.schema import OWN_KEY
from agentfn.storage.texts import drop_unused
from agentfn.storage.threads import Thread, _lock


def delete(store: Store, key: str) -> Future[tuple[bool, list[Sequence[str]]]]:
    """Remove a key and those derived from it, or nothing if a turn holds one of them.

    Gives whether anything existed, and a (store, key) pair for each derived key in another store.
    Their links stay until `unlink`.
    """

    def work(query: Query, holder: str) -> tuple[bool, list[Sequence[str]]]:
        statement = "DELETE FROM agentfn_links WHERE parent = ? AND store = '' RETURNING key"
        derived = [each for (each,) in query(statement, key)]
        elsewhere = query("SELECT store, key FROM agentfn_links WHERE parent = ?", key)
        for each in derived:
            store._take_or_fail(query, each, holder)
        existed = [_erase(store, query, each) for each in (key, *derived)]
        return any(existed), elsewhere

    return store._between_turns(key, work)


def derived_key(store: Store, parent: str, agent: str, other: Store) -> Future[str]:
    """A nested agent's key in `store`, under `parent`. It is random, so that no user can claim it."""
    place = "" if other.database.location == store.database.location else other.database.location

    def work(query: Query) -> str:
        statement = """INSERT INTO agentfn_links VALUES (?, ?, ?, ?)
            ON CONFLICT (parent, agent) DO UPDATE SET store = excluded.store RETURNING key"""
        return str(query(statement, parent, agent, f"{agent[:64]}/{os.urandom(12).hex()}", place)[0][0])

    return store.database.submit(parent, work)


def unlink(store: Store, parent: str, key: str) -> Future[object]:
    statement = "DELETE FROM agentfn_links WHERE parent = ? AND key = ?"
    return store.database.submit(parent, lambda query: query(statement, parent, key))


def _erase(store: Store, query: Query, key: str) -> bool:
    store._replays.take(key)
    counts = query("DELETE FROM agentfn_keys WHERE key = ? RETURNING last_step, experiences_made", key)
    query("DELETE FROM agentfn_steps WHERE key = ?", key)
    query("DELETE FROM agentfn_experiences WHERE key = ?", key)
    query("DELETE FROM agentfn_texts WHERE key = ?", key)
    query("DELETE FROM agentfn_text_uses WHERE key = ?", key)
    return any(counts[0])


async def prune(log: RunLog, agents: list[str], older_than: float) -> None:
    def work(query: Query) -> bool:
        statement = """DELETE FROM agentfn_runs WHERE id IN (
            SELECT id FROM agentfn_runs WHERE finished AND NOT kept AND agent = ANY(?)
            AND touched < NOW - ? LIMIT 200 FOR UPDATE SKIP LOCKED) RETURNING id, key"""
        rows = query(statement, agents, older_than)
        delete_records(query, [run_id for run_id, _ in rows])
        if keys := [key for _, key in rows if key.startswith(OWN_KEY)]:
            for table in ("keys", "steps", "experiences", "texts", "text_uses"):
                query(f"DELETE FROM agentfn_{table} WHERE key = ANY(?)", keys)
        drop_unused(query)
        return bool(rows)

    while await completed(log.submit("", work)):
        pass


def delete_records(query: Query, run_ids: list[str]) -> None:
    """Delete the events and steering messages of deleted runs. SQLite does not cascade by default."""
    for table in ("events", "messages") if run_ids else ():
        query(f"DELETE FROM agentfn_run_{table} WHERE run_id = ANY(?)", run_ids)


async def close_thread(log: RunLog, thread: Thread) -> None:
    """Mark the thread as deleted, so that it accepts no more messages or answers."""

    def work(query: Query) -> None:
        _lock(query, thread.user)
        query("UPDATE agentfn_web_threads SET is_deleted = TRUE WHERE key = ?", thread.key)

    await completed(log.submit(thread.key, work))


async def delete_thread(log: RunLog, thread: Thread) -> None:
    """Delete a closed thread and its runs, which must all have ended."""

    def work(query: Query) -> None:
        _lock(query, thread.user)
        statement = "DELETE FROM agentfn_web_threads WHERE key = ? AND is_deleted RETURNING id"
        if not query(statement, thread.key):
            return
        statement = "DELETE FROM agentfn_web_turns WHERE key = ? RETURNING run_id"
        ids = [run_id for (run_id,) in query(statement, thread.key)]
        query("DELETE FROM agentfn_runs WHERE id = ANY(?)", ids)
        delete_records(query, ids)
        query("DELETE FROM agentfn_texts WHERE key = ?", thread.key)
        query("DELETE FROM agentfn_text_uses WHERE key = ?", thread.key)

    await completed(log.submit(thread.key, work))
