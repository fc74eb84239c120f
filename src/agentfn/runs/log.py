"""The one log of runs, on SQLite and PostgreSQL. Each operation is one transaction."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from msgspec import Raw
from msgspec.json import decode

from agentfn.errors import AgentError, ConfigError, KeyBusyError, LeaseLostError, error_to_data
from agentfn.loop.mailbox import SteeringMessage
from agentfn.memory.database import Query, completed
from agentfn.memory.reference import SelfReference, replayed, store_of
from agentfn.messages.jsontext import to_json
from agentfn.messages.steps import Step, ToolAnswered
from agentfn.messages.transcript import Transcript
from agentfn.runs.answers import is_final
from agentfn.runs.migrations import bring_up_to_date
from agentfn.runs.questions import Questions, answers_that_count, undecided
from agentfn.runs.state import RUNNING, STATE_COLUMNS, State, state_from
from agentfn.runs.stored_call import OWN_KEY, StoredCall
from agentfn.runs.watch import Watch

BATCHES_AT_ONCE = 200

T = TypeVar("T")
Admit = Callable[[Query], None]
"""Runs first in the transaction that starts, steers or wakes a run, and may raise to prevent that."""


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


class UnknownRun(AgentError):
    def __init__(self, run_id: str) -> None:
        super().__init__(
            f"there is no run {run_id!r} in this store: it was never started, or has been pruned"
        )


class RunLost(LeaseLostError):
    def __init__(self, run_id: str) -> None:
        super().__init__(f"the run {run_id!r} has ended or moved to another worker; this one may not write")


class TooEarly(Exception):
    """It is not known yet whether an answer would count."""


class _NothingTaken(Exception):
    """Rolls back the transaction of answers that have come too late."""


class Runs:
    """The runs in a memory store.

    Args:
        lease_seconds: How long a run that this process starts is its own, unless `renew` prolongs that.
            None leaves it to Temporal to notice a dead process.
    """

    def __init__(self, reference: SelfReference, lease_seconds: float | None = None) -> None:
        self.reference, self.lease_seconds = reference, lease_seconds
        self._store = store_of(reference)
        self._expiry = "0" if lease_seconds is None else f"NOW + {lease_seconds:f}"
        self._checked = False
        self.watch = Watch(self._store.database.location, self._read_states, lease_seconds is not None)

    def disconnect(self) -> None:
        self._store.database.disconnect()

    async def transact(self, lane: str, work: Callable[[Query], T], writes: bool) -> T:
        """Run a transaction for a front end that keeps its own tables beside those of the runs."""
        return await completed(self._submit(lane, work, writes))

    # Reading.

    async def check(self) -> None:
        """Fail now if the store cannot be used."""
        await self._read("", lambda query: None)

    async def state(self, run_id: str, agent: str | None = None) -> State:
        def work(query: Query) -> State:
            if agent is not None and (owner := _column(query, run_id, "agent")) != agent:
                raise ConfigError(f"the run {run_id!r} belongs to the agent {owner}, not to {agent}")
            return _state(query, run_id)

        return await self._read(run_id, work)

    async def changed(self, run_id: str, known: State | None, only_orders: bool = False) -> State:
        if (state := await self.watch.changed(run_id, known, only_orders)) is None:
            raise UnknownRun(run_id)
        return state

    async def request(self, run_id: str) -> StoredCall:
        text = await self._read(run_id, lambda query: _column(query, run_id, "request"))
        return decode(text, type=StoredCall)

    async def seconds(self, run_id: str) -> float:
        return float(await self._read(run_id, lambda query: _column(query, run_id, "seconds")))

    async def lone_attempt(self, run_id: str) -> int:
        return int(await self._read(run_id, lambda query: _column(query, run_id, "lone_attempt")))

    async def records(self, run_id: str, after: int) -> list[Raw]:
        """Some of the stored events as JSON, from the one after `after` on. There must be one."""
        recent = self.watch.recent(run_id, after)
        return _records(recent or await self._read(run_id, lambda q: _batches(q, run_id, after)), after)

    async def steering_messages(self, run_id: str, after: int) -> list[SteeringMessage]:
        statement = "SELECT json FROM agentfn_run_letters WHERE run_id = ? AND number > ? ORDER BY number"
        rows = await self._read(run_id, lambda query: query(statement, run_id, after))
        return [decode(text, type=SteeringMessage) for (text,) in rows]

    async def open_turn(self, run_id: str) -> Transcript | None:
        """The transcript of the run's key, if the run's turn is the latest there and has not ended."""
        return await self._read(run_id, lambda query: self._open_turn(query, run_id))

    async def paused_on_used_keys(self, agent: str, key: str) -> list[str]:
        """The paused runs, of the agent or on the key, whose keys have changed since."""
        statement = f"""SELECT id FROM agentfn_runs LEFT JOIN agentfn_keys USING (key)
            WHERE {"key" if key else "agent"} = ? AND pending <> '[]'
            AND coalesce(last_step, 0) <> paused_step"""
        return [run_id for (run_id,) in await self._read("", lambda query: query(statement, key or agent))]

    # What a client does.

    async def create(self, run_id: str, request: StoredCall, admit: Admit | None = None) -> bool:
        """Store a run, unless there is one with this id."""
        statement = f"""INSERT INTO agentfn_runs (id, agent, key, request, kept, touched, expires)
            VALUES (?, ?, ?, ?, ?, NOW, {self._expiry}) ON CONFLICT (id) DO NOTHING RETURNING id"""
        values = (run_id, request.agent, request.key, to_json(request), request.in_thread)
        return bool(await self._order(run_id, lambda query: query(statement, *values), admit))

    async def abort(self, run_id: str, reason: str) -> None:
        statement = "UPDATE agentfn_runs SET abort_reason = ? WHERE id = ? AND abort_reason = 'null'"
        await self._order(run_id, lambda query: query(statement, to_json(str(reason)), run_id))

    async def send(self, run_id: str, steering: SteeringMessage, admit: Admit | None = None) -> bool:
        def work(query: Query) -> bool:
            statement = f"""UPDATE agentfn_runs SET letters = letters + 1
                WHERE id = ? AND {RUNNING} AND takes_letters AND abort_reason = 'null' RETURNING letters"""
            if rows := query(statement, run_id):
                statement = "INSERT INTO agentfn_run_letters VALUES (?, ?, ?)"
                query(statement, run_id, rows[0][0], to_json(steering))
            return bool(rows)

        return await self._order(run_id, work, admit)

    async def answer(
        self,
        run_id: str,
        answers: dict[str, Any],
        questions: Questions | None,
        admit: Admit | None,
        can_wait: bool,
    ) -> tuple[list[str], bool]:
        """Store the answers to calls that are still open. Gives their ids, and whether a pause has ended."""

        def work(query: Query) -> tuple[list[str], bool]:
            state = _state(query, run_id, lock=True)
            if state.finished or state.abort_reason is not None:
                raise _NothingTaken
            key, holder = _column(query, run_id, "key"), _reserved_for(run_id)
            # A paused run takes its key first, so that no other turn answers the same calls meanwhile.
            has_key = bool(state.pending) and self._store.take_within(query, key, holder)
            turn = self._open_turn(query, run_id) or Transcript()
            while not state.pending and questions and questions.seq < state.last_seq:
                questions.read(_records(_batches(query, run_id, questions.seq), questions.seq))
            if (
                can_wait
                and questions
                and not state.pending
                and answers.keys() & undecided(state, turn, questions)
            ):
                raise TooEarly
            new = answers_that_count(answers, state, turn, questions)
            if not new:
                raise _NothingTaken
            query("UPDATE agentfn_runs SET verdicts = ? WHERE id = ?", to_json(state.verdicts | new), run_id)
            if state.pending:
                if not has_key:
                    raise KeyBusyError(f"another turn has the memory key of the run {run_id!r}; answer again")
                statement = f"""UPDATE agentfn_runs SET pending = '[]', wakes = wakes + 1, holder = '',
                    held_since = 0, takes_letters = TRUE, touched = NOW, expires = {self._expiry},
                    error = 'null' WHERE id = ?"""
                query(statement, run_id)
                for call in turn.pending:
                    if call.kind == "approval" and call.id in new:
                        self._store.append_within(query, key, holder, ToolAnswered(call.id, new[call.id]))
            return [*new], bool(state.pending)

        try:
            return await self._order(run_id, work, admit)
        except _NothingTaken:
            return [], False

    # What an attempt does.

    async def ask_clients(self, run_id: str, call_id: str) -> None:
        def work(query: Query) -> None:
            verdicts = {call_id: None} | _state(query, run_id, lock=True).verdicts
            query("UPDATE agentfn_runs SET verdicts = ? WHERE id = ?", to_json(verdicts), run_id)

        await self._order(run_id, work)

    async def claim(self, run_id: str, holder: str, wakes: int, started: float) -> tuple[State, bool]:
        """Shut out earlier attempts, unless the run has ended or paused since it was woken `wakes` times.

        Gives the state, and whether `holder` has inherited the memory key from an earlier attempt.
        """

        def work(query: Query) -> tuple[State, bool]:
            state = _state(query, run_id, lock=True)
            if not state.is_running or state.wakes != wakes:
                return state, False
            statement = """UPDATE agentfn_runs SET holder = ?, held_since = ?, takes_letters = TRUE,
                open_attempts = open_attempts + 1, touched = NOW
                WHERE id = ? AND held_since <= ? RETURNING key"""
            if not (rows := query(statement, holder, started, run_id, started)):
                raise RunLost(run_id)
            statement = """UPDATE agentfn_keys SET holder = ?, expires = NOW + ?
                WHERE key = ? AND holder = ? RETURNING key"""
            earlier = state.holder or _reserved_for(run_id)
            passed = query(statement, holder, self._store.lease_seconds, rows[0][0], earlier)
            return state._replace(holder=holder), bool(passed)

        return await self._order(run_id, work)

    async def leave(self, run_id: str, holder: str) -> None:
        """Note that an attempt has stopped short, but has not died."""
        statement = f"""UPDATE agentfn_runs SET open_attempts = open_attempts - 1
            WHERE id = ? AND holder = ? AND {RUNNING} AND open_attempts > 0"""
        await self._order(run_id, lambda query: query(statement, run_id, holder))

    def append(
        self, run_id: str, holder: str, write: Write, following: Future[State] | None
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
                self._store.append_within(query, key, holder, step)
            if write.records:
                query("INSERT INTO agentfn_run_events VALUES (?, ?, ?)", run_id, last, records)
            if write.ending is not None:
                self._end(query, run_id, key, holder, write.ending)
            return state_from(state)

        def announce(done: Future[State]) -> None:
            if write.ending is not None or done.exception():
                self.watch.ordered(run_id)
            else:
                self.watch.appended(run_id, done.result(), write.after, records)

        appended = self._submit(run_id, work)
        appended.add_done_callback(announce)
        return appended

    def _end(self, query: Query, run_id: str, key: str, holder: str, ending: Ending) -> None:
        verdicts = {}
        if ending.pending:
            state = _state(query, run_id)
            verdicts = {
                each: state.verdicts[each] for each in ending.pending if is_final(state.verdicts.get(each))
            }
            if state.abort_reason is not None or (verdicts and not ending.keeps_answers):
                query("UPDATE agentfn_runs SET takes_letters = TRUE, open_attempts = 0 WHERE id = ?", run_id)
                return
        if ending.closing and self._open_turn(query, run_id):
            # Take the key from any holder, which is either resuming this same turn or has not written yet.
            query("UPDATE agentfn_keys SET holder = ? WHERE key = ?", holder, key)
            for step in ending.closing:
                self._store.append_within(query, key, holder, step)
        statement = """UPDATE agentfn_keys SET holder = NULL, expires = NOW WHERE key = ? AND holder IN (?, ?)
            RETURNING last_step"""
        freed = query(statement, key, holder, _reserved_for(run_id))
        statement = """UPDATE agentfn_runs SET finished = ?, pending = ?, error = ?, paused_step = ?,
            verdicts = ?, open_attempts = 0 WHERE id = ?"""
        error, last_step = error_to_data(ending.error) if ending.error else None, freed[0][0] if freed else 0
        values = to_json(ending.pending), to_json(error), last_step, to_json(verdicts)
        query(statement, not ending.pending, *values, run_id)

    def _open_turn(self, query: Query, run_id: str) -> Transcript | None:
        request = decode(_column(query, run_id, "request"), type=StoredCall)
        transcript = replayed(self._store.steps_within(query, request.key))
        latest, is_open = transcript.latest_turn, transcript.ended not in ("completed", "aborted")
        return transcript if latest and latest.run_id == request.start.run_id and is_open else None

    async def refuse_steering(self, run_id: str, holder: str, unless_more_than: int | None = None) -> int:
        """Stop accepting steering messages, and give the number that the run has been sent."""
        more = "FALSE" if unless_more_than is None else f"letters > {unless_more_than:d}"
        statement = f"UPDATE agentfn_runs SET takes_letters = ({more}) WHERE id = ? AND holder = ?"
        statement += " RETURNING letters"
        if not (rows := await completed(self._submit(run_id, lambda q: q(statement, run_id, holder)))):
            raise RunLost(run_id)
        return int(rows[0][0])

    # What a driver does.

    def renew(self, run_ids: list[str]) -> Future[None]:
        """Renew the leases on these runs and on their memory keys, also between two attempts."""

        def work(query: Query) -> None:
            statement = f"UPDATE agentfn_runs SET expires = {self._expiry} WHERE id = ANY(?) AND {RUNNING}"
            query(f"{statement} AND expires > 0", run_ids)
            statement = """UPDATE agentfn_keys SET expires = NOW + ?
                WHERE (key, holder) IN (SELECT key, holder FROM agentfn_runs WHERE id = ANY(?))"""
            query(statement, self._store.lease_seconds, run_ids)

        return self._submit("", work)

    def note_lone_attempt(self, run_id: str, number: int) -> Future[object]:
        statement = "UPDATE agentfn_runs SET lone_attempt = ? WHERE id = ?"
        return self._submit(run_id, lambda query: query(statement, number, run_id))

    def let_go(self, run_id: str) -> Future[object]:
        """Have another process adopt the run without waiting for its lease."""
        statement = "UPDATE agentfn_runs SET expires = 1 WHERE id = ? AND expires > 0"
        return self._submit(run_id, lambda query: query(statement, run_id))

    async def adopt(self, agent: str, run_id: str | None = None) -> list[Sequence[Any]]:
        """Take over one run, or all, if their process has died. It gives the id and `wakes` of each."""
        orphans = f"agent = ? AND {RUNNING} AND expires > 0 AND expires < NOW{' AND id = ?' * bool(run_id)}"
        values = [agent, *filter(None, [run_id])]
        any_orphan = f"SELECT 1 FROM agentfn_runs WHERE {orphans} LIMIT 1"
        if not await self._read("", lambda query: query(any_orphan, *values)):
            return []
        statement = f"UPDATE agentfn_runs SET expires = {self._expiry}, held_since = 0 WHERE {orphans}"
        return await completed(self._submit("", lambda q: q(f"{statement} RETURNING id, wakes", *values)))

    async def idle(self, agent: str, seconds: float, only_woken: bool = False) -> list[str]:
        """Temporal's runs that should be running, and have had no write for so long."""
        statement = f"SELECT id FROM agentfn_runs WHERE {RUNNING} AND agent = ? AND touched < NOW - ?"
        statement += " AND expires = 0" + " AND wakes > 0 AND holder = ''" * only_woken
        return [run_id for (run_id,) in await self._read("", lambda query: query(statement, agent, seconds))]

    async def prune(self, agents: list[str], older_than: float) -> None:
        def work(query: Query) -> bool:
            statement = """DELETE FROM agentfn_runs WHERE id IN (
                SELECT id FROM agentfn_runs WHERE finished AND NOT kept AND agent = ANY(?)
                AND touched < NOW - ? LIMIT 200 FOR UPDATE SKIP LOCKED) RETURNING id, key"""
            rows = query(statement, agents, older_than)
            delete_records(query, [run_id for run_id, _ in rows])
            if keys := [key for _, key in rows if key.startswith(OWN_KEY)]:
                for table in ("keys", "steps", "experiences"):
                    query(f"DELETE FROM agentfn_{table} WHERE key = ANY(?)", keys)
            return bool(rows)

        while await completed(self._submit("", work)):
            pass

    def _read_states(self, run_ids: list[str]) -> Future[dict[str, State]]:
        return self._submit("", lambda query: _states(query, run_ids), writes=False)

    async def _read(self, run_id: str, work: Callable[[Query], T]) -> T:
        return await completed(self._submit(run_id, work, writes=False))

    async def _order(self, run_id: str, work: Callable[[Query], T], admit: Admit | None = None) -> T:
        """Make a write, and then wake the run's attempt and readers in this process."""

        def admitted(query: Query) -> T:
            if admit is not None:
                admit(query)
            return work(query)

        written = self._submit(run_id, admitted)
        written.add_done_callback(lambda _: self.watch.ordered(run_id))
        return await completed(written)

    def _submit(self, run_id: str, work: Callable[[Query], T], writes: bool = True) -> Future[T]:
        def checked(query: Query) -> T:
            self._checked = self._checked or bring_up_to_date(self._store.database, query)
            return work(query)

        return self._store.database.submit(run_id, checked, writes or not self._checked)


