"""A setting that `with` blocks change for the whole process."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Generic, TypeVar

T = TypeVar("T")


class Switch(Generic[T]):
    """Blocks may overlap in any order. Code inside one sees that one's value, and other code the latest."""

    def __init__(self, default: T) -> None:
        self._default = default
        self._open: dict[object, T] = {}
        self._entered: ContextVar[tuple[object, ...]] = ContextVar("switch", default=())

    @property
    def value(self) -> T:
        if not (blocks := self._open and self._open.copy()):
            return self._default
        own = [block for block in self._entered.get() if block in blocks]
        return blocks[(own or [*blocks])[-1]]

    @contextmanager
    def set_to(self, value: T) -> Iterator[None]:
        block = object()
        self._open[block] = value
        # No token to reset: a fixture may leave its block in another context than it entered it in.
        self._entered.set((*(each for each in self._entered.get() if each in self._open), block))
        try:
            yield
        finally:
            del self._open[block]
