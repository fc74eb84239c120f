"""Says when a turn or a call waits for something other than a model or a tool, so that it can be timed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from msgspec.structs import replace

from agentfn.events.waits import WaitEvent, WaitReason, WaitStatus
from agentfn.loop.call_context import TurnCallContext
from agentfn.loop.controls.hooks import ToolUse
from agentfn.loop.plugin import Plugin
from agentfn.loop.turn import Turn


@dataclass
class Wait:
    """As a context manager, it lasts for the block."""

    turn: Turn
    reason: WaitReason
    name: str = ""
    tool_name: str | None = None
    tool_call_id: str | None = None
    is_open: bool = False

    def begin(self) -> None:
        if not self.is_open:
            self.is_open = True
            self._send("started")

    def end(self, status: WaitStatus = "done") -> None:
        if self.is_open:
            self.is_open = False
            self._send(status)

    def __enter__(self) -> None:
        self.begin()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.end("done" if error is None else "failed" if isinstance(error, Exception) else "stopped")

    def _send(self, status: WaitStatus) -> None:
        event = WaitEvent(waits_for=self.reason, name=self.name, status=status)
        event.tool_name, event.tool_call_id = self.tool_name, self.tool_call_id
        self._emit(event)

    def _emit(self, event: WaitEvent) -> None:
        turn, call = self.turn, {"tool_name": self.tool_name, "tool_call_id": self.tool_call_id}
        if not turn.channel.ended:
            turn.emit(event, replace(turn.origin, **call) if self.tool_call_id else None)


class _OuterWait(Wait):
    def _emit(self, event: WaitEvent) -> None:
        # An agent that a sync tool calls has its own event loop, which may outlast the outer turn's.
        with suppress(RuntimeError):
            self.turn.loop.call_soon_threadsafe(super()._emit, event)


def of_call(call: TurnCallContext, reason: WaitReason) -> Wait:
    assert isinstance(call.turn, Turn)
    return Wait(call.turn, reason, "", call.tool_name, call.tool_call_id)


def for_hook(turn: Turn, hook: object, method: str, use: ToolUse | None = None) -> Wait:
    name = f"{type(hook).__name__}.{method}"
    return Wait(turn, "hook", name, use.tool_name, use.tool_call_id) if use else Wait(turn, "hook", name)


class Awaited(Plugin):
    """Counts a turn among those that a call awaits, for as long as it runs."""

    def __init__(self, outer: Turn, call_id: str | None) -> None:
        self._counts, self._call_id = outer.awaited, call_id
        self._counts[call_id] = self._counts.get(call_id, 0) + 1

    async def close(self) -> None:
        self._counts[self._call_id] -= 1


@contextmanager
def told_outside(turn: Turn, reason: WaitReason, tool_name: str) -> Iterator[None]:
    """An agent that a tool merely awaits keeps its events, so that tool's call is said to wait for it."""
    while turn.outer and not turn.origin.is_root:
        turn = turn.outer
    # If the call awaits another agent too, it may be at work.
    if not (turn.outer and turn.outer_call_id) or turn.outer.awaited.get(turn.outer_call_id, 0) > 1:
        yield
        return
    wait = _OuterWait(turn.outer, reason, tool_name, None, turn.outer_call_id)
    with wait, told_outside(turn.outer, reason, tool_name):
        yield
