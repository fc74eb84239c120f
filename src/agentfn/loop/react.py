"""The loop. It reads as the order of the events."""

import asyncio
import time
from functools import partial

from msgspec.structs import replace

from agentfn.errors import AgentError
from agentfn.events.outcome import Stop
from agentfn.events.types import (
    ReactEndEvent,
    ReactIterationEndEvent,
    ReactIterationStartEvent,
    ReactStartEvent,
    Verdict,
)
from agentfn.loop.call_context import HookCallContext, hook_context, nesting
from agentfn.loop.controls.hooks import having
from agentfn.loop.detours.children import count_reply, join_parent, wait_for_children
from agentfn.loop.detours.guardrails import admitted, redact_transcript, review
from agentfn.loop.detours.handoffs import Handoffs, Transfer
from agentfn.loop.detours.pausing import go_on, needs_memory, record_pause
from agentfn.loop.detours.steering import Steering
from agentfn.loop.model_calls.call import ModelCalls
from agentfn.loop.model_calls.prepare import shown_tools
from agentfn.loop.tool_calls.call import run_batch
from agentfn.loop.turn import Turn
from agentfn.messages.content import text_of
from agentfn.messages.deferred import defer
from agentfn.messages.history import copy_messages
from agentfn.messages.steps import Replied, TurnEnded
from agentfn.messages.wire import copy_usage
from agentfn.pending import LATER
from agentfn.tools.call_context import running_call


async def run_turn(turn: Turn) -> None:
    """The turn's task. However the work ends, the end is recorded and `ReactEndEvent` is sent."""
    how, outcome, loop = None, turn.outcome, asyncio.get_running_loop()
    steering = Steering(turn, mailbox) if (mailbox := turn.spec.call.mailbox) else None
    handoffs = Handoffs(turn, turn.spec)
    nesting.set(None)  # it was meant for this turn, and not for those that its tools start
    try:
        turn.interruptible = asyncio.current_task()
        if turn.stopped:  # `stop` came before this task began, when there was nothing to cancel
            loop.call_soon(lambda: turn.interruptible and turn.interruptible.cancel())
        await _begin(turn)
        await _iterate(turn, steering, handoffs)
        how = "paused" if turn.transcript.waiting or turn.transcript.nested else "completed"
        if turn.transcript.ended == "aborted":  # a resumed turn that had been stopped for good
            outcome.stop = Stop()
    except asyncio.CancelledError:
        # A turn whose consumer has left is not ended, so that it can be resumed.
        how, outcome.stop = "aborted" if turn.cause else None, turn.cause or Stop()
    except BaseException as error:
        if not loop.is_running():  # the task is being discarded with its loop, and can await nothing
            raise
        how, outcome.error = "error", error
    turn.interruptible = None
    await _end(turn, how, steering)
    if isinstance(outcome.error, KeyboardInterrupt | SystemExit):  # even if the consumer has left
        raise outcome.error


async def _begin(turn: Turn) -> None:
    """Open the plugins, record the message and equip the turn. `ReactStartEvent` is sent in any case."""
    spec, transcript, began = turn.spec, turn.transcript, time.perf_counter()
    hooks = [each for each in having("on_message", spec.hooks) if each not in spec.call.screened_by]
    # A turn that ends before its hooks have passed the message must neither keep nor show it.
    unrecorded = shown = None if hooks else spec.call.start
    try:
        for plugin in turn.plugins:
            await plugin.enter(turn)
        running_call.set(HookCallContext(turn))
        will_pause = spec.options["approve"] is LATER and turn.outer is None
        if turn.memory_key is None and (spec.answers or will_pause):
            raise needs_memory(spec.name)
        if hooks and spec.call.start:
            message = await admitted(turn, hooks, spec.call.start.message)
            unrecorded = shown = turn.start = replace(spec.call.start, message=message)
        for plugin in turn.plugins:
            await plugin.open(turn)
        unrecorded = None
        turn.marker.read_id()
        if spec.call.is_tool and turn.outer is not None:
            await join_parent(turn)
        if turn.start is not None:
            if turn.memory_key is not None and spec.call.history is None:
                await redact_transcript(turn)
            await turn.record(turn.start)
        else:
            shown = transcript.latest_turn
            go_on(turn)
        await _equip(turn)
    finally:
        if unrecorded and turn.start:  # memory never opened, but the caller still gets the message back
            transcript.apply(unrecorded)
        early, turn.channel.early = turn.channel.early or (), None
        turn.emit(
            ReactStartEvent(
                user_task_prompt=text_of(shown.message["content"]) if shown else "",
                initial_messages=transcript.snapshot,
                available_tools=defer(shown_tools, turn.toolkit.definitions, turn.toolkit.provider_tools),
                preparation_time=time.perf_counter() - began,
            )
        )
        for event in early:
            turn.pass_on(event)


