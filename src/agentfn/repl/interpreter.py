"""One set of variables: a queue of cells, and a process that is replaced when it is lost."""

import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from agentfn.repl.cell import Cell, Origin
from agentfn.repl.launching import Launcher
from agentfn.repl.output import Output
from agentfn.repl.process import Process
from agentfn.repl.protocol import Failure, Finished, Message, Started

INTERRUPT_GRACE = 2.0
"""Seconds that an interrupted cell gets before its process group is killed."""


@dataclass(eq=False)
class Interpreter:
    """Safe from any thread. No method waits for the child."""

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
                self._lose_and_say(how)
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
                self._lose_process("was reset")
                self._origin = "new"
                cell.finish(Finished())
                continue
            if self._process and (reason := self._process.child.outdated(before_cell=True)):
                self._lose_and_say(reason)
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

    def _lose_and_say(self, how: str) -> None:
        if self._running is None:  # there is no cell to fail, so the next one's output says why
            self._between_cells.setdefault("stderr", Output()).write(f"[The interpreter {how}.]\n".encode())
        self._lose_process(how)

    def _lose_process(self, how: str) -> None:
        self._signal(signal.SIGKILL)
        self._process, self._origin = None, "replacement"
        if (cell := self._running) is not None:
            cell.lost_variables = True
            self._finish(cell, _failed(f"The interpreter {how}. All its variables are gone."))

    def _signal(self, number: signal.Signals) -> None:
        if self._process is not None:
            self._process.signal_group(number)


def _failed(message: str) -> Finished:
    return Finished(failure=Failure("InterpreterError", message))
