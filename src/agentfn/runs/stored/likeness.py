"""How a client and its worker, who may share no objects, tell whether they have the same hook."""

import inspect
import os
import re
import threading
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from agentfn.loop.controls.hooks import Hooks
from agentfn.messages.history import digest

DEPTH = 12
_LOCKS = type(threading.Lock()), type(threading.RLock())
"""They cannot be copied, but hold no setting."""

_hook_names: dict[int, str] = {}
"""By `id()`. A hook keeps the name that it got first, since its work may change its attributes."""


def hook_name(hook: Hooks, origin: str = "") -> str:
    """The hook's class, and a digest of its settings or else the `origin` that stands for them."""
    if id(hook) not in _hook_names:
        _hook_names[id(hook)] = f"{type(hook).__qualname__} {origin or fingerprint(hook)}"
        weakref.finalize(hook, _hook_names.pop, id(hook), None)
    return _hook_names[id(hook)]


def fingerprint(code: object) -> str:
    """A digest of a function or an object, with what it holds. If some of that is hidden, it matches none."""
    members = [] if inspect.isroutine(code) else inspect.getmembers_static(code)
    own = {name: value for name, value in members if not name.startswith("__")}
    try:
        return digest(_outline([code, own], DEPTH), 8)
    except Exception:  # an object may refuse to show its state with any error
        return os.urandom(8).hex()


def _outline(value: Any, depth: int) -> str:
    """A value as text that is the same in each process. A module's name depends on how it was loaded."""
    if type(value) in (str, bytes, int, float, bool, type(None)):
        return repr(value)
    if isinstance(value, type):
        module = None if value.__module__ == "builtins" else inspect.getmodule(value)
        if module and getattr(module, value.__qualname__, None) is not value:
            raise TypeError("a class that is made at run time may hold anything")
        return value.__qualname__
    if not depth:
        raise RecursionError
    parts = [_outline(each, depth - 1) for each in _parts(value)]
    in_order = sorted(parts) if type(value) in (set, frozenset) else parts
    return f"{type(value).__qualname__}({', '.join(in_order)})"


def _parts(value: Any) -> list[Any]:
    if type(value) in (list, tuple, set, frozenset):
        return [*value]
    if type(value) is dict:
        return [*value.keys(), *value.values()]
    if type(value) in _LOCKS:
        return []
    match value:
        case re.Pattern():
            return [value.pattern, value.flags]
        case ModuleType():
            return [value.__name__]
        case MethodType():
            return [value.__func__, value.__self__]
        case staticmethod() | classmethod():
            return [value.__func__]
        case FunctionType():
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, *cells]
        case CodeType():
            return [value.co_code, *value.co_names, *value.co_consts]
    state = value.__reduce_ex__(4)  # what `copy` and `pickle` take for the whole of an object
    if isinstance(state, str):
        return [state]
    return [[*each] if isinstance(each, Iterator) else each for each in state]
