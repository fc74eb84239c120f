"""The part of a spec that the loop does not read: the template, memory and the form of the answer."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from agentfn.agents.answers.typed_answer import OutputMode, OutputType
from agentfn.agents.modes import observed
from agentfn.agents.prompt import (
    field_names,
    fill,
    first_field,
    system_prompt,
    template_values,
    warn_of_unfilled,
)
from agentfn.events.outcome import Outcome
from agentfn.events.outputs import Outputs
from agentfn.loop.plugin import Plugin
from agentfn.loop.spec import Prompt, Spec
from agentfn.loop.stream import stream_turn
from agentfn.messages.history import Message, MessageList
from agentfn.messages.steps import TurnStarted
from agentfn.tools.context import Context
from agentfn.tools.toolkit import Toolkit
from agentfn.user_code import call_user_function

if TYPE_CHECKING:
    from agentfn.memory.lease import Lease, Scratch
    from agentfn.memory.reference import SelfReference

Instructions = str | Callable[[Context], Any]
Params = Mapping[str, Any]
ReturnMode = Literal["text", "raw", "native"]


class Shared(Struct):
    """What all copies of one agent share, so that no copy builds it again."""

    outputs: dict[Any, OutputType] = {}
    """By the `output_type` that they were made from."""
    recaps: Any = None
    """Without memory, the summaries of all its conversations."""


class AgentSpec(Spec, frozen=True, kw_only=True, eq=False):
    docstring: str = ""
    instructions: Instructions | None = None
    template_params: Params | None = None
    """From `using`."""
    call_params: Params | None = None
    loose_params: Params = {}
    """From another agent. They fill the fields that they match, and the others stay."""
    shared_params: Params = {}
    """What its nested agents get: those from `using`, here or on an ancestor."""
    filled: str | None = None
    """The instructions as they were at the call, since a value's text may change before the turn begins."""
    was_handed_over: bool = False

    self_reference: "SelfReference | None" = None
    own_key: str | None = None
    """From the decorator."""
    users_key: str | None = None
    """From the call or from `using`, so presumably one of many."""
    parents_memory: "tuple[SelfReference | None, str] | None" = None
    """The store and the key of the nearest ancestor that has a `users_key`."""
    auto_compact: bool | None = None
    lease: "Lease | Scratch | None" = None
    """In place of the usual one on the key, for a fork or a worker."""

    output: OutputType | None = None
    output_mode: OutputMode = "auto"
    return_mode: ReturnMode | None = None
    enable_event: bool | None = None
    observers: tuple[Callable[[Any], Any], ...] = ()

    arguments: dict[str, Any] = {}
    message: Message | None = None
    """Made of the arguments, before any template is applied."""
    shared: Shared

    @property
    def memory_key(self) -> str | None:
        """None if memory is off. A nested agent may get a derived key in place of its name."""
        if self.users_key is not None:
            return self.users_key
        return self.own_key or (self.name if self.self_reference else None)

    @property
    def template(self) -> str:
        """Empty if the instructions are a function, whose result is never expanded."""
        given = self.instructions
        return self.docstring if given is None else given if isinstance(given, str) else ""

    @property
    def params(self) -> dict[str, Any]:
        return {**self.loose_params, **(self.template_params or {}), **(self.call_params or {})}

    def values(self) -> dict[str, str] | None:
        """The text for each of the template's fields, or None if the template is sent as it is."""
        if self.template_params is not None or self.call_params is not None:
            return template_values(self.template, self.params, f"the docstring of {self.name}")
        if not self.loose_params or self.loose_params.keys().isdisjoint(names := field_names(self.template)):
            return None
        return {name: str(self.loose_params.get(name, f"{{{name}}}")) for name in names}

    def called(self, arguments: dict[str, Any]) -> Self:
        """With the message that these arguments make."""
        raise NotImplementedError

    def begun(self) -> Self:
        """With the first step, which needs all the template's values."""
        if self.message is None:
            return self
        values = self.values()
        filled = (
            None if values is None or callable(self.instructions) else fill(self.template, values, self.name)
        )
        if values is not None and self.handoffs:  # a resumed turn has only the values in this step
            params = self.params
            values |= {name: str(params[name]) for name in self._later_fields() if name in params}
        return replace(self, start=TurnStarted(self.message, values), filled=filled)

    def _later_fields(self) -> set[str]:
        targets = (target for target in self.handoffs if isinstance(target, AgentSpec))
        return {name for each in targets for name in (*field_names(each.template), *each._later_fields())}

    async def instruction_text(self, context: Callable[[], Context]) -> str:
        if callable(self.instructions):
            text = await call_user_function(self.instructions, context())
            if not isinstance(text, str):
                raise TypeError(f"the instructions of {self.name} must give text, not {type(text).__name__}")
            return text
        has_no_values = self.template_params is None and self.call_params is None and not self.loose_params
        is_docstring = self.start and self.instructions is None and "{" in self.docstring
        if has_no_values and is_docstring and (field := first_field(self.docstring)):
            warn_of_unfilled(field, self.name)
        if self.filled is not None:
            return self.filled
        return self.template if (values := self.values()) is None else fill(self.template, values, self.name)

    async def prompt(self, toolkit: Toolkit, context: Callable[[], Context], has_memory: bool) -> Prompt:
        prompt = system_prompt(await self.instruction_text(context), toolkit, has_memory)
        prompt.history_overrides = not self.was_handed_over
        return prompt

    def answer(self, outcome: Outcome, history: Callable[[], MessageList]) -> Any:
        raise NotImplementedError

    def outputs(self, respond: Callable[[Outcome, Any], Any] | None = None) -> Outputs:
        """The one way to start a turn. It gives the events and then the answer, whatever the return mode."""
        outputs = stream_turn(self, type(self).plugins, respond or self.answer)
        for observer in self.observers:
            outputs = observed(outputs, observer)
        return outputs

    def plugins(self) -> list[Plugin]:
        raise NotImplementedError

    def child(self, parent: Spec) -> Self:
        assert isinstance(parent, AgentSpec)
        key = parent.users_key
        return replace(
            super().child(parent),
            loose_params={**parent.shared_params, **self.loose_params},
            shared_params={**parent.shared_params, **self.shared_params},
            parents_memory=parent.parents_memory if key is None else (parent.self_reference, key),
        ).begun()

    def handed_to(self, target: Spec) -> Self:
        assert isinstance(target, AgentSpec)
        return replace(
            super().handed_to(target),
            docstring=target.docstring,
            instructions=target.instructions,
            template_params=target.template_params,
            call_params=None,
            loose_params=self.params,
            shared_params={**self.shared_params, **target.shared_params},
            filled=None,
            was_handed_over=True,
        )

    def resumed(self, start: TurnStarted) -> Self:
        if start.template_params is None:
            return self
        return replace(self, call_params={**start.template_params, **(self.call_params or {})})
