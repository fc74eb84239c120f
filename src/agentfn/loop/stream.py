"""The consumer's side of a turn: an async generator over the turn's task."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from agentfn.events.base import ReActEvent
from agentfn.events.outcome import Outcome
from agentfn.events.outputs import Outputs, event_output, result_of
from agentfn.loop.call_context import TurnCallContext
from agentfn.loop.detours.pausing import Waiting
from agentfn.loop.plugin import Plugin
from agentfn.loop.react import run_turn
from agentfn.loop.spec import Spec
from agentfn.loop.strays import note_served
from agentfn.loop.turn import Nesting, Turn, nesting
from agentfn.tools.call_context import running_call

S = TypeVar("S", bound=Spec)

standing_plugins: list[Callable[[], Plugin]] = []
"""Each makes a plugin for every turn in the process."""


async def stream_turn(
    spec: S, plugins_for: Callable[[S], list[Plugin]], respond: Callable[[Outcome, Callable[[], Any]], Any]
) -> Outputs:
    """Run a turn: every event, then a response with what `respond` makes of the outcome and the history."""
    within = shown = nesting.get()
    if within is None and isinstance(caller := running_call.get(), TurnCallContext):
        within = caller.nesting(is_shown=False)
    if within is not None:
        spec = spec.child(within.parent, within.outer.marker.conversation_id)
        if spec.call.is_tool and within.origin["tool_call_id"] in within.outer.transcript.nested:
            spec = spec.with_call(start=None, history=None)
    if (redactor := spec.redactor) is not None:
        spec = spec.redacted(redactor)
    turn = Turn(spec, [*plugins_for(spec), *[make() for make in standing_plugins]], within)
    if (mailbox := spec.call.mailbox) is not None:
        mailbox.open()
        turn.mailbox = mailbox
    channel, signal, transcript = turn.channel, turn.signal, turn.transcript
    events = channel.events
    first_reader = turn.reader = asyncio.current_task()
    loop = turn.loop
    task = loop.create_task(run_turn(turn), name=f"agentfn {spec.name}")
    task.add_done_callback(lambda _: channel.wake_reader())
    if spec.call.is_served:
        note_served(task)
    if shown is not None:
        shown.outer.inner[turn] = loop.create_future()
    if spec.options["abort_signal"] is not None:
        signal._listen(turn.stop)
    if spec.options["limits"]:
        turn.start_timer()

    def leave_with(reader: asyncio.Task[Any]) -> None:
        # A cancellation that lands in the consumer's own code never reaches this generator.
        if reader.cancelled() and reader is turn.reader:
            turn.stop()
            channel.close()

    if first_reader is not None:
        first_reader.add_done_callback(leave_with)
    delivered, event = 0, None
    in_forks: dict[str, int] = {}
    try:
        while True:
            if signal.is_aborted:
                turn.stop()
            if events:
                event = events.popleft()
                delivered += 1
                origin = event.origin = replace(event.origin, event_seq=delivered)
                if origin.fork_id is not None:
                    in_forks[origin.fork_id] = in_forks.get(origin.fork_id, 0) + 1
                    event.origin = replace(origin, fork_seq=in_forks[origin.fork_id])
                yield event_output(event, transcript.snapshot)
            elif task.done():
                event = None
                break
            else:
                turn.reader = asyncio.current_task(loop)
                await channel.more()
    finally:
        if spec.options["abort_signal"] is not None:
            signal._forget(turn.stop)
        if first_reader is not None:
            first_reader.remove_done_callback(leave_with)
        if turn.timer is not None:
            turn.timer.cancel()
        try:
            if not task.done():
                await _leave(turn, task)
        finally:
            if shown is not None:
                _hand_over(turn, shown, event)
    task.result()
    if turn.outcome.error is not None:
        raise turn.outcome.error
    if (
        within
        and within.by_hook
        and turn.outer
        and turn.outcome.stop
        and (limit := turn.outer.budget.spent())
    ):
        # The hook must not take an unfinished answer for a verdict, so its own turn ends on the limit too.
        turn.outer.loop.call_soon_threadsafe(turn.outer.stop, limit)
        await asyncio.sleep(0)
    if spec.call.is_tool and turn.outcome.pending:
        raise Waiting
    history = transcript.new_snapshot()  # not the copy that the events hold
    yield result_of(respond(turn.outcome, history.get), history, turn.outcome)


async def _leave(turn: Turn, task: asyncio.Task[None]) -> None:
    """Stop a turn whose consumer has gone, and see its cleanup through even if cancelled again."""
    turn.stop()
    turn.channel.close()
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled is not None:
        raise cancelled


def _hand_over(turn: Turn, within: Nesting, last_given: ReActEvent | None) -> None:
    """Give the outer stream the rest of a turn that it has begun to show, so that each start has its end."""
    outer = within.outer
    if within.relayed is not None and not outer.channel.ended:
        on_its_way = [] if last_given is None or last_given is within.relayed else [last_given]
        for event in (*on_its_way, *turn.channel.events):
            outer.pass_on(event)
    outer.inner.pop(turn).set_result(None)
