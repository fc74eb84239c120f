"""Everything in which providers differ, as one table."""

import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import field
from msgspec.structs import replace

from agentfn import errors
from agentfn.errors import ModelError
from agentfn.models.audience import Traits
from agentfn.models.clouds import AWS, ENTRA, GOOGLE, Cloud

Changes = dict[str, Any]
"""New values for some fields of a `Provider`."""
RateCount = Literal["usage", "uncached", "prompt", "at_least_max_tokens", "prompt_and_max_tokens"]


class Provider(Traits, frozen=True, kw_only=True):
    # Address and protocol.
    base_url: str = ""
    key_variable: str | None = None
    api: str = "chat"
    url_variable: str | None = None
    """The environment variable that overrides `base_url`."""
    url_path: str = ""
    path_rule: Literal["if_none", "after", "at_own_hosts"] = "if_none"
    """Where `url_path` goes. `addresses.py` says what each value means."""
    replaced_path: str = ""
    """If an address ends with this, `url_path` takes the place of that ending."""
    url_parts: Mapping[str, tuple[str, ...]] = {}
    """For each `{name}` in an address, the environment variables that may give it."""
    region_urls: Mapping[str, str] = {}
    """The addresses of the regions that `base_url` does not fit."""
    other_hosts: tuple[str, ...] = ()
    """Globs of other host names that belong to this provider."""
    shared_hosts: tuple[str, ...] = ()
    """Such hosts that serve many makers' models. For one that is not in `by_model`, they are gateways."""
    key_headers: tuple[str, ...] = ()
    """The headers that carry an API key, if not the protocol's usual one. A token is always a bearer's."""
    token_variable: str | None = None
    """The environment variable that may hold a token, if there is no key."""
    cloud: Cloud | None = None
    """Where a token comes from otherwise."""
    model_prefix: str = ""
    """What the provider wants before the model's name. A model that is given by name may leave it out."""
    raw_predict: bool = False
    """Whether Messages has Vertex's form, with the model in the path and the version in the body."""
    responses_models: str | None = None
    """The pattern of the models that, when given by name, go by Responses."""
    responses: Literal["never", "if_asked", "if_needed", "preferred", "for_tools", "always"] = "if_asked"
    """When a Chat Completions model goes by Responses. `http/request.py` says what each value means."""
    may_lack_responses: bool = False
    """Whether the server is at another address, and has not yet been seen to support Responses."""

    # Messages.
    picks_fields: bool = True
    call_id: str | None = None
    """The pattern that tool call ids must match."""
    user_after_tool: bool = True
    reasoning_fields: tuple[str, ...] = ("reasoning_content", "reasoning_details")
    """The message fields in which the provider accepts its earlier reasoning."""
    thinking_parts: bool = False
    """Whether the provider accepts its earlier reasoning as parts of the content."""
    needs_reasoning_content: bool = False
    """Whether every assistant message in a conversation with tools must have `reasoning_content`."""
    stand_in_signature: str | None = None
    """The thought signature for calls that another model made."""
    cache_marks: bool = False
    """Chat Completions requests are cached only up to a mark."""
    file_shapes: Mapping[str, str] = field(default_factory=lambda: {"PDF": "file", "audio": "as_it_is"})
    """For each form of file that the provider takes, its shape in `protocols/chat/writer.py`."""

    # Request fields.
    limit_field: str | None = None
    """The only name that Chat Completions takes for the limit on a reply's tokens."""
    default_max_tokens: int = 32_000
    """The default `max_tokens`, which Anthropic's protocol requires. It has to cover thinking too."""
    stream_usage: bool = True
    """Whether the provider accepts `stream_options`."""
    encrypted_reasoning: bool = True
    """Whether the provider accepts the `include` field that asks Responses for encrypted reasoning."""
    streams_only: bool = False
    schema_beside_tools: bool = True
    """A request with a schema may at least list tools that are switched off."""

    # Failures.
    errors: tuple[tuple[str, type[ModelError]], ...] = ()
    """Overrides of the usual error classes. The first pattern found in "status code message" decides."""
    window_path: str | None = None
    """For a server that silently drops old messages, the path at which it reports its context window."""
    rate_count: RateCount = "usage"
    """What counts toward tokens per minute. `http/token_counts.py` says what each value means."""

    # Cost.
    listed_as: str | None = None
    """The provider's name in the table of the `prices` extra."""
    reports_cost: bool = False
    regional_percent: int = 100
    """The price outside Vertex's global location, in per cent of the table's."""

    by_model: tuple[tuple[str, Changes], ...] = ()
    """Changes for the models whose names match."""
    on_messages: Mapping[str, Any] = {}
    """Changes for the models that speak Anthropic's protocol."""
    by_variable: tuple[tuple[str, Changes], ...] = ()
    """Changes for a model that is given by name, if an environment variable that matches is set."""

    def for_model(self, model_name: str, api: str = "") -> "Provider":
        """The rules for one model. Its `api` is the protocol that was asked for, or else its usual one."""
        provider = self._changed(self.by_model, model_name)
        api = api or provider.api
        provider = replace(provider, api=api, **(provider.on_messages if api == "anthropic" else {}))
        return provider._changed(_BY_PROTOCOL[api], model_name)

    def in_environment(self) -> "Provider":
        variables = filter(os.environ.get, os.environ) if self.by_variable else ()
        return self._changed(self.by_variable, *variables)

    def has_host(self, host: str) -> bool:
        return any(fnmatchcase(host, pattern) for pattern in self.other_hosts + self.shared_hosts)

    def is_gateway(self, host: str, model_name: str) -> bool:
        is_shared = any(fnmatchcase(host, pattern) for pattern in self.shared_hosts)
        return is_shared and not any(re.match(pattern, model_name) for pattern, _ in self.by_model)

    def _changed(self, cases: tuple[tuple[str, Changes], ...], *names: str) -> "Provider":
        provider = self
        for pattern, changes in cases:
            if any(re.match(pattern, name) for name in names):
                provider = replace(provider, **changes)
        return provider


