"""Keeps the threads of a stopped cell from making its calls later, when its model is to make them anew."""

import gc
import sys
import threading
from types import FrameType


class StoppedThreads:
    """It goes by what a thread is running, since a pool's thread may work for a later cell."""

    def __init__(self) -> None:
        self._frames: dict[int, FrameType] = {}

    def add_all(self) -> None:
        """Stop what the other threads have of cells' code, and cancel what waits for a thread of a pool."""
        if futures := sys.modules.get("concurrent.futures"):
            for future in [each for each in gc.get_objects() if type(each) is futures.Future]:
                future.cancel()
        running = {thread: _outermost_of_a_cell(frame) for thread, frame in sys._current_frames().items()}
        running.pop(threading.main_thread().ident or 0)
        self._frames = {thread: frame for thread, frame in running.items() if frame}

    def has_this_one(self) -> bool:
        stopped = self._frames.get(thread := threading.get_ident())
        return stopped is not None and stopped is _outermost_of_a_cell(sys._current_frames()[thread])


def _outermost_of_a_cell(frame: FrameType | None) -> FrameType | None:
    found = None
    while frame is not None:
        found, frame = frame if frame.f_code.co_filename.startswith("<cell ") else found, frame.f_back
    return found
