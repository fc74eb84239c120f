"""Saves and loads states at the host's order. Each goes over a socket of its own, which the host hands over.

So a transfer that breaks off leaves nothing behind on the line that cells use.
"""

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .cells import CellRunner
from .host import Host

if TYPE_CHECKING:
    import socket

    from .state.saving import Saver


class Transfers:
    """It imports at first use, so that an interpreter without a state starts quickly."""

    def __init__(self, descriptor: int, runner: CellRunner, host: Host) -> None:
        self._descriptor, self._runner, self._host = descriptor, runner, host

    def save(self, request: dict[str, Any]) -> None:
        with suppress(Exception), self._line() as line:  # the host notices that the report is missing
            self._saver.save(line, request)

    def load(self, request: dict[str, Any]) -> None:
        with self._line() as line:
            from .state.loading import load

            load(line, request, self._runner, self._host)

    @cached_property
    def _saver(self) -> "Saver":
        from .state.saving import Saver

        return Saver(self._runner)

    def _line(self) -> "socket.socket":
        import socket

        with socket.fromfd(self._descriptor, socket.AF_UNIX, socket.SOCK_STREAM) as handover:
            handover.setblocking(True)  # a cell may have called socket.setdefaulttimeout()
            line = socket.socket(fileno=socket.recv_fds(handover, 1, 1)[1][0])
        line.set_inheritable(False)
        line.setblocking(True)
        return line
