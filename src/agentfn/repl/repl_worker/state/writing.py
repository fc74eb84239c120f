"""Writes a state's entries. One that fails is left out, with the reason."""

import linecache
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ..cells import CellRunner
from . import private_files
from .pickling import NotInert, Pickler, Session
from .pieces import VARIABLE, Pieces, TooLarge

SURROUNDINGS, SOURCES = "<surroundings>", "<sources>"
"""Entries that are no variables: what must be in place before those are loaded, and their cells' code."""
_SLOW_SECONDS = 1


def write_state(
    runner: CellRunner,
    names: list[str],
    files: str | None,
    pieces: Pieces,
    tell: Callable[..., None] | None,
) -> dict[str, Any]:
    """Write these variables, in this order, and the files in a directory. Gives the report for the host.

    Args:
        tell: Gets news of the progress. Without it, this is no forked copy: it raises `NotInert` rather than
            run any value's own code.
    """
    session, variables, left_out = Session(runner.namespace, not tell), runner.variables(), dict[str, str]()
    names = [name for name in names if name in variables]

    def save_variable(name: str, value: object) -> None:
        pieces.begin(VARIABLE, name.encode())
        (pickler := Pickler(name, value, pieces, session)).dump(value)
        pieces.end()
        pickler.is_whole = True

    def save_file(path: str) -> None:
        private_files.save_file(path, pieces)
        pieces.end()

    def entries() -> Iterator[tuple[str, Callable[[], None]]]:
        # A variable may need a module among the files. The others come last, so they cannot crowd it out.
        paths = [*private_files.paths_in(files)] if files else []
        modules = [path for path in paths if path.endswith(".py") or os.path.isdir(path)]
        yield from ((path, partial(save_file, path)) for path in modules)
        yield SURROUNDINGS, partial(save_variable, SURROUNDINGS, runner.surroundings())
        yield from ((name, partial(save_variable, name, variables[name])) for name in names)
        sources = {name: linecache.cache.get(name) for name in sorted(session.filenames) if name[:1] == "<"}
        yield SOURCES, partial(save_variable, SOURCES, sources)
        yield from ((path, partial(save_file, path)) for path in sorted({*paths} - {*modules}))

    for name, save in entries():
        began = time.monotonic()
        try:
            if tell:
                tell(at=name)
            save()
        except BaseException as error:
            if not tell:
                raise NotInert from None
            left_out[name] = _reason(error, variables.get(name))
            if time.monotonic() - began > _SLOW_SECONDS:
                tell(slow_failure=left_out[name])
    pieces.flush()
    return {"pieces": pieces.names, "names": [n for n in names if n not in left_out], "left_out": left_out}


def _reason(error: BaseException, value: object) -> str:
    """Never the error's message, which may quote a value."""
    if isinstance(error, TooLarge | MemoryError):
        return "too large"
    return "it cannot be read" if value is None else f"this {type(value).__name__} cannot be pickled"
