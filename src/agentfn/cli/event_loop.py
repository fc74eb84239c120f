"""The event loop of a command that handles signals."""

import asyncio
import signal
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def run_command(work: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, with a loop that every signal wakes.

    A plain loop sleeps on when a signal lands on another thread, or just before the loop begins to wait,
    and Python's handler does not run until something else happens.
    """
    with asyncio.Runner() as runner:
        handler = signal.getsignal(signal.SIGINT)
        with suppress(NotImplementedError):  # Windows, where the loop is woken already
            # Any one handler of its own makes the loop listen for all signals.
            runner.get_loop().add_signal_handler(signal.SIGINT, lambda: None)
        # The loop's handlers could not interrupt blocking code, such as input().
        signal.signal(signal.SIGINT, handler)
        return runner.run(work)
