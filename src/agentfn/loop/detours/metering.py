"""Charges a turn's model calls to its user."""

from collections.abc import Awaitable, Callable
from decimal import Decimal
from weakref import WeakKeyDictionary

from agentfn.loop.controls.limits import Meter
from agentfn.messages.content import estimate_tokens, text_of
from agentfn.messages.deferred import value_of
from agentfn.messages.history import MessageList, calls_as_text
from agentfn.messages.jsontext import to_text
from agentfn.messages.wire import LLMUsage
from agentfn.models.base import Model, ModelCall
from agentfn.models.reply.assemble import Assembler

_rates: WeakKeyDictionary[Model, Decimal] = WeakKeyDictionary()
"""What a token cost in each model's latest call, for a provider that names a price only with the usage."""


def tokens_in(messages: MessageList, more: str) -> int:
    texts = (text_of(each.get("content")) + "".join(calls_as_text(each)) for each in messages)
    return estimate_tokens(more + "".join(texts))


def charge(meter: Meter, model: Model, call: ModelCall, reply: Assembler) -> Callable[[], Awaitable[None]]:
    """A call without usage is estimated, or a user could abort each reply near its end and pay nothing."""
    if (usage := reply.usage) is None:
        read, written = tokens_in(call.messages, to_text(call.tools or "")), reply.estimated_tokens()
        usage = LLMUsage(read, written, read + written)
    cost, tokens = value_of(model.call_tariff.cost(usage)), usage.total_tokens
    if cost is None and model in _rates:
        cost = round(_rates[model] * tokens, 12)
    elif cost is not None and tokens and usage.cost is not None:
        _rates[model] = cost / tokens
    return meter.charge(tokens, cost)
