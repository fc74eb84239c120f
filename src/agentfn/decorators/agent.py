"""What `@llm_chat` and `@llm_function` share: a decorated function that starts turns."""

import copy
import functools
import inspect
import logging
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, ParamSpec, Self, TypeVar, overload

from agentfn.decorators.fields import check_fields
from agentfn.decorators.prompt import first_field, system_prompt, warn_of_unfilled
from agentfn.errors import ConfigError
from agentfn.events.outputs import EventYield, closing_stream
from agentfn.loop.abort import AbortSignal
from agentfn.loop.limits import Limits
from agentfn.loop.plugin import Plugin
from agentfn.loop.turn import Approver, Settings, Turn
from agentfn.messages.steps import Transcript, TurnStarted
from agentfn.models.base import LLM_Interface, Switches
from agentfn.models.named import resolve_model
from agentfn.models.secrets import note_fields
from agentfn.tools.annotations import resolve_annotation
from agentfn.tools.emitter import ToolEventEmitter
from agentfn.tools.parameters import EMITTER_PARAM
from agentfn.tools.tool import ProviderTool, Tool, as_tool
from agentfn.tools.toolkit import Toolkit

P = ParamSpec("P")
Out = TypeVar("Out")
F = TypeVar("F", bound=Callable[..., Any])
Observer = Callable[[Any], Any]

log = logging.getLogger("agentfn")


@dataclass(frozen=True)
class CallOptions:
    """The call-time keywords, without their underscore."""

    template_params: Mapping[str, Any] | None = None
    abort_signal: AbortSignal | None = None
    too_long_to_file: bool = False
    self_reference_key: str | None = None
    approve: Approver | None = None

    def __post_init__(self) -> None:
        kinds: dict[str, Any] = {"template_params": Mapping, "abort_signal": AbortSignal, "approve": Callable}
        for name, kind in kinds.items():
            value = getattr(self, name)
            if value is not None and not isinstance(value, kind):
                raise TypeError(f"_{name} must be of type {kind.__name__}, not {type(value).__name__}")


_NO_OPTIONS = CallOptions()


def make_settings(
    model: LLM_Interface | str,
    toolkit: Iterable[Any] | None,
    max_tool_calls: int | None,
    stream: bool,
    limits: Limits | None,
    approve: Approver | None,
    fields: dict[str, Any],
) -> Settings:
    if inspect.isfunction(model):
        raise TypeError("the decorator needs a model, as in @llm_chat('openai/gpt-6-sol')")
    if max_tool_calls is not None and (type(max_tool_calls) is not int or max_tool_calls < 0):
        raise ConfigError(
            f"max_tool_calls must be a whole number of at least 0 or None, not {max_tool_calls!r}"
        )
    if not isinstance(limits, Limits | None):
        raise TypeError(f"limits must be a Limits, not {type(limits).__name__}")
    if approve is not None and not callable(approve):
        raise TypeError("approve must be a function of the pending call")
    if isinstance(toolkit, str) or not isinstance(toolkit, Iterable | None):
        raise TypeError(f"toolkit must be a list of tools, not {type(toolkit).__name__}")
    check_fields(fields)
    note_fields(fields)
    entries = [entry for entry in toolkit or () if entry is not ...]  # `[...]` marks tools yet to be written
    tools = Toolkit(map(_as_toolkit_entry, entries), toolkit)
    return Settings("", resolve_model(model), tools, fields, stream, max_tool_calls, limits, approve)


def _as_toolkit_entry(entry: Any) -> Tool | ProviderTool:
    if isinstance(entry, Agent):
        return entry._as_tool(functools.partial(entry))
    if isinstance(entry, functools.partial) and isinstance(entry.func, Agent):
        return entry.func._as_tool(entry)
    return entry if isinstance(entry, ProviderTool) else as_tool(entry)


class _LatestTools(Plugin):
    """Starts a turn with the tools that their sources offer now. The turn keeps those to its end."""

    async def open(self, turn: Turn) -> None:
        if toolkit := await turn.settings.toolkit.newer():
            turn.settings = replace(turn.settings, toolkit=toolkit)
            turn.prompt = system_prompt(turn.prompt.instructions, toolkit)


