"""The files of long results: a directory for each process, and in it one for each reader and conversation.

A stored conversation may go on in another process, so its directory stands apart, until it is deleted.
"""

import atexit
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from pathlib import Path

from agentfn.messages.content import start_of
from agentfn.messages.history import digest
from agentfn.messages.jsontext import decode, encode
from agentfn.tools.call_context import Scope, StoredKey
from agentfn.tools.toolkit import Toolkit, owners_in
from agentfn.user_code import process_lock

LONG_RESULT_TOKENS = 20_000
KEPT_TOKENS = 4_000

log = logging.getLogger("agentfn")

_PREFIX, _STORED = "agentfn-files-", "agentfn-stored-"

_roots: dict[tuple[int, str], Path] = {}
"""By process id and temporary directory. The exit of a forked process deletes none of its parent's files."""


def spill_to_file(text: str, toolkit: Toolkit, scope: Scope | None) -> str:
    """Save a long result to a file that only its owner can read, and give its start with the path."""
    if scope:
        scope.when_gone(remove_results)
    asked_for = (owner.directory_for_results() for owner in owners_in(toolkit))
    fate = save_result(
        text.encode(), lambda: next(filter(None, asked_for), None) or directory_for(scope and scope.key)
    )
    return f"{start_of(text, KEPT_TOKENS)}\n\n[Cut short. The whole result, {len(text)} characters, {fate}]"


def save_result(data: bytes, directory: Callable[[], Path]) -> str:
    """Gives the end of a sentence, which says where the file is or why there is none."""
    path = None
    try:
        descriptor, path = tempfile.mkstemp(prefix="agentfn-result-", suffix=".txt", dir=directory())
        with open(descriptor, "wb") as file:
            file.write(data)
    except OSError as error:
        if path is not None:
            os.unlink(path)
        log.warning("a tool's long result could not be saved: %s", error)
        return f"could not be saved to a file: {error.strerror}."
    return f"is in the file {path} "


def holds_results_of(directory: Path, scope_key: Hashable) -> bool:
    """Whether a real directory has this conversation's long results, for any reader."""
    if isinstance(scope_key, StoredKey) and directory in _directories(_stored_prefix(scope_key)):
        return True
    return directory.name == digest(repr(scope_key), 24) and directory.parent.parent in _roots.values()


def directory_for(scope_key: Hashable, reader: str = "host") -> Path:
    """A sandbox is a `reader` of its own, so that it can be given its conversation's files and no others."""
    if reader == "host" and isinstance(scope_key, StoredKey) and ":memory:" not in scope_key.location:
        for directory in _directories(prefix := _stored_prefix(scope_key)):
            return directory
        directory = Path(tempfile.mkdtemp(prefix=prefix)).resolve()
        (directory / "conversation.json").write_bytes(encode(scope_key))
        return directory
    place = os.getpid(), tempfile.gettempdir()
    with process_lock("result files"):
        while not ((root := _roots.get(place)) and _is_ours(root)):
            remove_abandoned()
            _roots[place] = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
            atexit.register(remove_files)
            with suppress(FileNotFoundError):  # another process has taken it for abandoned
                _lock(_roots[place], wait=True)
    (directory := root / reader / digest(repr(scope_key), 24)).mkdir(parents=True, exist_ok=True)
    return directory


def remove_results(scope_key: Hashable) -> None:
    remove_files(f"*/{digest(repr(scope_key), 24)}")
    for directory in _directories(_stored_prefix(scope_key)) if isinstance(scope_key, StoredKey) else ():
        shutil.rmtree(directory, ignore_errors=True)


def stored_with_results(location: str) -> Iterator[StoredKey]:
    for directory in _directories(f"{_STORED}{digest(location, 8)}"):
        with suppress(OSError, ValueError):  # it is just being made or removed
            yield StoredKey(*decode((directory / "conversation.json").read_bytes()))


def _stored_prefix(conversation: StoredKey) -> str:
    return f"{_STORED}{digest(conversation.location, 8)}-{conversation.token}-"


def _directories(prefix: str) -> list[Path]:
    return [*filter(_is_ours, Path(tempfile.gettempdir()).resolve().glob(f"{prefix}*"))]


def remove_files(pattern: str | None = None) -> None:
    """Remove this process's directories: all, or those that match, such as a reader's by its name."""
    for root in [root for (process, _), root in _roots.copy().items() if process == os.getpid()]:
        for directory in root.glob(pattern) if pattern else [root]:
            shutil.rmtree(directory, ignore_errors=True)


def remove_abandoned() -> None:
    """Remove the files of processes that were killed. A live one has its directory locked."""
    for root in _directories(_PREFIX):
        with suppress(OSError):
            if (descriptor := _lock(root, wait=False)) is not None:
                shutil.rmtree(root, ignore_errors=True)
                os.close(descriptor)


def _is_ours(root: Path) -> bool:
    """Once a directory has been removed, another user could make one under its name."""
    with suppress(OSError):
        return root.is_dir() and (sys.platform == "win32" or root.lstat().st_uid == os.geteuid())
    return False


def _lock(root: Path, wait: bool) -> int | None:
    if sys.platform != "win32":
        import fcntl

        descriptor = os.open(root, os.O_RDONLY)
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            return descriptor
        os.close(descriptor)
    return None
