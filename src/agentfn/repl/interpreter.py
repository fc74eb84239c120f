"""A REPL's interpreters, and which of them a cell runs in."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from agentfn.repl.cell import Cell, Origin, Output
from agentfn.repl.launching import Launcher
from agentfn.repl.process import Process
from agentfn.repl.protocol import Failure, Finished, Message, Started
from agentfn.tools.call_context import Scope
from agentfn.tools.result_files import remove_results

INTERRUPT_GRACE = 2.0
"""Seconds that an interrupted cell gets before its process group is killed."""


@dataclass(eq=False)
class Interpreter:
    """One set of variables: a queue of cells, and a process that is replaced when it is lost.

    Safe from any thread. No method waits for the child.
    """

    _launcher: Launcher
    _key: Hashable
    _after_cell: Callable[[], None]
    """Called, with no lock held, once the child has ended a cell or has itself ended."""
    _origin: Origin

    def __post_init__(self) -> None:
        self.last_used = time.monotonic()
        self._is_surveying = False
        self._lock = threading.RLock()  # the garbage collector may call close() at any point
        self._process: Process | None = None
        self._running: Cell | None = None
        self._queue: deque[Cell] = deque()
        self._killer: threading.Timer | None = None
        self._between_cells: dict[str, Output] = {}

    @property
    def idle(self) -> bool:
        with self._lock:
            return self._running is None and not self._queue

    def submit(self, cell: Cell) -> None:
        with self._lock:
            self._queue.append(cell)
            self._advance()

    def interrupt(self, cell: Cell) -> None:
        """Stop this cell and no other."""
        with self._lock:
            if cell in self._queue:
                self._queue.remove(cell)
            elif cell is self._running and not cell.interrupted:
                cell.interrupted = True
                if cell.started is not None:
                    self._signal(signal.SIGINT)
                self._killer = threading.Timer(INTERRUPT_GRACE, self._kill_if_running, (cell,))
                self._killer.daemon = True
                self._killer.start()

    def close(self) -> Process | None:
        """Fail the cells and kill the process. Gives the process, so that the caller can wait for it."""
        with self._lock:
            process = self._process
            while self._queue:
                self._queue.popleft().finish(_failed("The REPL was closed before the cell could run."))
            self._lose_process("was closed")
            return process

    def on_output(self, process: Process, stream: str, data: bytes) -> None:
        with self._lock:
            if process is not self._process:
                return
            if self._running is not None:
                self._running.write(stream, data)
            else:
                self._between_cells.setdefault(stream, Output()).write(data)

    def on_message(self, process: Process, message: Message) -> None:
        with self._lock:
            cell = self._running
            if process is not self._process or cell is None:
                return
            if isinstance(message, Started):
                cell.started = time.perf_counter()
                if cell.interrupted:
                    self._signal(signal.SIGINT)
            if not isinstance(message, Finished):
                cell.tell(message)
                return
            if not cell.abandoned:  # else the next cell must still report the new interpreter
                self._origin = "used"
            self._finish(cell, message)
        self._after_cell()

    def on_exit(self, process: Process, how: str) -> None:
        with self._lock:
            if process is self._process:
                self._lose_process(how)
        self._after_cell()

    def _advance(self, surveyed: Cell | None = None) -> None:
        while self._running is None and self._queue and not self._is_surveying:
            survey, cell = self._launcher.survey, self._queue[0]
            if survey and cell.code is not None and cell is not surveyed:
                name, args = "agentfn repl survey", (survey, cell)
                threading.Thread(target=self._survey_for, args=args, name=name, daemon=True).start()
                self._is_surveying = True
                return
            self._queue.popleft()
            if cell.code is None:
                self._signal(signal.SIGKILL)
                self._process, self._origin = None, "new"
                cell.finish(Finished())
                continue
            if self._process and (reason := self._process.child.outdated(before_cell=True)):
                self._lose_process(reason)
            try:
                self._process = self._process or Process(self, self._launcher, self._key)
            except OSError as error:
                cell.finish(_failed(f"The interpreter could not start: {error}"))
                continue
            self._running, cell.process, cell.origin = cell, self._process, self._origin
            cell.begin_with(self._between_cells)
            self._between_cells = {}
            self._process.run(cell.code)
            cell.wake()  # so that its time-out starts

    def _survey_for(self, survey: Callable[[], None], cell: Cell) -> None:
        """The cell keeps its place in the queue meanwhile, where it can still be interrupted."""
        try:
            survey()
        except Exception as error:
            with self._lock:
                if cell in self._queue:
                    self._queue.remove(cell)
                    cell.finish(_failed(f"The cell could not start: {error}"))
        with self._lock:
            self._is_surveying = False
            self._advance(cell)
        self._after_cell()

    def _finish(self, cell: Cell, finished: Finished) -> None:
        if self._killer is not None:
            self._killer.cancel()
        self._running = self._killer = None
        self.last_used = time.monotonic()
        cell.finish(finished)
        self._advance()

    def _kill_if_running(self, cell: Cell) -> None:
        with self._lock:
            if cell is self._running:
                self._lose_process("did not respond to the interrupt and was killed")

    def _lose_process(self, how: str) -> None:
        self._signal(signal.SIGKILL)
        self._process, self._origin = None, "replacement"
        if (cell := self._running) is not None:
            cell.lost_variables = True
            self._finish(cell, _failed(f"The interpreter {how}. All its variables are gone."))
        else:  # there is no cell to fail, so the next one's output says why
            self._between_cells.setdefault("stderr", Output()).write(f"[The interpreter {how}.]\n".encode())

    def _signal(self, number: signal.Signals) -> None:
        if self._process is not None:
            self._process.signal_group(number)


class Pool:
    """The shared interpreter, and one for each scope."""

    def __init__(self, launcher: Launcher, limit: int) -> None:
        self.launcher = launcher
        self._limit = limit
        self._pid, self._lock = os.getpid(), threading.RLock()
        self._empty()

    def _own_lock(self) -> "threading.RLock":
        """After os.fork(), start with an empty pool, because the interpreters belong to the parent."""
        if self._pid != os.getpid():
            self._pid, self._lock = os.getpid(), threading.RLock()
            self._empty()
        return self._lock

    def _empty(self) -> None:
        self._shared = Interpreter(self.launcher, None, self._after_cell, "new")
        self._scoped: dict[Hashable, Interpreter] = {}
        self._evicted: set[Hashable] = set()

    def submit(self, cell: Cell, scope: Scope | None) -> Interpreter:
        with self._own_lock():
            if scope is not None and scope.key not in self._scoped:
                origin: Origin = "replacement" if scope.key in self._evicted else "new"
                self._scoped[scope.key] = Interpreter(self.launcher, scope.key, self._after_cell, origin)
            interpreter = self._shared if scope is None else self._scoped[scope.key]
            interpreter.submit(cell)
            self._evict(len(self._scoped) - self._limit, sparing=interpreter)
        if scope is not None:
            (scope.when_gone if scope.on_run_end is None else scope.on_run_end.add)(self._end)
            scope.when_gone(remove_results)  # a sandbox has their directory from its start
        return interpreter

    def close(self, wait: bool) -> None:
        with self._own_lock():
            interpreters = [self._shared, *self._scoped.values()]
            self._empty()
            killed = [interpreter.close() for interpreter in interpreters]
            self.launcher.close()
        for process in killed:
            if wait and process is not None:
                process.wait()

    def _end(self, key: Hashable) -> None:
        with self._own_lock():
            self._evicted.discard(key)
            if interpreter := self._scoped.pop(key, None):
                interpreter.close()

    def _after_cell(self) -> None:
        """Evict, counting only idle interpreters. Else in a burst each would be closed as its cell ends."""
        with self._lock:
            self._evict(sum(interpreter.idle for interpreter in self._scoped.values()) - self._limit)

    def _evict(self, excess: int, sparing: Interpreter | None = None) -> None:
        """Close the longest idle interpreters. Busy ones may exceed the limit, or forks could deadlock."""
        if excess <= 0:
            return
        idle = [key for key, other in self._scoped.items() if other.idle and other is not sparing]
        for key in sorted(idle, key=lambda key: self._scoped[key].last_used)[:excess]:
            self._end(key)
            self._evicted.add(key)


def _failed(message: str) -> Finished:
    return Finished(failure=Failure("InterpreterError", message))
