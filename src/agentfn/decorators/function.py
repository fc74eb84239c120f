"""`@llm_function`: a function whose value comes from a model."""

import inspect
import re
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Coroutine, Generator, Iterable
from functools import cached_property
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Protocol, Self, TypeVar, overload

from agentfn.decorators import modes
from agentfn.decorators.agent import Agent, CallOptions, make_settings
from agentfn.decorators.blocking import iterate_blocking, run_blocking
from agentfn.decorators.mapping import map_in_order
from agentfn.decorators.output import ReturnType
from agentfn.decorators.prompt import argument_lines, fill, with_files
from agentfn.decorators.typed_answer import OutputMode, OutputRules, TypedAnswer
from agentfn.errors import Aborted, ConfigError
from agentfn.events.outputs import Outputs
from agentfn.loop.abort import ABORT_SIGNAL_PARAM
from agentfn.loop.limits import Limits
from agentfn.loop.stream import stream_turn
from agentfn.loop.turn import Approver, Settings, Turn
from agentfn.messages.history import copy_messages
from agentfn.messages.jsontext import to_text
from agentfn.messages.steps import Transcript, TurnStarted
from agentfn.models.base import LLM_Interface
from agentfn.tools.annotations import resolve_annotation
from agentfn.tools.emitter import ToolEventEmitter

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
Out = TypeVar("Out")
Mapped = TypeVar("Mapped")

SYSTEM_TEMPLATE = """\
Act as the function described here. The user gives its arguments, and you give its result.

{function_description}

Parameters:
{parameters_description}

Result: {return_type_description}"""
USER_TEMPLATE = "{parameters}"


