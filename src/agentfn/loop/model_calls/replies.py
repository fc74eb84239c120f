"""A reply as a message of the history, with what its provider needs to get back, and the other way round."""

import logging
from typing import Any

import msgspec

from agentfn.events.notices import LeftOut
from agentfn.events.types import notice_event
from agentfn.loop.model_calls.prepare import Prepared
from agentfn.loop.turn import Turn
from agentfn.messages.history import NOTES_FIELD, REASONING_FIELDS, SOURCE_FIELD, Message
from agentfn.messages.wire import AssistantMessage, Choice, LLMResponse, LLMUsage, without_none
from agentfn.models.audience import checksum
from agentfn.models.base import Model
from agentfn.models.rejections import Omissions

log = logging.getLogger("agentfn.left_out")


def report_left_out(turn: Turn, request: Prepared, omissions: Omissions) -> None:
    left_out = omissions.settle(with_known=turn.iteration == 1)
    if request.lost_reasoning:
        left_out.append(LeftOut("reasoning", "what came before it in the conversation has changed"))
    for name in request.lost_credentials:
        left_out.append(LeftOut("credential", "it was given for a model at another host", name))
    for notice in left_out:
        turn.emit(event := notice_event(notice))
        if notice.kind != "reasoning":  # logged too, since the answer may suffer and `run()` shows no events
            log.warning("%s: left out of the request: %r", turn.spec.name, event.data)


def reply_from(
    message: Message, refusal: str | None, reason: str | None, usage: LLMUsage | None
) -> LLMResponse:
    answer = msgspec.convert(message | {"refusal": refusal}, AssistantMessage)
    return LLMResponse([Choice(answer, reason)], usage)


def as_message(answer: AssistantMessage, model: Model, notes: dict[str, Any], request: Prepared) -> Message:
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
