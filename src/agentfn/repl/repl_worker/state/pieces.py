"""A state is one stream of records, cut into pieces that stay the same while their values do.

Each variable and each file is an *entry*: an opening record, its content, and an `END` record.
"""

import hashlib
import json
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import Any

PIECE_BYTES = 2**19
SMALL_BYTES = 2**13
"""Entries below this size share pieces."""

RECORD = struct.Struct(">cQ")
"""A record's kind, and the length of what follows."""
VARIABLE, FILE, DATA, BUFFER, END = b"V", b"F", b"D", b"B", b"E"
CLOSE = b"C"
"""The record with which the host ends a state that it gives. It is not stored."""

SENT = struct.Struct(">16sI")
"""On the way to the host: a piece's digest and its length, after which the piece follows."""
LAST = bytes(16)
"""In place of a digest, before the report that ends a transfer."""


class TooLarge(BaseException):
    """It is no `Exception`, so that it passes through a value's own pickling code."""


class Pieces:
    """Writes entries. An entry that is not ended leaves no trace in `names`.

    Args:
        send: Gets every piece with its digest.
    """

    def __init__(self, limit: int, send: Callable[[bytes, Any], None]) -> None:
        self.names: list[str] = []
        self._room, self._send = limit, send
        self._small = bytearray()

    def begin(self, kind: bytes, about: bytes) -> None:
        self._about, self._size = about, 0
        self._own: list[str] = []
        self._uncut = bytearray()
        self.add(kind, about)

    def check_room(self, size: int) -> None:
        if self._size + size > self._room:
            raise TooLarge

    def add(self, kind: bytes, data: Any) -> None:
        view = data.raw() if hasattr(data, "raw") else memoryview(data)
        self.check_room(RECORD.size + len(view))
        self._size += RECORD.size + len(view)
        self._latest = RECORD.size + len(view)
        self._uncut += RECORD.pack(kind, len(view))
        if len(view) > PIECE_BYTES:  # cut from its own start, so that a change before it moves none of it
            self._own += map(self._sent, (self._uncut, *_cut(view)))
            self._uncut = bytearray()
            return
        self._uncut += view
        if len(self._uncut) >= PIECE_BYTES:
            self._own.append(self._sent(self._uncut[:PIECE_BYTES]))
            del self._uncut[:PIECE_BYTES]

    def end(self) -> None:
        # A pickle ends with small things, such as a table's column names, which may differ after a restore.
        last = max(len(self._uncut) - self._latest, 0)
        self.add(END, b"")
        self._room -= self._size
        if self._size >= SMALL_BYTES:
            self.flush()
            self.names += [
                *self._own,
                *map(self._sent, filter(None, (self._uncut[:last], self._uncut[last:]))),
            ]
            return
        self._small += self._uncut
        # The cut depends on the entry and not on its place, so that a new entry changes only one piece.
        if zlib.crc32(self._about) % 32 == 0 or len(self._small) > PIECE_BYTES - SMALL_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._small:
            self.names.append(self._sent(self._small))
            self._small = bytearray()

    def _sent(self, piece: Any) -> str:
        digest = hashlib.sha256(piece).digest()[:16]
        self._send(digest, piece)
        return digest.hex()


def _cut(data: Any) -> Iterator[Any]:
    return (data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES))


def report_of(data: object) -> bytes:
    return SENT.pack(LAST, len(text := json.dumps(data).encode())) + text
