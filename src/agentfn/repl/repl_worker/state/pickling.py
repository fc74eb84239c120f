"""Pickles each variable by itself, so that it fails, and changes in the store, without the others.

An object that two variables share is pickled with the first, and the second refers to its number there.
"""

import functools
import io
import pickle
import pickletools
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO

import cloudpickle

from ..host import Host, Remote
from .pieces import BUFFER, DATA, SMALL_BYTES, Pieces
from .reducing import Unloadable, is_importable, reduced
from .views import Views

_UNSHARED = {type(None), bool, int, float, complex, pickle.PickleBuffer}
_TEXTS = {str, bytes}
_INERT = {*_UNSHARED, *_TEXTS, list, tuple, dict, set, frozenset, range, bytearray}
_INERT |= {types.FunctionType, types.CodeType, types.CellType, types.ModuleType}
"""Pickling an object of these types runs no code of a cell or a package."""
_FEW_ITEMS = 16

Reference = tuple[Any, ...] | None


class NotInert(BaseException):
    pass


def _live_objects(namespace: dict[str, Any]) -> dict[str, Any]:
    """Those that each interpreter has of its own, by the names under which pickles refer to them."""
    return {"globals": namespace, "sys.path": sys.path, "sys.modules": sys.modules}


class Session:
    """What the picklers of one state share. With `only_inert`, they raise `NotInert` for other types."""

    def __init__(self, namespace: dict[str, Any], only_inert: bool) -> None:
        self.only_inert = only_inert
        self.references: dict[int, Reference] = {id(v): (k,) for k, v in _live_objects(namespace).items()}
        """By an object's id. It is the same tuple each time, so that a pickle has it only once."""
        self.owners: dict[int, Pickler | None] = dict.fromkeys(self.references)
        self.exports: dict[type, dict[int, str]] = {}
        self.views = Views()
        self.filenames: set[str] = set()
        """Those of the code that has been pickled."""


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, name: str, value: object, pieces: Pieces, session: Session) -> None:
        self._name, self._value, self._session = name, value, session
        self._write: Callable[[Any], None] = functools.partial(pieces.add, DATA)
        self.is_whole = False
        """Set once the variable is in the state, from when on later ones may refer to its objects."""
        super().__init__(self, 5, buffer_callback=functools.partial(pieces.add, BUFFER))

    def write(self, data: Any) -> None:
        self._write(data)

    def persistent_id(self, value: Any) -> Reference:
        """This runs for every object, so the commonest leave first."""
        kind = type(value)
        if kind in _UNSHARED or (kind in _TEXTS and len(value) < SMALL_BYTES and value is not self._value):
            return None
        if kind is Remote:
            return ("remote", *value._dotted)
        session = self._session
        if session.only_inert and kind not in _INERT:
            raise NotInert
        if (owner := session.owners.setdefault(identity := id(value), self)) is self:
            return None
        if owner is not None and not owner.is_whole:  # its variable has been left out
            session.owners[identity] = self
        elif owner is None or value is self._value or _has_identity(value):
            if identity not in session.references and owner is not None:
                session.references[identity] = owner.reference_to(value)
            return session.references[identity]
        return None

    def reference_to(self, value: object) -> Reference:
        """Pickling an object again gives only its number, which is much quicker than reading `memo`."""
        again = bytearray()
        self._write = again.extend
        self.dump(value)
        match [(op.name, number) for op, number, _ in pickletools.genops(bytes(again)) if op.name != "FRAME"]:
            case [_, ("BINGET" | "LONG_BINGET", number), _]:
                return "shared", self._name, number
        return None

    def reducer_override(self, value: Any) -> Any:
        if type(value) is types.CodeType:
            self._session.filenames.add(value.co_filename)
        as_view = self._session.views.reduced(value, self._is_pickled)
        return as_view or reduced(value, super().reducer_override, self._session.exports)

    def _is_pickled(self, value: object) -> bool:
        owner = self._session.owners.get(id(value))
        return owner is not None and (owner is self or owner.is_whole)


class _InnerPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        return reduced(value, super().reducer_override, {})


def take_over_cloudpickle() -> None:
    """In a forked copy. Polars pickles a query's functions by itself, and would copy their globals."""

    def dumps(value: object, protocol: int = 5, buffer_callback: Any = None) -> bytes:
        _InnerPickler(file := io.BytesIO(), protocol, buffer_callback).dump(value)
        return file.getvalue()

    cloudpickle.dumps = dumps


def _has_identity(value: Any) -> bool:
    """False for what unrelated variables share by chance. A reference would tie their fates together."""
    kind = type(value)
    if issubclass(kind, type | types.FunctionType):
        return not is_importable(value)
    if kind in (tuple, frozenset):
        return len(value) > _FEW_ITEMS
    return kind not in (types.ModuleType, types.BuiltinFunctionType) and kind.__module__ != "numpy.dtypes"


class Unpickler(pickle.Unpickler):
    """`loaded` has those of the earlier variables, by name."""

    def __init__(
        self,
        data: BinaryIO,
        buffers: Iterable[Any],
        namespace: dict[str, Any],
        host: Host,
        loaded: "dict[str, Unpickler]",
    ) -> None:
        super().__init__(data, buffers=buffers)
        self._live, self._host, self._loaded = _live_objects(namespace), host, loaded

    @functools.cached_property
    def _objects(self) -> dict[int, Any]:
        return self.memo.copy()

    def persistent_load(self, reference: Any) -> Any:
        kind, *path = reference
        if kind != "shared":
            return Remote(self._host, *path) if kind == "remote" else self._live[kind]
        if path[0] not in self._loaded:
            raise Unloadable(f"it holds something of {path[0]}")
        return self._loaded[path[0]]._objects[path[1]]
