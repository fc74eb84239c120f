"""Values that cost nothing until somebody reads them."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from agentfn.messages.jsontext import copy_data

T = TypeVar("T")


class Deferred(Generic[T]):
    """A value that is built once, on first use, and then shared."""

    __slots__ = ("_arguments", "_build", "_value")

    def __init__(self, build: Callable[..., T], *arguments: Any) -> None:
        self._build = build
        self._arguments = arguments
        self._value: T | None = None

    def get(self) -> T:
        if self._value is None:
            self._value = self._build(*self._arguments)
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        return copy_data, (self.get(),)  # pickled and deep-copied as the value


def value_of(value: T | Deferred[T]) -> T:
    return value.get() if isinstance(value, Deferred) else value


class Lazy(Generic[T]):
    """A dataclass field that may be given a `Deferred`, and always reads as the value."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.slot = f"_{name}"

    def __get__(self, instance: object, owner: type | None = None) -> T:
        value = getattr(instance, self.slot)  # fails on the class, which tells dataclass: no default
        return value.get() if type(value) is Deferred else value  # type: ignore[no-any-return]

    def __set__(self, instance: object, value: T | Deferred[T]) -> None:
        setattr(instance, self.slot, value)


class GrowingText:
    """Text that arrives in pieces, joined only when it is read."""

    __slots__ = ("_joined", "_pieces", "length")

    def __init__(self) -> None:
        self._joined = ""
        self._pieces: list[str] = []
        self.length = 0

    def add(self, piece: str) -> None:
        self._pieces.append(piece)
        self.length += len(piece)

    def read(self, length: int | None = None) -> str:
        """The first `length` characters, or all of them."""
        if self._pieces and (length is None or length > len(self._joined)):
            self._joined += "".join(self._pieces)
            self._pieces.clear()
        return self._joined[:length]
