"""Values that cost nothing until somebody reads them."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import Struct

from agentfn.messages.history import MessageList, copy_messages
from agentfn.messages.jsontext import copy_data

T = TypeVar("T")


class Deferred(Struct, Generic[T], eq=False):
    """A value that is built once, on first use, and then shared. `defer` makes one."""

    _build: Callable[..., T]
    _arguments: tuple[Any, ...]
    _value: T | None = None

    def get(self) -> T:
        if self._value is None:
            self._value = self._build(*self._arguments)
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        return copy_data, (self.get(),)  # pickled and deep-copied as the value


def defer(build: Callable[..., T], *arguments: Any) -> Deferred[T]:
    return Deferred(build, arguments)


class StoredHistory(NamedTuple):
    """The messages that the steps `first` to `last` of a memory key add up to."""

    location: str
    key: str
    token: str
    first: int
    last: int
    messages: MessageList


class MessagesCopy(Deferred[MessageList]):
    """A deferred copy of messages that never change. A run's log reads the originals, which cost no copy."""

    stored: StoredHistory | None = None
    """What the turn found in its store. The log refers to those steps, and does not repeat them."""

    def get(self) -> MessageList:
        if self._value is None:
            self._value = copy_messages(self.originals())
        return self._value

    def originals(self) -> MessageList:
        return self._build(*self._arguments)


def value_of(value: T | Deferred[T]) -> T:
    return value.get() if isinstance(value, Deferred) else value


class Lazy(Generic[T]):
    """A dataclass field that may be given a `Deferred`, and always reads as the value.

    Args:
        slot: The key that holds the value in an instance's `__dict__`, if that is not the field's name.
    """

    def __init__(self, slot: str = "") -> None:
        self.slot = slot

    def __set_name__(self, owner: type, name: str) -> None:
        self.slot = self.slot or name

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            raise AttributeError(self.slot)  # this tells dataclass that there is no default
        return value_of(vars(instance)[self.slot])  # type: ignore[no-any-return]

    def __set__(self, instance: object, value: T | Deferred[T]) -> None:
        instance.__dict__[self.slot] = value
