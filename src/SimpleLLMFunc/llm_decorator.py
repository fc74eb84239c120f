"""The decorators."""

from agentfn import llm_chat, llm_function

__all__ = ["async_llm_function", "llm_chat", "llm_function"]

async_llm_function = llm_function
