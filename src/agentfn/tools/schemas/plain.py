"""JSON schemas in the plain form that every provider reads."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

MAX_INLINED_REFERENCES = 1000
"""Shared definitions can multiply when inlined; past this many, references stay."""

COMBINATORS = ("allOf", "anyOf", "oneOf")

ORIGIN = "x-agentfn-origin"
"""In a class's schema, a function that gives the Pydantic core schema from which it was made."""
IS_DECIMAL = "x-agentfn-decimal"

_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")
_DROPPED = ("title", "discriminator", "$defs", "definitions")
_NESTED = (
    *("items", "prefixItems", "contains", "additionalProperties", "propertyNames"),
    *("additionalItems", "unevaluatedItems", "unevaluatedProperties"),
    *(*COMBINATORS, "not", "if", "then", "else"),
)


def map_subschemas(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Apply `change` to the schemas directly inside one. Property names and defaults are data."""

    def visit(value: Any) -> Any:
        if isinstance(value, list):
            return [visit(item) for item in value]
        return change(value) if isinstance(value, dict) else value

    changed = dict(schema)
    for keyword, value in schema.items():
        if keyword in _BY_NAME and value is not None:
            if not isinstance(value, dict):
                raise ValueError(f"its {keyword!r} is not an object")
            changed[keyword] = {name: visit(item) for name, item in value.items()}
        elif keyword in _NESTED:
            changed[keyword] = visit(value)
    return changed


def any_of(options: list[Schema]) -> Schema:
    distinct = [option for position, option in enumerate(options) if option not in options[:position]]
    return {"anyOf": distinct} if len(distinct) > 1 else distinct[0] if distinct else {}


def wrapped(name: str, schema: Schema) -> Schema:
    """An object whose one property is the schema. Its definitions stay at the root."""
    inner = {key: value for key, value in schema.items() if key != "$defs"}
    definitions = {"$defs": schema["$defs"]} if "$defs" in schema else {}
    return {"type": "object", "properties": {name: inner}, "required": [name], **definitions}


def with_remark(schema: Schema, remark: str) -> Schema:
    """Tell the model in the description what the schema itself may not say."""
    description = f"{schema.get('description', '')}\n{remark}".strip()
    return schema | {"description": description} if remark else schema


def simplify(root: Schema) -> Schema:
    """Inline references unless they are recursive, drop titles and our marks, and make tuples arrays."""
    kept: dict[str, tuple[str, str]] = {}
    """For each reference that stays, the section and the name under which its target will stand."""
    inlined = 0

    def plain(schema: Schema, inside: tuple[str, ...]) -> Schema:
        nonlocal inlined
        schema = {keyword: value for keyword, value in schema.items() if not _is_dropped(keyword)}
        if (reference := schema.get("$ref", "#")) != "#":
            if (target := target_of(root, reference)) is None:
                del schema["$ref"]  # a provider would reject it; without it, any value will do
            elif reference not in inside and inlined < MAX_INLINED_REFERENCES:
                inlined += 1
                del schema["$ref"]
                return plain(target | schema, (*inside, reference))
            else:
                schema["$ref"] = "#/" + "/".join(kept.setdefault(reference, _place(reference)))
        schema = map_subschemas(schema, lambda inner: plain(inner, inside))
        if items := schema.pop("prefixItems", None):
            schema["items"] = any_of(items if isinstance(items, list) else [items])
        return schema

    simple = plain(root, ())
    written = 0
    while written < len(kept):  # writing one target may keep more references
        for reference, (section, name) in list(kept.items())[written:]:
            simple.setdefault(section, {})[name] = plain(target_of(root, reference) or {}, (reference,))
            written += 1
    return simple


def _is_dropped(keyword: object) -> bool:
    return keyword in _DROPPED or str(keyword).startswith("x-agentfn-")


def options_of(schema: Schema, root: Schema) -> list[Schema]:
    """The members of a union, at any depth and behind references. Any other schema is its only member."""
    if "$ref" in schema:
        return options_of(target_of(root, schema["$ref"]) or {}, root)
    inner = schema.get("anyOf") or schema.get("oneOf")
    return [each for option in inner for each in options_of(option, root)] if inner else [schema]


def values_of(schema: Schema) -> list[Any]:
    """The values of a `Literal` or an enum. Empty for any other type."""
    return [schema["const"]] if "const" in schema else [*schema.get("enum", ())]


def subschemas_of(schema: Schema) -> list[Schema]:
    inner: list[Schema] = []
    map_subschemas(schema, lambda subschema: inner.append(subschema) or subschema)  # type: ignore[func-returns-value]
    return inner


def target_of(root: Schema, reference: object) -> Schema | None:
    """The schema within `root` that a `$ref` names, if there is one."""
    if not (isinstance(reference, str) and reference.startswith("#/")):
        return None
    found: Any = root
    for step in unquote(reference).split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        try:
            found = found[int(key) if isinstance(found, list) else key]
        except (LookupError, TypeError, ValueError):
            return None
    return found if isinstance(found, dict) else None


def _place(reference: str) -> tuple[str, str]:
    """The section and name for a kept `$ref` target. Providers follow only references to root definitions."""
    section, *path = reference.split("/")[1:]
    if section in ("$defs", "definitions") and len(path) == 1:
        return section, path[0]
    return "$defs", ".".join([section.lstrip("$"), *path])
