"""Sends the host a state. A value's own pickling code runs in a forked copy, where it may hang or crash."""

import json
import os
import select
import signal
import socket
import threading
import types
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ..cells import CellRunner
from .forking import in_copy
from .pickling import NotInert, take_over_cloudpickle
from .pieces import SENT, Pieces, TooLarge, report_of
from .views import is_part_of_array
from .writing import write_state

_INERT_BYTES = 2**18
_OWN_THREADS = 3

Report = dict[str, Any]


class _Hopeless(NamedTuple):
    reason: str
    identity: int
    cells: int
    """How many had run by then."""


class Saver:
    def __init__(self, runner: CellRunner) -> None:
        self._runner = runner
        self._order: dict[str, int] = {}
        """The variables' names in the order of the last save, each with its value's id."""
        self._hopeless: dict[str, _Hopeless] = {}
        """Values that took long to fail. One is tried again when a cell names it, or it is replaced."""

    def save(self, line: socket.socket, request: dict[str, Any]) -> None:
        known = {bytes.fromhex(name) for name in request["known"]}

        def send(digest: bytes, piece: Any) -> None:
            if digest not in known:
                known.add(digest)
                line.sendall(SENT.pack(digest, len(piece)))
                line.sendall(piece)

        self._take_stock()
        report = self._at_once(request, send)
        while report is None:
            report = self._in_copy(request, send)
        line.sendall(report_of(report))

    def _take_stock(self) -> None:
        """A shared object belongs to the first variable that has it, so the older values go first.

        Otherwise a table's pickle would change whenever a name is given to one of its rows.
        """
        variables = self._runner.variables()
        now = {name: id(value) for name, value in variables.items()}
        older = {name: identity for name, identity in self._order.items() if now.get(name) == identity}
        self._order = dict(sorted((older | now).items(), key=lambda item: _rank(variables[item[0]])))
        self._hopeless = {
            name: noted
            for name, noted in self._hopeless.items()
            if now.get(name) == noted.identity and not self._runner.has_named(name, after=noted.cells)
        }

    def _at_once(self, request: dict[str, Any], send: Callable[[bytes, Any], None]) -> Report | None:
        """A little plain data is saved in less time than a fork takes."""
        if threading.active_count() > _OWN_THREADS:  # another thread could change a value meanwhile
            return None
        held: list[tuple[bytes, bytes]] = []
        pieces = Pieces(min(request["limit"], _INERT_BYTES), lambda name, data: held.append((name, data)))
        try:
            report = self._write(pieces, request["files"], None)
        except (NotInert, TooLarge):
            return None
        for digest, piece in held:
            send(digest, piece)
        return report

    def _in_copy(self, request: dict[str, Any], send: Callable[[bytes, Any], None]) -> Report | None:
        """Gives None if a variable has hung or crashed the copy. That one is hopeless from then on."""
        ours, theirs = os.pipe()
        with open(ours, "rb", 0) as pipe:
            try:
                pid = in_copy(
                    partial(self._write_and_tell, request, send, theirs), 8 * request["limit"] + 2**29
                )
            finally:
                os.close(theirs)
            try:
                heard = self._watch(pipe.fileno(), request["patience"])
            finally:
                with suppress(ProcessLookupError, ChildProcessError):  # a cell may reap children too
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)
        if "report" in heard:
            return heard["report"]  # type: ignore[no-any-return]
        if heard.get("is_sending") or not self._give_up(heard.get("at"), heard["fate"]):
            raise OSError("the process that saves the state has died")
        return None

    def _watch(self, pipe: int, patience: float) -> dict[str, Any]:
        """The latest of all that the copy has told, once it has reported, died or been silent too long."""
        heard: dict[str, Any] = {"fate": "pickling it crashed"}
        unfinished, waiting = b"", select.poll()
        waiting.register(pipe, select.POLLIN)
        while "report" not in heard:
            if not waiting.poll(None if heard.get("is_sending") else patience * 1000):
                return heard | {"fate": "pickling it hung"}
            if not (data := os.read(pipe, 2**16)):
                break
            *lines, unfinished = (unfinished + data).split(b"\n")
            for news in map(json.loads, lines):
                heard |= news
                if "slow_failure" in news:
                    self._give_up(heard["at"], news["slow_failure"])
        return heard

    def _give_up(self, name: str | None, reason: str) -> bool:
        if name not in self._order or name in self._hopeless:
            return False
        self._hopeless[name] = _Hopeless(reason, self._order[name], self._runner.count)
        return True

    def _write_and_tell(self, request: dict[str, Any], send: Callable[[bytes, Any], None], pipe: int) -> None:
        take_over_cloudpickle()
        with open(pipe, "w", 1) as lines:

            def tell(**news: Any) -> None:
                lines.write(f"{json.dumps(news)}\n")

            def send_and_tell(digest: bytes, piece: Any) -> None:
                tell(is_sending=True)
                send(digest, piece)
                tell(is_sending=False)

            pieces = Pieces(request["limit"], send_and_tell)
            tell(report=self._write(pieces, request["files"], tell))

    def _write(self, pieces: Pieces, files: str | None, tell: Callable[..., None] | None) -> Report:
        names = [name for name in self._order if name not in self._hopeless]
        report = write_state(self._runner, names, files, pieces, tell)
        report["left_out"] |= {name: noted.reason for name, noted in self._hopeless.items()}
        return report


def _rank(value: object) -> int:
    kinds = (types.ModuleType, type, types.FunctionType, object)
    if is_part_of_array(value):  # after the whole, to which it then refers
        return len(kinds)
    return next(rank for rank, kind in enumerate(kinds) if issubclass(type(value), kind))
