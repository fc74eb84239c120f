"""How the objects are pickled that cloudpickle would refuse, or would bring back subtly different.

Stored pickles name the functions of this module that begin with `restored`.
"""

import enum
import functools
import gc
import importlib
import io
import marshal
import operator
import sys
import types
from collections.abc import Callable
from contextlib import suppress
from importlib.util import MAGIC_NUMBER
from typing import Any

_CACHED = type(functools.cache(print))
_OF_A_FUNCTION = ("__defaults__", "__kwdefaults__", "__qualname__", "__module__", "__doc__")

_held_back: list[tuple[type, dict[str, Any]]] = []


class Unloadable(Exception):
    """Its message is for the model."""


def reduced(value: Any, by_default: Callable[[Any], Any], exports: dict[type, dict[int, str]]) -> Any:
    """As `__reduce__` gives it. `exports` is a cache, for as long as no module changes."""
    kind = type(value)
    if kind is types.CodeType:
        return restored_code, (MAGIC_NUMBER, marshal.dumps(value))
    if kind is types.CellType:  # cloudpickle would give each closure its own
        with suppress(ValueError):
            return restored_cell, (), (value.cell_contents,), None, None, restored_contents
        return restored_cell, ()
    if kind is types.ModuleType and id(sys.modules.get(value.__name__)) == id(value):
        return restored_module, (value.__name__, _submodules(value))
    if kind is types.FunctionType and not is_importable(value):
        home = sys.modules.get(value.__globals__.get("__name__"))
        if home is not None and vars(home) is value.__globals__:  # cloudpickle would copy the globals
            return _reduced_function(value, home.__name__)
    if kind is _CACHED and not is_importable(value):
        return restored_cache, (value.__wrapped__, value.cache_parameters())
    if kind is functools.cached_property:  # it holds a lock in Python 3.11
        return kind, (value.func,), {"attrname": value.attrname}
    if kind is io.TextIOWrapper and value not in (sys.stdout, sys.stderr):
        raise TypeError("an open file")  # cloudpickle would read it, and give back a StringIO
    if kind in (types.MethodType, types.BuiltinMethodType):  # such as random.randint
        module, method = type(value.__self__).__module__, value.__name__
        if module != "builtins" and _library_names(module).get(method) is value:
            return restored_export, (module, method)
    if kind not in exports:  # such as os.environ, matplotlib.rcParams and dataclasses.MISSING
        names = _library_names(kind.__module__) if kind.__module__ != "builtins" else {}
        exports[kind] = {id(each): name for name, each in names.items() if type(each) is kind}
    if (name := exports[kind].get(id(value))) and not issubclass(kind, type):
        return restored_export, (kind.__module__, name)
    generic = vars(value).get("__pydantic_generic_metadata__", {}) if issubclass(kind, type) else {}
    if generic.get("origin") and not generic["parameters"]:  # a copy would not be what Box[int] gives later
        return operator.getitem, (generic["origin"], generic["args"])
    if issubclass(kind, enum.EnumType) and not is_importable(value):
        return _reduced_enum(value, by_default(value))
    if issubclass(kind, type) and value.__module__ == "__main__" and (hooks := _hooks_of(value)):
        *making, (attributes, more), _, _, set_state = by_default(value)
        state = {name: each for name, each in attributes.items() if name not in hooks}, more
        return *making, (set_state, state, hooks), None, None, restored_class
    if kind.__module__ == "__main__" and id(kind.__reduce__) == id(BaseException.__reduce__):
        return restored_error, (kind, value.args), vars(value)  # pickle would call __init__ with the args
    return by_default(value)


def is_importable(value: Any) -> bool:
    found: Any = None if value.__module__ == "__main__" else sys.modules.get(value.__module__)
    for part in value.__qualname__.split("."):
        found = getattr(found, part, None)
    return found is value


