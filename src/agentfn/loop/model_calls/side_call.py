"""A model call outside the conversation. It has the turn's hooks, budget and spans, but sends no events."""

import time
from contextlib import aclosing
from typing import Any

from agentfn.errors import AgentError, ModelError
from agentfn.events.types import LLMCallEndEvent, LLMCallErrorEvent
from agentfn.loop.call_context import hook_context
from agentfn.loop.controls.hooks import ModelRequest, change_request, having
from agentfn.loop.controls.limits import Budget
from agentfn.loop.plugin import SideCallStartEvent
from agentfn.loop.turn import Turn
from agentfn.messages.deferred import Deferred
from agentfn.messages.history import MessageList
from agentfn.messages.wire import LLMResponse
from agentfn.models.audience import for_model
from agentfn.models.base import Model, ModelCall
from agentfn.models.named import resolve_model
from agentfn.models.reply.assemble import Assembler
from agentfn.models.retries import Attempts, retried
from agentfn.models.secrets import shown_fields


class HookFailed(Exception):
    """Carries a hook's error past the plugin that asked for the call, which might take it for the model's."""


async def model_after_hooks(turn: Turn, request: ModelRequest) -> Model:
    """Let the `before_model` hooks change a request, and give the model that is to get it."""
    spec = turn.spec
    if hooks := having("before_model", spec.all_hooks):
        await change_request(hooks, hook_context(turn), request)
    return spec.model if request.model is spec.model or spec.call.stand_in else resolve_model(request.model)


async def summarise(turn: Turn, messages: MessageList, fields: dict[str, Any], tally: Budget) -> LLMResponse:
    request = ModelRequest(messages, [], fields, turn.spec.model, "compaction")
    try:
        chosen = await model_after_hooks(turn, request)
    except Exception as error:
        raise HookFailed(error) from None
    turn.budget.check_price(chosen)
    attempts = Attempts(chosen.chain)
    await turn.spend_model_call()
    turn.model_calls += 1
    tally.count_calls()

    async def prepare() -> ModelCall:
        model = attempts.model
        sent = for_model(request.messages, model.source_name, model.request_traits)
        about: dict[str, Any] = {"purpose": request.purpose, "model": model, "model_name": model.model_name}
        about["llm_kwargs"] = shown_fields(request.fields)
        turn.show_plugins(SideCallStartEvent(**about, messages=sent, tools=[], stream=False))
        call = ModelCall(sent, None, request.fields, False)
        call.withhold_credentials(model, turn.spec.model, fields)
        call.withhold_credentials(model, chosen, call.fields)
        return call

    async def attempt(call: ModelCall) -> LLMResponse:
        assembler, began, reply = Assembler(), time.perf_counter(), None
        try:
            async with aclosing(attempts.model.attempt_reply(call)) as batches:
                async for batch in batches:
                    for chunk in batch:
                        assembler.add(chunk)
            reply = assembler.reply()
        finally:
            if reply is not None or assembler.usage:
                cost = attempts.model.call_tariff.cost(assembler.usage)
                for budget in (turn.budget, tally):
                    budget.count_usage(assembler.usage, cost)
        done: dict[str, Any] = {"response": reply, "usage": reply.usage, "cost": cost, "tool_calls": []}
        elapsed = time.perf_counter() - began
        turn.show_plugins(LLMCallEndEvent(**done, messages=call.messages, execution_time=elapsed))
        return reply

    async def failed(call: ModelCall, error: AgentError) -> float | None:
        turn.show_plugins(error_event(error, call.messages, call.fields))
        return attempts.delay_after(error) if isinstance(error, ModelError) else None

    return await retried(prepare, attempt, failed)


def error_event(
    error: AgentError, messages: MessageList | Deferred[MessageList], fields: dict[str, Any]
) -> LLMCallErrorEvent:
    about: dict[str, Any] = {"error_message": str(error), "error_type": type(error).__name__}
    return LLMCallErrorEvent(error=error, **about, messages=messages, llm_kwargs=shown_fields(fields))
