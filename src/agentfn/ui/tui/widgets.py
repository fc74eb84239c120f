"""The panes that show a conversation, and the box in which the person types."""

import asyncio
import time
from bisect import bisect_right
from collections.abc import Callable

from rich.segment import Segment
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import VerticalGroup, VerticalScroll
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Static, TextArea

from agentfn.ui.chat.conversation import command_in
from agentfn.ui.drawing.blocks import Block
from agentfn.ui.drawing.flow import Frame, Line
from agentfn.ui.text import Row, printable

FRAME_INTERVAL = 1 / 20
FRAME_BUDGET = 0.02

_IDLE = "Enter sends, Ctrl+J starts a new line, /help tells more"
_TYPING_PAUSE = 1.0


class Pane(ScrollView, can_focus=False):
    """A scrolling view of blocks. It is one widget however long the conversation, so layout stays cheap."""

    DEFAULT_CSS = """
    Pane { overflow: hidden scroll; scrollbar-size-vertical: 1; padding-left: 1; }
    """

    def __init__(self, unfolded: bool = False, id: str | None = None) -> None:
        super().__init__(id=id)
        self.unfolded = unfolded
        self._blocks: dict[Block, list[Line]] = {}
        self._stale: dict[Block, None] = {}
        self._rows: list[Line] = []
        self._starts: list[tuple[int, Block]] = []
        self._width = 0
        self._shrunk = False

    def on_mount(self) -> None:
        self.anchor()
        self.set_interval(FRAME_INTERVAL, self._draw)

    def add(self, block: Block) -> None:
        block.unfolded = self.unfolded
        self._blocks[block] = []
        self.changed(block)

    def changed(self, block: Block) -> None:
        self._stale[block] = None

    def discard(self, block: Block) -> None:
        self._blocks.pop(block, None)
        self._stale.pop(block, None)
        self._shrunk = True

    def clear(self) -> None:
        for block in [*self._blocks]:
            self.discard(block)

    def unfold(self, unfolded: bool) -> None:
        self.unfolded = unfolded
        for block in self._blocks:
            block.unfolded = unfolded
            self.changed(block)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (row := offset.y + self.scroll_offset.y) < len(self._rows):
            block = self._starts[bisect_right(self._starts, row, key=lambda start: start[0]) - 1][1]
            if block in self._blocks:
                block.unfolded = not block.unfolded
                self.changed(block)

    def _draw(self) -> None:
        width = self.scrollable_content_region.width
        if width != self._width:
            self._width, self._stale = width, dict.fromkeys(self._blocks)
        if not width or not (self._stale or self._shrunk):
            return
        frame = Frame(self.app.console, time.monotonic() + FRAME_BUDGET)
        while self._stale and frame.has_time():
            block, _ = self._stale.popitem()
            lines = block.draw(frame, width - block.indent)
            margin = Segment(" " * block.indent)
            self._blocks[block] = [[margin, *line] for line in lines] if block.indent else lines
            if frame.unfinished:
                self._stale = {block: None} | self._stale  # the other blocks are drawn first next time
        self._rows, self._starts, self._shrunk = [], [], False
        for block, lines in self._blocks.items():
            if lines:
                self._rows += [[]] * bool(self._rows)
                self._starts.append((len(self._rows), block))
                self._rows += lines
        self.virtual_size = Size(width, len(self._rows))
        self.refresh()

    def render_line(self, y: int) -> Strip:
        row = y + self.scroll_offset.y
        strip = Strip(self._rows[row] if 0 <= row < len(self._rows) else [])
        return strip.adjust_cell_length(self._width).apply_style(self.rich_style)


class _Editor(TextArea):
    """A `TextArea`, because Textual's `Input` keeps only the first line of a paste."""

    def __init__(self, submit: Callable[[str], None]) -> None:
        super().__init__(highlight_cursor_line=False, placeholder=_IDLE)
        self._submit = submit
        self._last_key = 0.0

    @property
    def typing(self) -> bool:
        return bool(self.text) and time.monotonic() - self._last_key < _TYPING_PAUSE

    async def _on_key(self, event: events.Key) -> None:
        self._last_key = time.monotonic()
        # Handled here, because a binding would run only after the keys typed right behind this one.
        if event.key == "enter":
            text = self.text
            self.load_text("")
            self._submit(text)
        elif event.key in ("ctrl+j", "shift+enter"):
            self.insert("\n")
        else:
            return
        event.stop()
        event.prevent_default()

    async def _on_paste(self, event: events.Paste) -> None:
        event.text = printable(event.text.replace("\r\n", "\n").replace("\r", "\n"))


class Prompt(VerticalGroup):
    DEFAULT_CSS = """
    Prompt > VerticalScroll {
        display: none; height: auto; max-height: 45vh; padding: 0 1;
        border: round $warning; scrollbar-size-vertical: 1;
    }
    Prompt > TextArea, Prompt > TextArea:focus { height: auto; max-height: 8; border: round $primary; }
    """

    def __init__(self, send: Callable[[str], None]) -> None:
        super().__init__()
        self._send = send
        self._editor = _Editor(self._submit)
        self._body = Static()
        self.question = VerticalScroll(self._body, can_focus=False)
        self._answer: asyncio.Future[str] | None = None

    def compose(self) -> ComposeResult:
        yield self.question
        yield self._editor

    async def ask(self, title: str, body: list[Row], hint: str) -> str:
        """The next thing that the person enters. A half-typed message is put aside meanwhile."""
        while self._editor.typing:  # or the "y" of a half-typed "today" could approve a call
            await asyncio.sleep(0.1)
        draft = self._editor.text
        lines = (Text(printable("│ " * row.quoted + row.text), row.style) for row in body)
        self._body.update(Text("\n").join(lines))
        self.question.border_title = Text(printable(title))
        self.question.scroll_home(animate=False)
        self._switch(True, "", hint)
        self._answer = asyncio.get_running_loop().create_future()
        try:
            return await self._answer
        finally:
            self._answer = None
            if self.is_attached:
                self._switch(False, draft + self._editor.text, _IDLE)

    def _switch(self, asking: bool, text: str, hint: str) -> None:
        self.question.display = asking
        self._editor.load_text(text)
        self._editor.move_cursor(self._editor.document.end)
        self._editor.placeholder = hint

    def _submit(self, text: str) -> None:
        if self._answer is not None and not self._answer.done() and not command_in(text):
            self._answer.set_result(text)
        elif text.strip():
            self._send(text)
