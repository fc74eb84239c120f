"""The old logging calls, on the standard logger `agentfn.app`."""

import logging
from typing import Any

__all__ = ["app_log", "push_error", "push_warning"]

_log = logging.getLogger("agentfn.app")


def app_log(message: str, *_: Any, **__: Any) -> None:
    _log.info("%s", message, stacklevel=2)


def push_warning(message: str, *_: Any, **__: Any) -> None:
    _log.warning("%s", message, stacklevel=2)


def push_error(message: str, *_: Any, exc_info: bool = False, **__: Any) -> None:
    _log.error("%s", message, exc_info=exc_info, stacklevel=2)
