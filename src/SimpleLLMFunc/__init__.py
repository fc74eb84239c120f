"""agentfn under the import paths of SimpleLLMFunc."""

from agentfn import APIKeyPool, OpenAICompatible, OpenAIResponsesCompatible, SelfReference, tui
from SimpleLLMFunc.llm_decorator import async_llm_function, llm_chat, llm_function
from SimpleLLMFunc.logger import app_log, push_error

# Loading the module `tool` here, once, keeps a later import of it from hiding the decorator.
from SimpleLLMFunc.tool import Tool, tool

__all__ = [
    "APIKeyPool",
    "OpenAICompatible",
    "OpenAIResponsesCompatible",
    "SelfReference",
    "Tool",
    "app_log",
    "async_llm_function",
    "llm_chat",
    "llm_function",
    "push_error",
    "tool",
    "tui",
]
