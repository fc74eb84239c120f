"""From a turn to its next request."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from agentfn.loop.controls.hooks import ModelRequest
from agentfn.loop.model_calls.side_call import HookFailed, model_after_hooks, summarise
from agentfn.loop.plugin import Draft
from agentfn.loop.turn import Turn
from agentfn.messages.content import Part, text_of
from agentfn.messages.history import RepairedHistory
from agentfn.messages.jsontext import copy_data
from agentfn.models.audience import for_model, with_valid_reasoning
from agentfn.models.base import Definitions, Model, ModelCall
from agentfn.models.rejections import Omissions
from agentfn.models.secrets import shown_fields


class Prepared(Struct):
    call: ModelCall
    needed_files: list[Part]
    digest: str | None
    """The request's digest, if the model's reasoning will be valid only after this very request."""
    lost_reasoning: bool
    """Whether earlier reasoning has just become invalid, and is not in the request."""
    lost_credentials: list[str]
    """The fields and provider's tools that are not sent, because they hold another host's credentials."""
    withheld: set[str] | None
    """The tools that a hook has taken out."""


def over_call_limit(turn: Turn) -> bool:
    limit = turn.spec.options["max_tool_calls"]
    return limit is not None and turn.transcript.calls_made > limit


async def prepare_request(
    turn: Turn, history: RepairedHistory, model: Model, omissions_for: Callable[[Model], Omissions]
) -> Prepared:
    """The next request for `model`. If a hook picks another, `omissions_for` decides which one is asked."""
    spec, toolkit = turn.spec, turn.toolkit
    tools, fields, ask = toolkit.definitions or None, dict(spec.options["fields"]), partial(summarise, turn)
    draft = Draft(model, replace(turn.prompt), fields, tools, toolkit.provider_tools, ask)
    turn.outcome.limit = "max_tool_calls" if over_call_limit(turn) else None
    if turn.outcome.limit:
        draft.fields["tool_choice"] = "none"
    elif turn.transcript.calls_made and draft.fields.get("tool_choice") not in (None, "none"):
        draft.fields["tool_choice"] = "auto"  # a choice that stayed forced would never let the model answer
    try:
        for plugin in turn.plugins:
            await plugin.prepare(turn, draft)
    except HookFailed as failed:
        raise failed.args[0] from failed.args[0].__cause__

    system, repaired = history.of(turn.transcript.settled)
    # A system message in the history takes the place of the instructions, except after a hand-off.
    given = text_of(system.get("content")) if system and spec.call.handed_by is None else None
    prompt = draft.prompt.render(given)
    messages = [{"role": "system", "content": prompt}, *repaired] if prompt else repaired
    chosen, withheld = spec.model, None
    if spec.all_hooks:
        request = ModelRequest(messages, toolkit.definitions, draft.fields, chosen)
        chosen = await model_after_hooks(turn, request)
        messages, tools, draft.fields = request.messages, request.tools or None, request.fields
        withheld = toolkit.by_name.keys() - {tool["function"]["name"] for tool in request.tools}
    turn.check_price(chosen)
    omissions = omissions_for(chosen)

    draft.model, draft.tools = omissions.model, omissions.usable(tools)
    for plugin in turn.plugins:
        plugin.fit(draft)
    traits = draft.model.request_traits
    messages = for_model(messages, draft.model.source_name, traits, omissions.notes)
    call = ModelCall(messages, draft.tools, draft.fields, spec.options["stream"], draft.provider_tools)
    lost_credentials = call.withhold_credentials(draft.model, spec.model, spec.options["fields"])
    lost_credentials += call.withhold_credentials(draft.model, chosen, call.fields)  # those that hooks added
    digest, lost_reasoning = None, False
    if traits.binds_reasoning:
        call.messages, digest, lost_reasoning = with_valid_reasoning(messages, call.all_tools)
    return Prepared(call, draft.needed_files, digest, lost_reasoning, lost_credentials, withheld)


def shown_tools(tools: Definitions | None, provider_tools: Definitions) -> Definitions:
    """A copy of the tools' definitions for an event, without credentials."""
    return [*copy_data(tools or []), *shown_fields(provider_tools)]
