"""`FileToolset`: reading, searching and editing the files of one directory."""

import os
from dataclasses import replace

from agentfn.coding.file_tools import (
    hit_lines,
    image_in,
    lock_for,
    match,
    numbered,
    ordered_tool,
    os_errors_explained,
    span_of,
)
from agentfn.coding.readings import Move, Reading, Readings
from agentfn.coding.redacted import check_hidden_is_kept
from agentfn.coding.search.globs import alternatives, as_regex
from agentfn.coding.workspace import TextFile, Workspace, count_lines, read_bytes, write_atomically
from agentfn.errors import ToolError
from agentfn.messages.content import ImgPath
from agentfn.tools.call_context import Caller
from agentfn.tools.context import ToolEventEmitter, call_context_of
from agentfn.tools.edits import Edit
from agentfn.tools.tool import Tool

_PATHS = "Paths are relative to the workspace. Dot-files are off limits."
_READ_FIRST = "Read a file with read_file before you change it with sed or echo_into."
_AROUND_HIDDEN = "Use sed on the text around them. To delete one, give sed an empty new_string."


class FileToolset:
    """Tools by which an agent reads, searches and edits the files in the directory `workspace`.

    Give it as `toolkit=FileToolset("notes").toolset`. The tools never leave the directory or touch dot-files.
    """

    def __init__(self, workspace: str | os.PathLike[str]) -> None:
        self._workspace = Workspace(workspace)
        self._readings = Readings(self._workspace)

    @property
    def toolset(self) -> list[Tool]:
        """The tools `read_file`, `read_image`, `grep`, `sed` and `echo_into`, for an agent's `toolkit`."""
        return [
            ordered_tool(self._read_file, self._readings, best_practices=_PATHS),
            ordered_tool(self._read_image, self._readings),
            ordered_tool(self._grep, self._readings),
            ordered_tool(self._sed, self._readings, self._preview_sed, best_practices=_READ_FIRST),
            ordered_tool(self._echo_into, self._readings, self._preview_echo_into),
        ]

    @os_errors_explained()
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
        shown = numbered(file, span_of(count, start_line, end_line), call.redactor) if count else None
        self._readings.note_read(call.caller(), real, file.data)
        return shown or f"{path} is empty."

    @os_errors_explained()
    def _read_image(self, path: str) -> ImgPath:
        """Look at a PNG, JPEG, GIF or WebP image."""
        return image_in(self._workspace.file(path), path)

    def _grep(self, pattern: str, path_pattern: str, event_emitter: ToolEventEmitter | None = None) -> str:
        """Find the lines that match a regular expression, as path:line: text.

        Args:
            pattern: A Python regular expression.
            path_pattern: Which files to search: a glob such as "*.py", a directory, or "*" for all.
        """
        for root in (self._workspace.root, self._workspace.given):
            path_pattern = "*" if path_pattern == str(root) else path_pattern.removeprefix(f"{root}{os.sep}")
        root, secrets = self._workspace.root, [*map(str, self._workspace.secrets.find())]
        hits, notes = match("grep", str(root), secrets, pattern, path_pattern, _globs(path_pattern))
        return "\n".join([*hit_lines(root, hits, call_context_of(event_emitter).redactor), *notes])

    @os_errors_explained()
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
        with lock_for(real):
            file = TextFile(real, path)
            reading = self._readings.current(caller, real, file.data, path)
            span = _span_now(file, reading, start_line, end_line, path)
            before, old, after = file.around(span)
            new, count, shifts = match("substitute", old, pattern_to_be_replaced, new_string, file.usual_end)
            if not count:
                raise ToolError(
                    "the pattern, read as a regular expression, matches nothing in these lines, "
                    f"so nothing changed:\n{numbered(file, span, call.redactor)}"
                )
            if call.redactor and new_string:
                check_hidden_is_kept(
                    before + old + after, before + new + after, call.redactor, path, _AROUND_HIDDEN
                )
            # Check again that the file is unchanged, since matching may have taken seconds.
            self._readings.current(caller, real, read_bytes(real, path), path)
            data, growth = (before + new + after).encode(), count_lines(new) - count_lines(old)
            write_atomically(real, data)
            if shifts or growth:
                reading = replace(reading, moves=(*reading.moves, Move(span, growth)))
            self._readings.note_write(caller, real, data, reading)
        moved = f" The lines after the range moved by {growth:+}." if growth else ""
        return f"Replaced {count} match(es) in {path}.{moved}"

    @os_errors_explained()
    def _echo_into(self, path: str, content: str, event_emitter: ToolEventEmitter | None = None) -> str:
        """Write a whole text file. A new one is created with its directories.

        Args:
            path: The file.
            content: All of its text.
        """
        real, call = self._workspace.locate(path), call_context_of(event_emitter)
        caller = call.caller()
        with lock_for(real):
            data, reading = content.encode(), None
            if real.exists():
                file = TextFile(self._workspace.file(path), path)
                reading = replace(self._readings.current(caller, real, file.data, path), rewritten=True)
                if call.redactor:
                    check_hidden_is_kept(file.text, content, call.redactor, path, _AROUND_HIDDEN)
                data = file.rewritten(content)
            write_atomically(real, data)
            self._readings.note_write(caller, real, data, reading)
        return f"Wrote {len(data)} bytes to {path}."

    @os_errors_explained()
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
        with lock_for(real):
            file, reading = TextFile(real, path), self._readings.within_reply(caller, real)
        before, old, after = file.around(_span_now(file, reading, start_line, end_line, path))
        new, *_ = match("substitute", old, pattern_to_be_replaced, new_string, file.usual_end)
        return Edit(path, before + old + after, before + new + after)

    @os_errors_explained()
    def _preview_echo_into(self, caller: Caller, path: str, content: str) -> Edit:
        if not self._workspace.locate(path).exists():
            return Edit(path, None, content)
        file = TextFile(self._workspace.file(path), path)
        return Edit(path, file.data.decode(), file.rewritten(content).decode())


def _span_now(file: TextFile, reading: Reading, start: int, end: int, path: str) -> slice:
    """The current position of a line range, allowing for earlier edits in the same reply."""
    count_as_read = file.line_count - sum(move.growth for move in reading.moves)
    return reading.moved(span_of(count_as_read, start, end), path)


def _globs(path_pattern: str) -> list[list[str]]:
    """The glob as regular expressions: first with brackets as text, as in `app/[slug]`, then as sets."""
    glob = path_pattern.removeprefix("./").rstrip("/").replace("**/", "{,*/}")
    forms = [form for each in alternatives(glob, 1000) for form in (each, f"{each}/*", f"*/{each}")]
    return [[as_regex(form.replace("[", "[[]")) for form in forms], [*map(as_regex, forms)]]
