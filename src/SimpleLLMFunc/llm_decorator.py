"""The decorators."""

from agentfn import llm_chat, llm_function

__all__ = ["llm_chat", "llm_function"]
