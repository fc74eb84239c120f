"""Using a path that has been checked, though a sandboxed cell may put a link in its place at any moment.

The matcher's script imports this too, so it uses only the standard library.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_CAN_HOLD = hasattr(os, "O_PATH") and os.path.isdir("/proc/self/fd")
"""A sandbox needs Linux and /proc too. Where there is none, a cell can reach any file itself."""


@contextmanager
def held(real: str | os.PathLike[str], is_directory: bool = False, create: bool = False) -> Iterator[str]:
    """A name for the regular file or the directory at a path without links, whatever happens to that path.

    Args:
        create: Make the directories that are missing.
    """
    if not _CAN_HOLD:
        if create:
            os.makedirs(real, exist_ok=True)
        yield os.fspath(real)
        return
    with ExitStack() as stack:
        descriptor = None
        for name in ("/", *filter(None, os.fspath(real).split("/"))):
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=descriptor)
            stack.callback(os.close, descriptor)
            if stat.S_ISLNK(mode := os.fstat(descriptor).st_mode):
                raise OSError(errno.ELOOP, "it has been replaced by a link")
        if not (stat.S_ISDIR if is_directory else stat.S_ISREG)(mode):
            raise OSError(errno.EINVAL, "Not a directory" if is_directory else "it is not a regular file")
        yield name_of(descriptor, real)


def name_of(descriptor: int | None, path: str | os.PathLike[str]) -> str:
    """For a file that is open, and was at `path` then."""
    return f"/proc/self/fd/{descriptor}" if _CAN_HOLD else os.fspath(path)
