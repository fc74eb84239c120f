"""What an attempt writes to the log of runs. Each function is one transaction."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

from agentfn.errors import error_to_data
from agentfn.messages.jsontext import to_json
from agentfn.messages.steps import Step
from agentfn.storage.query import Query
from agentfn.storage.runs.log import RunLog
from agentfn.storage.runs.state import RunLost, State, is_final, reserved_for, state_of, states_of
from agentfn.storage.runs.watch import Appended
from agentfn.storage.schema import RUNNING
from agentfn.storage.texts import packed, unpacked


class Ending(NamedTuple):
    """How an attempt ends. It is part of the attempt's last write."""

    error: BaseException | None = None
    pending: Sequence[str] = ()
    """The ids that the run pauses for, unless it has had an answer or an abort meanwhile."""
    closing: Sequence[Step] = ()
    """Closing steps for a run that ends without a turn. Stored only if its turn is still open on the key."""
    keeps_answers: bool = False
    """The run could not act on its answers, so it goes back to its pause with them."""


class Events(NamedTuple):
    """The events after `after` up to `last`, as JSON."""

    after: int
    last: int
    json: bytes = b"[]"
    loose: bytes = b""
    """Those of them at the end that are pieces of a reply. They get a row that a later write replaces."""
    settled: tuple[int, int, bytes] | None = None
    """The rest, joined with the loose rows before them: the numbers before and at their end, and JSON."""


class Write(NamedTuple):
    run_id: str
    holder: str
    events: Events
    seconds: float
    """How long the run's attempts have worked so far."""
    steps: Sequence[Step] = ()
    ending: Ending | None = None


class Claim(NamedTuple):
    state: State
    request_json: str | bytes = ""
    """Empty if the run is not there to be had."""
    has_key: bool = False
    """The new holder has inherited the memory key from an earlier attempt."""
    users_token: str = ""


async def ask_clients(log: RunLog, run_id: str, call_id: str) -> None:
    def work(query: Query) -> None:
        verdicts = {call_id: None} | state_of(query, run_id, lock=True).verdicts
        query("UPDATE agentfn_runs SET verdicts = ? WHERE id = ?", to_json(verdicts), run_id)

    await log.order(run_id, work)


async def claim(log: RunLog, run_id: str, holder: str, wakes: int, started: float) -> Claim:
    """Shut out earlier attempts, unless the run has ended or paused since it was woken `wakes` times."""

    def work(query: Query) -> Claim:
        state = state_of(query, run_id, lock=True)
        if not state.is_running or state.wakes != wakes:
            return Claim(state)
        statement = """UPDATE agentfn_runs SET holder = ?, claimed = ?, takes_messages = TRUE,
            open_attempts = open_attempts + 1, touched = NOW
            WHERE id = ? AND claimed <= ? RETURNING stored_call"""
        if not (rows := query(statement, holder, started, run_id, started)):
            raise RunLost(run_id)
        statement = """UPDATE agentfn_keys SET holder = ?, expires = NOW + ?
            WHERE key = ? AND holder = ? RETURNING key"""
        earlier = state.holder or reserved_for(run_id)
        passed = query(statement, holder, log.store.lease_seconds, state.key, earlier)
        claimed = state._replace(holder=holder, open_attempts=state.open_attempts + 1)
        tokens = query("SELECT token FROM agentfn_users WHERE id = ?", state.user) if state.user else [[""]]
        return Claim(claimed, unpacked(query, state.key, rows[0][0]), bool(passed), tokens[0][0])

    return await log.order(run_id, work)


async def leave(log: RunLog, run_id: str, holder: str) -> None:
    """Note that an attempt has stopped short, but has not died."""
    statement = f"""UPDATE agentfn_runs SET open_attempts = open_attempts - 1
        WHERE id = ? AND holder = ? AND {RUNNING} AND open_attempts > 0"""
    await log.order(run_id, lambda query: query(statement, run_id, holder))


def note_lone_attempt(log: RunLog, run_id: str, number: int) -> Future[object]:
    statement = "UPDATE agentfn_runs SET lone_attempt = ? WHERE id = ?"
    return log.submit(run_id, lambda query: query(statement, number, run_id))


