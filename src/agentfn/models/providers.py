"""Everything in which providers differ, as one table."""

from dataclasses import dataclass, replace
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Provider:
    base_url: str = ""
    key_variable: str | None = None
    api: str = "chat"
    url_variable: str | None = None
    """Overrides `base_url`."""
    url_path: str = ""
    """Added to an overriding address that has no path."""
    host_suffix: str = ""
    """Recognises the provider when its address is not fixed."""
    key_header: str | None = None
    """In place of the protocol's usual one."""
    schema_mode: bool = True
    """Takes a JSON schema to enforce. One that turns out not to is asked by prompt."""
    schema_with_tools: bool = False
    call_id: str | None = None
    """The pattern that tool call ids must match."""
    user_after_tool: bool = True
    needs_reasoning_content: bool = False
    """Every message with tool calls must have the field."""
    stand_in_signature: str | None = None
    """The thought signature for calls that another model made."""
    stream_usage: bool = True
    """Takes `stream_options`."""


PROVIDERS = {
    "openai": Provider(
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        url_variable="OPENAI_BASE_URL",
        schema_with_tools=True,
        call_id=r".{1,40}",
    ),
    "anthropic": Provider(
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        api="anthropic",
        url_variable="ANTHROPIC_BASE_URL",
        schema_with_tools=True,
    ),
    "openrouter": Provider("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "deepseek": Provider(
        "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY", schema_mode=False, needs_reasoning_content=True
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        stand_in_signature="skip_thought_signature_validator",
    ),
    "dashscope": Provider(
        "https://dashscope.aliyuncs.com/compatible-mode/v1",
        "DASHSCOPE_API_KEY",
        url_variable="DASHSCOPE_BASE_URL",
    ),
    "groq": Provider("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "mistral": Provider(
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        call_id=r"[A-Za-z0-9]{9}",
        user_after_tool=False,
        stream_usage=False,
    ),
    "azure": Provider(
        key_variable="AZURE_OPENAI_API_KEY",
        url_variable="AZURE_OPENAI_ENDPOINT",
        url_path="/openai/v1",
        host_suffix=".openai.azure.com",
        key_header="api-key",
        schema_with_tools=True,
        call_id=r".{1,40}",
    ),
    "ollama": Provider("http://localhost:11434/v1", url_variable="OLLAMA_HOST", url_path="/v1"),
}


def provider_at(base_url: str, name: str) -> Provider:
    """The provider at an address or, behind a gateway, the one that the key pool is named after."""
    host = urlsplit(base_url).hostname or ""
    for provider in PROVIDERS.values():
        if host == urlsplit(provider.base_url).hostname != "localhost" or (
            provider.host_suffix and host.endswith(provider.host_suffix)
        ):
            return provider
    # A name is weaker evidence: its restrictions are safe to follow, its abilities are not.
    return replace(PROVIDERS.get(name.lower(), Provider()), schema_with_tools=False)