def _library_names(module: str) -> dict[str, Any]:
    """Empty for a module of the user's, whose objects may be data that cells have put there."""
    names = getattr(sys.modules.get(module), "__dict__", {})
    is_library = str(module).partition(".")[0] in sys.stdlib_module_names
    return names.copy() if is_library or "-packages/" in str(names.get("__file__")) else {}


def _submodules(module: types.ModuleType) -> list[str]:
    """`import xml.dom` binds only `xml`, which does not import the rest by itself."""
    if "__path__" not in vars(module):
        return []
    prefix = f"{module.__name__}."
    return [name for name in [*sys.modules] if name.startswith(prefix) and "._" not in name]


def _hooks_of(kind: type) -> dict[str, Any]:
    """What runs when a class is made, and may register it. That must not happen again as one is loaded."""
    names = ("__new__", "__init__") if issubclass(kind, type) else ("__init_subclass__",)
    return {name: vars(kind)[name] for name in names if name in vars(kind)}


def _reduced_enum(kind: Any, by_default: tuple[Any, ...]) -> tuple[Any, ...]:
    """With its aliases, and with the attributes that `__init__` has given its members."""
    make, arguments, (attributes, more), _, _, set_state = by_default
    values = {name: member.value for name, member in kind.__members__.items()}
    arguments = tuple(values if type(each) is dict else each for each in arguments)
    state = {name: each for name, each in attributes.items() if name not in values}, more
    members = {
        name: {key: each for key, each in vars(member).items() if not key.endswith("_")}
        for name, member in kind.__members__.items()
    }
    return make, arguments, (set_state, state, members), None, None, restored_enum


def _reduced_function(function: types.FunctionType, module: str) -> tuple[Any, ...]:
    attributes = {name: getattr(function, name) for name in _OF_A_FUNCTION} | vars(function)
    with suppress(NameError):  # since Python 3.14, annotations are evaluated only now
        attributes["__annotations__"] = function.__annotations__
    parts = function.__code__, module, function.__name__, function.__closure__
    return restored_function, parts, attributes, None, None, restored_attributes


def restored_code(magic: bytes, code: bytes) -> Any:
    if magic != MAGIC_NUMBER:  # its bytecode would crash the interpreter
        raise Unloadable("another version of Python has compiled it")
    return marshal.loads(code)


def restored_function(code: types.CodeType, module: str, name: str, closure: Any) -> types.FunctionType:
    return types.FunctionType(code, vars(importlib.import_module(module)), name, None, closure)


def restored_attributes(target: object, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def restored_cell() -> types.CellType:
    return types.CellType()


def restored_contents(cell: types.CellType, contents: tuple[object]) -> None:
    (cell.cell_contents,) = contents


def restored_cache(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def restored_module(name: str, submodules: list[str]) -> types.ModuleType:
    module = importlib.import_module(name)
    for each in submodules:
        with suppress(Exception):  # the package may have been upgraded
            importlib.import_module(each)
    return module


def restored_export(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def restored_enum(kind: Any, saved: tuple[Any, Any, dict[str, dict[str, Any]]]) -> None:
    set_state, state, members = saved
    set_state(kind, state)
    for name, attributes in members.items():
        vars(kind[name]).update(attributes)


def restored_class(kind: type, saved: tuple[Any, Any, dict[str, Any]]) -> None:
    set_state, state, hooks = saved
    set_state(kind, state)
    _held_back.append((kind, hooks))


def restored_error(kind: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    return kind.__new__(kind, *args)


def finish_loading() -> None:
    while _held_back:
        restored_attributes(*_held_back.pop())
    # Independent frames may share arrays. A pickle keeps that, but not pandas' record that it must copy them
    # before it writes.
    if blocks := sys.modules.get("pandas.core.internals.blocks"):
        for each in gc.get_objects():
            if issubclass(type(each), blocks.Block) and hasattr(each, "refs"):
                each.refs.add_index_reference(blocks)  # any object that stays alive counts as another user
