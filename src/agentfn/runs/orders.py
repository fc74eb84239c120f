"""What any process can do to a run, whether or not an attempt is at work on it."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from agentfn.errors import ConfigError, KeyBusyError
from agentfn.events.outcome import Stop
from agentfn.pending import check_verdict
from agentfn.runs.driver import Driver
from agentfn.runs.journal import Journal
from agentfn.runs.log import Admit, RunLost, Runs, TooEarly
from agentfn.runs.questions import Questions
from agentfn.runs.state import State

APPROVER_SECONDS = 5
"""How long an answer waits to see whether the agent's own approver leaves its call to a client."""
KEY_SECONDS = 10
"""How long it waits for a turn on its paused run's key, which soon fails or answers the calls itself."""


async def end_unattended(runs: Runs, run_id: str, state: State, error: BaseException | None) -> None:
    """End a run that no attempt has. Nothing happens if somebody has written to it since `state`."""
    request, journal = await runs.request(run_id), await Journal.open(runs, run_id, state)
    with suppress(RunLost):
        await journal.end(request, error, Stop(reason=state.abort_reason or ""))


async def abort_run(runs: Runs, run_id: str, reason: str) -> None:
    await runs.abort(run_id, reason)
    state = await runs.state(run_id)
    if not state.finished and (state.pending or not state.holder):  # no attempt is there to end it
        await end_unattended(runs, run_id, state, None)


async def answer_run(
    runs: Runs,
    driver: Driver,
    run_id: str,
    stored: dict[str, Any],
    questions: Questions | None = None,
    admit: Admit | None = None,
) -> list[str]:
    """Store answers, have the run go on, and give the ids that it has taken."""
    began = time.monotonic()
    while True:
        waited = time.monotonic() - began
        try:
            taken, is_woken = await runs.answer(run_id, stored, questions, admit, waited < APPROVER_SECONDS)
            break
        except (TooEarly, KeyBusyError):
            if waited > KEY_SECONDS:
                raise
            await asyncio.sleep(min(0.01 + waited / 4, 0.2))
    if (state := await runs.state(run_id)).is_running:
        await driver.launch(run_id, state, is_woken)
    return taken


async def abort_superseded(runs: Runs, *, agent: str = "", key: str = "") -> None:
    """End the paused runs, of an agent or on a key, whose turns have been ended or deleted outside them."""
    for run_id in await runs.paused_on_used_keys(agent, key):
        if await runs.open_turn(run_id) is None and (await runs.state(run_id)).pending:
            await abort_run(runs, run_id, "its conversation has gone on without it, or has been deleted")


async def prune(runs: Runs, agents: list[str], keep_seconds: float) -> None:
    await runs.prune(agents, keep_seconds)
    for agent in agents:
        await abort_superseded(runs, agent=agent)


def seconds_between_prunes(keep_seconds: float) -> float:
    return min(keep_seconds / 2, 600)


async def checked_questions(runs: Runs, run_id: str, state: State, answers: dict[str, Any]) -> Questions:
    """The run's questions so far. Raises unless it has asked for each answer, now or earlier."""
    questions = Questions()
    while questions.seq < state.last_seq:
        questions.read(await runs.records(run_id, questions.seq))
    kinds = questions.kinds
    if answers.keys() - kinds.keys():  # an external call is in no event until the rest of its batch is done
        transcript = await runs.open_turn(run_id)
        kinds |= {call.id: call.kind for call in (transcript.waits() if transcript else ())}
    for call_id, answer in answers.items():
        if call_id not in kinds:
            raise ConfigError(f"no call of the run {run_id!r} has the id {call_id!r:.80}")
        if kinds[call_id] == "approval":
            check_verdict(call_id, answer)
    return questions
