"""The types of messages, replies and tool calls."""

from agentfn import ImgPath as ImgPath
from agentfn import ImgUrl as ImgUrl
from agentfn import LLMResponse as LLMResponse
from agentfn import LLMStreamChunk as LLMStreamChunk
from agentfn import LLMUsage as LLMUsage
from agentfn import MessageList as MessageList
from agentfn import Text as Text
from agentfn import ToolCall as ToolCall
from agentfn import UserChatMessage as UserChatMessage
from agentfn.events.types import ToolCallArguments as ToolCallArguments
from agentfn.events.types import ToolDefinitionList as ToolDefinitionList
from agentfn.events.types import ToolResult as ToolResult

HistoryList = MessageList
"""A conversation's history: a list of OpenAI-style message dicts. It is another name for `MessageList`."""
