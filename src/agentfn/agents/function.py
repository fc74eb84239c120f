"""`@llm_function`: a function whose value comes from a model."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Coroutine, Generator, Iterable
from contextlib import suppress
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Protocol, Self, TypeVar, Unpack, overload

from msgspec import UNSET
from msgspec.structs import replace

from agentfn.agents import modes
from agentfn.agents.agent import Agent, bare_spec, with_toolkit
from agentfn.agents.answers.typed_answer import OutputMode, OutputType
from agentfn.agents.fields import is_field
from agentfn.agents.function_spec import FunctionSpec, described
from agentfn.agents.options import FunctionOptions
from agentfn.agents.prompt import field_names
from agentfn.blocking import iterate_blocking, run_blocking
from agentfn.errors import ConfigError
from agentfn.events.outputs import Outputs
from agentfn.loop.hooks import Hooks, having
from agentfn.loop.limits import Limits
from agentfn.loop.spec import Approver
from agentfn.models.base import LLM_Interface
from agentfn.tools.annotations import resolve_annotation
from agentfn.tools.context import ToolEventEmitter

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
Out = TypeVar("Out")
Mapped = TypeVar("Mapped")


class FunctionAgent(Agent[P, Out], Generic[P, Out, Mapped]):
    """What `@llm_function` gives."""

    _spec: FunctionSpec
    _options = frozenset({*FunctionOptions.__annotations__, "enable_event"})

    def __init__(self, func: Callable[..., Any], spec: FunctionSpec) -> None:
        super().__init__(func, spec)
        declared = self._signature.return_annotation
        output = OutputType(
            lambda: str if declared is inspect.Signature.empty else resolve_annotation(func, declared)
        )
        self._spec = replace(self._spec, output=output, parameters_description=described(self._parameters))
        self._is_async = inspect.iscoroutinefunction(func)
        self._pass_for_what_it_is()

    def _pass_for_what_it_is(self) -> None:
        """With these attributes, `inspect.iscoroutinefunction` and the frameworks that use it say yes."""
        if self._is_async and not self._spec.enable_event:
            self.__code__, self.__defaults__, self.__kwdefaults__ = _value.__code__, None, None
            self.__annotations__ = getattr(self._func, "__annotations__", {})
        else:
            vars(self).pop("__code__", None)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "FunctionAgent[Concatenate[Any, Q], Out, Mapped]", instance: object, owner: type | None = None
    ) -> "FunctionAgent[Q, Out, Mapped]": ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._bound_to(instance)

    @overload
    def using(self, **options: Unpack[FunctionOptions]) -> Self: ...
    @overload
    def using(
        self, *, enable_event: bool, **options: Unpack[FunctionOptions]
    ) -> "FunctionAgent[P, Any, Mapped]": ...
    def using(self, **options: Any) -> Any:
        """A copy with these options changed. It is cheap enough to make one for each request."""
        twin = self._using(options, _with_options)
        twin._pass_for_what_it_is()
        return twin

    def stream(self, /, *args: Any, **kwargs: Any) -> Outputs:
        """The call's events, then one `ResponseYield` with the value, the usage and the cost."""
        spec: FunctionSpec = self._spec_for(args, kwargs)
        return spec.outputs()

    def map(
        self,
        inputs: Iterable[Any] | AsyncIterable[Any],
        concurrency: int = 8,
        return_exceptions: bool = False,
        **kwargs: Any,
    ) -> Mapped:
        """The value for each input, in order. `kwargs` go to every call.

        With several parameters left to fill, a tuple gives them by position and a dict by name.
        """
        results = self._map(
            lambda given: _value(self.stream(**given)), inputs, concurrency, return_exceptions, kwargs
        )
        return results if self._is_async else iterate_blocking(results)  # type: ignore[return-value]

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        outputs = self.stream(*args, **kwargs)
        if self._spec.enable_event:
            return outputs
        return _value(outputs) if self._is_async else run_blocking(_value(outputs))

    def _answer_type(self) -> Any:
        with suppress(Exception):  # the type may be defined below the agent
            return resolve_annotation(self._func, self._signature.return_annotation)
        return Any

    async def _answer_as_tool(self, spec: FunctionSpec, emitter: ToolEventEmitter) -> Any:
        values: list[Any] = []
        await emitter.forward(spec.outputs(lambda *ending: values.append(spec.answer(*ending))))
        return values[0]


