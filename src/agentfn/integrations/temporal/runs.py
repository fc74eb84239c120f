"""Runs and their events, in tables beside the memory store's. Each operation is one transaction."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

import msgspec

from agentfn.errors import AgentError, ConfigError, LeaseLostError, StoreError, error_to_data
from agentfn.memory.database import Query, outcome
from agentfn.memory.reference import SelfReference, store_of
from agentfn.messages.history import MessageList
from agentfn.messages.jsontext import encode
from agentfn.messages.steps import Step, TurnStarted

LEASE_SECONDS = 60
"""Long, to keep other turns off the key during a failover. The run's next attempt does not wait for it."""
BATCHES_AT_ONCE = 200

SCHEMA_VERSION = 1
SCHEMA = (
    "CREATE TABLE agentfn_runs_schema (version INTEGER NOT NULL)",
    f"INSERT INTO agentfn_runs_schema VALUES ({SCHEMA_VERSION})",
    # Only `holder`, the attempt that Temporal started last, may write. It also names the lease on `key`.
    """CREATE TABLE agentfn_runs (
        id TEXT PRIMARY KEY,
        agent TEXT NOT NULL,
        key TEXT NOT NULL,
        request TEXT NOT NULL,
        touched DOUBLE PRECISION NOT NULL,
        held_since DOUBLE PRECISION NOT NULL DEFAULT 0,
        holder TEXT NOT NULL DEFAULT '',
        last_seq BIGINT NOT NULL DEFAULT 0,
        finished BOOLEAN NOT NULL DEFAULT FALSE,
        error TEXT NOT NULL DEFAULT 'null',
        abort_reason TEXT NOT NULL DEFAULT 'null',
        verdicts TEXT NOT NULL DEFAULT '{}')""",
    """CREATE TABLE agentfn_run_events (
        run_id TEXT REFERENCES agentfn_runs ON DELETE CASCADE,
        last_seq BIGINT,
        json TEXT NOT NULL,
        PRIMARY KEY (run_id, last_seq))""",
)
OWN_KEY = "agentfn-run:"
"""Starts the memory key of a run that was given none. Such a key is pruned with its run."""

T = TypeVar("T")
Verdict = bool | str


class Request(msgspec.Struct, omit_defaults=True):
    """A call, as a worker needs it. This is a stored format."""

    agent: str
    key: str
    start: TurnStarted
    """Its `run_id` is random, since the caller's may be used again once the run is pruned."""
    history: MessageList | None
    arguments: dict[str, Any]
    """For forks, which inherit them."""
    too_long_to_file: bool
    client_approves: bool
    key_is_users: bool = False
    """The key came from the call or from `using`, so nested agents derive theirs from it."""
    shared_params: dict[str, str] = {}
    """The template values that nested agents get."""
    screened_by: list[str] = []
    """The classes of the hooks whose `on_message` the client has run."""


class State(NamedTuple):
    holder: str
    last_seq: int
    finished: bool
    error: dict[str, Any] | None
    abort_reason: str | None
    verdicts: dict[int, Verdict | None]
    """By the `event_seq` of each request that is put to the clients. None until one answers."""


class UnknownRun(AgentError):
    def __init__(self, run_id: str) -> None:
        super().__init__(
            f"there is no run {run_id!r} in this store: it was never started, or has been pruned"
        )


def hook_name(hook: object) -> str:
    """Without the module, whose name depends on how its file was loaded."""
    return type(hook).__qualname__


def _json(value: Any) -> str:
    return encode(value).decode()


def _verdicts(text: str) -> dict[int, Verdict | None]:
    return msgspec.json.decode(text, type=dict[int, Verdict | None])


