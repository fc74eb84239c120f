"""Keeps this program from importing code that a sandboxed shell has written into the project.

A REPL's sandbox makes such directories read-only. A coding agent is there to change them.
"""

import os
import sys
import time
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from agentfn.repl.sandbox.grants import imported_from, run_by_host


class _Guard:
    """Comes first in `sys.meta_path`, and lets the other finders do the work unless a module has changed."""

    def __init__(self) -> None:
        self.since: dict[Path, int] = {}
        self.read_only: list[Path] = []

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or not (spec.origin and spec.has_location and self._began(spec.origin)):
            return spec
        if not self._has_changed(spec.origin):
            if spec.cached and self._has_changed(spec.cached):
                Path(spec.cached).unlink(missing_ok=True)
            return spec
        elsewhere = [entry for entry in (sys.path if path is None else path) if not self._began(entry)]
        if shadowed := PathFinder.find_spec(name, elsewhere, target):
            return shadowed
        raise ModuleNotFoundError(
            f"{spec.origin} has changed since a CodingToolset began to work there, so it is not imported: "
            "a model's code would run outside the sandbox. Run it in a process of its own.",
            name=name,
        )

    def _began(self, file: str) -> int | None:
        """When a shell was first given the directory that holds this file, if one was."""
        path = Path(os.path.realpath(os.path.dirname(file) if os.path.isfile(file) else file))
        if any(map(path.is_relative_to, self.read_only)):
            return None
        return min((since for root, since in self.since.items() if path.is_relative_to(root)), default=None)

    def _has_changed(self, file: str) -> bool:
        if not ((since := self._began(file)) and os.path.exists(file)):
            return False
        return max(os.stat(file).st_ctime_ns, os.lstat(file).st_ctime_ns) > since


_guard = _Guard()


def guard_imports(root: Path) -> None:
    if any(path.is_relative_to(root) or root.is_relative_to(path) for path in imported_from()):
        _guard.read_only = [path for path in run_by_host() if not root.is_relative_to(path)]
        _guard.since.setdefault(root, time.time_ns())
        if _guard not in sys.meta_path:
            sys.meta_path.insert(0, _guard)
