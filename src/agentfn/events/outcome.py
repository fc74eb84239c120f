"""How a turn has ended."""

from copy import deepcopy
from datetime import datetime
from typing import Any

from msgspec import Struct

from agentfn.events.types import ANSWER_LIMITS, ReactEndEvent, Status
from agentfn.messages.deferred import Deferred
from agentfn.messages.history import MessageList
from agentfn.messages.wire import Citation, Cost, LLMResponse, LLMUsage
from agentfn.pending import PendingCall


class Stop(Struct, frozen=True):
    """Why a turn was stopped for good: an abort, or the quota or field of `Limits` that `limit` names."""

    limit: str | None = None
    reason: str = ""
    quota_renews: datetime | None = None

    @property
    def why(self) -> str:
        if self.quota_renews:
            return f"the user's quota is used up until {self.quota_renews:%Y-%m-%d %H:%M} UTC"
        return f"the limit on {self.limit} is spent" if self.limit else self.reason


class Outcome(Struct, kw_only=True):
    agent_name: str
    """The agent that ended the turn, after any hand-offs."""
    text: str = ""
    value: Any = None
    """The text as a value of the output type, once it has been accepted."""
    is_accepted: bool = False
    """The latest answer has passed the plugins and the hooks."""
    rejections: int = 0
    reply: Deferred[LLMResponse] | None = None
    """The model's latest reply."""
    citations: list[Citation] = []
    usage: LLMUsage | None = None
    cost: Cost = None
    stop: Stop | None = None
    limit: str | None = None
    """The one of `ANSWER_LIMITS` under which the answer was given."""
    error: BaseException | None = None
    pending: list[PendingCall] = []
    history: MessageList | Deferred[MessageList] = []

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

    def ending(self) -> dict[str, Any]:
        """The fields in which a `ReactEndEvent` says this."""
        fields: dict[str, Any] = {"limit": self.limit, "pending": [*map(deepcopy, self.pending)]}
        if (stop := self.stop) is not None:
            fields |= {"aborted": True, "abort_reason": stop.reason, "limit": stop.limit or self.limit}
            fields["quota_renews"] = stop.quota_renews
        if self.error is not None:
            fields |= {"error_message": str(self.error), "error_type": type(self.error).__name__}
        return fields

    def read(self, end: ReactEndEvent) -> None:
        """Take the ending from an event, all but the error."""
        self.limit, self.pending = end.limit if end.limit in ANSWER_LIMITS else None, deepcopy(end.pending)
        stop = Stop(None if self.limit else end.limit, end.abort_reason, end.quota_renews)
        self.stop = stop if end.aborted else None
