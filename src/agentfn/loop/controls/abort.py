"""Stopping a turn from outside."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress

ABORT_SIGNAL_PARAM = "_abort_signal"
"""The name of the keyword by which a call takes an `AbortSignal`."""


class AbortSignal:
    """Lets you stop an agent in mid-turn: give it to the call as `_abort_signal`, and then call `abort`.

    A chat agent's turn then ends with the status "aborted", and an `@llm_function` raises `Aborted`.
    A signal cannot be reset, so make one for each turn.
    """

    def __init__(self) -> None:
        self.is_aborted = False
        self.reason = ""
        """The reason that `abort` was given."""
        self._listeners: dict[Callable[[], object], asyncio.AbstractEventLoop] = {}
        self._lock = threading.RLock()  # re-entrant, for a signal handler that interrupts its holder

    def abort(self, reason: str = "") -> None:
        """Stop every turn that has this signal. It is safe from any thread. Only the first call counts."""
        with self._lock:
            if self.is_aborted:
                return
            self.reason = reason
            self.is_aborted = True
            listeners = list(self._listeners.items())
        for listener, loop in listeners:
            with suppress(RuntimeError):  # its loop has closed
                loop.call_soon_threadsafe(listener)

    async def wait(self) -> None:
        """Wait until `abort` has been called."""
        aborted = asyncio.Event()
        self._listen(aborted.set)
        try:
            await aborted.wait()
        finally:
            self._stop_listening(aborted.set)

    def _listen(self, listener: Callable[[], object]) -> None:
        with self._lock:
            self._listeners[listener] = asyncio.get_running_loop()
        if self.is_aborted:
            listener()

    def _stop_listening(self, listener: Callable[[], object]) -> None:
        with self._lock:
            self._listeners.pop(listener, None)

    def __repr__(self) -> str:
        return f"AbortSignal(is_aborted={self.is_aborted}, reason={self.reason!r})"
