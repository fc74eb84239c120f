"""A model call outside the conversation. It has the turn's hooks, budget and spans, but sends no events."""

from dataclasses import dataclass
from typing import Any

from agentfn.errors import AgentError, ModelError
from agentfn.events.base import ReActEvent
from agentfn.events.types import LLMCallEndEvent, LLMCallErrorEvent, LLMCallStartEvent
from agentfn.loop.call_context import hook_context
from agentfn.loop.controls.hooks import ModelRequest, having
from agentfn.loop.controls.limits import Budget
from agentfn.loop.detours.waits import for_hook
from agentfn.loop.model_calls.receive import receive
from agentfn.loop.turn import Turn
from agentfn.messages.content import text_of
from agentfn.messages.deferred import Deferred
from agentfn.messages.history import SYSTEM_ROLES, MessageList, adopt, copy_messages, repair
from agentfn.messages.jsontext import copy_data
from agentfn.messages.wire import LLMResponse
from agentfn.models.audience import for_model
from agentfn.models.base import Attempts, Model, ModelCall, retried
from agentfn.models.named import resolve_model
from agentfn.models.reply.assemble import Assembler
from agentfn.models.secrets import shown_fields
from agentfn.models.settings import check_not_ours
from agentfn.user_code import call_user_function


@dataclass(kw_only=True, repr=False, eq=False)
class SideCallStartEvent(LLMCallStartEvent):
    """Begins a model call outside the conversation, such as for a summary. Only plugins get its events."""

    purpose: str
    model: Model


class HookFailed(Exception):
    """Carries a hook's error past the plugin that asked for the call, which might take it for the model's."""


async def model_after_hooks(turn: Turn, request: ModelRequest) -> Model:
    """Let the `before_model` hooks change a request, and give the model that is to get it."""
    spec = turn.spec
    if hooks := having("before_model", spec.all_hooks):
        request.messages, request.tools = copy_messages(request.messages), copy_data(request.tools)
        request.fields, context = copy_data(request.fields), hook_context(turn)
        for each in hooks:
            with for_hook(turn, each, "before_model"):
                given = await call_user_function(each.before_model, context, request)
            if not (given is None or given is request):
                raise TypeError(f"{type(each).__name__}.before_model must change the request, and give None")
        check_not_ours(request.fields)
        # A hook that trims the messages may part a call from its result, or add a system message anywhere.
        messages = adopt(request.messages)
        prompts = [message for message in messages if message["role"] in SYSTEM_ROLES]
        if len(prompts) > 1:
            prompts = [{"role": "system", "content": "\n\n".join(text_of(m.get("content")) for m in prompts)}]
        request.messages = [*prompts, *repair(messages)[1]]
    return spec.model if request.model is spec.model or spec.call.stand_in else resolve_model(request.model)


async def summarise(turn: Turn, messages: MessageList, fields: dict[str, Any], tally: Budget) -> LLMResponse:
    request = ModelRequest(messages, [], fields, turn.spec.model, "compaction")
    try:
        chosen = await model_after_hooks(turn, request)
    except Exception as error:
        raise HookFailed(error) from None
    turn.check_price(chosen)
    attempts = Attempts(chosen.chain)
    await turn.spend_model_call()
    turn.model_calls += 1
    tally.count_calls()

    def show(event: ReActEvent) -> None:
        turn.stamp(event, turn.origin)
        for plugin in turn.plugins:
            plugin.observe(event)

    async def prepare() -> ModelCall:
        model = attempts.model
        sent = for_model(request.messages, model.source_name, model.request_traits)
        about: dict[str, Any] = {"purpose": request.purpose, "model": model, "model_name": model.model_name}
        about["llm_kwargs"] = shown_fields(request.fields)
        show(SideCallStartEvent(**about, messages=sent, tools=[], stream=False))
        call = ModelCall(sent, None, request.fields, False)
        call.withhold_credentials(model, turn.spec.model, fields)
        call.withhold_credentials(model, chosen, call.fields)
        return call

    async def attempt(call: ModelCall) -> LLMResponse:
        reply, cost, seconds = await receive(turn, attempts.model, call, Assembler(), tally)
        done: dict[str, Any] = {"response": reply, "usage": reply.usage, "cost": cost, "tool_calls": []}
        show(LLMCallEndEvent(**done, messages=call.messages, execution_time=seconds))
        return reply

    async def failed(call: ModelCall, error: AgentError) -> float | None:
        show(error_event(error, call.messages, call.fields))
        return attempts.delay_after(error) if isinstance(error, ModelError) else None

    return await retried(prepare, attempt, failed)


def error_event(
    error: AgentError, messages: MessageList | Deferred[MessageList], fields: dict[str, Any]
) -> LLMCallErrorEvent:
    about: dict[str, Any] = {"error_message": str(error), "error_type": type(error).__name__}
    return LLMCallErrorEvent(error=error, **about, messages=messages, llm_kwargs=shown_fields(fields))
