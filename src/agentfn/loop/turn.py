"""The state of one turn, which its steps share. No other package imports it."""

import asyncio
import os
import time
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from agentfn.errors import OutputError
from agentfn.events.base import EventOrigin, ReActEvent, now
from agentfn.events.outcome import Outcome, Stop
from agentfn.events.types import (
    STREAMED_EVENTS,
    CommonFields,
    LLMCallStartEvent,
    LLMChunkArriveEvent,
    ReactIterationStartEvent,
    ToolCallsBatchStartEvent,
)
from agentfn.loop.channel import Channel
from agentfn.loop.controls.abort import AbortSignal
from agentfn.loop.controls.limits import Budget
from agentfn.loop.controls.mailbox import Mailbox
from agentfn.loop.marking import Marker
from agentfn.loop.plugin import Plugin, Scope, TurnHandle
from agentfn.loop.spec import Prompt, Spec
from agentfn.messages.deferred import GrowingText
from agentfn.messages.history import RepairedHistory
from agentfn.messages.steps import Counted, Replied, Step
from agentfn.messages.transcript import Transcript
from agentfn.messages.wire import LLMResponse
from agentfn.tools.call_context import CallContext
from agentfn.tools.toolkit import Toolkit

_VOID_AFTER_STOP = STREAMED_EVENTS | {ReactIterationStartEvent, LLMCallStartEvent, ToolCallsBatchStartEvent}
"""Events that a stopped turn drops: pieces of a reply, and announcements of steps that will not start."""
_NO_TOOLS, _NEVER = Toolkit(), AbortSignal()


@dataclass
class Nesting:
    """Makes a turn the child of another."""

    outer: "Turn"
    parent: Spec
    origin: dict[str, Any]
    """The fields in which the inner turn's origin differs from the outer turn's."""
    cell: CallContext | None
    """The context of the cell that has called this turn or one around it, if a cell has."""
    is_shown: bool
    """False for an agent that is merely awaited, whose events stay out of the outer stream."""
    by_hook: bool = False
    """A hook has started the inner turn, and may take its answer for a verdict."""
    relayed: ReActEvent | None = None
    """The last of the inner turn's events that the outer turn has got."""


nesting: ContextVar[Nesting | None] = ContextVar("nesting", default=None)
"""Set around the reading of an inner turn, which may be behind any number of a user's wrappers."""


