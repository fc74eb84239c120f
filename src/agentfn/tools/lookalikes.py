"""Classes in a union whose JSON could be taken for each other's, and the property that tells them apart."""

from collections.abc import AsyncIterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import combinations
from typing import Any, get_args, get_origin

from agentfn.errors import ConfigError
from agentfn.tools.annotations import schema_of
from agentfn.tools.schemas.plain import ORIGIN, Schema, options_of, subschemas_of, values_of

TAG = "x-agentfn-tag"
"""In a lookalike's schema, the name of the property that says which class it is."""
IS_NAMED = "x-agentfn-named"
"""Marks a lookalike whose tag holds its class's name, and is no field of that class."""

Tags = dict[type, dict[str, str]]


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


def with_class_names(data: Any, value: Any, annotation: Any) -> Any:
    """`data`, which is the JSON form of `value`, with the tags that a model would have to write."""
    if not isinstance(data, dict | list):
        return data
    declared: Any = type(value) if annotation is Any else annotation
    try:
        tags = _tags_in(declared)
    except TypeError:  # not every annotation can be hashed
        tags = _tags_in.__wrapped__(declared)
    return tagged(data, value, tags)


@lru_cache(256)
def _tags_in(annotation: Any) -> Tags:
    import pydantic

    with suppress(Exception):  # a type that is only ever written need not be one that Pydantic can read
        origin = get_origin(annotation)
        if isinstance(origin, type) and issubclass(origin, Iterator | AsyncIterable):
            annotation = get_args(annotation)[0]
        config = pydantic.ConfigDict(arbitrary_types_allowed=True)
        return tags_of(tag_lookalikes(schema_of(pydantic.TypeAdapter(list[annotation], config=config), True)))
    return {}


def tags_of(root: Schema) -> Tags:
    named = [each for each in root.get("$defs", {}).values() if IS_NAMED in each]
    return {each[ORIGIN]()["cls"]: {each[TAG]: each["properties"][each[TAG]]["const"]} for each in named}


def tagged(data: Any, value: Any, tags: Tags) -> Any:
    if not tags:
        return data
    if getattr(type(value), "__pydantic_root_model__", False):
        return tagged(data, value.root, tags)
    is_collection = isinstance(value, list | tuple | set | frozenset)
    if is_collection and isinstance(data, list) and len(value) == len(data):
        return [tagged(item, original, tags) for item, original in zip(data, value, strict=True)]
    if not isinstance(data, dict):
        return data
    if isinstance(value, Mapping) and len(value) == len(data):
        return {key: tagged(data[key], item, tags) for key, item in zip(data, value.values(), strict=True)}
    tag = next((tags[cls] for cls in type(value).__mro__ if cls in tags), {})
    return tag | {key: tagged(item, getattr(value, key, None), tags) for key, item in data.items()}
