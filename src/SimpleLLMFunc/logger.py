"""The old logging calls, on the standard logger `agentfn.app`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

__all__ = ["app_log", "log_context", "push_error", "push_warning"]

_log = logging.getLogger("agentfn.app")
_fields: ContextVar[dict[str, Any]] = ContextVar("log_context")


@contextmanager
def log_context(**fields: Any) -> Iterator[None]:
    """Inside the block, the records of this module's calls have these fields in `record.log_context`."""
    outer = _fields.get({})
    _fields.set(outer | fields)
    try:
        yield
    finally:
        _fields.set(outer)  # a token would fail if the block is in a generator that another task closes


def app_log(message: str, *_: Any, **__: Any) -> None:
    _write(logging.INFO, message)


def push_warning(message: str, *_: Any, **__: Any) -> None:
    _write(logging.WARNING, message)


def push_error(message: str, *_: Any, exc_info: bool = False, **__: Any) -> None:
    _write(logging.ERROR, message, exc_info)


def _write(level: int, message: str, exc_info: bool = False) -> None:
    _log.log(level, "%s", message, exc_info=exc_info, extra={"log_context": _fields.get({})}, stacklevel=3)
