"""The log of a store's runs: its transactions, and the reading of it."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from msgspec import Raw
from msgspec.json import decode

from agentfn.errors import ConfigError
from agentfn.messages.transcript import Transcript
from agentfn.storage.databases.database import completed
from agentfn.storage.keys import Store
from agentfn.storage.query import Query
from agentfn.storage.replays import replayed
from agentfn.storage.runs.state import State, UnknownRun, columns_of, state_of, states_of, whole_answers
from agentfn.storage.runs.watch import Batch, Watch
from agentfn.storage.schema import RUNNING
from agentfn.storage.texts import unpacked

BATCHES_AT_ONCE = 200

T = TypeVar("T")
Admit = Callable[[Query], None]
"""Runs first in the transaction that starts, steers or wakes a run, and may raise to prevent that."""


class RunLog:
    """The runs in a memory store.

    Args:
        lease_seconds: How long a run that this process starts is its own, unless its lease is renewed.
            None leaves it to Temporal to notice a dead process.
    """

    def __init__(self, store: Store, lease_seconds: float | None) -> None:
        self.store, self.lease_seconds = store, lease_seconds
        self.expiry = "0" if lease_seconds is None else f"NOW + {lease_seconds:f}"
        self.watch = Watch(store.database.location, self._read_states, lease_seconds is not None)

    async def check(self) -> None:
        """Fail now if the store cannot be used."""
        await completed(self.submit("", lambda query: None))

    async def state(self, run_id: str, agent: str | None = None, user: str | None = None) -> State:
        state = await self.read(run_id, lambda query: state_of(query, run_id))
        if user not in (None, state.user):
            raise UnknownRun(run_id)
        if agent not in (None, state.agent):
            raise ConfigError(f"the run {run_id!r} belongs to the agent {state.agent}, not to {agent}")
        return state

    async def until(self, run_id: str, is_done: Callable[[State], bool]) -> State:
        """Wait, for the process that has the run, until an answer or an abort makes `is_done` true."""
        with self.watch.watching(state := await self.state(run_id), only_orders=True) as watcher:
            while not is_done(state):
                state = await watcher.changed(state)
        return state

    async def request_json(self, run_id: str) -> str | bytes:
        return await self.read(run_id, lambda q: unpacked(q, *columns_of(q, run_id, "key, stored_call")))

    async def request_field(self, run_id: str, name: str) -> Any:
        """One field of the request as data, or None if it has its default. The others' files stay unread."""

        def work(query: Query) -> Any:
            key, stored = columns_of(query, run_id, "key, stored_call")
            field = decode(stored, type=dict[str, Raw]).get(name, b"null")
            return decode(unpacked(query, key, str(field, "utf-8")))

        return await self.read(run_id, work)

    async def answers(self, state: State) -> dict[str, Any]:
        return await self.read(state.id, lambda query: whole_answers(query, state)) if state.verdicts else {}

    async def seconds(self, run_id: str) -> float:
        """How long the run's attempts have worked, up to their last writes."""
        return float((await self.read(run_id, lambda query: columns_of(query, run_id, "seconds")))[0])

    async def batches(self, run: State, after: int, files: bool) -> list[Batch]:
        return await self.read(run.id, lambda query: batches_of(query, run, after, files))

    async def steering_json(self, run_id: str, after: int) -> list[str | bytes]:
        statement = """SELECT key, json FROM agentfn_run_messages JOIN agentfn_runs ON id = run_id
            WHERE run_id = ? AND number > ? ORDER BY number"""
        return await self.read(run_id, lambda q: [unpacked(q, *row) for row in q(statement, run_id, after)])

    async def open_turn(self, run_id: str) -> Transcript | None:
        """The transcript of the run's key, if the run's turn is the latest there and has not ended."""
        return await self.read(run_id, lambda query: self.open_turn_within(query, run_id))

    async def paused_on_used_keys(self, agent: str, key: str) -> list[str]:
        """The paused runs, of the agent or on the key, whose keys have changed since."""
        statement = f"""SELECT id FROM agentfn_runs r LEFT JOIN agentfn_keys USING (key)
            WHERE {"key" if key else "r.agent"} = ? AND pending <> '[]'
            AND coalesce(last_step, 0) <> paused_step"""
        return [run_id for (run_id,) in await self.rows("", statement, key or agent)]

    async def let_go(self, run_id: str) -> None:
        """Have another process adopt the run without waiting for its lease."""
        await self.write(run_id, "UPDATE agentfn_runs SET expires = 1 WHERE id = ? AND expires > 0", run_id)

    async def adopt(self, agent: str, user: str, run_id: str | None = None) -> list[Any]:
        """Take over one run or all, whose process has died, and give ids and `wakes`. `user` may be empty."""
        orphans = f"agent = ? AND {RUNNING} AND expires > 0 AND expires < NOW{' AND id = ?' * bool(run_id)}"
        orphans, values = f"{orphans} AND ? IN (owner, '')", [agent, *filter(None, [run_id]), user]
        if not await self.rows("", f"SELECT id FROM agentfn_runs WHERE {orphans} LIMIT 1", *values):
            return []
        statement = f"""UPDATE agentfn_runs SET expires = {self.expiry}, claimed = 0
            WHERE id IN (SELECT id FROM agentfn_runs WHERE {orphans} FOR UPDATE SKIP LOCKED)
            RETURNING id, wakes"""
        return await self.write("", statement, *values)

    async def idle(self, agent: str, seconds: float, once_woken: float) -> list[str]:
        """Temporal's runs that should be running, and have had no write for so long."""
        statement = f"""SELECT id FROM agentfn_runs WHERE {RUNNING} AND agent = ? AND expires = 0
            AND (touched < NOW - ? OR (touched < NOW - ? AND wakes > 0 AND holder = ''))"""
        return [run_id for (run_id,) in await self.rows("", statement, agent, seconds, once_woken)]

    def open_turn_within(self, query: Query, run_id: str) -> Transcript | None:
        key, request = columns_of(query, run_id, "key, stored_call")
        transcript = replayed(self.store.steps_within(query, key))
        latest, is_open = transcript.latest_turn, transcript.ended not in ("completed", "aborted")
        is_own = latest is not None and latest.run_id == decode(request)["start"]["run_id"]
        return transcript if is_own and is_open else None

    def _read_states(self, run_ids: list[str]) -> Future[dict[str, State]]:
        return self.store.database.submit("", lambda query: states_of(query, run_ids), writes=False)

    async def read(self, lane: str, work: Callable[[Query], T]) -> T:
        return await completed(self.store.database.submit(lane, work, writes=False))

    async def rows(self, lane: str, statement: str, *values: Any) -> list[Any]:
        return await self.read(lane, lambda query: query(statement, *values))

    def submit(self, lane: str, work: Callable[[Query], T]) -> Future[T]:
        return self.store.database.submit(lane, work)

    async def write(self, lane: str, statement: str, *values: Any) -> list[Any]:
        return await completed(self.submit(lane, lambda query: query(statement, *values)))

    async def order(self, run_id: str, work: Callable[[Query], T], admit: Admit | None = None) -> T:
        """Make a write, and then wake the run's attempt and readers in this process."""

        def admitted(query: Query) -> T:
            if admit is not None:
                admit(query)
            return work(query)

        written = self.submit(run_id, admitted)
        written.add_done_callback(lambda _: self.watch.tell({run_id: None}))
        return await completed(written)


def batches_of(query: Query, run: State, after: int, files: bool) -> list[Batch]:
    """Some of the stored batches, from the one that holds the event after `after` on. There must be one."""
    statement = f"""SELECT e.last_seq, json FROM agentfn_run_events e JOIN agentfn_runs ON id = run_id
        WHERE run_id = ? AND token = ? AND e.last_seq > ? ORDER BY e.last_seq LIMIT {BATCHES_AT_ONCE}"""
    if not (rows := query(statement, run.id, run.token, after)):
        raise UnknownRun(run.id)
    return [(last_seq, unpacked(query, run.key, json, files)) for last_seq, json in rows]
