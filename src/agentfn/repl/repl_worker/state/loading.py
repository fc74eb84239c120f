"""Fills a new interpreter from a state. An entry that cannot be loaded costs only its own name."""

import io
import json
import linecache
import mmap
import os
import socket
import threading
from collections import deque
from collections.abc import Iterator
from itertools import repeat, takewhile
from queue import SimpleQueue
from typing import Any

from ..cells import CellRunner
from ..host import Host
from .pickling import Unpickler
from .pieces import BUFFER, CLOSE, END, FILE, PIECE_BYTES, RECORD, report_of
from .private_files import restore_file
from .reducing import Unloadable, finish_loading
from .writing import SOURCES, SURROUNDINGS

Record = tuple[bytes, Any]


class _Pickle(io.RawIOBase):
    """A variable's records as a file, so that they are not copied. A buffer comes before its use."""

    def __init__(self, content: Iterator[Record]) -> None:
        self._content, self._unread = content, memoryview(b"")
        self.buffers: deque[Any] = deque()

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        while not self._unread and (record := next(self._content, None)):
            if record[0] == BUFFER:
                self.buffers.append(record[1])
            else:
                self._unread = memoryview(record[1])
        count = min(len(target), len(self._unread))
        target[:count], self._unread = self._unread[:count], self._unread[count:] or memoryview(b"")
        return count


def load(line: socket.socket, request: dict[str, Any], runner: CellRunner, host: Host) -> None:
    left_out: dict[str, str] = {}
    loaded: dict[str, Unpickler] = {}

    def load_variable(name: str, content: Iterator[Record]) -> None:
        with io.BufferedReader(pickled := _Pickle(content)) as data:
            buffers = (pickled.buffers.popleft() for _ in repeat(None))
            unpickler = Unpickler(data, buffers, runner.namespace, host, loaded)
            value, loaded[name] = unpickler.load(), unpickler
        if name == SURROUNDINGS:
            runner.restore_surroundings(value)
        elif name == SOURCES:
            linecache.cache.update((filename, lines) for filename, lines in value.items() if lines)
        else:
            runner.namespace[name] = value

    for kind, about in (records := _records_from(line)):
        content = takewhile(lambda record: record[0] != END, records)
        file = json.loads(bytes(about)) if kind == FILE else None
        name = file["path"] if file else bytes(about).decode()
        try:
            if file:
                restore_file(file, (data for _, data in content), request["files"])
            else:
                load_variable(name, content)
        except BaseException as error:
            left_out[name] = (
                str(error) if type(error) is Unloadable else f"loading it raised {type(error).__name__}"
            )
        for _ in content:
            pass
    loaded.clear()  # the unpicklers refer to each other, and would keep deleted variables alive
    finish_loading()
    line.sendall(report_of(left_out))


def _records_from(line: socket.socket) -> Iterator[Record]:
    """A thread receives them, so that the data arrives while its modules are being imported."""
    arrived: SimpleQueue[Record | None] = SimpleQueue()

    def filled(size: int) -> Any:
        # Unlike a bytearray, a mapping is not zeroed first, which would hold the GIL.
        data = mmap.mmap(-1, size, mmap.MAP_PRIVATE) if size > PIECE_BYTES else bytearray(size)
        view = memoryview(data)
        while view:
            if not (count := line.recv_into(view, 0, socket.MSG_WAITALL)):
                raise EOFError
            view = view[count:]
        return data

    def receive() -> None:
        try:
            while (header := RECORD.unpack(filled(RECORD.size)))[0] != CLOSE:
                arrived.put((header[0], filled(header[1])))
        except BaseException:
            os._exit(1)  # the host then starts an interpreter without this state
        arrived.put(None)

    (receiver := threading.Thread(target=receive, daemon=True)).start()
    yield from iter(arrived.get, None)
    receiver.join()
