"""agentfn under the import paths of SimpleLLMFunc."""

from agentfn import (
    APIKeyPool,
    OpenAICompatible,
    OpenAIResponsesCompatible,
    SelfReference,
    llm_chat,
    llm_function,
    tui,
)
from SimpleLLMFunc.logger import app_log

# Loading the module `tool` here, once, keeps a later import of it from hiding the decorator.
from SimpleLLMFunc.tool import Tool, tool

__all__ = [
    "APIKeyPool",
    "OpenAICompatible",
    "OpenAIResponsesCompatible",
    "SelfReference",
    "Tool",
    "app_log",
    "llm_chat",
    "llm_function",
    "tool",
    "tui",
]
