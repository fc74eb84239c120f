"""What can change about a stored run, as its row has it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.json import decode

RUNNING = "NOT finished AND pending = '[]'"


class State(NamedTuple):
    """The columns of a run that change."""

    holder: str
    last_seq: int
    finished: bool
    error: dict[str, Any] | None
    abort_reason: str | None
    verdicts: dict[str, Any]
    """Answers by id, in the forms of `answers.py`. None while a request is put to the clients."""
    pending: list[str]
    """The ids of the calls that the run waits for, if it is paused."""
    wakes: int
    """How often an answer has ended a pause."""
    messages_sent: int
    """How many steering messages the run has been sent."""
    open_attempts: int
    """The attempts since its last pause that have begun and not left. All but one at work have died."""

    @property
    def is_running(self) -> bool:
        return not (self.finished or self.pending)


STATE_COLUMNS = (
    "holder, last_seq, finished, error, abort_reason, verdicts, pending, wakes, letters, open_attempts"
)


def state_from(columns: Sequence[Any]) -> State:
    holder, last_seq, finished, *as_json = columns[:7]
    error, abort_reason, verdicts, pending = map(decode, as_json)
    return State(holder, last_seq, bool(finished), error, abort_reason, verdicts, pending, *columns[7:])
