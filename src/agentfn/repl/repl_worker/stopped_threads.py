"""Keeps the threads of a stopped cell from making its calls later, when its model is to make them anew."""

import sys
import threading
from contextlib import suppress
from queue import Empty
from types import FrameType


class StoppedThreads:
    """It goes by what a thread is running, since a pool's thread may work for a later cell."""

    def __init__(self) -> None:
        self._frames: dict[int, FrameType] = {}

    def add_all(self) -> None:
        """Stop what the other threads have of cells' code, and cancel what waits for a thread of a pool."""
        pools = sys.modules.get("concurrent.futures.thread")
        for queue in {*pools._threads_queues.values()} if pools else ():
            signals = 0
            with suppress(Empty):
                while True:
                    if (work := queue.get_nowait()) is None:
                        signals += 1  # it tells the threads to end, so it must stay
                    else:
                        work.future.cancel()
            for _ in range(signals):
                queue.put(None)
        running = {thread: _outermost_of_a_cell(frame) for thread, frame in sys._current_frames().items()}
        running.pop(threading.main_thread().ident or 0)
        self._frames = {thread: frame for thread, frame in running.items() if frame}

    def has_this_one(self) -> bool:
        stopped = self._frames.get(threading.get_ident())
        return stopped is not None and stopped is _outermost_of_a_cell(sys._getframe())


def _outermost_of_a_cell(frame: FrameType | None) -> FrameType | None:
    found = None
    while frame is not None:
        found, frame = frame if frame.f_code.co_filename.startswith("<cell ") else found, frame.f_back
    return found