class Runs:
    def __init__(self, url: str) -> None:
        if not (isinstance(url, str) and url.startswith(("postgresql://", "postgres://"))):
            raise ConfigError("memory must be a postgresql:// URL that all workers and clients can reach")
        self.reference = SelfReference(url, lease_seconds=LEASE_SECONDS)
        self._store = store_of(self.reference)
        self._checked = False

    async def check(self) -> None:
        """Fail now if the store cannot be used."""
        await self._do("", lambda query: None)

    async def create(self, run_id: str, request: Request) -> None:
        """Store a run, unless there is one with this id."""
        statement = """INSERT INTO agentfn_runs (id, agent, key, request, touched) VALUES (?, ?, ?, ?, NOW)
            ON CONFLICT (id) DO NOTHING"""
        values = (run_id, request.agent, request.key, _json(request))
        await self._do(run_id, lambda query: query(statement, *values))

    async def state(self, run_id: str, agent: str | None = None) -> State:
        def work(query: Query) -> State:
            if agent is not None and (owner := _column(query, run_id, "agent")) != agent:
                raise ConfigError(f"the run {run_id!r} belongs to the agent {owner}, not to {agent}")
            if (state := _states(query, [run_id]).get(run_id)) is None:
                raise UnknownRun(run_id)
            return state

        return await self._do(run_id, work)

    def states(self, run_ids: list[str]) -> Future[dict[str, State]]:
        return self._submit("", lambda query: _states(query, run_ids))

    async def request(self, run_id: str) -> Request:
        text = await self._do(run_id, lambda query: _column(query, run_id, "request"))
        return msgspec.json.decode(text, type=Request)

    async def records(self, run_id: str, after: int) -> list[dict[str, Any]]:
        """Some of the stored events that follow the batch that ends at `after`. There must be one."""
        statement = "SELECT json FROM agentfn_run_events WHERE run_id = ? AND last_seq > ? ORDER BY last_seq"
        rows = await self._do(run_id, lambda q: q(f"{statement} LIMIT {BATCHES_AT_ONCE}", run_id, after))
        if not rows:
            raise UnknownRun(run_id)
        return [record for (text,) in rows for record in msgspec.json.decode(text)]

    async def claim(self, run_id: str, holder: str, started: float) -> bool:
        """Shut out earlier attempts. True if one of them still had the memory key, which passes to us."""

        def work(query: Query) -> bool:
            earlier = _column(query, run_id, "holder", lock=True)
            statement = """UPDATE agentfn_runs SET holder = ?, held_since = ?, touched = NOW
                WHERE id = ? AND held_since < ? RETURNING key"""
            if not (rows := query(statement, holder, started, run_id, started)):
                raise run_lost(run_id)
            statement = """UPDATE agentfn_keys SET holder = ?, expires = NOW + ? WHERE key = ? AND holder = ?
                RETURNING key"""
            return bool(query(statement, holder, LEASE_SECONDS, rows[0][0], earlier))

        return await self._do(run_id, work)

    def append(
        self,
        run_id: str,
        holder: str,
        after: int,
        records: list[dict[str, Any]],
        steps: list[Step],
        finished: bool,
        error: BaseException | None,
        following: Future[None] | None,
    ) -> Future[None]:
        """Store steps and the events that report them, all or none, unless the write before has failed."""
        last, failure = after + len(records), _json(error_to_data(error) if error else None)

        def work(query: Query) -> None:
            if following is not None:
                following.result()  # it is done: a run's transactions keep their order
            statement = """UPDATE agentfn_runs SET last_seq = ?, finished = ?, error = ?, touched = NOW
                WHERE id = ? AND holder = ? AND last_seq = ? AND NOT finished RETURNING key"""
            if not (rows := query(statement, last, finished, failure, run_id, holder, after)):
                raise run_lost(run_id)
            for step in steps:
                self._store.append_within(query, rows[0][0], holder, step)
            if records:
                query("INSERT INTO agentfn_run_events VALUES (?, ?, ?)", run_id, last, _json(records))
            if finished:
                query(
                    "UPDATE agentfn_keys SET holder = NULL WHERE key = ? AND holder = ?", rows[0][0], holder
                )

        return self._submit(run_id, work)

    async def abort(self, run_id: str, reason: str) -> None:
        statement = "UPDATE agentfn_runs SET abort_reason = ? WHERE id = ? AND abort_reason = 'null'"
        await self._do(run_id, lambda query: query(statement, _json(str(reason)), run_id))

    async def put_verdict(self, run_id: str, seq: int, verdict: Verdict | None) -> None:
        """Ask the clients, with None, or answer. The first answer counts."""

        def work(query: Query) -> None:
            verdicts = _verdicts(_column(query, run_id, "verdicts", lock=True))
            if verdicts.get(seq) is None:
                changed = _json(verdicts | {seq: verdict})
                query("UPDATE agentfn_runs SET verdicts = ? WHERE id = ?", changed, run_id)

        await self._do(run_id, work)

    async def unfinished(self, agents: list[str], idle_for: float) -> list[str]:
        statement = "SELECT id FROM agentfn_runs WHERE NOT finished AND agent = ANY(?) AND touched < NOW - ?"
        return [run_id for (run_id,) in await self._do("", lambda query: query(statement, agents, idle_for))]

    async def prune(self, agents: list[str], older_than: float) -> None:
        def work(query: Query) -> bool:
            statement = """DELETE FROM agentfn_runs WHERE id IN (
                SELECT id FROM agentfn_runs WHERE finished AND agent = ANY(?) AND touched < NOW - ?
                LIMIT 200 FOR UPDATE SKIP LOCKED) RETURNING key"""
            rows = query(statement, agents, older_than)
            if keys := [key for (key,) in rows if key.startswith(OWN_KEY)]:
                for table in ("keys", "steps", "experiences"):
                    query(f"DELETE FROM agentfn_{table} WHERE key = ANY(?)", keys)
            return bool(rows)

        while await self._do("", work):
            pass

    async def _do(self, run_id: str, work: Callable[[Query], T]) -> T:
        return await outcome(self._submit(run_id, work))

    def _submit(self, run_id: str, work: Callable[[Query], T]) -> Future[T]:
        def checked(query: Query) -> T:
            if not self._checked:
                self._check_schema(query)
            return work(query)

        return self._store.database.submit(run_id, checked)

    def _check_schema(self, query: Query) -> None:
        if self._store.database.create_missing(query, SCHEMA, "agentfn_runs_schema"):
            return  # this transaction may yet be rolled back
        versions = [version for (version,) in query("SELECT version FROM agentfn_runs_schema")]
        if versions != [SCHEMA_VERSION]:
            raise StoreError(
                f"the runs in {self._store.database.location} have schema version "
                f"{', '.join(map(str, versions)) or 'none'}, and this agentfn reads "
                f"version {SCHEMA_VERSION}. If a newer release wrote them, upgrade agentfn."
            )
        self._checked = True


def _column(query: Query, run_id: str, name: str, lock: bool = False) -> str:
    if not (rows := query(f"SELECT {name} FROM agentfn_runs WHERE id = ?{' FOR UPDATE' * lock}", run_id)):
        raise UnknownRun(run_id)
    return str(rows[0][0])


def _states(query: Query, run_ids: list[str]) -> dict[str, State]:
    rows = query(f"SELECT id, {', '.join(State._fields)} FROM agentfn_runs WHERE id = ANY(?)", run_ids)
    decode = msgspec.json.decode
    return {
        run_id: State(holder, last_seq, finished, decode(error), decode(reason), _verdicts(verdicts))
        for run_id, holder, last_seq, finished, error, reason, verdicts in rows
    }


def run_lost(run_id: str) -> LeaseLostError:
    return LeaseLostError(f"the run {run_id!r} has ended or moved to another worker; this one may not write")
