"""Draws the parts of one turn as the blocks of its panes, and puts the turn's questions to the person."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.text import Text
from textual.widget import Widget

from agentfn.messages.jsontext import to_json
from agentfn.ui.chat.questions import Person
from agentfn.ui.drawing.blocks import Block, Reasoning, ToolCard, passage_of
from agentfn.ui.drawing.flow import Flow
from agentfn.ui.rendering import Hook, ToolEventRenderUpdate
from agentfn.ui.text import Row, drawn_rows, note_line, printable, result_line, source_lines
from agentfn.ui.tui.widgets import Pane, Prompt
from agentfn.view.parts import DRAWN_FIELDS, OPEN, Added, Changed, Emitted, Grew, Part, Removed
from agentfn.view.terminal import Ended, Shown
from agentfn.view.updates import as_output, printed_in

log = logging.getLogger("agentfn")


class Feed(Person):
    def __init__(self, main: Pane, forks: Widget, prompt: Prompt, hooks: Sequence[Hook]) -> None:
        self._main, self._forks, self._prompt, self._hooks = main, forks, prompt, hooks
        self._places = {"": (main, 0)}
        """The pane and the indent for each agent. A fork has a pane, and a nested agent is indented."""
        self._blocks: dict[str, Block] = {}
        self._cards: dict[str, ToolCard] = {}
        """The cards of the calls that have not ended."""
        self.steering: list[Block] = []
        """Placeholders for steering messages that the turn has not read yet."""

    def show(self, change: Shown) -> None:
        match change:
            case Grew(part, text, argument):
                self._blocks[part.id].extend(text, argument)
                self._places[part.pane][0].changed(self._blocks[part.id])
            case Added(part):
                self._add(part)
            case Changed(part, fields) if fields in DRAWN_FIELDS:
                if card := self._cards.get(part.id):
                    card.show(drawn_rows(part), is_plan=part.plan is not None)
                    self._places[part.pane][0].changed(card)
            case Changed(part):
                self._change(part)
            case Removed(parts):
                for part in parts:
                    self._places[part.pane][0].discard(self._blocks.pop(part.id))
            case Emitted():
                self._emitted(change)
            case Ended(status="aborted"):
                self._say("", "Stopped.", "yellow")

    @contextmanager
    def waiting(self, call: Part) -> Iterator[None]:
        card = self._cards.get(call.id) or ToolCard("", "")
        card.is_in_question = True
        self._update(call.pane, call.id, ToolEventRenderUpdate(status="waiting for approval"))
        try:
            yield
        finally:
            card.is_in_question = False
            self._update(call.pane, call.id, ToolEventRenderUpdate(status="running"))

    async def ask_approval(self, call: Part, asker: str, rows: list[Row]) -> str:
        hint = "y runs it; a always runs this tool; n, or a reason for the model, refuses"
        return await self._prompt.ask(f"Run {call.name}{asker}?", rows or [Row("(no arguments)")], hint)

    async def ask_line(self, call: Part, title: str, rows: list[Row], hint: str) -> str:
        return await self._prompt.ask(title, rows, hint)

    async def ask_input(self, call: Part, asker: str, prompt: str) -> str:
        answer = await self._prompt.ask(f"{call.name}{asker} waits for input", [Row(prompt)], "Your answer")
        self._update(call.pane, call.id, ToolEventRenderUpdate(f"{prompt}{answer}\n"))
        return answer

    def _put(self, pane_id: str, block: Block) -> Block:
        pane, block.indent = self._places[pane_id]
        pane.add(block)
        return block

    def _say(self, pane_id: str, text: str, style: str = "dim", mark: str = "") -> Block:
        return self._put(pane_id, Block(Flow(text, style), mark))

    def _add(self, part: Part) -> None:
        match part.kind:
            case "agent" if part.is_fork:
                pane = Pane(self._main.unfolded)
                pane.border_title, pane.border_subtitle = Text(printable(part.details["fork"])), "running"
                self._forks.display, self._places[part.id] = True, (pane, 0)
                self._forks.mount(pane)
                self._say(part.id, part.text, "bold", "> ")
            case "agent":
                self._places[part.id] = self._places[part.pane][0], 2
                self._say(part.id, f"↳ {part.name}")
            case "tool" if "by_provider" in part.details:
                self._blocks[part.id] = self._say(part.pane, f"The provider runs {part.name}.")
            case "tool":
                self._cards[part.id] = ToolCard(part.name, part.call_id)
                self._blocks[part.id] = self._put(part.pane, self._cards[part.id])
            case "reasoning":
                self._blocks[part.id] = self._put(part.pane, Reasoning(Flow(style="dim italic")))
            case "value":
                self._say(part.pane, to_json(part.value), "")
                for line in source_lines(part):
                    self._say(part.pane, line)
            case "user" | "text" | "note":
                if part.kind == "user" and self.steering:
                    self._main.discard(self.steering.pop(0))
                self._blocks[part.id] = self._put(part.pane, passage_of(part))

    def _change(self, part: Part) -> None:
        if (card := self._cards.get(part.id)) and part.status != "asking":
            if part.status == "running":
                card.start(part.arguments or {})
            elif part.status in OPEN:  # a function around the agent may yet resume the turn
                card.status = "waiting"
            else:
                self._cards.pop(part.id).finish(*_ending(part))
            self._places[part.pane][0].changed(card)
        elif part.is_fork:
            self._places[part.id][0].border_subtitle = part.status
            self._say(part.id, part.shown_error(True), "red")
        elif part.kind == "note":
            self._say(part.pane, *note_line(part))
        for line in source_lines(part):
            self._say(part.pane, line)

    def _update(self, pane_id: str, call_id: str, update: ToolEventRenderUpdate) -> None:
        if card := self._cards.get(call_id):
            card.update(update)
            self._places[pane_id][0].changed(card)

    def _emitted(self, emitted: Emitted) -> None:
        """A fork may outlast its cell. The hooks then get an empty card, and their answer is ignored."""
        event = emitted.event
        if (card := self._cards.get(emitted.tool)) or event.tool_call_id:
            card = card or ToolCard(event.tool_name or "", event.tool_call_id or "")
            if (update := self._from_hooks(emitted, card)) is None:
                card.shown_output.add(emitted.name, printed_in(emitted.name, emitted.data))
            self._update(emitted.pane, emitted.tool, update or _by_default(emitted))

    def _from_hooks(self, emitted: Emitted, card: ToolCard) -> ToolEventRenderUpdate | None:
        for hook in self._hooks:
            try:
                update = hook(emitted.event, card.snapshot())
                if not isinstance(update, ToolEventRenderUpdate | None):
                    raise TypeError(f"it gave {type(update).__name__}, not a ToolEventRenderUpdate or None")
            except Exception as error:
                log.exception("a hook failed on the event %s", emitted.name)
                card.update(ToolEventRenderUpdate(f"[A hook failed. {type(error).__name__}: {error}]\n"))
            else:
                if update is not None:
                    return update
        return None


def _ending(call: Part) -> tuple[str, str, str]:
    """The status, the colour and the result of a call's card."""
    if "first_event" not in call.details:
        return "not run", "red", ""
    text, colour = result_line(call)
    if call.status == "refused":
        return "refused", colour, call.details["refusal"]
    text = "" if call.status == "done" and drawn_rows(call) else text
    if (seconds := call.details.get("seconds")) is None:
        return call.status, colour, text
    return f"{call.status} {'in' if call.status == 'done' else 'after'} {seconds:.2f} s", colour, text


def _by_default(emitted: Emitted) -> ToolEventRenderUpdate:
    match emitted.name, emitted.data:
        case "mcp_progress", {"progress": float(done), "total": float() | None as total, "message": message}:
            count = f"{done:g}/{total:g}" if total else f"{done:g}"
            return ToolEventRenderUpdate(status=f"{count} {message or ''}")
    return ToolEventRenderUpdate("" if emitted.is_for_hooks else as_output(emitted.name, emitted.data))
