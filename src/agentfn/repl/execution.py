"""Supervises a cell on the caller's event loop: its events, its calls to the host and its time-outs."""

import asyncio
import os
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import msgspec

from agentfn.errors import ToolError
from agentfn.events.notices import INPUT_END, INPUT_REQUEST
from agentfn.loop.call_context import TurnCallContext
from agentfn.loop.detours import waits
from agentfn.loop.detours.pausing import Waiting
from agentfn.messages.jsontext import decode, to_data, to_json
from agentfn.repl.cell import Cell, Printed
from agentfn.repl.cell_tools import CellTools
from agentfn.repl.interpreter import Interpreter
from agentfn.repl.packs import Runtime
from agentfn.repl.protocol import Failure, Finished, InputRequest, PrimitiveCall, Started, ToolCall
from agentfn.repl.state.copies import Beginning, Copies, Snapshot
from agentfn.repl.state.transfer import TransferFailed
from agentfn.repl.stopping import CallLog
from agentfn.tools.context import ToolEventEmitter, call_context_of
from agentfn.tools.results import describe, message_of
from agentfn.user_code import cancel_and_wait, in_thread

START_TIMEOUT = 60.0
_HEAD_START = 0.01
"""Seconds in which a result goes to the model before the save begins, since both need the GIL."""
_CUT_OFF = {"error": "RuntimeError", "message": "or was cut off, with an unknown outcome"}

_input_requests: dict[str, Future[str | None]] = {}
_waiting: ContextVar[tuple["Execution", ...]] = ContextVar("waiting_cells", default=())
"""The cells that wait for the current tool or primitive. A cell queued behind one of them would deadlock."""


class Typed(str):
    """An answer to `input()` that the cell's output repeats, as a terminal does. A program's may be a key."""


def submit_input(request_id: str, value: str | None) -> bool:
    """Answer a cell's `input()`, from any thread. It gives False if the cell no longer waits.

    `request_id` is in the data of the `kernel_input_request` event. None makes `input()` raise `EOFError`.
    """
    if not isinstance(value, str | None):
        raise TypeError(f"input() gives a str, not {type(value).__name__}")
    try:
        _input_requests.pop(request_id).set_result(value)
    except (KeyError, InvalidStateError):
        return False
    return True


def waiting_interpreters() -> list[Interpreter]:
    """Those whose running cell waits for the current tool or primitive."""
    return [each._interpreter for each in _waiting.get() if not each._cell.finished]


async def copy_of_caller() -> dict[object, Beginning]:
    """In a primitive: the variables of the cell that has called it, as they are now, under its `Runtime`."""
    caller = _waiting.get()[-1]
    assert caller._cell.process is not None
    copy: Future[Snapshot] = Future()
    try:
        copy.set_result(await in_thread(partial(caller._copies.take, caller._cell.process)))
    except TransferFailed as error:  # the fork starts all the same, and its model is told
        copy.set_exception(error)
    return {caller._runtime: copy.result}