_OPENAI = Provider(
    base_url="https://api.openai.com/v1",
    key_variable="OPENAI_API_KEY",
    url_variable="OPENAI_BASE_URL",
    responses_models=r"gpt-(5\.([4-9]|\d\d)|[6-9]|\d\d(?!-turbo)|daybreak|rosalind)"
    r"|(gpt|o\d).*-(pro|codex|deep-research)\b",
    schema_subset="openai",
    schema_with_tools=True,
    call_id=r".{1,40}",
    by_model=((r"o\d|gpt-([5-9]|\d\d(?!-turbo))", {"limit_field": "max_completion_tokens"}),),
    rate_count="at_least_max_tokens",
    listed_as="openai",
)
# Gemini's thought signatures are sent back for tool calls, but not for plain text.
_GEMINI: Changes = {
    "schema_beside_tools": False,
    "stand_in_signature": "skip_thought_signature_validator",
    "file_shapes": {"PDF": "image_url", "audio": "as_it_is"},
}
_CLAUDE = (r"(?i).*claude", {"api": "anthropic"})
_VERTEX_PATH = "/v1/projects/{project}/locations/{region}"
_RAW_PREDICT_PATH = "/publishers/anthropic/models"

PROVIDERS = {
    "openai": _OPENAI,
    "anthropic": Provider(
        base_url="https://api.anthropic.com/v1",
        key_variable="ANTHROPIC_API_KEY",
        api="anthropic",
        url_variable="ANTHROPIC_BASE_URL",
        schema_with_tools=True,
        rate_count="uncached",
        listed_as="anthropic",
    ),
    "openrouter": Provider(
        base_url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        file_shapes={"PDF": "file", "PDF at a URL": "file", "audio": "as_it_is"},
        by_model=(
            (r"~?anthropic/", {"cache_marks": True, "schema_subset": "anthropic"}),
            (r"~?openai/", {"schema_subset": "openai"}),
        ),
        listed_as="openrouter",
        reports_cost=True,
    ),
    "deepseek": Provider(
        base_url="https://api.deepseek.com/v1",
        key_variable="DEEPSEEK_API_KEY",
        schema_mode=False,
        needs_reasoning_content=True,
        limit_field="max_tokens",
        listed_as="deepseek",
    ),
    "gemini": Provider(
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        rate_count="prompt",
        listed_as="google",
        **_GEMINI,
    ),
    "dashscope": Provider(
        base_url="https://dashscope.aliyuncs.com/compatible-mode/v1",
        key_variable="DASHSCOPE_API_KEY",
        url_variable="DASHSCOPE_BASE_URL",
        other_hosts=("dashscope-intl.aliyuncs.com", "dashscope-us.aliyuncs.com", "*.maas.aliyuncs.com"),
        errors=(
            (r"Free allocated quota|FreeTierOnly", errors.QuotaError),
            (r"^429 insufficient_quota", errors.RateLimitError),
        ),
    ),
    "groq": Provider(
        base_url="https://api.groq.com/openai/v1",
        key_variable="GROQ_API_KEY",
        schema_beside_tools=False,
        reasoning_fields=(),
        rate_count="uncached",
        listed_as="groq",
    ),
    "mistral": Provider(
        base_url="https://api.mistral.ai/v1",
        key_variable="MISTRAL_API_KEY",
        call_id=r"[A-Za-z0-9]{9}",
        user_after_tool=False,
        reasoning_fields=(),
        thinking_parts=True,
        file_shapes=dict.fromkeys(("PDF", "PDF at a URL"), "document_url")
        | dict.fromkeys(("audio", "audio at a URL"), "input_audio"),
        limit_field="max_tokens",
        stream_usage=False,
        listed_as="mistral",
    ),
    "azure": replace(
        _OPENAI,
        base_url="",
        key_variable="AZURE_OPENAI_API_KEY",
        url_variable="AZURE_OPENAI_ENDPOINT",
        url_path="/openai/v1",
        other_hosts=("*.openai.azure.com",),
        shared_hosts=("*.services.ai.azure.com", "*.cognitiveservices.azure.com"),
        token_variable="AZURE_OPENAI_AD_TOKEN",
        key_headers=("api-key",),
        cloud=ENTRA,
        rate_count="prompt_and_max_tokens",
        listed_as="azure",
        by_model=(*_OPENAI.by_model, _CLAUDE),
        on_messages={
            "url_path": "/anthropic",
            "replaced_path": "/openai/v1",
            "key_headers": ("x-api-key", "api-key"),
            "rate_count": "uncached",
            # Anthropic's variables go together, because they may be for another resource than OpenAI's.
            "by_variable": (
                (
                    r"ANTHROPIC_FOUNDRY_(RESOURCE|BASE_URL|API_KEY)$",
                    {
                        "base_url": "https://{resource}.services.ai.azure.com",
                        "url_parts": {"resource": ("ANTHROPIC_FOUNDRY_RESOURCE",)},
                        "url_variable": "ANTHROPIC_FOUNDRY_BASE_URL",
                        "path_rule": "at_own_hosts",
                        "key_variable": "ANTHROPIC_FOUNDRY_API_KEY",
                        "token_variable": None,
                    },
                ),
            ),
        },
    ),
    "bedrock": Provider(
        base_url="https://bedrock-mantle.{region}.api.aws",
        key_variable="AWS_BEARER_TOKEN_BEDROCK",
        url_variable="AWS_BEDROCK_BASE_URL",
        url_path="/v1",
        url_parts={"region": ("AWS_REGION", "AWS_DEFAULT_REGION")},
        path_rule="at_own_hosts",
        shared_hosts=("bedrock-mantle.*.api.aws",),
        key_headers=("authorization",),
        cloud=AWS,
        responses_models=r"openai\.gpt-\d",
        listed_as="aws",
        by_model=(
            # Mantle serves each model at only one of its two paths.
            (r"openai\.(?!gpt-oss)|xai\.|google\.gemma-[4-9]", {"url_path": "/openai/v1"}),
            (r"openai\.gpt-\d", {"schema_subset": "openai", "limit_field": "max_completion_tokens"}),
            _CLAUDE,
        ),
        on_messages={
            "url_variable": "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
            "url_path": "/anthropic",
            "schema_mode": False,  # Claude on Mantle does not enforce a JSON schema
        },
    ),
    "vertex": Provider(
        base_url="https://{region}-aiplatform.googleapis.com",
        url_path=f"{_VERTEX_PATH}/endpoints/openapi",
        url_parts={
            "project": ("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"),
            "region": ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"),
        },
        region_urls={"global": "https://aiplatform.googleapis.com"}
        | dict.fromkeys(("us", "eu"), "https://aiplatform.{region}.rep.googleapis.com"),
        shared_hosts=(
            "aiplatform.googleapis.com",
            "*-aiplatform.googleapis.com",
            "aiplatform.*.googleapis.com",
        ),
        key_headers=("authorization",),
        cloud=GOOGLE,
        listed_as="google",
        by_model=(
            (r"(google/)?gemini", _GEMINI | {"model_prefix": "google/"}),
            _CLAUDE,
            (r"(google/)?gemini-[3-9]|claude-[a-z]+-(4-[5-9]|[5-9])", {"regional_percent": 110}),
        ),
        on_messages={
            "url_variable": "ANTHROPIC_VERTEX_BASE_URL",
            "url_path": _VERTEX_PATH + _RAW_PREDICT_PATH,
            "path_rule": "after",
            "url_parts": {
                "project": ("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"),
                "region": ("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"),
            },
            "schema_with_tools": True,
        },
    ),
    "xai": Provider(
        base_url="https://api.x.ai/v1",
        key_variable="XAI_API_KEY",
        other_hosts=("*.api.x.ai",),
        responses_models="",
        schema_subset="openai",
        errors=(
            (r"Incorrect API key", errors.AuthenticationError),
            (r"available credits|spending limit", errors.QuotaError),
        ),
        listed_as="x-ai",
        reports_cost=True,
    ),
    "cerebras": Provider(
        base_url="https://api.cerebras.ai/v1",
        key_variable="CEREBRAS_API_KEY",
        schema_subset="minimal",
        schema_beside_tools=False,
        reasoning_fields=("reasoning",),
        limit_field="max_completion_tokens",
        listed_as="cerebras",
    ),
    "together": Provider(
        base_url="https://api.together.ai/v1",
        key_variable="TOGETHER_API_KEY",
        other_hosts=("api.together.xyz",),
        reasoning_fields=("reasoning", "reasoning_content"),
        file_shapes={"audio": "as_it_is", "audio at a URL": "audio_url"},
        limit_field="max_tokens",
        listed_as="together",
    ),
    "moonshot": Provider(
        base_url="https://api.moonshot.ai/v1",
        key_variable="MOONSHOT_API_KEY",
        url_variable="MOONSHOT_BASE_URL",
        url_path="/v1",
        other_hosts=("api.moonshot.cn",),
        needs_reasoning_content=True,
        errors=((r"exceeded_current_quota", errors.QuotaError),),
        listed_as="moonshotai",
    ),
    "zai": Provider(
        base_url="https://api.z.ai/api/paas/v4",
        key_variable="ZAI_API_KEY",
        url_variable="ZAI_BASE_URL",
        url_path="/api/paas/v4",
        other_hosts=("open.bigmodel.cn",),
        schema_mode=False,
        limit_field="max_tokens",
        errors=(
            (r"^\w+ (1113|130[89]|131\d|132[01]) ", errors.QuotaError),
            (r"^\w+ 1261 ", errors.ContextOverflowError),
            (r"^\w+ 1301 ", errors.RefusalError),
        ),
        listed_as="zai",
    ),
    "ollama": Provider(
        base_url="http://localhost:11434/v1",
        url_variable="OLLAMA_HOST",
        url_path="/v1",
        reasoning_fields=("reasoning",),
        limit_field="max_tokens",
        errors=((r"no user query found", errors.ContextOverflowError),),  # Ollama cut off the user's message
        window_path="/api/ps",
    ),
    "lmstudio": Provider(
        base_url="http://localhost:1234/v1",
        url_variable="LMSTUDIO_BASE_URL",
        url_path="/v1",
        schema_beside_tools=False,
        limit_field="max_tokens",
    ),
}

