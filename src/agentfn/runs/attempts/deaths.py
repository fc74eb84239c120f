"""Tells a run that kills its process from those that only share the process with it."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from agentfn.errors import AgentError
from agentfn.runs.attempts.attempt import HandOver
from agentfn.runs.attempts.unattended import end_unattended
from agentfn.runs.stored.log import Runs
from agentfn.storage.databases.database import completed
from agentfn.storage.runs.attempt_writes import note_lone_attempt
from agentfn.user_code import process_lock

MAX_WAIT_SECONDS = 30
"""How long a run waits for another's last chance, which may itself be waiting for this run."""
SHARED_DEATHS = 3
"""How many more deaths a run outlives if it is never alone, as on a busy server."""


@dataclass(eq=False)
class _Work:
    runs: Runs
    run_id: str
    loop: asyncio.AbstractEventLoop
    is_alone: bool = False
    """The store says, or soon will, that a death now is this run's doing."""


@dataclass
class _Process:
    at_work: set[_Work] = field(default_factory=set)
    on_trial: _Work | None = None
    """The one run that is having its last chance."""


_processes: dict[int, _Process] = {}


@asynccontextmanager
async def minding_deaths(
    runs: Runs, run_id: str, wakes: int, allowed: int, must_leave: Callable[[], bool]
) -> AsyncIterator[int]:
    """Wraps an attempt, and gives the number of earlier ones that have died with their process.

    After `allowed` deaths a run has a last chance, and such runs take turns in a process. One more death
    ends the run if it has had the process to itself. Any others end it only after `SHARED_DEATHS`.
    """
    process = _processes.setdefault(os.getpid(), _Process())
    work = _Work(runs, run_id, asyncio.get_running_loop())
    allowed = max(allowed, 1)  # a first death may be any run's doing
    deadline = time.monotonic() + MAX_WAIT_SECONDS
    while (state := await runs.state(run_id)).is_running and state.wakes == wakes:
        if (deaths := state.open_attempts) < allowed:
            break
        if state.abort_reason is not None:
            await end_unattended(runs, state, None)
        elif deaths > allowed + SHARED_DEATHS or allowed < deaths == state.lone_attempt:
            error = AgentError(f"{deaths} processes have died while they ran the run {run_id!r}")
            await end_unattended(runs, state, error)
        elif _take_turn(process, work) or time.monotonic() > deadline:
            break
        elif must_leave():
            raise HandOver
        else:
            await asyncio.sleep(0.1)
    try:
        if state.is_running:
            await _begin(process, work, state.open_attempts + 1, state.open_attempts >= allowed)
        yield state.open_attempts
    finally:
        with process_lock("last chances"):
            process.at_work.discard(work)
            if process.on_trial is work:
                process.on_trial = None


def _take_turn(process: _Process, work: _Work) -> bool:
    with process_lock("last chances"):
        if process.on_trial is None or process.on_trial.loop.is_closed():
            process.on_trial = work
        return process.on_trial is work


async def _begin(process: _Process, work: _Work, number: int, is_last_chance: bool) -> None:
    """Store who is alone before the work begins, since its first act may kill the process."""
    with process_lock("last chances"):  # the writes to a run happen in the order in which they are sent
        trial, writes = process.on_trial, []
        if is_last_chance:
            work.is_alone = trial is work and all(each.loop.is_closed() for each in process.at_work)
            writes.append(note_lone_attempt(work.runs, work.run_id, number if work.is_alone else 0))
        if joined := trial if trial is not work and trial and trial.is_alone else None:
            writes.append(note_lone_attempt(joined.runs, joined.run_id, 0))
        process.at_work.add(work)
    for write in writes:
        await completed(write)
    if joined:
        joined.is_alone = False
