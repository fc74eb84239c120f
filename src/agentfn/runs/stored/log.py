"""The one log of runs, on SQLite and PostgreSQL: its transactions, and the reading of it."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from msgspec import Raw
from msgspec.json import decode

from agentfn.errors import AgentError, ConfigError, LeaseLostError
from agentfn.loop.controls.mailbox import SteeringMessage
from agentfn.memory.database import Query, completed
from agentfn.memory.reference import SelfReference, replayed, store_of
from agentfn.messages.transcript import Transcript
from agentfn.runs.stored.migrations import bring_up_to_date
from agentfn.runs.stored.state import STATE_COLUMNS, State, state_from
from agentfn.runs.stored.stored_call import StoredCall
from agentfn.runs.stored.watch import Watch

BATCHES_AT_ONCE = 200

T = TypeVar("T")
Admit = Callable[[Query], None]
"""Runs first in the transaction that starts, steers or wakes a run, and may raise to prevent that."""


class UnknownRun(AgentError):
    def __init__(self, run_id: str) -> None:
        super().__init__(
            f"there is no run {run_id!r} in this store: it was never started, or has been pruned"
        )


class RunLost(LeaseLostError):
    def __init__(self, run_id: str) -> None:
        super().__init__(f"the run {run_id!r} has ended or moved to another worker; this one may not write")


class Runs:
    """The runs in a memory store.

    Args:
        lease_seconds: How long a run that this process starts is its own, unless its lease is renewed.
            None leaves it to Temporal to notice a dead process.
    """

    def __init__(self, reference: SelfReference, lease_seconds: float | None = None) -> None:
        self.reference, self.lease_seconds = reference, lease_seconds
        self.store = store_of(reference)
        self.expiry = "0" if lease_seconds is None else f"NOW + {lease_seconds:f}"
        self._checked = False
        self.watch = Watch(self.store.database.location, self._read_states, lease_seconds is not None)

    def disconnect(self) -> None:
        self.store.database.disconnect()

    async def transact(self, lane: str, work: Callable[[Query], T], writes: bool) -> T:
        """Run a transaction for a front end that keeps its own tables beside those of the runs."""
        return await completed(self.submit(lane, work, writes))

    async def check(self) -> None:
        """Fail now if the store cannot be used."""
        await self.read("", lambda query: None)

    async def state(self, run_id: str, agent: str | None = None) -> State:
        def work(query: Query) -> State:
            if agent is not None and (owner := column_of(query, run_id, "agent")) != agent:
                raise ConfigError(f"the run {run_id!r} belongs to the agent {owner}, not to {agent}")
            return state_of(query, run_id)

        return await self.read(run_id, work)

    async def changed(self, run_id: str, known: State | None, only_orders: bool = False) -> State:
        if (state := await self.watch.changed(run_id, known, only_orders)) is None:
            raise UnknownRun(run_id)
        return state

    async def request(self, run_id: str) -> StoredCall:
        text = await self.read(run_id, lambda query: column_of(query, run_id, "request"))
        return decode(text, type=StoredCall)

    async def seconds(self, run_id: str) -> float:
        return float(await self.read(run_id, lambda query: column_of(query, run_id, "seconds")))

    async def lone_attempt(self, run_id: str) -> int:
        return int(await self.read(run_id, lambda query: column_of(query, run_id, "lone_attempt")))

    async def records(self, run_id: str, after: int) -> list[Raw]:
        """Some of the stored events as JSON, from the one after `after` on. There must be one."""
        recent = self.watch.recent(run_id, after)
        return records_in(recent or await self.read(run_id, lambda q: batches_of(q, run_id, after)), after)

    async def steering_messages(self, run_id: str, after: int) -> list[SteeringMessage]:
        statement = "SELECT json FROM agentfn_run_letters WHERE run_id = ? AND number > ? ORDER BY number"
        rows = await self.read(run_id, lambda query: query(statement, run_id, after))
        return [decode(text, type=SteeringMessage) for (text,) in rows]

    async def open_turn(self, run_id: str) -> Transcript | None:
        """The transcript of the run's key, if the run's turn is the latest there and has not ended."""
        return await self.read(run_id, lambda query: self.open_turn_within(query, run_id))

    async def paused_on_used_keys(self, agent: str, key: str) -> list[str]:
        """The paused runs, of the agent or on the key, whose keys have changed since."""
        statement = f"""SELECT id FROM agentfn_runs LEFT JOIN agentfn_keys USING (key)
            WHERE {"key" if key else "agent"} = ? AND pending <> '[]'
            AND coalesce(last_step, 0) <> paused_step"""
        return [run_id for (run_id,) in await self.read("", lambda query: query(statement, key or agent))]

    def open_turn_within(self, query: Query, run_id: str) -> Transcript | None:
        request = decode(column_of(query, run_id, "request"), type=StoredCall)
        transcript = replayed(self.store.steps_within(query, request.key))
        latest, is_open = transcript.latest_turn, transcript.ended not in ("completed", "aborted")
        return transcript if latest and latest.run_id == request.start.run_id and is_open else None

    def _read_states(self, run_ids: list[str]) -> Future[dict[str, State]]:
        return self.submit("", lambda query: _states(query, run_ids), writes=False)

    async def read(self, run_id: str, work: Callable[[Query], T]) -> T:
        return await completed(self.submit(run_id, work, writes=False))

    async def order(self, run_id: str, work: Callable[[Query], T], admit: Admit | None = None) -> T:
        """Make a write, and then wake the run's attempt and readers in this process."""

        def admitted(query: Query) -> T:
            if admit is not None:
                admit(query)
            return work(query)

        written = self.submit(run_id, admitted)
        written.add_done_callback(lambda _: self.watch.ordered(run_id))
        return await completed(written)

    def submit(self, run_id: str, work: Callable[[Query], T], writes: bool = True) -> Future[T]:
        def checked(query: Query) -> T:
            self._checked = self._checked or bring_up_to_date(self.store.database, query)
            return work(query)

        return self.store.database.submit(run_id, checked, writes or not self._checked)


def batches_of(query: Query, run_id: str, after: int) -> list[Any]:
    statement = f"""SELECT last_seq, json FROM agentfn_run_events WHERE run_id = ? AND last_seq > ?
        ORDER BY last_seq LIMIT {BATCHES_AT_ONCE}"""
    if not (rows := query(statement, run_id, after)):
        raise UnknownRun(run_id)
    return rows


def records_in(batches: Sequence[Sequence[Any]], after: int) -> list[Raw]:
    return [record for last, text in batches for record in decode(text, type=list[Raw])[after - last :]]


def reserved_for(run_id: str) -> str:
    """The holder of a woken run's key, until an attempt claims the run."""
    return f"woken {run_id}"


def column_of(query: Query, run_id: str, name: str) -> str:
    if not (rows := query(f"SELECT {name} FROM agentfn_runs WHERE id = ?", run_id)):
        raise UnknownRun(run_id)
    return str(rows[0][0])


def state_of(query: Query, run_id: str, lock: bool = False) -> State:
    if (state := _states(query, [run_id], lock).get(run_id)) is None:
        raise UnknownRun(run_id)
    return state


def _states(query: Query, run_ids: list[str], lock: bool = False) -> dict[str, State]:
    statement = f"SELECT id, {STATE_COLUMNS} FROM agentfn_runs WHERE id = ANY(?){' FOR UPDATE' * lock}"
    return {run_id: state_from(columns) for run_id, *columns in query(statement, run_ids)}
