"""Sends the host a state. A value's own pickling code runs in a forked copy, where it may hang or crash."""

import json
import linecache
import os
import select
import signal
import socket
import sys
import threading
import time
import types
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from ..cells import CellRunner
from . import private_files
from .forking import in_copy
from .pickling import NotInert, Pickler, Session
from .pieces import SENT, VARIABLE, Pieces, TooLarge, report_of

SURROUNDINGS, SOURCES = "<surroundings>", "<sources>"
"""Entries that are no variables: what must be in place before those are loaded, and their cells' code."""
TOO_LARGE = "too large"

_INERT_BYTES = 2**18
_OWN_THREADS = 3
_SLOW_SECONDS = 1
_CONTAINERS = (list, tuple, dict, set, frozenset)

Report = dict[str, Any]


class Saver:
    def __init__(self, runner: CellRunner) -> None:
        self._runner = runner
        self._hopeless: dict[str, tuple[object, str]] = {}
        """Values that took long to fail, with the reason. They are not tried again until they change."""

    def save(self, line: socket.socket, request: dict[str, Any]) -> None:
        known = {bytes.fromhex(name) for name in request["known"]}

        def send(digest: bytes, piece: Any) -> None:
            if digest not in known:
                known.add(digest)
                line.sendall(SENT.pack(digest, len(piece)))
                line.sendall(piece)

        variables = self._runner.variables()
        self._hopeless = {
            name: noted
            for name, noted in self._hopeless.items()
            if name in variables and noted[0] == _look_of(variables[name])
        }
        report = self._at_once(request, send)
        while report is None:
            report = self._in_copy(request, send)
        line.sendall(report_of(report))

    def _at_once(self, request: dict[str, Any], send: Callable[[bytes, Any], None]) -> Report | None:
        """A little plain data is saved in less time than a fork takes."""
        if threading.active_count() > _OWN_THREADS:  # another thread could change a value meanwhile
            return None
        held: list[tuple[bytes, bytes]] = []
        pieces = Pieces(min(request["limit"], _INERT_BYTES), lambda name, data: held.append((name, data)))
        try:
            report = self._write(pieces, request["files"], only_inert=True, tell=lambda **_: None)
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
        variables = self._runner.variables()
        if name not in variables or name in self._hopeless:
            return False
        self._hopeless[name] = _look_of(variables[name]), reason
        return True

    def _write_and_tell(self, request: dict[str, Any], send: Callable[[bytes, Any], None], pipe: int) -> None:
        with open(pipe, "w", 1) as lines:

            def tell(**news: Any) -> None:
                lines.write(f"{json.dumps(news)}\n")

            def send_and_tell(digest: bytes, piece: Any) -> None:
                tell(is_sending=True)
                send(digest, piece)
                tell(is_sending=False)

            pieces = Pieces(request["limit"], send_and_tell)
            tell(report=self._write(pieces, request["files"], only_inert=False, tell=tell))

    def _write(
        self, pieces: Pieces, files: str | None, only_inert: bool, tell: Callable[..., None]
    ) -> Report:
        session = Session(self._runner.namespace, only_inert, {}, set())
        variables, left_out = (
            self._runner.variables(),
            {name: why for name, (_, why) in self._hopeless.items()},
        )

        def save_variable(name: str, value: object) -> None:
            pieces.begin(VARIABLE, name.encode())
            (pickler := Pickler(name, pieces, session)).save_variable(value)
            pieces.end()
            pickler.offer()

        def save_file(path: str) -> None:
            private_files.save_file(path, pieces)
            pieces.end()

        def entries() -> Iterator[tuple[str, Callable[[], None]]]:
            # Files come first, because a variable may need a module among them. Large ones come last.
            paths = [*private_files.paths_in(files)] if files else []
            modules = [path for path in paths if path.endswith(".py") or os.path.isdir(path)]
            yield from ((path, partial(save_file, path)) for path in modules)
            yield SURROUNDINGS, partial(save_variable, SURROUNDINGS, self._runner.surroundings())
            for name in sorted(variables.keys() - left_out.keys(), key=lambda n: _rank(n, variables[n])):
                yield name, partial(save_variable, name, variables[name])
            sources = {
                name: linecache.cache.get(name) for name in sorted(session.filenames) if name[0] == "<"
            }
            yield SOURCES, partial(save_variable, SOURCES, sources)
            yield from ((path, partial(save_file, path)) for path in sorted({*paths} - {*modules}))

        for name, save in entries():
            began = time.monotonic()
            tell(at=name)
            try:
                save()
            except BaseException as error:
                if only_inert:
                    raise NotInert from None
                left_out[name] = _reason(error, variables.get(name))
                if time.monotonic() - began > _SLOW_SECONDS:
                    tell(slow_failure=left_out[name])
        pieces.flush()
        names = [name for name in variables if name not in left_out]
        return {"pieces": pieces.names, "names": names, "left_out": left_out}


def _rank(name: str, value: Any) -> tuple[int, int, str]:
    """Shared objects belong to the first variable that has them, so a row must come after its table.

    Otherwise the table's pickle would change whenever the name is given to another row.
    """
    if issubclass(type(value), types.ModuleType | type | types.FunctionType):
        return 0, 0, name
    return (2, -len(value), name) if type(value) in _CONTAINERS else (1, 0, name)


def _look_of(value: object) -> object:
    return id(value), id(type(value)), type(value) in _CONTAINERS and sys.getsizeof(value)


def _reason(error: BaseException, value: object) -> str:
    """Never the error's message, which may quote a value."""
    if isinstance(error, TooLarge | MemoryError):
        return TOO_LARGE
    return "it cannot be read" if value is None else f"this {type(value).__name__} cannot be pickled"
