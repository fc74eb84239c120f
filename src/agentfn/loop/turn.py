"""The state of one turn, which its steps share."""

import asyncio
import os
import time
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from agentfn.events.base import EventOrigin, ReActEvent
from agentfn.events.types import (
    STREAMED_EVENTS,
    LLMCallStartEvent,
    LLMChunkArriveEvent,
    ReactIterationStartEvent,
    ToolCallsBatchStartEvent,
)
from agentfn.loop.abort import AbortSignal
from agentfn.loop.channel import Channel
from agentfn.loop.limits import Budget, Limits
from agentfn.loop.plugin import Plugin, Prompt
from agentfn.messages.deferred import GrowingText
from agentfn.messages.history import RepairedHistory
from agentfn.messages.steps import Step, Transcript, TurnStarted
from agentfn.messages.wire import Citation, LLMResponse
from agentfn.models.base import Model
from agentfn.tools.toolkit import Toolkit

Approver = Callable[[Any], Any]

_VOID_AFTER_STOP = STREAMED_EVENTS | {ReactIterationStartEvent, LLMCallStartEvent, ToolCallsBatchStartEvent}
"""Pieces of a reply, and announcements of steps that will not start."""


@dataclass
class Settings:
    """What stays the same from one of an agent's turns to the next."""

    name: str
    model: Model
    toolkit: Toolkit
    fields: dict[str, Any] = field(default_factory=dict)
    stream: bool = False
    max_tool_calls: int | None = 200
    limits: Limits | None = None
    approve: Approver | None = None
    too_long_to_file: bool = False


@dataclass(frozen=True)
class Scope:
    """Whose state a stateful tool should use: that of one memory key, or of one fork."""

    key: Hashable
    on_end: list[Callable[[], object]] | None = field(default=None, compare=False)
    """For a fork, which ends: what to call then."""


@dataclass(frozen=True)
class Nesting:
    """Makes a turn part of another's stream."""

    outer: "Turn"
    origin: dict[str, Any]
    """The fields in which its origin differs from the outer turn's."""


nesting: ContextVar[Nesting | None] = ContextVar("nesting", default=None)
"""Set around the reading of an inner turn, which may be behind any number of a user's wrappers."""


class Turn:
    def __init__(
        self,
        settings: Settings,
        prompt: Prompt,
        transcript: Transcript,
        start: TurnStarted | None,
        signal: AbortSignal | None = None,
    ) -> None:
        self.settings = settings
        self.prompt = prompt
        self.transcript = transcript
        self.repaired = RepairedHistory()
        self.start = start
        """The first step, until it is recorded. None resumes the transcript's last turn."""
        self.signal = signal or AbortSignal()
        self.text_is_final = False
        """Streamed text goes out as the response, so a reply that breaks off cannot be retried."""
        self.plugins: list[Plugin] = []
        self.channel = Channel()
        self.budget = Budget(settings.limits, None)
        self.approve = settings.approve
        self.outer: Turn | None = None
        self.inner: set[Turn] = set()
        """The forks and nested turns that are running."""
        self.scope: Scope | None = None
        self.reader: asyncio.Task[Any] | None = None
        """The task in which the consumer last waited for an event."""
        ids = os.urandom(32).hex()
        self.trace_id = ids[:32]
        self.origin = EventOrigin(ids[32:48], ids[48:])

        self.began = time.perf_counter()
        self.iteration = self.model_calls = self.tool_calls = self.forks_started = 0
        self.reply: LLMResponse | None = None
        self.text: GrowingText | None = None
        """Of the reply that is being streamed."""
        self.final_text = ""
        self.citations: list[Citation] = []
        self.pauses = 0
        """How many of the latest replies in a row their provider has paused."""
        self.extra: dict[str, Any] = {}
        """For `ReactEndEvent`."""
        self.error: BaseException | None = None

        self.stopped = False
        self.limit: str | None = None
        """The field of `Limits` that stopped it."""
        self.interruptible: asyncio.Task[None] | None = None
        """The turn's task, for as long as it is at work and not cleaning up."""

    def nest(self, within: Nesting) -> None:
        outer = self.outer = within.outer
        outer.inner.add(self)
        self.trace_id = outer.trace_id
        self.budget = Budget(self.settings.limits, outer.budget)
        self.approve = self.approve or outer.approve
        self.scope = self.scope or outer.scope
        own = {"agent_call_id": self.origin.agent_call_id, "parent_agent_call_id": outer.origin.agent_call_id}
        self.origin = replace(outer.origin, **own | within.origin)

    def emit(self, event: ReActEvent, origin: EventOrigin | None = None) -> None:
        """Send one of this turn's events."""
        self.stamp(event, origin or self.origin)
        if type(event) not in STREAMED_EVENTS:
            for plugin in self.plugins:
                plugin.observe(event)
        self.pass_on(event)

    def stamp(self, event: ReActEvent, origin: EventOrigin) -> None:
        event.trace_id = self.trace_id
        event.func_name = self.settings.name
        event.iteration = self.iteration
        event.origin = origin

    def pass_on(self, event: ReActEvent) -> None:
        if not (self.stopped and type(event) in _VOID_AFTER_STOP):
            self.channel.events.append(event)
            self.channel.wake_reader()

    @property
    def stopping(self) -> bool:
        return self.stopped or self.signal.is_aborted or (self.outer is not None and self.outer.stopping)

    async def gate(self) -> None:
        """Hold the next step until the consumer has taken the events so far, and may have aborted."""
        await self.channel.taken()
        if self.stopping:
            self.stop()
            await asyncio.Future()  # until the cancellation arrives

    async def spend_model_call(self) -> None:
        """Count a call toward the budget, or stop the turn if that is spent."""
        if limit := self.budget.spent():
            self.stop(limit)
            await self.gate()
        self.budget.count_call()

    async def record(self, step: Step) -> None:
        self.transcript.apply(step)
        for plugin in self.plugins:
            await plugin.record(step)

    def stop(self, limit: str | None = None) -> None:
        """Interrupt the work, and take back the undelivered events that this makes void."""
        if self.stopped:
            return
        self.stopped, self.limit = True, limit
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
