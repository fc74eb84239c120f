"""Replacing exact text, whatever the file's line ends, and saying why a text cannot be replaced."""

import difflib
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

from agentfn.coding.file_tools import numbered
from agentfn.coding.matcher import MAX_FILE_BYTES, with_ends_of, with_lf
from agentfn.coding.workspace import TextFile
from agentfn.errors import ToolError
from agentfn.tools.call_context import Redacts

_SHOWN_PLACES = 5
_SHOWN_LINES = 30
_SHOWN_CHARACTERS = 3000
_COMPARED_LINES = 20_000


def replaced(
    file: TextFile, old: str, new: str, replace_all: bool, redactor: Redacts | None
) -> tuple[str, int, int]:
    """The file's new text, the number of places, and the line of the first.

    Any line end in `old` matches any in the file.
    """
    text, old, new = with_lf(file.text), with_lf(old), with_lf(new)
    if not old:
        raise ToolError(
            "old is empty. Give the text next to the place, in old and in new, or use write_file."
        )
    if old == new:
        raise ToolError("old and new are the same, so nothing changed. The file keeps its own line ends.")
    starts = [*islice(_places(text, old, len(old) if replace_all else 1), None if replace_all else 100)]
    if not starts:
        raise ToolError(
            f"old is not in {file.name}, so nothing changed. {_nearest(file, text, old, redactor)}"
        )
    if len(starts) > 1 and not replace_all:
        lines = dict.fromkeys(text.count("\n", 0, start) for start in starts[:_SHOWN_PLACES])
        shown = (_shown(file, line - 1, line + min(old.count("\n"), 3) + 2, redactor) for line in lines)
        raise ToolError(
            f"old is in {file.name} {len(starts)}{' or more' * (len(starts) == 100)} times, so nothing "
            "changed. Add lines around it until it is there once, or set replace_all. The first places:\n"
            + "\n--\n".join(shown)
        )
    if len(text) + len(starts) * (len(new) - len(old)) > MAX_FILE_BYTES:
        raise ToolError(f"the file would be larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
    # Where `text` has one character for a CRLF, so that its offsets can be turned into the file's.
    pairs = [pair.start() - count for count, pair in enumerate(re.finditer("\r\n", file.text))]
    pieces, position, usual = [], 0, file.usual_end
    for start in starts:
        begin, end = (offset + bisect_left(pairs, offset) for offset in (start, start + len(old)))
        pieces += [file.text[position:begin], with_ends_of(file.text[begin:end], new, usual)]
        position = end
    return "".join(pieces) + file.text[position:], len(starts), text.count("\n", 0, starts[0]) + 1


def _places(text: str, old: str, step: int) -> Iterator[int]:
    start = text.find(old)
    while start >= 0:
        yield start
        start = text.find(old, start + step)


def _nearest(file: TextFile, text: str, old: str, redactor: Redacts | None) -> str:
    lines, wanted = ([_bare(line) for line in each.split("\n")] for each in (text, old))
    if all(re.match(r"\d+\|", line) for line in wanted if line) and any(wanted):
        return "Leave out the line numbers, which are not part of the file."
    numbers = defaultdict(list)
    for number, line in enumerate(lines):
        numbers[line[:200]].append(number)
    votes: Counter[int] = Counter()
    for offset, line in enumerate(wanted[:200]):
        for number in numbers.get(line[:200], ())[:100] if line else ():
            votes[number - offset] += len(line)
    offset, longest = max(enumerate(wanted), key=lambda each: len(each[1]))
    if longest[:200] not in numbers:
        holding = (line for line in numbers if longest in line)
        alike = difflib.get_close_matches(longest[:200], [*islice(numbers, _COMPARED_LINES)], 1, 0.5)
        if close := next(holding, None) or next(iter(alike), None):
            votes[numbers[close][0] - offset] += len(longest)
    if not votes:
        return "Nothing there is like it. Read the file again, or find the text with grep."
    start = votes.most_common(1)[0][0]
    why = "Only spaces, tabs or line breaks differ. " * (_bare(old) in _bare(text))
    shown = _shown(file, start - 1, start + min(len(wanted), _SHOWN_LINES) + 1, redactor)
    return f"{why}Copy the text exactly from the nearest place:\n{shown}"


def _bare(text: str) -> str:
    return "".join(text.split())


def _shown(file: TextFile, start: int, stop: int, redactor: Redacts | None) -> str:
    return numbered(file, slice(max(start, 0), max(stop, 1)), redactor, _SHOWN_CHARACTERS)
