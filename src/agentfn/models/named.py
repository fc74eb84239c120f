"""Models that stand for others: a name such as "provider/model", a user's own model, and a `Fallback`."""

import inspect
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from agentfn.errors import AgentError, ConfigError, ModelError
from agentfn.events.outputs import closing_stream
from agentfn.messages.history import copy_messages
from agentfn.messages.jsontext import copy_data, to_data
from agentfn.messages.wire import chunk_of
from agentfn.models.addresses import address_of, given_address, region_at
from agentfn.models.audience import Traits
from agentfn.models.base import Batches, LLM_Interface, Model, ModelCall, Switches
from agentfn.models.clouds import SignIn, token_in
from agentfn.models.compatible import MODEL_CLASSES, OpenAICompatible
from agentfn.models.http.keys import APIKeyPool, Keys
from agentfn.models.http.model import HTTPModel
from agentfn.models.prices import Tariff, checked_prices
from agentfn.models.protocols.chat.reader import ChatReader
from agentfn.models.providers import PROVIDERS, Provider
from agentfn.models.reply.failures import provider_error
from agentfn.models.secrets import key_variables


def resolve_model(model: LLM_Interface | str) -> Model:
    return named_model(model) if isinstance(model, str) else as_model(model)


def named_model(name: str, **settings: Any) -> Model:
    """Make the model of a name such as "openai/gpt-6-sol", with other settings than the default ones.

    Without settings, you can give an agent the name itself. An unknown provider raises `ConfigError`.

    Args:
        **settings: Those of `OpenAICompatible`, such as `max_retries`. `api_key`, `base_url` and a cloud's
            `region` and `project` take the place of their environment variables.
    """
    if not isinstance(name, str):
        raise TypeError(f"named_model takes a name such as 'openai/gpt-6-sol', not {type(name).__name__}")
    prefix, _, model_name = name.partition("/")
    if prefix == "local":
        from agentfn.models.local.model import LocalModel, shared_local_model

        source = model_name or None
        return LocalModel(source, **settings) if settings else shared_local_model(source)
    provider, colon, api = prefix.partition(":")
    if provider not in PROVIDERS or not model_name:
        raise ConfigError(
            f"{name!r} is not a model name: write 'local' or 'provider/model', "
            f"where the provider is one of {', '.join(PROVIDERS)}"
        )
    if colon and api not in MODEL_CLASSES:
        raise ConfigError(f"{name!r}: the protocol after the colon is one of {', '.join(MODEL_CLASSES)}")
    return _NamedModel(provider, api, model_name, settings)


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


