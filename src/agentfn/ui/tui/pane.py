"""A scrolling view of blocks. It is one widget however long the conversation, so layout stays cheap."""

import time
from bisect import bisect_right

from rich.segment import Segment
from textual import events
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from agentfn.ui.drawing.blocks import Block
from agentfn.ui.drawing.flow import Frame, Line

FRAME_INTERVAL = 1 / 20
FRAME_BUDGET = 0.02


class Pane(ScrollView, can_focus=False):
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
