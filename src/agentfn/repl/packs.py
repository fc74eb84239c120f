"""Functions of the host that a cell calls as `runtime.<pack>.<name>(...)`."""

import inspect
import keyword
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from agentfn.errors import ConfigError
from agentfn.memory.reference import default_reference
from agentfn.tools.context import Context, ToolEventEmitter, call_context_of, placed
from agentfn.tools.docstrings import read_docstring
from agentfn.user_code import call_user_function

F = TypeVar("F", bound=Callable[..., Any])
Guidance = str | Callable[[], str | None] | None

_BUILT_IN = ("list_primitives", "list_primitive_specs", "get_primitive_spec", "list_backends")
_HEADING = "Code in a cell can call these, without import or await (see runtime.get_primitive_spec):"


@dataclass(frozen=True, repr=False)  # a backend may hold credentials
class PrimitiveContext(Context[Any]):
    """The first argument of a pack's function: the turn's `Context`, with the pack's `backend`."""

    backend: Any
    """The object that `PyRepl.pack` was given as `backend`."""
    emitter: ToolEventEmitter
    """The running cell's event emitter."""
    _runtime: "Runtime"

    def __post_init__(self) -> None:
        placed(self, call_context_of(self.emitter))

    def get_backend(self, name: str) -> Any:
        """Give the `backend` of the REPL's pack with this name."""
        return self._runtime.backend_of(name)

    def emit_sync(self, event_name: str, data: Any = None) -> None:
        self.emitter.emit_sync(event_name, data)

    async def emit(self, event_name: str, data: Any = None) -> None:
        await self.emitter.emit(event_name, data)


class _Primitive:
    def __init__(self, name: str, handler: Callable[..., Any], description: str | None) -> None:
        signature = inspect.signature(handler)
        declared = list(signature.parameters.values())
        positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        if not declared or declared[0].kind not in positional:
            raise ConfigError(f"the handler of {name} must take the context as its first argument")
        self.name = name
        self.handler = handler
        self.description = description
        self.signature = signature.replace(parameters=declared[1:])

    def spec(self) -> dict[str, Any]:
        description, about = read_docstring(self.handler)
        return {
            "name": self.name,
            # A default's address would change the system prompt with every restart.
            "signature": re.sub(r" at 0x\w+", "", f"runtime.{self.name}{self.signature}"),
            "description": self.description or description,
            "parameters": [
                {
                    "name": p.name,
                    "required": p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD),
                    "description": about.get(p.name, ""),
                }
                for p in self.signature.parameters.values()
            ],
        }

    @cached_property
    def summary(self) -> str:
        spec = self.spec()
        return ": ".join(filter(None, (spec["signature"], " ".join(spec["description"].split()))))


class PrimitivePack:
    """A group of your functions that code in a `PyRepl` can call. `PyRepl.pack` makes one."""

    def __init__(self, name: str, backend: Any = None, guidance: Guidance = None) -> None:
        _check_name(name, [name])
        if name in _BUILT_IN:
            raise ConfigError(f"a pack cannot be named {name}: runtime.{name}() is built in")
        self.name = name
        self.backend = backend
        self.guidance = guidance
        self._primitives: dict[str, _Primitive] = {}

    def primitive(self, name: str, description: str | None = None) -> Callable[[F], F]:
        """Make a decorator that lets cells call a sync or async function as `runtime.<pack>.<name>(...)`.

        The function runs in your program, and gets a `PrimitiveContext` before the cell's arguments. The name
        may be dotted. The model is told the `description`, or else the docstring.

        Arguments and results travel as JSON, and are not checked against the annotations. A sync function
        runs in a thread, which an abort cannot stop.
        """
        if not isinstance(name, str):
            raise TypeError('a primitive needs a name, as in @pack.primitive("lookup")')
        _check_name(name, name.split("."))
        full_name = f"{self.name}.{name}"

        def add(handler: F) -> F:
            if full_name in self._primitives:
                raise ConfigError(f"there is already a primitive named {full_name}")
            self._primitives[full_name] = _Primitive(full_name, handler, description)
            return handler

        return add


def _check_name(name: str, parts: list[str]) -> None:
    if not all(part.isidentifier() and part[0] != "_" and not keyword.iskeyword(part) for part in parts):
        raise ConfigError(f"{name!r} cannot follow `runtime.`: use a Python name that does not start with _")


class Runtime:
    """The host's side of a cell's `runtime`."""

    def __init__(self) -> None:
        self.packs: dict[str, PrimitivePack] = {}

    async def call(
        self, name: str, args: list[Any], kwargs: dict[str, Any], emitter: ToolEventEmitter
    ) -> Any:
        if name in _BUILT_IN:
            return getattr(self, name)(*args, **kwargs)
        primitive = self._find(name)
        try:
            primitive.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{error}; the signature is runtime.{name}{primitive.signature}") from None
        context = PrimitiveContext(self.packs[primitive.name.partition(".")[0]].backend, emitter, self)
        return await call_user_function(primitive.handler, context, *args, **kwargs)

    def prompt_lines(self, has_memory: bool | None) -> list[str]:
        """`has_memory` is None outside a turn."""
        lines = []
        for name, pack in self.packs.items():
            if name != "selfref" or (pack.backend is not None if has_memory is None else has_memory):
                lines += [f"- {primitive.summary}" for primitive in pack._primitives.values()]
                lines += filter(None, [pack.guidance() if callable(pack.guidance) else pack.guidance])
        return [_HEADING, *lines] if lines else []

    def backend_of(self, name: str) -> Any:
        if name not in self.packs:
            raise ConfigError(f"no pack is named {name!r}. The packs are: {', '.join(self.packs)}")
        backend = self.packs[name].backend
        return default_reference() if name == "selfref" and backend is None else backend

    def list_primitives(self, contains: str | None = None) -> list[str]:
        names = (name for pack in self.packs.values() for name in pack._primitives)
        return sorted(name for name in names if (contains or "") in name)

    def list_primitive_specs(
        self, format: str = "dict", *, names: list[str] | str | None = None, contains: str | None = None
    ) -> list[dict[str, Any]] | str:
        wanted = self.list_primitives() if names is None else [names] if isinstance(names, str) else names
        primitives = [each for each in map(self._find, wanted) if (contains or "") in each.name]
        if format == "dict":
            return [primitive.spec() for primitive in primitives]
        if format == "text":
            return "\n".join(primitive.summary for primitive in primitives)
        raise ValueError(f"format is 'dict' or 'text', not {format!r}")

    def get_primitive_spec(self, name: str) -> dict[str, Any]:
        return self._find(name).spec()

    def list_backends(self) -> list[str]:
        return sorted(self.packs)

    def _find(self, name: str) -> _Primitive:
        for spelling in (name, name.removeprefix("runtime.")):
            if (pack := self.packs.get(spelling.partition(".")[0])) and spelling in pack._primitives:
                return pack._primitives[spelling]
        known = ", ".join([*self.list_primitives(), *_BUILT_IN])
        raise AttributeError(f"runtime has no primitive named {name!r}. It has: {known}")
