"""A user's type, as a model is asked for it and as its JSON is validated.

Pydantic alone reads each number through a float, and takes the first member of a union that fits.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Context, Decimal
from functools import partial
from typing import Any

from agentfn.messages.jsontext import WrittenNumber, to_json, well_formed
from agentfn.tools.annotations import schema_of
from agentfn.tools.lookalikes import IS_NAMED, TAG, tag_lookalikes, tags_of
from agentfn.tools.schemas.plain import IS_DECIMAL, ORIGIN, Schema, options_of, simplify, values_of

Path = tuple[str | int, ...]

_LONG_WHOLE_PART = re.compile(r"\d{16}\.|\de\+")
"""Finds a float so large that it may not be the whole number that was written."""
_dumps = json.JSONEncoder(ensure_ascii=False, default=str).encode


class Invalid(ValueError):
    """Data that does not fit a type. The message is in words that a model can act on."""

    def __init__(self, problems: Iterable[Mapping[str, Any]], path: Path) -> None:
        self.problems = [{**problem, "loc": (*path, *problem["loc"])} for problem in problems]
        lines = (f"- {'.'.join(map(str, p['loc'])) or 'the value'}: {p['msg']}" for p in self.problems[:20])
        super().__init__("\n".join(lines))


class JsonType:
    def __init__(self, annotation: Any) -> None:
        import pydantic

        self._adapter = pydantic.TypeAdapter[Any](annotation)
        self._root = tag_lookalikes(schema_of(self._adapter))
        self._needs_reading = any(mark in repr(self._root) for mark in (IS_DECIMAL, TAG))
        self._validators: dict[int, Any] = {}
        self.schema, self.tags = simplify(self._root), tags_of(self._root)

    def validate(self, data: Any, may_guess: bool = False) -> Any:
        """The value for data that was decoded with `exact`. Raises `Invalid`.

        Args:
            may_guess: If the data fits several classes and does not say which it is, take the first.
        """
        text = _as_json(data)
        if self._needs_reading or _LONG_WHOLE_PART.search(text):
            reading = _Reading(self._root, self._validator_of, may_guess)
            return reading.validated(self._adapter, lambda: reading.prepared(data, [self._root], ()), ())
        return _checked(lambda: self._adapter.validate_json(text), ())

    def _validator_of(self, member: Schema) -> Any:
        from pydantic_core import SchemaValidator, core_schema

        if id(member) not in self._validators:
            own: Any = {key: value for key, value in member[ORIGIN]().items() if key != "ref"}
            definitions: Any = self._adapter.core_schema.get("definitions", [])
            self._validators[id(member)] = SchemaValidator(core_schema.definitions_schema(own, definitions))
        return self._validators[id(member)]


class _Reading:
    """Walks data along its schema, and puts in the Decimals and the members that Pydantic would get wrong."""

    def __init__(self, root: Schema, validator_of: Callable[[Schema], Any], may_guess: bool) -> None:
        self._root, self._validator_of, self._may_guess = root, validator_of, may_guess
        self._objects = 0
        """How many Python objects have been put in that would lose their type as JSON."""
        self._members: dict[tuple[int, int], Any] = {}
        """What each object gave as each class. Without this, nested unions would take exponential time."""

    def validated(self, validator: Any, prepare: Callable[[], Any], path: Path) -> Any:
        before, data = self._objects, prepare()
        if self._objects == before:
            return _checked(lambda: validator.validate_json(_as_json(data)), path)
        # A strict type takes a date's text from JSON, but would refuse it among Python objects.
        return _checked(lambda: validator.validate_python(data, strict=False), path)

    def prepared(self, data: Any, schemas: list[Any], path: Path) -> Any:
        if not isinstance(data, float | list | dict):
            return well_formed(data) if isinstance(data, str) else data
        options = [each for one in schemas if isinstance(one, dict) for each in options_of(one, self._root)]
        if isinstance(data, float):
            return self._number(data, options)
        if isinstance(data, dict):
            return self._object(data, options, path)
        return [
            self.prepared(item, [_item_schema(option, place) for option in options], (*path, place))
            for place, item in enumerate(data)
        ]

    def _number(self, number: float, options: list[Schema]) -> Any:
        text = number.text if isinstance(number, WrittenNumber) else repr(number)
        written = Decimal(text, Context(traps=[]))  # an absurd exponent gives NaN, which Pydantic refuses
        others = {option.get("type") for option in options if IS_DECIMAL not in option} - {"null"}
        if any(IS_DECIMAL in option for option in options):
            self._objects += bool(others)  # in JSON it is a string, which another member could take
            return written
        return str(written) if others == {"integer"} and written != number else float(number)

    def _object(self, data: dict[str, Any], options: list[Schema], path: Path) -> Any:
        shapes = [option for option in options if option.get("type") == "object"]
        tagged = [shape for shape in shapes if shape.get(TAG) in data and _agrees(data, shape, [shape[TAG]])]
        likely = [shape for shape in shapes if _agrees(data, shape, data.keys() - {shape.get(TAG)})]
        shapes = tagged or likely or shapes
        chosen = tagged[0] if len(tagged) == 1 else self._only_fit(data, shapes, path)
        if chosen is None or IS_NAMED not in chosen:
            return self._fields(data, [chosen] if chosen else shapes, path)
        if len(options) == 1:
            return self._fields(data, [chosen], path)
        is_dict = chosen[ORIGIN]()["type"] == "typed-dict"
        member = self._fields(data, [chosen], path) if is_dict else self._member(data, chosen, path)
        if isinstance(member, Invalid):
            raise member
        self._objects += 1
        return member

    def _fields(self, data: dict[str, Any], shapes: list[Schema], path: Path) -> dict[str, Any]:
        tag = shapes[0][TAG] if len(shapes) == 1 and IS_NAMED in shapes[0] else None
        return {
            name: self.prepared(item, _field_schemas(shapes, name), (*path, name))
            for name, item in data.items()
            if name != tag
        }

    def _member(self, data: dict[str, Any], shape: Schema, path: Path) -> Any:
        """The data as an object of this class, or the `Invalid` that says why it is none."""
        if (key := (id(data), id(shape))) not in self._members:
            prepare = partial(self._fields, data, [shape], path)
            try:
                self._members[key] = self.validated(self._validator_of(shape), prepare, path)
            except Invalid as error:
                self._members[key] = error
        return self._members[key]

    def _only_fit(self, data: dict[str, Any], shapes: list[Schema], path: Path) -> Schema | None:
        """The lookalike that data without a tag must be. None leaves the choice to Pydantic."""
        fits = [shape for shape in shapes if {*shape.get("required", ())} - {shape.get(TAG)} <= data.keys()]
        most = max((len(data.keys() & shape.get("properties", ())) for shape in fits), default=0)
        best = [shape for shape in fits if len(data.keys() & shape.get("properties", ())) == most]
        if self._may_guess or not best or not all(TAG in shape for shape in best):
            return None
        valid = [s for s in best if len(best) == 1 or not isinstance(self._member(data, s, path), Invalid)]
        if len(valid) == 1 and _agrees(data, valid[0], data.keys() & {valid[0][TAG]}):
            return valid[0]
        tags = [(shape[TAG], values_of(shape["properties"][shape[TAG]])[0]) for shape in best]
        choices = " or ".join(f"{to_json(key)}: {to_json(value)}" for key, value in tags)
        raise Invalid([{"loc": (), "msg": f"say which it is, with {choices}", "input": data}], path)


def _as_json(data: Any) -> str:
    return well_formed(_dumps(data))


def _checked(validate: Callable[[], Any], path: Path) -> Any:
    from pydantic_core import ValidationError

    try:
        return validate()
    except ValidationError as error:
        raise Invalid(error.errors(include_url=False), path) from None


def _agrees(data: dict[str, Any], shape: Schema, names: Iterable[str]) -> bool:
    """Whether each of these fields that is a `Literal` has one of its values."""
    literals = {name: values_of(shape.get("properties", {}).get(name, {})) for name in names}
    return all(data[name] in values for name, values in literals.items() if values)


def _item_schema(array: Schema, place: int) -> Any:
    fixed = array.get("prefixItems", ())
    return fixed[place] if place < len(fixed) else array.get("items")


def _field_schemas(shapes: list[Schema], name: str) -> list[Any]:
    own = [shape.get("properties", {}).get(name, shape.get("additionalProperties")) for shape in shapes]
    return own + [schema for shape in shapes for schema in shape.get("patternProperties", {}).values()]
