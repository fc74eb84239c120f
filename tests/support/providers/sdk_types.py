"""Checking our requests against the official SDKs' types."""

from collections.abc import Iterator

import anthropic
from openai.types import responses
from openai.types.chat import completion_create_params
from pydantic import ConfigDict, TypeAdapter

REQUEST_TYPES = {
    "chat": completion_create_params.CompletionCreateParams,
    "responses": responses.ResponseCreateParams,
    "anthropic": anthropic.types.MessageCreateParams,
}
ADAPTERS = {
    api: TypeAdapter(kind, config=ConfigDict(defer_build=True)) for api, kind in REQUEST_TYPES.items()
}


def drained(value):
    """Pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict):
        return {key: drained(item) for key, item in value.items()}
    return [drained(item) for item in value] if isinstance(value, list | Iterator) else value


def check_against_the_sdk(server):
    for request in server.requests:
        # A field that the SDK does not know would be dropped, and show as a difference.
        assert drained(ADAPTERS[request.api].validate_python(request.json)) == request.json