async def _equip(turn: Turn) -> None:
    """Ask once for the tools and the prompt of the agent that has the turn."""
    spec, context = turn.spec, partial(hook_context, turn)
    toolkit = await spec.toolkit.offered(context)
    turn.toolkit = toolkit.plus(map(Transfer, spec.handoffs)) if spec.handoffs else toolkit
    if spec.call.client_tools:
        taken = {*spec.toolkit.by_name, *turn.toolkit.by_name}  # the spec's has the withheld tools too
        turn.toolkit = turn.toolkit.plus(tool for tool in spec.call.client_tools if tool.name not in taken)
    turn.prompt = await spec.prompt(turn.toolkit, context, turn.memory_key is not None)


async def _iterate(turn: Turn, steering: Steering | None, handoffs: Handoffs) -> None:
    transcript, model_calls = turn.transcript, ModelCalls(turn)
    if turn.start is None and transcript.answer is not None and transcript.ended != "aborted":
        await review(turn)  # a resumed turn may have its answer already
    is_redacted = turn.start is not None
    while transcript.unfinished or (steering and await steering.has_mail()):
        if not transcript.batch and (limit := turn.budget.spent()):
            turn.stop(limit)
        if turn.stopping:
            await turn.gate()
        turn.iteration += 1
        verdict: Verdict | None = None
        began, calls_before = time.perf_counter(), turn.tool_calls
        turn.emit(ReactIterationStartEvent(current_messages=transcript.snapshot))
        if not transcript.batch:  # a resumed turn may have had its reply already
            if not is_redacted:  # only now, since replacing the transcript would close an open batch
                await redact_transcript(turn)
                is_redacted = True
            if steering:
                await steering.take_mail()
            await model_calls.make()
            if turn.spec.options["limits"] or turn.outer:
                await count_reply(turn)
        if transcript.batch:
            await run_batch(turn, handoffs.before_batch())
            if transcript.batch:  # some of its calls wait for answers
                return
            if await handoffs.after_batch():
                await _equip(turn)
        elif transcript.answer is not None:
            verdict = await review(turn) if turn.plugins or turn.spec.hooks else "accepted"
        turn.emit(
            ReactIterationEndEvent(
                messages=transcript.snapshot,
                iteration_time=time.perf_counter() - began,
                tool_calls_count=turn.tool_calls - calls_before,
                answer=verdict,
            )
        )
    await turn.gate()


async def _end(turn: Turn, how: str | None, steering: Steering | None) -> None:
    outcome = turn.outcome
    try:
        try:
            await _record_end(turn, how, steering)
        finally:
            if steering:
                steering.mailbox.release()
            for plugin in turn.plugins:
                await plugin.close()
    except Exception as error:
        outcome.error, outcome.pending = outcome.error or error, []
    if isinstance(outcome.error, AgentError):
        outcome.error.messages = copy_messages(turn.transcript.history())
    outcome.agent_name, outcome.usage, outcome.cost = turn.spec.name, turn.budget.usage, turn.budget.cost
    turn.emit(
        ReactEndEvent(
            final_response=outcome.text,
            final_messages=turn.transcript.snapshot,
            total_iterations=turn.iteration,
            total_execution_time=turn.budget.seconds,
            total_tool_calls=turn.tool_calls,
            total_llm_calls=turn.model_calls,
            total_token_usage=copy_usage(outcome.usage),
            total_cost=outcome.cost,
            **outcome.ending(),
        )
    )
    turn.channel.ended = True


async def _record_end(turn: Turn, how: str | None, steering: Steering | None) -> None:
    outcome, transcript = turn.outcome, turn.transcript
    delivered = turn.text.getvalue()[: turn.text.tell()] if turn.text is not None and how == "aborted" else ""
    has_begun = bool(transcript.turn) or turn.spec.call.start is None  # or any answer is an earlier turn's
    for plugin in turn.plugins:
        await plugin.finish()
    if turn.inner:
        await wait_for_children(turn)
    if delivered:
        await turn.record(Replied({"role": "assistant", "content": delivered}))
    answer = transcript.answer if has_begun else None
    reviewers = having("review", turn.spec.hooks)
    if outcome.is_accepted or not reviewers:
        outcome.text = str(turn.reply or "") if answer is None and how == "aborted" else answer or ""
    if steering:
        await steering.take_last_mail(how)
    if how == "paused":
        await record_pause(turn)
    elif how is not None and transcript.settled and transcript.ended in (None, "error", "paused"):
        is_reviewed = bool(reviewers) or any(plugin.validates for plugin in turn.plugins)
        await turn.record(TurnEnded(how, is_reviewed and answer is not None and not outcome.is_accepted))
