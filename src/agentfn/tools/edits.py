"""A change to a file, and its diff."""

import difflib
import re
from typing import NamedTuple

from agentfn.events.notices import FILE_EDIT
from agentfn.messages.jsontext import well_formed
from agentfn.tools.call_context import CallContext

MAX_DIFFED_LINES = 10_000
"""A comparison can take quadratic time, so a larger change is shown as the call's arguments."""
MAX_SENT_CHARACTERS = 200_000

_CONTEXT = 3


class Edit(NamedTuple):
    """The whole text of a file before and after a call. `before` is None if the call creates it."""

    path: str
    before: str | None
    after: str


def diff_of(edit: Edit) -> str:
    """A unified diff. Empty if the edit changes nothing, or too much to compare."""
    before, after = (re.findall(r".*\n|.+", text) for text in (edit.before or "", edit.after))
    skipped = max(_same_at_start(before, after) - _CONTEXT, 0)
    before, after = before[skipped:], after[skipped:]
    if (same_at_end := _same_at_start(before[::-1], after[::-1]) - _CONTEXT) > 0:
        before, after = before[:-same_at_end], after[:-same_at_end]
    if before == after or max(len(before), len(after)) > MAX_DIFFED_LINES:
        return ""
    path = edit.path.replace("\n", "\\n")
    lines = [f"--- {'/dev/null' if edit.before is None else path}", f"+++ {path}"]
    ends_differ = edit.before and edit.before.endswith("\n") != edit.after.endswith("\n")
    for line in [*difflib.unified_diff(before, after, n=_CONTEXT)][2:]:
        if line.startswith("@"):
            line = re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + skipped), line)
        lines.append(line.removesuffix("\n").removesuffix("\r"))
        if not line.endswith("\n") and ends_differ:
            lines.append("\\ No newline at end of file")
    return well_formed("\n".join(lines))


def show_edit(edit: Edit, call: CallContext) -> None:
    """Send an edit's diff to the front ends, from a thread. A `redact` hook sees the texts whole."""
    if redactor := call.redactor:
        edit = Edit(edit.path, edit.before and redactor.text(edit.before), redactor.text(edit.after))
    if 0 < len(diff := diff_of(edit)) <= MAX_SENT_CHARACTERS:
        call.emit_sync(FILE_EDIT, {"path": edit.path, "diff": diff})


def _same_at_start(first: list[str], second: list[str]) -> int:
    differences = (number for number, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
