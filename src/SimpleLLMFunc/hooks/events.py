"""The events."""

from agentfn import CustomEvent as CustomEvent
from agentfn import EventOrigin as EventOrigin
from agentfn import LLMCallEndEvent as LLMCallEndEvent
from agentfn import LLMCallErrorEvent as LLMCallErrorEvent
from agentfn import LLMCallStartEvent as LLMCallStartEvent
from agentfn import LLMChunkArriveEvent as LLMChunkArriveEvent
from agentfn import PartialOutputEvent as PartialOutputEvent
from agentfn import ReactEndEvent as ReactEndEvent
from agentfn import ReActEvent as ReActEvent
from agentfn import ReActEventType as ReActEventType
from agentfn import ReactIterationEndEvent as ReactIterationEndEvent
from agentfn import ReactIterationStartEvent as ReactIterationStartEvent
from agentfn import ReactStartEvent as ReactStartEvent
from agentfn import ToolApprovalRequestEvent as ToolApprovalRequestEvent
from agentfn import ToolCallArgumentsDeltaEvent as ToolCallArgumentsDeltaEvent
from agentfn import ToolCallEndEvent as ToolCallEndEvent
from agentfn import ToolCallErrorEvent as ToolCallErrorEvent
from agentfn import ToolCallResult as ToolCallResult
from agentfn import ToolCallsBatchEndEvent as ToolCallsBatchEndEvent
from agentfn import ToolCallsBatchStartEvent as ToolCallsBatchStartEvent
from agentfn import ToolCallStartEvent as ToolCallStartEvent
