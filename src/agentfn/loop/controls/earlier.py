"""What a stored run tells the turn that goes on with it."""

from typing import Any

from msgspec import Struct

from agentfn.events.base import EventOrigin
from agentfn.messages.steps import Spent


class Earlier(Struct, frozen=True):
    """The ids that a turn has in a stored run, and what the run's earlier attempts have spent."""

    trace_id: str
    origin: EventOrigin
    iterations: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    spent: Spent | None = None
    shown: dict[str, dict[str, Any]] = {}
    """By call id, the arguments of each call of the open batch as an approver has been shown them."""
