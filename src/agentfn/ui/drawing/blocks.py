"""What a conversation is drawn from: passages of text, reasoning and tool cards."""

from typing import Any

from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from agentfn.messages.history import ERROR_PREFIX
from agentfn.messages.jsontext import to_text
from agentfn.ui.drawing.flow import Flow, Frame, Line, MarkdownFlow
from agentfn.ui.rendering import ToolEventRenderUpdate, ToolRenderSnapshot
from agentfn.ui.text import Row, clipped, note_line, printable, with_labels
from agentfn.view.parts import Part

FOLDED_LINES = 4
FOLDED_ROWS = 14
KEPT_OUTPUT = 200_000
"""Characters of a tool's live output, and of its result, that a card keeps."""
_MORE = [Segment("… Ctrl+O shows more", Style(dim=True))]
_ANCHOR = 200
"""Characters kept from each end of a stream, to find it in a result that may have lost its middle."""


def behind(margin: str, style: str, lines: list[Line], first: str | None = None) -> list[Line]:
    rest, lead = (Segment(text, Style.parse(style)) for text in (margin, first or margin))
    return [[rest if number else lead, *line] for number, line in enumerate(lines)]


class Block:
    """A passage of text, behind a mark if it has one. Subclasses draw more around it."""

    def __init__(self, flow: Flow, mark: str = "") -> None:
        self.flow, self._mark = flow, mark
        self.indent, self.unfolded = 0, False

    def extend(self, text: str, argument: str | None = None) -> None:
        self.flow.append(text)

    def draw(self, frame: Frame, width: int) -> list[Line]:
        lines = self.flow.lines(frame, width - len(self._mark))
        return behind(" " * len(self._mark), "bold cyan", lines, self._mark) if self._mark else lines


def passage_of(part: Part, is_earlier: bool = False) -> Block:
    """A message, a reply or a note. Of an earlier turn's message, only the start and the end."""
    if part.kind == "user":
        text = with_labels(part.text, part)
        return Block(Flow(clipped(text) if is_earlier else text, "bold"), "> ")
    return Block(MarkdownFlow(part.text) if part.kind == "text" else Flow(*note_line(part)))


class Reasoning(Block):
    def draw(self, frame: Frame, width: int) -> list[Line]:
        heading = f"{'▾' if self.unfolded else '▸'} Reasoning ({self.flow.length:,} characters)"
        body = self.flow.lines(frame, width - 2) if self.unfolded else []
        return frame.draw(Text(heading, "dim"), width) + behind("  ", "none", body)


class ShownOutput:
    """A cell's output comes live, and again in its result. This notes what was shown, in constant space."""

    def __init__(self) -> None:
        self._ends: dict[str, tuple[str, str]] = {}

    def add(self, event_name: str, text: str | None) -> None:
        if text:
            stream = event_name.rpartition("_")[2]
            start, end = self._ends.get(stream, ("", ""))
            self._ends[stream] = (start + text)[:_ANCHOR], (end + text)[-_ANCHOR:]

    def rest_of(self, result: str) -> str:
        """The result without the output that has already been shown."""
        for stream, (start, end) in self._ends.items():
            opening = f"{stream}:\n{start.rstrip()}"
            if (first := result.find(opening)) < 0:
                continue
            if len(start) < _ANCHOR:
                result = result[:first] + result[first + len(opening) :].lstrip("\n")
            elif end.strip() and (last := result.rfind(end.rstrip(), first)) >= 0:
                result = result[:first] + result[last + len(end.rstrip()) :].lstrip("\n")
        headline, _, rest = result.rstrip().partition("\n\n")
        is_repeated = rest.endswith("\n" + headline.removeprefix(ERROR_PREFIX))  # as a traceback's last line
        return rest if is_repeated and headline.startswith(ERROR_PREFIX) else result.rstrip()


class ToolCard(Block):
    """Its `flow` is the live output."""

    def __init__(self, name: str, call_id: str) -> None:
        super().__init__(Flow(keep=KEPT_OUTPUT))
        self.name, self.call_id = name, call_id
        self.status, self._colour = "writing", "yellow"
        self._arguments: dict[str, Any] = {}
        self._shown_arguments: dict[str | None, Flow] = {}
        self._rows: list[Row] = []
        self._folded_rows = 0
        self._result = Flow()
        self._hook_state: dict[str, Any] = {}
        self.shown_output = ShownOutput()
        self.is_in_question = False
        """While the approval question shows the arguments, the card hides them."""

    def extend(self, text: str, argument: str | None = None) -> None:
        if argument not in self._shown_arguments:
            self._shown_arguments[argument] = Flow(f"{argument}: ", "cyan")
        self._shown_arguments[argument].append(text)

    def start(self, arguments: dict[str, Any]) -> None:
        self.status, self._arguments, self._shown_arguments = "running", arguments, {}
        for name, value in arguments.items():
            self.extend(to_text(value), name)

    def show(self, rows: list[Row], is_plan: bool) -> None:
        """Draw a diff or a plan in place of the arguments. A plan is never folded."""
        if rows:
            self._rows, self._shown_arguments = rows, {}
            self._folded_rows = len(rows) if is_plan else FOLDED_ROWS

    def snapshot(self) -> ToolRenderSnapshot:
        return ToolRenderSnapshot(
            self.name, self.call_id, self._arguments, self.flow.text, self.status, self._hook_state
        )

    def update(self, change: ToolEventRenderUpdate) -> None:
        if change.replace_output is not None:
            self.flow = Flow(str(change.replace_output), keep=KEPT_OUTPUT)
        self.flow.append(str(change.append_output or ""))
        if change.status is not None:
            self.status = str(change.status)

    def finish(self, status: str, colour: str, result: str) -> None:
        self.status, self._colour, result = status, colour, self.shown_output.rest_of(result)
        cut = "\n… the rest is not shown" * (len(result) > KEPT_OUTPUT)
        self._result = Flow(result[:KEPT_OUTPUT] + cut, "red" if colour == "red" else "")

    def draw(self, frame: Frame, width: int) -> list[Line]:
        heading = Text.assemble(
            ("▾ " if self.unfolded else "▸ ", self._colour),
            (printable(self.name), "bold"),
            (f"  {printable(self.status[:200])}", self._colour),
        )
        flows = [*(() if self.is_in_question else self._shown_arguments.values()), self.flow]
        body = [line for flow in flows for line in self._part(flow, frame, width - 2)]
        rows = self._rows if self.unfolded else self._rows[: self._folded_rows]
        if rows:
            body += frame.draw(
                Text("\n").join(Text(printable(row.text), row.style) for row in rows), width - 2
            )
        body += [_MORE] * (len(rows) < len(self._rows))
        body += behind("  ", self._colour, self._part(self._result, frame, width - 4), "→ ")
        return frame.draw(heading, width) + behind("│ ", self._colour, body)

    def _part(self, flow: Flow, frame: Frame, width: int) -> list[Line]:
        """A folded card shows a flow's last lines, where new text arrives and errors are named."""
        lines = flow.lines(frame, width, None if self.unfolded else FOLDED_LINES + 2)
        if self.unfolded or len(lines) <= FOLDED_LINES + 1:
            return lines
        return [_MORE, *lines[-FOLDED_LINES:]]
