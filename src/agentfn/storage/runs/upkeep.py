"""The leases on stored runs, the search for those that nobody works on, and the pruning of old ones."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from agentfn.storage.databases.database import completed
from agentfn.storage.runs.log import RunLog
from agentfn.storage.schema import RUNNING


def let_go(log: RunLog, run_id: str) -> Future[object]:
    """Have another process adopt the run without waiting for its lease."""
    statement = "UPDATE agentfn_runs SET expires = 1 WHERE id = ? AND expires > 0"
    return log.submit(run_id, lambda query: query(statement, run_id))


async def adopt(log: RunLog, agent: str, run_id: str | None = None) -> list[Sequence[Any]]:
    """Take over one run, or all, if their process has died. It gives the id and `wakes` of each."""
    orphans = f"agent = ? AND {RUNNING} AND expires > 0 AND expires < NOW{' AND id = ?' * bool(run_id)}"
    values = [agent, *filter(None, [run_id])]
    any_orphan = f"SELECT 1 FROM agentfn_runs WHERE {orphans} LIMIT 1"
    if not await log.read("", lambda query: query(any_orphan, *values)):
        return []
    statement = f"""UPDATE agentfn_runs SET expires = {log.expiry}, claimed = 0
        WHERE id IN (SELECT id FROM agentfn_runs WHERE {orphans} FOR UPDATE SKIP LOCKED)
        RETURNING id, wakes"""
    return await completed(log.submit("", lambda query: query(statement, *values)))


async def idle(log: RunLog, agent: str, seconds: float, only_woken: bool = False) -> list[str]:
    """Temporal's runs that should be running, and have had no write for so long."""
    statement = f"SELECT id FROM agentfn_runs WHERE {RUNNING} AND agent = ? AND touched < NOW - ?"
    statement += " AND expires = 0" + " AND wakes > 0 AND holder = ''" * only_woken
    return [run_id for (run_id,) in await log.read("", lambda query: query(statement, agent, seconds))]