class Agent(Generic[P, Out]):
    """A decorated function. It keeps the function's name, docstring and signature."""

    __name__: str
    _hidden_from_tool: ClassVar[tuple[str, ...]] = ()

    def __init__(self, func: Callable[..., Any], settings: Settings) -> None:
        if not callable(func):
            raise TypeError(f"only a function can be decorated, not {type(func).__name__}")
        functools.update_wrapper(self, func)
        self._func = func
        self._settings = replace(settings, name=self.__name__)
        self._docstring = inspect.cleandoc(func.__doc__ or "")
        self._template_field = first_field(self._docstring)
        self._signature = inspect.signature(func)
        self._parameters = dict(self._signature.parameters)
        """Those that make up the message."""
        first = next(iter(self._parameters), None)
        self._is_method = first in ("self", "cls")
        if self._is_method:
            del self._parameters[str(first)]
        plain = all(p.kind is p.POSITIONAL_OR_KEYWORD for p in self._parameters.values())
        self._positional_count = len(self._parameters) if plain and not self._is_method else None
        self._bound: tuple[Any, ...] = ()
        self._observers: tuple[Observer, ...] = ()

    # A ParamSpec cannot be extended with keywords, so each call-time keyword has an overload.
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Out: ...
    @overload
    def __call__(self, *args: Any, _abort_signal: AbortSignal | None, **kwargs: Any) -> Out: ...
    @overload
    def __call__(self, *args: Any, _template_params: Mapping[str, Any] | None, **kwargs: Any) -> Out: ...
    @overload
    def __call__(self, *args: Any, _too_long_to_file: bool, **kwargs: Any) -> Out: ...
    @overload
    def __call__(self, *args: Any, _self_reference_key: str | None, **kwargs: Any) -> Out: ...
    @overload
    def __call__(self, *args: Any, _approve: Approver | None, **kwargs: Any) -> Out: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:  # type: ignore[misc]
        return self._call(*self._bind(args, kwargs))

    def _call(self, arguments: dict[str, Any], options: CallOptions) -> Any:
        raise NotImplementedError

    async def _answer_as_tool(
        self, arguments: dict[str, Any], options: CallOptions, emitter: ToolEventEmitter
    ) -> Any:
        raise NotImplementedError

    def _bound_to(self, instance: object) -> Self:
        if instance is None or not self._is_method or self._bound:
            return self
        bound = copy.copy(self)
        bound._bound = (instance,)
        bound.__signature__ = self._signature.replace(parameters=list(self._parameters.values()))  # type: ignore[attr-defined]
        return bound

    def _options(self, kwargs: dict[str, Any]) -> CallOptions:
        """Take the call-time keywords out of `kwargs`."""
        names = [name for name in kwargs if name.startswith("_") and name not in self._parameters]
        for name in names:
            if name[1:] not in CallOptions.__dataclass_fields__:
                known = ", ".join(f"_{known}" for known in CallOptions.__dataclass_fields__)
                raise TypeError(
                    f"{self.__name__}() has no keyword {name}; the call-time keywords are {known}"
                )
        return CallOptions(**{name[1:]: kwargs.pop(name) for name in names}) if names else _NO_OPTIONS

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[dict[str, Any], CallOptions]:
        if not kwargs and len(args) == self._positional_count:  # Signature.bind is slow
            return dict(zip(self._parameters, args, strict=True)), _NO_OPTIONS
        options = self._options(kwargs)
        try:
            bound = self._signature.bind(*self._bound, *args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.__name__}(): {error}") from None
        bound.apply_defaults()
        arguments: dict[str, Any] = {}
        for name, parameter in self._parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments |= bound.arguments[name]
            elif parameter.kind is not parameter.VAR_POSITIONAL or bound.arguments[name]:
                arguments[name] = bound.arguments[name]
        return arguments, options

    def _turn(
        self, instructions: str, transcript: Transcript, start: TurnStarted | None, options: CallOptions
    ) -> Turn:
        settings = self._settings
        if self._template_field and start and options.template_params is None:
            warn_of_unfilled(self._template_field, self.__name__)
        if Switches.stand_in or options.approve or options.too_long_to_file:
            settings = replace(
                settings,
                model=Switches.stand_in or settings.model,
                approve=options.approve or settings.approve,
                too_long_to_file=options.too_long_to_file,
            )
        turn = Turn(
            settings, system_prompt(instructions, settings.toolkit), transcript, start, options.abort_signal
        )
        if settings.toolkit.offers:
            turn.plugins.append(_LatestTools())
        return turn

    def _observed(self, outputs: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
        for observer in self._observers:
            outputs = _observe(outputs, observer)
        return outputs

    def _as_tool(self, entry: "functools.partial[Any]") -> Tool:
        """This agent as a nested one. The model does not see what `entry` binds."""
        keywords = dict(entry.keywords)
        options = self._options(keywords)
        fixed = self._signature.bind_partial(*self._bound, *entry.args, **keywords).arguments

        async def nested(event_emitter: ToolEventEmitter, **given: Any) -> Any:
            given |= fixed
            arguments = {name: given[name] for name in self._parameters if name in given}
            return await self._answer_as_tool(arguments, options, event_emitter)

        hidden = {*self._hidden_from_tool, *fixed}
        shown = [
            p.replace(kind=p.KEYWORD_ONLY, annotation=resolve_annotation(self._func, p.annotation))
            for p in self._parameters.values()
            if p.name not in hidden and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
        emitter = inspect.Parameter(EMITTER_PARAM, inspect.Parameter.KEYWORD_ONLY)
        own = vars(self) | vars(entry)
        vars(nested).update(__signature__=inspect.Signature([*shown, emitter]), _tool=own.get("_tool"))
        nested.__name__, nested.__doc__ = own["__name__"], own["__doc__"]
        return as_tool(nested)

    def __repr__(self) -> str:
        return f"<agent {self.__name__}{self._signature}>"


def with_event_observer(observer: Observer) -> Callable[[F], F]:
    """Show each of an agent's events to a sync or async function. Its errors are logged, not raised."""

    def decorate(agent: Any) -> Any:
        if isinstance(agent, Agent):
            observed = copy.copy(agent)
            observed._observers += (observer,)
            return observed
        return functools.wraps(agent)(lambda *args, **kwargs: _observe(agent(*args, **kwargs), observer))

    return decorate


async def _observe(outputs: AsyncIterable[Any], observer: Observer) -> AsyncGenerator[Any, None]:
    async with closing_stream(outputs):
        async for output in outputs:
            if isinstance(output, EventYield):
                try:
                    if inspect.isawaitable(pending := observer(output.event)):
                        await pending
                except Exception:
                    log.exception("an event observer failed on %s", output.event.event_type)
            yield output
