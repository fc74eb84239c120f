"""Says when a turn or a call waits for something other than a model or a tool, so that it can be timed."""

from dataclasses import dataclass

from msgspec.structs import replace

from agentfn.events.waits import WaitEvent, WaitReason, WaitStatus
from agentfn.loop.call_context import TurnCallContext
from agentfn.loop.controls.hooks import ToolUse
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


def of_call(call: TurnCallContext, reason: WaitReason) -> Wait:
    assert isinstance(call.turn, Turn)
    return Wait(call.turn, reason, "", call.tool_name, call.tool_call_id)


def for_hook(turn: Turn, hook: object, method: str, use: ToolUse | None = None) -> Wait:
    name = f"{type(hook).__name__}.{method}"
    return Wait(turn, "hook", name, use.tool_name, use.tool_call_id) if use else Wait(turn, "hook", name)
