"""LLM agents as typed Python functions."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from agentfn.agents.agent import with_event_observer
from agentfn.agents.decorators import llm_chat, llm_function
from agentfn.agents.inbox import Inbox
from agentfn.errors import (
    Aborted,
    AgentError,
    AuthenticationError,
    BadRequestError,
    ConfigError,
    ContextOverflowError,
    KeyBusyError,
    LeaseLostError,
    ModelConnectionError,
    ModelError,
    ModelTimeoutError,
    OutputError,
    PausedError,
    QuotaError,
    RateLimitError,
    RefusalError,
    ServerError,
    StoreError,
    TooLargeError,
    ToolError,
    TruncatedError,
    UnsupportedFileError,
)
from agentfn.events.base import EventOrigin, ReActEvent, ReActEventType
from agentfn.events.outputs import (
    EventYield,
    ReactOutput,
    ResponseYield,
    events_only,
    filter_events,
    is_event_yield,
    is_response_yield,
    responses_only,
)
from agentfn.events.types import (
    CustomEvent,
    HandoffEvent,
    LLMCallEndEvent,
    LLMCallErrorEvent,
    LLMCallStartEvent,
    LLMChunkArriveEvent,
    PartialOutputEvent,
    ProviderToolEvent,
    ReactEndEvent,
    ReactIterationEndEvent,
    ReactIterationStartEvent,
    ReactStartEvent,
    ToolApprovalRequestEvent,
    ToolCallArgumentsDeltaEvent,
    ToolCallEndEvent,
    ToolCallErrorEvent,
    ToolCallResult,
    ToolCallsBatchEndEvent,
    ToolCallsBatchStartEvent,
    ToolCallStartEvent,
    UserMessageEvent,
)
from agentfn.loop.controls.abort import ABORT_SIGNAL_PARAM, AbortSignal
from agentfn.loop.controls.hooks import Hooks, ModelRequest, ToolUse
from agentfn.loop.controls.limits import Limits
from agentfn.messages.content import ImgPath, ImgUrl, Text, UserChatMessage
from agentfn.messages.documents import Audio, Document
from agentfn.messages.history import MessageList
from agentfn.messages.wire import LLMResponse, LLMStreamChunk, LLMUsage, ToolCall
from agentfn.models.base import LLM_Interface
from agentfn.models.compatible import (
    AnthropicCompatible,
    OpenAICompatible,
    OpenAIResponsesCompatible,
    load_models,
)
from agentfn.models.http.keys import APIKeyPool
from agentfn.models.named import Fallback
from agentfn.pending import LATER, PendingCall
from agentfn.tools.context import Context, ToolEventEmitter
from agentfn.tools.tool import ProviderTool, Tool, tool

if TYPE_CHECKING:
    from agentfn.coding.file_toolset import FileToolset
    from agentfn.integrations.mcp import MCPToolset
    from agentfn.integrations.otel import instrument
    from agentfn.memory.reference import SelfReference
    from agentfn.memory.session import SelfRefSession
    from agentfn.models.local import LocalModel
    from agentfn.repl import PyRepl, Sandbox
    from agentfn.runs.background import BackgroundAgent
    from agentfn.ui.launcher import tui
    from agentfn.ui.rendering import ToolEventRenderUpdate, ToolRenderSnapshot

# Imported on first use, so that a program pays only for the parts that it has.
_LAZY = {
    "BackgroundAgent": "agentfn.runs.background",
    "LocalModel": "agentfn.models.local",
    "PyRepl": "agentfn.repl",
    "Sandbox": "agentfn.repl",
    "FileToolset": "agentfn.coding.file_toolset",
    "SelfReference": "agentfn.memory.reference",
    "SelfRefSession": "agentfn.memory.session",
    "tui": "agentfn.ui.launcher",
    "ToolRenderSnapshot": "agentfn.ui.rendering",
    "ToolEventRenderUpdate": "agentfn.ui.rendering",
    "MCPToolset": "agentfn.integrations.mcp",
    "instrument": "agentfn.integrations.otel",
}

if not TYPE_CHECKING:  # a type checker should still report a misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'agentfn' has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)


__all__ = [
    "ABORT_SIGNAL_PARAM",
    "LATER",
    "APIKeyPool",
    "AbortSignal",
    "Aborted",
    "AgentError",
    "AnthropicCompatible",
    "Audio",
    "AuthenticationError",
    "BackgroundAgent",
    "BadRequestError",
    "ConfigError",
    "Context",
    "ContextOverflowError",
    "CustomEvent",
    "Document",
    "EventOrigin",
    "EventYield",
    "Fallback",
    "FileToolset",
    "HandoffEvent",
    "Hooks",
    "ImgPath",
    "ImgUrl",
    "Inbox",
    "KeyBusyError",
    "LLMCallEndEvent",
    "LLMCallErrorEvent",
    "LLMCallStartEvent",
    "LLMChunkArriveEvent",
    "LLMResponse",
    "LLMStreamChunk",
    "LLMUsage",
    "LLM_Interface",
    "LeaseLostError",
    "Limits",
    "LocalModel",
    "MCPToolset",
    "MessageList",
    "ModelConnectionError",
    "ModelError",
    "ModelRequest",
    "ModelTimeoutError",
    "OpenAICompatible",
    "OpenAIResponsesCompatible",
    "OutputError",
    "PartialOutputEvent",
    "PausedError",
    "PendingCall",
    "ProviderTool",
    "ProviderToolEvent",
    "PyRepl",
    "QuotaError",
    "RateLimitError",
    "ReActEvent",
    "ReActEventType",
    "ReactEndEvent",
    "ReactIterationEndEvent",
    "ReactIterationStartEvent",
    "ReactOutput",
    "ReactStartEvent",
    "RefusalError",
    "ResponseYield",
    "Sandbox",
    "SelfRefSession",
    "SelfReference",
    "ServerError",
    "StoreError",
    "Text",
    "TooLargeError",
    "Tool",
    "ToolApprovalRequestEvent",
    "ToolCall",
    "ToolCallArgumentsDeltaEvent",
    "ToolCallEndEvent",
    "ToolCallErrorEvent",
    "ToolCallResult",
    "ToolCallStartEvent",
    "ToolCallsBatchEndEvent",
    "ToolCallsBatchStartEvent",
    "ToolError",
    "ToolEventEmitter",
    "ToolEventRenderUpdate",
    "ToolRenderSnapshot",
    "ToolUse",
    "TruncatedError",
    "UnsupportedFileError",
    "UserChatMessage",
    "UserMessageEvent",
    "events_only",
    "filter_events",
    "instrument",
    "is_event_yield",
    "is_response_yield",
    "llm_chat",
    "llm_function",
    "load_models",
    "responses_only",
    "tool",
    "tui",
    "with_event_observer",
]

# So that `from agentfn import *` works without these extras.
if find_spec("mcp") is None:
    __all__.remove("MCPToolset")
if find_spec("opentelemetry") is None:
    __all__.remove("instrument")
