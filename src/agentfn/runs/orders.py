"""What any process can do to a run, whether or not an attempt is at work on it."""

from contextlib import suppress
from typing import Any

from agentfn.errors import ConfigError
from agentfn.events.base import ReActEventType
from agentfn.pending import check_verdict
from agentfn.runs.answers import stored_answer
from agentfn.runs.driver import Driver
from agentfn.runs.journal import Journal
from agentfn.runs.log import Admit, RunLost, Runs
from agentfn.runs.records import event_in
from agentfn.runs.state import State


async def end_unattended(runs: Runs, run_id: str, state: State, error: BaseException | None) -> None:
    """End a run that no attempt has. Nothing happens if somebody has written to it since `state`."""
    request, journal = await runs.request(run_id), await Journal.open(runs, run_id, state)
    with suppress(RunLost):
        await journal.end(request, error, state.abort_reason)


async def abort_run(runs: Runs, run_id: str, reason: str) -> None:
    await runs.abort(run_id, reason)
    state = await runs.state(run_id)
    if not state.finished and (state.pending or not state.holder):  # no attempt is there to end it
        await end_unattended(runs, run_id, state, None)


async def answer_run(
    runs: Runs, driver: Driver, run_id: str, stored: dict[str, Any], admit: Admit | None = None
) -> None:
    is_woken = await runs.answer(run_id, stored, admit)
    if (state := await runs.state(run_id)).is_running:
        await driver.launch(run_id, state, is_woken)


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


async def for_storing(runs: Runs, run_id: str, state: State, answers: dict[str, Any]) -> dict[str, Any]:
    """The answers in their stored form. Raises unless the run has asked for each, now or earlier."""
    kinds = await _kinds_asked(runs, run_id, state)
    if answers.keys() - kinds.keys():  # an external call is in no event until the rest of its batch is done
        transcript = await runs.open_turn(run_id)
        kinds |= {call.id: call.kind for call in (transcript.waits() if transcript else ())}
    for call_id, answer in answers.items():
        if call_id not in kinds:
            raise ConfigError(f"no call of the run {run_id!r} has the id {call_id!r:.80}")
        if kinds[call_id] == "approval":
            check_verdict(call_id, answer)
    return {call_id: stored_answer(answer) for call_id, answer in answers.items()}


async def _kinds_asked(runs: Runs, run_id: str, state: State) -> dict[str, str]:
    kinds, seq = {}, 0
    while seq < state.last_seq:
        for event in map(event_in, await runs.records(run_id, seq)):
            seq += 1
            if event["event_type"] == ReActEventType.TOOL_APPROVAL_REQUEST:
                kinds[event["id"]] = "approval"
            kinds |= {call["id"]: call["kind"] for call in event["extra"].get("pending", ())}
    return kinds
