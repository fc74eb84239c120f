"""One reply's tool calls, run side by side."""

import asyncio
import time

from agentfn.events.types import ToolCallsBatchEndEvent, ToolCallsBatchStartEvent
from agentfn.loop.detours.pausing import needs_memory
from agentfn.loop.handoffs import Transfer
from agentfn.loop.spec import Spec
from agentfn.loop.tool_calls.call import Queues, RunningCall
from agentfn.loop.turn import Turn
from agentfn.user_code import CLEANUP_GRACE, cancel_and_wait


async def run_batch(turn: Turn) -> Spec | None:
    """Run the calls, and give the target of a hand-off, if any. Waiting calls keep the batch open."""
    transcript, limit = turn.transcript, turn.spec.options["max_tool_calls"]
    owner = asyncio.current_task()
    assert owner is not None
    cancels_before, over = owner.cancelling(), False

    def halted() -> bool:
        """Tells a cancellation from outside, as at the loop's shutdown, from one that a tool has raised."""
        return over or turn.stopping or owner.cancelling() > cancels_before

    queues: Queues = {}
    finished, transfers = transcript.results, _transfers(turn) if turn.spec.handoffs else {}
    calls = []
    for position, asked in enumerate(transcript.batch):
        if asked["id"] in finished:
            continue
        refusal = transcript.faults.get(asked["id"])
        if asked["id"] in transfers and asked["id"] != next(iter(transfers)):
            refusal = "only the first transfer in a reply counts; this one did not run."
        if is_over := (limit is not None and transcript.calls_made + position >= limit):
            refusal = (
                f"the limit of {limit} tool calls is reached; this one did not run. "
                "Answer with what you have."
            )
        calls.append(RunningCall(turn, asked, halted, queues, refusal, counts=not is_over))
    turn.emit(ToolCallsBatchStartEvent(tool_calls=[c.as_tool_call() for c in calls], batch_size=len(calls)))
    await turn.gate()
    began = time.perf_counter()
    loop, left = owner.get_loop(), len(calls)
    settled = loop.create_future()

    async def run(call: RunningCall) -> None:
        """Run one call and wake the batch, a round of the event loop sooner than `asyncio.wait`."""
        nonlocal left
        try:
            await call.run()
            left -= 1
        except asyncio.CancelledError:
            left -= 1
            raise
        except BaseException:
            left = 0
            raise
        finally:
            if left <= 0 and not settled.done():
                settled.set_result(None)

    tasks = [loop.create_task(run(call)) for call in calls]
    try:
        await settled
        if pauses := transcript.batch and all(call.waits or call.reported for call in calls):
            for plugin in turn.plugins:
                await plugin.before_pause()
            await turn.gate()
            if not (turn.spec.call.is_tool and turn.outer) and turn.memory_key is None:
                raise needs_memory(turn.spec.name)
            turn.memos = {call_id: memo for call in calls for call_id, memo in call.memo().items()}
            return None
    except BaseException:
        pauses = False
        raise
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
    results = [call.reported for call in calls if call.reported is not None]
    successes = sum(result["success"] for result in results)
    turn.emit(
        ToolCallsBatchEndEvent(
            tool_results=results,
            batch_size=len(calls),
            total_execution_time=time.perf_counter() - began,
            success_count=successes,
            error_count=len(calls) - successes,
        )
    )
    for call_id, transfer in transfers.items():
        if finished[call_id].handoff or finished[call_id].content == transfer.result:
            return transfer.target
    return None


def _transfers(turn: Turn) -> dict[str, Transfer]:
    """The batch's hand-off tools by call id, in call order."""
    transcript, by_name = turn.transcript, turn.toolkit.by_name
    tools = {call["id"]: by_name.get(str(call["function"].get("name"))) for call in transcript.batch}
    return {
        id: tool for id, tool in tools.items() if isinstance(tool, Transfer) and id not in transcript.faults
    }


async def wait_for_children(turn: Turn) -> None:
    """Let stopped forks and nested agents send their last events. Each may spend a grace on its own tools."""
    if stopped := [handed_over for child, handed_over in turn.inner.items() if child.stopped]:
        await asyncio.wait(stopped, timeout=CLEANUP_GRACE)
