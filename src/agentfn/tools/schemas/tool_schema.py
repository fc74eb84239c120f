"""A tool's parameters, mended so that no provider rejects every request because of them."""

from typing import Any

from agentfn.messages.jsontext import to_text
from agentfn.tools.schemas.plain import COMBINATORS, Schema, any_of, map_subschemas, with_remark

_NOT_AT_THE_ROOT = ("not", "enum", "const")


def mended(parameters: Schema) -> Schema:
    """A simplified schema as one object at the root. A ValueError says why that cannot be."""
    root = _one_object(_well_formed(parameters))
    if not _allows_object(root):
        raise ValueError(f"its parameters have the type {to_text(root['type'])}, and must be an object")
    return {"type": "object", "properties": {}, **root} | {"type": "object"}


def _well_formed(schema: Schema) -> Schema:
    """The schema without the shorthands and slips that hand-written ones have."""
    schema = {key: value for key, value in schema.items() if value is not None or key in ("default", "const")}
    if not isinstance(schema.get("required", []), list):  # draft 3 put a flag on the property itself
        del schema["required"]
    if "properties" in schema:
        schema["properties"] = {
            name: _as_schema(item) for name, item in schema["properties"].items() if item is not False
        }
    if "items" in schema or "array" in _types(schema):
        items = schema.get("items", True)
        schema["items"] = any_of([*map(_as_schema, items)]) if isinstance(items, list) else _as_schema(items)
    return map_subschemas(schema, _well_formed)


def _as_schema(value: Any) -> Schema:
    if isinstance(value, bool):
        return {}
    if not isinstance(value, dict):
        raise ValueError(f"{to_text(value)[:80]!r} stands where a schema must")
    return value


def _types(schema: Schema) -> list[Any]:
    given = schema.get("type", [])
    return given if isinstance(given, list) else [given]


def _allows_object(schema: Schema) -> bool:
    return "type" not in schema or "object" in _types(schema)


def _one_object(schema: Schema) -> Schema:
    """Alternatives at the root become one object with the properties of all. The tool checks the rest."""
    schema = dict(schema)
    remarks = [f"{key}: {to_text(schema.pop(key))}" for key in _NOT_AT_THE_ROOT if key in schema]
    for keyword in (keyword for keyword in COMBINATORS if keyword in schema):
        given = schema.pop(keyword)
        options = [_one_object(_as_schema(option)) for option in (given if isinstance(given, list) else ())]
        options = [option for option in options if _allows_object(option)]
        if not options:
            raise ValueError(f"no part of the {keyword} at its root is an object")
        found: dict[str, list[Schema]] = {}
        for option in options:
            for name, item in option.get("properties", {}).items():
                found.setdefault(name, []).append(item)
        merged = {name: any_of(items) for name, items in found.items()}
        schema["properties"] = merged | schema.get("properties", {})
        demands = [option.get("required", []) for option in options]
        holds = any if keyword == "allOf" else all
        required = [name for names in demands for name in names if holds(name in other for other in demands)]
        schema["required"] = list(dict.fromkeys([*schema.get("required", []), *required]))
        if keyword != "allOf" and len(options) > 1:
            sets = [o.get("required") or list(o.get("properties", {})) for o in options]
            remarks.append(f"Give one of these sets of parameters: {', '.join(map(to_text, sets))}")
    return with_remark(schema, ". ".join(remarks))
