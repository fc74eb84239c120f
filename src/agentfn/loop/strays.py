"""Code that may work for a web user without knowing which, because its thread has lost the turn's context."""

import asyncio
import threading

from agentfn.errors import ConfigError

_served: dict["asyncio.Task[None]", int] = {}
"""The web users' turns that are under way, each with the thread of its event loop."""


def note_served(task: "asyncio.Task[None]") -> None:
    _served[task] = threading.get_ident()
    task.add_done_callback(_served.pop)


def refuse_strays(shared: str, remedy: str) -> None:
    """Call this before using what belongs to no user. It raises if a web user's tool may own this thread."""
    loops = {thread for task, thread in _served.copy().items() if task.get_loop().is_running()}
    if loops and threading.get_ident() not in (threading.main_thread().ident, *loops):
        raise ConfigError(
            f"this thread does not know whose turn it works for, so web users would share {shared}. "
            f"In a tool, start the thread with asyncio.to_thread. Elsewhere, {remedy}."
        )
