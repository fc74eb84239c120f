"""JSON schemas in the plain form that every provider reads."""

from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]

MAX_INLINED_REFERENCES = 1000
"""Shared definitions can multiply when inlined; past this many, references stay."""

_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_NESTED = (
    *("items", "prefixItems", "contains", "additionalProperties", "propertyNames"),
    *("anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
)


def map_subschemas(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Apply `change` to the schemas directly inside one. Property names and defaults are data."""

    def visit(value: Any) -> Any:
        if isinstance(value, list):
            return [visit(item) for item in value]
        return change(value) if isinstance(value, dict) else value

    changed = dict(schema)
    for keyword, value in schema.items():
        if keyword in _BY_NAME:
            changed[keyword] = {name: visit(item) for name, item in value.items()}
        elif keyword in _NESTED:
            changed[keyword] = visit(value)
    return changed


def simplify(root: Schema) -> Schema:
    """Inline references unless they are recursive, drop titles, and write tuples as arrays."""
    definitions = {
        f"#/{section}/{name}": schema
        for section in ("$defs", "definitions")
        for name, schema in root.get(section, {}).items()
    }
    kept: list[str] = []
    inlined = 0

    def plain(schema: Schema, inside: tuple[str, ...]) -> Schema:
        nonlocal inlined
        schema = {
            k: v for k, v in schema.items() if k not in ("title", "discriminator", "$defs", "definitions")
        }
        if (reference := schema.get("$ref")) in definitions:
            if reference not in inside and inlined < MAX_INLINED_REFERENCES:
                inlined += 1
                del schema["$ref"]
                return plain(definitions[reference] | schema, (*inside, reference))
            if reference not in kept:
                kept.append(reference)
        schema = map_subschemas(schema, lambda inner: plain(inner, inside))
        if items := schema.pop("prefixItems", None):
            distinct = [item for position, item in enumerate(items) if item not in items[:position]]
            schema["items"] = distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
        return schema

    simple = plain(root, ())
    for reference in kept:  # grows while it is walked
        _, section, name = reference.split("/", 2)
        simple.setdefault(section, {})[name] = plain(definitions[reference], (reference,))
    return simple
