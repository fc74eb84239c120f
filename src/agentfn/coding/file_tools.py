"""What the file tools of `FileToolset` and `CodingToolset` share."""

import json
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agentfn.coding import matcher
from agentfn.coding.readings import Readings
from agentfn.coding.redacted import line_redactor, redacted_hits
from agentfn.coding.workspace import TextFile
from agentfn.errors import ToolError
from agentfn.messages.content import ImgPath
from agentfn.messages.jsontext import well_formed
from agentfn.tools.call_context import Redacts
from agentfn.tools.docstrings import read_docstring
from agentfn.tools.edits import Edit
from agentfn.tools.tool import OrderedTool
from agentfn.unfollowed import held
from agentfn.user_code import process_lock

REGEX_SECONDS = 5.0
MAX_READ_CHARACTERS = 60_000


def ordered_tool(
    method: Callable[..., Any], readings: Readings, preview: Callable[..., Edit] | None = None, **options: Any
) -> OrderedTool:
    """A tool that takes its turn among those on the same directory. Without a preview, it only reads."""
    options.setdefault("idempotent", preview is None)
    tool = OrderedTool(method.__name__.removeprefix("_"), read_docstring(method)[0], method, **options)
    tool.subject, tool.memo, tool.preview = readings.workspace.root, readings, preview
    return tool


@contextmanager
def os_errors_explained() -> Iterator[None]:
    """Turn an OSError into a ToolError, leaving out the host paths that its message would reveal."""
    try:
        yield
    except OSError as error:
        raise ToolError(f"that path cannot be used: {error.strerror}.") from None


def lock_for(real: Path) -> threading.Lock:
    """One of a fixed set of locks, so that edits of one file run one at a time."""
    return process_lock(f"edit {hash(real) % 64}")


def span_of(count: int, start: int | None, end: int | None) -> slice:
    start = 1 if start is None else start
    if not 1 <= start <= count:
        raise ToolError(f"there is no line {start}: the file has {count} line(s), counted from 1.")
    if end is not None and end < start:
        raise ToolError(f"end_line, {end}, comes before start_line, {start}.")
    return slice(start - 1, min(end or count, count))


def numbered(file: TextFile, span: slice, redactor: Redacts | None, room: int = MAX_READ_CHARACTERS) -> str:
    shown: list[str] = []
    redact = line_redactor(file.text, redactor) if redactor else str
    for number, ended in enumerate(file.lines(span), span.start + 1):
        line = well_formed(redact(ended.rstrip("\r\n")))
        if shown and len(line) > room:
            shown.append(
                f"[Cut short. The file has {file.line_count} lines; go on with start_line={number}.]"
            )
            break
        cut = f" [... {len(line) - room} more characters]" if len(line) > room else ""
        shown.append(f"{number} | {line[:room]}{cut}")
        room -= len(shown[-1]) + 1
    return "\n".join(shown)


def match(*request: Any) -> Any:
    try:
        done = subprocess.run(
            [sys.executable, "-I", "-S", matcher.__file__, str(REGEX_SECONDS + 1)],
            input=json.dumps(request).encode(),
            capture_output=True,
            timeout=REGEX_SECONDS,
            check=True,
        )
    except subprocess.TimeoutExpired:
        raise ToolError(
            f"matching was stopped after {REGEX_SECONDS:g} s, and nothing changed. "
            "Use a simpler regular expression, or fewer files or lines."
        ) from None
    except (subprocess.CalledProcessError, OSError):
        raise ToolError("the process that does the matching failed, and nothing changed.") from None
    answer = json.loads(done.stdout)
    if "error" in answer:
        raise ToolError(answer["error"])
    return answer["value"]


def hit_lines(root: Path, hits: list[matcher.Hit], redactor: Redacts | None) -> list[str]:
    shown = redacted_hits(root, hits, redactor) if redactor else hits
    return [f"{path}:{number}: {text}" for path, number, _, text in shown]


def image_in(real: Path, path: str) -> ImgPath:
    with held(real) as file:
        try:
            image = ImgPath(file)
        except ValueError as error:
            raise ToolError(f"{error}.".replace(file, path)) from None
    image.path = real
    return image
