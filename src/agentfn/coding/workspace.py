"""A directory that paths cannot leave, and text files that keep their form when edited."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from agentfn.coding.matcher import MAX_FILE_BYTES, with_ends_of
from agentfn.errors import ConfigError, ToolError
from agentfn.secret_files import SecretFiles
from agentfn.unfollowed import held, name_of

_BOM = "\ufeff"


class Workspace:
    _WHY_HIDDEN = "is or is inside a dot-file, and those are off limits."

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.given = Path(os.path.abspath(os.path.expanduser(directory)))
        self.root = self.given.resolve()
        if not self.root.is_dir():
            raise ConfigError(f"the workspace must be a directory, and {self.given} is not one")
        self.secrets = SecretFiles([self.root])

    def _hides(self, name: str) -> bool:
        return name.startswith(".")

    def locate(self, path: str) -> Path:
        """Resolve a path, and refuse it if it leads outside the workspace, to a hidden name or a secret."""
        if "\0" in path:
            raise ToolError("a path cannot hold a NUL character.")
        real = Path(os.path.realpath(self.root / path))
        # At a symlink loop, realpath returns the rest unresolved, so check for links that remain.
        if not real.is_relative_to(self.root) or any(step.is_symlink() for step in (real, *real.parents)):
            raise ToolError(f"{path} is outside the workspace.")
        if any(map(self._hides, real.relative_to(self.root).parts)):
            raise ToolError(f"{path} {self._WHY_HIDDEN}")
        if self.secrets.cover(real):
            raise ToolError(f"{path} is a file for keys or other secrets, and those are off limits.")
        if os.path.basename(path) in ("", ".", "..") and not real.is_dir():  # realpath drops these endings
            raise ToolError(f"{path} names a directory, and there is none. Give the path of a file.")
        return real

    def file(self, path: str) -> Path:
        """`locate`, for a file that must exist."""
        real = self.locate(path)
        if real.is_dir():
            with held(real, is_directory=True) as directory:
                secrets = self.secrets.find(real)
                entries = (p for p in Path(directory).iterdir() if real / p.name not in secrets)
                names = sorted(f"{p.name}{'/' * p.is_dir()}" for p in entries if not self._hides(p.name))
            listing = ", ".join(names[:200]) + (", ..." if len(names) > 200 else "")
            raise ToolError(f"{path} is a directory. It holds: {listing or 'nothing'}")
        if not real.is_file():  # opening a pipe or a device might never return
            raise ToolError(f"{path} is not a regular file." if real.exists() else f"{path} does not exist.")
        return real


class TextFile:
    """A file's text without its byte-order mark, as one string: a list of lines takes far more memory."""

    def __init__(self, real: Path, name: str) -> None:
        self.data, self.name = read_bytes(real, name), name
        self._encoding, text = self._decoded()
        self.mark = _BOM if text.startswith(_BOM) else ""
        self.text = text.removeprefix(_BOM)
        self.line_count = count_lines(self.text)

    def _decoded(self) -> tuple[str, str]:
        try:
            text = self.data.decode()
        except UnicodeDecodeError as error:
            raise ToolError(f"{self.name} is not UTF-8 text: see the byte at offset {error.start}.") from None
        if "\0" in text:
            raise ToolError(f"{self.name} is not UTF-8 text: it holds NUL bytes.")
        return "utf-8", text

    def encoded(self, text: str) -> bytes:
        """A new text for the file, with its byte-order mark and in its encoding."""
        try:
            return (self.mark + text).encode(self._encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            raise ToolError(
                f"{self.name} is saved in {self._encoding}, which has no {error.object[error.start]!r}, "
                "so nothing changed. Write that character as an escape, or convert the file first."
            ) from None

    @property
    def usual_end(self) -> str:
        """The commonest line end."""
        counts = _count_ends(self.text)
        return max(counts, key=counts.__getitem__)

    def lines(self, span: slice) -> Iterator[str]:
        """Some lines, each with its own end."""
        lines = io.TextIOWrapper(io.BytesIO(self.data), self._encoding, "surrogateescape", newline="")
        lines.read(len(self.mark))
        return islice(lines, span.start, span.stop)

    def around(self, span: slice) -> tuple[str, str, str]:
        """All that comes before some lines, those lines, and all that follows."""
        lengths = map(len, self.lines(slice(span.stop)))
        start = sum(islice(lengths, span.start))
        stop = start + sum(lengths)
        return self.mark + self.text[:start], self.text[start:stop], self.text[stop:]

    def rewritten(self, text: str) -> bytes:
        """Encode new text with this file's byte-order mark and line endings."""
        return self.encoded(self.with_own_ends(text))

    def with_own_ends(self, text: str) -> str:
        text = text.removeprefix(self.mark)
        has_ends = "\n" in self.text or "\r" in self.text
        return with_ends_of(self.text, text, self.usual_end) if has_ends else text


def read_bytes(real: Path, name: str) -> bytes:
    with held(real) as file:
        if os.path.getsize(file) > MAX_FILE_BYTES:
            raise ToolError(f"{name} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
        return Path(file).read_bytes()


def count_lines(text: str) -> int:
    return sum(_count_ends(text).values()) + (text[-1:] not in ("", "\r", "\n"))


def _count_ends(text: str) -> dict[str, int]:
    pairs = text.count("\r\n")
    return {"\n": text.count("\n") - pairs, "\r\n": pairs, "\r": text.count("\r") - pairs}


def write_atomically(real: Path, data: bytes) -> None:
    """Replace a file so that a reader, even after a crash, finds the old content or the new, never a part."""
    if len(data) > MAX_FILE_BYTES:
        raise ToolError(f"the file would be larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
    with ExitStack() as stack:
        directory = Path(stack.enter_context(held(real.parent, is_directory=True, create=True)))
        target = Path(stack.enter_context(held(real))) if os.path.lexists(real) else None
        old = target and target.stat()
        if target and old and not (old.st_mode & 0o222 and os.access(target, os.W_OK)):
            raise ToolError(f"{real.name} is read-only.")  # a rename would ignore the file's mode
        draft = directory / f".agentfn-{os.urandom(8).hex()}"
        stack.callback(draft.unlink, missing_ok=True)
        with draft.open("xb") as file:
            opened = name_of(file.fileno(), draft)
            new = os.stat(opened)
            if target and old:
                if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
                    try:
                        os.chown(opened, old.st_uid, old.st_gid)
                    except PermissionError:  # only a write in place lets such a file keep its owner
                        target.write_bytes(data)
                        return
                shutil.copystat(target, opened)  # for the mode and the extended attributes
            file.write(data)
            file.flush()
            os.utime(opened)
            os.fsync(file.fileno())
        draft.replace(directory / real.name)
