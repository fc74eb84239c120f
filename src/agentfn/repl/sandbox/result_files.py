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
        # It is made anew after `close`, when its name is no longer a secret.
        if root.lstat().st_uid != os.geteuid():
            raise PermissionError(f"{root} belongs to another user")
        (directory := self._of(key)).mkdir(exist_ok=True)
        return directory

    def release(self, key: Hashable, for_good: bool) -> None:
        """A key that may come back keeps its results."""
        with suppress(OSError):
            (shutil.rmtree if for_good else os.rmdir)(self._of(key))

    def close(self) -> None:
        shutil.rmtree(self._root(), ignore_errors=True)

    def _root(self) -> Path:
        """A forked copy of the host has its own, so that its exit deletes nothing of the original's."""
        return Path(f"{self._base}-{os.getpid()}")

    def _of(self, key: Hashable) -> Path:
        return self._root() / digest(repr(key), 24)
