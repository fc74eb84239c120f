"""The event that tells the time of hooks, approvers and other waits from that of models and tools."""

from typing import Literal

from agentfn.events.base import ReActEvent, ReActEventType

WaitReason = Literal["hook", "rate_limit", "queue", "approval", "form", "forks"]
WaitStatus = Literal["started", "done", "failed", "refused", "stopped"]


class WaitEvent(ReActEvent, event_type=ReActEventType.WAIT):
    """The turn or a tool call starts or ends a wait, as for a hook, a rate limit or an approver."""

    waits_for: WaitReason
    name: str
    """What is waited for, such as "Guard.review" for a hook. It may be empty."""
    status: WaitStatus
    """It is "started" when the wait begins. Any other value says how it has ended."""
    tool_name: str | None = None
    tool_call_id: str | None = None