class Turn:
    """The methods without a docstring have one in `TurnHandle`."""

    def __init__(self, spec: Spec, plugins: list[Plugin], within: Nesting | None) -> None:
        self.spec = self.called_as = spec
        """A hand-off changes `spec`, and `called_as` stays the first agent's."""
        self.plugins = plugins
        self.start = spec.call.start
        self.transcript = Transcript(list(spec.call.history or ()))
        self.repaired, self.marker = RepairedHistory(), Marker(self.transcript)
        self.toolkit, self.prompt = _NO_TOOLS, Prompt()
        """Both are made from the spec as the turn begins, and again at a hand-off."""
        self.outcome = Outcome(agent_name=spec.name)
        self.had_paused = False
        self.memos: dict[str, Any] = {}
        """What waiting tools must remember, by call id. It goes into the `Paused` step."""
        self.reviewed = False
        """The answer has passed the plugins and the hooks."""
        self.text: GrowingText | None = None
        """The text so far of the reply that is being streamed."""

        self.mailbox: Mailbox | None = None
        self.iteration = self.model_calls = self.tool_calls = self.forks = self._rejections = 0
        self.pauses = 0
        """How many of the latest replies in a row their provider has paused."""
        self.began = time.perf_counter()
        """When the turn would have begun, had it never been paused or interrupted."""

        self.channel = Channel()
        self.reader: asyncio.Task[Any] | None = None
        """The task in which the consumer last waited for an event."""
        self.early: list[ReActEvent] | None = []
        """Hooks' events that wait for `ReactStartEvent` to go first. None once that is out."""
        self.signal = spec.options["abort_signal"] or _NEVER
        self.stopped = False
        self._limit: str | None = None
        self.timer: asyncio.TimerHandle | None = None
        self.interruptible: asyncio.Task[None] | None = None
        """The turn's task, for as long as it is at work and not cleaning up."""

        shown = within if within and within.is_shown else None
        # A task that a tool has left behind may outlive its turn, whose budget and abort are then over.
        outer = self.outer = within.outer if within and (shown or not within.outer.channel.ended) else None
        self.outer_call_id: str | None = within.origin["tool_call_id"] if within else None
        self.inner: dict[Turn, asyncio.Future[None]] = {}
        """The running forks and nested turns. Each future is done when this stream has all their events."""
        self.budget: Budget = Budget(spec.options["limits"], outer.budget if outer else None)
        self.scope: Scope | None = within.outer.scope if within else None
        self.memory_key: str | None = None
        self.cell = within.cell if within else None
        self.can_pause: bool = spec.call.may_pause
        if shown:
            self.can_pause = spec.call.is_tool and shown.outer.can_pause and self.cell is None
        elif within and spec.options["approve"] is None:  # the person who would answer would never be asked
            self.can_pause &= not (spec.approvers or spec.call.is_served)
        self.loop = asyncio.get_running_loop()
        self.answers: dict[str, Any] = outer.answers if outer and spec.call.is_tool else spec.answers
        ids = os.urandom(32).hex()
        self.trace_id: str = shown.outer.trace_id if shown else ids[:32]
        self.origin: EventOrigin = EventOrigin(ids[32:48], ids[48:])
        if shown:
            own = {"agent_call_id": ids[48:], "parent_agent_call_id": shown.outer.origin.agent_call_id}
            self.origin = replace(shown.outer.origin, **own | shown.origin)
        if (earlier := spec.call.earlier) is not None:
            self.trace_id, self.origin, self.iteration = earlier.trace_id, earlier.origin, earlier.iterations
            self.model_calls, self.tool_calls = earlier.model_calls, earlier.tool_calls
            self.began -= earlier.seconds
            self.budget.carry_over(earlier.all_model_calls, earlier.usage, earlier.cost)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.began

    def start_timer(self) -> None:
        if (limits := self.spec.options["limits"]) and (seconds := limits.seconds) is not None:
            if self.timer is not None:
                self.timer.cancel()
            self.timer = self.loop.call_later(float(seconds) - self.seconds, self.stop, "seconds")

    def use_memory(self, key: str, store_id: str, scope: Scope) -> None:
        self.memory_key, self.scope = key, scope
        self.marker.use_key(key, scope.is_conversation)
        self.origin = replace(self.origin, memory_key=key, selfref_instance_id=store_id)

    def resume_instead(self) -> None:
        self.start = None

    @property
    def reply(self) -> LLMResponse | None:
        return self.outcome.reply.get() if self.outcome.reply else None

    async def record(self, step: Step) -> None:
        self.marker.mark(step, self.spec, self.toolkit)
        has_begun = self.early is None  # before that, the budget lacks what a resumed turn has spent
        if self.memory_key is not None and isinstance(step, Counted) and has_begun:
            step.spent = self.budget.so_far(self.seconds)
        elif self.spec.options["limits"] and isinstance(step, Replied) and "tool_calls" in step.message:
            self.marker.mark_spent(step, self.budget.so_far(self.seconds))
        self.transcript.apply(step)
        for plugin in self.plugins:
            await plugin.record(step)

    def accept(self, value: Any) -> None:
        self.outcome.value = value

    def spend_retry(self, problems: str, reply: str) -> None:
        self._rejections += 1
        if self._rejections > self.spec.options["output_retries"]:
            shown = reply if len(reply) <= 4000 else f"{reply[:3000]} [...] {reply[-1000:]}"
            error = OutputError(f"{self.spec.name} got no valid value:\n{problems}\nThe last reply:\n{shown}")
            error.reply = reply
            raise error from None

    async def spend_model_call(self) -> None:
        """Count a call toward the budget, or stop the turn if that is spent."""
        if limit := self.budget.spent():
            self.stop(limit)
            await self.gate()
        self.budget.count_calls()

    def count_fork(self) -> int:
        self.forks += 1
        return self.outer.count_fork() if self.outer else self.forks

    def emit(self, event: ReActEvent, origin: EventOrigin | None = None) -> None:
        """Send one of this turn's events."""
        self.stamp(event, origin or self.origin)
        if self.plugins and type(event) not in STREAMED_EVENTS:
            for plugin in self.plugins:
                plugin.observe(event)
        self.pass_on(event)

    def show_plugins(self, event: ReActEvent) -> None:
        self.stamp(event, self.origin)
        for plugin in self.plugins:
            plugin.observe(event)

    def stamp(self, event: ReActEvent, origin: EventOrigin) -> None:
        event.trace_id = self.trace_id
        event.func_name = self.spec.name
        event.iteration = self.iteration
        event.origin = origin

    def common_fields(self) -> CommonFields:
        """The time and what `stamp` sets, for the events of chunks that have arrived together."""
        return now(), self.trace_id, self.spec.name, self.iteration, self.origin

    def pass_on(self, event: ReActEvent) -> None:
        if self.early is not None:
            self.early.append(event)
        elif not (self.stopped and type(event) in _VOID_AFTER_STOP):
            self.channel.events.append(event)
            self.channel.wake_reader()

    @property
    def has_unread_events(self) -> bool:
        return bool(self.channel.events)

    async def events_taken(self) -> None:
        await self.channel.taken()

    def would_wait_for_ever(self, other: TurnHandle) -> bool:
        if other is self or not isinstance(other, Turn):
            return False
        return other.reader is self.reader and other.channel.unattended

    async def gate(self) -> None:
        await self.channel.taken()
        if self.stopping:
            self.stop()
            await asyncio.Future()  # until the cancellation arrives

    @property
    def stopping(self) -> bool:
        return self.stopped or self.signal.is_aborted or (self.outer is not None and self.outer.stopping)

    @property
    def cause(self) -> Stop | None:
        """What has stopped this turn, or one around it, for good. None if its consumer has merely left."""
        if self._limit or self.signal.is_aborted:
            reason, redactor = self.signal.reason, self.spec.redactor
            return Stop(self._limit, redactor.text(reason) if redactor else reason)
        return self.outer.cause if self.outer else None

    def stop(self, limit: str | None = None) -> None:
        """Interrupt the work, and take back the undelivered events that this makes void."""
        if self.stopped:
            return
        self.stopped, self._limit = True, limit
        if self.interruptible is not None:
            self.interruptible.cancel()
        for inner in self.inner:
            inner.stop()
        events = self.channel.events
        if self.text is not None:
            unread = (e for e in events if isinstance(e, LLMChunkArriveEvent) and e.origin is self.origin)
            self.text.length -= sum(len(event.delta) for event in unread)
        kept = [event for event in events if type(event) not in _VOID_AFTER_STOP]
        events.clear()
        events.extend(kept)
