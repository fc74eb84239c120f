"""A turn's parts as plain lines, for a pipe or a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy

from rich.console import Console

from agentfn.messages.jsontext import to_text
from agentfn.ui.chat.conversation import Conversation
from agentfn.ui.console.person import Printer
from agentfn.ui.text import clipped, note_line, printable, result_line, source_lines
from agentfn.view.parts import OPEN, Added, Changed, Emitted, Grew, Part, Removed
from agentfn.view.terminal import Ended, Shown
from agentfn.view.updates import printed_in

ANSWER, REASONING = "", "dim italic"
"""The Rich styles of streamed answers and of streamed reasoning."""


class LinePrinter(Printer):
    """Prints the outermost agent's text, and everyone's tool calls. No text is read as markup."""

    def __init__(self, chat: Conversation, console: Console) -> None:
        super().__init__(chat)
        self._console = console
        self._open_style: str | None = None
        """The style of the streaming text whose line is still open, if there is any."""
        self._waiting: list[Shown] | None = None

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._indents = {"": ""}
        """What starts the lines of each pane."""
        self._answers: dict[str, str] = {}
        """The latest text in each pane."""
        self._running: set[str] = set()
        self._named = False
        """Whether results need their tool's name, because calls have overlapped."""
        self._tells_retry = self._console.is_terminal
        """A pipe is told only that text which it has had is void."""
        try:
            yield
        finally:
            self._end_text()

    @contextmanager
    def _held(self, call: Part) -> Iterator[None]:
        """Hold changes back while the user is being asked, and print them afterwards."""
        self._end_text()
        waiting = self._waiting = []
        try:
            yield
        finally:
            self._waiting = None
            for change in waiting:
                self.show(change)

    def show(self, change: Shown) -> None:
        if self._waiting is None:
            self._show(change)
        elif isinstance(change, Added | Changed):  # the part will have moved on by then
            self._waiting.append(change._replace(part=copy(change.part)))
        else:
            self._waiting.append(change)

    def _show(self, change: Shown) -> None:
        match change:
            case Grew(Part(pane="", kind="text"), text):
                self._write(text, ANSWER)
            case Grew(Part(pane="", kind="reasoning"), text) if self._console.is_terminal:
                self._write(text, REASONING)
            case Added(part) | Changed(part):
                self._show_part(part, isinstance(change, Added))
            case Removed(parts) if not parts[0].pane:
                self._take_back()
                self._tells_retry |= any(part.kind == "text" for part in parts)
            case Emitted(pane, _, name, data) if printed_in(name, data) is None:  # the result has the output
                if not change.is_for_hooks:
                    details = "" if data is None else " " + clipped(to_text(data), 200)
                    self._line(name + details, "dim", f"{self._indents[pane]}· ")
            case Ended() if change.status != "failed":
                self._line(" · ".join(self._summary(change)), "dim")

    def _show_part(self, part: Part, is_new: bool) -> None:
        indent = self._indents[part.pane]
        match part.kind:
            case "text" if part.pane:
                self._answers[part.pane] = part.text
            case "text" if not is_new:
                self._end_text()
                for line in source_lines(part):
                    self._line(line, "dim")
            case "note" if part.name != "retry" or (self._tells_retry and not part.pane):
                text, style = note_line(part)
                self._line(clipped(text), style, indent)
                self._tells_retry = self._console.is_terminal
            case "agent":
                self._show_agent(part)
            case "tool" if is_new and "by_provider" in part.details:
                self._line(f"{part.name}, run by the provider", "cyan", f"{indent}→ ")
            case "tool" if part.status == "running" and "by_provider" not in part.details:
                self._named = bool(self._running)
                self._running.add(part.id)
                self._show_call(part)
            case "tool" if part.status not in OPEN and part.id in self._running:
                self._running.remove(part.id)
                self._show_result(part)

    def _show_agent(self, agent: Part) -> None:
        name = agent.details.get("fork", agent.name)
        self._indents[agent.id] = f"  [{name}] "
        if agent.is_fork:
            news, text = {
                "running": ("starts on this task", agent.text),
                "done": ("has finished", self._answers.get(agent.id, "")),
            }.get(agent.status, ("has not finished", agent.shown_error(True) or agent.status))
            self._line(f"{name} {news}: {clipped(text, 200)}", "dim", "  ")

    def _show_call(self, call: Part) -> None:
        self._line(call_text(call), "cyan", f"{self._indent_of(call)}→ ")

    def _show_result(self, call: Part) -> None:
        text, style = result_line(call)
        self._line(f"{call.name}: " * self._named + clipped(text), style, f"{self._indent_of(call)}← ")

    def _indent_of(self, call: Part) -> str:
        return self._indents[call.pane] + "  " * ("cell" in call.details)

    def _summary(self, end: Ended) -> list[str]:
        parts = ["stopped"] if end.status == "aborted" else []
        if (usage := end.usage) is not None:
            counts = f"{usage.prompt_tokens:,} in, {usage.completion_tokens:,} out"
            parts.append(f"{usage.total_tokens:,} tokens ({counts})")
        return [*parts, f"{end.seconds:.1f} s"]

    def _write(self, text: str, style: str) -> None:
        """Add to the text that is streaming."""
        if style != self._open_style:
            self._end_text()
        # A chunk may end between the two halves of a CRLF.
        self._console.out(printable(text.removesuffix("\r")), style=style, highlight=False, end="")
        self._open_style = None if text.endswith("\n") else style

    def _line(self, text: str, style: str, lead: str = "") -> None:
        self._end_text()
        self._write(lead + (text.replace("\n", "\n  ") if lead else text) + "\n", style)

    def _end_text(self) -> None:
        if self._open_style is not None:
            self._console.out()
            self._open_style = None

    def _take_back(self) -> None:
        self._end_text()


def call_text(call: Part) -> str:
    arguments = (f"{name}={to_text([value])[1:-1]}" for name, value in (call.arguments or {}).items())
    return f"{call.name}({clipped(', '.join(arguments))})"
