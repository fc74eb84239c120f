"""One agent over many inputs, in order and in bounded memory."""

import asyncio
import sys
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import length_hint
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, Unpack, overload

from agentfn.agents.options import CallKeywords
from agentfn.user_code import cancel_and_wait

Q = ParamSpec("Q")
T = TypeVar("T")
R = TypeVar("R")
First = TypeVar("First", contravariant=True)
Out = TypeVar("Out", covariant=True)

LOOKAHEAD = 2
"""How many inputs are read ahead for each running call, so that one slow call does not idle the others."""


class Mapper(Protocol[First, Q, Out]):
    """The `map` of a chat agent whose first parameter is a `First`, and whose others are `Q`."""

    @overload
    def __call__(
        self,
        inputs: Iterable[First] | AsyncIterable[First],
        concurrency: int = 8,
        return_exceptions: bool = False,
        *args: Q.args,
        **kwargs: Q.kwargs,
    ) -> AsyncGenerator[Out, None]: ...
    @overload
    def __call__(
        self,
        inputs: Iterable[First] | AsyncIterable[First],
        concurrency: int = 8,
        return_exceptions: bool = False,
        **kwargs: Unpack[CallKeywords],
    ) -> AsyncGenerator[Out, None]: ...
    @overload
    def __call__(
        self,
        inputs: Iterable[tuple[Any, ...] | dict[str, Any]] | AsyncIterable[tuple[Any, ...] | dict[str, Any]],
        concurrency: int = 8,
        return_exceptions: bool = False,
        **kwargs: Any,
    ) -> AsyncGenerator[Out, None]: ...


class _Mappable(Protocol[First, Q, Out]):
    @property
    def _as_function(self) -> Callable[Concatenate[First, Q], Out]: ...


class TypedMap(Protocol):
    """Gives an agent's `Mapper`. mypy infers a first parameter's type only from a plain function."""

    def __get__(self, agent: _Mappable[T, Q, R], owner: type | None = None) -> Mapper[T, Q, R]: ...


def keywords_for(item: Any, open_names: list[str], label: str) -> dict[str, Any]:
    """With several parameters left to fill, a tuple gives them by position and a dict by name."""
    several = len(open_names) > 1
    if several and isinstance(item, dict) and item.keys() <= set(open_names):
        return item
    values = item if several and isinstance(item, tuple) else (item,)
    if len(values) > len(open_names):
        raise TypeError(f"{label}() has {len(open_names)} parameters left for {len(values)} values")
    return dict(zip(open_names, values, strict=False))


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

    async def run(item: Any) -> tuple[Any, Exception | None]:
        async with running:
            try:
                return await call(item), None
            except Exception as error:
                return error, error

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
                result, error = await task
                if error is not None and not is_result(error):
                    raise error
                advance()
                yield result
                window.release()
            await feeder  # raises what the inputs raised
        finally:
            await cancel_and_wait([feeder, *unfinished])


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
