"""A tool call that a paused turn waits for, and the approver's word that pauses it."""

from dataclasses import dataclass
from enum import Enum
from typing import Any, Final, Literal


class Later(Enum):
    LATER = "later"

    def __call__(self, call: object) -> "Later":
        """`LATER` is also an approver, which always answers `LATER`."""
        return self

    def __repr__(self) -> str:
        return "LATER"


LATER: Final = Later.LATER


@dataclass(frozen=True)
class PendingCall:
    """Stores hold it as JSON, so its fields are a stored format."""

    id: str
    """The id that an answer names. Unlike `tool_call_id`, it never repeats and cannot be guessed."""
    kind: Literal["approval", "external"]
    tool_name: str
    tool_call_id: str
    arguments: dict[str, Any]
    """Validated, as JSON data."""
    agent_name: str


def check_verdict(call_id: str, answer: object) -> None:
    if not isinstance(answer, bool | str):
        raise TypeError(
            f"the call {call_id} waits for approval, so its answer is True, False or a reason to refuse, "
            f"not {type(answer).__name__}"
        )
