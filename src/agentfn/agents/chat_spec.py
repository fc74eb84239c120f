"""The spec of a chat agent's turn."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar, Self

from msgspec.structs import replace

from agentfn.agents.answers.typed_answer import OutputType, TypedAnswer
from agentfn.agents.inheriting import InheritingSpec
from agentfn.agents.memory import memory_plugins
from agentfn.agents.options import CHAT_OPTIONS, AllChatOptions, target_of
from agentfn.agents.prompt import fill, user_content
from agentfn.errors import ConfigError
from agentfn.events.outcome import Outcome
from agentfn.events.outputs import Outputs
from agentfn.loop.controls.declaring import Declared
from agentfn.loop.detours.handoffs import Transfer
from agentfn.loop.plugin import Plugin, TurnHandle
from agentfn.loop.spec import Spec
from agentfn.messages.history import MessageList, adopt
from agentfn.messages.steps import TurnStarted
from agentfn.tools.annotations import for_pydantic

if TYPE_CHECKING:
    from agentfn.memory.lease import Scratch

MAX_OUTPUT_TYPES = 64
"""An agent keeps the schemas of this many of the types that `using` has given it."""


class ChatSpec(InheritingSpec, frozen=True, kw_only=True, eq=False):
    OPTIONS: ClassVar[Declared] = CHAT_OPTIONS
    POSITIONAL: ClassVar[tuple[str, ...]] = (
        *("toolkit", "max_tool_calls", "stream", "return_mode", "enable_event"),
        *("self_reference", "self_reference_key"),
    )

    options: AllChatOptions
    parameters: tuple[str, ...] = ()
    """The function's parameters, without the history."""
    history_parameter: str | None = None

    @property
    def handoffs(self) -> tuple[Spec, ...]:
        given = self.options["handoffs"]
        return tuple(each if isinstance(each, Spec) else target_of(each()) for each in given) if given else ()

    def _changed(self, changes: dict[str, Any]) -> Self:
        spec = super()._changed(changes)
        if "output_type" in changes:
            spec = replace(spec, output=self._output_for(changes["output_type"]))
        if spec.output and (mode := spec.options["return_mode"]) not in (None, "text"):
            raise ConfigError(f"return_mode={mode!r} has no place for the value of an output_type")
        if (targets := spec.options["handoffs"]) and changes.keys() & {"handoffs", "toolkit"}:
            known = (Transfer(each) for each in targets if isinstance(each, Spec))
            spec.toolkit.plus(known)  # raises if two have one name
        return spec

    def _output_for(self, annotation: Any) -> OutputType | None:
        if annotation is None:
            return None
        output, known = OutputType(lambda: for_pydantic(annotation, {}), in_chat=True), self.shared.outputs
        with suppress(TypeError):  # not every annotation can be hashed
            if annotation in known or len(known) < MAX_OUTPUT_TYPES:
                return known.setdefault(annotation, output)
        return output

    def called(self, arguments: dict[str, Any]) -> Self:
        arguments = dict(arguments)
        given = arguments.pop(self.history_parameter, None) if self.history_parameter else None
        history = None if given is None else adopt(given)
        if not arguments and history and history[-1]["role"] == "user":
            message = history.pop()
        else:
            content = user_content(arguments, self.func) if arguments else "Go on."
            message = {"role": "user", "content": content}
        return self.with_call(arguments=arguments, history=history, message=message)

    def begun(self) -> Self:
        if (message := self.call.message) is None:
            return self
        if (values := self.values()) is not None and self.handoffs:
            values |= self.values_for_handoffs()
        is_text = values is not None and not callable(self.options["instructions"])
        filled = fill(self.template, values or {}, self.name) if is_text else None
        return self.with_call(start=TurnStarted(message, values), filled=filled)

    def answer(self, outcome: Outcome) -> Any:
        """The final text or, under an output type, the value, if the turn has one."""
        if self.output is None:
            return outcome.text
        return outcome.value if outcome.has_value else None

    def plugins(self) -> list[Plugin]:
        plugins = memory_plugins(self, self.options["auto_compact"], _fork)
        if self.output:
            plugins.append(TypedAnswer(self.name, self.output, self.options["output_mode"]))
        return plugins


def _fork(
    parent: TurnHandle, message: Any, given: dict[str, Any], history: MessageList, scratch: "Scratch"
) -> Outputs:
    spec = parent.spec
    assert isinstance(spec, ChatSpec)
    first, *others = spec.parameters or ("message",)
    if unknown := given.keys() - {*others, *spec.call.arguments}.difference([first]):
        raise TypeError(f"a fork of {spec.name} takes no {', '.join(sorted(unknown))}")
    forked = spec.called(spec.call.arguments | {first: message, **given})
    forked = replace(forked, observers=()).with_options(abort_signal=None, answers={})
    forked = forked.with_call(earlier=None, screened_by=(), text_is_final=False, mailbox=None, is_tool=False)
    return forked.with_call(history=adopt(history), lease=scratch).outputs()
