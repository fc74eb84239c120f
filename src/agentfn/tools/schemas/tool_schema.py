"""A tool's parameters, mended so that no provider rejects every request because of them."""

from functools import reduce
from typing import Any

from agentfn.messages.jsontext import to_text
from agentfn.tools.schemas.plain import COMBINATORS, Schema, any_of, map_subschemas, target_of, with_remark

_NOT_AT_THE_ROOT = ("not", "enum", "const")
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null", "any")
_PYTHON_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}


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
    """Providers take no combinators at the root, so their parts become one object."""
    schema = dict(schema)
    remarks = [f"{key}: {to_text(schema.pop(key))}" for key in _NOT_AT_THE_ROOT if key in schema]
    for keyword in [keyword for keyword in COMBINATORS if keyword in schema]:
        given = schema.pop(keyword)
        parts = [_one_object(_as_schema(part)) for part in (given if isinstance(given, list) else ())]
        if not (parts := [*filter(_allows_object, parts)]):
            raise ValueError(f"no part of the {keyword} at its root is an object")
        schema = reduce(_merged, parts, schema) if keyword == "allOf" else _with_options(schema, parts)
    return with_remark(schema, ". ".join(remarks))


def _with_options(schema: Schema, options: list[Schema]) -> Schema:
    """The schema with the properties of all its alternatives. The tool checks the rest."""
    own = schema.get("properties", {})
    found: dict[str, list[Schema]] = {}
    for option in options:
        schema = with_remark(schema, option.get("description", ""))
        for name, item in option.get("properties", {}).items():
            found.setdefault(name, []).append(item)
            if name in own and item.get("description"):  # the root's property will hide it
                schema = with_remark(schema, f"{name}: {to_text(item)}")
    if len(options) > 1:
        sets = [option.get("required") or [*option.get("properties", {})] for option in options]
        schema = with_remark(schema, f"Give one of these sets of parameters: {', '.join(map(to_text, sets))}")
    demands = [option.get("required", []) for option in options]
    common = [name for name in demands[0] if all(name in other for other in demands)]
    properties = {name: any_of(items) for name, items in found.items()} | own
    required = list(dict.fromkeys([*schema.get("required", []), *common]))
    return schema | {"properties": properties, "required": required}


def as_meant(root: Any) -> Any:
    """Someone else's schema, often written by hand, as the JSON Schema that they meant.

    One beyond repair is returned as it is, so that its tool is left out with a reason.
    """
    if not isinstance(root, dict):
        return {} if root is True else {"type": to_text(root)[:80]}
    if root and all(isinstance(item, dict) and _type_of(item.get("type")) for item in root.values()):
        root = {"type": "object", "properties": root}  # only the properties were given
    try:
        spelled = _spelled_out(root)
        return _with_targets(spelled, spelled)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return root


def _type_of(name: object) -> str | None:
    lower = name.lower() if isinstance(name, str) else ""
    return lower if lower in _TYPES else _PYTHON_TYPES.get(lower)


def _spelled_out(schema: Schema) -> Schema:
    """The schema with other languages' type names and older drafts' shorthands put into standard form."""
    # PHP and Lua write an empty object as an empty list.
    schema = {k: v for k, v in schema.items() if v != [] or k not in ("properties", "$defs", "definitions")}
    if isinstance(given := schema.get("type"), list):
        schema["type"] = ["null" if name is None else _type_of(name) or name for name in given]
    elif _type_of(given) == "any":
        del schema["type"]
    elif _type_of(given):
        schema["type"] = _type_of(given)
    if not isinstance(schema.get("description"), str | None):
        schema["description"] = to_text(schema["description"])
    if isinstance(schema.get("required"), str):
        schema["required"] = [schema["required"]]
    if _type_of(schema.get("items")):
        schema["items"] = {"type": schema["items"]}
    if isinstance(fields := schema.get("properties"), dict):
        fields = schema["properties"] = {name: _field(item) for name, item in fields.items()}
        flagged = [n for n, item in fields.items() if isinstance(item, dict) and item.get("required") is True]
        if flagged:
            named = schema["required"] if isinstance(schema.get("required"), list) else []
            schema["required"] = list(dict.fromkeys([*named, *flagged]))
    return map_subschemas(schema, _spelled_out)


def _field(item: Any) -> Any:
    if isinstance(item, str):
        return {"type": item} if _type_of(item) else {"description": item}
    return {} if item is None or item == [] else item


def _merged(first: Schema, second: Schema) -> Schema:
    """Merge two schemas' descriptions, properties and requirements. For other keywords, the first wins."""
    both = second | first
    for keyword in first.keys() & second.keys():
        match keyword, first[keyword], second[keyword]:
            case "description", str(own), str(other) if other not in own:
                both[keyword] = f"{own}\n{other}".strip()
            case "required", list(own), list(other):
                both[keyword] = list(dict.fromkeys([*own, *other]))
            case "allOf", list(own), list(other):
                both[keyword] = [*own, *other]
            case "properties", dict(own), dict(other):
                shared = [k for k in own if isinstance(own[k], dict) and isinstance(other.get(k), dict)]
                both[keyword] = other | own | {name: _merged(own[name], other[name]) for name in shared}
    return both


def _with_targets(schema: Schema, root: Schema) -> Schema:
    """Merge a `$ref` target's keywords into those beside the `$ref`, which would otherwise replace them."""
    schema = map_subschemas(schema, lambda inner: _with_targets(inner, root))
    if target := target_of(root, schema.get("$ref")):
        schema = _merged(schema, {k: v for k, v in target.items() if k in schema and k != "allOf"})
    return schema