@dataclass(eq=False)
class Execution:
    _cell: Cell
    _interpreter: Interpreter
    _runtime: Runtime
    _tools: CellTools
    _emitter: ToolEventEmitter
    _has_audience: bool
    _timeout: float
    _input_timeout: float
    _copy_limit: int

    def __post_init__(self) -> None:
        self._call_context = call_context_of(self._emitter)
        self._deadline: float | None = None
        self._inputs = 0
        self._asked_at = 0.0
        self._timed_out = ""
        self._fatal: BaseException | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._asking: set[asyncio.Task[None]] = set()
        self.calls = CallLog()
        self.waiting: Waiting | None = None
        """Raised by the call for which the cell was stopped."""

    @cached_property
    def _copies(self) -> Copies:
        return Copies("parent", self._copy_limit)

    async def run(self) -> Finished:
        cell, call, queued = self._cell, self._call_context, None
        try:
            if self._interpreter in waiting_interpreters():
                raise ToolError(
                    "this interpreter is running the cell that has called you, so it cannot run yours."
                )
            if isinstance(call, TurnCallContext) and self._interpreter.is_behind_its_reply(cell):
                (queued := waits.of_call(call, "queue")).begin()
            while True:
                news = await self._next()
                if queued:
                    queued.end()
                match news:
                    case Printed(stream, text) if self._has_audience:
                        await self._emitter.emit(f"kernel_{stream}", {"text": text})
                    case Started():
                        self._deadline = self._call_context.clock() + self._timeout
                    case InputRequest() | PrimitiveCall() as request if not (self._timed_out or self.waiting):
                        # In a task of its own, since a cell's threads may ask several things at once.
                        self._tasks.add(task := asyncio.create_task(self._answer(request)))
                        task.add_done_callback(self._tasks.discard)
                    case Finished() as finished:
                        await self._let_calls_end()
                        return self._explained(finished)
        finally:
            if cell.finished is None:
                cell.abandoned = True
                self._interpreter.interrupt(cell)
            if cell.save:
                asyncio.get_running_loop().call_later(_HEAD_START, cell.save.begin)
            await cancel_and_wait(self._tasks)

    async def _let_calls_end(self) -> None:
        """A stopped cell's other calls go on, since cancelling them would leave their outcome unknown."""
        for task in self._asking if self.waiting else ():
            task.cancel()
        for task in [*self._tasks] if self.waiting and not self._timed_out else ():
            await self._call_context.finishes_within(task, (self._deadline or 0) - self._call_context.clock())
        if self.waiting and self._fatal:
            raise self._fatal

    async def _next(self) -> object:
        cell = self._cell
        while self._fatal is None:
            left = self._time_left()
            if left is not None and left <= 0:
                self._time_out(f"The cell timed out after {self._timeout:g} s.")
            elif cell.news:
                return cell.take()
            else:
                cell.has_news.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(left and max(left, 0.005)):
                        await cell.has_news.wait()
        raise self._fatal

    def _time_left(self) -> float | None:
        """None while the clock does not run: in the queue, in `input()`, and once the cell is ending."""
        cell = self._cell
        if cell.process is None or cell.finished is not None or self._timed_out or self._inputs:
            return None
        if self._deadline is None:
            self._deadline = self._call_context.clock() + START_TIMEOUT
        return self._deadline - self._call_context.clock()

    def _time_out(self, why: str) -> None:
        self._timed_out = self._timed_out or why
        self._interpreter.interrupt(self._cell)
        for task in self._tasks:
            task.cancel()

    def _explained(self, finished: Finished) -> Finished:
        if not self._cell.interrupted:
            return finished
        seen = finished.failure or Failure("", "")
        fate = seen.message if self._cell.lost_variables else "It was interrupted; its variables are kept."
        traceback = seen.traceback.removesuffix("KeyboardInterrupt").rstrip()
        failure = Failure("TimeoutError", f"{self._timed_out} {fate}", seen.line, traceback)
        return Finished(failure=failure, images=finished.images)

    async def _answer(self, request: InputRequest | PrimitiveCall) -> None:
        task, process = asyncio.current_task(), self._cell.process
        assert task and process
        try:
            work = self._ask(request.prompt) if isinstance(request, InputRequest) else self._call(request)
            answer = {"value": to_json(to_data(await work))}
        except (Exception, SystemExit, asyncio.CancelledError, BaseExceptionGroup) as error:
            answer = _CUT_OFF if task.cancelling() else _as_builtin(error)
            if self.waiting and not (answer is _CUT_OFF or isinstance(error, ToolError)):
                answer["message"] = type(error).__name__  # end users see a stopped cell's report
        except (GeneratorExit, KeyboardInterrupt):
            raise
        except Waiting as waiting:
            self.waiting = waiting
            return self._interpreter.stop(self._cell)
        except BaseException as error:  # this ends the turn, as it would from a direct call
            self._fatal = error
            return self._cell.has_news.set()
        if isinstance(request, ToolCall):
            self.calls.add(request, answer, is_unseen=self.waiting is not None)
        if not (answer is _CUT_OFF or self.waiting):
            process.answer(request.id, answer)
        return None

    async def _call(self, call: PrimitiveCall) -> Any:
        args, kwargs = msgspec.convert(decode(call.arguments), tuple[list[Any], dict[str, Any]])
        _waiting.set((*_waiting.get(), self))
        callee = self._tools if isinstance(call, ToolCall) else self._runtime
        return await callee.call(call.name, args, kwargs, self._emitter)

    async def _ask(self, prompt: str) -> str:
        if not self._has_audience:
            raise EOFError("nobody can answer input(), because the cell was run without an event_emitter")
        request_id = os.urandom(16).hex()
        pending = _input_requests[request_id] = Future()
        answer = asyncio.wrap_future(pending)
        if not self._inputs:
            self._asked_at = self._call_context.clock()
        self._inputs += 1
        self._asking.add(task := cast("asyncio.Task[None]", asyncio.current_task()))
        try:
            await self._tell(INPUT_REQUEST, request_id, prompt=prompt)
            if not await self._call_context.finishes_within(answer, self._input_timeout):
                self._time_out(f"input() timed out: nobody answered within {self._input_timeout:g} s.")
            if (line := await answer) is None:
                raise EOFError("there is nobody to answer input()")
            if isinstance(line, Typed):
                await self._emitter.emit("kernel_stdout", {"text": f"{prompt}{line}\n"})
            return str(line)
        finally:
            _input_requests.pop(request_id, None)
            pending.cancel()
            self._asking.discard(task)
            self._inputs -= 1
            if not self._inputs and self._deadline is not None:
                self._deadline += self._call_context.clock() - self._asked_at
                self._cell.has_news.set()  # the clock runs again
            await self._tell(INPUT_END, request_id)

    async def _tell(self, name: str, request_id: str, **texts: str) -> None:
        """In a turn, a `redact` hook might take the id for a secret, and then nobody could answer."""
        if isinstance(call := self._call_context, TurnCallContext):
            clean = call.redactor.data(texts) if call.redactor else texts
            call.send(name, {"request_id": request_id, **clean})
        else:
            await self._emitter.emit(name, {"request_id": request_id, **texts})


def _as_builtin(error: BaseException) -> dict[str, str]:
    """The nearest exception that the worker knows and can make from a message."""
    message = describe(error) if isinstance(error, BaseExceptionGroup) else message_of(error)
    if isinstance(error, KeyError) and error.args:  # str() would quote the key, and so will the worker
        message = str(error.args[0])
    for kind in type(error).__mro__:
        if kind.__module__ == "builtins" and issubclass(kind, Exception) and kind is not Exception:
            with suppress(TypeError):
                kind(message)
                return {"error": kind.__name__, "message": message}
    return {"error": "RuntimeError", "message": message or type(error).__name__}
