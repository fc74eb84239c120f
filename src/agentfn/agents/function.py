"""What `@llm_function` gives: a function whose value comes from a model."""

import inspect
from collections.abc import AsyncIterable, Callable, Iterable
from contextlib import suppress
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack, overload

from msgspec.structs import replace

from agentfn.agents.agent import Agent
from agentfn.agents.answers.typed_answer import OutputType
from agentfn.agents.function_spec import FunctionSpec, described
from agentfn.agents.options import FunctionOptions
from agentfn.blocking import iterate_blocking, run_blocking
from agentfn.events.outputs import Outputs, final
from agentfn.tools.annotations import resolve_annotation

P = ParamSpec("P")
Q = ParamSpec("Q")
Out = TypeVar("Out")
Mapped = TypeVar("Mapped")


class FunctionAgent(Agent[P, Out], Generic[P, Out, Mapped]):
    """What `@llm_function` gives."""

    _spec: FunctionSpec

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
        """Set the attributes by which `inspect`, and so web frameworks, know an async function."""
        if self._is_async and not self._spec.options["enable_event"]:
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
        twin = self._using(options)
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
        if self._spec.options["enable_event"]:
            return outputs
        return _value(outputs) if self._is_async else run_blocking(_value(outputs))

    def _answer_type(self) -> Any:
        with suppress(Exception):  # the type may be defined below the agent
            return resolve_annotation(self._func, self._signature.return_annotation)
        return Any


async def _value(outputs: Outputs) -> Any:
    return (await final(outputs)).response