Written = Future[dict[str, State]]
"""The state after each write, by its run's id. A run that its writer has lost is left out."""


def append(log: RunLog, writes: list[Write], following: Written | None = None) -> Written:
    """Store steps and the events that report them, all or none. The runs must share a lane.

    A write that is stored already is skipped. One run's writes may be `following` another that is under way,
    and fail if that one does.
    """

    def work(query: Query) -> dict[str, State]:
        if following and writes[0].run_id not in following.result():  # no wait: a lane keeps its order
            return {}
        states, written = states_of(query, [write.run_id for write in writes], lock=True), {}
        for write in writes:
            state = states.get(write.run_id)
            expected = write.holder, write.events.after
            if state and not state.finished and (state.holder, state.last_seq) == expected:
                states[state.id] = written[state.id] = _append(log, query, write, state)
        return written

    def announce(done: Written) -> None:
        states, news = {} if done.exception() else done.result(), dict[str, Appended | None]()
        for run_id, _, (after, last, json, *_), _, _, ending in writes:
            if last > after and run_id in states:
                news[run_id] = Appended(states[run_id], after, json)
            elif ending or run_id not in states:
                news[run_id] = None
        log.watch.tell(news)

    appended = log.submit(writes[0].run_id, work)
    appended.add_done_callback(announce)
    return appended


def _append(log: RunLog, query: Query, write: Write, state: State) -> State:
    run_id, holder, events, seconds, steps, ending = write
    statement = "UPDATE agentfn_runs SET last_seq = ?, seconds = ?, touched = NOW WHERE id = ?"
    query(statement, events.last, seconds, run_id)
    for step in steps:
        log.store.append_within(query, state.key, holder, step)
    insert = "INSERT INTO agentfn_run_events VALUES (?, ?, ?)"
    if events.settled:
        after, last, json = events.settled
        if after < events.after:
            query("DELETE FROM agentfn_run_events WHERE run_id = ? AND last_seq > ?", run_id, after)
        query(insert, run_id, last, packed(query, state.key, json, run_id))
    if events.loose:
        query(insert, run_id, events.last, events.loose.decode())
    if ending is None:
        return State(events.last, *state[1:])
    _end(log, query, state, ending)
    return state_of(query, run_id)


def _end(log: RunLog, query: Query, state: State, ending: Ending) -> None:
    run_id, key, holder = state.id, state.key, state.holder
    verdicts = {each: state.verdicts[each] for each in ending.pending if is_final(state.verdicts.get(each))}
    if ending.pending and (state.abort_reason is not None or (verdicts and not ending.keeps_answers)):
        query("UPDATE agentfn_runs SET takes_messages = TRUE, open_attempts = 0 WHERE id = ?", run_id)
        return
    if ending.closing and log.open_turn_within(query, run_id):
        # Take the key from any holder, which is either resuming this same turn or has not written yet.
        query("UPDATE agentfn_keys SET holder = ? WHERE key = ?", holder, key)
        for step in ending.closing:
            log.store.append_within(query, key, holder, step)
    statement = """UPDATE agentfn_keys SET holder = NULL, expires = NOW WHERE key = ? AND holder IN (?, ?)
        RETURNING last_step"""
    freed = query(statement, key, holder, reserved_for(run_id))
    statement = """UPDATE agentfn_runs SET finished = ?, pending = ?, error = ?, paused_step = ?,
        verdicts = ?, open_attempts = 0 WHERE id = ?"""
    error, last_step = error_to_data(ending.error) if ending.error else None, freed[0][0] if freed else 0
    values = to_json(ending.pending), to_json(error), last_step, to_json(verdicts)
    query(statement, not ending.pending, *values, run_id)


async def refuse_steering(log: RunLog, run_id: str, holder: str, unless_more_than: int | None = None) -> int:
    """Stop accepting steering messages, and give the number that the run has been sent."""
    more = "FALSE" if unless_more_than is None else f"messages_sent > {unless_more_than:d}"
    statement = f"UPDATE agentfn_runs SET takes_messages = ({more}) WHERE id = ? AND holder = ?"
    statement += " RETURNING messages_sent"
    if not (rows := await log.write(run_id, statement, run_id, holder)):
        raise RunLost(run_id)
    return int(rows[0][0])
