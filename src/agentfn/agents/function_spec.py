"""The spec of a typed function's call: its prompt templates and its value."""

import inspect
import re
from collections.abc import Callable
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from agentfn.agents.answers.typed_answer import TypedAnswer
from agentfn.agents.inheriting import InheritingSpec
from agentfn.agents.memory import OneCall
from agentfn.agents.options import FUNCTION_OPTIONS, AllFunctionOptions
from agentfn.agents.prompt import argument_lines, field_names, fill, with_files
from agentfn.agents.spec import AgentCall
from agentfn.errors import ConfigError, aborted
from agentfn.events.outcome import Outcome
from agentfn.loop.controls.declaring import Declared
from agentfn.loop.controls.hooks import having
from agentfn.loop.plugin import Plugin
from agentfn.loop.spec import Prompt
from agentfn.messages.content import Part
from agentfn.messages.history import MessageList
from agentfn.messages.steps import TurnStarted
from agentfn.tools.context import Context
from agentfn.tools.toolkit import Toolkit

SYSTEM_TEMPLATE = """\
Act as the function described here. The user gives its arguments, and you give its result.

{function_description}

Parameters:
{parameters_description}

Result: {return_type_description}"""
USER_TEMPLATE = "{parameters}"


class FunctionCall(AgentCall, frozen=True, kw_only=True, eq=False):
    lines: str = ""
    """The arguments as text."""
    files: list[Part] = []


class FunctionSpec(InheritingSpec, frozen=True, kw_only=True, eq=False):
    OPTIONS: ClassVar[Declared] = FUNCTION_OPTIONS
    POSITIONAL: ClassVar[tuple[str, ...]] = (
        *("toolkit", "max_tool_calls", "enable_event"),
        *("system_prompt_template", "user_prompt_template"),
    )

    options: AllFunctionOptions
    call: FunctionCall = FunctionCall()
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
        returns = (
            f"only JSON that fits this schema:\n{schema}" if schema else "plain text, with nothing around it."
        )
        given = self.params | {"parameters": self.call.lines}
        return (self._clean(given) if self.redactor else given) | {
            "parameters_description": self.parameters_description,
            "return_type_description": returns,
            "function_description": description,
        }

    def answer(self, outcome: Outcome, history: Callable[[], MessageList]) -> Any:
        if (stop := outcome.stop) is None:
            return outcome.value
        raise aborted(
            self.name, f"the limit on {stop.limit} is spent" if stop.limit else stop.reason, history()
        )

    def plugins(self) -> list[Plugin]:
        assert self.output is not None
        answer = TypedAnswer(self.name, self.output, self.options["output_mode"])
        return [answer] if self.call.owner else [answer, OneCall()]


def described(parameters: dict[str, inspect.Parameter]) -> str:
    lines = [
        f"- {name}" + ("" if p.annotation is p.empty else f": {_type_name(p.annotation)}")
        for name, p in parameters.items()
    ]
    return "\n".join(lines) or "(none)"


def _type_name(annotation: Any) -> str:
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    # A module's name tells the model nothing.
    return re.sub(r"(?<![\w'\"])(?:[A-Za-z_]\w*\.|<locals>\.)+", "", text)
