"""The model classes, one for each protocol."""

import os
from typing import Self

from agentfn.models.config import read_provider_file
from agentfn.models.http.model import HTTPModel


class _Loadable(HTTPModel):
    @classmethod
    def load_from_json_file(cls, json_path: str | os.PathLike[str]) -> dict[str, dict[str, Self]]:
        """`{provider: {model_name: model}}` from a provider.json. An entry's `"api"` overrides this class."""
        return read_provider_file(json_path, cls._api, MODEL_CLASSES | {cls._api: cls})  # type: ignore[return-value]


class OpenAICompatible(_Loadable):
    """A model at `{base_url}/chat/completions`. If the server asks for Responses instead, it gets that."""

    _api = "chat"


class OpenAIResponsesCompatible(_Loadable):
    """A model at `{base_url}/responses`."""

    _api = "responses"


class AnthropicCompatible(_Loadable):
    """A model at `{base_url}/v1/messages`. The `/v1` may be part of `base_url` or not."""

    _api = "anthropic"


MODEL_CLASSES: dict[str, type[HTTPModel]] = {
    kind._api: kind for kind in (OpenAICompatible, OpenAIResponsesCompatible, AnthropicCompatible)
}


def load_models(path: str | os.PathLike[str]) -> dict[str, dict[str, HTTPModel]]:
    """`{provider: {model_name: model}}` from a provider.json whose entries may use any protocol."""
    return read_provider_file(path, "chat", MODEL_CLASSES)
