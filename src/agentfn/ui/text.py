"""Makes a model's or a tool's text safe to show, and holds wording shared by the console and the TUI."""

import re
import time
from decimal import Decimal
from typing import NamedTuple

from agentfn.messages.content import label_of
from agentfn.messages.history import ERROR_PREFIX
from agentfn.messages.plan import MARKS
from agentfn.tools.results import read_result
from agentfn.view.parts import Part

SHOWN_LINES = 8
SHOWN_CHARACTERS = 600

_DIFF_STYLES = {"+": "green", "-": "red"}
_STEP_STYLES = {"pending": "", "in_progress": "bold", "done": "dim"}

_C0_AND_DEL = [*range(0x09), *range(0x0B, 0x20), 0x7F]
_C1 = range(0x80, 0xA0)
_BIDI = [*range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_SURROGATES = range(0xD800, 0xE000)  # half a pair cannot be encoded

# Control codes are escaped rather than dropped, so that a user who approves code sees all of it.
_ESCAPES = {
    code: f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"
    for code in (*_C0_AND_DEL, *_C1, *_BIDI, *_SURROGATES)
}


class Row(NamedTuple):
    text: str
    style: str = ""
    quoted: bool = False
    """A line of a multi-line value. It is drawn behind a bar, so that it cannot imitate our own text."""


def diff_rows(diff: str) -> list[Row]:
    lines = diff.split("\n")
    if len(lines) < 3:
        return []
    is_new = lines[0] == "--- /dev/null"
    rows = [Row(f"{'creates' if is_new else 'changes'} {lines[1].removeprefix('+++ ')}")]
    for line in lines[2:]:
        if place := re.match(r"@@ -(\d+)", line):
            rows += [Row(f"at line {place[1]}:", "cyan")] * (place[1] != "0")
        elif line.startswith("\\"):
            rows.append(Row("(no line break at the end)", "dim"))
        else:
            rows.append(Row(line, _DIFF_STYLES.get(line[:1], ""), quoted=True))
    return rows


def drawn_rows(call: Part) -> list[Row]:
    """The diff or the plan that a call has sent."""
    if call.plan is None:
        return diff_rows(call.diff)
    steps = ((step["status"], " ".join(step["text"].split())) for step in call.plan)
    return [Row(f"{MARKS[status]} {text}", _STEP_STYLES[status]) for status, text in steps]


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


def spinner() -> str:
    return "⠋⠙⠸⠴⠦⠇"[int(time.monotonic() * 5) % 6]


def dollars(cost: Decimal) -> str:
    return f"${cost:,.2f}" if cost >= 1 else "< $0.0001" if 0 < cost < Decimal("0.0001") else f"${cost:.4f}"


def with_labels(text: str, part: Part) -> str:
    """A message's or a result's text, with a label for each of its files."""
    kinds = (file.media_type.partition("/")[0] for file in part.files)
    labels = (f"[{kind if kind in ('image', 'audio') else 'document'}]" for kind in kinds)
    return "\n".join(filter(None, [text, *labels]))


def result_line(call: Part) -> tuple[str, str]:
    """The result of a call that has ended, and its style."""
    if call.status == "refused":
        reason = call.details["refusal"]
        return f"Refused. The reason: {reason}" if reason else "Refused.", "yellow"
    if call.status != "done":
        return ERROR_PREFIX + (call.shown_error(True) or "the call was stopped."), "red"
    read = read_result(call.result)  # the files of a cell's call are only in its result
    return with_labels("\n".join([read.text, *map(label_of, read.files)]), call), "green"


def note_line(note: Part) -> tuple[str, str]:
    """A note with the details that a developer wants, and its style."""
    match note.name, note.details:
        case "retry", {"error": error}:
            return f"Trying again: {error}", "yellow"
        case "compaction", {"sizes": [before, after]}:
            return f"Compacted from about {before:,} tokens to {after:,}.", "dim"
        case "compaction", _ if note.status != "running":
            return f"The conversation stays as it is: {note.shown_error(True) or note.status}", "dim"
    is_routine = note.name in ("", "handoff", "compaction")
    return note.shown_error(True) or note.text, "dim" if is_routine else "yellow"


def source_lines(part: Part) -> list[str]:
    sources = (" ".join(filter(None, (each["title"], each["url"]))) for each in part.citations)
    return [f"Source: {source}" for source in dict.fromkeys(sources) if source]
