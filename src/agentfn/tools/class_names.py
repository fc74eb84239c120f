"""Says in a value's JSON which class it is, where its declared type has lookalikes."""

from collections.abc import AsyncIterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, get_args, get_origin

from agentfn.tools.annotations import schema_of
from agentfn.tools.schemas.lookalikes import IS_NAMED, TAG, tag_lookalikes
from agentfn.tools.schemas.plain import ORIGIN, Schema

Tags = dict[type, dict[str, str]]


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
        if isinstance(origin := get_origin(annotation), type) and issubclass(
            origin, Iterator | AsyncIterable
        ):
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
    if (
        isinstance(data, list)
        and isinstance(value, list | tuple | set | frozenset)
        and len(value) == len(data)
    ):
        return [tagged(item, original, tags) for item, original in zip(data, value, strict=True)]
    if not isinstance(data, dict):
        return data
    if isinstance(value, Mapping) and len(value) == len(data):
        return {key: tagged(data[key], item, tags) for key, item in zip(data, value.values(), strict=True)}
    tag = next((tags[cls] for cls in type(value).__mro__ if cls in tags), {})
    return tag | {key: tagged(item, getattr(value, key, None), tags) for key, item in data.items()}
