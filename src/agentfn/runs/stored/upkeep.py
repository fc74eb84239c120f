"""The leases on stored runs, the search for those that nobody works on, and the pruning of old ones."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from agentfn.memory.database import Query, completed
from agentfn.runs.stored.log import Runs
from agentfn.runs.stored.state import RUNNING
from agentfn.runs.stored.stored_call import OWN_KEY


def renew(runs: Runs, run_ids: list[str]) -> Future[None]:
    """Renew the leases on these runs and on their memory keys, also between two attempts."""

    def work(query: Query) -> None:
        statement = f"UPDATE agentfn_runs SET expires = {runs.expiry} WHERE id = ANY(?) AND {RUNNING}"
        query(f"{statement} AND expires > 0", run_ids)
        statement = """UPDATE agentfn_keys SET expires = NOW + ?
            WHERE (key, holder) IN (SELECT key, holder FROM agentfn_runs WHERE id = ANY(?))"""
        query(statement, runs.store.lease_seconds, run_ids)

    return runs.submit("", work)


def let_go(runs: Runs, run_id: str) -> Future[object]:
    """Have another process adopt the run without waiting for its lease."""
    statement = "UPDATE agentfn_runs SET expires = 1 WHERE id = ? AND expires > 0"
    return runs.submit(run_id, lambda query: query(statement, run_id))


async def adopt(runs: Runs, agent: str, run_id: str | None = None) -> list[Sequence[Any]]:
    """Take over one run, or all, if their process has died. It gives the id and `wakes` of each."""
    orphans = f"agent = ? AND {RUNNING} AND expires > 0 AND expires < NOW{' AND id = ?' * bool(run_id)}"
    values = [agent, *filter(None, [run_id])]
    any_orphan = f"SELECT 1 FROM agentfn_runs WHERE {orphans} LIMIT 1"
    if not await runs.read("", lambda query: query(any_orphan, *values)):
        return []
    statement = f"UPDATE agentfn_runs SET expires = {runs.expiry}, held_since = 0 WHERE {orphans}"
    return await completed(runs.submit("", lambda q: q(f"{statement} RETURNING id, wakes", *values)))


async def idle(runs: Runs, agent: str, seconds: float, only_woken: bool = False) -> list[str]:
    """Temporal's runs that should be running, and have had no write for so long."""
    statement = f"SELECT id FROM agentfn_runs WHERE {RUNNING} AND agent = ? AND touched < NOW - ?"
    statement += " AND expires = 0" + " AND wakes > 0 AND holder = ''" * only_woken
    return [run_id for (run_id,) in await runs.read("", lambda query: query(statement, agent, seconds))]


async def prune(runs: Runs, agents: list[str], older_than: float) -> None:
    def work(query: Query) -> bool:
        statement = """DELETE FROM agentfn_runs WHERE id IN (
            SELECT id FROM agentfn_runs WHERE finished AND NOT kept AND agent = ANY(?)
            AND touched < NOW - ? LIMIT 200 FOR UPDATE SKIP LOCKED) RETURNING id, key"""
        rows = query(statement, agents, older_than)
        delete_records(query, [run_id for run_id, _ in rows])
        if keys := [key for _, key in rows if key.startswith(OWN_KEY)]:
            for table in ("keys", "steps", "experiences"):
                query(f"DELETE FROM agentfn_{table} WHERE key = ANY(?)", keys)
        return bool(rows)

    while await completed(runs.submit("", work)):
        pass


def delete_records(query: Query, run_ids: list[str]) -> None:
    """Delete the events and steering messages of deleted runs. SQLite does not cascade by default."""
    for table in ("events", "letters") if run_ids else ():
        query(f"DELETE FROM agentfn_run_{table} WHERE run_id = ANY(?)", run_ids)
