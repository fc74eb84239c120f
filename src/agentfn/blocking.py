"""Async work from sync code, also where an event loop is already running."""

import asyncio
import atexit
import threading
import weakref
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

from agentfn.user_code import running_loop

T = TypeVar("T")


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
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
