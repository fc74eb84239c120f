"""The files of long results: a directory for each process, and in it one for each reader and conversation."""

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

from agentfn.messages.history import digest
from agentfn.user_code import process_lock

_PREFIX = "agentfn-files-"

_roots: dict[tuple[int, str], Path] = {}
"""By process id and temporary directory. The exit of a forked process deletes none of its parent's files."""


def directory_for(scope_key: Hashable, reader: str = "host") -> Path:
    """A sandbox is a `reader` of its own, so that it can be given its conversation's files and no others."""
    place = os.getpid(), tempfile.gettempdir()
    with process_lock("result files"):
        while not ((root := _roots.get(place)) and _is_ours(root)):
            remove_abandoned()
            _roots[place] = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
            atexit.register(_remove)
            with suppress(FileNotFoundError):  # another process has taken it for abandoned
                _lock(_roots[place], wait=True)
    (directory := root / reader / digest(repr(scope_key), 24)).mkdir(parents=True, exist_ok=True)
    return directory


def remove_results(scope_key: Hashable) -> None:
    _remove(f"*/{digest(repr(scope_key), 24)}")


def remove_reader(reader: str) -> None:
    _remove(reader)


def _remove(pattern: str | None = None) -> None:
    for root in [root for (process, _), root in _roots.copy().items() if process == os.getpid()]:
        for directory in root.glob(pattern) if pattern else [root]:
            shutil.rmtree(directory, ignore_errors=True)


def remove_abandoned() -> None:
    """Remove the files of processes that were killed. A live one has its directory locked."""
    for root in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if _is_ours(root) and (descriptor := _lock(root, wait=False)) is not None:
                shutil.rmtree(root, ignore_errors=True)
                os.close(descriptor)


def _is_ours(root: Path) -> bool:
    """Once a directory has been removed, another user could make one under its name."""
    return root.is_dir() and (sys.platform == "win32" or root.lstat().st_uid == os.geteuid())


def _lock(root: Path, wait: bool) -> int | None:
    if sys.platform != "win32":
        import fcntl

        descriptor = os.open(root, os.O_RDONLY)
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            return descriptor
        os.close(descriptor)
    return None
