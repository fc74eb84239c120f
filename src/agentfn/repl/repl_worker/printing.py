"""Keeps what a cell prints to stdout and to stderr in order, although each has a pipe of its own."""

import fcntl
import io
import sys
import termios
import time
from contextlib import suppress
from typing import Any

_FREE_SECONDS, _SHARE = 0.25, 0.02
"""All waiting may take this long, and this share of the process's life. Past that, order may be lost."""
_BEGAN = time.monotonic()


class _Pipe(io.FileIO):
    latest, waited = 1, 0.0

    def write(self, data: Any) -> int:
        if (descriptor := self.fileno()) != _Pipe.latest:
            with suppress(OSError):  # the cell has closed or replaced the other
                _wait_until_read(_Pipe.latest)
            _Pipe.latest = descriptor
        return super().write(data)


def _wait_until_read(descriptor: int) -> None:
    began = time.monotonic()
    deadline = began + min(_FREE_SECONDS + _SHARE * (began - _BEGAN) - _Pipe.waited, _FREE_SECONDS)
    while time.monotonic() < deadline and any(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4))):
        time.sleep(0.0001)
    _Pipe.waited += time.monotonic() - began


def keep_order() -> None:
    for descriptor, name in enumerate(("stdout", "stderr"), 1):
        pipe = _Pipe(descriptor, "w", closefd=False)
        pipe.name = f"<{name}>"
        stream = io.TextIOWrapper(pipe, "utf-8", "backslashreplace", write_through=True)
        stream.mode = "w"  # type: ignore[misc]  # as on Python's own
        vars(sys).update({name: stream, f"__{name}__": stream})
