"""Why a request is refused."""

import re
from typing import Any, TypeVar

import msgspec
from starlette.exceptions import HTTPException

T = TypeVar("T")


class Refused(HTTPException):
    def __init__(self, status: int, message: str, field: str = "", **headers: str) -> None:
        super().__init__(status, message, headers)
        self.field = field


def bad_field(field: str, problem: str) -> Refused:
    return Refused(422, f"{field}: {problem}", field)


def not_found(what: str) -> Refused:
    """A 404, also for what belongs to another user, so that its existence is not revealed."""
    return Refused(404, f"there is no such {what}")


def validated(kind: type[T], value: Any, field: str) -> T:
    """The value as `kind`, or a 422. Unlike Pydantic, msgspec stops at the first of a million faults."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        problem, *path = str(error).rsplit(" - at `$", 1)
    field += "".join(path).removesuffix("`")
    if named := re.match(r"Object (?:missing required|contains unknown) field `([^`]{,200})", problem):
        field += f".{named[1]}"
    raise bad_field(field.removeprefix(".")[:200] or "body", problem[:300])
