"""The model classes, one for each protocol, and loading them from a provider.json."""

import inspect
import os
from typing import Any, Self

from agentfn.errors import ConfigError
from agentfn.models.http.keys import APIKeyPool
from agentfn.models.http.model import HTTPModel
from agentfn.models.settings import read_json_file


class _Loadable(HTTPModel):
    @classmethod
    def load_from_json_file(cls, json_path: str | os.PathLike[str]) -> dict[str, dict[str, Self]]:
        """Read the models of a provider.json, and give them as `{provider: {model_name: model}}`.

        Each is of this class, unless its entry names another `"api"`. A faulty file raises `ConfigError`.
        """
        return _load(json_path, cls)  # type: ignore[return-value]


class OpenAICompatible(_Loadable):
    """A model behind OpenAI's Chat Completions API, at any provider or on a server of your own.

    ```python
    model = OpenAICompatible("${MY_API_KEY}", "my-model", "https://example.com/v1")
    ```

    Requests go to `{base_url}/chat/completions`. If the server asks for the Responses API, it gets that.
    """

    _api = "chat"


class OpenAIResponsesCompatible(_Loadable):
    """A model behind OpenAI's Responses API, whose requests go to `{base_url}/responses`."""

    _api = "responses"


class AnthropicCompatible(_Loadable):
    """A model behind Anthropic's Messages API, at `{base_url}/v1/messages`. `base_url` may end in `/v1`."""

    _api = "anthropic"


MODEL_CLASSES: dict[str, type[HTTPModel]] = {
    kind._api: kind for kind in (OpenAICompatible, OpenAIResponsesCompatible, AnthropicCompatible)
}


def load_models(path: str | os.PathLike[str]) -> dict[str, dict[str, HTTPModel]]:
    """Read the models of a provider.json, and give them as `{provider: {model_name: model}}`.

    The file is `{provider: [entry, ...]}`. An entry has `model_name`, `api_keys` and `base_url`, and may have
    other settings of `OpenAICompatible` and an `api`: "chat", "responses" or "anthropic". A faulty file
    raises `ConfigError`.
    """
    return _load(path, OpenAICompatible)


def _load(path: str | os.PathLike[str], default: type[HTTPModel]) -> dict[str, dict[str, HTTPModel]]:
    data = read_json_file(path)
    if not isinstance(data, dict):
        raise ConfigError(f"{path} must hold an object: {{provider: [entry, ...]}}")
    models: dict[str, dict[str, HTTPModel]] = {}
    for provider, entries in data.items():
        if not isinstance(entries, list):
            raise ConfigError(f"{path}: {provider} must be a list of entries")
        models[provider] = {}
        for position, entry in enumerate(entries):
            name = entry.get("model_name") if isinstance(entry, dict) else None
            where = f"{path}: {provider}[{position}]" + (f" ({name})" if name else "")
            try:
                model = _from_entry(entry, provider, default)
            except ConfigError as error:
                raise ConfigError(f"{where}: {error}") from None
            if name in models[provider]:
                raise ConfigError(f"{where}: model_name is the same as in an earlier entry")
            model.api_key_pool._where = f"{where}: api_keys"
            models[provider][model.model_name] = model
    _check_some_key([model for by_name in models.values() for model in by_name.values()])
    return models


def _from_entry(entry: Any, provider: str, default: type[HTTPModel]) -> HTTPModel:
    if not isinstance(entry, dict):
        raise ConfigError("an entry must be an object")
    known = ["api", "api_keys", *list(inspect.signature(HTTPModel).parameters)[1:]]
    for name in entry:
        if name not in known:
            raise ConfigError(f"there is no field {name!r}; the fields are {', '.join(known)}")
    for name in ("model_name", "api_keys", "base_url"):
        if name not in entry:
            raise ConfigError(f"{name} is missing")
    settings = {name: _as_meant(value) for name, value in entry.items()}
    classes = MODEL_CLASSES | {default._api: default}
    api, keys = settings.pop("api", default._api), settings.pop("api_keys")
    if not isinstance(api, str) or api.lower() not in classes:
        raise ConfigError(f"api must be one of {', '.join(classes)}, not {api!r}")
    pool = APIKeyPool(keys if isinstance(keys, list | str) else [], provider)
    return classes[api.lower()](pool, **settings)


def _as_meant(value: Any) -> Any:
    """Text without stray spaces, and 3.0 as a whole number."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.strip() if isinstance(value, str) else value


def _check_some_key(models: list[HTTPModel]) -> None:
    """Raise unless at least one model has a key. A shared file may list providers that this user lacks."""
    failures = []
    for model in models:
        try:
            model.api_key_pool._read_keys()
            return
        except ConfigError as error:
            failures.append(error)
    if failures:
        raise failures[0]
