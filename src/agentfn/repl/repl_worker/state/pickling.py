"""Pickles each variable by itself, so that it fails, and changes in the store, without the others.

An object that two variables share is pickled with the first, and the second refers to its number there.
Stored pickles name the functions of this module that begin with `restored`.
"""

import functools
import importlib
import io
import marshal
import pickle
import sys
import types
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import MAGIC_NUMBER
from typing import Any, BinaryIO, NamedTuple

import cloudpickle

from ..host import Remote
from .pieces import BUFFER, SMALL_BYTES, Pieces

_NUMBERS = {type(None), bool, int, float, complex}
_TEXTS = {str, bytes}
_INERT = {*_NUMBERS, *_TEXTS, list, tuple, dict, set, frozenset, range, bytearray}
_INERT |= {types.FunctionType, types.CodeType, types.CellType, types.ModuleType, Remote}
"""Pickling an object of these types runs no code of a cell or a package."""
_FEW_ITEMS = 16
_CACHED = type(functools.cache(print))
_OF_A_FUNCTION = ("__defaults__", "__kwdefaults__", "__qualname__", "__module__", "__doc__")


class NotInert(BaseException):
    pass


class Session(NamedTuple):
    """What the picklers of one state share."""

    namespace: dict[str, Any]
    only_inert: bool
    owners: "dict[int, Pickler]"
    """The pickler that has each object, by the object's id."""
    filenames: set[str]
    """Those of the code that has been pickled."""


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, name: str, pieces: Pieces, session: Session) -> None:
        super().__init__(pieces, 5, buffer_callback=functools.partial(pieces.add, BUFFER))
        self.name, self._session = name, session
        self._namespace, self._only_inert, self._owners = session[:3]
        self._met: dict[int, Pickler] = {}
        self._references: dict[int, tuple[str, str, int] | None] = {}

    def save_variable(self, value: object) -> None:
        self._value = value
        self.dump(value)

    def offer(self) -> None:
        """Let later variables refer to this one's objects."""
        self._owners.update(self._met)
        self._met = {}

    @functools.cached_property
    def _numbers(self) -> dict[int, tuple[int, object]]:
        return self.memo.copy()  # type: ignore[no-any-return]

    def persistent_id(self, value: Any) -> Any:
        """This runs for every object, so the commonest leave first."""
        kind = type(value)
        if kind in _NUMBERS or (kind in _TEXTS and len(value) < SMALL_BYTES and value is not self._value):
            return None
        if value is self._namespace:
            return ("globals",)
        if kind is Remote:
            return ("remote", *value._path)
        if self._only_inert and kind not in _INERT:
            raise NotInert
        owner = self._owners.get(identity := id(value))
        if owner is None:
            self._met[identity] = self
            return None
        if identity not in self._references:  # the same tuple each time, so that it is written only once
            found = (value is self._value or _has_identity(value)) and owner._numbers.get(identity)
            self._references[identity] = ("shared", owner.name, found[0]) if found else None
        return self._references[identity]

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is types.CodeType:
            self._session.filenames.add(value.co_filename)
            return restored_code, (MAGIC_NUMBER, marshal.dumps(value))
        if kind is types.CellType:  # cloudpickle would give each closure its own
            with suppress(ValueError):
                return restored_cell, (), (value.cell_contents,), None, None, restored_contents
            return restored_cell, ()
        if kind is types.ModuleType and id(sys.modules.get(value.__name__)) == id(value):
            return restored_module, (value.__name__, _submodules(value))
        if kind is _CACHED and not _is_importable(value):
            return restored_cache, (value.__wrapped__, value.cache_parameters())
        if kind is functools.cached_property:  # it holds a lock in Python 3.11
            return kind, (value.func,), {"attrname": value.attrname}
        if kind in (types.MethodType, types.BuiltinMethodType) and (home := _module_that_exports(value)):
            return getattr, (home, value.__name__)
        if kind is io.TextIOWrapper and value not in (sys.stdout, sys.stderr):
            raise TypeError("an open file")  # cloudpickle would read it, and give back a StringIO
        if kind is types.FunctionType and not _is_importable(value):
            home = sys.modules.get(value.__globals__.get("__name__"))
            if getattr(home, "__dict__", None) is value.__globals__:  # cloudpickle would copy the globals
                return _reduced_function(value, home.__name__)  # type: ignore[union-attr]
        return super().reducer_override(value)


def _is_importable(value: Any) -> bool:
    found: Any = None if value.__module__ == "__main__" else sys.modules.get(value.__module__)
    for part in value.__qualname__.split("."):
        found = getattr(found, part, None)
    return found is value


def _has_identity(value: Any) -> bool:
    """False for what unrelated variables share by chance. A reference would tie their fates together."""
    kind = type(value)
    if issubclass(kind, type | types.FunctionType):
        return not _is_importable(value)
    if kind in (tuple, frozenset):
        return len(value) > _FEW_ITEMS
    return kind not in (types.ModuleType, types.BuiltinFunctionType) and kind.__module__ != "numpy.dtypes"


def _module_that_exports(method: Any) -> types.ModuleType | None:
    """As for `random.randint`, whose copy would have a generator of its own, the same in every fork."""
    home = sys.modules.get(type(method.__self__).__module__)
    is_exported = home and home.__name__ != "__main__" and vars(home).get(method.__name__) is method
    return home if is_exported and not isinstance(method.__self__, types.ModuleType) else None


def _submodules(module: types.ModuleType) -> list[str]:
    """`import xml.dom` binds only `xml`, which does not import the rest by itself."""
    if "__path__" not in vars(module):
        return []
    prefix = f"{module.__name__}."
    return [name for name in [*sys.modules] if name.startswith(prefix) and "._" not in name]


def _reduced_function(function: types.FunctionType, module: str) -> tuple[Any, ...]:
    attributes = {name: getattr(function, name) for name in _OF_A_FUNCTION} | vars(function)
    with suppress(NameError):  # since Python 3.14, annotations are evaluated only now
        attributes["__annotations__"] = function.__annotations__
    parts = function.__code__, module, function.__name__, function.__closure__
    return restored_function, parts, attributes, None, None, restored_attributes


def restored_code(magic: bytes, code: bytes) -> Any:
    if magic != MAGIC_NUMBER:  # its bytecode would crash the interpreter
        raise ValueError("it was compiled by another version of Python")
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


class Unpickler(pickle.Unpickler):
    def __init__(
        self,
        data: BinaryIO,
        buffers: Iterable[Any],
        known: dict[str, Any],
        loaded: "dict[str, Unpickler]",
    ) -> None:
        super().__init__(data, buffers=buffers)
        self._known, self._loaded = known, loaded

    @functools.cached_property
    def _objects(self) -> dict[int, Any]:
        return self.memo.copy()

    def persistent_load(self, reference: Any) -> Any:
        kind, *path = reference
        if kind == "shared":
            if path[0] not in self._loaded:
                raise ValueError(f"it shares an object with {path[0]}")
            return self._loaded[path[0]]._objects[path[1]]
        return Remote(self._known["host"], *path) if kind == "remote" else self._known[kind]
