"""A state that an interpreter can start from, and the copies for forks and new conversations."""

import logging
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from agentfn.repl.process import Process
from agentfn.repl.state.transfer import TransferFailed, take_state
from agentfn.storage.databases.sqlite import SPARE_BYTES
from agentfn.storage.states import State

log = logging.getLogger("agentfn")

Source = Literal["saved", "parent", "host"]


class Snapshot(NamedTuple):
    source: Source
    state: State
    contents: Callable[[list[str]], Iterator[bytes]]
    """Gives the pieces with these names."""


Beginning = Callable[[], Snapshot | None]
"""Gives what an interpreter may start from. It blocks, and raises `TransferFailed` if a copy has failed."""


class Copies:
    """Copies of one interpreter's state, which share their pieces in a file without a name."""

    def __init__(self, source: Source, limit: int) -> None:
        self._source, self._limit = source, limit
        self._sizes: dict[str, int] = {}
        self._places: dict[str, int] = {}
        self._file: int | None = None
        self._end, self._lock = 0, threading.Lock()

    def take(self, process: Process) -> Snapshot:
        with self._lock:
            try:
                state = take_state(process, self._limit, self._sizes, self._put)
            except (TransferFailed, OSError) as error:
                log.warning("a REPL's variables could not be copied: %s", error)
                self._sizes = {name: self._sizes[name] for name in self._places}
                raise TransferFailed("no copy of them could be made") from None
        return Snapshot(self._source, state, self._contents)

    def _put(self, name: str, data: bytes) -> None:
        if shutil.disk_usage(tempfile.gettempdir()).free < SPARE_BYTES:  # a store may be on the same disk
            raise OSError("the temporary directory is nearly full")
        if self._file is None:
            with tempfile.TemporaryFile() as file:
                self._file = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._file)
        if os.pwrite(self._file, data, self._end) < len(data):
            raise OSError("the temporary file cannot grow")
        self._places[name] = self._end
        self._end += len(data)

    def _contents(self, pieces: list[str]) -> Iterator[bytes]:
        for name in pieces:
            assert self._file is not None
            yield os.pread(self._file, self._sizes[name], self._places[name])