_BY_PROTOCOL: dict[str, tuple[tuple[str, Changes], ...]] = {
    "chat": (),
    "responses": (("", {"schema_subset": "openai"}),),
    "anthropic": (
        ("", {"schema_subset": "anthropic"}),
        # Every Claude from 5.1 on. Other makers' models on this protocol need all their thinking back.
        (r".*claude-[a-z]+-(5[-.]\d\b|[6-9]|\d\d)", {"binds_reasoning": True}),
    ),
}
"""Changes by model name that hold for every server of a protocol."""

CORRECTIONS: tuple[tuple[str, Changes], ...] = (
    (r"(?i)function tools.*/responses", {"responses": "for_tools"}),
    (r"(?i)(only supported in|use)\W+(the )?/?v1/responses", {"responses": "always"}),
    (r"stream_options|include_usage", {"stream_usage": False}),
    (
        r"(?i)['\"`]include\b|(parameter|field):? include\b|encrypted.content is not supported"
        r"|reasoning\.encrypted_content",
        {"encrypted_reasoning": False},
    ),
    (r"(?i)use \W?max_completion_tokens", {"limit_field": "max_completion_tokens"}),
    (r"(?i)(extra|unknown|unrecognized).*max_completion_tokens", {"limit_field": "max_tokens"}),
    (r"max_tokens", {"default_max_tokens": 8192}),
    (r"(?i)only supports? stream|must be set to false for non-streaming", {"streams_only": True}),
    (
        r"(?i)combined with tool|function calling with a response mime type|tools\W+ is incompatible",
        {"schema_beside_tools": False},
    ),
)
"""Patterns in a server's rejection, each with a change to try. One counts only if it alters the request."""


