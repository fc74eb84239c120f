"""The emitter that a tool gets inside a turn."""

import asyncio
import threading
import time
from collections.abc import AsyncIterable
from typing import Any

from msgspec.structs import replace

from agentfn.events.base import copy_event
from agentfn.events.outputs import EventYield
from agentfn.events.types import STREAMED_EVENTS, CustomEvent
from agentfn.loop.turn import Nesting, Turn, nesting
from agentfn.messages.content import text_of
from agentfn.messages.jsontext import copy_data
from agentfn.tools.emitter import Caller, ToolEventEmitter


class CallEmitter(ToolEventEmitter):
    """Sends events into a turn's stream until `open` is cleared, when its call has ended."""

    def __init__(self, turn: Turn, tool_name: str | None, tool_call_id: str | None, **origin: Any) -> None:
        self.turn = turn
        self.tool_name = tool_name
        self.tool_call_id = tool_call_id
        self.open = True
        self._differences = {"tool_name": tool_name, "tool_call_id": tool_call_id, **origin}
        self.origin = replace(turn.origin, **self._differences)
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._waiters = 0
        self._waited = self._waiting_since = 0.0

    async def emit(self, event_name: str, data: Any = None) -> None:
        self._send(event_name, copy_data(data))
        if self.turn.channel.full:
            await self._wait_for_consumer()
        else:
            await asyncio.sleep(0)  # so that it shows even if the tool now computes without awaiting

    def emit_sync(self, event_name: str, data: Any = None) -> None:
        if threading.get_ident() == self._thread:
            self._send(event_name, copy_data(data))
            return
        sent = threading.Event()

        def send() -> None:
            self._send(event_name, data)
            if self.open and self.turn.channel.full:
                self._loop.create_task(self._wait_for_consumer()).add_done_callback(lambda _: sent.set())
            else:
                sent.set()

        data = copy_data(data)
        try:
            self._loop.call_soon_threadsafe(send)
        except RuntimeError:  # the thread has outlived the loop
            return
        while self.open and not sent.wait(0.1):
            pass

    async def forward(self, stream: AsyncIterable[Any]) -> str:
        token = nesting.set(Nesting(self.turn, self._differences))
        try:
            return await super().forward(stream)
        finally:
            nesting.reset(token)

    def _send(self, event_name: str, data: Any) -> None:
        if self.open:
            event = CustomEvent(
                event_name=event_name, data=data, tool_name=self.tool_name, tool_call_id=self.tool_call_id
            )
            self.turn.emit(event, self.origin)

    async def _relay(self, output: EventYield) -> None:
        if not self.open:
            return
        event = copy_event(output.event)  # an observer of the inner turn keeps its own numbering
        if event.origin.is_root:  # it began before it was forwarded, or in another process
            outer = self.turn.origin
            event.origin = replace(
                event.origin, session_id=outer.session_id, parent_agent_call_id=outer.agent_call_id
            )
        self.turn.pass_on(event)
        # The inner turn's steps wait on the outer consumer, just as the outer turn's do.
        if type(event) not in STREAMED_EVENTS or self.turn.channel.full:
            await self._wait_for_consumer()
            if self.turn.stopping:
                raise asyncio.CancelledError

    async def _wait_for_consumer(self) -> None:
        if not self._waiters:
            self._waiting_since = time.monotonic()
        self._waiters += 1
        try:
            await self.turn.channel.taken()
        finally:
            self._waiters -= 1
            if not self._waiters:
                self._waited += time.monotonic() - self._waiting_since

    def _caller(self) -> Caller:
        turn = self.turn
        scope, own = turn.scope and turn.scope.key, turn.origin.agent_call_id
        opening = next(
            (text_of(m.get("content")) for m in turn.transcript.settled if m["role"] == "user"), ""
        )
        return Caller((own, (scope, hash(opening)), scope), (own, turn.iteration), not turn.model_calls)

    def _clock(self) -> float:
        return (self._waiting_since if self._waiters else time.monotonic()) - self._waited