def delete_records(query: Query, run_ids: list[str]) -> None:
    """Delete the events and steering messages of deleted runs. SQLite does not cascade by default."""
    for table in ("events", "letters") if run_ids else ():
        query(f"DELETE FROM agentfn_run_{table} WHERE run_id = ANY(?)", run_ids)


def _batches(query: Query, run_id: str, after: int) -> list[Any]:
    statement = f"""SELECT last_seq, json FROM agentfn_run_events WHERE run_id = ? AND last_seq > ?
        ORDER BY last_seq LIMIT {BATCHES_AT_ONCE}"""
    if not (rows := query(statement, run_id, after)):
        raise UnknownRun(run_id)
    return rows


def _records(batches: Sequence[Sequence[Any]], after: int) -> list[Raw]:
    return [record for last, text in batches for record in decode(text, type=list[Raw])[after - last :]]


def _reserved_for(run_id: str) -> str:
    """The holder of a woken run's key, until an attempt claims the run."""
    return f"woken {run_id}"


def _column(query: Query, run_id: str, name: str) -> str:
    if not (rows := query(f"SELECT {name} FROM agentfn_runs WHERE id = ?", run_id)):
        raise UnknownRun(run_id)
    return str(rows[0][0])


def _state(query: Query, run_id: str, lock: bool = False) -> State:
    if (state := _states(query, [run_id], lock).get(run_id)) is None:
        raise UnknownRun(run_id)
    return state


def _states(query: Query, run_ids: list[str], lock: bool = False) -> dict[str, State]:
    statement = f"SELECT id, {STATE_COLUMNS} FROM agentfn_runs WHERE id = ANY(?){' FOR UPDATE' * lock}"
    return {run_id: state_from(columns) for run_id, *columns in query(statement, run_ids)}
