"""Passing a deadline without waiting for it.

A test sets a time-out that no slow machine reaches, waits for the state that it is about, and skips ahead.
"""

import asyncio
import time

_skipped = 0
_monotonic, _perf_counter = time.monotonic, time.perf_counter


async def skip_ahead(seconds):
    """Move this process's monotonic clocks on for good, since they may never go back, and let timers fire."""
    global _skipped
    for _ in range(2000):  # first the other tasks get as far as they can
        await asyncio.sleep(0)
    _skipped += seconds
    time.monotonic = lambda: _monotonic() + _skipped
    time.perf_counter = lambda: _perf_counter() + _skipped
    await asyncio.sleep(0.1)
