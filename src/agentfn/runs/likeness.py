"""How a client and its worker, who share no objects, tell whether they have the same hook."""

import inspect
import re
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agentfn.loop.hooks import Hooks
from agentfn.messages.history import digest
from agentfn.models.base import LLM_Interface

DEPTH = 6

_hook_names: dict[int, str] = {}
"""By `id()`. A hook keeps the name that it got first, since its work may change its attributes."""


def hook_name(hook: Hooks, origin: str = "") -> str:
    """The hook's class, and a digest of its settings or else the `origin` that stands for them."""
    if id(hook) not in _hook_names:
        _hook_names[id(hook)] = f"{type(hook).__qualname__} {origin or fingerprint(hook)}"
        weakref.finalize(hook, _hook_names.pop, id(hook), None)
    return _hook_names[id(hook)]


def fingerprint(code: object) -> str:
    """A digest of a function or an object, with what it holds."""
    members = [] if inspect.isroutine(code) else inspect.getmembers_static(code)
    own = {name: value for name, value in members if not name.startswith("__")}
    return digest(_outline([code, own], DEPTH), 8)


def _name(value: object) -> str:
    """A name without its module, which depends on how the file was loaded."""
    return getattr(value, "__qualname__", type(value).__qualname__)


def _outline(value: Any, depth: int) -> str:
    """A value as text that is the same in each process."""
    if isinstance(value, str | bytes | int | float | None):
        return repr(value)
    parts = [_outline(each, depth - 1) for each in _parts(value) if depth]
    return f"{_name(value)}({', '.join(sorted(parts) if isinstance(value, set | frozenset) else parts)})"


def _parts(value: Any) -> list[Any]:
    match value:
        case Mapping():
            return [*value.keys(), *value.values()]
        case list() | tuple() | set() | frozenset():
            return [*value]
        case LLM_Interface():
            return [value.model_name]
        case re.Pattern():
            return [value.pattern, value.flags]
    if isinstance(value, type) or inspect.ismodule(value):
        return []
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if inspect.isfunction(function := getattr(value, "__wrapped__", value)):
        held = [function.__code__.co_consts, function.__code__.co_names, function.__defaults__]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # its variable has no value yet
                held.append(cell.cell_contents)
        return held
    return [getattr(value, "__dict__", None) or re.sub(r" at 0x.*", "", repr(value))]
