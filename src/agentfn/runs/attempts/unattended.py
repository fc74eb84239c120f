"""How any process ends a run that no attempt is at work on, and prunes those that have ended."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from agentfn.errors import AgentError
from agentfn.events.outcome import Stop
from agentfn.memory.deleting import delete_unwanted
from agentfn.runs.attempts.journal import Journal
from agentfn.runs.stored.log import Runs
from agentfn.storage import deleting
from agentfn.storage.databases.database import completed
from agentfn.storage.runs import client_writes
from agentfn.storage.runs.state import RunLost, State
from agentfn.storage.schema import OWN_KEY
from agentfn.user_code import in_thread

log = logging.getLogger("agentfn.worker")


async def end_unattended(runs: Runs, state: State, error: BaseException | None) -> None:
    """End a run that no attempt has. Nothing happens if somebody has written to it since `state`."""
    request, journal = await runs.request(state.id), await Journal.open(runs, state)
    with suppress(RunLost):
        await journal.end(request, error, Stop(reason=state.abort_reason or ""))


async def abort_run(runs: Runs, run_id: str, reason: str) -> None:
    await client_writes.abort(runs, run_id, reason)
    state = await runs.state(run_id)
    if not state.finished and (state.pending or not state.holder):  # no attempt is there to end it
        await end_unattended(runs, state, None)


async def abort_superseded(runs: Runs, *, agent: str = "", key: str = "") -> None:
    """End the paused runs, of an agent or on a key, whose turns have been ended outside them."""
    for run_id in await runs.paused_on_used_keys(agent, key):
        if await runs.open_turn(run_id) is None and (await runs.state(run_id)).pending:
            await abort_run(runs, run_id, "its conversation has gone on without it")


async def prune(runs: Runs, agents: list[str], keep_seconds: float) -> None:
    def delete(run_ids: list[str], keys: list[Sequence[str]], keys_stay: float) -> None:
        with runs.store.database.deleting(rebuilds=False):
            deleting.prune_runs(runs.store, run_ids, keep_seconds).result()
            if delete_unwanted(runs.store, keys, keys_stay):
                runs.store.database.wipe()

    if left := await completed(deleting.left_over(runs.store, 10_000)):
        await in_thread(partial(delete, [], left, math.inf))  # their runs may be another agent's to prune
    after = ""
    while due := await completed(deleting.due_runs(runs.store, agents, keep_seconds, after)):
        own_keys: list[Sequence[str]] = [("", key) for _, key in due if key.startswith(OWN_KEY)]
        await in_thread(partial(delete, [run_id for run_id, _ in due], own_keys, keep_seconds))
        after = due[-1][0]
    for agent in agents:
        await abort_superseded(runs, agent=agent)


async def keep_runs(
    runs: Runs, agents: list[str], keep_seconds: float, sweep: Callable[[], Awaitable[None]], every: float
) -> None:
    """Prune now and then, and at least `every` so many seconds `sweep` for runs that nobody works on."""
    between_prunes, prune_at = min(keep_seconds / 2, 600), 0.0
    while True:
        try:
            if time.monotonic() >= prune_at:
                prune_at = time.monotonic() + between_prunes
                await prune(runs, agents, keep_seconds)
            await sweep()
        except AgentError as error:
            log.warning("the runs cannot be looked after: %s", error)
        await asyncio.sleep(min(every, between_prunes))
