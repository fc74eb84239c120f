"""Keeps a database's C library idle while the process forks, since a child would inherit its locks.

It would also inherit SQLite's record of file locks that it does not hold. Then closing a connection may hang,
and even a new one may write to a log that the parent deletes. So SQLite's files are closed for a fork.
"""

import os
import threading
import time
import weakref
from contextlib import ExitStack
from functools import cache
from typing import Any, Literal

SERVER_SECONDS = 2
"""How long a fork waits for connections to servers. Any that takes longer is most likely idle, waiting."""


class Slot:
    """Holds a connection for as long as `owner` lives. Every call into its library is made under `lock`."""

    def __init__(self, owner: object, reaches: Literal["file", "memory", "server"]) -> None:
        self.reaches = reaches
        self.lock = threading.RLock()
        self.connection: Any = None
        with (registry := _registry()).lock:
            registry.slots.add(self)
        weakref.finalize(owner, self._remove)

    def close(self) -> None:
        if self.connection is not None:
            self.connection.close()
            self.connection = None

    def _remove(self) -> None:
        # No waiting: the garbage collector may call this inside a transaction for which a fork is waiting.
        if self in _registry().slots and self.lock.acquire(blocking=False):
            try:
                self.close()
                _registry().slots.remove(self)
            finally:
                self.lock.release()


class _Registry:
    def __init__(self) -> None:
        self.slots: set[Slot] = set()
        self.lock, self._paused = threading.RLock(), ExitStack()
        self._parents: list[Slot] = []
        """Inherited connections to servers. Closing one would end the parent's session; dropping it warns."""
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._pause, after_in_parent=self._resume, after_in_child=self._leave)

    def _pause(self) -> None:
        self._paused.enter_context(self.lock)
        deadline = time.monotonic() + SERVER_SECONDS
        for slot in self.slots.copy():
            patience = max(deadline - time.monotonic(), 0) if slot.reaches == "server" else -1
            if slot.lock.acquire(timeout=patience):
                self._paused.callback(slot.lock.release)
            if slot.reaches == "file":
                slot.close()

    def _resume(self) -> None:
        self._paused.pop_all().close()

    def _leave(self) -> None:
        self._parents += [slot for slot in self.slots if slot.reaches == "server"]
        self.slots.difference_update(self._parents)
        self._resume()


_registry = cache(_Registry)
"""Created with the first store, so that importing this module installs no fork hook."""
