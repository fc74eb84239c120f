"""Models."""

from agentfn import (
    AnthropicCompatible,
    APIKeyPool,
    LLM_Interface,
    OpenAICompatible,
    OpenAIResponsesCompatible,
)

__all__ = [
    "APIKeyPool",
    "AnthropicCompatible",
    "LLM_Interface",
    "OpenAICompatible",
    "OpenAIResponsesCompatible",
]
