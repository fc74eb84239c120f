"""A user's annotations, as types that Pydantic takes and as a schema with all their descriptions."""

import inspect
import sys
import typing
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from types import SimpleNamespace, UnionType
from typing import TYPE_CHECKING, Annotated, Any

from agentfn.errors import ConfigError
from agentfn.tools.docstrings import innermost
from agentfn.tools.schemas.plain import IS_DECIMAL, ORIGIN, Schema

if TYPE_CHECKING:
    from pydantic import TypeAdapter
    from pydantic.json_schema import GenerateJsonSchema


def resolve_annotation(func: Callable[..., Any], annotation: Any) -> Any:
    """An annotation as a type, also when it was written as a string."""
    if annotation is inspect.Parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"value": annotation})
    target = innermost(func)
    namespace = getattr(target, "__globals__", None) or vars(inspect.getmodule(target) or typing)
    try:
        return for_pydantic(typing.get_type_hints(holder, namespace, include_extras=True)["value"], {})
    except NameError as error:
        raise ConfigError(
            f"the annotation {annotation!r} of {getattr(func, '__name__', func)} cannot be resolved: "
            f"{error}. Define the type at the top level of the module, above its use."
        ) from None


def declared_type(func: Callable[..., Any] | None, parameter: str | None = None) -> Any:
    """The type of a parameter or else of the result. Any if it is unknown."""
    with suppress(Exception):  # its names may be imported only for type checking
        assert func is not None
        signature = inspect.signature(func)
        declared = signature.parameters[parameter].annotation if parameter else signature.return_annotation
        return resolve_annotation(func, declared)
    return Any


def for_pydantic(annotation: Any, twins: dict[type, Any]) -> Any:
    """Swap in the TypedDict of typing_extensions, the only one that Pydantic takes before Python 3.12."""
    if sys.version_info >= (3, 12):
        return annotation
    if typing.is_typeddict(annotation):
        if annotation not in twins:
            make: Any = import_module("typing_extensions").TypedDict
            twin = twins[annotation] = make(annotation.__name__, {})
            hints = typing.get_type_hints(annotation, include_extras=True)
            twin.__annotations__ = {name: for_pydantic(hint, twins) for name, hint in hints.items()}
            twin.__required_keys__, twin.__doc__ = annotation.__required_keys__, annotation.__doc__
        return twins[annotation]
    given = typing.get_args(annotation)
    inner = tuple(for_pydantic(each, twins) for each in given)
    if inner == given:
        return annotation
    generic: Any = typing.Union if isinstance(annotation, UnionType) else typing.get_origin(annotation)
    return generic[inner if len(inner) > 1 else inner[0]]


def schema_of(adapter: "TypeAdapter[Any]", is_lenient: bool = False) -> Schema:
    """The schema, with our own marks in it. If `is_lenient`, a type that JSON cannot express is no error."""
    return adapter.json_schema(schema_generator=_generator(is_lenient))


def description_in(annotation: Any) -> str | None:
    """The text in `Annotated[int, "text"]` or `Annotated[int, Doc("text")]`, also inside another type."""
    arguments = typing.get_args(annotation)
    if typing.get_origin(annotation) is Annotated:
        texts = (getattr(note, "documentation", note) for note in arguments[1:])
        return " ".join(text for text in texts if isinstance(text, str)) or description_in(arguments[0])
    return " ".join(filter(None, map(description_in, arguments))) or None


@cache
def _generator(is_lenient: bool) -> "type[GenerateJsonSchema]":
    """A schema generator that adds descriptions and marks. It is defined here to import Pydantic late."""
    from pydantic.json_schema import GenerateJsonSchema

    class Describing(GenerateJsonSchema):
        ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

        def generate_inner(self, schema: Any) -> Any:
            written = super().generate_inner(schema)
            if schema["type"] in ("model", "dataclass", "typed-dict") and "cls" in schema:
                with suppress(NameError, RuntimeError):  # the class refers to one that is not defined yet
                    own = self.resolve_ref_schema(written)
                    own.setdefault(ORIGIN, lambda: schema)  # Pydantic copies and sorts whatever is data
                    _describe_fields(schema["cls"], own.get("properties", {}))
            return written

        def decimal_schema(self, schema: Any) -> Any:
            written = super().decimal_schema(schema)
            for option in written.get("anyOf", [written]):
                option[IS_DECIMAL] = True
            return written

        def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Any:
            return {} if is_lenient else super().handle_invalid_for_json_schema(schema, error_info)

    return Describing


def _describe_fields(owner: type, properties: dict[str, Schema]) -> None:
    if fields := getattr(owner, "model_fields", None):
        hints = {f.alias or name: Annotated[(f.annotation, None, *f.metadata)] for name, f in fields.items()}
    else:
        hints = typing.get_type_hints(owner, include_extras=True)
    for name, hint in hints.items():
        if name in properties and (text := description_in(hint)):
            properties[name].setdefault("description", text)
