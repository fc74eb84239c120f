"""What has been read from directories or small files, kept until they change."""

import os
import time
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")

_SETTLED_NS = 2 * 10**9
"""A path's time may not move for a change that follows another at once, so a newer reading is not kept."""


class Listings(Generic[T]):
    def __init__(self, read: Callable[[str], T]) -> None:
        self._read = read
        self._known: dict[str, tuple[int, T]] = {}

    def of(self, path: str) -> T:
        """Raises OSError. A link's own time is what counts, so `path` should be a real one."""
        changed_at, known = os.lstat(path).st_ctime_ns, self._known.get(path)
        if known and known[0] == changed_at:
            return known[1]
        is_settled = changed_at < time.time_ns() - _SETTLED_NS
        listing = self._read(path)
        if is_settled:
            self._known[path] = changed_at, listing
        return listing

    def keep_only(self, paths: Iterable[str]) -> None:
        known = self._known
        self._known = {path: known[path] for path in paths if path in known}
