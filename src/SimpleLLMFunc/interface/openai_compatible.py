"""The Chat Completions model."""

from agentfn import APIKeyPool, OpenAICompatible

__all__ = ["APIKeyPool", "OpenAICompatible"]
