"""The tables of runs, beside the memory store's, and the steps from each version of them to the next."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.json import decode

from agentfn.errors import StoreError
from agentfn.memory.database import Database, Query

RUNNING = "NOT finished AND pending = '[]'"

_VERSION_1 = (
    "CREATE TABLE agentfn_runs_schema (version INTEGER NOT NULL)",
    "INSERT INTO agentfn_runs_schema VALUES (1)",
    # Only `holder`, the attempt that was started last, may write. It also names the lease on `key`.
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
_TO_VERSION_2 = (
    "ALTER TABLE agentfn_runs ADD COLUMN pending TEXT NOT NULL DEFAULT '[]'",
    # The key's last step at the pause, which shows whether somebody has used the key since.
    "ALTER TABLE agentfn_runs ADD COLUMN paused_step BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE agentfn_runs ADD COLUMN wakes INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE agentfn_runs ADD COLUMN letters INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE agentfn_runs ADD COLUMN takes_letters BOOLEAN NOT NULL DEFAULT TRUE",
    # When the process that runs it counts as dead. It is 0 for a run that Temporal looks after.
    "ALTER TABLE agentfn_runs ADD COLUMN expires DOUBLE PRECISION NOT NULL DEFAULT 0",
    """CREATE TABLE agentfn_run_letters (
        run_id TEXT REFERENCES agentfn_runs ON DELETE CASCADE,
        number INTEGER,
        json TEXT NOT NULL,
        PRIMARY KEY (run_id, number))""",
    f"CREATE INDEX agentfn_runs_running ON agentfn_runs (agent) WHERE {RUNNING}",
    "CREATE INDEX agentfn_runs_paused ON agentfn_runs (key) WHERE pending <> '[]'",
    "UPDATE agentfn_runs_schema SET version = 2",
)
_TO_VERSION_3 = (
    # An ended run is not pruned while this is set.
    "ALTER TABLE agentfn_runs ADD COLUMN kept BOOLEAN NOT NULL DEFAULT FALSE",
    "UPDATE agentfn_runs_schema SET version = 3",
)
VERSION = 3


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
    """The ids that it waits for, if it is paused."""
    wakes: int
    """How often an answer has ended a pause."""
    messages_sent: int
    """How many steering messages it has been sent."""

    @property
    def is_running(self) -> bool:
        return not (self.finished or self.pending)


STATE_COLUMNS = "holder, last_seq, finished, error, abort_reason, verdicts, pending, wakes, letters"


def state_from(columns: Sequence[Any]) -> State:
    holder, last_seq, finished, *as_json, wakes, sent = columns
    error, abort_reason, verdicts, pending = map(decode, as_json)
    return State(holder, last_seq, bool(finished), error, abort_reason, verdicts, pending, wakes, sent)


def bring_up_to_date(database: Database, query: Query) -> bool:
    """Say whether the tables were so already. If not, this transaction may yet be rolled back."""
    database.create_missing(query, _VERSION_1, "agentfn_runs_schema")
    versions = [version for (version,) in query("SELECT version FROM agentfn_runs_schema")]
    if versions in ([1], [2]):
        for statement in (*(_TO_VERSION_2 if versions == [1] else ()), *_TO_VERSION_3):
            query(statement)
    elif versions != [VERSION]:
        raise StoreError(
            f"the runs in {database.location} have schema version "
            f"{', '.join(map(str, versions)) or 'none'}, and this agentfn reads "
            f"versions 1 to {VERSION}. If a newer release wrote them, upgrade agentfn."
        )
    return versions == [VERSION]
