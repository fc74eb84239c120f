"""Turns the events of one turn, or of one fork, into the blocks of a pane."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from agentfn.events import types as ev
from agentfn.events.base import ReActEvent
from agentfn.messages.jsontext import to_text
from agentfn.ui.blocks import Block, Passage, Reasoning, ToolCard
from agentfn.ui.cell_output import printed_in
from agentfn.ui.flow import Flow, MarkdownFlow
from agentfn.ui.rendering import Hook, ToolEventRenderUpdate
from agentfn.ui.text import compaction_note, left_out_note, paused_note, refusal_in, result_text, source_lines
from agentfn.ui.tui.pane import Pane

B = TypeVar("B", bound=Block)

log = logging.getLogger("agentfn")


@dataclass
class _Reply:
    """The blocks of an agent's latest model call. A card is here until its tool has ended."""

    reasoning: Reasoning | None = None
    answer: Passage | None = None
    cards: dict[str, ToolCard] = field(default_factory=dict)


class Feed:
    def __init__(self, pane: Pane, hooks: Sequence[Hook]) -> None:
        self.pane = pane
        self._owner: str | None = None
        """The call id of the pane's own agent. Agents nested in it are indented."""
        self._hooks = hooks
        self._replies: defaultdict[str, _Reply] = defaultdict(_Reply)

    def show(self, event: ReActEvent) -> None:
        agent = event.origin.agent_call_id
        reply = self._replies[agent]
        match event:
            case ev.LLMChunkArriveEvent():
                self._write(event, event.reasoning_delta, event.delta)
            case ev.ToolCallArgumentsDeltaEvent():
                self._card(event).extend_argument(event.argname, event.argcontent_delta)
            case ev.ReactStartEvent() if self._owner is None or event.origin.is_root:
                self._owner = agent
            case ev.ReactStartEvent():
                self._note(event, f"↳ {event.func_name}")
            case ev.LLMCallStartEvent():
                self._close(agent)
            case ev.LLMCallEndEvent():  # a reply that was not streamed
                message = event.response.choices[0].message
                reasoning = "" if reply.reasoning else message.reasoning_content or message.reasoning or ""
                self._write(event, reasoning, "" if reply.answer else event.content)
                for line in source_lines(event.citations):
                    self._note(event, line)
            case ev.LLMCallErrorEvent():
                for block in filter(None, (reply.reasoning, reply.answer, *reply.cards.values())):
                    self.pane.discard(block)
                del self._replies[agent]
                if event.will_retry:
                    self._note(event, f"Trying again after {event.error_type}: {event.error_message}")
            case ev.ToolCallStartEvent():
                self._card(event).start(event.arguments)
            case ev.HandoffEvent():
                self._note(event, f"{event.to_agent} takes over.")
            case ev.ProviderToolEvent(status="started"):
                self._note(event, f"The provider runs {event.tool_name}.")
            case ev.CustomEvent():
                self._custom(event)
            case ev.ToolCallEndEvent():
                self._card(event).finish(*_ending(event))
                del reply.cards[event.tool_call_id]
            case ev.ReactEndEvent():
                self._close(agent, "waiting" if event.pending else "not run")
                self._end(event)

    def update_card(
        self, event: ev.CustomEvent | ev.ToolApprovalRequestEvent, change: ToolEventRenderUpdate
    ) -> None:
        """Change the card of the tool that sent this event, if it is still running."""
        if card := self.card_of(event):
            card.update(change)
            self.pane.changed(card)

    def card_of(self, event: ev.CustomEvent | ev.ToolApprovalRequestEvent) -> ToolCard | None:
        return self._replies[event.origin.agent_call_id].cards.get(event.tool_call_id or "")

    def show_fork(self, event: ev.CustomEvent) -> None:
        """Give the hooks an event about a fork, with the card of the cell that has started it.

        Once that cell has ended, the hooks get an empty card and their answer is ignored.
        """
        cards = self._replies[event.origin.parent_agent_call_id or ""].cards
        running = cards.get(call_id := event.tool_call_id or "")
        card = running or ToolCard(event.tool_name or "", call_id)
        change = self._from_hooks(event, card)
        if running and self._hooks:
            running.update(change or ToolEventRenderUpdate())
            self.pane.changed(running)

    def _add(self, event: ReActEvent, block: B) -> B:
        block.indent = 0 if self._owner in (None, event.origin.agent_call_id) else 2
        self.pane.add(block)
        return block

    def _note(self, event: ReActEvent, text: str, style: str = "dim") -> None:
        self._add(event, Passage(Flow(text, style)))

    def _write(self, event: ReActEvent, reasoning: str, answer: str) -> None:
        reply = self._replies[event.origin.agent_call_id]
        if reasoning:
            reply.reasoning = reply.reasoning or self._add(event, Reasoning())
            reply.reasoning.flow.append(reasoning)
            self.pane.changed(reply.reasoning)
        if answer:
            reply.answer = reply.answer or self._add(event, Passage(MarkdownFlow()))
            reply.answer.flow.append(answer)
            self.pane.changed(reply.answer)

    def _card(
        self, event: ev.ToolCallArgumentsDeltaEvent | ev.ToolCallStartEvent | ev.ToolCallEndEvent
    ) -> ToolCard:
        """The call's card, created if needed and marked for redrawing."""
        cards = self._replies[event.origin.agent_call_id].cards
        if event.tool_call_id not in cards:
            cards[event.tool_call_id] = self._add(event, ToolCard(event.tool_name, event.tool_call_id))
        self.pane.changed(cards[event.tool_call_id])
        return cards[event.tool_call_id]

    def _close(self, agent: str, status: str = "not run") -> None:
        for card in self._replies.pop(agent).cards.values():
            card.finish(status, "red")
            self.pane.changed(card)

    def _end(self, event: ev.ReactEndEvent) -> None:
        if event.limit == "max_tokens":
            self._note(event, "The answer was cut off at the limit on max_tokens.", "yellow")
        elif event.limit:
            self._note(event, f"The limit on {event.limit} was reached.", "yellow")
        elif event.pending and event.origin.is_root:
            self._note(event, paused_note(event.pending), "yellow")
        elif event.aborted:
            self._note(event, "Stopped.", "yellow")

    def _custom(self, event: ev.CustomEvent) -> None:
        if card := self.card_of(event):
            if (change := self._from_hooks(event, card)) is None:
                card.shown_output.add(event)
            self.update_card(event, change or _by_default(event))
        elif event.tool_call_id is None and (note := compaction_note(event)):
            self._note(event, note)
        elif event.event_name == "left_out" and event.tool_call_id is None:
            self._note(event, left_out_note(event.data), "yellow")

    def _from_hooks(self, event: ev.CustomEvent, card: ToolCard) -> ToolEventRenderUpdate | None:
        for hook in self._hooks:
            try:
                change = hook(event, card.snapshot())
                if not isinstance(change, ToolEventRenderUpdate | None):
                    raise TypeError(f"it gave {type(change).__name__}, not a ToolEventRenderUpdate or None")
            except Exception as error:
                log.exception("a hook failed on the event %s", event.event_name)
                card.update(ToolEventRenderUpdate(f"[A hook failed. {type(error).__name__}: {error}]\n"))
            else:
                if change is not None:
                    return change
        return None


def _ending(end: ev.ToolCallEndEvent) -> tuple[str, str, str]:
    """The status, the colour and the result of a call's card."""
    if (reason := refusal_in(end)) is not None:
        return "refused", "yellow", reason
    status, colour = ("done in", "green") if end.success else ("failed after", "red")
    return f"{status} {end.execution_time:.2f} s", colour, result_text(end.result)


def _by_default(event: ev.CustomEvent) -> ToolEventRenderUpdate:
    if (text := printed_in(event)) is not None:
        return ToolEventRenderUpdate(text)
    match str(event.event_name), event.data:
        case "mcp_progress", {"progress": float(done), "total": float() | None as total, "message": message}:
            count = f"{done:g}/{total:g}" if total else f"{done:g}"
            return ToolEventRenderUpdate(status=f"{count} {message or ''}")
        case "kernel_input_request", _:
            return ToolEventRenderUpdate()  # shown as a question
    details = "" if event.data is None else f": {to_text(event.data)}"
    return ToolEventRenderUpdate(f"{event.event_name}{details}\n")
