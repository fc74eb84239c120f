"""Keeps os.fork() from running while a thread is in a C library whose locks the child would inherit."""

import os
import threading

PATIENCE = 2.0
"""Seconds that a fork waits. Work that takes longer is most likely idle, waiting for a server."""


class ForkGate:
    """Any number of threads may be inside at once. A fork waits for them to leave, and lets none in."""

    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._close, after_in_parent=self._open, after_in_child=self._reset)

    def __enter__(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._forks)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._inside -= 1
            self._changed.notify_all()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._inside = self._forks = 0

    def _close(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: not self._inside, PATIENCE)

    def _open(self) -> None:
        with self._changed:
            # Not below zero, for a gate that was made while another thread's fork was under way.
            self._forks = max(self._forks - 1, 0)
            self._changed.notify_all()
