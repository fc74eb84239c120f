"""One model call: its attempts, their events, and the recorded reply."""

import asyncio
import logging
import time
from contextlib import aclosing
from typing import Any

import msgspec

from agentfn.errors import AgentError, TruncatedError
from agentfn.events.base import built
from agentfn.events.types import (
    CommonFields,
    CustomEvent,
    LLMCallEndEvent,
    LLMCallErrorEvent,
    LLMCallStartEvent,
    ProviderToolEvent,
    argument_event,
    chunk_event,
)
from agentfn.loop.hooks import having
from agentfn.loop.model_calls.prepare import Prepared, over_call_limit, prepare_request, shown_tools
from agentfn.loop.model_calls.recovery import Recovery
from agentfn.loop.turn import Turn
from agentfn.messages.deferred import defer
from agentfn.messages.history import (
    NOTES_FIELD,
    REASONING_FIELDS,
    SOURCE_FIELD,
    Message,
    copy_messages,
    is_paused,
)
from agentfn.messages.jsontext import copy_data
from agentfn.messages.steps import Extended, Replied
from agentfn.messages.wire import (
    AssistantMessage,
    Choice,
    Extras,
    LLMResponse,
    LLMUsage,
    ToolCall,
    without_none,
)
from agentfn.models.audience import checksum
from agentfn.models.base import Model, ModelCall
from agentfn.models.rejections import complaint_about, report
from agentfn.models.reply.argument_deltas import ArgumentScanner, Delta
from agentfn.models.reply.assemble import Assembler, CallDraft
from agentfn.models.secrets import shown_fields

MAX_PAUSES = 50
"""How often in a row a provider may interrupt a reply that it means to continue."""
MAX_COMPLAINTS = 2
"""How often in one call a model is asked again after its provider has thrown its reply away."""

log = logging.getLogger("agentfn.left_out")


async def call_model(turn: Turn) -> None:
    if turn.pauses == MAX_PAUSES:
        raise TruncatedError(f"the provider has paused the reply {MAX_PAUSES} times without finishing it")
    recovery = Recovery(turn)
    counted, complaints = False, 0
    while True:
        request = await prepare_request(turn, recovery.model, recovery.omissions_for)
        omissions = recovery.omissions
        model, call = omissions.model, request.call
        if not counted:  # only now, because preparing the request may have spent the budget on a summary
            await turn.spend_model_call()
        sent = defer(copy_messages, call.messages)
        start = built(
            LLMCallStartEvent,
            messages=sent,
            tools=defer(shown_tools, call.tools, call.provider_tools),
            llm_kwargs=shown_fields(call.fields) if call.fields else {},
            stream=call.stream,
            model_name=model.model_name,
        )
        if turn.spec.hooks and having("review", turn.spec.hooks):
            start.extra = {"reviewed": True}
        turn.emit(start)
        await turn.gate()
        turn.model_calls += not counted  # retries are part of the same call
        counted, began = True, time.perf_counter()
        assembler, reply = Assembler(), None
        try:
            reply = await _receive(turn, model, call, assembler)
            break
        except AgentError as error:
            await turn.gate()
            turn.text = delay = complaint = None
            if not (turn.spec.call.text_is_final and call.stream and assembler.text.length):
                complaint = complaint_about(error) if complaints < MAX_COMPLAINTS else None
                delay = 0.0 if complaint else recovery.delay_after(error, request)
            following = recovery.model
            turn.emit(
                LLMCallErrorEvent(
                    error=error,
                    error_message=str(error),
                    error_type=type(error).__name__,
                    messages=sent,
                    llm_kwargs=shown_fields(call.fields),
                    will_retry=delay is not None,
                    extra={} if following is model else {"fallback": following.model_name},
                )
            )
            if delay is None:
                raise
        finally:
            if reply is not None or assembler.usage:
                cost = model.call_tariff.cost(assembler.usage)
                turn.budget.count_usage(assembler.usage, cost)
        if complaint:
            complaints += 1
            await turn.record(Extended([{"role": "user", "content": complaint}]))
        await asyncio.sleep(delay)

    elapsed = time.perf_counter() - began
    await turn.gate()  # what is recorded must have been delivered
    answer = reply.choices[0].message
    if over_call_limit(turn):  # some servers ignore tool_choice
        answer.tool_calls, answer.content = None, answer.content or ""
    extras, answer.extras = answer.extras or Extras(), msgspec.UNSET
    message = _as_message(answer, model, {**extras.original, **omissions.notes}, request)
    left_out = omissions.settle(with_known=turn.iteration == 1)
    if request.lost_reasoning:
        left_out.append(report("reasoning", "what came before it in the conversation has changed"))
    for data in left_out:
        if data["kind"] != "reasoning":  # the answer itself may suffer, and `run()` shows no events
            log.warning("%s: left out of the request: %r", turn.spec.name, data)
        turn.emit(CustomEvent(event_name="left_out", data=data))
    turn.outcome.citations += extras.citations
    turn.pauses = turn.pauses + 1 if is_paused(message) else 0
    # The event gets the reply itself, which its reader may change. The turn seldom needs one of its own.
    rest = answer.refusal, reply.choices[0].finish_reason, reply.usage
    turn.text, turn.outcome.reply = None, defer(_reply_from, message, *rest)
    end = built(
        LLMCallEndEvent,
        response=reply,
        messages=defer(lambda: copy_messages([*call.messages, message])),
        tool_calls=answer.tool_calls or [],
        execution_time=elapsed,
        usage=reply.usage,
        content=str(reply),
        reasoning_details=answer.reasoning_details,
        citations=copy_data(extras.citations) if extras.citations else [],
        cost=cost,
    )
    for each in answer.tool_calls or ():
        if request.withheld and each.function.name in request.withheld:
            assembler.faults.setdefault(each.id, f"the tool {each.function.name} is not available now.")
    try:
        await turn.record(Replied(message, assembler.faults))
    except asyncio.CancelledError:  # the write goes through all the same
        turn.emit(end)
        raise
    turn.emit(end)


