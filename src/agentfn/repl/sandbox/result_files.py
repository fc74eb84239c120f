"""A directory for each key's long results, so that its sandbox can have those and no others."""

import os
import shutil
import tempfile
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

from agentfn.messages.history import digest


class ResultFiles:
    def __init__(self) -> None:
        self._base = Path(tempfile.gettempdir()).resolve() / f"agentfn-results-{os.urandom(8).hex()}"

    def directory(self, key: Hashable) -> Path:
        root = self._root()
        root.mkdir(mode=0o700, exist_ok=True)
        # After `close`, another user could have created a directory under this now known name.
        if root.lstat().st_uid != os.geteuid():
            raise PermissionError(f"{root} belongs to another user")
        (directory := self._of(key)).mkdir(exist_ok=True)
        return directory

    def release(self, key: Hashable, for_good: bool) -> None:
        """Remove the key's directory. Unless `for_good`, only if it is empty, since the key may return."""
        with suppress(OSError):
            (shutil.rmtree if for_good else os.rmdir)(self._of(key))

    def close(self) -> None:
        shutil.rmtree(self._root(), ignore_errors=True)

    def _root(self) -> Path:
        """This process's directory. A forked host has its own, so its exit deletes none of the parent's."""
        return Path(f"{self._base}-{os.getpid()}")

    def _of(self, key: Hashable) -> Path:
        return self._root() / digest(repr(key), 24)