def provider_for(base_url: str, name: str, api: str, model_name: str) -> Provider:
    """The rules for a model at an address or, behind a gateway, of the provider that its key pool names."""
    known, address = provider_at(base_url), urlsplit(base_url)
    at_host = PROVIDERS.get(known)
    is_known = at_host is not None and not at_host.is_gateway(address.hostname or "", model_name)
    named = PROVIDERS.get(name.lower(), Provider())
    provider = (at_host if at_host and is_known else named).for_model(model_name, api)
    return replace(
        provider,
        key_headers=(at_host.for_model(model_name, api) if at_host else provider).key_headers,
        # A name is weaker evidence than an address, so follow its restrictions but not its abilities.
        schema_with_tools=provider.schema_with_tools and is_known,
        # Only the path tells, since a gateway to Vertex may as well speak plain Messages.
        raw_predict=api == "anthropic" and address.path.rstrip("/").endswith(_RAW_PREDICT_PATH),
    )


def provider_at(base_url: str) -> str:
    """The name of the provider that has this address, or "" if none has."""
    return next((name for name, each in PROVIDERS.items() if _is_at(each, base_url)), "")


def _is_at(provider: Provider, base_url: str) -> bool:
    usual, given = urlsplit(provider.base_url), urlsplit(base_url)
    if usual.hostname == "localhost":
        return given.hostname in ("localhost", "127.0.0.1") and given.port == usual.port
    return given.hostname == usual.hostname or provider.has_host(given.hostname or "")
