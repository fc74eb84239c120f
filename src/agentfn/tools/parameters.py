"""From a function's signature and docstring to a schema, and from a model's JSON to arguments."""

import ast
import inspect
import typing
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import UnionType
from typing import Annotated, Any
from weakref import WeakKeyDictionary

from agentfn.errors import ConfigError, ToolError
from agentfn.messages.jsontext import copy_data, decode, encode, to_data
from agentfn.tools.annotations import resolve_annotation
from agentfn.tools.context import Context
from agentfn.tools.docstrings import read_docstring
from agentfn.tools.json_type import Invalid, JsonType
from agentfn.tools.lookalikes import tagged
from agentfn.tools.schemas.plain import Schema, subschemas_of

EMITTER_PARAM = "event_emitter"
_NOT_GIVEN = object()


def context_names(func: Callable[..., Any]) -> list[str]:
    """The parameters that get the `Context`."""
    bound = func.keywords if isinstance(func, partial) else {}
    return [
        name
        for name, parameter in inspect.signature(func).parameters.items()
        if name == EMITTER_PARAM or (name not in bound and _is_context(func, parameter.annotation))
    ]


class _WithoutDeps(ast.NodeTransformer):
    """Strips `[...]` from `Context[...]`, since the type inside may be imported only for type checking."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        return node.value if ast.unparse(node.value).endswith("Context") else self.generic_visit(node)


def _is_context(func: Callable[..., Any], annotation: Any) -> bool:
    if isinstance(annotation, str | typing.ForwardRef):
        text = annotation if isinstance(annotation, str) else annotation.__forward_arg__
        with suppress(ConfigError, SyntaxError):
            without_deps = ast.unparse(_WithoutDeps().visit(ast.parse(text)))
            return _is_context(func, resolve_annotation(func, without_deps))
        return False
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, UnionType, Annotated):
        return any(_is_context(func, each) for each in (arguments[:1] if origin is Annotated else arguments))
    if hasattr(annotation, "__value__"):  # made by the `type` statement
        return _is_context(func, annotation.__value__)
    return (origin or annotation) is Context


def takes_list(parameter: inspect.Parameter) -> bool:
    """Whether this is a `*numbers: int`. An untyped `*args` is a wrapper's, and means nothing to a model."""
    untyped = (parameter.empty, Any, "Any", object)
    is_typed = parameter.annotation not in untyped and not str(parameter.annotation).endswith(".args")
    return parameter.kind is parameter.VAR_POSITIONAL and is_typed


