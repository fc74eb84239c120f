"""What the model knows of each file, so that an edit lands on the lines that it meant."""

import hashlib
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from agentfn.coding.workspace import Workspace
from agentfn.errors import ToolError
from agentfn.tools.call_context import Caller

_REMEMBERED = 300_000


class Move(NamedTuple):
    """An edit that added or removed lines within `span`."""

    span: slice
    growth: int


@dataclass(frozen=True)
class Reading:
    digest: bytes
    """Hash of the file's content when it was last read or written."""
    reply: Hashable
    """The reply that last read or wrote the file. The model wrote all its calls before seeing any result."""
    moves: tuple[Move, ...] = ()
    """The edits by `reply` that added or removed lines, in order."""
    rewritten: bool = False
    """Whether `reply` has overwritten the whole file, which voids its line numbers."""
    unseen: bool = False
    """Whether a read by `reply` found a change that the model had not seen when it wrote the reply."""
    scope_key: Hashable = None

    def moved(self, span: slice, path: str) -> slice:
        """Translate line numbers that the reply gave into current ones, allowing for its earlier edits."""
        if self.rewritten:
            raise _overtaken(path)
        start, stop = span.start, span.stop
        for edited, growth in self.moves:
            if edited.stop <= start:
                start, stop = start + growth, stop + growth
            elif edited.start < stop:
                raise _overtaken(path)
        return slice(start, stop)


def _overtaken(path: str) -> ToolError:
    return ToolError(
        f"an earlier call in this reply has changed these lines of {path}, so this one changed nothing. "
        "Read the file again."
    )


class Readings:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._known: OrderedDict[tuple[Hashable, Path], Reading] = OrderedDict()

    def note_read(self, caller: Caller, real: Path, data: bytes) -> None:
        last, digest = self._last(caller, real), _digest(data)
        if last is None or (last.digest, last.reply) != (digest, caller.reply):
            last = Reading(digest, caller.reply, unseen=last is not None and last.digest != digest)
        self._keep(caller, real, last)

    def note_write(self, caller: Caller, real: Path, data: bytes, reading: Reading | None) -> None:
        """Record a write. `reading` is the result of `current` plus this edit, or None for a new file."""
        self._keep(caller, real, replace(reading or Reading(b"", caller.reply), digest=_digest(data)))

    def current(self, caller: Caller, real: Path, data: bytes, path: str) -> Reading:
        """The caller's reading of a file. Raises if the file is unread, or has changed since it was read."""
        last = self._last(caller, real)
        if last is None:
            raise ToolError(f"{path} has not been read. Read it with read_file before you change it.")
        same_reply = last.reply == caller.reply
        # A resumed reply cannot tell whether the last edits were its own.
        in_doubt = last.unseen if same_reply else caller.resumed and (last.moves or last.rewritten)
        if last.digest != _digest(data) or in_doubt:
            raise ToolError(f"{path} has changed since it was read. Read it again before you change it.")
        return last if same_reply else Reading(last.digest, caller.reply)

    def note_edit(self, caller: Caller, real: Path, before: bytes, after: bytes) -> None:
        """Record an edit that needed no reading. A caller who knew the file before it still does."""
        if (last := self._last(caller, real)) and last.digest == _digest(before):
            self._keep(caller, real, replace(last, digest=_digest(after)))

    def within_reply(self, caller: Caller, real: Path) -> Reading:
        """For a preview: what the caller's reply has done to the file so far."""
        last = self._last(caller, real)
        return last if last and last.reply == caller.reply else Reading(b"", caller.reply)

    def save(self, caller: Caller, arguments: dict[str, Any]) -> dict[str, Any] | None:
        """The reading of the file that a waiting call names, as JSON data. This is a stored format."""
        path, last = str(arguments.get("path")), None
        with suppress(ToolError, OSError):
            last = self._last(caller, self.workspace.locate(path))
        if last is None:
            return None
        if last.reply != caller.reply:
            last = Reading(last.digest, None, unseen=caller.resumed and bool(last.moves or last.rewritten))
        moves = [[span.start, span.stop, growth] for span, growth in last.moves]
        flags = {"rewritten": last.rewritten, "unseen": last.unseen}
        return {"path": path, "digest": last.digest.hex(), "moves": moves, **flags}

    def restore(self, caller: Caller, saved: dict[str, Any]) -> None:
        moves = tuple(Move(slice(start, stop), growth) for start, stop, growth in saved["moves"])
        digest = bytes.fromhex(saved["digest"])
        reading = Reading(digest, caller.reply, moves, saved["rewritten"], saved["unseen"])
        with suppress(ToolError, OSError):  # the call itself will say what is wrong with its path
            self._keep(caller, self.workspace.locate(saved["path"]), reading)

    def _last(self, caller: Caller, real: Path) -> Reading | None:
        return next(filter(None, (self._known.get((name, real)) for name in caller.names)), None)

    def _keep(self, caller: Caller, real: Path, reading: Reading) -> None:
        if caller.scope:
            reading = replace(reading, scope_key=caller.scope.key)
            caller.scope.when_gone(self._forget)
        for name in caller.names:
            self._known.pop((name, real), None)
            self._known[name, real] = reading
            if len(self._known) > _REMEMBERED:
                self._known.popitem(last=False)

    def _forget(self, scope_key: Hashable) -> None:
        for entry, reading in [*dict.items(self._known)]:  # unlike the ordered view, safe from other threads
            if reading.scope_key == scope_key:
                self._known.pop(entry, None)


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
