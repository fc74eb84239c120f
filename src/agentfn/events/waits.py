"""The event that tells the time of hooks, approvers and other waits from that of models and tools."""

from typing import Literal

from agentfn.events.base import ReActEvent, ReActEventType

WaitReason = Literal["hook", "rate_limit", "queue", "approval", "form", "forks"]
WaitStatus = Literal["started", "done", "failed", "refused", "stopped"]


class WaitEvent(ReActEvent, event_type=ReActEventType.WAIT):
    """The turn, or one of its tool calls, starts or ends a wait for neither a model nor a tool."""

    waits_for: WaitReason
    name: str
    status: WaitStatus
    tool_name: str | None = None
    tool_call_id: str | None = None
