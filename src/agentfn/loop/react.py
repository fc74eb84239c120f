"""The loop. It reads as the order of the events."""

import asyncio
import time

from agentfn.errors import AgentError
from agentfn.events.outcome import Stop
from agentfn.events.types import (
    HandoffEvent,
    ReactEndEvent,
    ReactIterationEndEvent,
    ReactIterationStartEvent,
    Verdict,
)
from agentfn.loop.beginning import begin, equip, redact_transcript
from agentfn.loop.call_context import hook_context
from agentfn.loop.controls.hooks import having, objection_to
from agentfn.loop.detours.pausing import pause_step
from agentfn.loop.detours.steering import has_mail, steer, take_last_mail
from agentfn.loop.handoffs import resumed_spec
from agentfn.loop.model_calls.call import call_model
from agentfn.loop.spec import Spec
from agentfn.loop.tool_calls.batch import run_batch, wait_for_children
from agentfn.loop.turn import Turn, nesting
from agentfn.messages.content import estimate_tokens, text_of
from agentfn.messages.history import NOTES_FIELD, calls_as_text, copy_messages
from agentfn.messages.steps import Extended, Replied, ToolStarted, TurnEnded
from agentfn.messages.wire import AssistantMessage, Choice, LLMResponse, copy_usage


async def run_turn(turn: Turn) -> None:
    """The turn's task. However the work ends, the end is recorded and `ReactEndEvent` is sent."""
    how, outcome, loop = None, turn.outcome, asyncio.get_running_loop()
    nesting.set(None)  # it was meant for this turn, and not for those that its tools start
    try:
        turn.interruptible = asyncio.current_task()
        if turn.stopped:  # `stop` came before this task began, when there was nothing to cancel
            loop.call_soon(lambda: turn.interruptible and turn.interruptible.cancel())
        await begin(turn)
        await _iterate(turn)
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
    await _end(turn, how)
    if isinstance(outcome.error, KeyboardInterrupt | SystemExit):  # even if the consumer has left
        raise outcome.error


async def _iterate(turn: Turn) -> None:
    transcript = turn.transcript
    if turn.start is None and transcript.answer is not None and transcript.ended != "aborted":
        await _review(turn)  # a resumed turn may have its answer already
    is_redacted = turn.start is not None
    while transcript.unfinished or (turn.mailbox and await has_mail(turn)):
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
            if turn.mailbox:
                await steer(turn)
            await call_model(turn)
            if turn.spec.options["limits"] or turn.outer:
                await _count_reply(turn)
        if transcript.batch:
            next_turn_waits = transcript.queued and transcript.latest_turn is not transcript.turn
            target = await run_batch(turn)
            if transcript.batch:  # some of its calls wait for answers
                return
            if next_turn_waits:
                await _begin_next(turn)
            elif target:
                await _hand_off(turn, target)
        elif transcript.answer is not None:
            verdict = await _review(turn) if turn.plugins or turn.spec.hooks else "accepted"
        turn.emit(
            ReactIterationEndEvent(
                messages=transcript.snapshot,
                iteration_time=time.perf_counter() - began,
                tool_calls_count=turn.tool_calls - calls_before,
                answer=verdict,
            )
        )
    await turn.gate()


async def _count_reply(turn: Turn) -> None:
    """Estimate the tokens of a reply without usage, and have the turns around this one store the total."""
    if turn.reply and turn.reply.usage is None:
        texts = (text_of(m.get("content")) + "".join(calls_as_text(m)) for m in turn.transcript.settled)
        turn.budget.count_unreported(lambda: estimate_tokens(turn.prompt.render() + "".join(texts)))
    # A crash would lose a child's own steps, so each parent's call notes the spending again.
    while (outer := turn.outer) and outer.loop is turn.loop:
        running = outer.transcript.started.keys() - outer.transcript.results.keys()
        if outer.memory_key and turn.outer_call_id in running:
            await outer.record(ToolStarted(turn.outer_call_id, is_repeatable=True))
        turn = outer


