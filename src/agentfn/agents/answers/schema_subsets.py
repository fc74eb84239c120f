"""A return type's schema, within the subset of JSON Schema that a provider enforces, and the way back."""

from dataclasses import dataclass
from typing import Any

from agentfn.messages.jsontext import to_text
from agentfn.tools.schemas.plain import Schema, any_of, map_subschemas, options_of, with_remark, wrapped

_STRUCTURE = frozenset(
    {"type", "description", "properties", "required", "items", "anyOf", "enum", "const", "$ref", "$defs"}
)
_FORMATS = frozenset({"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"})
_BOUNDS = frozenset(
    {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"}
)


@dataclass(frozen=True)
class Subset:
    constraints: frozenset[str] = frozenset()
    """The keywords that the provider enforces. Others move into the description, and Pydantic checks them."""
    formats: frozenset[str] = frozenset()
    optional_fields: bool = False
    recursion: bool = False


SUBSETS = {
    "openai": Subset(_BOUNDS | {"minLength", "maxLength"}, _FORMATS, recursion=True),
    "anthropic": Subset(frozenset({"default"}), _FORMATS | {"uri"}, optional_fields=True),
    "minimal": Subset(),
}


class _Inexpressible(Exception):
    pass


def within(subset: Subset, schema: Schema) -> Schema | None:
    """The schema within the subset, or None if the subset cannot describe it, as for a value of any type."""
    try:
        # A map at the root would become a list, and providers want an object there.
        return _fitted(subset, wrapped("entries", schema) if _is_map(schema) else schema)
    except _Inexpressible:
        return None


def _fitted(subset: Subset, schema: Schema) -> Schema:
    if "$ref" in schema:
        if not subset.recursion:  # `simplify` has inlined the other references
            raise _Inexpressible
        return {"$ref": schema["$ref"]}
    schema = {"anyOf" if key == "oneOf" else key: value for key, value in schema.items()}
    if _is_map(schema):
        schema = _as_entries(schema)
    if not schema.keys() & {"type", "anyOf", "enum", "const"} or schema.get("additionalProperties"):
        raise _Inexpressible
    schema.pop("additionalProperties", None)
    known_format = {"format"} if schema.get("format") in subset.formats else set()
    enforced = _STRUCTURE | subset.constraints | known_format
    told = {key: schema.pop(key) for key in list(schema) if key not in enforced}
    schema = map_subschemas(schema, lambda inner: _fitted(subset, inner))
    if "properties" in schema:
        schema["additionalProperties"] = False
        if not subset.optional_fields:
            required = schema.get("required", ())
            schema["properties"] = {
                name: item if name in required or _takes_null(item) else {"anyOf": [item, {"type": "null"}]}
                for name, item in schema["properties"].items()
            }
            schema["required"] = list(schema["properties"])
    return with_remark(schema, to_text(told) if told else "")


def _is_map(schema: Schema) -> bool:
    return schema.get("type") == "object" and "properties" not in schema


def _map_values(schema: Schema) -> Schema:
    given = [*schema.get("patternProperties", {}).values(), schema.get("additionalProperties")]
    return any_of([item for item in given if isinstance(item, dict)])


def _as_entries(schema: Schema) -> Schema:
    """No subset has objects with free keys, so a map is asked for as a list of its entries."""
    fields = {"key": {"type": "string", **schema.get("propertyNames", {})}, "value": _map_values(schema)}
    entry = {"type": "object", "properties": fields, "required": list(fields)}
    moved = ("additionalProperties", "patternProperties", "propertyNames")
    kept = {key: value for key, value in schema.items() if key not in moved}
    return kept | {"type": "array", "items": entry}


def _takes_null(schema: Schema) -> bool:
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return any(map(_takes_null, options))
    is_any_value = not schema.keys() & {"type", "$ref", "enum", "const"}
    return is_any_value or schema.get("type") == "null" or None in schema.get("enum", ())


def restored(data: Any, root: Schema, is_whole: bool = True) -> Any:
    """Turn data that was written for `within(subset, root)` into data for `root`."""

    def is_entries(data: Any) -> bool:
        if not isinstance(data, list):
            return False
        finished = data if is_whole else data[:-1]
        are_objects = all(isinstance(entry, dict) for entry in data)
        return are_objects and all(entry.keys() == {"key", "value"} for entry in finished)

    def restore(data: Any, schema: Schema) -> Any:
        if not isinstance(data, dict | list):
            return data
        options = options_of(schema, root)
        maps = [option for option in options if _is_map(option)]
        if isinstance(data, list):
            lists = [option["items"] for option in options if "items" in option]
            if not (maps and is_entries(data) and (data or not lists)):
                items = any_of(lists)
                return [restore(item, items) for item in data]
            data = {to_text(each["key"]): each["value"] for each in data if each.keys() == {"key", "value"}}
        elif shapes := [(_stated(data, option), option) for option in options if _has_shape(data, option)]:
            stated, shape = max(shapes, key=lambda each: len(each[0]))
            return {name: restore(data[name], shape["properties"][name]) for name in stated}
        values = any_of([*map(_map_values, maps)])
        return {name: restore(value, values) for name, value in data.items()}

    is_wrapped = _is_map(root) and isinstance(data, dict) and data.keys() == {"entries"}
    return restore(data["entries"] if is_wrapped and is_entries(data["entries"]) else data, root)


def _stated(data: dict[str, Any], shape: Schema) -> list[str]:
    """An object's keys, without those that are null only because the model wants their default."""
    fields, required = shape["properties"], shape.get("required", ())
    return [name for name in data if data[name] is not None or name in required or _takes_null(fields[name])]


def _has_shape(data: dict[str, Any], schema: Schema) -> bool:
    fields = schema.get("properties")
    return fields is not None and all(
        name in fields and value in (None, fields[name].get("const", value)) for name, value in data.items()
    )
