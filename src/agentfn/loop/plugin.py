"""The seam at which memory, compaction, typed output and tracing meet the loop."""

from collections.abc import Awaitable, Callable
from io import StringIO
from typing import Any, Protocol

from msgspec import Struct

from agentfn.errors import ModelError
from agentfn.events.base import EventOrigin, ReActEvent
from agentfn.events.outcome import Stop
from agentfn.loop.channel import Channel
from agentfn.loop.controls.limits import Budget
from agentfn.loop.spec import Prompt, Spec
from agentfn.messages.content import Part
from agentfn.messages.history import MessageList
from agentfn.messages.steps import Paused, Step, TurnStarted
from agentfn.messages.transcript import Transcript
from agentfn.messages.wire import LLMResponse
from agentfn.models.base import Model
from agentfn.pending import AskedCall
from agentfn.tools.call_context import Scope
from agentfn.tools.toolkit import Toolkit


class TurnHandle(Protocol):
    """All that the other packages can see of a turn, and do to it."""

    spec: Spec
    toolkit: Toolkit
    transcript: Transcript
    channel: Channel
    origin: EventOrigin
    scope: Scope | None
    plugins: "list[Plugin]"
    budget: Budget
    start: TurnStarted | None
    """The first step, or None if the turn is being resumed. A plugin clears it if the transcript has it."""

    @property
    def stopping(self) -> bool: ...
    @property
    def reply(self) -> LLMResponse | None:
        """The model's latest reply."""

    def use_memory(self, key: str, store_id: str, scope: Scope) -> None: ...
    def stop(self, cause: Stop | None = None) -> None: ...
    def emit(self, event: ReActEvent) -> None: ...
    async def record(self, step: Step) -> None: ...
    async def gate(self) -> None:
        """Wait until the consumer has taken every event, and stop here if it has aborted."""


class Draft(Struct):
    """The next request, without its messages, while plugins may still change it."""

    model: Model
    prompt: Prompt
    fields: dict[str, Any]
    tools: list[dict[str, Any]] | None
    provider_tools: list[dict[str, Any]]
    summarise: Callable[[MessageList, dict[str, Any], Budget], Awaitable[LLMResponse]]
    """Makes a model call outside the conversation, from messages and fields. The budget counts it too."""
    needed_files: list[Part] = []
    """Files that the call fails without. Any other file that the provider rejects is left out."""


class Objection(Exception):
    """Sends an answer back. `problems` are for the error once no retry is left; None spends no retry."""

    def __init__(self, feedback: str, problems: str | None) -> None:
        self.feedback, self.problems = feedback, problems


class Plugin:
    """Takes part in one turn. Unlike a user's `Hooks`, it may record steps."""

    async def enter(self, turn: TurnHandle) -> None:
        """Called first. The user's hooks have not seen the message yet, so nothing of it may be kept."""

    async def open(self, turn: TurnHandle) -> None:
        """Called before the first step."""

    async def prepare(self, turn: TurnHandle, draft: Draft) -> None:
        """Called before each attempt at a model call, and before the user's hooks."""

    def fit(self, draft: Draft) -> None:
        """Called after the user's hooks, which may have chosen another model."""

    watches_text = False

    def text_grew(self, turn: TurnHandle, text: StringIO, ended: bool) -> None:
        """Called after each chunk with text, and after the last chunk, if `watches_text` is set."""

    def recover(self, error: ModelError) -> bool:
        """Whether the next attempt's request will be changed so that this error goes away."""
        return False

    validates = False

    def review(self, turn: TurnHandle, is_cut: bool) -> Any:
        """If `validates` is set, give the value that the final reply stands for, or raise `Objection`."""

    async def record(self, step: Step) -> None:
        """Called for each step, in order, before the event that reports it."""

    def observe(self, event: ReActEvent) -> None:
        """For each of the turn's own events but the streamed ones, in the task that sends it.

        It also gets the events of compaction's model calls, which the consumer does not.
        """

    async def defer(self, call: AskedCall) -> str | None:
        """Keep a call of this turn or of a child until somebody else has decided, and give its id."""
        return None

    async def before_pause(self) -> None:
        """Let work end that the pause would cut off. An abort or a limit cancels this."""

    def save(self, pause: Paused) -> None:
        """Add what must outlast the pause to its step, which has not been recorded yet."""

    def restore(self, pause: Paused) -> None:
        """Called after `open` in a resumed turn, with its latest pause."""

    async def finish(self) -> None:
        """Called after the last step however the turn ends, before its end is recorded."""

    async def close(self) -> None:
        """Called last, before `ReactEndEvent`."""
