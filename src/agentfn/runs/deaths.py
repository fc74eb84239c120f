"""Tells a run that kills its process from those that only share the process with it."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from agentfn.errors import AgentError
from agentfn.runs.attempt import HandOver
from agentfn.runs.log import Runs
from agentfn.runs.orders import end_unattended
from agentfn.user_code import process_lock

MAX_WAIT_SECONDS = 30
"""How long a run waits for another's last chance, which may itself be waiting for this run."""

_on_trial: dict[int, asyncio.AbstractEventLoop] = {}
"""By process id, the event loop of the one run that is having its last chance."""


@asynccontextmanager
async def minding_deaths(
    runs: Runs, run_id: str, wakes: int, allowed: int, must_leave: Callable[[], bool]
) -> AsyncIterator[int]:
    """Wraps an attempt, and gives the number of earlier ones that have died with their process.

    After `allowed` deaths a run has a last chance. Such runs take turns in a process, so that one more
    death falls on only one of them, and ends it.
    """
    allowed, has_turn = max(allowed, 1), False  # a first death may be any run's doing
    deadline = time.monotonic() + MAX_WAIT_SECONDS
    while (state := await runs.state(run_id)).is_running and state.wakes == wakes:
        if state.open_attempts < allowed:
            break
        if state.abort_reason is not None:
            await end_unattended(runs, run_id, state, None)
        elif state.open_attempts > allowed:
            error = AgentError(f"{state.open_attempts} processes have died while they ran the run {run_id!r}")
            await end_unattended(runs, run_id, state, error)
        elif (has_turn := _take_turn()) or time.monotonic() > deadline:
            break
        elif must_leave():
            raise HandOver
        else:
            await asyncio.sleep(0.1)
    try:
        yield state.open_attempts
    finally:
        if has_turn:
            _on_trial.pop(os.getpid(), None)


def _take_turn() -> bool:
    with process_lock("last chances"):
        if (loop := _on_trial.get(os.getpid())) and not loop.is_closed():
            return False
        _on_trial[os.getpid()] = asyncio.get_running_loop()
        return True
