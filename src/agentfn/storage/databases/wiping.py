"""Gets deleted text out of a SQLite store's files, in spite of a reader or a full disk.

SQLite zeroes what is deleted, but in the write-ahead log. The old pages are gone only once that has been
copied to the file and emptied. This module also runs as a program, so it imports only the standard library.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

RESERVE_BYTES = 32 * 2**20
REBUILT_BYTES = 32 * 2**20
"""A larger file is not rebuilt, because that would keep its writers waiting for too long."""

_waiting: dict[Path, "subprocess.Popen[bytes]"] = {}
_reserves: dict[tuple[int, int], tuple[int, int]] = {}
"""By process and file system, the descriptor and size of a nameless file. A fork may close its parent's."""


def wipe(path: Path, timeout: float, rebuilds: bool = True) -> bool:
    """False if another connection or a full disk is in the way. It raises if the file is damaged."""

    def empty_log() -> bool:
        return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    uri = f"{path.as_uri()}?mode=rw"
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(uri, timeout, uri=True)) as connection:
        connection.execute("PRAGMA fullfsync = ON")
        if not empty_log():
            return False
        # SQLite does not zero the copy that it leaves behind when it moves a row to another page.
        if rebuilds and path.stat().st_size <= min(REBUILT_BYTES, shutil.disk_usage(path.parent).free // 3):
            connection.execute("VACUUM")
        return empty_log()
    return False


def wipe_later(path: Path) -> None:
    """Leave it to a process of its own, since the reader that is in the way may outlast this one."""
    if earlier := _waiting.get(path):
        earlier.kill()
    command, none = [sys.executable, "-I", "-S", __file__, str(path)], subprocess.DEVNULL
    _waiting[path] = subprocess.Popen(command, stdin=none, stdout=none, stderr=none, start_new_session=True)
    threading.Thread(target=_waiting[path].wait, name="agentfn-wiping", daemon=True).start()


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
    while os.access(store := Path(sys.argv[1]), os.W_OK) and not wipe(store, timeout=0.02):
        time.sleep(0.5)
