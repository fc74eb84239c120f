"""The decorators."""

from agentfn import llm_chat, llm_function

__all__ = ["async_llm_function", "llm_chat", "llm_function"]

async_llm_function = llm_function
"""This is another name for `llm_function`, which has a model compute a sync or async function."""