class FunctionAgent(Agent[P, Out], Generic[P, Out, Mapped]):
    """What `@llm_function` gives."""

    def __init__(
        self,
        func: Callable[..., Any],
        settings: Settings,
        events: bool,
        templates: tuple[str, str],
        rules: OutputRules,
    ) -> None:
        super().__init__(func, settings)
        self._events = events
        self._system_template, self._user_template = templates
        self._rules = rules
        self._is_async = inspect.iscoroutinefunction(func)
        if self._is_async and not events:
            # With these, `inspect.iscoroutinefunction` and the frameworks that use it say yes.
            self.__code__, self.__defaults__, self.__kwdefaults__ = self._value.__code__, None, None
            self.__annotations__ = getattr(func, "__annotations__", {})

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "FunctionAgent[Concatenate[Any, Q], Out, Mapped]", instance: object, owner: type | None = None
    ) -> "FunctionAgent[Q, Out, Mapped]": ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._bound_to(instance)

    def stream(self, /, *args: Any, **kwargs: Any) -> Outputs:
        """The call's events, then one `ResponseYield` with the value."""
        return self._outputs(*self._bind(args, kwargs))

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
        if type(concurrency) is not int or concurrency < 1:
            raise ConfigError(f"concurrency must be a whole number of at least 1, not {concurrency!r}")
        if isinstance(inputs, str | bytes) or not isinstance(inputs, Iterable | AsyncIterable):
            raise TypeError(f"map takes an iterable of inputs, not {type(inputs).__name__}")
        open_names = [name for name in self._parameters if name not in kwargs]
        signal = kwargs.get(ABORT_SIGNAL_PARAM)

        def call(item: Any) -> Coroutine[Any, Any, Any]:
            several = len(open_names) > 1
            if not (several and isinstance(item, dict) and item.keys() <= set(open_names)):
                values = item if several and isinstance(item, tuple) else (item,)
                if len(values) > len(open_names):
                    raise TypeError(
                        f"{self.__name__}() has {len(open_names)} parameters left for {len(values)} values"
                    )
                item = dict(zip(open_names, values, strict=False))
            return self._value(self.stream(**item, **kwargs))

        def is_result(error: Exception) -> bool:
            return return_exceptions and not (signal and signal.is_aborted)

        results = map_in_order(call, inputs, concurrency, is_result, self.__name__)
        return results if self._is_async else iterate_blocking(results)  # type: ignore[return-value]

    def _call(self, arguments: dict[str, Any], options: CallOptions) -> Any:
        outputs = self._outputs(arguments, options)
        if self._events:
            return outputs
        return self._value(outputs) if self._is_async else run_blocking(self._value(outputs))

    @staticmethod
    async def _value(outputs: Outputs) -> Any:
        return (await modes.final(outputs)).response

    async def _answer_as_tool(
        self, arguments: dict[str, Any], options: CallOptions, emitter: ToolEventEmitter
    ) -> Any:
        turn, answer = self._start(arguments, options)
        await emitter.forward(self._observed(stream_turn(turn, lambda turn: _value_of(turn, answer))))
        return answer.value

    def _outputs(self, arguments: dict[str, Any], options: CallOptions) -> Outputs:
        turn, answer = self._start(arguments, options)
        return self._observed(stream_turn(turn, lambda turn: _value_of(turn, answer)))

    def _start(self, arguments: dict[str, Any], options: CallOptions) -> tuple[Turn, TypedAnswer]:
        if options.self_reference_key is not None:
            raise TypeError("an llm_function has no memory, so it takes no _self_reference_key")
        params, description = options.template_params, self._docstring
        if params is not None:
            description = fill(description, params, f"the docstring of {self.__name__}")
        lines, files = argument_lines(arguments)
        fields = {**(params or {}), **self._descriptions, "function_description": description}
        fields["parameters"] = lines or "(no arguments)"
        instructions = fill(self._system_template, fields, "system_prompt_template")
        if self._returns and "{return_type_description}" not in self._system_template + self._user_template:
            instructions += f"\n\nReply with {fields['return_type_description']}"
        content = with_files(fill(self._user_template, fields, "user_prompt_template"), files)
        turn = self._turn(
            instructions, Transcript(), TurnStarted({"role": "user", "content": content}), options
        )
        answer = TypedAnswer(self.__name__, self._returns, self._rules)
        turn.plugins.append(answer)
        return turn, answer

    # Built at the first call, so that the return type may be defined below the function.
    @cached_property
    def _returns(self) -> ReturnType | None:
        declared = self._signature.return_annotation
        annotation = str if declared is inspect.Signature.empty else resolve_annotation(self._func, declared)
        return None if annotation is str else ReturnType(annotation, self.__name__)

    @cached_property
    def _descriptions(self) -> dict[str, str]:
        parameters = [
            f"- {name}" + ("" if p.annotation is p.empty else f": {_type_name(p.annotation)}")
            for name, p in self._parameters.items()
        ]
        returns = "plain text, with nothing around it."
        if self._returns is not None:
            returns = f"only JSON that fits this schema:\n{to_text(self._returns.schema)}"
        return {
            "parameters_description": "\n".join(parameters) or "(none)",
            "return_type_description": returns,
        }


def _type_name(annotation: Any) -> str:
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return re.sub(
        r"(?<![\w'\"])(?:[A-Za-z_]\w*\.|<locals>\.)+", "", text
    )  # a module's name tells the model nothing


def _value_of(turn: Turn, answer: TypedAnswer) -> Any:
    if not turn.extra.get("aborted"):
        return answer.value
    reason = f"the limit on {turn.limit} is spent" if turn.limit else turn.signal.reason
    error = Aborted(f"{turn.settings.name} was aborted" + (f": {reason}" if reason else ""))
    error.reason, error.messages = reason, copy_messages(turn.transcript.history())
    raise error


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
    if output_mode not in ("auto", "schema", "prompt"):
        raise ConfigError(f"output_mode must be 'auto', 'schema' or 'prompt', not {output_mode!r}")
    if type(output_retries) is not int or output_retries < 0:
        raise ConfigError(f"output_retries must be a whole number of at least 0, not {output_retries!r}")
    settings = make_settings(llm_interface, toolkit, max_tool_calls, stream, limits, approve, llm_kwargs)
    templates = (system_prompt_template or SYSTEM_TEMPLATE, user_prompt_template or USER_TEMPLATE)
    return lambda func: FunctionAgent(
        func, settings, enable_event, templates, OutputRules(output_mode, output_retries)
    )