class _NamedModel(Model):
    """Reads a model's address and key from the environment together, at the first call that finds both.

    If they were read separately, a `.env` loaded in between would send its key to the wrong address.
    """

    def __init__(self, provider: str, api: str, model_name: str, settings: dict[str, Any]) -> None:
        self.model_name = model_name
        self._provider_name, self._chosen_api = provider, api
        self._found: HTTPModel | None = None
        rules = self._rules()
        self._keys: Keys | APIKeyPool | None = settings.get("api_key")
        places = ["base_url", *(name for name in ("region", "project") if name in rules.url_parts)]
        self._place = {name: settings.get(name) for name in places}
        self._settings = {name: settings[name] for name in settings if name not in ("api_key", *places)}
        if settings:
            self._check_settings()
        if rules.key_variable:
            key_variables.add(rules.key_variable)
        elif not rules.cloud and given_address(rules, self._place):
            self._model()  # there is no key to wait for

    def _check_settings(self) -> None:
        """Report a mistake now, though the model is made only at its first call."""
        known = ["api_key", *self._place, *list(inspect.signature(HTTPModel).parameters)[3:]]
        if unknown := [name for name in self._settings if name not in known]:
            raise ConfigError(f"{self._name} has no setting {unknown[0]!r}; it has {', '.join(known)}")
        for name, value in self._place.items():
            if not (value is None or (isinstance(value, str) and value.strip())):
                raise ConfigError(f"{name} must be a string that is not empty")
        if isinstance(self._keys, Iterator):
            self._keys = [*self._keys]
        address = given_address(Provider(), self._place) or "http://localhost"
        OpenAICompatible("" if self._keys is None else self._keys, "-", address, **self._settings)

    @property
    def _name(self) -> str:
        return f"{self._provider_name}/{self.model_name}"

    @property
    def context_window(self) -> int | None:  # type: ignore[override]
        return self._found.context_window if self._found else self._settings.get("context_window")

    @property
    def call_tariff(self) -> Tariff:
        return (self._found or self._from_environment()).call_tariff

    @property
    def job_identity(self) -> tuple[str, dict[str, Any]]:
        return (self._found or self._from_environment()).job_identity

    @property
    def request_traits(self) -> Traits:
        return (self._found or self._from_environment()).request_traits

    @property
    def chain(self) -> Sequence[Model]:
        # Report a missing key only when this model is called, since a Fallback may never need it.
        with suppress(ConfigError):
            return (self._model(),)
        return (self,)

    def attempt_reply(self, call: ModelCall) -> Batches:
        Switches.check_real_call(self)
        return self._model().attempt_reply(call)

    def _model(self) -> HTTPModel:
        # After a sign-in that has never worked, the user may have set a key or another identity.
        if self._found is None or (self._keys is None and self._found.api_key_pool._has_only_failed):
            model = self._from_environment()
            model.api_key_pool._read_keys()
            self._found = model
        return self._found

    def _rules(self) -> Provider:
        return PROVIDERS[self._provider_name].for_model(self.model_name, self._chosen_api).in_environment()

    def _keys_for(self, provider: Provider, base_url: str) -> Keys | APIKeyPool:
        variable, cloud = provider.key_variable, provider.cloud
        if self._keys is not None:
            return self._keys
        if not cloud or os.environ.get(variable or "", "").strip():
            return f"${{{variable}}}" if variable else ""
        if os.environ.get(provider.token_variable or "", "").strip():
            return token_in(provider.token_variable or "")
        return SignIn(
            cloud, region_at(base_url, provider, self._place) if cloud.needs_region else "", variable
        )

    def _from_environment(self) -> HTTPModel:
        provider = self._rules()
        try:
            base_url = address_of(provider, self._place)
            keys = self._keys_for(provider, base_url)
        except ConfigError as error:
            raise ConfigError(f"{self._name}: {error}") from None
        name = provider.model_prefix + self.model_name.removeprefix(provider.model_prefix)
        pool = keys if isinstance(keys, APIKeyPool) else APIKeyPool(keys, self._provider_name)
        model = MODEL_CLASSES[provider.api](pool, name, base_url, **self._settings)
        if model.context_window is None:
            del model.context_window  # so that the price table's is used
        if self._chosen_api:
            model._provider = replace(model._provider, responses="never")
        elif provider.responses_models is not None:
            is_new = re.match(provider.responses_models, self.model_name)
            when: Any = "preferred" if is_new else "if_needed"
            is_elsewhere = given_address(provider, self._place) not in ("", provider.base_url)
            model._provider = replace(model._provider, responses=when, may_lack_responses=is_elsewhere)
        return model

    def __repr__(self) -> str:
        return f"<model {self._name}>"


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
    def job_identity(self) -> tuple[str, dict[str, Any]]:
        name, fields = self._extended.job_identity if self._extended else super().job_identity
        return f"{self.provider_label} {name}", fields

    @property
    def request_traits(self) -> Traits:
        if self._extended is None:
            return super().request_traits
        # A subclass that overrides `chat` is taken to pass the request on to the class that it extends.
        return replace(self._extended.request_traits, schema_mode=True, schema_with_tools=False)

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


class Fallback(Model):
    """A model that tries several in order, as in `Fallback("openai/gpt-6-sol", "local")`.

    It moves on when one has failed and used up its own retries, and every model call starts again at the
    first. A refusal or a cut-off reply is not the provider's failure, and is raised.
    """

    def __init__(self, *models: LLM_Interface | str) -> None:
        if not models:
            raise ConfigError("Fallback needs at least one model")
        self._models = [resolve_model(model) for model in models]
        self.model_name = self._models[0].model_name
        self._window: int | None = None

    @property
    def context_window(self) -> int | None:
        """The smallest known window among the models. Some learn theirs only at their first call."""
        known = filter(None, (model.context_window for model in self._models))
        return self._window or min(known, default=None)

    @context_window.setter
    def context_window(self, tokens: int | None) -> None:
        self._window = tokens

    @property
    def chain(self) -> Sequence[Model]:
        return [each for model in self._models for each in model.chain]

    def attempt_reply(self, call: ModelCall) -> Batches:
        return self._models[0].attempt_reply(call)

    def __repr__(self) -> str:
        return f"Fallback({', '.join(map(repr, self._models))})"