async def _value(outputs: Outputs) -> Any:
    return (await modes.final(outputs)).response


def _with_options(spec: FunctionSpec, options: dict[str, Any]) -> FunctionSpec:
    spec = with_toolkit(spec, options)
    if spec.users_key is not None:
        raise TypeError("an llm_function has no memory, so it takes no self_reference_key")
    if callable(spec.instructions) and "{function_description}" in (spec.user_prompt_template or ""):
        raise ConfigError("user_prompt_template has {function_description}, so the instructions must be text")
    if having("on_message", spec.hooks) and "parameters" in field_names(spec.system_prompt_template or ""):
        raise ConfigError("system_prompt_template has {parameters}, which no on_message hook would see")
    return spec


class _Decorator(Protocol):
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, func: Callable[P, Coroutine[Any, Any, R]], /
    ) -> FunctionAgent[P, Coroutine[Any, Any, R], AsyncGenerator[R, None]]: ...
    @overload
    def __call__(self, func: Callable[P, R], /) -> FunctionAgent[P, R, Generator[R, None, None]]: ...


@overload
def llm_function(
    llm_interface: LLM_Interface | str,
    toolkit: Iterable[Any] | None = None,
    max_tool_calls: int | None = 200,
    *,
    enable_event: Literal[True],
    **llm_kwargs: Any,
) -> Callable[[Callable[P, Any]], FunctionAgent[P, Outputs, Any]]: ...
@overload
def llm_function(
    llm_interface: LLM_Interface | str,
    toolkit: Iterable[Any] | None = None,
    max_tool_calls: int | None = 200,
    enable_event: bool = False,
    system_prompt_template: str | None = None,
    user_prompt_template: str | None = None,
    *,
    stream: bool = False,
    output_mode: OutputMode = "auto",
    output_retries: int = 2,
    limits: Limits | None = None,
    approve: Approver | None = None,
    hooks: Iterable[Hooks] | None = ...,
    **llm_kwargs: Any,
) -> _Decorator: ...
def llm_function(
    llm_interface: LLM_Interface | str,
    toolkit: Iterable[Any] | None = None,
    max_tool_calls: int | None = 200,
    enable_event: bool = False,
    system_prompt_template: str | None = None,
    user_prompt_template: str | None = None,
    *,
    stream: bool = False,
    output_mode: OutputMode = "auto",
    output_retries: int = 2,
    limits: Limits | None = None,
    approve: Approver | None = None,
    hooks: Any = UNSET,
    **llm_kwargs: Any,
) -> Any:
    """Have a model compute a function. The docstring is the task, the return annotation the result's type.

    Args:
        enable_event: A call yields its events and then the value, as `stream()` does.
        output_mode: "schema" has the provider enforce the type's JSON schema, "prompt" only shows it
            to the model, and "auto" enforces it wherever the provider will.
        output_retries: How often an invalid reply goes back to the model with the errors.

    The other arguments are those of `llm_chat`.
    """
    options: dict[str, Any] = {}
    if hooks is not UNSET:
        (llm_kwargs if is_field(hooks) else options)["hooks"] = hooks
    options |= {
        "model": llm_interface,
        "toolkit": toolkit,
        "max_tool_calls": max_tool_calls,
        "stream": stream,
        "system_prompt_template": system_prompt_template,
        "user_prompt_template": user_prompt_template,
        "output_mode": output_mode,
        "output_retries": output_retries,
        "limits": limits,
        "approve": approve,
        "enable_event": enable_event,
        "fields": llm_kwargs,
    }
    spec = _with_options(bare_spec(FunctionSpec), options)
    return lambda func: FunctionAgent(func, spec)
