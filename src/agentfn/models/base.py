"""The interface of a model, and the rules for trying a call again."""

import asyncio
import random
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agentfn.errors import ConfigError, ModelError, RefusalError, TruncatedError
from agentfn.messages.history import MessageList
from agentfn.messages.wire import LLMResponse, LLMStreamChunk
from agentfn.models.audience import Traits, for_model
from agentfn.models.prices import Prices, Tariff, usable_prices
from agentfn.models.reply.assemble import Assembler
from agentfn.models.reply.chunks import has_news
from agentfn.switch import Switch

MAX_RETRY_AFTER = 120.0
MAX_BACKOFF = 30.0

Definitions = list[dict[str, Any]]
Batches = AsyncGenerator[list[LLMStreamChunk], None]

_USUAL_TRAITS = Traits()


@dataclass
class ModelCall:
    """One request, in OpenAI's chat form."""

    messages: MessageList
    tools: Definitions | None
    fields: dict[str, Any]
    stream: bool
    provider_tools: Definitions = field(default_factory=list)
    """In the provider's own form."""

    @property
    def all_tools(self) -> Definitions | None:
        return [*(self.tools or ()), *self.provider_tools] or self.tools


def is_function(definition: dict[str, Any]) -> bool:
    """Whether a tool is written in OpenAI's chat form, which every protocol can translate."""
    return "function" in definition and definition.get("type", "function") == "function"


class LLM_Interface(ABC):
    """A model. A subclass needs `model_name`, `chat` and `chat_stream`.

    They may give this library's replies and chunks, the OpenAI SDK's, or dicts of the same shape.
    """

    model_name: str
    context_window: int | None = None
    prices: Prices | None = None

    def __init__(
        self, api_key_pool: object = None, model_name: str | None = None, *_: Any, **__: Any
    ) -> None:
        if model_name is not None:
            self.model_name = model_name

    @abstractmethod
    async def chat(
        self, *, messages: MessageList, tools: Definitions | None = None, **kwargs: Any
    ) -> Any: ...

    @abstractmethod
    def chat_stream(
        self, *, messages: MessageList, tools: Definitions | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]: ...


class Model(LLM_Interface):
    """A model that makes single attempts, so that the caller can report each one.

    What it adds to `LLM_Interface`, but for its two settings, is for the loop and not for users.
    """

    max_retries = 1
    retry_delay = 1.0

    @abstractmethod
    def attempt_reply(self, call: ModelCall) -> Batches:
        """The reply's chunks, as many at a time as have arrived. One that is not streamed is one chunk."""

    @property
    def source_name(self) -> str:
        """Names this model in a history, beside the reasoning that only it may get back."""
        return self.model_name

    @property
    def request_traits(self) -> Traits:
        return _USUAL_TRAITS

    @property
    def call_tariff(self) -> Tariff:
        return Tariff(usable_prices(self.prices))

    @cached_property
    def provider_label(self) -> str:
        """For traces."""
        return type(self).__name__

    def _part_named_by(self, error: ModelError, call: ModelCall) -> str:
        """The JSON of that part of the request to which the provider's error points, if it does."""
        return ""

    @property
    def _chain(self) -> Sequence["Model"]:
        """The models to try, in order."""
        return (self,)

    async def chat(
        self, *, messages: MessageList, tools: Definitions | None = None, **kwargs: Any
    ) -> LLMResponse:
        """One reply, with retries."""
        assembler = Assembler()
        async for chunk in self.retried_chunks(messages, tools, kwargs, stream=False):
            assembler.add(chunk)
        reply = assembler.reply()
        for call in reply.choices[0].message.tool_calls or ():
            if call.id in assembler.faults:  # whoever runs it must see what is wrong with it
                call.function.arguments = "".join(assembler.drafts[call.id].arguments)
        return reply

    def chat_stream(
        self, *, messages: MessageList, tools: Definitions | None = None, **kwargs: Any
    ) -> AsyncGenerator[LLMStreamChunk, None]:
        """One reply in chunks. It is retried only until the first of them has been given."""
        return self.retried_chunks(messages, tools, kwargs, stream=True)

    async def retried_chunks(
        self, messages: MessageList, tools: Definitions | None, fields: dict[str, Any], stream: bool
    ) -> AsyncGenerator[LLMStreamChunk, None]:
        attempts = Attempts(self)
        fields = {name: value for name, value in fields.items() if name != "stream"}
        functions = [*filter(is_function, tools or ())] or None
        others = [each for each in tools or () if not is_function(each)]
        while True:
            begun = False
            model = attempts.model
            call = ModelCall(
                for_model(messages, model.source_name, model.request_traits),
                functions,
                fields,
                stream,
                others,
            )
            try:
                async with aclosing(model.attempt_reply(call)) as batches:
                    async for batch in batches:
                        for chunk in batch:
                            begun = begun or has_news(chunk)
                            yield chunk
                return
            except ModelError as error:
                if begun or (delay := attempts.delay_after(error)) is None:
                    raise
            await asyncio.sleep(delay)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model_name!r})"


def unpriced_in(model: Model) -> Model | None:
    """A model without a known price, among those that may answer for this one."""
    return next((each for each in model._chain if not each.call_tariff.is_known), None)


class Attempts:
    """Decides, after each failure of one model call, which model to ask next and when."""

    def __init__(self, model: Model) -> None:
        self.model, *self._later = model._chain
        self._failures = 0

    def will_retry(self, error: ModelError) -> bool:
        """Whether the same model gets another attempt after this failure."""
        has_attempts = self._failures + 1 < self.model.max_retries
        return error.retryable and has_attempts and (error.retry_after or 0) <= MAX_RETRY_AFTER

    def delay_after(self, error: ModelError) -> float | None:
        """Seconds to wait before the next attempt, or None to give up."""
        if self.will_retry(error):
            backoff = min(self.model.retry_delay * 2.0 ** min(self._failures, 30), MAX_BACKOFF)
            self._failures, asked = self._failures + 1, error.retry_after
            return backoff * random.uniform(0.75, 1.25) if asked is None else asked * random.uniform(1, 1.1)
        if not self._later or isinstance(error, RefusalError | TruncatedError):
            return None
        self.model, self._failures = self._later.pop(0), 0
        return 0.0

    def turn_to(self, model: Model) -> None:
        if model is not self.model:
            self.model, self._failures = model, 0


class Switches:
    """What `agentfn.testing` turns for the whole process."""

    stand_in: Switch[Model | None] = Switch(None)
    real_calls_blocked = Switch(False)

    @classmethod
    def check_real_call(cls, model: LLM_Interface) -> None:
        if cls.real_calls_blocked.value:
            raise ConfigError(
                f"real model calls are blocked, and {model.model_name} was called. "
                "Use a ScriptedModel or a Recording from agentfn.testing."
            )
