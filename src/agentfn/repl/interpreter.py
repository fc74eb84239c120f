"""One set of variables: a queue of cells, and a process that is replaced when it is lost."""

import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from agentfn.repl.cell import Cell, Output
from agentfn.repl.launching import Launcher
from agentfn.repl.process import Process
from agentfn.repl.protocol import Failure, Finished, Message, Started
from agentfn.repl.state.copies import Copies, Snapshot
from agentfn.repl.state.keeper import Keeper
from agentfn.repl.state.notices import AFTER_A_STOP, Standing
from agentfn.repl.state.transfer import TransferFailed, give_state
from agentfn.repl.state.visit import Save, Visit
from agentfn.storage.states import Claim, DamagedState

INTERRUPT_GRACE = 2.0
"""Seconds that an interrupted cell gets before its process group is killed."""
_RESTORED = "The next cell gets the variables as they were last saved, before this one."


@dataclass(eq=False)
class Interpreter:
    """Safe from any thread. Only `copy` waits for the child.

    Whatever blocks, such as loading or saving a state, is a *chore*. It has a thread, and cells wait for it.
    """

    _launcher: Launcher
    _key: Hashable
    _after_cell: Callable[[], None]
    """Called, with no lock held, once the child has ended a cell or a chore, or has itself ended."""
    _keeper: Keeper
    _has_lost: bool = False

    def __post_init__(self) -> None:
        self.last_used = time.monotonic()
        self._has_chore = False
        self._lock = threading.RLock()  # the garbage collector may call close() at any point
        self._process: Process | None = None
        self._standing = Standing()
        self._running: Cell | None = None
        self._queue: deque[Cell] = deque()
        self._killer: threading.Timer | None = None
        self._between_cells: dict[str, Output] = {}
        self._copy: Future[Snapshot | None] | None = None
        """The copy that new conversations start from, until the next cell."""
        self._make_copy: Callable[[], None] | None = None
        self._save: Save | None = None
        self.visit: Visit | None = None
        self._checked_claim: Future[Claim] | None = None
        """A claim tells of the start of its turn, so it says nothing of a process that has started since."""

    @property
    def idle(self) -> bool:
        with self._lock:
            return self._running is None and not (self._queue or self._has_chore)

    @property
    def can_close(self) -> bool:
        """A turn that is under way, such as a fork's, must not lose variables that have not been saved."""
        return self.idle and (self._keeper.saves or self.visit is None or self.visit.is_over)

    @property
    def is_alive(self) -> bool:
        return self._process is not None

    def is_behind_its_reply(self, cell: Cell) -> bool:
        """Whether the cell waits for an earlier one that the same reply has written."""
        with self._lock:
            cells = [each for each in (self._running, *self._queue) if each and each.reply == cell.reply]
            return cell.reply is not None and cell in cells[1:]

    def submit(self, cell: Cell) -> None:
        with self._lock:
            if cell.visit and (self._keeper.limit or cell.code is None):
                cell.claim = cell.visit.claim_for(self._keeper)
            self._queue.append(cell)
            self.visit = cell.visit
            if self._save:
                self._save.begin()
            self._advance()

    def interrupt(self, cell: Cell) -> None:
        """Stop this cell and no other."""
        with self._lock:
            if cell in self._queue:
                self._queue.remove(cell)
            elif cell.save:  # it has just ended
                cell.save.begin()
            elif cell is self._running and not cell.interrupted:
                cell.interrupted = True
                if cell.started is not None:
                    self._signal(signal.SIGINT)
                self._killer = threading.Timer(INTERRUPT_GRACE, self._kill_if_running, (cell,))
                self._killer.daemon = True
                self._killer.start()

    def stop(self, cell: Cell) -> None:
        """End the cell where it is, because one of its calls must wait, and drop its reply's later ones."""
        with self._lock:
            if cell is self._running and self._process:
                self._process.stop_cell()
                for later in [each for each in self._queue if each.reply == cell.reply]:
                    self._queue.remove(later)
                    later.finish(_failed(AFTER_A_STOP))

    def copy(self, limit: int, at_once: bool) -> Snapshot | None:
        """The variables for a new conversation. Unless `at_once`, a cell that is running ends first."""
        copy: Future[Snapshot | None] = Future()

        def make() -> None:
            try:
                copy.set_result(Copies("host", limit).take(process) if (process := self._process) else None)
            except BaseException as error:
                self._copy = None if self._copy is copy else self._copy  # the next conversation tries again
                copy.set_exception(error)

        if at_once:
            make()
            return copy.result()
        with self._lock:
            if self._copy is None and not (self._process is None and self.idle):
                self._copy, self._make_copy = copy, make
                self._advance()
            wanted = self._copy
        return wanted.result() if wanted else None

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
            if cell.abandoned and self._standing.is_new:  # the next cell must still report the new process
                self._standing.unreported += (cell.mark,)
            else:
                self._standing = Standing()
            if cell.is_noted:
                self._keeper.note_cell(cell.mark)
            if self._keeper.saves and cell.visit:
                cell.save = cell.visit.latest_save = self._save = Save(partial(self._start_saving, process))
                self._has_chore = True
            self._finish(cell, message)
            if cell.save and (cell.abandoned or self._queue):
                cell.save.begin()
        self._after_cell()

    def on_exit(self, process: Process, how: str) -> None:
        with self._lock:
            if process is self._process:
                self._lose_process(how)
        self._after_cell()

    def _advance(self, prepared: Cell | None = None) -> None:
        while self._running is None and not self._has_chore and (self._queue or self._make_copy):
            if self._make_copy:
                make, self._make_copy = self._make_copy, None
                return self._do(make)
            if (cell := self._queue[0]) is not prepared and not self._is_ready_for(cell):
                return self._do(partial(self._prepare, cell), cell)
            self._queue.popleft()
            self._copy = None
            if cell.code is None:
                cell.finish(Finished())
            elif self._process is None:
                cell.begin_with(self._take_output())
                cell.finish(_failed("The interpreter ended before the cell could run."))
            else:
                self._run(cell, cell.code, self._process)
        return None

    def _run(self, cell: Cell, code: str, process: Process) -> None:
        cell.standing = replace(self._standing, cells=self._keeper.cells)
        if cell.visit and cell.visit.is_first_cell():
            cell.standing.may_be_newer = True
            cell.standing.may_be_older = bool(cell.claim and not self._keeper.has_had(cell.claim.result()))
        if cell.check and (refusal := cell.check(cell.standing)):
            cell.finish(_failed(refusal))
            return
        self._keeper.is_private |= cell.is_private
        self._running, cell.process = cell, process
        cell.begin_with(self._take_output())
        process.run(code, cell.value)
        cell.wake()  # so that its time-out starts

    def _take_output(self) -> dict[str, Output]:
        output, self._between_cells = self._between_cells, {}
        return output

    def _is_ready_for(self, cell: Cell) -> bool:
        if self._process is None or self._launcher.survey or cell.code is None:
            return False
        claim = cell.claim
        return claim is None or (claim.done() and not claim.exception() and self._is_current(cell))

    def _is_current(self, cell: Cell) -> bool:
        """False if another interpreter has saved the conversation's state since."""
        claim = cell.claim
        return claim is None or claim is self._checked_claim or self._keeper.is_current(claim.result())

    def _do(self, chore: Callable[[], None], cell: Cell | None = None) -> None:
        """A `cell` that the chore prepares for keeps its place in the queue, and can still be interrupted."""

        def work() -> None:
            try:
                chore()
            except Exception as error:
                with self._lock:
                    if cell and cell in self._queue:
                        self._queue.remove(cell)
                        cell.finish(_failed(f"The interpreter could not start the cell: {error}"))
            with self._lock:
                self._has_chore = False
                self._advance(cell)
            self._after_cell()

        self._has_chore = True
        threading.Thread(target=work, name="agentfn repl chore", daemon=True).start()

    def _start_saving(self, process: Process, done: Future[None]) -> None:
        def save() -> None:
            try:
                self._keeper.save(process)
            finally:
                done.set_result(None)

        self._do(save)

    def _prepare(self, cell: Cell) -> None:
        is_current = self._is_current(cell)
        if cell.code is None:
            self._keeper.reset()
            return self._drop_process(has_lost=False)
        if self._launcher.survey:
            self._launcher.survey()
        with self._lock:
            if self._process and not is_current:
                self._drop_process(has_lost=True)
            elif self._process and (reason := self._process.child.outdated(before_cell=True)):
                self._lose_process(reason)
            self._checked_claim = cell.claim
        return None if self._process else self._start(cell)

    def _start(self, cell: Cell) -> None:
        """Start a process from the best state that loads. A process in which one has failed is replaced."""
        standing = Standing(is_new=True, has_lost=self._has_lost)
        for beginning in (*self._keeper.beginnings(), *cell.beginnings):
            try:
                if (snapshot := beginning()) is None:
                    continue
                state = snapshot.state
                if (process := self._new_process(cell, standing)) is not None:
                    failed = give_state(process, state, snapshot.contents(state.pieces))
                    standing.source, standing.left_out = snapshot.source, state.left_out | failed
                    self._keeper.cells = tuple(state.cells)
                return
            except BaseException as error:
                self._drop_process(standing.has_lost)
                if isinstance(error, DamagedState):  # or a later save would count on its pieces
                    self._keeper.remove_saved()
                elif not isinstance(error, TransferFailed):  # the store may be back for the next cell
                    raise
                standing.problem = (
                    standing.problem or f"The variables to start from could not be loaded: {error}."
                )
        self._new_process(cell, standing)

    def _new_process(self, cell: Cell, standing: Standing) -> Process | None:
        with self._lock:
            if cell in self._queue:  # else the interpreter may have been closed
                self._process, self._standing = Process(self, self._launcher, self._key), standing
            return self._process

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

    def _drop_process(self, has_lost: bool) -> None:
        with self._lock:
            self._signal(signal.SIGKILL)
            self._process, self._has_lost = None, has_lost
            self._copy = self._copy if self._make_copy else None

    def _lose_process(self, how: str) -> None:
        self._drop_process(has_lost=True)
        if (cell := self._running) is not None:
            cell.lost_variables = True
            fate = _RESTORED if self._keeper.saves else "All its variables are gone."
            self._finish(cell, _failed(f"The interpreter {how}. {fate}"))
        else:  # there is no cell to fail, so the next one's output says why
            self._between_cells.setdefault("stderr", Output()).write(f"[The interpreter {how}.]\n".encode())

    def _signal(self, number: signal.Signals) -> None:
        if self._process is not None:
            self._process.signal_group(number)


def _failed(message: str) -> Finished:
    return Finished(failure=Failure("InterpreterError", message))
