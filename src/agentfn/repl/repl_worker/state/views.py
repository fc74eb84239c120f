"""Pickles a view with what it shows, so that a later change to one is seen through the other.

Stored pickles name the functions of this module that begin with `restored`.
"""

import gc
import importlib
import sys
import types
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

_OF_DICTS: dict[type, Callable[[Any], Any]] = {types.MappingProxyType: types.MappingProxyType} | {
    type(getattr(kind(), method)()): getattr(kind, method)
    for kind in (dict, OrderedDict)
    for method in ("keys", "values", "items")
}
_SPARE_BYTES = 2**16


class Views:
    """Those of one state."""

    def __init__(self) -> None:
        self._sources: dict[int, Any] = {}
        """By the id of an array that owns memory: the first array that has all of that memory."""

    def reduced(self, value: Any, is_pickled: Callable[[object], bool]) -> tuple[Any, ...] | None:
        """As `__reduce__` gives it, or None for what is pickled by itself.

        Args:
            is_pickled: Says whether the state has an object already.
        """
        if make := _OF_DICTS.get(type(value)):
            return make, tuple(gc.get_referents(value))
        if type(value) is memoryview:  # it does not say where it begins, and cloudpickle would make it bytes
            raise TypeError("a memoryview")
        return self._reduced_array(value, is_pickled) if _is_array(value) else None

    def _reduced_array(self, value: Any, is_pickled: Callable[[object], bool]) -> tuple[Any, ...] | None:
        numpy, owner = sys.modules["numpy"], _owner_of(value)
        if isinstance(owner, numpy.memmap) and owner.mode in ("r+", "w+"):
            raise TypeError("an open file")  # writing to a copy would change no file
        if not _is_plain(value):
            return None
        if (kind := type(value)) is not numpy.ndarray:  # NumPy would copy the data, and drop the attributes
            parts = numpy.asarray(value), kind
            return numpy.ndarray.view, parts, getattr(value, "__dict__", None), None, None, restored_dict
        if not value.size:
            return None
        source = self._sources.get(id(owner))
        if source is None or not is_pickled(source):
            if _can_stand_for(value, owner):
                self._sources[id(owner)] = value
                return None
            # A sample of an array that is gone, or too large to save, must not bring all of that along.
            source = numpy.asarray(owner)
            if source.nbytes > 2 * value.nbytes + _SPARE_BYTES or not _can_stand_for(source, owner):
                return None
        if source is value or value.flags.writeable > source.flags.writeable:
            return None
        layout = value.shape, value.dtype, source, value.ctypes.data - source.ctypes.data, value.strides
        return restored_array, (layout, value.flags.writeable)


def is_part_of_array(value: Any) -> bool:
    return _is_array(value) and not _can_stand_for(value, _owner_of(value))


def _is_array(value: Any) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("numpy"), "ndarray", ()))


def _is_plain(array: Any) -> bool:
    """Whether its data and its `__dict__` are all that there is to save. Otherwise its class knows best."""
    numpy, kind = sys.modules["numpy"], type(array)
    if kind is getattr(sys.modules.get("numpy.ma"), "MaskedArray", None):
        return True
    methods = "__reduce__", "__reduce_ex__"
    has_own_way = any(getattr(kind, each) is not getattr(numpy.ndarray, each) for each in methods)
    return not (has_own_way or issubclass(kind, numpy.memmap))


def _owner_of(array: Any) -> Any:
    base = sys.modules["numpy"].ndarray.base.__get__(array)  # a subclass may give that name another use
    if type(base).__name__ == "DummyArray":  # NumPy puts one behind a sliding window
        base = base.base
    return _owner_of(base) if _is_array(base) else array


def _can_stand_for(array: Any, owner: Any) -> bool:
    """Whether it has all of the owner's memory, and its pickle brings that back in the same layout."""
    array, owner = map(sys.modules["numpy"].asarray, (array, owner))  # so that no code of a subclass runs
    dtype = array.dtype
    return bool(
        (array.nbytes, array.flags.writeable) == (owner.nbytes, owner.flags.writeable)
        and array.flags.forc
        and dtype.kind != "T"  # the texts of a StringDType lie elsewhere
        and (dtype.isnative or dtype.kind not in "mM")  # loading would swap the bytes of these times
    )


def restored_array(layout: tuple[Any, ...], is_writeable: bool) -> Any:
    view = importlib.import_module("numpy").ndarray(*layout)
    view.flags.writeable = is_writeable
    return view


def restored_dict(array: Any, attributes: dict[str, Any]) -> None:
    vars(array).update(attributes)
