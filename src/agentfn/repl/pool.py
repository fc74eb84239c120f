"""A REPL's interpreters of one kind, plain or sandboxed."""

import os
import threading
from collections.abc import Callable, Hashable
from pathlib import Path

from agentfn.memory.belongings import MAX_CONVERSATIONS
from agentfn.repl.cell import Cell
from agentfn.repl.interpreter import Interpreter
from agentfn.repl.launching import Launcher
from agentfn.repl.places import Keyless, Place
from agentfn.repl.state.keeper import Keeper
from agentfn.tools.result_files import remove_results


class Pool:
    """The host's own interpreter, and one for each conversation."""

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
        self._hosts = Interpreter(self.launcher, None, self.close_excess, Keeper())
        self._open: dict[Hashable, Interpreter] = {}
        self._known: dict[Hashable, bool] = {}
        """The latest conversations' keys, and whether each has had an interpreter."""

    def interpreter(self, key: Hashable) -> Interpreter | None:
        """The one that has this key now. None is the key of the host's own."""
        with self._own_lock():
            return self._hosts if key is None else self._open.get(key)

    def submit(self, cell: Cell, place: Place, new_keeper: Callable[[], Keeper]) -> Interpreter:
        with self._own_lock():
            if (interpreter := self.interpreter(place.key)) is None:
                has_lost = self._known.get(place.key, False)
                interpreter = Interpreter(self.launcher, place.key, self.close_excess, new_keeper(), has_lost)
                self._open[place.key] = interpreter
            is_noted = cell.visit is not None and cell.visit is interpreter.visit
            interpreter.submit(cell)
            self._evict(len(self._open) - self._limit, sparing=interpreter)
        if not is_noted:  # once in a turn is enough
            self._note(place, has_interpreter=True)
        return interpreter

    def result_directory(self, place: Place) -> Path | None:
        self._note(place, has_interpreter=False)
        return self.launcher.result_directory(place.key)

    def _note(self, place: Place, has_interpreter: bool) -> None:
        """See to it that the interpreter, and a sandbox's directory of results, go with the conversation."""
        if place.key is None:
            return
        with self._own_lock():
            self._known[place.key] = self._known.pop(place.key, False) or has_interpreter
            if len(self._known) > MAX_CONVERSATIONS:
                self._forget(next(iter(self._known)))
        if (scope := place.scope) and isinstance(place.key, Keyless):
            scope.when_gone(self._end_all_in)
        elif scope:
            (scope.when_gone if scope.on_run_end is None else scope.on_run_end.add)(self.end)
            scope.when_gone(remove_results)

    def close(self, wait: bool) -> None:
        with self._own_lock():
            interpreters = [self._hosts, *self._open.values()]
            self._empty()
            killed = [interpreter.close() for interpreter in interpreters]
            self.launcher.close()
        for process in killed:
            if wait and process is not None:
                process.wait()

    def end(self, key: Hashable) -> None:
        with self._own_lock():
            if not isinstance(key, Keyless):  # whose results are found only through this pool
                self._known.pop(key, None)
            if interpreter := self._open.pop(key, None):
                interpreter.close()

    def _forget(self, key: Hashable) -> None:
        self._known.pop(key, None)
        if isinstance(key, Keyless):
            remove_results(key)

    def _end_all_in(self, scope_key: Hashable) -> None:
        with self._own_lock():
            for key in {*self._known, *self._open}:
                if isinstance(key, Keyless) and key.scope == scope_key:
                    self.end(key)
                    self._forget(key)

    def close_excess(self) -> None:
        """Evict, counting only idle interpreters. Else in a burst each would be closed as its cell ends."""
        with self._own_lock():
            self._evict(sum(interpreter.can_close for interpreter in self._open.values()) - self._limit)

    def _evict(self, excess: int, sparing: Interpreter | None = None) -> None:
        """Close the longest idle interpreters. Busy ones may exceed the limit, or forks could deadlock."""
        if excess <= 0:
            return
        idle = [key for key, other in self._open.items() if other.can_close and other is not sparing]
        for key in sorted(idle, key=lambda key: self._open[key].last_used)[:excess]:
            self._open.pop(key).close()
