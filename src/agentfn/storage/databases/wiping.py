"""Gets deleted text out of a SQLite store's files, in spite of a reader or a full disk.

SQLite zeroes what is deleted, but in the write-ahead log. The old pages are gone only once that has been
copied to the file and emptied. Nor does it zero the copy that it leaves behind when it moves a row to another
page. This module also runs as a program, so it imports only the standard library.
"""

import os
import shutil
import sqlite3
import struct
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

RESERVE_BYTES = 32 * 2**20
REBUILT_BYTES = 32 * 2**20
"""A larger file is not rebuilt, because that would keep its writers waiting for too long."""
_HEADER_BYTES = {0x02: 12, 0x0A: 8, 0x0D: 8}
"""By the first byte of a page that holds an index's entries or a table's rows, in SQLite's file format."""

_waiting: dict[Path, "subprocess.Popen[bytes]"] = {}
_reserves: dict[tuple[int, int], tuple[int, int]] = {}
"""By process and file system, the descriptor and size of a nameless file. A fork may close its parent's."""


def _connect(path: Path, timeout: float) -> "closing[sqlite3.Connection]":
    uri = f"{path.as_uri()}?mode=rw"
    return closing(sqlite3.connect(uri, timeout=timeout, uri=True, isolation_level=None))


def _empty_log(connection: sqlite3.Connection) -> bool:
    connection.execute("PRAGMA fullfsync = ON")
    return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]


def wipe(path: Path, timeout: float, rebuilds: bool = True) -> bool:
    """False if that takes `wipe_later`, because of another connection, a full disk or the file's size."""
    with suppress(sqlite3.OperationalError), _connect(path, timeout) as connection:
        if not _empty_log(connection):
            return False
        if rebuilds and path.stat().st_size <= min(REBUILT_BYTES, shutil.disk_usage(path.parent).free // 3):
            connection.execute("VACUUM")
            return _empty_log(connection)
        return not rebuilds
    return False


def _wipe_in_place(path: Path) -> bool:
    """Zero the unused middle of each page of rows. Closing the file drops this process's locks on it."""
    with open(path, "r+b", 0) as file, suppress(sqlite3.OperationalError), _connect(path, 0.02) as connection:
        if not _empty_log(connection):
            return False
        ((size,),) = connection.execute("PRAGMA page_size")
        pages = [at for at in range(size, path.stat().st_size, size) if _leftover(file, at, size)]
        for _ in range(100):  # until no writer gets in between the next two statements
            _empty_log(connection)
            connection.execute("BEGIN IMMEDIATE")
            if not os.path.getsize(f"{path}-wal"):  # so the file is current, and nobody can change it
                for at in pages:
                    if gap := _leftover(file, at, size):
                        file.seek(gap.start)
                        file.write(bytes(len(gap)))
                os.fsync(file.fileno())
                # A write makes the other connections drop the pages that they have cached.
                connection.execute("UPDATE agentfn_schema SET rowid = rowid")
                connection.execute("COMMIT")
                return True
            connection.execute("ROLLBACK")
    return False


def _leftover(file: BinaryIO, at: int, size: int) -> range | None:
    """The bytes between a page's index of rows and its rows, unless they are all zero."""
    file.seek(at)
    page = file.read(size)
    # Any other page starts with a page's number, whose first byte gets this high only in a vast file.
    if (
        len(page) < size
        or page[0] not in _HEADER_BYTES
        or os.fstat(file.fileno()).st_size >= size * page[0] << 24
    ):
        return None
    _, _, rows, end = struct.unpack_from(">BHHH", page)
    start, end = _HEADER_BYTES[page[0]] + 2 * rows, min(end or size, size)
    return range(at + start, at + end) if page[start:end].strip(b"\0") else None


def wipe_later(path: Path) -> None:
    """Leave it to a process of its own, since the reader that is in the way may outlast this one."""
    if earlier := _waiting.get(path):
        earlier.kill()
    command, none = [sys.executable, "-I", "-S", __file__, str(path)], subprocess.DEVNULL
    _waiting[path] = subprocess.Popen(command, stdin=none, stdout=none, stderr=none, start_new_session=True)
    threading.Thread(target=_waiting[path].wait, name="agentfn-wiping", daemon=True).start()


def wait_for_wiping(path: Path, seconds: float) -> None:
    with suppress(subprocess.TimeoutExpired):
        if wiping := _waiting.get(path):
            wiping.wait(seconds)


def reserve_room(path: Path | None, is_held: bool = True) -> None:
    """Set aside, or give back, the disk space that a deletion needs for its log."""
    if path is None:
        return
    with suppress(OSError, AttributeError):  # not every system has posix_fallocate
        device, free = (os.getpid(), path.stat().st_dev), shutil.disk_usage(path.parent).free
        if device not in _reserves:
            with tempfile.TemporaryFile(dir=path.parent) as file:
                _reserves[device] = os.dup(file.fileno()), min(RESERVE_BYTES, free // 4)
        descriptor, size = _reserves[device]
        if is_held:
            os.posix_fallocate(descriptor, 0, min(size, free))
        else:
            os.ftruncate(descriptor, 0)


if __name__ == "__main__":
    while os.access(store := Path(sys.argv[1]), os.W_OK) and not _wipe_in_place(store):
        time.sleep(0.5)
