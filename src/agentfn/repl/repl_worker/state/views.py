"""Pickles a view with what it shows, so that a later change to one is seen through the other.

Stored pickles name `restored_array`.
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
        owner = _owner_of(value) if _is_array(value) else None
        if _writes_to_file(value if owner is None else owner.base):  # writing to a copy would change no file
            raise TypeError("an open file")
        if owner is None or not value.size:
            return None
        source = self._sources.get(id(owner))
        if source is None or not is_pickled(source):
            if _can_stand_for(value, owner):
                self._sources[id(owner)] = value
                return None
            # A sample of an array that is gone, or too large to save, must not bring all of that along.
            if owner.nbytes > 2 * value.nbytes + _SPARE_BYTES or not _can_stand_for(owner, owner):
                return None
            source = owner
        if source is value or value.flags.writeable > source.flags.writeable:
            return None
        layout = value.shape, value.dtype, source, value.ctypes.data - source.ctypes.data, value.strides
        return restored_array, (layout, value.flags.writeable)


def is_part_of_array(value: Any) -> bool:
    return _is_array(value) and not _can_stand_for(value, _owner_of(value))


def _is_array(value: Any) -> bool:
    return type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)


def _writes_to_file(value: Any) -> bool:
    return type(value) is getattr(sys.modules.get("numpy"), "memmap", None) and value.mode in ("r+", "w+")


def _owner_of(array: Any) -> Any:
    base = array.base
    if type(base).__name__ == "DummyArray":  # NumPy puts one behind a sliding window
        base = base.base
    return _owner_of(base) if _is_array(base) else array


def _can_stand_for(array: Any, owner: Any) -> bool:
    """Whether it has all of the owner's memory, and its pickle brings that back in the same layout."""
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
