"""A tool schema that someone else wrote, often by hand, as the JSON Schema that they meant."""

from typing import Any

from agentfn.messages.jsontext import to_text
from agentfn.tools.schemas.plain import Schema, map_subschemas, target_of, with_remark

_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null", "any")
_PYTHON_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}


def as_meant(root: Any) -> Any:
    """Repair a schema. One beyond repair is returned as it is, so that its tool is left out with a reason."""
    if not isinstance(root, dict):
        return {} if root is True else {"type": to_text(root)[:80]}
    if root and all(isinstance(item, dict) and _type_of(item.get("type")) for item in root.values()):
        root = {"type": "object", "properties": root}  # only the properties were given
    try:
        spelled = _spelled_out(root)
        joined = _with_targets(spelled, spelled)
        return _flat_root(joined, joined)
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


def _flat_root(schema: Schema, root: Schema) -> Schema:
    """Copy what the root's combinators describe into the root, since providers take none at that level."""

    def parts(keyword: str) -> list[Schema]:
        given = schema.get(keyword) or []
        return [_resolved(part, root) for part in given if isinstance(part, dict)]

    schema = _resolved(schema, root)
    if all_of := parts("allOf"):
        del schema["allOf"]
        for part in all_of:
            schema = _merged(schema, _flat_root(part, root))
    for option in (*parts("anyOf"), *parts("oneOf")):
        schema = with_remark(schema, option.get("description") or "")
        for name, item in (option.get("properties") or {}).items():
            is_described = isinstance(item, dict) and item.get("description")
            if name in (schema.get("properties") or {}) and is_described:
                schema = with_remark(schema, f"{name}: {to_text(item)}")  # the root's property will hide it
    return schema


def _resolved(schema: Schema, root: Schema) -> Schema:
    if target := target_of(root, schema.get("$ref")):
        return _merged({k: v for k, v in schema.items() if k != "$ref"}, target)
    return dict(schema)