def _reply_from(
    message: Message, refusal: str | None, reason: str | None, usage: LLMUsage | None
) -> LLMResponse:
    answer = msgspec.convert(message | {"refusal": refusal}, AssistantMessage)
    return LLMResponse([Choice(answer, reason)], usage)


async def _receive(turn: Turn, model: Model, call: ModelCall, assembler: Assembler) -> LLMResponse:
    """Read one attempt. This is the hot path: a chunk costs constant work, and no await of its own."""
    text, channel, index = assembler.text, turn.channel, 0
    turn.text = text if call.stream else None
    arguments = _ArgumentEvents(turn, assembler)
    watchers = [plugin for plugin in turn.plugins if plugin.watches_text]
    async with aclosing(model.attempt_reply(call)) as batches:
        async for batch in batches:
            common = turn.common_fields()
            for chunk in batch:
                is_news = assembler.add(chunk)
                if assembler.grown and call.stream and not (is_news and chunk.choices[0].delta.tool_calls):
                    arguments.send(common)  # they came before this chunk
                if assembler.tool_steps:
                    _report_tool_steps(turn, assembler)
                if not (is_news and call.stream):
                    continue
                channel.events.append(chunk_event(common, chunk, index, text))
                index += 1
                if watchers:
                    for watcher in watchers:
                        watcher.text_grew(turn, text, ended=False)
            if assembler.grown and call.stream:
                arguments.send(common)
            assembler.check_size()
            if channel.events:
                channel.wake_reader()
                if channel.full:
                    await turn.gate()
    reply = assembler.reply()
    if call.stream:
        arguments.send_unscanned(reply)
        for watcher in watchers:
            watcher.text_grew(turn, text, ended=True)
        if channel.events:
            channel.wake_reader()
    return reply


def _report_tool_steps(turn: Turn, assembler: Assembler) -> None:
    for step in assembler.tool_steps:
        data = copy_data(step.data)
        turn.emit(ProviderToolEvent(tool_name=step.name, tool_call_id=step.id, status=step.status, data=data))
    assembler.tool_steps.clear()


class _ArgumentEvents(msgspec.Struct):
    """Pieces of an argument that have arrived together make one event."""

    _turn: Turn
    _assembler: Assembler
    _scanners: dict[CallDraft, ArgumentScanner] = {}
    _pieces_read: dict[CallDraft, int] = {}

    def send(self, common: CommonFields) -> None:
        for draft in self._assembler.grown:
            if draft.name and (new := draft.arguments[self._pieces_read.get(draft, 0) :]):
                scanner = self._scanners.get(draft) or self._scanners.setdefault(draft, ArgumentScanner())
                self._pieces_read[draft] = len(draft.arguments)
                self._emit(draft, scanner.feed("".join(new)), common)
        self._assembler.grown.clear()

    def send_unscanned(self, reply: LLMResponse) -> None:
        """Arguments that could be read only once they were whole, such as JSON encoded twice."""
        for call in reply.choices[0].message.tool_calls or ():
            draft = self._assembler.drafts[call.id]
            if draft not in self._scanners or not self._scanners[draft].found_any:
                self._emit(draft, ArgumentScanner().feed(call.function.arguments), self._turn.common_fields())

    def _emit(self, draft: CallDraft, deltas: list[Delta], common: CommonFields) -> None:
        for delta in deltas:
            self._turn.channel.events.append(argument_event(common, draft.name, draft.id, delta))


def _as_data(call: ToolCall) -> dict[str, Any]:
    if call.extra_content is not None:
        return call.model_dump(exclude_none=True)
    return {
        "id": call.id,
        "function": {"name": call.function.name, "arguments": call.function.arguments},
        "type": call.type,
    }


def _as_message(answer: AssistantMessage, model: Model, notes: dict[str, Any], request: Prepared) -> Message:
    message: Message = {"role": "assistant", "content": answer.content}
    models_own = False
    if answer.tool_calls:
        message["tool_calls"] = [_as_data(call) for call in answer.tool_calls]
        models_own = any(call.extra_content for call in answer.tool_calls)
    for name in REASONING_FIELDS:
        if (reasoning := getattr(answer, name)) is not None:
            message[name], models_own = without_none(reasoning), True
    if "blocks" in notes:
        notes["checksum"] = checksum(message)
    if request.digest and (answer.reasoning_details or request.lost_reasoning):
        notes["request"] = request.digest
    if notes:
        message[NOTES_FIELD] = notes
    if models_own or notes:
        message[SOURCE_FIELD] = model.source_name
    return message
