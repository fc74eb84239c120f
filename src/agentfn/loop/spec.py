"""`Spec`: everything that one turn is to do. That is an agent's options, and one call of it."""

from collections.abc import Callable
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from agentfn.loop.controls.earlier import Earlier
from agentfn.loop.controls.hooks import Hooks, having, joined
from agentfn.loop.controls.limits import Meter
from agentfn.loop.controls.mailbox import Mailbox
from agentfn.loop.controls.options import Approver, TurnOptions
from agentfn.loop.controls.redaction import Redactor
from agentfn.messages.history import MessageList
from agentfn.messages.steps import TurnStarted
from agentfn.models.base import Model
from agentfn.tools.context import Context
from agentfn.tools.tool import Tool
from agentfn.tools.toolkit import Toolkit


class Prompt(Struct):
    """The system prompt's sections, in order."""

    tool_guidance: str = ""
    instructions: str = ""
    experience: str = ""
    notice: str = ""
    answer_format: str = ""
    principles: str = ""
    """Reminder to call tools natively. Added only when we add other text to the prompt."""
    wraps_instructions: bool = False
    """Whether `instructions` has words of ours around the user's."""

    def render(self, from_history: str | None = None) -> str:
        given = self.instructions if from_history is None else from_history
        has_our_words = self.tool_guidance or self.experience or self.answer_format or self.wraps_instructions
        after = (self.experience, self.notice, self.answer_format, self.principles if has_our_words else "")
        return "\n\n".join(filter(None, (self.tool_guidance, given, *after)))


class Call(Struct, frozen=True, kw_only=True, eq=False):
    """What belongs to one call of an agent, and not to the agent."""

    start: TurnStarted | None = None
    """The first step. None resumes the last turn."""
    history: MessageList | None = None
    mailbox: Mailbox | None = None
    """Where its steering messages wait."""
    client_tools: tuple[Tool, ...] = ()
    """A web client's own tools. They follow a hand-off, give way to the agent's, and reach no child."""
    is_tool: bool = False
    """The agent is in its parent's toolkit, so a resumed parent runs it again. No other child can pause."""
    outer_hooks: tuple[Hooks, ...] = ()
    """The hooks of the turns around it, whose `redact`, `before_model` and `around_tool` apply to it too."""
    outer_approvers: tuple[Approver, ...] = ()
    """The approvers that come after its own: its parent's, or those of the agents that have had the turn."""
    callers_approver: Approver | None = None
    """The approver from a call or `using`. It stands for the person, so it answers in place of `LATER`."""
    handed_by: "Spec | None" = None
    """After a hand-off, the agent that was called."""
    may_pause: bool = True
    """False if nobody could resume the turn."""
    screened_by: tuple[Hooks, ...] = ()
    """The hooks whose `on_message` has already seen `start`, in another process."""
    asks_user: bool = False
    """A call that needs approval and has no approver pauses, as in a web thread."""
    within_user: bool = False
    """A turn around this one works for a user, whether or not this one does."""
    meter: Meter | None = None
    way: tuple[str, ...] | None = ()
    """The tools that lead to this agent from its conversation's. None if a later turn could not find it."""
    approved: str = ""
    """The id of the deferred call that this turn is there to run."""
    text_is_final: bool = False
    """Streamed text goes out as the response, so a reply that breaks off cannot be retried."""
    stand_in: Model | None = None
    """A test's model, which is asked whichever model a hook or a hand-off would choose."""
    earlier: Earlier | None = None


class Spec(Struct, frozen=True, kw_only=True, eq=False):
    """A spec never changes: `using`, a call, a child and a hand-off each make a new one from another."""

    options: TurnOptions
    """Every option, checked. The properties below give those whose type the check has narrowed."""
    call: Call
    docstring: str = ""

    @property
    def name(self) -> str:
        return self.options["name"]

    @property
    def model(self) -> Model:
        return self.call.stand_in or self.options["model"]  # type: ignore[return-value]

    @property
    def toolkit(self) -> Toolkit:
        return self.options["toolkit"]  # type: ignore[return-value]

    @property
    def hooks(self) -> tuple[Hooks, ...]:
        return self.options["hooks"]  # type: ignore[return-value]

    @property
    def answers(self) -> dict[str, Any]:
        return self.options["answers"]  # type: ignore[return-value]

    @property
    def user_id(self) -> str | None:
        return self.options["user_id"] or None  # type: ignore[return-value]

    @property
    def has_user(self) -> bool:
        return self.call.within_user or bool(self.options["user_id"])

    @property
    def all_hooks(self) -> tuple[Hooks, ...]:
        return joined(outer, self.hooks) if (outer := self.call.outer_hooks) else self.hooks

    @property
    def redactor(self) -> Redactor | None:
        hooks = self.all_hooks and having("redact", self.all_hooks)
        return Redactor(hooks) if hooks else None

    @property
    def approvers(self) -> tuple[Approver, ...]:
        own, outer = self.options["approve"], self.call.outer_approvers
        return outer if own is None else (own, *(each for each in outer if each != own))

    @property
    def handoffs(self) -> "tuple[Spec, ...]":
        return ()

    async def prompt(self, toolkit: Toolkit, context: Callable[[], Context], has_memory: bool) -> Prompt:
        raise NotImplementedError

    def with_options(self, **checked: Any) -> Self:
        return replace(self, options={**self.options, **checked})

    def with_call(self, **changes: Any) -> Self:
        return replace(self, call=replace(self.call, **changes))

    def child(self, parent: "Spec", conversation_id: Callable[[], str | None]) -> Self:
        """The one rule for every agent that runs inside a turn. `link` joins the budget and the abort.

        Args:
            conversation_id: Gives the id of the parent's conversation, if that has no memory key.
        """
        raise NotImplementedError

    def metered(self) -> Self:
        """A copy whose `meter` has the agent's user and quota. It raises if either lacks what it needs."""
        raise NotImplementedError

    def for_hooks(self) -> Self:
        """The parent of an agent that a hook runs. It passes on only `redact`, or the hook would recur."""
        return self.with_options(hooks=()).with_call(outer_hooks=tuple(filter(None, [self.redactor])))

    def once_ended(self) -> Self:
        """The parent of an agent in a task that has outlived the turn, and may by now work for anybody."""
        raise NotImplementedError

    def handed_to(self, target: "Spec") -> Self:
        """The spec for the rest of this turn, under one of `handoffs`."""
        raise NotImplementedError

    def resumed(self, start: TurnStarted) -> Self:
        """A copy with what was stored of the call that began the turn."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<spec of {self.name}>"  # the deps and the fields may hold credentials
