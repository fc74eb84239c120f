"""A turn inside another: a nested agent, a fork, or an agent that is merely awaited."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from agentfn.errors import ToolError, paused
from agentfn.events.base import ReActEvent
from agentfn.loop.call_context import Nesting, TurnCallContext, nesting
from agentfn.loop.controls.limits import Budget
from agentfn.loop.detours.awaiting import watch_if_awaited
from agentfn.loop.detours.metering import tokens_in
from agentfn.loop.plugin import Plugin
from agentfn.loop.spec import Spec
from agentfn.loop.turn import Turn
from agentfn.messages.steps import Nested, Step, ToolStarted, ToolWaiting
from agentfn.tools.call_context import running_call
from agentfn.user_code import CLEANUP_GRACE


def nested(spec: Spec) -> tuple[Spec, Nesting | None]:
    """If a turn that begins here is a child, its spec as that, and what it runs in."""
    within, caller = nesting.get(), running_call.get()
    if within is None and isinstance(caller, TurnCallContext):
        within = caller.nesting(is_shown=False)
    elif within is None and caller is not None:
        spec = caller.adopt(spec)
    if within is not None:
        spec = spec.child(within.parent, within.outer.marker.conversation_id)
        if spec.call.is_tool and within.origin["tool_call_id"] in within.outer.transcript.nested:
            spec = spec.with_call(start=None, history=None)
    return spec, within


def link(turn: Turn, within: Nesting) -> None:
    spec, outer, pausing = turn.spec, within.outer, turn.pausing
    turn.scope, turn.cell, turn.outer_call_id = outer.scope, within.cell, within.origin["tool_call_id"]
    # A task that a tool has left behind may outlive its turn, whose budget and abort are then over.
    if within.is_shown or not outer.channel.ended:
        turn.outer, turn.budget = outer, Budget(spec.options["limits"], outer.budget)
        pausing.answers = outer.pausing.answers if spec.call.is_tool else spec.answers
    if within.is_shown:
        pausing.is_possible = spec.call.is_tool and outer.pausing.is_possible and turn.cell is None
        own = {"agent_call_id": turn.origin.agent_call_id, "parent_agent_call_id": outer.origin.agent_call_id}
        turn.trace_id, turn.origin = outer.trace_id, replace(outer.origin, **own | within.origin)
        outer.inner[turn] = turn.loop.create_future()
    elif spec.options["approve"] is None:  # the person who would answer would never be asked
        pausing.is_possible &= not (spec.approvers or spec.call.asks_user)
    watch_if_awaited(turn, within)


async def count_reply(turn: Turn) -> None:
    """Estimate the tokens of a reply without usage, and have the turns around this one store the total."""
    if turn.reply and turn.reply.usage is None:
        turn.budget.count_unreported(lambda: tokens_in(turn.transcript.settled, turn.prompt.render()))
    # A crash would lose a child's own steps, so each parent's call notes the spending again.
    while (outer := turn.outer) and outer.loop is turn.loop:
        running = outer.transcript.started.keys() - outer.transcript.results.keys()
        if outer.memory_key and turn.outer_call_id in running:
            await outer.record(ToolStarted(turn.outer_call_id, is_repeatable=True))
        turn = outer


async def wait_for_children(turn: Turn) -> None:
    """Let stopped forks and nested agents send their last events. Each may spend a grace on its own tools."""
    if stopped := [handed_over for child, handed_over in turn.inner.items() if child.stopped]:
        await asyncio.wait(stopped, timeout=CLEANUP_GRACE)


def hand_over(turn: Turn, within: Nesting, last_given: ReActEvent | None) -> None:
    """Give the outer stream the rest of a turn that it has begun to show, so that each start has its end."""
    outer = within.outer
    if within.relayed is not None and not outer.channel.ended:
        on_its_way = [] if last_given is None or last_given is within.relayed else [last_given]
        for event in (*on_its_way, *turn.channel.events):
            outer.pass_on(event)
    outer.inner.pop(turn).set_result(None)


async def stop_hooks_turn(turn: Turn) -> None:
    """A hook must not take an unfinished answer for a verdict, so a spent limit ends its own turn too."""
    stop = turn.outcome.stop
    if turn.outer and stop and (limit := stop if stop.quota_renews else turn.outer.budget.spent()):
        turn.outer.loop.call_soon_threadsafe(turn.outer.stop, limit)
        await asyncio.sleep(0)


class KeptWithParent(Plugin):
    """From a nested turn's first wait on, its parent records its steps, so that it can go on anywhere."""

    def __init__(self, turn: Turn, record: Callable[[Step], Awaitable[None]], call_id: str) -> None:
        self._transcript, self._record, self._call_id = turn.transcript, record, call_id
        self.is_kept = False

    async def record(self, step: Step) -> None:
        if self.is_kept:
            await self._record(Nested(self._call_id, [step]))
        elif isinstance(step, ToolWaiting | Nested):
            await self.keep()

    async def keep(self) -> None:
        self.is_kept = True
        await self._record(Nested(self._call_id, self._transcript.as_steps()))


async def join_parent(turn: Turn) -> None:
    """Link a nested agent's turn to its parent's. If it has waited before, it goes on from the kept steps."""
    outer, call_id = turn.outer, turn.origin.tool_call_id
    assert outer is not None and call_id is not None
    own, keeper = turn.transcript, KeptWithParent(turn, outer.record, call_id)
    kept = None if turn.start else outer.transcript.nested.get(call_id)
    # A hook may run one call twice at once, but there is only one place for its steps and its answers.
    if next(t for t in outer.inner if t.spec.call.is_tool and t.origin.tool_call_id == call_id) is not turn:
        turn.pausing.is_possible = False
        if turn.start is None:
            raise ToolError(f"{turn.spec.name} is going on from a pause, and cannot do so twice at once.")
        return
    if kept is not None:
        if own.pending:
            raise paused(turn.memory_key, own.pending)
        if turn.memory_key is None or (own.batch, own.history()) == (kept.batch, kept.history()):
            own.apply(*kept.as_steps())
            keeper.is_kept = True
        else:  # other turns have used its memory key meanwhile, so this turn's messages are added again
            for step in kept.as_steps(only_last_turn=True):
                await turn.record(step)
            await keeper.keep()
    turn.plugins.insert(0, keeper)
