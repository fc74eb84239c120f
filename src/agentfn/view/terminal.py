"""A turn's view for a terminal, whose user is the developer and answers its questions on the spot."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import filterfalse
from typing import Any, NamedTuple

from agentfn.events import types as ev
from agentfn.events.base import ReActEvent
from agentfn.events.notices import INPUT_END, INPUT_REQUEST, ForkNotice
from agentfn.messages.history import MessageList
from agentfn.messages.jsontext import to_json
from agentfn.messages.marks import with_answer_withheld
from agentfn.messages.wire import LLMUsage
from agentfn.view.folding import Agent, Folder
from agentfn.view.parts import Change, Changed, Emitted, Opening, Part, TurnStatus
from agentfn.view.updates import finished, user_part


class OwnWords(ev.LLMChunkArriveEvent):
    """Text that a function around an agent has yielded, outside any model call."""


class Ended(NamedTuple):
    """The outermost agent has ended or paused. A function around it may go on, and call another."""

    status: TurnStatus
    answer: str
    seconds: float
    usage: LLMUsage | None
    cost: Callable[[], Decimal | None]
    """A function, because the first cost that is read loads the prices."""


Shown = Change | Ended


class TerminalFolder(Folder):
    _is_stored = False

    def __init__(self, content: Any) -> None:
        super().__init__("turn", user_part("message", content), {"content": content}, Opening())
        self._speaker = Agent()
        """The author of `OwnWords`."""

    def changes(self, event: ReActEvent) -> Iterator[Shown]:
        if isinstance(event, OwnWords):
            self._speaker.reply = self._speaker.reply or self._new_id()
            yield from self._write(self._speaker, "text", event.delta)
            return
        if self._speaker.reply:
            yield from finished(self._speaker.written.get("text"))
            self._speaker = Agent()
        match event:
            case ev.CustomEvent() if event.event_name in (INPUT_REQUEST, INPUT_END) or _is_about_fork(event):
                deque(self.fold([event]), 0)  # for the call's time
                call = self.call_of(event)
                yield Emitted(call.pane, call.id, event.event_name, event.data, event, is_for_hooks=True)
            case ev.ReactEndEvent() if event.origin.is_root:
                yield from self.fold([event])
                if names := ", ".join(call.tool_name for call in event.pending):
                    text = f"Paused, waiting for {names}. A new message goes on without that."
                    yield self._note(self._root, "paused", text)
                totals = event.total_execution_time, event.total_token_usage, lambda: event.total_cost
                yield Ended(event.status, self._answer(event), *totals)
            case ev.PartialOutputEvent():
                pass  # what has scrolled away cannot be taken back, so a value is shown once it is valid
            case _:
                yield from self.fold([event])

    def fold(self, events: Iterable[ReActEvent]) -> Iterator[Change]:
        return filterfalse(_is_about_question, super().fold(events))

    def _answer(self, end: ev.ReactEndEvent) -> str:
        if value := self._root.written.get("value"):
            return to_json(value.value)
        return "" if self._root.holds_text and "text" not in self._root.written else end.final_response

    def call_of(self, event: ev.CustomEvent | ev.ToolApprovalRequestEvent) -> Part:
        """The call that an event is about. If that is hidden or gone, a stand-in that has no id."""
        caller = event.origin.parent_agent_call_id if _is_about_fork(event) else event.origin.agent_call_id
        agent = self._agents.get(caller or "", self._root)
        stand_in = Part(id="", kind="tool", name=event.tool_name or "", details={"agent": event.func_name})
        return agent.calls.get(event.tool_call_id or "", stand_in)

    def unfinished_text(self) -> str:
        """What has been shown of the reply that the outermost agent is writing."""
        part = self._root.written.get("text")
        return part.text if part and part.status == "writing" else ""

    def completed(self, history: MessageList) -> MessageList:
        """The latest history of a turn that was cancelled, as its end would have left it."""
        if self._root.held:
            return with_answer_withheld(history, True)
        text = self.unfinished_text()
        return [*history, {"role": "assistant", "content": text}] if text else [*history]


def _is_about_question(change: Change) -> bool:
    """A terminal asks for itself, so it is not told that a running call asks or has its answer."""
    match change:
        case Changed(Part(kind="tool", status="running"), ("asks",) | ("status",)):
            return True
    return False


def _is_about_fork(event: ReActEvent) -> bool:
    return isinstance(event, ev.CustomEvent) and isinstance(event.notice, ForkNotice)
