"""The old logging calls, on the standard logger `agentfn.app`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

__all__ = ["app_log", "log_context", "push_error", "push_warning"]

_log = logging.getLogger("agentfn.app")
_fields: ContextVar[dict[str, Any]] = ContextVar("log_context")


@contextmanager
def log_context(**fields: Any) -> Iterator[None]:
    """Inside the `with` block, add these fields to what `app_log`, `push_warning` and `push_error` log.

    Each record has them in `record.log_context`.
    """
    outer = _fields.get({})
    _fields.set(outer | fields)
    try:
        yield
    finally:
        _fields.set(outer)  # a token would fail if the block is in a generator that another task closes


def _write(level: int, message: str, *_: Any, exc_info: bool = False, **__: Any) -> None:
    _log.log(level, "%s", message, exc_info=exc_info, extra={"log_context": _fields.get({})}, stacklevel=2)


app_log = partial(_write, logging.INFO)
"""Log a message at the level INFO, on the standard logger `agentfn.app`."""
push_warning = partial(_write, logging.WARNING)
"""Log a message at the level WARNING, on the standard logger `agentfn.app`."""
push_error = partial(_write, logging.ERROR)
"""Log a message at the level ERROR, on the standard logger `agentfn.app`. It takes `exc_info=True`."""
