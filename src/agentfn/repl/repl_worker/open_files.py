"""Flushing the files that cells leave open, because an interpreter ends by being killed."""

import fcntl
import gc
import io
import os
import stat
from contextlib import suppress

_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def flush_open_files() -> None:
    with suppress(OSError, MemoryError):
        # Looking through all objects is slow, so it is done only if there is something to find.
        if written := set(filter(_is_written_file, map(int, os.listdir("/dev/fd")))):
            for file in (each for each in gc.get_objects() if type(each) in _BUFFERED):
                with suppress(Exception):  # it is closed, or wraps something of the cell's own
                    if file.fileno() in written:
                        file.flush()


def _is_written_file(descriptor: int) -> bool:
    """Only a regular file counts, since flushing a pipe or a socket could wait for ever."""
    with suppress(OSError):
        is_written = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        return is_written and stat.S_ISREG(os.fstat(descriptor).st_mode)
    return False