class Parameters:
    """The parameters of a function that a model fills in."""

    def __init__(self, func: Callable[..., Any]) -> None:
        import pydantic
        from pydantic.fields import FieldInfo

        bound = func.keywords if isinstance(func, partial) else {}
        self._fixed = {EMITTER_PARAM, *context_names(func), *bound}
        """Names that the model neither sees nor sets."""
        self._takes_any = False
        self._visible = [*self._expanded(func)]
        self._plain_defaults = {
            p.name: p.default
            for p in self._visible
            if p.default is not p.empty and not isinstance(p.default, FieldInfo)
        }
        try:
            self._build(self._visible)
        except pydantic.PydanticUserError:
            self._hide_inexpressible(getattr(func, "__name__", str(func)))
        self._names = [(f"p{number}", p.name) for number, p in enumerate(self._visible)]
        self.schema.pop("additionalProperties", None)
        for name, description in read_docstring(func)[1].items():
            if name in self.schema["properties"]:
                self.schema["properties"][name]["description"] = description

    def _expanded(self, func: Callable[..., Any]) -> Iterator[inspect.Parameter]:
        """The parameters with their types, `*numbers` as a list, and `**Unpack[Options]` one by one."""
        for p in inspect.signature(func).parameters.values():
            if p.kind is p.VAR_KEYWORD and "Unpack" in str(typing.get_origin(p.annotation) or p.annotation):
                (options,) = typing.get_args(resolve_annotation(func, p.annotation))
                for name, hint in typing.get_type_hints(options, include_extras=True).items():
                    if typing.get_origin(hint) in (typing.Required, typing.NotRequired):
                        (hint,) = typing.get_args(hint)
                    default = p.empty if name in options.__required_keys__ else _NOT_GIVEN
                    if name not in self._fixed:
                        yield inspect.Parameter(name, p.KEYWORD_ONLY, default=default, annotation=hint)
            elif p.kind is p.VAR_KEYWORD:
                self._takes_any = True
            elif takes_list(p):
                items: Any = resolve_annotation(func, p.annotation)
                yield inspect.Parameter(p.name, p.KEYWORD_ONLY, default=(), annotation=list[items])
            elif p.kind is not p.VAR_POSITIONAL and p.name not in self._fixed:
                yield p.replace(annotation=resolve_annotation(func, p.annotation))

    def _build(self, visible: list[inspect.Parameter]) -> None:
        import pydantic

        # Fields are numbered because a parameter may have a name that Pydantic reserves.
        fields: dict[str, Any] = {}
        for number, p in enumerate(visible):
            aliased = Annotated[p.annotation, pydantic.Field(alias=p.name)]  # type: ignore[name-defined]
            fields[f"p{number}"] = aliased if p.default is p.empty else (aliased, p.default)
        config = pydantic.ConfigDict(extra="allow" if self._takes_any else "forbid")
        self._type = JsonType(pydantic.create_model("Arguments", __config__=config, **fields))
        self.schema: Schema = self._type.schema

    def _hide_inexpressible(self, owner: str) -> None:
        """Hide parameters with no JSON type, such as `client: Client = DEFAULT`. They keep their defaults."""
        from pydantic import PydanticUserError

        for parameter in [*self._visible]:
            try:
                self._build([parameter])
            except PydanticUserError as error:
                if parameter.name not in self._plain_defaults:
                    raise ConfigError(
                        f"the parameter {parameter.name} of {owner} has a type that JSON cannot express: "
                        f"{error.message.split('. ')[0]}. Give it a default, or bind it with partial."
                    ) from None
                self._visible.remove(parameter)
                self._fixed.add(parameter.name)
        self._build(self._visible)

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the annotated types, with their defaults."""
        if not self._fixed.isdisjoint(given):
            given = {name: value for name, value in given.items() if name not in self._fixed}
        for mend in (_decode_strings, self._drop_nulls, None):
            try:
                checked = self._type.validate(given)
                break
            except Invalid as error:
                if mend is None:
                    raise ToolError(f"invalid arguments. Fix these and call again:\n{error}") from None
                given = copy_data(given)
                mend(given, error)
        values = vars(checked)
        arguments = {name: values[field] for field, name in self._names if values[field] is not _NOT_GIVEN}
        for name, default in self._plain_defaults.items():
            if name not in given and default is not _NOT_GIVEN:
                arguments[name] = default
        return arguments | checked.model_extra if self._takes_any else arguments

    def as_data(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Validated arguments as JSON data, from which `validate` makes the same again."""
        return {
            name: tagged(decode(encode(to_data(value))), value, self._type.tags)
            for name, value in arguments.items()
        }

    def _drop_nulls(self, given: dict[str, Any], error: Invalid) -> None:
        """Drop a null given for a parameter like `lang: str = None`, whose type refuses its own default."""
        offered = _null_by_default(self.schema)
        for problem in (problem for problem in error.problems if problem["input"] is None):
            inner: Any = given
            for step in problem["loc"]:  # some steps name a union's member, and are not in the data
                with suppress(LookupError, TypeError):
                    if inner[step] is None and step in offered:
                        del inner[step]
                        break
                    inner = inner[step]


_built: WeakKeyDictionary[Any, dict[tuple[bool, str | None], Parameters]] = WeakKeyDictionary()


def parameters_of(func: Callable[..., Any]) -> Parameters:
    """A function's `Parameters`, cached because `using(toolkit=...)` may be called for each request."""
    plain = getattr(func, "__func__", func)
    if not inspect.isfunction(plain):
        return Parameters(func)
    known, variant = _built.setdefault(plain, {}), (plain is func, plain.__doc__)
    if variant not in known:
        known[variant] = Parameters(func)
    return known[variant]


def _decode_strings(given: dict[str, Any], error: Invalid) -> None:
    """Parse rejected arguments that hold JSON in a string, as some models send a list or an object."""
    for name in {str(problem["loc"][0]) for problem in error.problems if problem["loc"]}:
        if isinstance(given.get(name), str) and given[name].lstrip().startswith(("[", "{")):
            with suppress(ValueError):
                given[name] = decode(given[name], exact=True)


def _null_by_default(schema: Schema) -> set[str]:
    """The names of the properties whose default is null, at any depth."""
    names = {name for name, item in schema.get("properties", {}).items() if item.get("default", 0) is None}
    return names.union(*map(_null_by_default, subschemas_of(schema)))
