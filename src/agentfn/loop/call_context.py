"""What stands behind the `Context` that a tool or a hook gets inside a turn."""

import asyncio
import threading
from collections.abc import AsyncIterable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from agentfn.clock import StoppableClock
from agentfn.errors import ConfigError
from agentfn.events.base import ReActEvent, copy_event
from agentfn.events.outputs import EventYield
from agentfn.events.types import STREAMED_EVENTS, CustomEvent
from agentfn.loop.plugin import Plugin, TurnHandle
from agentfn.loop.spec import Spec
from agentfn.loop.turn import Turn
from agentfn.messages.deferred import value_of
from agentfn.messages.history import MessageList, digest
from agentfn.messages.jsontext import copy_data
from agentfn.messages.marks import marks_of
from agentfn.messages.wire import LLMUsage, copy_usage
from agentfn.tools.call_context import CallContext, Caller, reply_id
from agentfn.tools.context import Context, context_at


@dataclass
class Nesting:
    """Makes a turn the child of another."""

    outer: Turn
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
_users_turns: dict["asyncio.Task[None]", int] = {}
"""The users' turns that are under way, each with the thread of its event loop."""


class Conversation:
    """The conversation that a call works for. A child without a memory key works for its parent's."""

    def __init__(self, turn: Turn) -> None:
        while turn.outer is not None and turn.scope is turn.outer.scope:
            turn = turn.outer
        self.turn: TurnHandle = turn
        self._turn = turn

    def id(self) -> str | None:
        """None if it has a memory key. Otherwise its history carries the id from now on."""
        return self._turn.marker.conversation_id()

    def is_aborted(self) -> bool:
        return (cause := self._turn.cause) is not None and cause.limit is None


class OnlyTurn(Plugin):
    """A plugin of a turn that no later one can continue."""


