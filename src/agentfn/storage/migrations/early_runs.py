"""Up to version 3 of a store, its runs had versions of their own."""

from typing import Any

from msgspec.json import decode

from agentfn.errors import StoreError
from agentfn.messages.history import digest
from agentfn.messages.jsontext import to_json
from agentfn.storage.query import Query
from agentfn.storage.schema import OWN_KEY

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
)
_TO_VERSION_3 = (
    # An ended run is not pruned while this is set.
    "ALTER TABLE agentfn_runs ADD COLUMN kept BOOLEAN NOT NULL DEFAULT FALSE",
)
_TO_VERSION_5 = (
    "ALTER TABLE agentfn_runs ADD COLUMN open_attempts INTEGER NOT NULL DEFAULT 0",
    # How long its attempts have worked, up to their last writes.
    "ALTER TABLE agentfn_runs ADD COLUMN seconds DOUBLE PRECISION NOT NULL DEFAULT 0",
)
_TO_VERSION_6 = (
    # `open_attempts` as of its latest last chance, if no other run was at work in that process. Else 0.
    "ALTER TABLE agentfn_runs ADD COLUMN lone_attempt INTEGER NOT NULL DEFAULT 0",
)


def merge_runs(query: Query, location: str) -> None:
    versions = [version for (version,) in query("SELECT version FROM agentfn_runs_schema")]
    if versions not in ([1], [2], [3], [4], [5], [6]):
        raise StoreError(
            f"the runs in {location} have schema version "
            f"{', '.join(map(str, versions)) or 'none'}, and this agentfn reads "
            f"versions 1 to 6. If a newer release wrote them, upgrade agentfn."
        )
    for statements in (_TO_VERSION_2, _TO_VERSION_3, (), _TO_VERSION_5, _TO_VERSION_6)[versions[0] - 1 :]:
        for statement in statements:
            query(statement)
    if versions[0] < 4:
        _to_version_4(query, all_are_old=versions == [1])
    query("ALTER TABLE agentfn_runs RENAME COLUMN letters TO messages_sent")
    query("ALTER TABLE agentfn_runs RENAME COLUMN takes_letters TO takes_messages")
    query("ALTER TABLE agentfn_run_letters RENAME TO agentfn_run_messages")
    query("DROP TABLE agentfn_runs_schema")


def _to_version_4(query: Query, all_are_old: bool) -> None:
    """Rewrite the JSON of version 1, which the steps to versions 2 and 3 have left as it was."""
    new_ids: dict[str, dict[str, str]] = {}
    statement = "SELECT run_id, last_seq FROM agentfn_run_events WHERE json LIKE ?"
    for run_id, last_seq in query(statement, '%"tool_approval_request"%'):
        if given := _give_ids_to_approvals(query, run_id, last_seq):
            new_ids.setdefault(run_id, {}).update(given)
    old = query("SELECT id FROM agentfn_runs WHERE NOT finished") if all_are_old else []
    for run_id in {*new_ids, *(run_id for (run_id,) in old)}:
        for row in query("SELECT request, verdicts FROM agentfn_runs WHERE id = ?", run_id):
            call, verdicts = map(decode, row)
            # Version 1 did not say who chose the key. Taking it for a user's keeps helpers' memories apart.
            call["key_is_users"] = not call["key"].startswith(OWN_KEY) and call["key"] != call["agent"]
            for number, new_id in new_ids.get(run_id, {}).items():
                if number in verdicts:
                    verdicts.setdefault(new_id, verdicts.pop(number))
            statement = "UPDATE agentfn_runs SET request = ?, verdicts = ? WHERE id = ?"
            query(statement, to_json(call), to_json(verdicts), run_id)


def _give_ids_to_approvals(query: Query, run_id: str, last_seq: int) -> dict[str, str]:
    """Version 1 knew a request for approval by its event's number. This gives the new id for each number."""
    where, new_ids = "WHERE run_id = ? AND last_seq = ?", {}
    ((text,),) = query(f"SELECT json FROM agentfn_run_events {where}", run_id, last_seq)
    records: list[Any] = decode(text)
    for event in (record["event"] for record in records):
        if event["event_type"] == "tool_approval_request" and not event.get("id"):
            origin = event["origin"]
            turn = f"{event['trace_id']} {origin['agent_call_id']} {event['iteration']}"
            event["id"] = new_ids[str(origin["event_seq"])] = digest(
                f"{turn} approval {event['tool_call_id']}", 24
            )
    if new_ids:
        query(f"UPDATE agentfn_run_events SET json = ? {where}", to_json(records), run_id, last_seq)
    return new_ids
