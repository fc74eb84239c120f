"""The interface of a model, and how a call of one is tried again."""

import asyncio
import random
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, aclosing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

from agentfn.errors import AgentError, ConfigError, ModelError, RefusalError, TruncatedError
from agentfn.messages.history import MessageList
from agentfn.messages.wire import LLMResponse, LLMStreamChunk
from agentfn.models.audience import Traits, for_model
from agentfn.models.prices import Prices, Tariff, checked_prices
from agentfn.models.reply.assemble import Assembler
from agentfn.models.reply.chunks import has_news
from agentfn.models.secrets import holds_credential, secrets_in
from agentfn.models.settings import check_not_ours

MAX_RETRY_AFTER = 120.0
MAX_BACKOFF = 30.0

R = TypeVar("R")
T = TypeVar("T")
Definitions = list[dict[str, Any]]
Batches = AsyncGenerator[list[LLMStreamChunk], None]


@dataclass
class ModelCall:
    """One request to a model, in OpenAI's chat form, as `ScriptedModel.requests` lists them."""

    messages: MessageList
    """The request's messages, of which the system prompt is the first."""
    tools: Definitions | None
    fields: dict[str, Any]
    """The other request fields, such as `max_tokens`."""
    stream: bool
    provider_tools: Definitions = field(default_factory=list)
    """Tools that the provider runs itself, in the provider's own form."""
    in_line: AbstractContextManager[None] | None = field(default=None, compare=False, repr=False)
    """Entered for as long as the request waits for the model's rate limit."""

    @property
    def all_tools(self) -> Definitions | None:
        """The definitions of your tools, followed by those of the provider's own."""
        return [*(self.tools or ()), *self.provider_tools] or self.tools

    def withhold_credentials(self, model: "Model", owner: "Model", written: Mapping[str, Any]) -> list[str]:
        """Take out the credentials that were meant for `owner`, if `model` is at another host, and name them.

        Those are the provider's tools that hold one, and such request fields as are also in `written`.
        """
        if model is owner or model.host == owner.chain[0].host:
            return []
        names = []
        for holder in ("extra_headers", "extra_query", "extra_body"):
            given, owners = self.fields.get(holder) or {}, written.get(holder) or {}
            shared = (key for key in given if given[key] == owners.get(key))
            if found := [key for key in shared if holds_credential(key, given[key])]:
                self.fields = self.fields | {holder: {key: given[key] for key in given if key not in found}}
                names += found
        tools = [tool for tool in self.provider_tools if secrets_in(tool)]
        self.provider_tools = [tool for tool in self.provider_tools if tool not in tools]
        return names + [str(tool.get("name") or tool.get("type")) for tool in tools]


def is_function(definition: dict[str, Any]) -> bool:
    """Whether a tool is written in OpenAI's chat form, which every protocol can translate."""
    return "function" in definition and definition.get("type", "function") == "function"


