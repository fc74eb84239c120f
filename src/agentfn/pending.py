"""Tool calls that wait: for the answer that resumes their turn, or for somebody else's decision."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from typing import Any, Final, Literal

from agentfn.forms import Form

PendingKind = Literal["approval", "external", "input"]


class Later(Enum):
    """The type of `LATER`."""

    LATER = "later"

    def __call__(self, call: object) -> "Later":
        """`LATER` is also an approver, which always answers `LATER`."""
        return self

    def __repr__(self) -> str:
        return "LATER"


LATER: Final = Later.LATER
"""Give this as `approve=`, or return it from an approver, to pause the turn at a call that needs approval.

The result then lists the call in `pending`, and `agent.resume(_answers=...)` goes on. The agent needs memory.
"""


# Stores hold it as JSON, so its fields are a stored format.
@dataclass(frozen=True)
class PendingCall:
    """A tool call that a paused turn waits for. Answer it with `agent.resume(_answers={call.id: answer})`."""

    id: str
    """The id that an answer names. Unlike `tool_call_id`, it never repeats and cannot be guessed."""
    kind: PendingKind
    """What the call waits for, and so what its answer is.

    For "approval" that is True, False or a reason to refuse. For "external" it is the tool's result, and for
    "input" the answer to `form`.
    """
    tool_name: str
    tool_call_id: str
    arguments: dict[str, Any]
    """The arguments that the tool will get, as JSON data."""
    agent_name: str
    form: Form | None = None
    """What the person is asked, if the kind is "input"."""


@dataclass(frozen=True)
class StoppedCode:
    """Code, such as a REPL cell, that has stopped because a call of its own waits. A stored format."""

    call_id: str
    """That of the call which runs the code."""
    inner_calls: int
    arguments: str
    """Those of the waiting call, as the code gave them."""
    report: str = ""
    """What the model is to be told of the code's work so far."""


def check_verdict(call_id: str, answer: object) -> None:
    if not isinstance(answer, bool | str):
        raise TypeError(
            f"the call {call_id} waits for approval, so its answer is True, False or a reason to refuse, "
            f"not {type(answer).__name__}"
        )


@dataclass(frozen=True)
class Decision:
    """Somebody's answer to a `DeferredCall`: whether they have approved it, why, and when."""

    approved: bool
    reason: str
    decided_by: str | None
    """The id of the user who has decided. It is None once that user has been erased."""
    decided_at: datetime


@dataclass(frozen=True)
class DeferredCall:
    """A call to a tool with `approved_by`, which waits for somebody other than its user."""

    id: str
    """The id that `agent.decide` takes."""
    tool_name: str
    arguments: dict[str, Any]
    """The validated arguments as JSON data. An approved call runs with exactly these."""
    user_id: str | None
    """The user in whose conversation the call was made."""
    role: str
    """The role of those who may decide, which is the tool's `approved_by`."""
    agent_name: str
    """The agent whose conversation it belongs to, even if a helper has made the call."""
    asked_at: datetime
    decision: Decision | None = None
    """The answer, or None while the call waits."""


@dataclass(frozen=True)
class AskedCall:
    """What it takes to run a deferred call later. This is a stored format."""

    way: list[str]
    """The tools that lead from the conversation's agent to the call's own, which is the last."""
    role: str
    text: str
    """The arguments as the model wrote them."""
    arguments: dict[str, Any]
    """The arguments as they are shown: validated, with their defaults."""
