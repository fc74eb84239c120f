"""A command as a process: what it says on stderr, and how it takes signals."""

import asyncio
import os
import shutil
import signal
import sys
import textwrap
import traceback
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from agentfn.errors import AgentError
from agentfn.ui.text import printable

INTERRUPTED = 130

T = TypeVar("T")


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, AgentError | ModuleNotFoundError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def report(failure: BaseException | str) -> None:
    if isinstance(failure, BaseException) and os.environ.get("AGENTFN_DEBUG"):
        traceback.print_exception(failure)
    text = failure if isinstance(failure, str) else describe(failure)
    print("agentfn:", printable(" ".join(text.split())), file=sys.stderr)


def tell(text: str = "") -> None:
    """Print to stderr, wrapped to the terminal's width."""
    width = shutil.get_terminal_size().columns
    print(*(textwrap.fill(line, width) for line in text.split("\n")), sep="\n", file=sys.stderr, flush=True)


def run_command(work: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, with a loop that every signal wakes.

    A plain loop sleeps on when a signal lands on another thread, or just before the loop begins to wait,
    and Python's handler does not run until something else happens.
    """
    with asyncio.Runner() as runner:
        handler = signal.getsignal(signal.SIGINT)
        with suppress(NotImplementedError):  # on Windows, signals already wake the loop
            # Adding any one handler makes the loop wake on every signal.
            runner.get_loop().add_signal_handler(signal.SIGINT, lambda: None)
        # Restore the plain handler, because a loop's handler cannot interrupt blocking code like input().
        signal.signal(signal.SIGINT, handler)
        return runner.run(work)


async def until_signal(serving: Coroutine[Any, Any, None]) -> None:
    """SIGTERM or Ctrl+C cancels the work, which may then drain."""
    task, loop = asyncio.create_task(serving), asyncio.get_running_loop()
    signals = (signal.SIGTERM, signal.SIGINT)

    def drain(*_: object) -> None:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)  # a second signal kills the process; runs fail over
        loop.call_soon_threadsafe(task.cancel)

    for number in signals:
        signal.signal(number, drain)
    with suppress(asyncio.CancelledError):
        await task
