"""`FileToolset`: reading, searching and editing the files of one directory."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentfn.coding import matcher
from agentfn.coding.readings import Move, Reading, Readings
from agentfn.coding.redacted import check_hidden_is_kept, line_redactor, redacted_hits
from agentfn.coding.unfollowed import held
from agentfn.coding.workspace import TextFile, Workspace, count_lines, read_bytes, write_atomically
from agentfn.errors import ToolError
from agentfn.messages.content import ImgPath
from agentfn.tools.call_context import Caller, Redacts
from agentfn.tools.context import ToolEventEmitter, call_context_of
from agentfn.tools.docstrings import read_docstring
from agentfn.tools.tool import Edit, OrderedTool, Tool
from agentfn.user_code import process_lock

REGEX_SECONDS = 5.0
MAX_READ_CHARACTERS = 60_000

_PRACTICES = {
    "read_file": "Paths are relative to the workspace. Dot-files are off limits.",
    "sed": "Read a file with read_file before you change it with sed or echo_into.",
}


@contextmanager
def _os_errors_explained() -> Iterator[None]:
    """Turn an OSError into a ToolError, leaving out the host paths that its message would reveal."""
    try:
        yield
    except OSError as error:
        raise ToolError(f"that path cannot be used: {error.strerror}.") from None


class FileToolset:
    """Tools for the files under `workspace`, which they never leave."""

    def __init__(self, workspace: str | os.PathLike[str]) -> None:
        self._workspace = Workspace(workspace)
        self._readings = Readings(self._workspace)

    @property
    def toolset(self) -> list[Tool]:
        """`read_file`, `read_image`, `grep`, `sed` and `echo_into`."""
        return [
            *(self._as_tool(reader) for reader in (self._read_file, self._read_image, self._grep)),
            self._as_tool(self._sed, self._preview_sed),
            self._as_tool(self._echo_into, self._preview_echo_into),
        ]

    def _as_tool(self, method: Callable[..., Any], preview: Callable[..., Edit] | None = None) -> Tool:
        name, about = method.__name__.removeprefix("_"), read_docstring(method)[0]
        tool = OrderedTool(name, about, method, _PRACTICES.get(name), idempotent=preview is None)
        tool.subject, tool.memo, tool.preview = self._workspace.root, self._readings, preview
        return tool

    @_os_errors_explained()
    def _read_file(
        self,
        path: str,
        start_line: int | None = None,
        end_line: int | None = None,
        event_emitter: ToolEventEmitter | None = None,
    ) -> str:
        """Read a text file. Each line comes after its number and " | ", which are not part of the file.

        Args:
            path: The file.
            start_line: The first line to read, counting from 1.
            end_line: The last line to read.
        """
        real = self._workspace.file(path)
        file = TextFile(real, path)
        count, call = file.line_count, call_context_of(event_emitter)
        shown = _numbered(file, _span(count, start_line, end_line), call.redactor) if count else None
        self._readings.note_read(call.caller(), real, file.data)
        return shown or f"{path} is empty."

    @_os_errors_explained()
    def _read_image(self, path: str) -> ImgPath:
        """Look at a PNG, JPEG, GIF or WebP image."""
        real = self._workspace.file(path)
        with held(real) as file:
            try:
                image = ImgPath(file)
            except ValueError as error:
                raise ToolError(f"{error}.".replace(file, path)) from None
        image.path = real
        return image

    def _grep(self, pattern: str, path_pattern: str, event_emitter: ToolEventEmitter | None = None) -> str:
        """Find the lines that match a regular expression, as path:line: text.

        Args:
            pattern: A Python regular expression.
            path_pattern: Which files to search: a glob such as "*.py", a directory, or "*" for all.
        """
        for root in (self._workspace.root, self._workspace.given):
            path_pattern = "*" if path_pattern == str(root) else path_pattern.removeprefix(f"{root}{os.sep}")
        root, secrets = self._workspace.root, [*map(str, self._workspace.secrets.find())]
        hits, notes = _match("grep", str(root), secrets, pattern, path_pattern, _globs(path_pattern))
        if redactor := call_context_of(event_emitter).redactor:
            hits = redacted_hits(root, hits, redactor)
        return "\n".join([*(f"{path}:{number}: {text}" for path, number, _, text in hits), *notes])

    @_os_errors_explained()
    def _sed(
        self,
        path: str,
        start_line: int,
        end_line: int,
        pattern_to_be_replaced: str,
        new_string: str,
        event_emitter: ToolEventEmitter | None = None,
    ) -> str:
        r"""Replace every match of a regular expression within some lines of a file.

        Args:
            path: The file.
            start_line: The first line of the range, counting from 1.
            end_line: The last line of the range.
            pattern_to_be_replaced: A Python regular expression, so escape ( [ . * and the like.
                It may span lines.
            new_string: The new text. \1 and \g<name> insert a group; other backslashes stay as they are.
        """
        real, call = self._workspace.file(path), call_context_of(event_emitter)
        caller = call.caller()
        with _lock_for(real):
            file = TextFile(real, path)
            reading = self._readings.current(caller, real, file.data, path)
            span = _span_now(file, reading, start_line, end_line, path)
            before, old, after = file.around(span)
            new, count, shifts = _match("substitute", old, pattern_to_be_replaced, new_string, file.usual_end)
            if not count:
                raise ToolError(
                    "the pattern, read as a regular expression, matches nothing in these lines, "
                    f"so nothing changed:\n{_numbered(file, span, call.redactor)}"
                )
            if call.redactor and new_string:
                check_hidden_is_kept(before + old + after, before + new + after, path, call.redactor)
            # Check again that the file is unchanged, since matching may have taken seconds.
            self._readings.current(caller, real, read_bytes(real, path), path)
            data, growth = (before + new + after).encode(), count_lines(new) - count_lines(old)
            write_atomically(real, data)
            if shifts or growth:
                reading = replace(reading, moves=(*reading.moves, Move(span, growth)))
            self._readings.note_write(caller, real, data, reading)
        moved = f" The lines after the range moved by {growth:+}." if growth else ""
        return f"Replaced {count} match(es) in {path}.{moved}"

    @_os_errors_explained()
    def _echo_into(self, path: str, content: str, event_emitter: ToolEventEmitter | None = None) -> str:
        """Write a whole text file. A new one is created with its directories.

        Args:
            path: The file.
            content: All of its text.
        """
        real, call = self._workspace.locate(path), call_context_of(event_emitter)
        caller = call.caller()
        with _lock_for(real):
            data, reading = content.encode(), None
            if real.exists():
                file = TextFile(self._workspace.file(path), path)
                reading = replace(self._readings.current(caller, real, file.data, path), rewritten=True)
                if call.redactor:
                    check_hidden_is_kept(file.text, content, path, call.redactor)
                data = file.rewritten(content)
            write_atomically(real, data)
            self._readings.note_write(caller, real, data, reading)
        return f"Wrote {len(data)} bytes to {path}."

    @_os_errors_explained()
    def _preview_sed(
        self,
        caller: Caller,
        path: str,
        start_line: int,
        end_line: int,
        pattern_to_be_replaced: str,
        new_string: str,
    ) -> Edit:
        real = self._workspace.file(path)
        with _lock_for(real):
            file, reading = TextFile(real, path), self._readings.within_reply(caller, real)
        before, old, after = file.around(_span_now(file, reading, start_line, end_line, path))
        new, *_ = _match("substitute", old, pattern_to_be_replaced, new_string, file.usual_end)
        return Edit(path, before + old + after, before + new + after)

    @_os_errors_explained()
    def _preview_echo_into(self, caller: Caller, path: str, content: str) -> Edit:
        if not self._workspace.locate(path).exists():
            return Edit(path, None, content)
        file = TextFile(self._workspace.file(path), path)
        return Edit(path, file.data.decode(), file.rewritten(content).decode())


def _lock_for(real: Path) -> threading.Lock:
    """One of a fixed set of locks, so that edits of one file run one at a time."""
    return process_lock(f"edit {hash(real) % 64}")


def _span(count: int, start: int | None, end: int | None) -> slice:
    start = 1 if start is None else start
    if not 1 <= start <= count:
        raise ToolError(f"there is no line {start}: the file has {count} line(s), counted from 1.")
    if end is not None and end < start:
        raise ToolError(f"end_line, {end}, comes before start_line, {start}.")
    return slice(start - 1, min(end or count, count))


def _span_now(file: TextFile, reading: Reading, start: int, end: int, path: str) -> slice:
    """The current position of a line range, allowing for earlier edits in the same reply."""
    count_as_read = file.line_count - sum(move.growth for move in reading.moves)
    return reading.moved(_span(count_as_read, start, end), path)


def _numbered(file: TextFile, span: slice, redactor: Redacts | None) -> str:
    shown: list[str] = []
    redact = line_redactor(file.text, redactor) if redactor else str
    room = MAX_READ_CHARACTERS
    for number, ended in enumerate(file.lines(span), span.start + 1):
        line = redact(ended.rstrip("\r\n"))
        if shown and len(line) > room:
            shown.append(
                f"[Cut short. The file has {file.line_count} lines; go on with start_line={number}.]"
            )
            break
        cut = f" [... {len(line) - room} more characters]" if len(line) > room else ""
        shown.append(f"{number} | {line[:room]}{cut}")
        room -= len(shown[-1]) + 1
    return "\n".join(shown)


def _globs(path_pattern: str) -> list[list[str]]:
    """The glob as regular expressions: first with brackets as text, as in `app/[slug]`, then as sets."""
    from wcmatch import fnmatch

    glob = path_pattern.removeprefix("./").rstrip("/").replace("**/", "{,*/}")
    flags = fnmatch.BRACE | fnmatch.DOTMATCH | fnmatch.FORCEUNIX
    try:
        return [
            fnmatch.translate([each, f"{each}/*", f"*/{each}"], flags=flags)[0]
            for each in (glob.replace("[", "[[]"), glob)
        ]
    except Exception:  # wcmatch does not export the class of this error
        raise ToolError("path_pattern has too many alternatives.") from None


def _match(*request: Any) -> Any:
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
