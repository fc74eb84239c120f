"""What an attempt writes to the log of runs. Each function is one transaction."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

from agentfn.errors import error_to_data
from agentfn.memory.database import Query, completed
from agentfn.messages.jsontext import to_json
from agentfn.messages.steps import Step
from agentfn.runs.stored.answers import is_final
from agentfn.runs.stored.log import RunLost, Runs, reserved_for, state_of
from agentfn.runs.stored.state import RUNNING, STATE_COLUMNS, State, state_from


class Ending(NamedTuple):
    """How an attempt ends. It is part of the attempt's last write."""

    error: BaseException | None = None
    pending: Sequence[str] = ()
    """The ids that the run pauses for, unless it has had an answer or an abort meanwhile."""
    closing: Sequence[Step] = ()
    """Closing steps for a run that ends without a turn. Stored only if its turn is still open on the key."""
    keeps_answers: bool = False
    """The run could not act on its answers, so it goes back to its pause with them."""


class Write(NamedTuple):
    after: int
    records: list[bytes]
    steps: list[Step]
    ending: Ending | None
    seconds: float
    """How long the run's attempts have worked so far."""


async def ask_clients(runs: Runs, run_id: str, call_id: str) -> None:
    def work(query: Query) -> None:
        verdicts = {call_id: None} | state_of(query, run_id, lock=True).verdicts
        query("UPDATE agentfn_runs SET verdicts = ? WHERE id = ?", to_json(verdicts), run_id)

    await runs.order(run_id, work)


async def claim(runs: Runs, run_id: str, holder: str, wakes: int, started: float) -> tuple[State, bool]:
    """Shut out earlier attempts, unless the run has ended or paused since it was woken `wakes` times.

    Gives the state, and whether `holder` has inherited the memory key from an earlier attempt.
    """

    def work(query: Query) -> tuple[State, bool]:
        state = state_of(query, run_id, lock=True)
        if not state.is_running or state.wakes != wakes:
            return state, False
        statement = """UPDATE agentfn_runs SET holder = ?, held_since = ?, takes_letters = TRUE,
            open_attempts = open_attempts + 1, touched = NOW
            WHERE id = ? AND held_since <= ? RETURNING key"""
        if not (rows := query(statement, holder, started, run_id, started)):
            raise RunLost(run_id)
        statement = """UPDATE agentfn_keys SET holder = ?, expires = NOW + ?
            WHERE key = ? AND holder = ? RETURNING key"""
        earlier = state.holder or reserved_for(run_id)
        passed = query(statement, holder, runs.store.lease_seconds, rows[0][0], earlier)
        return state._replace(holder=holder), bool(passed)

    return await runs.order(run_id, work)


async def leave(runs: Runs, run_id: str, holder: str) -> None:
    """Note that an attempt has stopped short, but has not died."""
    statement = f"""UPDATE agentfn_runs SET open_attempts = open_attempts - 1
        WHERE id = ? AND holder = ? AND {RUNNING} AND open_attempts > 0"""
    await runs.order(run_id, lambda query: query(statement, run_id, holder))


def note_lone_attempt(runs: Runs, run_id: str, number: int) -> Future[object]:
    statement = "UPDATE agentfn_runs SET lone_attempt = ? WHERE id = ?"
    return runs.submit(run_id, lambda query: query(statement, number, run_id))


def append(
    runs: Runs, run_id: str, holder: str, write: Write, following: Future[State] | None
) -> Future[State]:
    """Store steps and the events that report them, all or none, unless the write before has failed.

    It gives the run's state, without what `write.ending` changes in it.
    """
    last, records = write.after + len(write.records), f"[{b','.join(write.records).decode()}]"

    def work(query: Query) -> State:
        if following is not None:
            following.result()  # never blocks: a run's transactions execute in order
        statement = f"""UPDATE agentfn_runs SET last_seq = ?, seconds = ?, touched = NOW
            WHERE id = ? AND holder = ? AND last_seq = ? AND NOT finished
            RETURNING key, {STATE_COLUMNS}"""
        if not (rows := query(statement, last, write.seconds, run_id, holder, write.after)):
            raise RunLost(run_id)
        ((key, *state),) = rows
        for step in write.steps:
            runs.store.append_within(query, key, holder, step)
        if write.records:
            query("INSERT INTO agentfn_run_events VALUES (?, ?, ?)", run_id, last, records)
        if write.ending is not None:
            _end(runs, query, run_id, key, holder, write.ending)
        return state_from(state)

    def announce(done: Future[State]) -> None:
        if write.ending is not None or done.exception():
            runs.watch.ordered(run_id)
        else:
            runs.watch.appended(run_id, done.result(), write.after, records)

    appended = runs.submit(run_id, work)
    appended.add_done_callback(announce)
    return appended


def _end(runs: Runs, query: Query, run_id: str, key: str, holder: str, ending: Ending) -> None:
    verdicts = {}
    if ending.pending:
        state = state_of(query, run_id)
        verdicts = {
            each: state.verdicts[each] for each in ending.pending if is_final(state.verdicts.get(each))
        }
        if state.abort_reason is not None or (verdicts and not ending.keeps_answers):
            query("UPDATE agentfn_runs SET takes_letters = TRUE, open_attempts = 0 WHERE id = ?", run_id)
            return
    if ending.closing and runs.open_turn_within(query, run_id):
        # Take the key from any holder, which is either resuming this same turn or has not written yet.
        query("UPDATE agentfn_keys SET holder = ? WHERE key = ?", holder, key)
        for step in ending.closing:
            runs.store.append_within(query, key, holder, step)
    statement = """UPDATE agentfn_keys SET holder = NULL, expires = NOW WHERE key = ? AND holder IN (?, ?)
        RETURNING last_step"""
    freed = query(statement, key, holder, reserved_for(run_id))
    statement = """UPDATE agentfn_runs SET finished = ?, pending = ?, error = ?, paused_step = ?,
        verdicts = ?, open_attempts = 0 WHERE id = ?"""
    error, last_step = error_to_data(ending.error) if ending.error else None, freed[0][0] if freed else 0
    values = to_json(ending.pending), to_json(error), last_step, to_json(verdicts)
    query(statement, not ending.pending, *values, run_id)


async def refuse_steering(runs: Runs, run_id: str, holder: str, unless_more_than: int | None = None) -> int:
    """Stop accepting steering messages, and give the number that the run has been sent."""
    more = "FALSE" if unless_more_than is None else f"letters > {unless_more_than:d}"
    statement = f"UPDATE agentfn_runs SET takes_letters = ({more}) WHERE id = ? AND holder = ?"
    statement += " RETURNING letters"
    if not (rows := await completed(runs.submit(run_id, lambda q: q(statement, run_id, holder)))):
        raise RunLost(run_id)
    return int(rows[0][0])
