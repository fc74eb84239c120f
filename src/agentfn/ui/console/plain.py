"""A turn's events as plain lines, for a pipe or a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console

from agentfn.events import types as ev
from agentfn.events.base import ReActEvent
from agentfn.messages.jsontext import to_text
from agentfn.ui.cell_output import printed_in
from agentfn.ui.text import (
    clipped,
    compaction_note,
    left_out_note,
    paused_note,
    printable,
    refusal_in,
    result_text,
    source_lines,
)

ANSWER, REASONING = "", "dim italic"
"""The Rich styles of streamed answers and of streamed reasoning."""


class PipeConsole(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True
        raise BrokenPipeError  # Rich would exit on the spot, in the middle of the turn


class Printer:
    """Base class for the output formats of `agentfn chat`."""

    def show(self, event: ReActEvent) -> None:
        raise NotImplementedError

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Entered for the duration of each turn."""
        yield

    @contextmanager
    def held(self, call: ev.ToolApprovalRequestEvent | ev.CustomEvent) -> Iterator[None]:
        """Entered while the user is being asked about a call."""
        yield


class EventPrinter(Printer):
    """Prints the outermost agent's text, and everyone's tool calls. No text is read as markup."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._open_style: str | None = None
        """The style of the streaming text whose line is still open, if there is any."""
        self._streamed = self._has_spoken = False
        self._running = 0
        self._named = False
        """Whether results need their tool's name, because calls have overlapped."""
        self._waiting: list[ReActEvent] | None = None

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._running = 0
        try:
            yield
        finally:
            self._end_text()

    @contextmanager
    def held(self, call: ev.ToolApprovalRequestEvent | ev.CustomEvent) -> Iterator[None]:
        """Hold events back while the user is being asked, and print them afterwards."""
        self._end_text()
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
        else:
            self._show(event)

    def _show(self, event: ReActEvent) -> None:
        match event:
            case ev.ToolCallStartEvent():
                self._show_call(event)
            case ev.ToolCallEndEvent():
                self._show_result(event)
            case ev.CustomEvent():
                self._show_custom(event)
            case _ if event.origin.is_root:
                self._show_own(event)

    def _show_own(self, event: ReActEvent) -> None:
        match event:
            case ev.LLMCallStartEvent():
                self._end_text()
                self._streamed, self._has_spoken = event.stream, False
            case ev.LLMChunkArriveEvent() if self._streamed:
                if self._console.is_terminal:
                    self._write(event.reasoning_delta, REASONING)
                self._write(event.delta, ANSWER)
                self._has_spoken |= bool(event.delta)
            case ev.LLMCallEndEvent():
                self._write("" if self._streamed else event.content, ANSWER)
                self._end_text()
                for line in source_lines(event.citations):
                    self._line(line, "dim")
            case ev.HandoffEvent():
                self._line(f"{event.to_agent} takes over.", "dim")
            case ev.ProviderToolEvent(status="started"):
                self._line(f"→ {event.tool_name}, run by the provider", "cyan")
            case ev.LLMCallErrorEvent(will_retry=True) if self._has_spoken or self._console.is_terminal:
                self._line(f"Trying again: {clipped(event.error_message)}", "yellow")
            case ev.ReactEndEvent():
                self._end_text()
                if event.pending:
                    self._line(paused_note(event.pending), "yellow")
                if event.status != "failed":
                    self._line(" · ".join(self._summary(event)), "dim")

    def _show_call(self, event: ev.ToolCallStartEvent) -> None:
        self._named = self._running > 0
        self._running += 1
        self._line(call_text(event), "cyan", f"{indent_of(event)}→ ")

    def _show_result(self, event: ev.ToolCallEndEvent) -> None:
        self._running -= 1
        text, style = result_line(event)
        self._line(f"{event.tool_name}: " * self._named + clipped(text), style, f"{indent_of(event)}← ")

    def _show_custom(self, event: ev.CustomEvent) -> None:
        name, indent = event.event_name, indent_of(event)
        if name.startswith("selfref_fork_"):
            if note := _fork_note(event):
                self._line(note, "dim", "  ")
        elif event.tool_call_id is None and name == "left_out":
            self._line(clipped(left_out_note(event.data)), "yellow", indent)
        elif event.tool_call_id is None and (note := compaction_note(event)):
            self._line(note, "dim", indent)
        elif name != "kernel_input_request" and printed_in(event) is None:  # the result has the output
            data = "" if event.data is None else " " + clipped(to_text(event.data), 200)
            self._line(name + data, "dim", f"{indent}· ")

    def _summary(self, end: ev.ReactEndEvent) -> list[str]:
        parts = [note] if (note := stop_note(end)) else []
        if (usage := end.total_token_usage) is not None:
            counts = f"{usage.prompt_tokens:,} in, {usage.completion_tokens:,} out"
            parts.append(f"{usage.total_tokens:,} tokens ({counts})")
        return [*parts, f"{end.total_execution_time:.1f} s"]

    def _write(self, text: str, style: str) -> None:
        """Add to the text that is streaming."""
        if not text:
            return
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


def indent_of(event: ev.ToolCallStartEvent | ev.ToolCallEndEvent | ev.CustomEvent) -> str:
    indent = "" if event.origin.is_root else f"  [{event.origin.fork_id or event.func_name}] "
    return indent + "  " * (not isinstance(event, ev.CustomEvent) and bool(event.parent_tool_call_id))


def call_text(event: ev.ToolCallStartEvent) -> str:
    arguments = ", ".join(f"{name}={_literal(value)}" for name, value in event.arguments.items())
    return f"{event.tool_name}({clipped(arguments)})"


def result_line(end: ev.ToolCallEndEvent) -> tuple[str, str]:
    """A call's result as text, and its style."""
    if (reason := refusal_in(end)) is not None:
        return f"Refused. {reason}".strip(), "yellow"
    return result_text(end.result), "green" if end.success else "red"


def stop_note(end: ev.ReactEndEvent) -> str | None:
    if limit := end.limit:
        return f"{'cut off' if limit == 'max_tokens' else 'stopped'} at the limit on {limit}"
    return "stopped" if end.aborted else None


def _literal(value: Any) -> str:
    return to_text([value])[1:-1]


def _fork_note(event: ev.CustomEvent) -> str | None:
    fork = event.origin.fork_id
    match event.event_name.removeprefix("selfref_fork_"), event.data:
        case "start", {"message": task}:
            return f"{fork} starts on this task: {clipped(to_text(task), 200)}"
        case "end", {"response": answer}:
            return f"{fork} has finished: {clipped(to_text(answer), 200)}"
        case "error", {"error_message": why}:
            return f"{fork} has not finished: {clipped(to_text(why), 200)}"
    return None