async def _hand_off(turn: Turn, target: Spec) -> None:
    turn.emit(HandoffEvent(from_agent=turn.spec.name, to_agent=target.name))
    turn.spec = turn.spec.handed_to(target)
    if having("redact", target.hooks):
        await redact_transcript(turn)
    await equip(turn)


async def _begin_next(turn: Turn) -> None:
    """Begin the turn of a message that came with a paused turn's answers, under the agent that was called."""
    if turn.spec.name != turn.called_as.name:
        turn.emit(HandoffEvent(from_agent=turn.spec.name, to_agent=turn.called_as.name))
    turn.spec = resumed_spec(turn.called_as, turn.transcript)
    await equip(turn)


async def _review(turn: Turn) -> Verdict:
    """Accept the final reply, or record what is wrong with it, which gives the turn more to do."""
    text = turn.outcome.value = turn.transcript.answer or ""
    if is_cut := turn.transcript.settled[-1].get(NOTES_FIELD, {}).get("cut"):
        turn.outcome.limit = "max_tokens"  # a resumed turn has only the message to tell it so
    reply = turn.reply or LLMResponse([Choice(AssistantMessage(content=text), "length" if is_cut else None)])
    complaint = next(filter(None, (plugin.review(reply) for plugin in turn.plugins)), None)
    hooks = having("review", turn.spec.hooks) if turn.transcript.ended != "completed" else []
    if hooks and complaint is None:
        complaint = await objection_to(hooks, hook_context(turn), turn.outcome.value)
        if complaint:
            turn.spend_retry(complaint, text)
    if complaint:
        turn.outcome.value = turn.outcome.reply = None
        complaint = redactor.text(complaint) if (redactor := turn.spec.redactor) else complaint
        await turn.record(Extended([{"role": "user", "content": complaint}]))
    turn.reviewed = not complaint
    return "rejected" if complaint else "accepted"


async def _end(turn: Turn, how: str | None) -> None:
    outcome, transcript = turn.outcome, turn.transcript
    delivered = turn.text.read(turn.text.length) if turn.text is not None and how == "aborted" else ""
    had_message = bool(transcript.turn) or turn.spec.call.start is None
    answer = None
    try:
        try:
            for plugin in turn.plugins:
                await plugin.finish()
            if turn.inner:
                await wait_for_children(turn)
            if delivered:
                await turn.record(Replied({"role": "assistant", "content": delivered}))
            if turn.mailbox:
                answer = transcript.answer
                await take_last_mail(turn, how)
            if how == "paused":
                await turn.record(pause_step(turn))
                if outcome.error is None:
                    outcome.pending = [call for call in transcript.waits() if call.id not in turn.answers]
            elif how is not None and transcript.settled and transcript.ended in (None, "error", "paused"):
                await turn.record(TurnEnded(how))
        finally:
            if turn.mailbox:
                turn.mailbox.release()
            for plugin in turn.plugins:
                await plugin.close()
    except Exception as error:
        outcome.error, outcome.pending = outcome.error or error, []
    if isinstance(outcome.error, AgentError):
        outcome.error.messages = copy_messages(transcript.history())
    answer = (answer or transcript.answer) if had_message else ""
    outcome.text = answer if answer is not None else str(turn.reply or "") if how == "aborted" else ""
    if not turn.reviewed and having("review", turn.spec.hooks):
        outcome.text = ""
    outcome.agent_name, outcome.usage, outcome.cost = turn.spec.name, turn.budget.usage, turn.budget.cost
    end = ReactEndEvent(
        final_response=outcome.text,
        final_messages=transcript.snapshot,
        total_iterations=turn.iteration,
        total_execution_time=turn.seconds,
        total_tool_calls=turn.tool_calls,
        total_llm_calls=turn.model_calls,
        total_token_usage=copy_usage(outcome.usage),
        total_cost=outcome.cost,
        **outcome.ending(),
    )
    turn.emit(end)
    turn.channel.ended = True
