"""The spec of a chat agent's turn."""

from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from agentfn.agents import modes
from agentfn.agents.answers.typed_answer import TypedAnswer
from agentfn.agents.memory import memory_plugins
from agentfn.agents.prompt import user_content
from agentfn.agents.spec import AgentSpec, ReturnMode
from agentfn.events.outcome import Outcome
from agentfn.events.outputs import Outputs
from agentfn.loop.hooks import having
from agentfn.loop.plugin import Plugin, TurnHandle
from agentfn.messages.history import MessageList, adopt

if TYPE_CHECKING:
    from agentfn.memory.lease import Scratch


class ChatSpec(AgentSpec, frozen=True, kw_only=True, eq=False):
    parameters: tuple[str, ...] = ()
    """The function's, but for the history."""
    history_parameter: str | None = None

    @property
    def mode(self) -> ReturnMode:
        return self.return_mode or ("native" if self.enable_event and not self.output else "text")

    @property
    def gives_pieces(self) -> bool:
        """Whether each chunk or reply goes out as a response."""
        # Tuples cannot take a rejected answer back, so one that is checked goes out whole, at the end.
        as_tuples = self.enable_event is False and not (self.output or having("review", self.hooks))
        return self.mode == "native" or (self.mode == "text" and as_tuples)

    def called(self, arguments: dict[str, Any]) -> Self:
        arguments = dict(arguments)
        given = arguments.pop(self.history_parameter, None) if self.history_parameter else None
        history = None if given is None else adopt(given)
        if not arguments and history and history[-1]["role"] == "user":
            message = history.pop()
        else:
            message = {"role": "user", "content": user_content(arguments) if arguments else "Go on."}
        return replace(self, arguments=arguments, history=history, message=message)

    def answer(self, outcome: Outcome, _: object = None) -> Any:
        """The final text or, under an output type, the value, if the turn has one."""
        if self.output is None:
            return outcome.text
        return outcome.value if outcome.has_value else None

    def response(self, outcome: Outcome, _: object = None) -> Any:
        """What the return mode puts in the last `ResponseYield`."""
        return modes.raw_message(outcome) if self.mode == "raw" else self.answer(outcome)

    def plugins(self) -> list[Plugin]:
        plugins = memory_plugins(self, _fork)
        return [*plugins, TypedAnswer(self.name, self.output, self.output_mode)] if self.output else plugins

    def in_mode(self) -> AsyncGenerator[Any, None]:
        """The turn as a call gives it."""
        if not self.gives_pieces:
            return self.shaped(self.outputs(self.response))
        return self.shaped(modes.native(replace(self, text_is_final=True).outputs()))

    def shaped(self, outputs: Outputs) -> AsyncGenerator[Any, None]:
        if self.enable_event is not False:
            return outputs
        return modes.pairs(outputs, as_text=self.mode == "text" and not self.output)


def _fork(
    parent: TurnHandle, message: Any, given: dict[str, Any], history: MessageList, scratch: "Scratch"
) -> Outputs:
    spec = parent.spec
    assert isinstance(spec, ChatSpec)
    first, *others = spec.parameters or ("message",)
    if unknown := given.keys() - {*others, *spec.arguments}.difference([first]):
        raise TypeError(f"a fork of {spec.name} takes no {', '.join(sorted(unknown))}")
    forked = spec.called(spec.arguments | {first: message, **given})
    forked = replace(forked, abort_signal=None, earlier=None, observers=(), screened_by=(), answers={})
    forked = replace(forked, text_is_final=False, mailbox=None, is_tool=False)
    return replace(forked, history=adopt(history), lease=scratch).outputs()
