"""Sync code from async code and the reverse, without blocking a loop or waiting long for work to stop."""

import asyncio
import atexit
import contextvars
import inspect
import os
import threading
import weakref
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")

CLEANUP_GRACE = 1.0
"""Seconds that a cancelled task gets for its cleanup before it is left behind."""

_locks: dict[tuple[int, str], threading.Lock] = {}


def process_lock(name: str) -> threading.Lock:
    """A lock by name. A forked child gets a new one, since the thread that held its parent's is gone."""
    return _locks.get(key := (os.getpid(), name)) or _locks.setdefault(key, threading.Lock())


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


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine from sync code, also where an event loop is already running."""
    with _event_loop() as run:
        return run(work)  # type: ignore[no-any-return]


def iterate_blocking(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """In the caller's thread if it can be, so that the items may come from something bound to it."""

    async def take() -> list[T]:
        async for item in items:
            return [item]
        return []

    def iterate() -> Generator[T, None, None]:
        with _event_loop() as run:
            try:
                while taken := run(take()):
                    yield taken[0]
            finally:
                atexit.unregister(close)

    def close() -> None:
        if (unfinished := reference()) is not None:
            unfinished.close()

    iterator = iterate()
    reference = weakref.ref(iterator)
    atexit.register(close)  # any later, and the loop could no longer be shut down
    return iterator


@contextmanager
def _event_loop() -> Iterator[Callable[[Coroutine[Any, Any, Any]], Any]]:
    """Gives a function that runs a coroutine. Leaving, by Ctrl+C too, cancels what still runs."""
    if not running_loop():
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            yield runner.run
        return
    started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

    async def serve() -> None:
        done = asyncio.Event()
        started.set_result((asyncio.get_running_loop(), done))
        await done.wait()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    loop, done = started.result()
    try:
        yield lambda work: asyncio.run_coroutine_threadsafe(work, loop).result()
    finally:
        loop.call_soon_threadsafe(done.set)
        thread.join()
