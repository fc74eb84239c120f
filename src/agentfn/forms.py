"""What a tool's server asks of a person halfway through a call, and which answers fit that."""

import math
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct, convert

_KINDS: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "text"),
    "number": ((int, float), "a number"),
    "integer": ((int,), "a whole number"),
    "boolean": ((bool,), "yes or no"),
    "array": ((list,), "a list of choices"),
}
_FORMATS: dict[str | None, tuple[Any, str]] = {
    "email": (lambda text: all(text.partition("@")), "an email address"),
    "uri": (lambda text: urlsplit(text).scheme, "an address such as https://example.com"),
    "date": (lambda text: date.fromisoformat(text).isoformat() == text, "a date such as 2027-03-31"),
    "date-time": (lambda text: datetime.fromisoformat(text).tzinfo, "a time such as 2027-03-31T09:30:00Z"),
}


class _Choice(Struct):
    const: Any
    title: str | None = None


class Field(Struct, rename="camel"):
    """A property of a form's schema."""

    type: Literal["string", "number", "integer", "boolean", "array"] = "string"
    title: str | None = None
    description: str | None = None
    default: Any = None
    format: str | None = None
    minimum: float = -math.inf
    maximum: float = math.inf
    min_length: int = 0
    max_length: float = math.inf
    min_items: int = 0
    max_items: float = math.inf
    items: "Field | None" = None
    enum: list[Any] = []
    enum_names: list[str] = []
    one_of: list[_Choice] = []
    any_of: list[_Choice] = []

    def __post_init__(self) -> None:
        if self.type == "array" and not self.choices:
            raise ValueError("a list must have choices")

    @property
    def choices(self) -> list[tuple[Any, str]]:
        """The only values that it, or each of its items, may have. Each has the words that a person sees."""
        if self.items:
            return self.items.choices
        titled = [(each.const, each.title or str(each.const)) for each in self.one_of or self.any_of]
        names = self.enum_names if len(self.enum_names) == len(self.enum) else map(str, self.enum)
        return titled or [*zip(self.enum, names, strict=True)]

    @property
    def wanted(self) -> str:
        return _FORMATS.get(self.format, _KINDS[self.type])[1]

    def problem_with(self, value: Any) -> str | None:
        if type(value) not in _KINDS[self.type][0] or not self._is_well_formed(value):
            return f"must be {self.wanted}"
        allowed = [choice for choice, _ in self.choices]
        if allowed and any(each not in allowed for each in (value if self.items else [value])):
            return f"must be among {', '.join(map(str, allowed))}"
        if isinstance(value, str):
            return _outside(len(value), self.min_length, self.max_length, "must have {} characters")
        if isinstance(value, list):
            return _outside(len(value), self.min_items, self.max_items, "must have {} of the choices")
        return _outside(value, self.minimum, self.maximum, "must be {}")

    def _is_well_formed(self, value: Any) -> bool:
        if isinstance(value, float):
            return math.isfinite(value)
        try:
            return not (isinstance(value, str) and self.format in _FORMATS) or _FORMATS[self.format][0](value)
        except ValueError:
            return False


def _outside(size: float, least: float, most: float, rule: str) -> str | None:
    if least <= size <= most:
        return None
    return rule.format(f"at least {least:.15g}" if size < least else f"at most {most:.15g}")


class _Schema(Struct):
    properties: dict[str, Field] = {}
    required: list[str] = []


# Stores hold it as JSON, so its fields are a stored format.
@dataclass(frozen=True)
class Form:
    """What an MCP server asks of the person during a tool call: some values, or a visit to a page."""

    server: str
    """The name of the server that asks."""
    message: str
    schema: dict[str, Any] | None = None
    """The JSON schema of a flat object, whose values the person is to give."""
    url: str | None = None
    """In place of `schema`, a page that the person is to visit. What they enter there never comes here."""

    def fields(self) -> list[tuple[str, Field, bool]]:
        """Give each field's name, its rules and whether it is required. A bad schema is a `ValueError`."""
        schema = convert(self.schema or {}, _Schema)
        return [(name, field, name in schema.required) for name, field in schema.properties.items()]

    def filled(self, values: dict[str, Any]) -> dict[str, Any]:
        """Give the values with the other fields' defaults. One that does not fit raises `ValueError`."""
        fields, filled = self.fields(), {}
        if unknown := values.keys() - {name for name, _, _ in fields}:
            raise ValueError(f"the form has no field {min(unknown, key=str)!r:.80}")
        for name, field, is_required in fields:
            if (value := values.get(name)) is None:
                value, problem = field.default, is_required and field.default is None and "is required"
            else:
                problem = field.problem_with(value) or False
            if problem:
                raise ValueError(f"{field.title or name} {problem}")
            if value is not None:
                filled[name] = value
        return filled