class LLM_Interface(ABC):
    """The base class of models. To add your own, subclass it with `model_name`, `chat` and `chat_stream`.

    The methods may return this library's replies and chunks, the OpenAI SDK's, or dicts of the same shape.
    """

    model_name: str
    context_window: int | None = None
    """How many tokens the model can take, if that is known. Long conversations are summarised to fit it."""
    prices: Prices | None = None
    """US dollars for a million tokens, such as `{"input": 2, "output": 10}`."""

    @abstractmethod
    async def chat(self, *, messages: MessageList, tools: Definitions | None = None, **kwargs: Any) -> Any:
        """Give the model's whole reply to OpenAI-style `messages`. `kwargs` are the other request fields."""

    @abstractmethod
    def chat_stream(
        self, *, messages: MessageList, tools: Definitions | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        """Yield the model's reply to OpenAI-style `messages` in chunks. `kwargs` are the other fields."""


class Model(LLM_Interface):
    """One of agentfn's own models. Give it to `@llm_chat` or `@llm_function`, or call `chat` yourself.

    Of what it adds to `LLM_Interface`, only `max_retries` and `retry_delay` are for users.
    """

    max_retries = 1
    """How many attempts one model call gets, the first included."""
    retry_delay = 1.0
    """The seconds before the second attempt. The wait doubles from there."""
    host = ""
    """The host and port that requests go to, if they leave the process."""

    @abstractmethod
    def attempt_reply(self, call: ModelCall) -> Batches:
        """agentfn calls this for one attempt. It yields batches of chunks, even without streaming."""

    @property
    def source_name(self) -> str:
        """This model's name in a history. It marks reasoning that may be sent back only to this model."""
        return self.model_name

    @property
    def job_identity(self) -> tuple[str, dict[str, Any]]:
        """The name and the standing request fields by which a job tells this model's answers from others."""
        return self.source_name, {}

    @property
    def request_traits(self) -> Traits:
        """What this model's API accepts, by which agentfn shapes its requests."""
        return Traits()

    @property
    def call_tariff(self) -> Tariff:
        """The prices from which agentfn works out what a call to this model costs."""
        return Tariff(checked_prices(self.prices))

    @cached_property
    def provider_label(self) -> str:
        """The provider's name in traces."""
        return type(self).__name__

    def _part_named_by(self, error: ModelError, call: ModelCall) -> str:
        """The JSON of that part of the request to which the provider's error points, if it does."""
        return ""

    @property
    def chain(self) -> Sequence["Model"]:
        """The models that a call tries, in order. Only a `Fallback` has more than one."""
        return (self,)

    async def chat(
        self, *, messages: MessageList, tools: Definitions | None = None, **kwargs: Any
    ) -> LLMResponse:
        """Send OpenAI-style `messages` without an agent, and give the whole reply. No tool is run.

        `kwargs` are request fields, such as `max_tokens`. It raises `ModelError` once the retries are spent.
        """
        assembler = Assembler()
        async for chunk in self.retried_chunks(messages, tools, kwargs, stream=False):
            assembler.add(chunk)
        reply = assembler.reply()
        for call in reply.choices[0].message.tool_calls or ():
            if call.id in assembler.faults:  # keep the faulty arguments, so that the caller sees them
                call.function.arguments = "".join(assembler.drafts[call.id].arguments)
        return reply

    def chat_stream(
        self, *, messages: MessageList, tools: Definitions | None = None, **kwargs: Any
    ) -> AsyncGenerator[LLMStreamChunk, None]:
        """Send OpenAI-style `messages` without an agent, and yield the reply in chunks. No tool is run.

        `kwargs` are request fields, such as `max_tokens`. It is retried only until the first chunk has come.
        """
        return self.retried_chunks(messages, tools, kwargs, stream=True)

    async def retried_chunks(
        self, messages: MessageList, tools: Definitions | None, fields: dict[str, Any], stream: bool
    ) -> AsyncGenerator[LLMStreamChunk, None]:
        """Yield one reply's chunks, with retries. Use `chat` or `chat_stream`, which are built on this."""
        attempts = Attempts(self.chain)
        fields = {name: value for name, value in fields.items() if name != "stream"}
        check_not_ours(fields)
        functions = [*filter(is_function, tools or ())] or None
        others = [each for each in tools or () if not is_function(each)]

        async def prepare() -> ModelCall:
            sent = for_model(messages, attempts.model.source_name, attempts.model.request_traits)
            call = ModelCall(sent, functions, fields, stream, others)
            call.withhold_credentials(attempts.model, self, fields)
            return call

        async def until_first_token(call: ModelCall) -> tuple[list[LLMStreamChunk], Batches]:
            first, batches = [], attempts.model.attempt_reply(call)
            async for batch in batches:
                first += batch
                if stream and any(map(has_news, batch)):
                    break
            return first, batches

        async def failed(_: ModelCall, error: AgentError) -> float | None:
            return attempts.delay_after(error) if isinstance(error, ModelError) else None

        first, rest = await retried(prepare, until_first_token, failed)
        async with aclosing(rest):
            for chunk in first:
                yield chunk
            async for batch in rest:
                for chunk in batch:
                    yield chunk

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model_name!r})"


async def retried(
    prepare: Callable[[], Awaitable[R]],
    attempt: Callable[[R], Awaitable[T]],
    failed: Callable[[R, AgentError], Awaitable[float | None]],
) -> T:
    """Make attempts, each with a fresh request, until one succeeds or `failed` gives no seconds to wait."""
    while True:
        request = await prepare()
        try:
            return await attempt(request)
        except AgentError as error:
            if (delay := await failed(request, error)) is None:
                raise
        await asyncio.sleep(delay)


class Attempts:
    """Decides, after each failure of one model call, which of the models to ask next and when."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.model, *self._later = models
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


class Switch(Generic[T]):
    """A setting that `with` blocks change for the whole process.

    Blocks may overlap in any order. Code inside one sees that one's value, and other code the latest.
    """

    def __init__(self, default: T) -> None:
        self._default = default
        self._open: dict[object, T] = {}
        self._entered: ContextVar[tuple[object, ...]] = ContextVar("switch", default=())

    @property
    def value(self) -> T:
        if not (blocks := self._open and self._open.copy()):
            return self._default
        own = [block for block in self._entered.get() if block in blocks]
        return blocks[(own or [*blocks])[-1]]

    @contextmanager
    def set_to(self, value: T) -> Iterator[None]:
        block = object()
        self._open[block] = value
        # No token to reset: a fixture may leave its block in another context than it entered it in.
        self._entered.set((*(each for each in self._entered.get() if each in self._open), block))
        try:
            yield
        finally:
            del self._open[block]


class Switches:
    """Process-wide switches that `agentfn.testing` sets."""

    stand_in: Switch[Model | None] = Switch(None)
    real_calls_blocked = Switch(False)

    @classmethod
    def check_real_call(cls, model: LLM_Interface) -> None:
        if cls.real_calls_blocked.value:
            raise ConfigError(
                f"real model calls are blocked, and {model.model_name} was called. "
                "Use a ScriptedModel or a Recording from agentfn.testing."
            )
