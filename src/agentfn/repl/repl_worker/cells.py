"""Running one cell, and describing how it ended."""

import ast
import builtins
import fcntl
import gc
import io
import itertools
import json
import linecache
import os
import re
import resource
import signal
import stat
import sys
import traceback
from collections.abc import Coroutine
from contextlib import suppress
from types import CodeType
from typing import TYPE_CHECKING, Any

from .awaiting import HELPERS, with_host_calls_awaitable
from .figures import Figures
from .host import Host, Stopped

if TYPE_CHECKING:
    import asyncio

MAX_TEXT = 2**20
CUT, KEPT_AT_EACH_END = " [...] ", MAX_TEXT // 4

_CO_COROUTINE = 0x80  # inspect has it, but is slow to import
_NOT_THE_USERS = (os.path.dirname(__file__) + os.sep, os.path.dirname(os.__file__) + os.sep, "<frozen ")
_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_STOPPED = "__Stopped__"
_PYTHONS_OWN = {"__annotations__", "__builtins__", "__doc__", "__warningregistry__"}
_IN_PLACE_OF = {
    "time": "take time.perf_counter() before and after the code",
    "timeit": "write timeit.timeit(lambda: ..., number=100)",
    "pip": "write subprocess.run([sys.executable, '-m', 'pip', ...])",
    "cd": "write os.chdir(...)",
    "env": "use os.environ",
    "run": "write runpy.run_path(...)",
    "matplotlib": "leave the line out, because open figures come back by themselves",
    "bash": "write subprocess.run(..., shell=True)",
}
"""What to write in place of IPython's magics, which cells do not have."""


class _StoppedNow(Stopped, KeyboardInterrupt):
    """For the main thread. asyncio lets only a KeyboardInterrupt out of its loop."""


