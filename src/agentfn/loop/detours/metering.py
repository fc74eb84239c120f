"""Charges a turn's model calls to its user."""

from collections.abc import Awaitable, Callable

from agentfn.loop.controls.limits import Meter
from agentfn.messages.content import estimate_tokens, text_of
from agentfn.messages.deferred import value_of
from agentfn.messages.history import calls_as_text
from agentfn.messages.jsontext import to_text
from agentfn.messages.wire import LLMUsage
from agentfn.models.base import Model, ModelCall
from agentfn.models.reply.assemble import Assembler


def charge(meter: Meter, model: Model, call: ModelCall, reply: Assembler) -> Callable[[], Awaitable[None]]:
    """A call without usage is estimated, or a user could abort each reply near its end and pay nothing."""
    if (usage := reply.usage) is None:
        texts = (text_of(each.get("content")) + "".join(calls_as_text(each)) for each in call.messages)
        read, written = estimate_tokens("".join(texts) + to_text(call.tools or "")), reply.estimated_tokens()
        usage = LLMUsage(read, written, read + written)
    return meter.charge(usage.total_tokens, value_of(model.call_tariff.cost(usage)))
