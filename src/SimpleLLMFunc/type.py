"""The types of messages, replies and tool calls."""

from agentfn import (
    ImgPath,
    ImgUrl,
    LLMResponse,
    LLMStreamChunk,
    LLMUsage,
    MessageList,
    Text,
    ToolCall,
    UserChatMessage,
)
from agentfn.events.types import ToolCallArguments, ToolDefinitionList, ToolResult

HistoryList = MessageList

__all__ = [
    "HistoryList",
    "ImgPath",
    "ImgUrl",
    "LLMResponse",
    "LLMStreamChunk",
    "LLMUsage",
    "MessageList",
    "Text",
    "ToolCall",
    "ToolCallArguments",
    "ToolDefinitionList",
    "ToolResult",
    "UserChatMessage",
]
