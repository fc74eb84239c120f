"""How an option is declared, and the options that the loop reads. `agents/options.py` adds the others.

An option is one field: its type, then an `Option`. The decorators, `using` and the checks follow from that.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, Union, get_args, get_origin

import msgspec

from agentfn.loop.abort import AbortSignal
from agentfn.loop.hooks import Hooks
from agentfn.loop.limits import Limits
from agentfn.models.base import LLM_Interface
from agentfn.models.fields import checked_fields
from agentfn.models.named import resolve_model
from agentfn.pending import LATER
from agentfn.tools.toolkit import Toolkit, toolkit_of

Approver = Callable[[Any], Any]
Count = Annotated[int, msgspec.Meta(ge=0)]


class Option(NamedTuple):
    default: Any
    must_be: str = ""
    """The declared type in words, for the error. If this is empty, `read` does the checking."""
    read: Callable[[Any], Any] | None = None
    """Turns what the user gave into what is kept."""
    in_setup: bool = True
    """Whether the `setup` of a stored run may give it. The run and its readers depend on the others."""


class Declared:
    """The options of a `TypedDict`, at run time."""

    def __init__(self, options: Any) -> None:
        notes = {name: get_args(annotation) for name, annotation in options.__annotations__.items()}
        self.by_name: dict[str, Option] = {name: note[-1] for name, note in notes.items()}
        self.defaults: Any = {name: option.default for name, option in self.by_name.items()}
        self._types = {name: Annotated[note[:-1]] if note[2:] else note[0] for name, note in notes.items()}

    def checked(self, name: str, value: Any, prefix: str = "") -> Any:
        option = self.by_name[name]
        if option.must_be and not _fits(value, self._types[name]):
            raise wrong(prefix + name, option.must_be, value)
        return option.read(value) if option.read else value


def _fits(value: Any, kind: Any) -> bool:
    origin = get_origin(kind)
    if origin in (Union, UnionType):
        return any(_fits(value, member) for member in get_args(kind))
    if origin not in (Literal, Annotated):
        return isinstance(value, origin or kind)
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError:
        return False
    return True


def wrong(name: str, must_be: str, value: Any) -> TypeError:
    """The error for a wrong value. Only a short, plain one is quoted, since any other may hold a password."""
    is_short = isinstance(value, str | int | float | None) and len(str(value)) <= 12
    return TypeError(f"{name} must be {must_be}, not {repr(value) if is_short else type(value).__name__}")


def list_of(kind: type, name: str, what: str, given: Any) -> tuple[Any, ...]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable | None):
        raise wrong(name, f"a list of {what}", given)
    items = tuple(given or ())
    if odd := [each for each in items if not isinstance(each, kind)]:
        raise wrong(f"each of {name}", f"one of the {what}", odd[0])
    return items


def _name(name: str) -> str:
    """An agent's name goes into addresses, keys and queues, so it may hold little more than a function's."""
    if not (0 < len(name) <= 64 and f"_{name}".replace("-", "_").isidentifier()):
        raise TypeError(f"name must be 1 to 64 letters, digits, _ and -, not {name!r:.80}")
    return name


def _hooks(given: Any) -> tuple[Hooks, ...]:
    hooks = list_of(Hooks, "hooks", "objects of Hooks subclasses", given)
    if odd := [each for each in hooks if inspect.iscoroutinefunction(each.redact)]:
        raise TypeError(f"{type(odd[0]).__name__}.redact cannot be async")
    return hooks


def _answers(answers: Mapping[str, Any] | None) -> dict[str, Any]:
    if odd := [key for key in answers or () if not isinstance(key, str)]:
        raise TypeError(f"answers go by the id of each pending call, not by {odd[0]!r:.80}")
    return {call_id: answer for call_id, answer in (answers or {}).items() if answer is not LATER}


class TurnOptions(TypedDict, total=False):
    name: Annotated[str, Option("", "text", _name, in_setup=False)]
    """Names the agent's threads, runs, default memory key and tool. By default it is the function's."""
    model: Annotated[LLM_Interface | str, Option(None, read=resolve_model)]
    """A model, or a name such as "openai/gpt-6-sol"."""
    fields: Annotated[Mapping[str, Any], Option({}, read=checked_fields)]
    """Request fields, such as `max_tokens`. They are added to those that the agent has."""
    stream: Annotated[bool, Option(False, "True or False")]
    """Stream the model's replies."""
    toolkit: Annotated[Iterable[Any] | None, Option(Toolkit(), read=toolkit_of)]
    """Tools, plain functions, bound methods and other agents."""
    max_tool_calls: Annotated[Count | None, Option(200, "a whole number of at least 0, or None")]
    """How many single calls one turn may make. None is no limit."""
    too_long_to_file: Annotated[bool, Option(False, "True or False")]
    """Save each long result to a file, and give the model its start and the path."""
    output_retries: Annotated[Count, Option(2, "a whole number of at least 0")]
    """How often an answer that is invalid, or that a hook rejects, goes back to the model."""
    deps: Annotated[Any, Option(msgspec.UNSET)]
    """Any object, which tools and hooks read as `ctx.deps`. It is never sent or stored."""
    hooks: Annotated[Iterable[Hooks] | None, Option((), read=_hooks)]
    """The first is the outermost."""
    limits: Annotated[Limits | None, Option(None, "a Limits")]
    """What one turn may spend."""
    approve: Annotated[Approver | None, Option(None, "a function of the pending call")]
    """Decides on calls to tools that require approval."""
    answers: Annotated[Mapping[str, Any] | None, Option({}, "a dict by call id", _answers, in_setup=False)]
    """To the calls that a paused turn waits for, by id."""
    abort_signal: Annotated[AbortSignal | None, Option(None, "an AbortSignal", in_setup=False)]
    """Stops the turn."""
