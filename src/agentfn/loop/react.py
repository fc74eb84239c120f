"""The loop. It reads as the order of the events."""

import asyncio
import time

from agentfn.errors import AgentError
from agentfn.events.types import (
    ReactEndEvent,
    ReactIterationEndEvent,
    ReactIterationStartEvent,
    ReactStartEvent,
)
from agentfn.loop.batch import run_batch
from agentfn.loop.model_call import call_model
from agentfn.loop.request import shown_tools
from agentfn.loop.turn import Turn
from agentfn.messages.content import text_of
from agentfn.messages.deferred import Deferred
from agentfn.messages.history import copy_messages
from agentfn.messages.steps import Extended, Replied, TurnEnded


async def run_turn(turn: Turn) -> None:
    """The turn's task. However the work ends, the end is recorded and `ReactEndEvent` is sent."""
    how, loop = None, asyncio.get_running_loop()
    try:
        turn.interruptible = asyncio.current_task()
        if turn.stopped:  # before this task's first step, when there was nothing to cancel
            loop.call_soon(lambda: turn.interruptible and turn.interruptible.cancel())
        await _begin(turn)
        await _iterate(turn)
        how = "completed"
    except asyncio.CancelledError:
        # A turn whose consumer has left is not ended, so that it can be resumed.
        how = "aborted" if turn.signal.is_aborted or turn.limit else None
        turn.extra["aborted"] = True
        if turn.limit:
            turn.extra["limit"] = turn.limit
        if turn.signal.reason:
            turn.extra["abort_reason"] = turn.signal.reason
    except BaseException as error:
        if not loop.is_running():  # the task is being discarded with its loop, and can await nothing
            raise
        how, turn.error = "error", error
    turn.interruptible = None
    if turn.outer is not None:
        turn.outer.inner.discard(turn)
    await _end(turn, how)
    if isinstance(turn.error, KeyboardInterrupt | SystemExit):  # even if the consumer has left
        raise turn.error


async def _begin(turn: Turn) -> None:
    start = turn.start
    try:
        for plugin in turn.plugins:
            await plugin.open(turn)
        if turn.start is not None:
            step, turn.start = turn.start, None
            await turn.record(step)
    finally:
        if turn.start is not None:  # stopped before memory was open; the caller still gets the message back
            turn.transcript.apply(turn.start)
        start, toolkit = start or turn.transcript.turn, turn.settings.toolkit
        turn.emit(
            ReactStartEvent(
                user_task_prompt=text_of(start.message["content"]) if start else "",
                initial_messages=turn.transcript.snapshot,
                available_tools=Deferred(shown_tools, toolkit.definitions, toolkit.provider_tools),
            )
        )


async def _iterate(turn: Turn) -> None:
    transcript = turn.transcript
    while transcript.unfinished:
        if not transcript.batch and (limit := turn.budget.spent()):
            turn.stop(limit)
        if turn.stopping:
            await turn.gate()
        turn.iteration += 1
        began, calls_before = time.perf_counter(), turn.tool_calls
        turn.emit(ReactIterationStartEvent(current_messages=transcript.snapshot))
        if not transcript.batch:  # a resumed turn may have had its reply already
            await call_model(turn)
        if transcript.batch:
            await run_batch(turn)
        elif turn.reply is not None and transcript.answer is not None:
            for plugin in turn.plugins:
                if complaint := plugin.review(turn.reply):
                    await turn.record(Extended([{"role": "user", "content": complaint}]))
        turn.emit(
            ReactIterationEndEvent(
                messages=transcript.snapshot,
                iteration_time=time.perf_counter() - began,
                tool_calls_count=turn.tool_calls - calls_before,
            )
        )
    await turn.gate()


async def _end(turn: Turn, how: str | None) -> None:
    delivered = turn.text.read(turn.text.length) if turn.text is not None and how == "aborted" else ""
    try:
        try:
            for plugin in turn.plugins:
                await plugin.finish()
            if delivered:
                await turn.record(Replied({"role": "assistant", "content": delivered}))
            if how is not None and turn.transcript.settled and turn.transcript.ended in (None, "error"):
                await turn.record(TurnEnded(how))
        finally:
            for plugin in turn.plugins:
                await plugin.close()
    except Exception as error:
        turn.error = turn.error or error
    if turn.error is not None:
        turn.extra |= {"error": str(turn.error), "error_type": type(turn.error).__name__}
        if isinstance(turn.error, AgentError):
            turn.error.messages = copy_messages(turn.transcript.history())
    answer = turn.transcript.answer
    turn.final_text = answer if answer is not None else str(turn.reply or "") if how == "aborted" else ""
    turn.emit(
        ReactEndEvent(
            final_response=turn.final_text,
            final_messages=turn.transcript.snapshot,
            total_iterations=turn.iteration,
            total_execution_time=time.perf_counter() - turn.began,
            total_tool_calls=turn.tool_calls,
            total_llm_calls=turn.model_calls,
            total_token_usage=turn.budget.usage,
            extra=turn.extra,
        )
    )