class TurnCallContext(CallContext):
    """Sends events into a turn's stream until `open` is cleared, when its call has ended."""

    def __init__(
        self,
        turn: Turn,
        tool_name: str | None = None,
        tool_call_id: str | None = None,
        outer: "TurnCallContext | None" = None,
        **origin: Any,
    ) -> None:
        spec = self._spec = turn.spec
        self.turn: TurnHandle = turn
        self.deps = None if spec.options["deps"] is UNSET else spec.options["deps"]
        self.agent_name, self.memory_key = spec.name, turn.memory_key
        self.tool_name, self.tool_call_id = tool_name, tool_call_id
        self.user_id, self.has_user = spec.user_id, spec.has_user
        self.redactor = spec.redactor
        self._reply = turn.transcript.settled[-1] if turn.transcript.batch else {}
        self._iteration = turn.iteration
        self.open = True
        self.outer, self.is_inner = outer, outer is not None
        self.has_hidden_error = False
        """One of this call's inner calls has failed with an error that end users must not see."""
        self.may_stop = False
        """This call runs code that can stop for an inner call which must wait. The first such clears it."""
        self._cell = outer or turn.cell
        self.closers: set[Callable[[], None]] = set()
        """Functions that end the events of this call's inner calls, which must not outlast it."""
        self._turn = turn
        self._differences = {"tool_name": tool_name, "tool_call_id": tool_call_id, **origin}
        self.origin = replace(turn.origin, **self._differences)
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._clock = StoppableClock()

    def for_fork(self, **origin: Any) -> "TurnCallContext":
        """A context that stays open after this call has ended."""
        return TurnCallContext(self._turn, self.tool_name, self.tool_call_id, **origin)

    def conversation(self) -> Conversation:
        return Conversation(self._turn)

    def messages(self) -> MessageList:
        return self._turn.transcript.new_snapshot().get()

    def usage(self) -> LLMUsage | None:
        return copy_usage(self._turn.budget.usage)

    def cost(self) -> Decimal | None:
        return value_of(self._turn.budget.cost)

    @property
    def way(self) -> tuple[str, ...]:
        """The tool's name, after that of the tool whose cell has called it."""
        return (*(self.outer.way if self.outer else ()), str(self.tool_name))

    def idempotency_key(self) -> str:
        if self.tool_call_id is None:
            return super().idempotency_key()
        # A reply has a mark if one of its calls may run again. Otherwise the key need only be unique.
        reply = marks_of(self._reply).get("reply") or f"{self.origin.agent_call_id} {self._iteration}"
        return digest(f"{reply} {self.tool_call_id}", 32)

    def _for_event(self, data: Any) -> Any:
        return copy_data(self.redactor.data(data) if self.redactor else data)

    async def emit(self, event_name: str, data: Any = None) -> None:
        self.send(event_name, self._for_event(data))
        if self._turn.channel.full:
            await self.wait_for_consumer()
        else:
            await asyncio.sleep(0)  # so that it shows even if the tool now computes without awaiting

    def emit_sync(self, event_name: str, data: Any = None) -> None:
        data = self._for_event(data)
        if threading.get_ident() == self._thread:
            self.send(event_name, data)
            return
        sent = threading.Event()

        def send() -> None:
            self.send(event_name, data)
            if self.open and self._turn.channel.full:
                self._loop.create_task(self.wait_for_consumer()).add_done_callback(lambda _: sent.set())
            else:
                sent.set()

        try:
            self._loop.call_soon_threadsafe(send)
        except RuntimeError:  # the thread has outlived the loop
            return
        while self.open and not sent.wait(0.1):
            pass

    def nesting(self, is_shown: bool) -> Nesting:
        """What makes a turn that begins here a child."""
        parent = self._spec.once_ended() if self._turn.channel.ended else self._spec
        return Nesting(self._turn, parent, self._differences, self._cell, is_shown)

    def adopt(self, spec: Spec) -> Spec:
        return spec.child(self.nesting(is_shown=False).parent, self._turn.marker.conversation_id)

    async def forward(self, stream: AsyncIterable[Any]) -> str:
        token = nesting.set(self.nesting(is_shown=True))
        try:
            return await super().forward(stream)
        finally:
            nesting.reset(token)

    def send(self, event_name: str, data: Any) -> None:
        """`emit`, for data that needs no redacting and no copy. Call it on the turn's event loop."""
        if self.open and not self._turn.channel.ended:
            event = CustomEvent(
                event_name=event_name, data=data, tool_name=self.tool_name, tool_call_id=self.tool_call_id
            )
            self._turn.emit(event, self.origin)

    async def relay(self, output: EventYield) -> None:
        if not self.open or self._turn.channel.ended:
            return
        if (within := nesting.get()) is not None:
            within.relayed = output.event
        event = copy_event(output.event)  # an observer of the inner turn keeps its own numbering
        if event.origin.is_root:  # it began before it was forwarded, or in another process
            outer = self._turn.origin
            event.origin = replace(
                event.origin, session_id=outer.session_id, parent_agent_call_id=outer.agent_call_id
            )
        self._turn.pass_on(event)
        # The inner turn's steps wait on the outer consumer, just as the outer turn's do.
        if type(event) not in STREAMED_EVENTS or self._turn.channel.full:
            await self.wait_for_consumer()
            if self._turn.stopping:
                raise asyncio.CancelledError

    async def wait_for_consumer(self) -> None:
        with self.clock_stopped():
            await self._turn.channel.taken()

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        with self._clock.stopped(), self._cell.clock_stopped() if self._cell else nullcontext():
            yield

    def caller(self) -> Caller:
        turn, own = self._turn, self._turn.origin.agent_call_id
        conversation = turn.marker.conversation_id() or (turn.scope and turn.scope.key)
        reply = reply_id(own, turn.iteration, self.tool_call_id if self.is_inner else None)
        return Caller((own, conversation), reply, not (turn.model_calls or self.is_inner), turn.scope)

    def clock(self) -> float:
        return self._clock.now()


class HookCallContext(TurnCallContext):
    """For all of a user's code in a turn but its tools: hooks, approvers, predicates and prompts."""

    def nesting(self, is_shown: bool) -> Nesting:
        within = super().nesting(is_shown)
        within.parent, within.by_hook = within.parent.for_hooks(), True
        return within


def hook_context(turn: Turn, tool_name: str | None = None, tool_call_id: str | None = None) -> Context:
    return context_at(HookCallContext(turn, tool_name, tool_call_id))


def note_users_turn(task: "asyncio.Task[None]") -> None:
    _users_turns[task] = threading.get_ident()
    task.add_done_callback(_users_turns.pop)


def refuse_strays(shared: str, remedy: str) -> None:
    """Call this before using what belongs to no user. It raises if a user's tool may own this thread."""
    loops = {thread for task, thread in _users_turns.copy().items() if task.get_loop().is_running()}
    if loops and threading.get_ident() not in (threading.main_thread().ident, *loops):
        raise ConfigError(
            f"this thread does not know whose turn it works for, so users would share {shared}. "
            f"In a tool, start the thread with asyncio.to_thread. Elsewhere, {remedy}."
        )
