"""Running a user's work: off the event loop if it blocks, and never waiting long for it to stop."""

import asyncio
import contextvars
import inspect
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

CLEANUP_GRACE = 1.0
"""Seconds that a cancelled task gets for its cleanup before it is left behind."""

_locks: dict[tuple[int, str], threading.Lock] = {}


def process_lock(name: str) -> threading.Lock:
    """A lock by name. A forked child gets a new one, since the thread that held its parent's is gone."""
    return _locks.setdefault((os.getpid(), name), threading.Lock())


async def call_user_function(func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if inspect.iscoroutinefunction(func):
        return await func(*args, **kwargs)
    result = await in_thread(lambda: func(*args, **kwargs))
    return await result if inspect.isawaitable(result) else result


async def in_thread(work: Callable[[], Any]) -> Any:
    """Run `work` in a daemon thread. Unlike an executor's, it does not hold up the program's exit."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    result = error = None

    def run() -> None:
        nonlocal result, error
        try:
            result = work()
        except BaseException as raised:
            error = raised
        with suppress(RuntimeError):  # the loop has closed and nobody is waiting
            loop.call_soon_threadsafe(ended.set)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    await ended.wait()
    if error is not None:
        raise error
    return result


async def cancel_and_wait(tasks: Iterable["asyncio.Future[Any]"]) -> None:
    if running := [task for task in tasks if task.cancel()]:
        for task in running:
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait(running, timeout=CLEANUP_GRACE)


def running_loop() -> asyncio.AbstractEventLoop | None:
    """The event loop that is running in this thread, if any."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
