"""Making one part of a view, and what an event does to it."""

from collections.abc import Iterator
from typing import Any

from agentfn.events import types as ev
from agentfn.events.notices import CompactionEnded, LeftOut
from agentfn.messages.content import files_in, text_of
from agentfn.messages.documents import split_data_url
from agentfn.messages.history import ERROR_PREFIX
from agentfn.messages.jsontext import to_data, to_text
from agentfn.view.parts import Changed, File, Grew, Part

TOOL_FAILED = "The tool has failed."
PRIVATE = "The result is not shown."
INNER_RESULT_CHARACTERS = 2000
"""The most that is shown of the result of a cell's tool call. A cell may make hundreds, with bulk data."""


def user_part(part_id: str, content: Any) -> Part:
    return Part(id=part_id, kind="user", text=text_of(content), files=shown_files(content))


def shown_files(content: Any) -> list[File]:
    """The attachments in a message's content."""
    files = []
    for part in files_in(content):
        file = part[part["type"]]
        url = file.get("url") or file.get("file_data") or ""
        if "data" in file:
            url = f"data:audio/{file['format']};base64,{file['data']}"
        remote = {"image_url": "image/*", "file": "application/pdf"}.get(part["type"], "audio/*")
        media_type = split_data_url(url)[0] if url.startswith("data:") else remote
        files.append(File(media_type, url, file.get("filename", "")))
    return files


def grown(part: Part, more: str, argument: str | None = None, is_json: bool = False) -> Grew:
    # CPython extends a string in place only if a local variable is its one reference. Otherwise it copies.
    if argument is None:
        text, part.text = part.text, ""
        text += more
        part.text = text
    else:
        text, part.draft[argument] = part.draft.get(argument, ""), ""
        text += more
        part.draft[argument] = text
    return Grew(part, more, argument, is_json)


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


def advanced(part: Part, status: str, more: dict[str, Any] | None = None, **fields: Any) -> Changed:
    """Give a part a new status. The change also carries the times that its `details` have got."""
    return changed(part, status=status, details=part.details | (more or {}), **fields)


def printed_in(name: str, data: Any) -> str | None:
    """The text, if a custom event is a piece of a cell's or a command's output."""
    match name, data:
        case "kernel_stdout" | "kernel_stderr" | "shell_output", {"text": str(text)}:
            return text
    return None


def as_output(name: str, data: Any) -> str:
    if (text := printed_in(name, data)) is not None:
        return text
    return f"{name}\n" if data is None else f"{name}: {to_text(data)}\n"


def paid(usage: Any, cost: Any) -> dict[str, Any]:
    return {"usage": to_data(usage), "cost": to_data(cost)}


def compacted(end: CompactionEnded) -> dict[str, Any]:
    outcome = {"error": end.error} if end.error else {"sizes": [end.tokens_before, end.tokens_after]}
    return paid(end.usage, end.cost) | outcome


def left_out(notice: LeftOut) -> str:
    count = f"({notice.count})" if (notice.count or 1) > 1 else ""
    what = " ".join(filter(None, [notice.kind, notice.name, count]))
    return f"Left out of the request: {what}. The reason: {notice.reason}"


def call_ended(part: Part, event: ev.ToolCallEndEvent, is_stored: bool) -> Changed:
    if event.status != "done":
        status = event.status if event.status in ("failed", "refused") else "stopped"
        told = event.text.removeprefix(ERROR_PREFIX)
        details = {"error": told, "refusal": event.refusal_reason}
        return advanced(part, status, details, error=event.shown_error or TOOL_FAILED)
    if event.is_deferred:
        return advanced(part, "done", {"is_deferred": True}, result=event.result)
    if event.is_private and is_stored:
        return advanced(part, "done", result=PRIVATE)
    if event.files:
        return advanced(part, "done", result=event.text, files=shown_files(event.files))
    result = event.result
    is_bulk = is_stored and event.parent_tool_call_id
    if is_bulk and len(text := to_text(result)) > INNER_RESULT_CHARACTERS:
        result = f"{text[:INNER_RESULT_CHARACTERS]} [... {len(text):,} characters in all]"
    return advanced(part, "done", result=result)
