"""The state of one turn, which its steps share. No other package imports it."""

import asyncio
import os
from io import StringIO
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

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
from agentfn.loop.marking import Marker
from agentfn.loop.plugin import Plugin
from agentfn.loop.spec import Prompt, Spec
from agentfn.messages.steps import Counted, Replied, Step
from agentfn.messages.transcript import Transcript
from agentfn.messages.wire import LLMResponse
from agentfn.models.base import Model
from agentfn.tools.call_context import CallContext, Scope
from agentfn.tools.toolkit import Toolkit

_VOID_AFTER_STOP = STREAMED_EVENTS | {ReactIterationStartEvent, LLMCallStartEvent, ToolCallsBatchStartEvent}
"""Events that a stopped turn drops: pieces of a reply, and announcements of steps that will not start."""
_NO_TOOLS, _NEVER = Toolkit(), AbortSignal()


class Pausing(Struct):
    """What `detours/pausing.py` keeps of a turn."""

    is_possible: bool
    answers: dict[str, Any]
    """By the id of each pending call. A nested agent shares its parent's."""
    memos: dict[str, Any] = {}
    """What waiting tools must remember, by call id. It goes into the `Paused` step."""


class Turn:
    """The methods without a docstring have one in `TurnHandle`."""

    def __init__(self, spec: Spec, plugins: list[Plugin]) -> None:
        self.spec, self.plugins, self.start = spec, plugins, spec.call.start
        self.toolkit, self.prompt = _NO_TOOLS, Prompt()
        """Both are made from the spec as the turn begins, and again at a hand-off."""
        self.transcript = Transcript(list(spec.call.history or ()))
        self.marker = Marker(self.transcript)
        self.text: StringIO | None = None
        """The text so far of the reply that is being streamed."""
        self.outcome = Outcome(agent_name=spec.name)
        self.iteration = self.model_calls = self.tool_calls = 0
        self.budget = Budget(spec.options["limits"])
        self.pausing = Pausing(spec.call.may_pause, spec.answers)
        self.scope: Scope | None = None
        self.memory_key: str | None = None

        ids = os.urandom(32).hex()
        self.trace_id, self.origin = ids[:32], EventOrigin(ids[32:48], ids[48:])
        self.channel, self.loop = Channel(), asyncio.get_running_loop()
        self.signal = spec.options["abort_signal"] or _NEVER
        self.stopped = False
        self._cause: Stop | None = None
        self.interruptible: asyncio.Task[None] | None = None
        """The turn's task, for as long as it is at work and not cleaning up."""

        self.outer: Turn | None = None
        self.outer_call_id: str | None = None
        self.cell: CallContext | None = None
        """These three are a child's, and come from its `Nesting`."""
        self.inner: dict[Turn, asyncio.Future[None]] = {}
        """The running forks and nested turns. Each future is done when this stream has all their events."""
        self.awaited: dict[str, Plugin] = {}
        """By a call's id, what watches the agents that it merely awaits."""

    def use_memory(self, key: str, store_id: str, scope: Scope) -> None:
        self.memory_key, self.scope = key, scope
        self.marker.use_key(key, scope.on_run_end is None)
        self.origin = replace(self.origin, memory_key=key, selfref_instance_id=store_id)

    @property
    def reply(self) -> LLMResponse | None:
        return self.outcome.reply.get() if self.outcome.reply else None

    async def record(self, step: Step) -> None:
        self.marker.mark(step, self.spec, self.toolkit)
        has_begun = self.channel.early is None  # before that, the budget lacks what a resumed turn has spent
        if self.memory_key is not None and isinstance(step, Counted) and has_begun:
            step.spent = self.budget.so_far()
        elif self.spec.options["limits"] and isinstance(step, Replied) and "tool_calls" in step.message:
            self.marker.mark_spent(step, self.budget.so_far())
        self.transcript.apply(step)
        for plugin in self.plugins:
            await plugin.record(step)

    async def spend_model_call(self) -> None:
        """Count a call toward the budget, or stop the turn if that or its user's quota is spent."""
        if limit := self.budget.spent() or ((meter := self.spec.call.meter) and await meter.used_up()):
            self.stop(limit)
            await self.gate()
        self.budget.count_calls()

    def check_price(self, model: Model) -> None:
        self.budget.check_price(model, bool((meter := self.spec.call.meter) and meter.limits_cost))

    def emit(self, event: ReActEvent, origin: EventOrigin | None = None) -> None:
        """Send one of this turn's events."""
        self.stamp(event, origin or self.origin)
        if self.plugins and type(event) not in STREAMED_EVENTS:
            for plugin in self.plugins:
                plugin.observe(event)
        self.pass_on(event)

    def stamp(self, event: ReActEvent, origin: EventOrigin) -> None:
        event.trace_id, event.func_name = self.trace_id, self.spec.options["name"]
        event.iteration, event.origin = self.iteration, origin

    def common_fields(self) -> CommonFields:
        """The time and what `stamp` sets, for the events of chunks that have arrived together."""
        return now(), self.trace_id, self.spec.name, self.iteration, self.origin

    def pass_on(self, event: ReActEvent) -> None:
        if self.channel.early is not None:
            self.channel.early.append(event)
        elif not (self.stopped and type(event) in _VOID_AFTER_STOP):
            self.channel.events.append(event)
            self.channel.wake_reader()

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
        if self.signal.is_aborted:
            reason, redactor = self.signal.reason, self.spec.redactor
            return replace(self._cause or Stop(), reason=redactor.text(reason) if redactor else reason)
        return self._cause or (self.outer.cause if self.outer else None)

    def stop(self, cause: Stop | str | None = None) -> None:
        """Interrupt the work, and take back the undelivered events that are now void. Text names a limit."""
        if self.stopped:
            return
        self.stopped, self._cause = True, Stop(cause) if isinstance(cause, str) else cause
        if self.interruptible is not None:
            self.interruptible.cancel()
        for inner in self.inner:
            inner.stop()
        events = self.channel.events
        if self.text is not None:
            unread = (e for e in events if isinstance(e, LLMChunkArriveEvent) and e.origin is self.origin)
            self.text.seek(self.text.tell() - sum(len(event.delta) for event in unread))
        kept = [event for event in events if type(event) not in _VOID_AFTER_STOP]
        events.clear()
        events.extend(kept)
