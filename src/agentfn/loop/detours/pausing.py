"""Calls that wait for an answer, and the turns, nested ones too, that pause for them."""

import time
from collections.abc import Awaitable, Callable

from msgspec.structs import asdict

from agentfn.errors import ConfigError, ToolError, paused
from agentfn.loop.plugin import Plugin
from agentfn.loop.turn import Turn
from agentfn.messages.steps import Nested, Paused, Step, ToolWaiting
from agentfn.pending import PendingCall


class Waiting(BaseException):
    """Raised by a call that must wait. It is no `Exception`, so that a hook which retries lets it through.

    Args:
        call: None if the call waits for others: those of its nested agent, or those ahead of it.
    """

    def __init__(self, call: PendingCall | None = None) -> None:
        super().__init__()
        self.call = call


def needs_memory(agent_name: str) -> ConfigError:
    return ConfigError(
        f"{agent_name} has nowhere to keep a paused turn. Pausing needs an @llm_chat agent that has memory, "
        "as with self_reference_key=..., or that runs in a BackgroundAgent."
    )


def still_waits(turn: Turn, call_id: str) -> bool:
    """Whether this call of a resumed turn is still without the answer that it waits for."""
    transcript = turn.transcript
    if (inner := transcript.nested.get(call_id)) is not None:
        waits = inner.waits() if inner.ended == "paused" else []
    else:
        waits = [transcript.waiting[call_id].call] if call_id in transcript.waiting else []
    return bool(waits) and not any(each.id in turn.answers for each in waits)


def pause_step(turn: Turn) -> Paused:
    pause = Paused(**asdict(turn.budget.so_far(turn.seconds)), memos=turn.memos)
    for plugin in turn.plugins:
        plugin.save(pause)
    return pause


def go_on(turn: Turn) -> None:
    """Give a resumed turn its answers, and what it had spent before its pause or its crash."""
    if not turn.spec.call.is_tool:
        turn.answers = {**turn.spec.answers, **turn.transcript.verdicts}
    spent = turn.transcript.spent  # None if the answers have come with a new message, whose budget is new
    pause = turn.transcript.pause
    turn.had_paused = turn.transcript.ended == "paused" and not (pause and pause.had_forks)
    if pause is not None:
        turn.forks = len(pause.forks)
        for plugin in turn.plugins:
            plugin.restore(pause)
    if spent is not None:
        if spent.model_calls >= turn.budget.model_calls:  # a stored run's events may know of more
            turn.budget.carry_over(spent.model_calls, spent.usage, spent.cost)
        turn.budget.estimated = spent.estimated
        turn.began = min(turn.began, time.perf_counter() - spent.seconds)
        turn.start_timer()


class KeptWithParent(Plugin):
    """From a nested turn's first wait on, its parent records its steps, so that it can go on anywhere."""

    def __init__(self, turn: Turn, record: Callable[[Step], Awaitable[None]], call_id: str) -> None:
        self._transcript, self._record, self._call_id = turn.transcript, record, call_id
        self._is_kept = False

    async def record(self, step: Step) -> None:
        if self._is_kept:
            await self._record(Nested(self._call_id, [step]))
        elif isinstance(step, ToolWaiting | Nested):
            await self.keep()

    async def keep(self, is_up_to_date: bool = False) -> None:
        self._is_kept = True
        if not is_up_to_date:
            await self._record(Nested(self._call_id, self._transcript.as_steps()))


async def join_parent(turn: Turn) -> None:
    """Link a nested agent's turn to its parent's. If it has waited before, it goes on from the kept steps."""
    outer, call_id = turn.outer, turn.origin.tool_call_id
    assert outer is not None and call_id is not None
    own, keeper = turn.transcript, KeptWithParent(turn, outer.record, call_id)
    kept = None if turn.start else outer.transcript.nested.get(call_id)
    # A hook may run one call twice at once, but there is only one place for its steps and its answers.
    if next(t for t in outer.inner if t.spec.call.is_tool and t.origin.tool_call_id == call_id) is not turn:
        turn.can_pause = False
        if turn.start is None:
            raise ToolError(f"{turn.spec.name} is going on from a pause, and cannot do so twice at once.")
        return
    if kept is not None:
        if own.pending:
            raise paused(turn.memory_key, own.pending)
        is_as_left = turn.memory_key is None or (own.batch, own.history()) == (kept.batch, kept.history())
        if is_as_left:
            own.apply(*kept.as_steps())
        else:  # other turns have used its memory key meanwhile, so this turn's messages are added again
            for step in kept.as_steps(only_last_turn=True):
                await turn.record(step)
        await keeper.keep(is_up_to_date=is_as_left)
    turn.plugins.insert(0, keeper)
