"""What an event does to one part of a view."""

from collections.abc import Iterator
from typing import Any

from agentfn.events import types as ev
from agentfn.events.base import ReActEvent
from agentfn.events.outputs import EventYield
from agentfn.messages.from_history import files_by_call
from agentfn.messages.history import CANCELLED, ERROR_PREFIX, INTERRUPTED, MessageList
from agentfn.messages.jsontext import to_data, to_text
from agentfn.view.attachments import shown_files
from agentfn.view.parts import OPEN, Changed, Grew, Part

TOOL_FAILED = "The tool has failed."
INNER_RESULT_CHARACTERS = 2000
"""The most that is shown of the result of a cell's tool call. A cell may make hundreds, with bulk data."""


def grown(pieces: list[Grew]) -> Grew:
    change = pieces[0]._replace(text="".join(piece.text for piece in pieces))
    if change.argument is None:
        change.part.text += change.text
    else:
        change.part.draft[change.argument] = change.part.draft.get(change.argument, "") + change.text
    return change


def changed(part: Part, **fields: Any) -> Changed:
    for name, value in fields.items():
        setattr(part, name, value)
    return Changed(part, tuple(fields))


def finished(part: Part | None) -> Iterator[Changed]:
    if part and part.status == "writing":
        yield changed(part, status="done")


def rewritten(message: Part, stored: str, now: str) -> Changed:
    """The user's own words, once a hook has turned the whole `stored` text around them into `now`."""
    if message.text == stored:
        return changed(message, text=now)
    if message.text in now:
        return changed(message)
    before, typed, after = stored.partition(message.text)
    if typed and now.startswith(before) and now.endswith(after):
        return changed(message, text=now.removeprefix(before).removesuffix(after))
    return changed(message, text="[A hook has rewritten this message.]")


def _place_of(event: ReActEvent) -> list[Any]:
    """An event's run and number. A call that is answered with a new message has events in two runs."""
    return [event.origin.session_id, event.origin.event_seq]


def beginning(event: ReActEvent) -> dict[str, Any]:
    return {"began": event.timestamp.timestamp(), "first_event": _place_of(event)}


def advanced(
    part: Part,
    event: ReActEvent,
    status: str,
    more: dict[str, Any] | None = None,
    is_own_event: bool = True,
    **fields: Any,
) -> Changed:
    """Give a part the status that an event brings, and note the time at which it begins or ends."""
    details = part.details | (more or {})
    if status in OPEN:
        details |= beginning(event)
    elif "began" in details:
        details["ended"] = event.timestamp.timestamp()
        details |= {"last_event": _place_of(event)} if is_own_event else {}
    return changed(part, status=status, details=details, **fields)


def as_output(name: str, data: Any) -> str:
    match name, data:
        case "kernel_stdout" | "kernel_stderr", {"text": str(text)}:
            return text
    return f"{name}\n" if data is None else f"{name}: {to_text(data)}\n"


def paid(usage: Any, cost: Any) -> dict[str, Any]:
    return {"usage": to_data(usage), "cost": to_data(cost)}


def described(event: ev.LLMCallErrorEvent) -> str:
    return f"{event.error_type}: {event.error_message}"


def call_ended(part: Part, event: ev.ToolCallEndEvent, output: EventYield) -> Changed:
    if event.success:
        if event.parent_tool_call_id and len(text := to_text(event.result)) > INNER_RESULT_CHARACTERS:
            start = f"{text[:INNER_RESULT_CHARACTERS]} [... {len(text):,} characters in all]"
            return advanced(part, event, "done", None, True, result=start)
        with_files = {} if part.pane else result_with_files(part, output.messages)
        return advanced(part, event, "done", None, True, **(with_files or {"result": event.result}))
    # Users may see only a ToolError's text. Other errors reach the model with their type, so they differ.
    told = str(event.result).removeprefix(ERROR_PREFIX)
    error = told if told == part.details.get("error") else TOOL_FAILED
    status = "stopped" if event.result in (CANCELLED, INTERRUPTED) else "failed"
    status = "refused" if event.status == "refused" else status
    return advanced(part, event, status, {"error": told}, error=error)


def result_with_files(call: Part, history: MessageList) -> dict[str, Any]:
    """A call's text and files from the history, if it has files. Its event holds only their sources."""
    if not (history and (files := files_by_call(history[-1]))):
        return {}
    start = len(history) - 1
    while start and history[start - 1]["role"] == "tool":
        start -= 1
    for number, message in enumerate(history[start:-1], 1):
        if message["tool_call_id"] == call.call_id and number in files:
            return {"result": message["content"], "files": shown_files(files[number])}
    return {}
