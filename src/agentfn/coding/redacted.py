"""A file under a `redact` hook: what the model sees of it, and the edits that would destroy the rest."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path

from agentfn.coding.matcher import Hit, around, lines_of, with_lf
from agentfn.errors import ToolError
from agentfn.tools.call_context import Redacts

_TOKEN = re.compile(r"\w+|\S")


def line_redactor(text: str, redactor: Redacts) -> Callable[[str], str]:
    """Redacts one line of `text`, even if that holds only a part of a value. Lines keep their numbers."""
    clean = set(with_lf(redactor.text(text)).split("\n"))
    return lambda line: line if line in clean or (line := redactor.text(line)) in clean else "[redacted]"


def redacted_hits(root: Path, hits: list[Hit], redactor: Redacts) -> Iterator[Hit]:
    """The hits with their text taken anew, since the search has shortened lines that were not redacted."""
    for path, in_file in groupby(hits, lambda hit: hit[0]):
        lines = lines_of(str(root / path))
        redact = line_redactor("\n".join(lines), redactor)
        for _, number, start, _ in in_file:
            line = "".join(lines[number - 1 : number])  # the file may have shrunk meanwhile
            yield path, number, start, around(redact(line), len(redactor.text(line[:start])))


def check_hidden_is_kept(old: str, new: str, redactor: Redacts, path: str, advice: str) -> None:
    if _hidden(old, redactor) - _hidden(new, redactor):
        raise ToolError(
            f"{path} holds values that are hidden from you, and this would overwrite one, so nothing "
            f"changed. {advice}"
        )


def _hidden(text: str, redactor: Redacts) -> Counter[str]:
    """The words and signs that the hook takes out of a text."""
    if (clean := redactor.text(text)) == text:
        return Counter()
    whole, shown = (Counter(token[0] for token in _TOKEN.finditer(each)) for each in (text, clean))
    return whole - shown
