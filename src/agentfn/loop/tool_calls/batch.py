"""One reply's tool calls, run side by side."""

import asyncio
import time

from agentfn.events.types import ToolCallsBatchEndEvent, ToolCallsBatchStartEvent, batch_totals
from agentfn.loop.detours.children import wait_for_children
from agentfn.loop.detours.pausing import prepare_pause, save_memo
from agentfn.loop.tool_calls.call import PAST_LIMIT, Queues, RunningCall
from agentfn.loop.turn import Turn
from agentfn.user_code import cancel_and_wait


async def run_batch(turn: Turn, refusals: dict[str, str]) -> None:
    """Run the calls, or answer one with its refusal. Waiting calls keep the batch open."""
    transcript, limit = turn.transcript, turn.spec.options["max_tool_calls"]
    owner = asyncio.current_task()
    assert owner is not None
    cancels_before, over = owner.cancelling(), False

    def halted() -> bool:
        """Tells a cancellation from outside, as at the loop's shutdown, from one that a tool has raised."""
        return over or turn.stopping or owner.cancelling() > cancels_before

    queues: Queues = {}
    calls = []
    for position, asked in enumerate(transcript.batch):
        if asked["id"] in transcript.results:
            continue
        refusal = refusals.get(asked["id"]) or transcript.faults.get(asked["id"])
        if is_over := (limit is not None and transcript.calls_made + position >= limit):
            refusal = f"{PAST_LIMIT.format(limit)} Answer with what you have."
        calls.append(RunningCall(turn, asked, halted, queues, refusal, counts=not is_over))
    turn.emit(ToolCallsBatchStartEvent(tool_calls=[c.as_tool_call() for c in calls], batch_size=len(calls)))
    await turn.gate()
    began = time.perf_counter()
    tasks, pauses = [turn.loop.create_task(call.run()) for call in calls], False
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        if transcript.batch and all(call.waits or call.ended for call in calls):
            await prepare_pause(turn)
            for call in calls:
                if call.waits:
                    save_memo(turn, call.context, call.about()["arguments"])
            pauses = True
            return
    finally:
        over = True
        if not pauses:
            await cancel_and_wait(tasks)
            if turn.inner and turn.stopping:
                await wait_for_children(turn)
            for call in calls:
                call.give_up()
    for task in tasks:
        if task.done() and not task.cancelled():
            task.result()  # a tool's failure is a result, so this is the store's or a BaseException
    if turn.stopping:
        await turn.gate()
    results = [call.ended for call in calls if call.ended is not None]
    turn.emit(
        ToolCallsBatchEndEvent(**batch_totals(results), total_execution_time=time.perf_counter() - began)
    )
