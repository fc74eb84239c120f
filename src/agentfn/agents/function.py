"""What `@llm_function` gives: a function whose value comes from a model, and the spec of its call."""

import inspect
import re
from collections.abc import Callable
from typing import Any, ClassVar, Concatenate, ParamSpec, Self, TypeVar, Unpack, overload

from msgspec.structs import replace

from agentfn.agents.agent import Agent
from agentfn.agents.answers.typed_answer import OutputType, TypedAnswer
from agentfn.agents.inheriting import InheritingSpec
from agentfn.agents.memory import OneCall
from agentfn.agents.options import FUNCTION_OPTIONS, AllFunctionOptions, FunctionOptions
from agentfn.agents.prompt import argument_lines, field_names, fill, template_text, with_files
from agentfn.errors import ConfigError, aborted
from agentfn.events.outcome import Outcome
from agentfn.events.outputs import Outputs, final
from agentfn.loop.controls.declaring import Declared
from agentfn.loop.controls.hooks import having
from agentfn.loop.plugin import Plugin
from agentfn.loop.spec import Prompt
from agentfn.messages.deferred import value_of
from agentfn.messages.steps import TurnStarted
from agentfn.tools.annotations import resolve_annotation
from agentfn.tools.context import Context
from agentfn.tools.toolkit import Toolkit
from agentfn.user_code import run_blocking

P = ParamSpec("P")
Q = ParamSpec("Q")
Out = TypeVar("Out")
Mapped = TypeVar("Mapped")

SYSTEM_TEMPLATE = """\
Act as the function described here. The user gives its arguments, and you give its result.

{function_description}

Parameters:
{parameters_description}

Result: {return_type_description}"""
USER_TEMPLATE = "{parameters}"
PLAIN_TEXT = "plain text, with nothing around it."


class FunctionSpec(InheritingSpec, frozen=True, kw_only=True, eq=False):
    OPTIONS: ClassVar[Declared] = FUNCTION_OPTIONS
    POSITIONAL: ClassVar[tuple[str, ...]] = (
        *("toolkit", "max_tool_calls", "enable_event"),
        *("system_prompt_template", "user_prompt_template"),
    )

    options: AllFunctionOptions
    parameters_description: str = ""

    def _changed(self, changes: dict[str, Any]) -> Self:
        spec = super()._changed(changes)
        options = spec.options
        system, user = options["system_prompt_template"] or "", options["user_prompt_template"] or ""
        if spec.memory_key is not None:
            raise TypeError("an llm_function has no memory, so it takes no self_reference_key")
        if callable(options["instructions"]) and "{function_description}" in user:
            raise ConfigError("user_prompt_template has {function_description}, so instructions must be text")
        if having("on_message", spec.hooks) and "parameters" in field_names(system):
            raise ConfigError("system_prompt_template has {parameters}, which no on_message hook would see")
        return spec

    def called(self, arguments: dict[str, Any]) -> Self:
        lines, files = argument_lines(arguments, self.func)
        return self.with_call(lines=lines or "(no arguments)", files=files)

    def begun(self) -> Self:
        values = self.values()
        fields = self._fields(self.template if values is None else fill(self.template, values, self.name))
        # Built even if a function gives the instructions later, so that the call raises for a missing value.
        system = self._system_prompt(fields)
        text = fill(self.options["user_prompt_template"] or USER_TEMPLATE, fields, "user_prompt_template")
        start = TurnStarted({"role": "user", "content": with_files(text, self.call.files)})
        return self.with_call(start=start, filled=None if callable(self.options["instructions"]) else system)

    async def instruction_text(self, context: Callable[[], Context]) -> str:
        text = await super().instruction_text(context)
        return self._system_prompt(self._fields(text)) if self.call.filled is None else text

    async def prompt(self, toolkit: Toolkit, context: Callable[[], Context], has_memory: bool) -> Prompt:
        return replace(await super().prompt(toolkit, context, has_memory), wraps_instructions=True)

    def _system_prompt(self, fields: dict[str, Any]) -> str:
        template = self.options["system_prompt_template"]
        text = fill(template or SYSTEM_TEMPLATE, fields, "system_prompt_template")
        both = f"{template} {self.options['user_prompt_template']}"
        is_told = not template or "{return_type_description}" in both
        if is_told or not self._schema:
            return text
        return f"{text}\n\nReply with {fields['return_type_description']}"

    @property
    def _schema(self) -> str | None:
        assert self.output is not None
        returns, _ = self.output.read(self.name, self.options["output_mode"])
        return returns.schema_text if returns else None

    def _fields(self, description: str) -> dict[str, Any]:
        schema = self._schema
        returns = f"only JSON that fits this schema:\n{schema}" if schema else PLAIN_TEXT
        given = self.params | {"parameters": self.call.lines}
        if self.redactor:
            given = self._clean({name: template_text(value) for name, value in given.items()})
        return given | {
            "parameters_description": self.parameters_description,
            "return_type_description": returns,
            "function_description": description,
        }

    def answer(self, outcome: Outcome) -> Any:
        if (stop := outcome.stop) is None:
            return outcome.value
        raise aborted(self.name, stop.why, value_of(outcome.history))

    def plugins(self) -> list[Plugin]:
        assert self.output is not None
        answer = TypedAnswer(self.name, self.output, self.options["output_mode"])
        return [answer] if self.call.owner else [answer, OneCall()]


def _described(parameters: dict[str, inspect.Parameter]) -> str:
    lines = [
        f"- {name}" + ("" if p.annotation is p.empty else f": {_type_name(p.annotation)}")
        for name, p in parameters.items()
    ]
    return "\n".join(lines) or "(none)"


def _type_name(annotation: Any) -> str:
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    # A module's name tells the model nothing, and an address would change the prompt in each process.
    return re.sub(r"(?<![\w'\"])(?:[A-Za-z_]\w*\.|<locals>\.)+| at 0x[0-9a-fA-F]+(?=>)", "", text)


class FunctionAgent(Agent[P, Out, Mapped]):
    """A function that a model computes, as `@llm_function` gives it. Call it to get a validated value."""

    _spec: FunctionSpec

    def __init__(self, func: Callable[..., Any], spec: FunctionSpec) -> None:
        super().__init__(func, spec)
        declared = self._signature.return_annotation
        output = OutputType(
            lambda: str if declared is inspect.Signature.empty else resolve_annotation(func, declared)
        )
        self._spec = replace(self._spec, output=output, parameters_description=_described(self._parameters))
        self._blocks = not inspect.iscoroutinefunction(func)
        self._pass_for_what_it_is()

    def _pass_for_what_it_is(self) -> None:
        """Set the attributes by which `inspect`, and so web frameworks, know an async function."""
        if not (self._blocks or self._spec.options["enable_event"]):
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
        """Give a copy of the function with other options, as in `summarise.using(model="local")`.

        It takes `model` and the options of `@llm_function`. Request fields, such as `max_tokens`, go in
        `fields`. A copy is cheap enough to make one for each request.
        """
        twin = self._using(options)
        twin._pass_for_what_it_is()
        return twin

    def stream(self, /, *args: Any, **kwargs: Any) -> Outputs:
        """Call the function, and yield its events and then a `ResponseYield` with the value and its cost."""
        spec: FunctionSpec = self._spec_for(args, kwargs)
        return spec.outputs()

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        outputs = self.stream(*args, **kwargs)
        if self._spec.options["enable_event"]:
            return outputs
        return run_blocking(_value(outputs)) if self._blocks else _value(outputs)


async def _value(outputs: Outputs) -> Any:
    return (await final(outputs)).response
