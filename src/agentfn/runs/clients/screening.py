"""A client redacts a message and runs its `on_message` hooks, as it is stored before any attempt sees it."""

from msgspec.structs import replace

from agentfn.agents.beside import BesideTurn
from agentfn.agents.chat_spec import ChatSpec
from agentfn.agents.prompt import user_content
from agentfn.errors import Aborted
from agentfn.loop.controls.hooks import having
from agentfn.loop.controls.mailbox import SteeringMessage
from agentfn.loop.detours.guardrails import screened
from agentfn.memory.reference import SelfReference
from agentfn.messages.content import text_of
from agentfn.messages.history import Message, digest
from agentfn.messages.jsontext import to_json
from agentfn.runs.stored.likeness import hook_name
from agentfn.runs.stored.stored_call import StoredCall
from agentfn.storage.schema import OWN_KEY
from agentfn.tools.context import context_at

PAST_QUOTA = "[A message was left out: the quota is used up.]"


async def screened_message(
    message: Message, spec: ChatSpec, reference: SelfReference, key: str
) -> SteeringMessage:
    message = _clean(message, spec)
    if not (hooks := having("on_message", spec.hooks)):
        return SteeringMessage(message)
    names = [*map(hook_name, hooks)]  # before their work can change them
    in_store = spec.with_options(self_reference=reference, self_reference_key=key).with_call(key=key)
    beside = BesideTurn(in_store, None if key.startswith(OWN_KEY) else key, has_store_key=True)
    try:
        with beside.entered():
            message = await screened(hooks, context_at(beside), message)
    except Aborted:
        if not await _has_lacked_quota(beside):
            raise
    if await _has_lacked_quota(beside):
        message = {"role": "user", "content": PAST_QUOTA}
    return SteeringMessage(_clean(message, spec), names)


async def _has_lacked_quota(beside: BesideTurn) -> bool:
    """Whether an agent that a hook has asked may have stopped short, so that its verdict is void."""
    return bool(beside.has_children and (meter := beside.parent.call.meter) and await meter.used_up())


def _clean(message: Message, spec: ChatSpec) -> Message:
    return redactor.message(message) if (redactor := spec.redactor) else message


async def screen(request: StoredCall, spec: ChatSpec, reference: SelfReference) -> StoredCall:
    given = request.start.message
    steering = await screened_message(given, spec, reference, request.key)
    request = replace(request, screened_by=steering.screened_by)
    if steering.message == given:
        return request
    # An argument that is no longer in the message holds what a hook has taken out.
    text, redactor = text_of(steering.message["content"]), spec.redactor
    arguments = {name: redactor.data(each) if redactor else each for name, each in request.arguments.items()}
    return replace(
        request,
        start=replace(request.start, message=steering.message),
        arguments={name: arg for name, arg in arguments.items() if text_of(user_content({"": arg})) in text},
        unscreened=digest(to_json(_clean(given, spec)), 4),
    )
