"""How a turn has ended."""

from dataclasses import asdict
from typing import Any, Literal

from msgspec import Struct

from agentfn.messages.deferred import Deferred
from agentfn.messages.wire import Citation, Cost, LLMResponse, LLMUsage
from agentfn.pending import PendingCall

Status = Literal["completed", "aborted", "limit", "paused"]


class Stop(Struct, frozen=True):
    """Why a turn was stopped for good: an abort, or reaching the field of `Limits` that `limit` names."""

    limit: str | None = None
    reason: str = ""


class Outcome(Struct, kw_only=True):
    agent_name: str
    """The agent that ended the turn, after any hand-offs."""
    text: str = ""
    value: Any = None
    """The text as a value of the output type, once it has been accepted."""
    reply: Deferred[LLMResponse] | None = None
    """The model's latest reply."""
    citations: list[Citation] = []
    usage: LLMUsage | None = None
    cost: Cost = None
    stop: Stop | None = None
    limit: str | None = None
    """The limit under which the answer was given: `max_tool_calls` forced it, or `max_tokens` cut it."""
    error: BaseException | None = None
    pending: list[PendingCall] = []

    @property
    def has_value(self) -> bool:
        """Whether the turn has an answer. A stopped or paused turn has none."""
        return not (self.stop or self.pending)

    @property
    def status(self) -> Status:
        if self.pending:
            return "paused"
        if self.stop is not None:
            return "limit" if self.stop.limit else "aborted"
        return "limit" if self.limit else "completed"

    def as_extra(self) -> dict[str, Any]:
        """The ending in the form that `ReactEndEvent.extra` has."""
        extra: dict[str, Any] = {"limit": self.limit} if self.limit else {}
        if self.stop is not None:
            causes = {"limit": self.stop.limit, "abort_reason": self.stop.reason}
            extra |= {"aborted": True} | {name: cause for name, cause in causes.items() if cause}
        if self.error is not None:
            extra |= {"error": str(self.error), "error_type": type(self.error).__name__}
        if self.pending:
            extra["pending"] = [*map(asdict, self.pending)]
        return extra

    def read_extra(self, extra: dict[str, Any]) -> None:
        """Restore the fields that `as_extra` wrote, except the error."""
        limit = extra.get("limit")
        self.limit = limit if limit in ("max_tool_calls", "max_tokens") else None
        self.stop, self.pending = None, [PendingCall(**call) for call in extra.get("pending", ())]
        if extra.get("aborted"):
            self.stop = Stop(None if self.limit else limit, extra.get("abort_reason", ""))
