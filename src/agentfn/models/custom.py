"""A user's own `LLM_Interface`, as a model that the loop can call."""

import msgspec

from agentfn.errors import AgentError, ModelError
from agentfn.events.outputs import closing_stream
from agentfn.messages.history import copy_messages
from agentfn.messages.jsontext import copy_data, to_data
from agentfn.messages.wire import chunk_of
from agentfn.models.audience import Traits
from agentfn.models.base import Batches, LLM_Interface, Model, ModelCall
from agentfn.models.prices import Tariff, checked_prices
from agentfn.models.protocols.chat.reader import ChatReader
from agentfn.models.reply.failures import provider_error


class _UsersModel(Model):
    """A user's own `chat` and `chat_stream`, which do their own retrying."""

    def __init__(self, inner: LLM_Interface) -> None:
        self._inner = inner
        self.model_name = inner.model_name
        self.context_window = getattr(inner, "context_window", None)
        self.provider_label = type(inner).__name__
        self._extended = inner if isinstance(inner, Model) else None
        self.host = self._extended.host if self._extended else ""

    @property
    def request_traits(self) -> Traits:
        if self._extended is None:
            return super().request_traits
        # A subclass that overrides `chat` is taken to pass the request on to the class that it extends.
        traits = self._extended.request_traits
        return msgspec.structs.replace(traits, schema_mode=True, schema_with_tools=False)

    @property
    def call_tariff(self) -> Tariff:
        if self._extended is not None:
            return self._extended.call_tariff
        return Tariff(checked_prices(getattr(self._inner, "prices", None)))

    async def attempt_reply(self, call: ModelCall) -> Batches:
        messages, tools = copy_messages(call.messages), copy_data(call.all_tools)
        request = {"messages": messages, "tools": tools, **call.fields}
        reader = ChatReader()
        try:
            if not call.stream:
                reply = await self._inner.chat(**request)
                yield [reader.whole(to_data(reply))]
                return
            async with closing_stream(self._inner.chat_stream(**request)) as chunks:
                async for chunk in chunks:
                    shaped = chunk_of(content=chunk) if isinstance(chunk, str) else chunk
                    yield [reader.streamed(to_data(shaped))]
            if last := reader.end():
                yield [last]
        except AgentError:
            raise
        except Exception as error:
            if isinstance(status := getattr(error, "status_code", None), int):  # an SDK's HTTP error
                raise provider_error(getattr(error, "body", None) or str(error), status) from error
            raise ModelError(f"{self.model_name} raised {type(error).__name__}: {error}") from error


def as_model(model: LLM_Interface) -> Model:
    if isinstance(model, Model) and all(
        getattr(getattr(model, name), "__func__", None) is getattr(Model, name)
        for name in ("chat", "chat_stream")
    ):
        return model
    if not (hasattr(model, "chat") and hasattr(model, "model_name")):
        raise TypeError(
            "a model is a name such as 'openai/gpt-6-sol', or an LLM_Interface with a model_name, "
            f"not {type(model).__name__}"
        )
    return _UsersModel(model)
