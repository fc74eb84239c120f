"""Which interpreter a cell runs in."""

import os
import threading
from collections.abc import Hashable

from agentfn.repl.cell import Cell, Origin
from agentfn.repl.interpreter import Interpreter
from agentfn.repl.launching import Launcher
from agentfn.tools.call_context import Scope
from agentfn.tools.result_files import remove_results


class Pool:
    """The shared interpreter, and one for each scope."""

    def __init__(self, launcher: Launcher, limit: int) -> None:
        self.launcher = launcher
        self._limit = limit
        self._begin()

    def _begin(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._empty()

    def _empty(self) -> None:
        self._shared = Interpreter(self.launcher, None, self._after_cell, "new")
        self._scoped: dict[Hashable, Interpreter] = {}
        self._evicted: set[Hashable] = set()

    def submit(self, cell: Cell, scope: Scope | None) -> Interpreter:
        self._disown_after_fork()
        with self._lock:
            interpreter = self._shared if scope is None else self._of(scope.key)
            interpreter.submit(cell)
            self._evict(len(self._scoped) - self._limit, sparing=interpreter)
        if scope is not None:
            (scope.when_gone if scope.on_run_end is None else scope.on_run_end.add)(self._end)
            scope.when_gone(remove_results)  # a sandbox has their directory from its start
        return interpreter

    def close(self, wait: bool) -> None:
        self._disown_after_fork()
        with self._lock:
            interpreters = [self._shared, *self._scoped.values()]
            self._empty()
            killed = [interpreter.close() for interpreter in interpreters]
            self.launcher.close()
        for process in killed:
            if wait and process is not None:
                process.wait()

    def _of(self, key: Hashable) -> Interpreter:
        if key not in self._scoped:
            origin: Origin = "replacement" if key in self._evicted else "new"
            self._scoped[key] = Interpreter(self.launcher, key, self._after_cell, origin)
        return self._scoped[key]

    def _end(self, key: Hashable) -> None:
        self._disown_after_fork()
        with self._lock:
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

    def _disown_after_fork(self) -> None:
        """After os.fork(), start with an empty pool, because the interpreters belong to the parent."""
        if self._pid != os.getpid():
            self._begin()
