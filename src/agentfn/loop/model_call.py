"""One model call: its attempts, their events, and the recorded reply."""

import asyncio
import time
from contextlib import aclosing
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from agentfn.errors import AgentError, ModelError
from agentfn.events.base import now
from agentfn.events.types import (
    LLMCallEndEvent,
    LLMCallErrorEvent,
    LLMCallStartEvent,
    argument_event,
    chunk_event,
)
from agentfn.loop.argument_deltas import ArgumentScanner
from agentfn.loop.plugin import Draft
from agentfn.loop.turn import Turn
from agentfn.messages.content import text_of
from agentfn.messages.deferred import Deferred
from agentfn.messages.history import (
    REASONING_FIELDS,
    SOURCE_FIELD,
    Message,
    copy_messages,
)
from agentfn.messages.jsontext import copy_data
from agentfn.messages.steps import Replied
from agentfn.messages.wire import LLMResponse, without_none
from agentfn.models.assemble import Assembler, CallDraft
from agentfn.models.base import Attempts, Model, ModelCall
from agentfn.models.chunks import has_news


async def call_model(turn: Turn) -> None:
    attempts = Attempts(turn.settings.model)
    counted = False
    while True:
        model = attempts.model
        call = await _request(turn, model)
        if not counted:  # only now, because preparing the request may have spent the budget on a summary
            await turn.spend_model_call()
        sent = Deferred(copy_messages, call.messages)
        turn.emit(
            LLMCallStartEvent(
                messages=sent,
                tools=Deferred(copy_data, call.tools or []),
                llm_kwargs=_shown(call.fields),
                stream=call.stream,
                model_name=model.model_name,
            )
        )
        await turn.gate()
        turn.model_calls += not counted  # retries are part of the same call
        counted, began = True, time.perf_counter()
        assembler = Assembler()
        try:
            reply = await _receive(turn, model, call, assembler)
            break
        except AgentError as error:
            await turn.gate()
            turn.text = delay = None
            if isinstance(error, ModelError) and not (
                turn.text_is_final and call.stream and assembler.text.length
            ):
                delay = 0.0 if any(p.recover(error) for p in turn.plugins) else attempts.delay_after(error)
            turn.emit(
                LLMCallErrorEvent(
                    error=error,
                    error_message=str(error),
                    error_type=type(error).__name__,
                    messages=sent,
                    llm_kwargs=_shown(call.fields),
                    will_retry=delay is not None,
                    extra={} if attempts.model is model else {"fallback": attempts.model.model_name},
                )
            )
            if delay is None:
                raise
        finally:
            turn.budget.count_usage(assembler.usage)
        await asyncio.sleep(delay)

    elapsed = time.perf_counter() - began
    await turn.gate()  # what is recorded must have been delivered
    answer = reply.choices[0].message
    if _over_call_limit(turn):  # some servers ignore tool_choice
        answer.tool_calls, answer.content = None, answer.content or ""
    message = _as_message(reply, model)
    turn.text, turn.reply = None, reply
    shown = _copy(reply)
    end = LLMCallEndEvent(
        response=shown,
        messages=Deferred(lambda: copy_messages([*call.messages, message])),
        tool_calls=shown.choices[0].message.tool_calls or [],
        execution_time=elapsed,
        usage=shown.usage,
        content=str(shown),
        reasoning_details=shown.choices[0].message.reasoning_details,
    )
    try:
        await turn.record(Replied(message, assembler.faults))
    except asyncio.CancelledError:  # the write goes through all the same
        turn.emit(end)
        raise
    turn.emit(end)


def _copy(reply: LLMResponse) -> LLMResponse:
    return msgspec.convert(msgspec.to_builtins(reply), LLMResponse)


def _over_call_limit(turn: Turn) -> bool:
    limit = turn.settings.max_tool_calls
    return limit is not None and turn.transcript.calls_made > limit


