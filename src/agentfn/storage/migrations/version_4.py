"""Up to version 3, runs and threads had versions of their own, and events had no typed endings."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

from msgspec.json import decode

from agentfn.errors import StoreError
from agentfn.messages.from_history import files_by_call
from agentfn.messages.history import CANCELLED, INTERRUPTED, digest
from agentfn.messages.jsontext import to_json, to_text
from agentfn.messages.wire import PAUSED
from agentfn.storage.query import Query

_REFUSED = "Error: the user refused this call, and it was not run."
_STOPPED = {CANCELLED: "cancelled", INTERRUPTED: "interrupted"}
_PARTS = {"runs": (6, "runs_schema runs run_events"), "threads": (1, "web_schema web_threads web_turns")}


def merge_schemas(query: Query, before: set[str], location: str) -> None:
    for part, (newest, names) in _PARTS.items():
        tables = [f"agentfn_{name}" for name in names.split()]
        if found := before.intersection(tables):
            versions = [n for (n,) in query(f"SELECT version FROM {tables[0]}")] if found == {*tables} else []
            if len(versions) != 1 or versions[0] not in range(1, newest + 1):
                raise StoreError(
                    f"the {part} in {location} have schema version {', '.join(map(str, versions)) or 'none'}"
                    f", not one from 1 to {newest}. They are damaged, or else you must upgrade agentfn."
                )
            query(f"DROP TABLE {tables[0]}")
    if "agentfn_web_threads" in before:
        query("ALTER TABLE agentfn_web_threads DROP COLUMN is_deleted")
    if "agentfn_run_letters" in before:  # since version 2 of runs
        query("INSERT INTO agentfn_run_messages SELECT * FROM agentfn_run_letters")
        query("DROP TABLE agentfn_run_letters")
    for (run_id,) in in_pages(query, "id FROM agentfn_runs WHERE id", ""):
        with suppress(ValueError, LookupError):  # a damaged run stays as it is, and holds up no other
            if new_ids := _rewrite_events(query, run_id):
                _rename_verdicts(query, run_id, new_ids)


def in_pages(query: Query, selection: str, *values: Any) -> Iterator[Any]:
    """Reads a few rows at a time. `selection` ends in its first column, and the last value is below all."""
    while rows := query(f"SELECT {selection} > ? ORDER BY 1 LIMIT 20", *values):
        yield from rows
        values = *values[:-1], rows[-1][0]


def _rename_verdicts(query: Query, run_id: str, new_ids: dict[str, str]) -> None:
    ((verdicts,),) = query("SELECT verdicts FROM agentfn_runs WHERE id = ?", run_id)
    verdicts = {new_ids.get(name, name): each for name, each in decode(verdicts).items()}
    query("UPDATE agentfn_runs SET verdicts = ? WHERE id = ?", to_json(verdicts), run_id)


def _rewrite_events(query: Query, run_id: str) -> dict[str, str]:
    """Gives the new ids of the requests for approval that version 1 of runs knew by their events' numbers."""
    items, replies, changed, new_ids = list[Any](), dict[str, Any](), dict[int, Any](), dict[str, str]()
    where = "WHERE run_id = ? AND last_seq"
    for last, json in in_pages(query, f"last_seq, json FROM agentfn_run_events {where}", run_id, 0):
        for record in (records := decode(json)):
            items += record.get("new", ())
            event, origin = record["event"], record["event"]["origin"]
            child = origin["parent_agent_call_id"] and origin["agent_call_id"]
            ranges = event.get("messages") or event.get("final_messages") or []
            ranges = ranges if ranges or child else record.get("history", [])  # that is the outermost agent's
            history = [item for first, end in ranges for item in items[first:end]]
            _add_endings(event, history, replies.setdefault(child, {}))
            if event["event_type"] == "tool_approval_request" and not event.get("id"):
                name = f"{event['trace_id']} {origin['agent_call_id']} {event['iteration']} approval "
                event["id"] = new_ids[str(origin["event_seq"])] = digest(name + event["tool_call_id"], 24)
            if event["event_type"] in ("tool_call_end", "react_iteration_end", "tool_approval_request"):
                changed[last] = records
    for last, records in changed.items():  # only now, because a call's files are found in a later event
        query(f"UPDATE agentfn_run_events SET json = ? {where} = ?", to_json(records), run_id, last)
    return new_ids


def _add_endings(event: dict[str, Any], history: list[Any], seen: dict[Any, Any]) -> None:
    """Say in typed fields what texts and the history stood for. `seen` is about the agent's latest reply."""
    kind, call_id = event["event_type"], event.get("tool_call_id")
    if kind == "llm_call_end":
        seen.clear()
        is_paused = event["response"]["choices"][0]["finish_reason"] == PAUSED
        seen["answer"] = not (event["tool_calls"] or is_paused)
    elif kind == "tool_call_error":
        seen["error", call_id] = f"Error: {event['error_message']}"
    elif kind == "tool_call_end":
        seen["end", call_id], text = event, to_text(event["result"])
        event |= {"status": "done" if event["success"] else _STOPPED.get(text, "failed"), "text": text}
        if not event["success"] and text.startswith(_REFUSED):
            event |= {"status": "refused", "refusal_reason": text.partition(" The reason: ")[2]}
        # Only a ToolError has reached the model without its type. A cell may repeat its calls' errors.
        if text == seen.get(("error", call_id)) and ("hidden", call_id) not in seen:
            event["shown_error"] = text.removeprefix("Error: ")
        elif not event["success"]:
            seen["hidden", event.get("parent_tool_call_id")] = True
    elif kind == "react_iteration_end" and seen.pop("answer", False):
        event["answer"] = "rejected" if history[-1]["role"] == "user" else "accepted"
    results = [*takewhile(lambda message: message["role"] == "tool", history[-2::-1])][::-1]
    for number, result in enumerate(results, 1):
        if (files := files_by_call(history[-1]).get(number)) and ("end", result["tool_call_id"]) in seen:
            seen["end", result["tool_call_id"]] |= {"text": result["content"], "files": files}
