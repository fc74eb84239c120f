"""A turn's events as lines on a terminal, or as plain text in a pipe."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console

from agentfn.events.base import ReActEvent
from agentfn.events.types import (
    CustomEvent,
    HandoffEvent,
    LLMCallEndEvent,
    LLMCallErrorEvent,
    LLMCallStartEvent,
    LLMChunkArriveEvent,
    ProviderToolEvent,
    ReactEndEvent,
    ToolCallEndEvent,
    ToolCallStartEvent,
)
from agentfn.messages.jsontext import to_text
from agentfn.ui.text import left_out_note, paused_note, printable, result_text, source_lines

SHOWN_LINES = 8
SHOWN_CHARACTERS = 600

_UNSHOWN = ("selfref_fork_stream_", "selfref_fork_spawned", "kernel_input_request")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True
        raise BrokenPipeError  # Rich would exit on the spot, in the middle of the turn


class EventPrinter:
    """Prints the outermost agent's text, and everyone's tool calls. No text is read as markup."""

    def __init__(self) -> None:
        self._console = _Console()
        self._open_line: str | None = None
        """The style of the line that has not been ended yet."""
        self._streamed = self._has_spoken = False
        self._running = 0
        self._named = False
        """Whether results need their tool's name, because calls have overlapped."""
        self._waiting: list[ReActEvent] | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep the screen still, as for a question. What happens meanwhile is printed afterwards."""
        self._end_line()
        waiting: list[ReActEvent] = []
        self._waiting = waiting
        try:
            yield
        finally:
            self._waiting = None
            for event in waiting:
                self.show(event)

    def show(self, event: ReActEvent) -> None:
        if self._waiting is not None:
            self._waiting.append(event)
        elif isinstance(event, ToolCallStartEvent | ToolCallEndEvent | CustomEvent):
            self._show_tool(event)
        elif event.origin.is_root:
            self._show_own(event)

    def _show_own(self, event: ReActEvent) -> None:
        match event:
            case LLMCallStartEvent():
                self._streamed, self._has_spoken = event.stream, False
            case LLMChunkArriveEvent() if self._streamed:
                if self._console.is_terminal:
                    self._write(event.reasoning_delta, "dim italic")
                self._write(event.delta, "")
                self._has_spoken |= bool(event.delta)
            case LLMCallEndEvent():
                self._write("" if self._streamed else event.content, "")
                self._end_line()
                for line in source_lines(event.citations):
                    self._line(line, "dim")
            case HandoffEvent():
                self._line(f"{event.to_agent} takes over.", "dim")
            case ProviderToolEvent(status="started"):
                self._line(f"→ {event.tool_name}, run by the provider", "cyan")
            case LLMCallErrorEvent(will_retry=True) if self._has_spoken or self._console.is_terminal:
                self._line(f"Trying again: {_clipped(event.error_message)}", "yellow")
            case ReactEndEvent():
                self._end_line()
                if "pending" in event.extra:
                    self._line(paused_note(event.extra["pending"]), "yellow")
                    self._running = 0
                if "error" not in event.extra:
                    self._line(_summary(event), "dim")

    def _show_tool(self, event: ToolCallStartEvent | ToolCallEndEvent | CustomEvent) -> None:
        indent = "" if event.origin.is_root else f"  [{event.origin.fork_id or event.func_name}] "
        if not isinstance(event, CustomEvent) and event.parent_tool_call_id:
            indent += "  "
        if isinstance(event, ToolCallStartEvent):
            self._named = self._running > 0
            self._running += 1
            arguments = ", ".join(f"{name}={_literal(value)}" for name, value in event.arguments.items())
            self._line(f"{indent}→ {event.tool_name}({_clipped(arguments)})", "cyan")
        elif isinstance(event, ToolCallEndEvent):
            self._running -= 1
            name = f"{event.tool_name}: " if self._named else ""
            result = _clipped(result_text(event.result)).replace("\n", "\n  ")
            self._line(f"{indent}← {name}{result}", "green" if event.success else "red")
        elif event.event_name in ("kernel_stdout", "kernel_stderr"):
            if self._console.is_terminal:  # in a pipe, the result has it
                self._write(event.data["text"], "dim")
        elif event.event_name == "left_out" and event.tool_call_id is None:
            self._line(indent + _clipped(left_out_note(event.data)), "yellow")
        elif not event.event_name.startswith(_UNSHOWN):
            data = "" if event.data is None else " " + _clipped(to_text(event.data), 200)
            self._line(f"{indent}· {event.event_name}{data}", "dim")

    def _write(self, text: str, style: str) -> None:
        if not text:
            return
        if style != self._open_line:
            self._end_line()
        # A chunk may end between the two halves of a CRLF.
        self._console.out(printable(text.removesuffix("\r")), style=style, highlight=False, end="")
        self._open_line = None if text.endswith("\n") else style

    def _line(self, text: str, style: str) -> None:
        self._end_line()
        self._write(text + "\n", style)

    def _end_line(self) -> None:
        if self._open_line is not None:
            self._console.out()
            self._open_line = None


def _literal(value: Any) -> str:
    return to_text([value])[1:-1]


def _clipped(text: str, limit: int = SHOWN_CHARACTERS) -> str:
    text = text.rstrip()
    start = "\n".join(text[:limit].split("\n")[:SHOWN_LINES])
    return text if start == text else f"{start} … ({len(text) - len(start):,} more characters)"


def _summary(end: ReactEndEvent) -> str:
    parts = []
    if limit := end.extra.get("limit"):
        parts.append(f"stopped at the limit on {limit}")
    elif end.extra.get("aborted"):
        parts.append("stopped")
    if (usage := end.total_token_usage) is not None:
        parts.append(
            f"{usage.total_tokens:,} tokens ({usage.prompt_tokens:,} in, {usage.completion_tokens:,} out)"
        )
    return " · ".join([*parts, f"{end.total_execution_time:.1f} s"])
