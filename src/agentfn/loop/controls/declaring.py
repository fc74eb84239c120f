"""How an option is declared and checked.

An option is one field: its type, then an `Option`. The decorators, `using` and the checks follow from that.
"""

from collections.abc import Callable, Iterable, Mapping
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import msgspec


class Option(NamedTuple):
    default: Any
    must_be: str = ""
    """The declared type in words, for the error. If this is empty, `read` does the checking."""
    read: Callable[[Any], Any] | None = None
    """Turns what the user gave into what is kept."""
    in_setup: bool = True
    """Whether the `setup` of a stored run may give it. The run and its readers depend on the others."""


class Declared:
    """The options of a `TypedDict`, at run time."""

    def __init__(self, options: Any) -> None:
        notes = {name: get_args(annotation) for name, annotation in options.__annotations__.items()}
        self.by_name: dict[str, Option] = {name: note[-1] for name, note in notes.items()}
        self.defaults: Any = {name: option.default for name, option in self.by_name.items()}
        self._types = {name: Annotated[note[:-1]] if note[2:] else note[0] for name, note in notes.items()}

    def checked(self, name: str, value: Any, prefix: str = "") -> Any:
        option = self.by_name[name]
        if option.must_be and not _fits(value, self._types[name]):
            raise wrong(prefix + name, option.must_be, value)
        return option.read(value) if option.read else value


def _fits(value: Any, kind: Any) -> bool:
    origin = get_origin(kind)
    if origin in (Union, UnionType):
        return any(_fits(value, member) for member in get_args(kind))
    if origin not in (Literal, Annotated):
        return isinstance(value, origin or kind)
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError:
        return False
    return True


def wrong(name: str, must_be: str, value: Any) -> TypeError:
    """The error for a wrong value. Only a short, plain one is quoted, since any other may hold a password."""
    is_short = isinstance(value, str | int | float | None) and len(str(value)) <= 12
    return TypeError(f"{name} must be {must_be}, not {repr(value) if is_short else type(value).__name__}")


def list_of(kind: type, name: str, what: str, given: Any) -> tuple[Any, ...]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable | None):
        raise wrong(name, f"a list of {what}", given)
    items = tuple(given or ())
    if odd := [each for each in items if not isinstance(each, kind)]:
        raise wrong(f"each of {name}", f"one of the {what}", odd[0])
    return items
