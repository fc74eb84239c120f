"""Up to version 3, runs and threads had versions of their own, and events had no typed endings."""

from itertools import takewhile
from typing import Any

from msgspec.json import decode

from agentfn.errors import StoreError
from agentfn.messages.from_history import files_by_call
from agentfn.messages.history import CANCELLED, INTERRUPTED, digest
from agentfn.messages.jsontext import to_json, to_text
from agentfn.messages.wire import PAUSED
from agentfn.storage.query import Query
from agentfn.storage.schema import OWN_KEY

_REFUSED = "Error: the user refused this call, and it was not run."
_STOPPED = {CANCELLED: "cancelled", INTERRUPTED: "interrupted"}
_PARTS = {"runs": (6, "runs_schema runs run_events"), "threads": (1, "web_schema web_threads web_turns")}


def merge_schemas(query: Query, before: dict[str, set[str]], location: str) -> None:
    for part, (newest, names) in _PARTS.items():
        tables = [f"agentfn_{name}" for name in names.split()]
        if before.keys() & tables:
            is_whole = before.keys() >= {*tables}
            versions = [row[0] for row in query(f"SELECT version FROM {tables[0]}")] if is_whole else []
            if len(versions) != 1 or versions[0] not in range(1, newest + 1):
                raise StoreError(
                    f"the {part} in {location} have schema version {', '.join(map(str, versions)) or 'none'}"
                    f", not one from 1 to {newest}. They are damaged, or else you must upgrade agentfn."
                )
            query(f"DROP TABLE {tables[0]}")
    if has_messages := "agentfn_run_letters" in before:  # since version 2 of runs
        query("INSERT INTO agentfn_run_messages SELECT * FROM agentfn_run_letters")
        query("DROP TABLE agentfn_run_letters")
    run_id, following = "", "SELECT id, finished FROM agentfn_runs WHERE id > ? ORDER BY id LIMIT 1"
    while rows := query(following, run_id):
        run_id, finished = rows[0]
        if (new_ids := _rewrite_events(query, run_id)) or not (has_messages or finished):
            _rewrite_first_version(query, run_id, new_ids)


def _rewrite_first_version(query: Query, run_id: str, new_ids: dict[str, str]) -> None:
    call, verdicts = map(
        decode, query("SELECT stored_call, verdicts FROM agentfn_runs WHERE id = ?", run_id)[0]
    )
    # It did not say who chose the key. Taking it for a user's keeps helpers' memories apart.
    call["key_is_users"] = not call["key"].startswith(OWN_KEY) and call["key"] != call["agent"]
    verdicts = {new_ids.get(name, name): verdict for name, verdict in verdicts.items()}
    statement = "UPDATE agentfn_runs SET stored_call = ?, verdicts = ? WHERE id = ?"
    query(statement, to_json(call), to_json(verdicts), run_id)


def _rewrite_events(query: Query, run_id: str) -> dict[str, str]:
    """Gives the new ids of the requests for approval that version 1 of runs knew by their events' numbers."""
    items: list[Any] = []
    replies, changed, new_ids, after = dict[str, Any](), dict[int, Any](), dict[str, str](), 0
    where = "WHERE run_id = ? AND last_seq"
    while rows := query(
        f"SELECT last_seq, json FROM agentfn_run_events {where} > ? ORDER BY 1 LIMIT 20", run_id, after
    ):
        for after, json in rows:
            for record in (records := decode(json)):
                items += record.get("new", ())
                event, origin = record["event"], record["event"]["origin"]
                agent = origin["agent_call_id"] if origin["parent_agent_call_id"] else ""
                ranges = (
                    event.get("messages")
                    or event.get("final_messages")
                    or (not agent and record.get("history"))
                )
                history = [item for first, end in ranges or () for item in items[first:end]]
                _add_endings(event, history, replies.setdefault(agent, {}))
                if event["event_type"] == "tool_approval_request" and not event.get("id"):
                    name = f"{event['trace_id']} {origin['agent_call_id']} {event['iteration']} approval"
                    event["id"] = new_ids[str(origin["event_seq"])] = digest(
                        f"{name} {event['tool_call_id']}", 24
                    )
                if event["event_type"] in ("tool_call_end", "react_iteration_end", "tool_approval_request"):
                    changed[after] = records
    for last, records in changed.items():  # only now, as a call's files are found in a later event
        query(f"UPDATE agentfn_run_events SET json = ? {where} = ?", to_json(records), run_id, last)
    return new_ids


def _add_endings(event: dict[str, Any], history: list[Any], seen: dict[Any, Any]) -> None:
    """Say in typed fields what texts and the history stood for. `seen` is about the agent's latest reply."""
    kind, call_id = event["event_type"], event.get("tool_call_id")
    if kind == "llm_call_end":
        seen.clear()
        seen["answer"] = (
            not event["tool_calls"] and event["response"]["choices"][0].get("finish_reason") != PAUSED
        )
    elif kind == "tool_call_error":
        seen["error", call_id] = f"Error: {event['error_message']}"
    elif kind == "tool_call_end":
        text = to_text(event["result"])
        seen["end", call_id] = event
        event |= {"status": "done" if event["success"] else _STOPPED.get(text, "failed"), "text": text}
        if not event["success"] and text.startswith(_REFUSED):
            event |= {
                "status": "refused",
                "refusal_reason": text.removeprefix(_REFUSED).removeprefix(" The reason: "),
            }
        # Only a ToolError has reached the model without its type. A cell may repeat its calls' errors.
        if text == seen.get(("error", call_id)) and ("hidden", call_id) not in seen:
            event["shown_error"] = text.removeprefix("Error: ")
        elif not event["success"]:
            seen["hidden", event.get("parent_tool_call_id")] = True
    elif kind == "react_iteration_end" and seen.pop("answer", False):
        event["answer"] = "rejected" if history[-1]["role"] == "user" else "accepted"
    results = [*takewhile(lambda message: message["role"] == "tool", history[-2::-1])][::-1]
    for number, files in files_by_call(history[-1]).items() if results else ():
        if end := seen.get(("end", results[number - 1]["tool_call_id"])):
            end |= {"text": results[number - 1]["content"], "files": files}
