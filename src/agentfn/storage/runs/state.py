"""A stored run's state, as its row has it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.json import decode

from agentfn.errors import AgentError, LeaseLostError
from agentfn.storage.query import Query
from agentfn.storage.texts import unpacked

NOT_YET = {"later": True}
"""The stored answer that leaves a call waiting."""


class UnknownRun(AgentError):
    def __init__(self, run_id: str) -> None:
        super().__init__(
            f"there is no run {run_id!r} in this store: it was never started, or has been pruned or deleted"
        )


class RunLost(LeaseLostError):
    def __init__(self, run_id: str) -> None:
        super().__init__(f"the run {run_id!r} has ended or moved to another worker; this one may not write")


class State(NamedTuple):
    last_seq: int
    id: str
    token: str
    agent: str
    key: str
    user: str
    """Empty if the run has none."""
    holder: str
    wakes: int
    """How often an answer has ended a pause."""
    messages_sent: int
    """How many steering messages the run has been sent."""
    open_attempts: int
    """The attempts since its last pause that have begun and not left. All but one at work have died."""
    lone_attempt: int
    finished: bool
    error: dict[str, Any] | None
    abort_reason: str | None
    verdicts: dict[str, Any]
    """Stored answers by id. None while a request is put to the clients."""
    pending: list[str]
    """The ids of the calls that the run waits for, if it is paused."""

    @property
    def is_running(self) -> bool:
        return not (self.finished or self.pending)

    @property
    def lines(self) -> dict[str, str | None]:
        """The latest answers to cells' `input()`, which are among the verdicts. None ends the input."""
        return {name: a["line"] for name, a in self.verdicts.items() if isinstance(a, dict) and "line" in a}


STATE_COLUMNS = """last_seq, id, token, agent, key, owner, holder, wakes, messages_sent, open_attempts,
    lone_attempt, finished, '[' || error || ',' || abort_reason || ',' || verdicts || ',' || pending || ']'"""


def state_from(columns: Sequence[Any]) -> State:
    return State(*columns[:-2], bool(columns[-2]), *decode(columns[-1]))  # type: ignore[call-arg]


def states_of(query: Query, run_ids: list[str], lock: bool = False) -> dict[str, State]:
    # Rows are always locked in this order, so that two transactions never wait for each other.
    locking = " ORDER BY id FOR UPDATE" if lock else ""
    statement = f"SELECT {STATE_COLUMNS} FROM agentfn_runs WHERE id = ANY(?){locking}"
    return {state.id: state for state in map(state_from, query(statement, run_ids))}


def state_of(query: Query, run_id: str, lock: bool = False) -> State:
    return state_from(columns_of(query, run_id, STATE_COLUMNS, lock))


def columns_of(query: Query, run_id: str, names: str, lock: bool = False) -> Sequence[Any]:
    if not (rows := query(f"SELECT {names} FROM agentfn_runs WHERE id = ?{' FOR UPDATE' * lock}", run_id)):
        raise UnknownRun(run_id)
    return rows[0]


def whole_answers(query: Query, state: State) -> dict[str, Any]:
    """The run's `verdicts`, with their results and files."""
    answers = state.verdicts.copy()
    for name, answer in state.verdicts.items():
        if isinstance(answer, dict) and "packed" in answer:
            answers[name] = decode(unpacked(query, state.key, answer["packed"]))
    return answers


def reserved_for(run_id: str) -> str:
    """The holder of a woken run's key, until an attempt claims the run."""
    return f"woken {run_id}"


def is_final(answer: Any) -> bool:
    return answer is not None and answer != NOT_YET
