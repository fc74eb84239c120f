"""Opening a checked path safely, although a sandboxed cell may swap it for a symlink at any moment.

The matcher's script imports this too, so it uses only the standard library.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

_CAN_HOLD = hasattr(os, "O_PATH") and os.path.isdir("/proc/self/fd")
"""Holding needs Linux and /proc. So does a sandbox, and an unsandboxed cell can reach any file anyway."""
_NO_WAITING = getattr(os, "O_NONBLOCK", 0)
_READING = os.O_RDONLY | _NO_WAITING | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)
_FIRST_READ = 2**16


@contextmanager
def held(real: str | os.PathLike[str], is_directory: bool = False, create: bool = False) -> Iterator[str]:
    """Open a file or directory without following links, and yield a path that keeps pointing to it.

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


def without_waiting(name: str, flags: int) -> int:
    """An opener. A sandbox may have put a pipe in a file's place, which an ordinary one would wait on."""
    return os.open(name, flags | _NO_WAITING)


def contents_of(directory: str, names: Iterable[str], most: int) -> Iterator[bytes | None]:
    """The bytes of files in a real directory, or None for one that cannot be read or is over `most`.

    It checks the directory once, where `held` would open every step of each file's path.
    """
    with ExitStack() as stack:
        parent, start = None, f"{directory}{os.sep}"
        if _CAN_HOLD:
            parent, start = -1, ""
            with suppress(OSError):
                stack.callback(os.close, opened := os.open(directory, os.O_PATH))
                parent = opened if os.readlink(name_of(opened, directory)) == directory else -1
        for name in names:
            try:
                file = os.open(start + name, _READING, dir_fd=parent)
            except OSError:
                yield None
                continue
            try:
                data: bytes | None = os.read(file, _FIRST_READ)
                if data and len(data) == _FIRST_READ:
                    size = os.fstat(file).st_size
                    data = data + os.read(file, size) if size <= most else None
            except OSError:
                data = None
            finally:
                os.close(file)
            yield data


def name_of(descriptor: int | None, path: str | os.PathLike[str]) -> str:
    """A path that keeps pointing to an open file. Without /proc, this falls back to `path`."""
    return f"/proc/self/fd/{descriptor}" if _CAN_HOLD else os.fspath(path)
