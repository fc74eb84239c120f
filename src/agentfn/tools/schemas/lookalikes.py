"""Classes in a union whose JSON could be taken for each other's, and the property that tells them apart."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

from agentfn.errors import ConfigError
from agentfn.tools.schemas.plain import ORIGIN, Schema, options_of, subschemas_of

TAG = "x-agentfn-tag"
"""In a lookalike's schema, the name of the property that says which class it is."""
IS_NAMED = "x-agentfn-named"
"""Marks a lookalike whose tag holds its class's name, and is no field of that class."""


def tag_lookalikes(root: Schema) -> Schema:
    """Make each lookalike require a tag: its own `Literal` field if it has one, or else its class's name."""
    nameless: list[Schema] = []
    for one, other in [pair for union in _unions(root, root) for pair in combinations(union, 2)]:
        if not (_could_be(one, other) or _could_be(other, one)):
            continue
        fields, others = one["properties"], other["properties"]
        if own := [name for name in fields if name in others and _values_differ(fields[name], others[name])]:
            one[TAG] = other[TAG] = own[0]
        elif not one[ORIGIN]()["type"] == other[ORIGIN]()["type"] == "typed-dict":
            nameless += one, other
        elif _bare(fields) == _bare(others) and _required(one) == _required(other):
            raise ConfigError(
                f"the TypedDicts {one['title']} and {other['title']} have the same keys, so a dict cannot "
                "show which it is. Give each a Literal field, or make them dataclasses."
            )
    key = "type"
    while any(key in schema["properties"] for schema in nameless):
        key += "_"
    for name, schema in root.get("$defs", {}).items():
        if any(schema is each for each in nameless):
            schema |= {TAG: key, IS_NAMED: True}
            # The tag comes first, so that the model chooses before it writes the rest.
            schema["properties"] = {key: {"type": "string", "const": name}, **schema["properties"]}
        if TAG in schema and schema[TAG] not in _required(schema):
            schema["required"] = [schema[TAG], *schema.get("required", ())]
    return root


def values_of(schema: Schema) -> list[Any]:
    """The values of a `Literal` or an enum. Empty for any other type."""
    return [schema["const"]] if "const" in schema else [*schema.get("enum", ())]


def _unions(schema: Schema, root: Schema) -> Iterator[list[Schema]]:
    if "anyOf" in schema or "oneOf" in schema:
        classes = {id(each): each for each in options_of(schema, root) if ORIGIN in each}
        yield [each for each in classes.values() if "properties" in each]
    for subschema in subschemas_of(schema):
        yield from _unions(subschema, root)


def _required(schema: Schema) -> set[str]:
    return {*schema.get("required", ())}


def _bare(fields: dict[str, Schema]) -> dict[str, Schema]:
    return {name: field | {"description": None} for name, field in fields.items()}


def _could_be(written: Schema, read: Schema) -> bool:
    """Whether what is written for one class may be valid for the other, which ignores unknown keys."""
    fields, others = written["properties"], read["properties"]
    return _required(read) <= fields.keys() and not any(
        _values_differ(fields[name], others[name]) for name in _required(written) & others.keys()
    )


def _values_differ(one: Schema, other: Schema) -> bool:
    first, second = values_of(one), values_of(other)
    return bool(first and second) and not any(value in second for value in first)
