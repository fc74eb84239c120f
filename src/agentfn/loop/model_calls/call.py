"""One model call: its attempts, their events, and the recorded reply."""

import asyncio
from typing import Any

import msgspec

from agentfn.errors import AgentError, TruncatedError
from agentfn.events.types import LLMCallEndEvent, LLMCallStartEvent
from agentfn.loop.controls.hooks import having
from agentfn.loop.detours.guardrails import give_feedback
from agentfn.loop.model_calls.prepare import Prepared, over_call_limit, prepare_request, shown_tools
from agentfn.loop.model_calls.receive import receive
from agentfn.loop.model_calls.recovery import Recovery
from agentfn.loop.model_calls.side_call import error_event
from agentfn.loop.turn import Turn
from agentfn.messages.deferred import MessagesCopy, defer
from agentfn.messages.history import (
    NOTES_FIELD,
    REASONING_FIELDS,
    SOURCE_FIELD,
    Message,
    RepairedHistory,
    is_paused,
)
from agentfn.messages.jsontext import copy_data
from agentfn.messages.steps import Replied
from agentfn.messages.wire import AssistantMessage, Choice, Cost, Extras, LLMResponse, LLMUsage, without_none
from agentfn.models.audience import checksum
from agentfn.models.base import Model, retried
from agentfn.models.rejections import complaint_about
from agentfn.models.reply.assemble import Assembler
from agentfn.models.secrets import shown_fields

MAX_PAUSES = 50
"""How often in a row a provider may interrupt a reply that it means to continue."""
MAX_COMPLAINTS = 2
"""How often in one call a model is asked again after its provider has thrown its reply away."""


class ModelCalls:
    """A turn's model calls. `_prepare`, `_attempt` and `_failed` are the parts of each attempt at one."""

    def __init__(self, turn: Turn) -> None:
        self._turn, self._repaired = turn, RepairedHistory()
        self._pauses = 0
        """How many of the latest replies in a row their provider has paused."""

    async def make(self) -> None:
        if self._pauses == MAX_PAUSES:
            raise TruncatedError(f"the provider has paused the reply {MAX_PAUSES} times without finishing it")
        self._recovery, self._is_counted, self._complaints = Recovery(self._turn), False, 0
        await self._record(*await retried(self._prepare, self._attempt, self._failed))

    async def _prepare(self) -> Prepared:
        turn, recovery = self._turn, self._recovery
        request = await prepare_request(turn, self._repaired, recovery.model, recovery.omissions_for)
        if not self._is_counted:  # after preparing, which may have spent the budget on a summary
            await turn.spend_model_call()
        call = request.call
        self._sent, self._assembler = MessagesCopy(list, (call.messages,)), Assembler()
        start = LLMCallStartEvent(
            messages=self._sent,
            tools=defer(shown_tools, call.tools, call.provider_tools),
            llm_kwargs=shown_fields(call.fields) if call.fields else {},
            stream=call.stream,
            model_name=recovery.model.model_name,
            reviewed=bool(having("review", turn.spec.hooks)),
            validated=any(plugin.validates for plugin in turn.plugins),
        )
        self._is_reviewed = start.reviewed or start.validated
        turn.emit(start)
        await turn.gate()
        turn.model_calls += not self._is_counted  # retries are part of the same call
        self._is_counted = True
        return request

    async def _attempt(self, request: Prepared) -> tuple[Prepared, LLMResponse, Cost, float]:
        return request, *await receive(self._turn, self._recovery.model, request.call, self._assembler)

    async def _failed(self, request: Prepared, error: AgentError) -> float | None:
        turn, recovery, model = self._turn, self._recovery, self._recovery.model
        await turn.gate()
        turn.text = delay = complaint = None
        if not (turn.spec.call.text_is_final and request.call.stream and self._assembler.text.tell()):
            complaint = complaint_about(error) if self._complaints < MAX_COMPLAINTS else None
            delay = 0.0 if complaint else recovery.delay_after(error, request)
        event = error_event(error, self._sent, request.call.fields)
        event.will_retry = delay is not None
        if recovery.model is not model:
            event.fallback = recovery.model.model_name
        turn.emit(event)
        if complaint:
            self._complaints += 1
            await give_feedback(turn, complaint)
        return delay

    async def _record(self, request: Prepared, reply: LLMResponse, cost: Cost, seconds: float) -> None:
        turn, omissions, faults = self._turn, self._recovery.omissions, self._assembler.faults
        await turn.gate()  # the consumer must have had the text that is recorded
        answer = reply.choices[0].message
        if over_call_limit(turn):  # some servers ignore tool_choice
            answer.tool_calls, answer.content = None, answer.content or ""
        extras, answer.extras = answer.extras or Extras(), msgspec.UNSET
        notes = {**extras.original, **omissions.notes}
        if reply.choices[0].finish_reason == "length" and not answer.tool_calls:
            notes["cut"], turn.outcome.limit = True, "max_tokens"
        message = _as_message(answer, omissions.model, notes, request)
        self._recovery.report_left_out(request)
        turn.outcome.citations += extras.citations
        self._pauses = self._pauses + 1 if is_paused(message) else 0
        # A reader may change the event's reply, so the turn makes its own from the message if need be.
        parts = message | {"refusal": answer.refusal}, reply.choices[0].finish_reason, reply.usage
        turn.text, turn.outcome.reply = None, defer(_reply_from, *parts)
        end = LLMCallEndEvent(
            response=reply,
            messages=MessagesCopy(list.__add__, (request.call.messages, [message])),
            tool_calls=answer.tool_calls or [],
            execution_time=seconds,
            usage=reply.usage,
            content=str(reply),
            reasoning_details=answer.reasoning_details,
            citations=copy_data(extras.citations) if extras.citations else [],
            cost=cost,
        )
        for each in answer.tool_calls or ():
            if request.withheld and each.function.name in request.withheld:
                faults.setdefault(each.id, f"the tool {each.function.name} is not available now.")
        try:
            await turn.record(Replied(message, faults, self._is_reviewed and not answer.tool_calls))
        except asyncio.CancelledError:  # the step is stored even so, and needs its event
            turn.emit(end)
            raise
        turn.emit(end)


def _reply_from(message: Message, reason: str | None, usage: LLMUsage | None) -> LLMResponse:
    answer = msgspec.convert(message, AssistantMessage)
    return LLMResponse([Choice(answer, reason)], usage)


def _as_message(answer: AssistantMessage, model: Model, notes: dict[str, Any], request: Prepared) -> Message:
    """A reply as a message of the history, with what its provider needs to get back."""
    message: Message = {"role": "assistant", "content": answer.content}
    models_own = False
    if answer.tool_calls:
        message["tool_calls"] = [call.model_dump(exclude_none=True) for call in answer.tool_calls]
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
