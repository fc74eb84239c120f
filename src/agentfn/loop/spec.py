"""`Spec`: everything that one call of an agent is to do."""

from collections.abc import Callable
from typing import Any, Self

from msgspec import UNSET, Struct
from msgspec.structs import replace

from agentfn.events.base import EventOrigin
from agentfn.loop.abort import AbortSignal
from agentfn.loop.hooks import Hooks, joined
from agentfn.loop.limits import Limits
from agentfn.loop.mailbox import Mailbox
from agentfn.messages.history import MessageList
from agentfn.messages.steps import TurnStarted
from agentfn.messages.wire import Cost, LLMUsage
from agentfn.models.base import Model
from agentfn.tools.context import Context
from agentfn.tools.tool import Tool
from agentfn.tools.toolkit import Toolkit

Approver = Callable[[Any], Any]


class Prompt(Struct):
    """The system prompt's sections, in order."""

    tool_guidance: str = ""
    instructions: str = ""
    experience: str = ""
    notice: str = ""
    answer_format: str = ""
    principles: str = ""
    """Sent only beside other words of ours, which might lead a model to write a call out as text."""
    wraps_instructions: bool = False
    """Whether `instructions` has words of ours around the user's."""
    history_overrides: bool = True
    """Whether a system message in the history takes the place of `instructions`."""

    def render(self, from_history: str | None = None) -> str:
        given = self.instructions if from_history is None or not self.history_overrides else from_history
        has_our_words = self.tool_guidance or self.experience or self.answer_format or self.wraps_instructions
        sections = (
            self.tool_guidance,
            given,
            self.experience,
            self.notice,
            self.answer_format,
            self.principles if has_our_words else "",
        )
        return "\n\n".join(filter(None, sections))


class Earlier(Struct, frozen=True):
    """Who a turn is in a stored run, and what the run's earlier attempts have spent."""

    trace_id: str
    origin: EventOrigin
    iterations: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    seconds: float = 0
    all_model_calls: int = 0
    """With those of its children."""
    usage: LLMUsage | None = None
    cost: Cost = None


class Spec(Struct, frozen=True, kw_only=True, eq=False):
    """It is never changed: `using`, a call, a child and a hand-off each make a new one from another."""

    # The agent.
    name: str = ""
    description: str = ""
    """For the model of an agent that may hand a turn to this one."""
    model: Model
    toolkit: Toolkit
    handoffs: "tuple[Spec, ...]" = ()
    fields: dict[str, Any] = {}
    stream: bool = False
    max_tool_calls: int | None = 200
    output_retries: int = 2
    too_long_to_file: bool = False

    # What a child has from its parent.
    deps: Any = UNSET
    approve: Approver | None = None
    pauses_for_approval: bool = False
    """Where there is no approver. Unlike `approve=LATER`, it gives way to that of a hand-off's target."""
    limits: Limits | None = None
    abort_signal: AbortSignal | None = None
    hooks: tuple[Hooks, ...] = ()
    outer_hooks: tuple[Hooks, ...] = ()
    """Its ancestors', whose `before_model` and `around_tool` stand around its own."""

    # The call.
    start: TurnStarted | None = None
    """The first step. None resumes the last turn."""
    history: MessageList | None = None
    answers: dict[str, Any] = {}
    """To the calls that a paused turn waits for, by id."""
    mailbox: Mailbox | None = None
    client_tools: tuple[Tool, ...] = ()
    """A web client's own. They follow a hand-off, give way to the agent's, and reach no child."""
    is_tool: bool = False
    """It is in its parent's toolkit, so a resumed parent runs it again. No other child can pause."""
    screened_by: tuple[Hooks, ...] = ()
    """Those whose `on_message` has already seen `start`, in another process."""
    text_is_final: bool = False
    """Streamed text goes out as the response, so a reply that breaks off cannot be retried."""
    stand_in: Model | None = None
    """A test's model. It is `model`, and stays so whichever a hook or a hand-off would choose."""
    earlier: Earlier | None = None

    @property
    def all_hooks(self) -> tuple[Hooks, ...]:
        return joined(self.outer_hooks, self.hooks) if self.outer_hooks else self.hooks

    async def prompt(self, toolkit: Toolkit, context: Callable[[], Context], has_memory: bool) -> Prompt:
        raise NotImplementedError

    def child(self, parent: "Spec") -> Self:
        """The one rule for nested agents and forks. `Turn` links the budget and the abort, which are live."""
        return replace(
            self,
            deps=parent.deps if self.deps is UNSET else self.deps,
            approve=self.approve or parent.approve,
            pauses_for_approval=parent.pauses_for_approval,
            outer_hooks=parent.all_hooks,
            client_tools=(),
        )

    def handed_to(self, target: "Spec") -> Self:
        """The rest of this turn, under one of `handoffs`."""
        theirs = ("name", "toolkit", "handoffs", "fields")
        return replace(
            self,
            **{name: getattr(target, name) for name in theirs},
            model=self.stand_in or target.model,
            deps=self.deps if target.deps is UNSET else target.deps,
            approve=self.approve or target.approve,
            hooks=joined(self.hooks, target.hooks),
            too_long_to_file=self.too_long_to_file or target.too_long_to_file,
        )

    def resumed(self, start: TurnStarted) -> Self:
        """With what was stored of the call that began the turn."""
        return self

    def __repr__(self) -> str:
        return f"<spec of {self.name}>"  # the deps and the fields may hold credentials
