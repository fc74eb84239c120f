"""Growing text as lines on a screen, at a cost per frame that does not grow with the text."""

import re
import time
from dataclasses import dataclass, field
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.markdown import Markdown, MarkdownElement, TableElement
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from agentfn.ui.text import printable

Line = list[Segment]

PIECE = 3000
"""Text is drawn in pieces of at most this many characters, and only the last piece changes."""


@dataclass
class Frame:
    """One round of drawing. What does not fit in its time is left for the next."""

    console: Console
    deadline: float
    unfinished: bool = False

    def has_time(self) -> bool:
        self.unfinished = self.unfinished or time.monotonic() > self.deadline
        return not self.unfinished

    def draw(self, renderable: RenderableType, width: int) -> list[Line]:
        options = self.console.options.update(width=max(width, 4), height=None, overflow="fold")
        return self.console.render_lines(renderable, options, pad=False)


@dataclass
class _Piece:
    text: str
    gap: bool = False
    """Whether a blank line follows the piece."""
    width: int | None = None
    lines: list[Line] = field(default_factory=list)


class Flow:
    """Plain text. With `keep`, its start is forgotten once it is longer than about that many characters."""

    def __init__(self, text: str = "", style: str = "", keep: int | None = None) -> None:
        self._style = style
        self._keep = keep
        self._pieces = [_Piece("")]
        self._new: list[str] = []
        self._forgot = False
        self.length = 0
        self.append(text)

    def append(self, text: str) -> None:
        if text:
            self._new.append(text)
            self.length += len(text)

    @property
    def text(self) -> str:
        self._take_new()
        return "".join(piece.text for piece in self._pieces)

    def lines(self, frame: Frame, width: int, at_least: int | None = None) -> list[Line]:
        """All lines or, with `at_least`, enough of the last ones."""
        pieces = self._in_pieces(frame)
        runs: list[list[Line]] = []
        count = 0
        for piece in reversed(pieces):  # the end is what a reader is most likely to be looking at
            if piece.width != width and len(piece.text) <= PIECE and frame.has_time():
                piece.width = width
                piece.lines = self._lines_of(piece, frame, width)
            runs.append(piece.lines)
            count += len(piece.lines)
            if at_least is not None and count >= at_least:
                break
        else:
            if self._forgot:
                runs.append(frame.draw(Text("… the start is no longer shown", "dim italic"), width))
        return [line for run in reversed(runs) for line in run]

    def take_finished(self, frame: Frame, width: int) -> list[Line]:
        """Remove the start that no later text can change, and give its lines."""
        pieces = self._in_pieces(frame)
        pieces[-1:] = self._split_early(pieces[-1].text) or pieces[-1:]
        finished, self._pieces = pieces[:-1], pieces[-1:]
        return [line for piece in finished for line in self._lines_of(piece, frame, width)]

    def _in_pieces(self, frame: Frame) -> list[_Piece]:
        self._take_new()
        pieces = self._pieces
        while len(pieces[-1].text) > PIECE and frame.has_time():
            pieces[-1:] = self._split(pieces[-1].text)
        return pieces

    def _lines_of(self, piece: _Piece, frame: Frame, width: int) -> list[Line]:
        return self._draw(printable(piece.text), frame, width) + [[]] * piece.gap

    def _split_early(self, text: str) -> tuple[_Piece, _Piece] | None:
        """Split a text shorter than a piece, if that is possible without changing how it looks."""
        end = text.rfind("\n") + 1
        return (_Piece(text[:end]), _Piece(text[end:])) if end else None

    def _take_new(self) -> None:
        if not self._new:
            return
        last = self._pieces[-1]
        last.text, last.width = last.text + "".join(self._new), None
        self._new.clear()
        if self._keep is not None:
            excess = sum(len(piece.text) for piece in self._pieces) - self._keep
            while len(self._pieces) > 1 and excess >= len(self._pieces[0].text):
                excess -= len(self._pieces.pop(0).text)
                self._forgot = True
            if len(self._pieces) == 1 and excess > 0:
                last.text, self._forgot = last.text[excess:], True

    def _split(self, text: str) -> tuple[_Piece, _Piece]:
        """Split a long text into one finished piece and the rest."""
        end = text.rfind("\n", PIECE // 2, PIECE) + 1 or text.rfind(" ", PIECE // 2, PIECE) + 1 or PIECE
        return _Piece(text[:end]), _Piece(text[end:])

    def _draw(self, text: str, frame: Frame, width: int) -> list[Line]:
        return frame.draw(Text(text.removesuffix("\n"), self._style), width) if text else []


# As in __init__.py, 2*3*4 and C:\Users\.config, these marks are more often code than formatting.
_LITERAL = re.compile(r"_+|(?<=[0-9A-Za-z)\]])\*+(?=[0-9A-Za-z(])|\\(?![*_`|#\[\]\n])")


def _keep_literal(state: StateInline, silent: bool) -> bool:
    if not (found := _LITERAL.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += found[0]
    state.pos = found.end()
    return True


# Rich's own parser reads `List<String>` as HTML, which Rich then drops. The definition of a link would be
# dropped too, if it fell in another piece than its use.
parser = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("reference")
parser.inline.ruler.before("escape", "literal", _keep_literal)


class _WholeTable(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for part in super().__rich_console__(console, options):
            for column in part.columns if isinstance(part, Table) else ():
                column.overflow = "fold"  # wrap long cells instead of cutting them
            yield part


class _ChatMarkdown(Markdown):
    """Nothing that a model has written may vanish in the drawing."""

    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {"table_open": _WholeTable}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)  # a link's address is shown, not hidden behind its text
        self.parsed = parser.parse(text)
        for token in (child for block in self.parsed for child in block.children or ()):
            token.content = printable(token.content)  # an entity, such as &#x202e;, has been decoded by now
            if token.type == "softbreak":  # in a chat, a line break is meant as one
                token.type = "hardbreak"


def _outline(text: str) -> tuple[list[str], list[Token], list[int]]:
    """The finished lines that fit in a piece, their tokens, and the line at which each block starts."""
    lines = text[:PIECE].split("\n")[:-1]  # an unfinished line could still become any block
    tokens = parser.parse("\n".join(lines).replace("\r", " "))
    return lines, tokens, [token.map[0] for token in tokens if token.map and token.level == 0]


class MarkdownFlow(Flow):
    def _split_early(self, text: str) -> tuple[_Piece, _Piece] | None:
        return self._split(text) if len(_outline(text)[2]) > 1 else None

    def _split(self, text: str) -> tuple[_Piece, _Piece]:
        lines, tokens, blocks = _outline(text)
        items = [t.map[0] for t in tokens if t.map and t.level == 1 and t.type == "list_item_open"]
        if starts := blocks[1:] or items[1:]:
            end = sum(len(line) + 1 for line in lines[: starts[-1]])
            rest = text[end:]
            if len(blocks) == 1 and tokens[0].type == "ordered_list_open":  # the items may all be "1."
                number = int(tokens[0].attrs.get("start", 1)) + len(items) - 1
                rest = re.sub(r"\d+", str(number), rest, count=1)
            return _Piece(text[:end], gap=len(blocks) > 1), _Piece(rest)
        # One block fills the piece. The rest of a fence or a table needs its opening again.
        repeated = {"fence": 1, "table_open": 2}.get(tokens[0].type, 0) if tokens else 0
        opening = "".join(f"{line}\n" for line in lines[blocks[0] :][:repeated]) if repeated else ""
        first, second = super()._split(text)
        return first, _Piece(opening + second.text) if len(opening) < PIECE // 4 else second

    def _draw(self, text: str, frame: Frame, width: int) -> list[Line]:
        lines = frame.draw(_ChatMarkdown(text), width)
        filled = [number for number, line in enumerate(lines) if any(part.text.strip() for part in line)]
        return lines[filled[0] : filled[-1] + 1] if filled else []
