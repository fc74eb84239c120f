"""Starts a copy of the interpreter in which its variables can be pickled."""

import gc
import os
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def in_copy(work: Callable[[], None], more_memory: int) -> int:
    """Gives the id of a forked process that does `work`, in silence, and exits."""
    pids: list[int] = []

    def fork(given: Any = None) -> Any:
        if not pids:
            pids.append(os.fork())
            if pids == [0]:
                _be_copy(work, more_memory)
        return given

    # Polars pickles on its thread pool, which a copy lacks. A thread of that pool does the work itself, so
    # the copy is made from one: where a query with two expressions calls a Python function.
    if polars := sys.modules.get("polars"):
        with suppress(Exception):
            called = polars.col("a").map_batches(fork, return_dtype=polars.Int64)
            polars.DataFrame({"a": [1], "b": [1]}).select(called, polars.col("b") + 1)
    fork()
    return pids[0]


def _be_copy(work: Callable[[], None], more_memory: int) -> None:
    try:
        gc.disable()  # a finalizer would run a second time here, and may delete a file
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for output in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), output)
        # Some values, such as a mapped file, are copied whole before they give their first byte.
        with (
            suppress(OSError, ValueError),
            open("/proc/self/statm") as pages,
        ):  # or a sandbox's limit is lower
            most = int(pages.read().split()[5]) * resource.getpagesize() + more_memory
            resource.setrlimit(resource.RLIMIT_DATA, (most, resource.getrlimit(resource.RLIMIT_DATA)[1]))
        work()
    finally:
        os._exit(0)
