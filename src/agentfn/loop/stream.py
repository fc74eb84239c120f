"""The consumer's side of a turn: an async generator over the turn's task."""

import asyncio
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from agentfn.events.outcome import Outcome
from agentfn.events.outputs import EventYield, Outputs, result_of
from agentfn.loop.call_context import note_users_turn
from agentfn.loop.detours.children import hand_over, link, nested, stop_hooks_turn
from agentfn.loop.detours.guardrails import redacted
from agentfn.loop.detours.pausing import Waiting, continue_run
from agentfn.loop.plugin import Plugin
from agentfn.loop.react import run_turn
from agentfn.loop.spec import Spec
from agentfn.loop.turn import Turn

standing_plugins: list[Callable[[], Plugin]] = []
"""Each makes a plugin for every turn in the process."""


async def stream_turn(
    spec: Spec, plugins_for: Callable[[Any], list[Plugin]], respond: Callable[[Outcome], Any]
) -> Outputs:
    """Run a turn: every event, then a response with what `respond` makes of the outcome."""
    spec, within = nested(spec)
    spec = redacted(spec.metered())
    turn = Turn(spec, [*plugins_for(spec), *[make() for make in standing_plugins]])
    if spec.call.mailbox is not None:
        spec.call.mailbox.open()
    if within is not None:
        link(turn, within)
    if spec.call.earlier is not None:
        continue_run(turn, spec.call.earlier)
    channel, signal, transcript = turn.channel, turn.signal, turn.transcript
    events = channel.events
    first_reader = channel.consumer = asyncio.current_task()
    task = turn.loop.create_task(run_turn(turn), name=f"agentfn {spec.name}")
    task.add_done_callback(lambda _: channel.wake_reader())
    if spec.has_user:
        note_users_turn(task)
    if spec.options["abort_signal"] is not None:
        signal._listen(turn.stop)
    turn.budget.watch_clock(turn.stop)

    def leave_with(reader: asyncio.Task[Any]) -> None:
        # A cancellation that lands in the consumer's own code never reaches this generator.
        if reader.cancelled() and reader is channel.consumer:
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
                yield EventYield(event, event.origin, transcript.snapshot)
            elif task.done():
                event = None
                break
            else:
                await channel.more()
    finally:
        if spec.options["abort_signal"] is not None:
            signal._stop_listening(turn.stop)
        if first_reader is not None:
            first_reader.remove_done_callback(leave_with)
        turn.budget.watch_clock(None)
        try:
            if not task.done():
                await _leave(turn, task)
        finally:
            if within and within.is_shown:
                hand_over(turn, within, event)
            turn.plugins = []  # they refer back to the turn, whose files would wait for a full collection
    task.result()
    if turn.outcome.error is not None:
        raise turn.outcome.error
    if within and within.by_hook:
        await stop_hooks_turn(turn)
    if spec.call.is_tool and turn.outcome.pending:
        raise Waiting
    turn.outcome.history = transcript.new_snapshot()  # not the copy that the events hold
    yield result_of(respond(turn.outcome), turn.outcome)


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
