"""Takes a state from a worker, or gives it one, a piece at a time. Both block."""

import socket
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated

import msgspec

from agentfn.repl.process import Process
from agentfn.repl.repl_worker.state.pieces import CLOSE, LAST, PIECE_BYTES, RECORD, SENT
from agentfn.storage.states import State

PATIENCE_SECONDS = 5.0
"""How long the pickling of a value may give no data before the value is left out."""
LEAST_SECONDS, BYTES_A_SECOND = 60.0, 2 * 2**20
"""A whole transfer has these seconds, and more for its size."""
_MAX_REPORT_BYTES = 16 * 2**20
_LEAST_PIECE_BYTES = 1024
"""What a smaller piece counts as, since each takes a row."""


class TransferFailed(Exception):
    pass


class _Report(msgspec.Struct):
    pieces: list[Annotated[str, msgspec.Meta(max_length=32)]]
    names: list[str]
    left_out: dict[str, str]


class _Line:
    def __init__(self, connection: socket.socket, size: int) -> None:
        self._connection = connection
        self._deadline = time.monotonic() + LEAST_SECONDS + size / BYTES_A_SECOND

    def send(self, data: bytes) -> None:
        self._deadline += len(data) / BYTES_A_SECOND
        with self._in_time():
            self._connection.sendall(data)

    def receive(self, size: int) -> bytes:
        parts = []
        while size:
            with self._in_time():
                if not (part := self._connection.recv(size)):
                    raise ConnectionError
            parts.append(part)
            size -= len(part)
        return b"".join(parts)

    @contextmanager
    def _in_time(self) -> Iterator[None]:
        try:
            if (left := self._deadline - time.monotonic()) <= 0:
                raise TimeoutError
            self._connection.settimeout(left)
            yield
        except TimeoutError:
            raise TransferFailed("the interpreter has taken too long") from None
        except OSError:
            raise TransferFailed("the interpreter has broken the transfer off") from None


def take_state(
    process: Process, limit: int, sizes: dict[str, int], put: Callable[[str, bytes], None]
) -> State:
    """`sizes` has the pieces that the worker need not send. Each new one is added there, and `put`."""
    # A worker names its own pieces. With this letter, a sandbox cannot plant one that a plain state uses.
    prefix = "s" if process.is_sandboxed else "p"
    known = [name[1:] for name in sizes if name.startswith(prefix)]
    request = {"limit": limit, "known": known, "patience": PATIENCE_SECONDS}
    room = 3 * limit + PIECE_BYTES  # some of what is sent belongs to values that then fail
    with process.transfer("save", request) as connection:
        line = _Line(connection, limit)
        while True:
            digest, size = SENT.unpack(line.receive(SENT.size))
            room -= 0 if digest == LAST else max(size, _LEAST_PIECE_BYTES)
            if room < 0 or size > (_MAX_REPORT_BYTES if digest == LAST else PIECE_BYTES):
                raise TransferFailed("the interpreter has sent too much")
            data = line.receive(size)
            if digest == LAST:
                return _checked(data, prefix, sizes, limit, process.is_sandboxed)
            if (name := prefix + digest.hex()) not in sizes:
                sizes[name] = size
                put(name, data)


def _checked(json: bytes, prefix: str, sizes: Mapping[str, int], limit: int, is_sandboxed: bool) -> State:
    try:
        report = msgspec.json.decode(json, type=_Report)
        pieces = [prefix + name for name in report.pieces]
        if sum(sizes[name] for name in pieces) <= limit:
            return State(pieces, report.names, report.left_out, is_sandboxed)
    except (ValueError, KeyError, RecursionError):
        pass
    raise TransferFailed("the interpreter has sent something that is no state")


def give_state(process: Process, state: State, contents: Iterable[bytes]) -> dict[str, str]:
    """Gives the names that could not be loaded, each with the reason."""
    if state.is_sandboxed and not process.is_sandboxed:
        raise TransferFailed("they come from a sandbox, and this interpreter has none")
    with process.transfer("load", {}) as connection:
        line = _Line(connection, 0)
        for data in contents:
            line.send(data)
        line.send(RECORD.pack(CLOSE, 0))
        try:
            size = SENT.unpack(line.receive(SENT.size))[1]
            return msgspec.json.decode(line.receive(min(size, _MAX_REPORT_BYTES)), type=dict[str, str])
        except (ValueError, RecursionError):
            raise TransferFailed("the interpreter has given no proper answer") from None
