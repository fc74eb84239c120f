"""The files in a sandbox's own /tmp, as entries of its state."""

import json
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from .pieces import DATA, FILE, PIECE_BYTES, Pieces


def paths_in(root: str) -> Iterator[str]:
    """Each directory comes before its content. Caches are left out, and so is what the host has mounted."""
    device, cache = os.stat(root).st_dev, os.path.expanduser("~/.cache")
    for directory, inner, files in os.walk(root):
        paths = (os.path.join(directory, name) for name in sorted(inner + files))
        kept = (path for path in paths if path != cache and not path.endswith("/__pycache__"))
        own = [path for path in kept if _device_of(path) == device]
        inner[:] = sorted({*inner} & {*map(os.path.basename, own)})
        yield from own


def _device_of(path: str) -> int | None:
    with suppress(OSError):  # a process that a cell has left running may have removed it
        return os.lstat(path).st_dev
    return None


def save_file(path: str, pieces: Pieces) -> None:
    status = os.lstat(path)
    about = {"path": path, "mode": status.st_mode}
    if stat.S_ISLNK(status.st_mode):
        about["target"] = os.readlink(path)
    elif stat.S_ISREG(status.st_mode):
        about["modified"] = status.st_mtime_ns
    elif not stat.S_ISDIR(status.st_mode):
        raise TypeError("a pipe or a socket")
    pieces.begin(FILE, json.dumps(about).encode())
    if "modified" in about:
        pieces.check_room(status.st_size)
        with open(path, "rb") as file:
            while data := file.read(8 * PIECE_BYTES):
                pieces.add(DATA, data)


def restore_file(about: dict[str, Any], content: Iterable[bytes | bytearray], root: str | None) -> None:
    path, mode = about["path"], about["mode"]
    if stat.S_ISDIR(mode) and os.path.isdir(path):
        return
    if root is None or os.stat(os.path.dirname(path)).st_dev != os.stat(root).st_dev:
        raise ValueError("its place is no longer private")
    with suppress(FileNotFoundError):  # a module may have made the file as it was imported
        os.unlink(path)
    if stat.S_ISDIR(mode):
        os.mkdir(path, stat.S_IMODE(mode) | 0o700)
    elif stat.S_ISLNK(mode):
        os.symlink(about["target"], path)
    else:
        with open(path, "xb") as file:
            file.writelines(content)
        os.chmod(path, stat.S_IMODE(mode))
        os.utime(path, ns=(about["modified"], about["modified"]))