async def _request(turn: Turn, model: Model) -> ModelCall:
    settings = turn.settings
    draft = Draft(model, replace(turn.prompt), dict(settings.fields), settings.toolkit.definitions or None)
    if _over_call_limit(turn):
        turn.extra["limit"] = "max_tool_calls"
        draft.fields["tool_choice"] = "none"
    elif turn.transcript.calls_made and draft.fields.get("tool_choice") not in (None, "none"):
        draft.fields["tool_choice"] = "auto"  # a choice that stayed forced would never let the model answer
    for plugin in turn.plugins:
        await plugin.prepare(turn, draft)
    system, messages = turn.repaired.of(turn.transcript.settled, model._source)
    prompt = draft.prompt.render(text_of(system.get("content")) if system else None)
    opening = [{"role": "system", "content": prompt}] if prompt else []
    return ModelCall(opening + messages, draft.tools, draft.fields, settings.stream)


def _shown(fields: dict[str, Any]) -> dict[str, Any]:
    """The request's fields without the values that may be credentials."""
    shown = copy_data(fields)
    for name in ("extra_headers", "extra_query"):
        if shown.get(name):
            shown[name] = dict.fromkeys(shown[name], "***")
    return shown


async def _receive(turn: Turn, model: Model, call: ModelCall, assembler: Assembler) -> LLMResponse:
    """Read one attempt. This is the hot path: a chunk costs constant work, and no await of its own."""
    text, channel, index = assembler.text, turn.channel, 0
    turn.text = text if call.stream else None
    arguments = _ArgumentEvents(turn)
    watchers = [plugin for plugin in turn.plugins if plugin.watches_text]
    async with aclosing(model._attempt(call)) as batches:
        async for batch in batches:
            arrived = now()
            for chunk in batch:
                length = text.length
                assembler.add(chunk)
                if not call.stream or not (text.length > length or has_news(chunk)):
                    continue
                event = chunk_event(chunk, index, text)
                event.timestamp = arrived
                turn.stamp(event, turn.origin)
                channel.events.append(event)
                index += 1
                if chunk.choices[0].delta.tool_calls:
                    arguments.send(assembler.grown, arrived)
                for watcher in watchers:
                    watcher.text_grew(turn, text, ended=False)
            assembler.check_size()
            if channel.events:
                channel.wake_reader()
                if channel.full:
                    await turn.gate()
    reply = assembler.reply()
    if call.stream:
        arguments.send_unscanned(assembler, reply)
        for watcher in watchers:
            watcher.text_grew(turn, text, ended=True)
        if channel.events:
            channel.wake_reader()
    return reply


class _ArgumentEvents:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._scanners: dict[CallDraft, ArgumentScanner] = {}

    def send(self, grown: list[CallDraft], arrived: datetime) -> None:
        for draft in grown:
            if draft.name:
                scanner = self._scanners.get(draft) or self._scanners.setdefault(draft, ArgumentScanner())
                while scanner.pieces_read < len(draft.arguments):
                    self._emit(draft, scanner.feed(draft.arguments[scanner.pieces_read]), arrived)

    def send_unscanned(self, assembler: Assembler, reply: LLMResponse) -> None:
        """Arguments that could be read only once they were whole, such as JSON encoded twice."""
        for call in reply.choices[0].message.tool_calls or ():
            draft = assembler.drafts[call.id]
            if draft not in self._scanners or not self._scanners[draft].found_any:
                self._emit(draft, ArgumentScanner().feed(call.function.arguments), now())

    def _emit(self, draft: CallDraft, deltas: list[tuple[str, str]], arrived: datetime) -> None:
        turn = self._turn
        for argname, delta in deltas:
            event = argument_event(draft.name, draft.id, argname, delta)
            event.timestamp = arrived
            turn.stamp(event, turn.origin)
            turn.channel.events.append(event)


def _as_message(reply: LLMResponse, model: Model) -> Message:
    answer = reply.choices[0].message
    message: Message = {"role": "assistant", "content": answer.content}
    models_own = False
    if answer.tool_calls:
        message["tool_calls"] = [call.model_dump(exclude_none=True) for call in answer.tool_calls]
        models_own = any(call.extra_content for call in answer.tool_calls)
    for name in REASONING_FIELDS:
        if (reasoning := getattr(answer, name)) is not None:
            message[name], models_own = without_none(reasoning), True
    if models_own:
        message[SOURCE_FIELD] = model._source
    return message