class CellRunner:
    def __init__(self, host: Host, namespace: dict[str, Any]) -> None:
        self._host = host
        self.namespace = namespace
        self._built_in, self._first_path = namespace.copy(), sys.path.copy()
        self._first_directory = _directory()
        # Cells' code calls these, restored functions too. In builtins, they are not among the variables.
        vars(builtins).update(HELPERS, **{_STOPPED: Stopped})
        self._figures = Figures()
        self.count = 0
        self._loop: asyncio.AbstractEventLoop | None = None
        # Between cells the soft limit is lifted, so that one which has used it all can be reported, and
        # the next can free it. Both pairs are made now, because by then not even a tuple may fit.
        self._memory_in_cell = resource.getrlimit(resource.RLIMIT_DATA)
        self._memory_between = (self._memory_in_cell[1], self._memory_in_cell[1])

    def variables(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in self.namespace.copy().items()
            if type(name) is str and self._built_in.get(name, self) is not value and name not in _PYTHONS_OWN
        }

    def has_named(self, name: str, after: int) -> bool:
        """Whether the name is in any cell after the one with this number."""
        cells = (linecache.getlines(f"<cell {number + 1}>") for number in range(after, self.count))
        return any(re.search(rf"\b{re.escape(name)}\b", "".join(lines)) for lines in cells)

    def surroundings(self) -> dict[str, Any]:
        """What cells have changed beside their variables, as far as those may need it to load."""
        directory = None if (now := _directory()) == self._first_directory else now
        added = [(place, str(entry)) for place, entry in enumerate(sys.path) if entry not in self._first_path]
        return {"cells": self.count, "directory": directory, "path": added}

    def restore_surroundings(self, saved: dict[str, Any]) -> None:
        self.count = saved["cells"]
        for place, entry in saved["path"]:
            sys.path.insert(place, entry)
        if saved["directory"]:
            os.chdir(saved["directory"])

    def run(self, source: str, given: str | None = None) -> dict[str, Any]:
        """With JSON that is `given`, `source` is a name for it. The value is then the name that was free."""
        self.count += given is None
        filename = f"<cell {self.count}>"
        finished: dict[str, Any] = {"type": "Finished"}
        signal.signal(signal.SIGINT, self._interrupt)  # an earlier cell may have replaced it
        try:
            try:
                self._host.start_listening()
                source = source.removeprefix("\ufeff")
                value = self._evaluate(source, filename) if given is None else self._set(source, given)
                finished["value"] = None if value is None else _shortened(repr(value))
                self._figures.capture(value)
            finally:
                self._limit_memory(self._memory_between)
                self._host.stop_listening()
        except BaseException as error:
            failure = finished["failure"] = _describe(error, filename)
            if self._host.is_stopped:
                _note_the_stop(failure, error, filename)
            report = failure.get("traceback", failure["error_type"])
            self._exit_if_forked(error.code if isinstance(error, SystemExit) else report)
        self._exit_if_forked(None)
        _flush_output()
        _flush_open_files()
        return finished | {"images": self._figures.take()}

    def _exit_if_forked(self, status: object) -> None:
        """Exit as by sys.exit if this process is a cell's os.fork(), which cannot report to the host."""
        if os.getpid() == self._host.pid:
            return
        try:
            if not isinstance(status, int | None):
                print(status, file=sys.stderr)
            _flush_output()
        finally:
            os._exit((status or 0) % 256 if isinstance(status, int | None) else 1)

    def _limit_memory(self, limit: tuple[int, int]) -> None:
        if self._memory_in_cell != self._memory_between:
            try:  # noqa: SIM105  # `suppress` would need memory
                resource.setrlimit(resource.RLIMIT_DATA, limit)
            except ValueError:  # a cell has set a lower limit of its own
                pass

    def _interrupt(self, *_: object) -> None:
        if self._host.listening:
            self._host.stop_listening()
            raise _StoppedNow if self._host.is_stopped else KeyboardInterrupt

    def _set(self, name: str, given: str) -> str:
        names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        name = next(each for each in names if each not in self.namespace)
        self.namespace[name] = json.loads(given)
        return name

    def _evaluate(self, source: str, filename: str) -> Any:
        def compiled(code: Any, mode: str, flags: int = 0) -> Any:
            return compile(code, filename, mode, flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)

        lines = [f"{line}\n" for line in source.split("\n")]
        linecache.cache[filename] = (len(source), None, lines, filename)
        try:
            tree = compiled(source, "exec", ast.PyCF_ONLY_AST)
        except SyntaxError as error:
            error.msg = _advice_on(linecache.getline(filename, error.lineno or 0)) or error.msg
            raise
        if "await" in source or "asyncio" in source:
            tree = with_host_calls_awaitable(tree)
        if "tools" in self._built_in and "except" in source:
            _let_stops_pass(tree)
        last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        # Both are compiled first, so that a cell with a syntax error does nothing.
        parts = [compiled(tree, "exec"), *([compiled(ast.Expression(last), "eval")] if last else [])]
        self._limit_memory(self._memory_in_cell)
        if any(map(_awaits, parts)):
            return self._await(self._evaluate_in_loop(parts))
        return [eval(part, self.namespace) for part in parts][-1]  # outside a loop, so asyncio.run works

    async def _evaluate_in_loop(self, parts: list[CodeType]) -> Any:
        for part in parts:
            result = eval(part, self.namespace)
            value = await result if _awaits(part) else result
        return value

    def _await(self, cell: Coroutine[Any, Any, Any]) -> Any:
        import asyncio

        # One loop for all cells, since connections and tasks belong to the loop that made them.
        loop = self._loop = self._loop or asyncio.new_event_loop()
        task = loop.create_task(cell)
        try:
            return loop.run_until_complete(task)
        except BaseException as error:
            if task.cancel():  # the cell was interrupted in an await
                try:
                    loop.run_until_complete(task)
                except asyncio.CancelledError as cancelled:
                    error.__traceback__ = cancelled.__traceback__
            raise


def _directory() -> str | None:
    with suppress(OSError):  # it has been deleted
        return os.getcwd()
    return None


def _let_stops_pass(tree: ast.Module) -> None:
    """Keep a handler that catches everything from going on with a cell that the host has stopped."""
    for node in ast.walk(tree):
        caught = [ast.dump(each.type or ast.Name("BaseException")) for each in getattr(node, "handlers", ())]
        if isinstance(node, ast.Try) and re.search("BaseException|KeyboardInterrupt", "".join(caught)):
            passing = ast.ExceptHandler(ast.Name(_STOPPED, ast.Load()), None, [ast.Raise(None, None)])
            node.handlers.insert(0, ast.fix_missing_locations(ast.copy_location(passing, node.handlers[0])))


