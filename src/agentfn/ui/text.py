"""Makes a model's or a tool's text safe to show, and holds wording shared by the console and the TUI."""

import time
from decimal import Decimal
from typing import Any

from agentfn.events.types import CustomEvent, ToolApprovalRequestEvent, ToolCallEndEvent, ToolCallStartEvent
from agentfn.messages.content import files_in, label_of, text_of
from agentfn.messages.wire import Citation
from agentfn.pending import PendingCall
from agentfn.tools.results import read_result

SHOWN_LINES = 8
SHOWN_CHARACTERS = 600

CallKey = tuple[str, str | None]
"""The call id of an agent, and the id of one of its tool calls."""

_C0_AND_DEL = [*range(0x09), *range(0x0B, 0x20), 0x7F]
_C1 = range(0x80, 0xA0)
_BIDI = [*range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_SURROGATES = range(0xD800, 0xE000)  # half a pair cannot be encoded

# Control codes are escaped rather than dropped, so that a user who approves code sees all of it.
_ESCAPES = {
    code: f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"
    for code in (*_C0_AND_DEL, *_C1, *_BIDI, *_SURROGATES)
}


def printable(text: str) -> str:
    """Spell out every control code but newline and tab, so that the text cannot drive a terminal."""
    return text.replace("\r\n", "\n").translate(_ESCAPES)


def clipped(text: str, limit: int = SHOWN_CHARACTERS) -> str:
    """The start and the end of a long text. The end gets more room, because an error is named there."""
    text = text.rstrip()
    if len(text) <= limit and text.count("\n") < SHOWN_LINES:
        return text
    start = "\n".join(text[: limit // 3].split("\n")[:2])
    end = "\n".join(text[len(start) :][-2 * limit // 3 :].split("\n")[3 - SHOWN_LINES :])
    gap = "\n" if "\n" in start + end else " "
    return gap.join([start, f"… ({len(text) - len(start) - len(end):,} characters not shown)", end])


def key_of(event: ToolCallStartEvent | ToolApprovalRequestEvent | CustomEvent | ToolCallEndEvent) -> CallKey:
    return event.origin.agent_call_id, event.tool_call_id


def content_text(content: Any) -> str:
    """A message's text, with a label in place of each file."""
    return "\n".join(filter(None, [text_of(content), *map(label_of, files_in(content))]))


def spinner() -> str:
    return "⠋⠙⠸⠴⠦⠇"[int(time.monotonic() * 5) % 6]


def dollars(cost: Decimal) -> str:
    return f"${cost:,.2f}" if cost >= 1 else "< $0.0001" if 0 < cost < Decimal("0.0001") else f"${cost:.4f}"


def refusal_in(end: ToolCallEndEvent) -> str | None:
    """The reason why a call was refused ("" if none was given), or None if it was not refused."""
    if end.status != "refused":
        return None
    return end.refusal_reason and f"The reason: {end.refusal_reason}"


def compaction_note(event: CustomEvent) -> str | None:
    match str(event.event_name), event.data:
        case "compaction_start", _:
            return "Compacting the conversation…"
        case "compaction_end", {"error": error}:
            return f"The conversation stays as it is: {error}"
        case "compaction_end", {"tokens_before": int(before), "tokens_after": int(after)}:
            return f"Compacted from about {before:,} tokens to {after:,}."
    return None


def result_text(result: Any) -> str:
    """What a tool returned, with a label in place of each file."""
    read = read_result(result)
    return "\n".join([read.text, *map(label_of, read.files)])


def left_out_note(data: dict[str, Any]) -> str:
    what = data["kind"] + (f" {data['name']}" if "name" in data else "")
    count = f" ({data['count']})" if data.get("count", 1) > 1 else ""
    return f"Left out of the request: {what}{count}. The reason: {data['reason']}"


def source_lines(citations: list[Citation]) -> list[str]:
    sources = (" ".join(filter(None, (each["title"], each["url"]))) for each in citations)
    return [f"Source: {source}" for source in dict.fromkeys(sources) if source]


def paused_note(pending: list[PendingCall]) -> str:
    names = ", ".join(call.tool_name for call in pending)
    return f"Paused, waiting for {names}. A new message goes on without that."
