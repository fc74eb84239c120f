"""One function over many inputs, in order and in bounded memory."""

import asyncio
import sys
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import length_hint
from typing import Any

from agentfn.loop.batch import cancel_and_wait

LOOKAHEAD = 2
"""Inputs taken ahead, for each running call, so that one slow call does not idle the others."""


async def map_in_order(
    call: Callable[[Any], Awaitable[Any]],
    inputs: Iterable[Any] | AsyncIterable[Any],
    concurrency: int,
    is_result: Callable[[Exception], bool],
    label: str,
) -> AsyncGenerator[Any, None]:
    running, window = asyncio.Semaphore(concurrency), asyncio.Semaphore(concurrency * LOOKAHEAD)
    ordered: asyncio.Queue[asyncio.Task[Any] | None] = asyncio.Queue()
    unfinished: set[asyncio.Task[Any]] = set()

    async def run(item: Any) -> Any:
        async with running:
            try:
                return await call(item)
            except Exception as error:
                return _Failure(error)

    async def feed() -> None:
        try:
            await window.acquire()
            async for item in inputs if isinstance(inputs, AsyncIterable) else _as_async(inputs):
                task = asyncio.create_task(run(item))
                unfinished.add(task)
                task.add_done_callback(unfinished.discard)
                ordered.put_nowait(task)
                await window.acquire()
        finally:
            ordered.put_nowait(None)

    with _progress(label, length_hint(inputs) or None) as advance:
        feeder = asyncio.create_task(feed())
        try:
            while (task := await ordered.get()) is not None:
                result = await task
                if isinstance(result, _Failure) and not is_result(result.error):
                    raise result.error
                advance()
                yield result.error if isinstance(result, _Failure) else result
                window.release()
            await feeder  # raises what the inputs raised
        finally:
            await cancel_and_wait([feeder, *unfinished])


class _Failure:
    def __init__(self, error: Exception) -> None:
        self.error = error


async def _as_async(items: Iterable[Any]) -> AsyncGenerator[Any, None]:
    for item in items:
        yield item


@contextmanager
def _progress(label: str, total: int | None) -> Iterator[Callable[[], None]]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=sys.stdout.isatty()) as progress:
        bar = progress.add_task(label, total=total)
        yield lambda: progress.advance(bar)