def _awaits(code: CodeType) -> bool:
    return bool(code.co_flags & _CO_COROUTINE)


def _flush_output() -> None:
    for descriptor, name in enumerate(("stdout", "stderr"), 1):
        try:
            getattr(sys, name).flush()
        except Exception:  # the cell closed it
            with suppress(OSError):
                setattr(sys, name, os.fdopen(descriptor, "w", 1, "utf-8", "backslashreplace", closefd=False))


def _flush_open_files() -> None:
    """Flush the files that cells leave open, because an interpreter ends by being killed."""
    with suppress(OSError, MemoryError):
        # Looking through all objects is slow, so it is done only if there is something to find.
        if written := set(filter(_is_written_file, map(int, os.listdir("/dev/fd")))):
            for file in (each for each in gc.get_objects() if type(each) in _BUFFERED):
                with suppress(Exception):  # it is closed, or wraps something of the cell's own
                    if file.fileno() in written:
                        file.flush()


def _is_written_file(descriptor: int) -> bool:
    """Only a regular file counts, since flushing a pipe or a socket could wait for ever."""
    with suppress(OSError):
        is_written = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        return is_written and stat.S_ISREG(os.fstat(descriptor).st_mode)
    return False


def _advice_on(line: str) -> str | None:
    """For a line that does not compile: what to write, if it is a `!command` or a `%magic`."""
    target, _, value = line.partition("=")
    text = (value if target.strip().isidentifier() else line).strip()
    if text.startswith("!") and not text.startswith("!="):
        run = f"subprocess.run({text.lstrip('!').strip()!r}, shell=True)"
        return f"!command is IPython's syntax, and a cell is plain Python: import subprocess, and write {run}"
    name = text.lstrip("%").partition(" ")[0]
    if text.startswith("%") and name.isidentifier():
        way = _IN_PLACE_OF.get(name, "write Python that does the same")
        return f"%{name} is IPython's syntax, and a cell is plain Python: {way}"
    return None


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_TEXT else text[:KEPT_AT_EACH_END] + CUT + text[-KEPT_AT_EACH_END:]


def _describe(error: BaseException, filename: str) -> dict[str, Any]:
    failure: dict[str, Any] = {"error_type": type(error).__name__, "message": ""}
    with suppress(BaseException):  # the cell made the exception, so any part may be unfit to report
        failure["message"] = _shortened(str(error))
    with suppress(BaseException):
        report = _users_part(error)
        lines = [frame.lineno for frame in report.stack if frame.filename == filename]
        if isinstance(error, SyntaxError) and error.filename == filename:
            lines.append(error.lineno)
        failure["line"] = next((n for n in reversed(lines) if type(n) is int and 0 < n < 2**31), None)
        failure["traceback"] = _shortened("".join(report.format()).rstrip())
    return failure


def _note_the_stop(failure: dict[str, Any], error: BaseException, filename: str) -> None:
    """Give the line at which the cell was stopped. If its cleanup then failed, say where."""
    chain = [error]
    while (earlier := chain[-1].__context__) is not None and len(chain) < 100:
        chain.append(earlier)
    first = next((each for each in reversed(chain) if isinstance(each, Stopped | BaseExceptionGroup)), None)
    if first is None:
        failure["message"] = f"It had ignored the stop, and that line has raised {failure['error_type']}."
        return
    last, failure["line"] = failure.get("line"), _describe(first, filename).get("line") or failure.get("line")
    why = "a stopped cell can call no tool" if isinstance(error, Stopped) else failure["error_type"]
    failure["message"] = (
        "" if last == failure["line"] else f"Its cleanup was cut short in line {last}: {why}."
    )


def _users_part(error: BaseException) -> traceback.TracebackException:
    report = traceback.TracebackException.from_exception(error)
    parts = [report]
    for part in parts:  # grows while it is walked
        part.stack[:] = [
            frame
            for frame in part.stack
            if not frame.filename.startswith(_NOT_THE_USERS) and "-packages/" not in frame.filename
        ]
        parts += filter(None, (part.__cause__, part.__context__, *(part.exceptions or ())))
    return report
