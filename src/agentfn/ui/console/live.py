"""A turn's events on a terminal: Markdown as it streams, a spinner, and each call and its output once."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agentfn.events import types as ev
from agentfn.events.base import ReActEvent
from agentfn.messages.jsontext import to_text
from agentfn.ui.cell_output import ShownOutput, printed_in
from agentfn.ui.console.plain import ANSWER, EventPrinter, call_text, indent_of, result_line
from agentfn.ui.console.screen import Screen
from agentfn.ui.flow import Flow, Line, MarkdownFlow
from agentfn.ui.text import CallKey, clipped, dollars, key_of, spinner

FRAME_INTERVAL = 1 / 12
OUTPUT_LINES = 12
OUTPUT_CHARACTERS = 2000
QUESTION_DELAY = 0.2
"""Seconds to wait before printing a call, in case an approval question shows it instead."""


class _Call:
    def __init__(self, start: ev.ToolCallStartEvent) -> None:
        self.start, self.began = start, time.monotonic()
        self.is_shown = self.needs_approval = False
        self.shown_output = ShownOutput()
        self._output, self._length = "", 0

    def add_output(self, event: ev.CustomEvent, text: str) -> None:
        self.shown_output.add(event)
        self._output, self._length = (self._output + text)[-OUTPUT_CHARACTERS:], self._length + len(text)

    def output(self) -> str:
        """The end of what has not been printed yet."""
        kept = self._output.rstrip()
        lines = kept.split("\n")[-OUTPUT_LINES:]
        earlier = self._length - len(self._output) + len(kept) - len("\n".join(lines))
        end = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)  # progress bars use \r
        return f"… ({earlier:,} characters not shown)\n{end}" if earlier else end

    def take_output(self) -> str:
        output, self._output, self._length = self.output(), "", 0
        return output


class TerminalPrinter(EventPrinter):
    """An `EventPrinter` that wraps its lines, and redraws the last ones while a turn runs.

    Args:
        may_ask: Whether the person may be asked about a call.
        tools_use_terminal: The agent's tools and approver may use the terminal, so nothing is redrawn
            while one of them runs.
    """

    def __init__(
        self, screen: Screen, may_ask: Callable[[ev.ToolCallStartEvent], bool], tools_use_terminal: bool
    ) -> None:
        super().__init__(screen.console)
        self._screen, self._may_ask, self._tools_use_terminal = screen, may_ask, tools_use_terminal
        self._flow: Flow | None = None
        self._calls: dict[CallKey, _Call] = {}
        self._last_shown: _Call | None = None
        """The call whose lines are the last on the screen."""
        self._calls_are_due = False
        """A reply has called tools, which may already be running although no start event has been shown."""

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._began = time.monotonic()
        self._tick()
        try:
            with super().turn():
                yield
        finally:
            self._timer.cancel()
            self._screen.rest()
            self._calls.clear()
            self._calls_are_due = False

    @contextmanager
    def held(self, call: ev.ToolApprovalRequestEvent | ev.CustomEvent) -> Iterator[None]:
        if asking := self._calls.get(key_of(call)):
            if isinstance(call, ev.CustomEvent) and (output := asking.take_output()):  # context for input()
                self._line(output, "dim", f"{indent_of(call)}  ")
            asking.is_shown = True
        with super().held(call):
            self._screen.rest()
            self._last_shown = asking
            yield

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(FRAME_INTERVAL, self._tick)
        if self._waiting is not None:
            return
        for call in self._calls.values():
            if not call.needs_approval and time.monotonic() - call.began > QUESTION_DELAY:
                self._announce(call)
        if self._must_rest():
            return
        screen, width = self._screen, self._console.width
        finished = self._flow.take_finished(screen.frame, width) if self._flow else []
        lines = self._flow.lines(screen.frame, width) if self._flow else []
        for call in self._calls.values():
            if output := call.output():
                lines += screen.wrapped(output, "dim", f"{indent_of(call.start)}  ")
        screen.redraw(lines + self._status(), finished)

    def _must_rest(self) -> bool:
        names = (call.start.tool_name for call in self._calls.values())
        has_own_approver = any(c.needs_approval and not self._may_ask(c.start) for c in self._calls.values())
        may_run = self._calls_are_due or any(name != "execute_code" for name in names)
        return self._tools_use_terminal and (has_own_approver or may_run)

    def _status(self) -> list[Line]:
        running = ", ".join(dict.fromkeys(call.start.tool_name for call in self._calls.values()))
        doing = f"Running {running}" if running else "Writing" if self._flow else "Waiting for the model"
        status = f"{spinner()} {doing} · {time.monotonic() - self._began:.0f} s · Ctrl+C stops"
        return self._screen.wrapped(status, "dim")[:1]

    def _show(self, event: ReActEvent) -> None:
        origin = event.origin
        parents = [(origin.parent_agent_call_id or "", origin.tool_call_id)]
        if isinstance(event, ev.ToolCallStartEvent):
            parents.append((origin.agent_call_id, event.parent_tool_call_id))
        for parent in filter(None, map(self._calls.get, parents)):
            self._announce(parent)
        if isinstance(event, ev.ToolApprovalRequestEvent) and (call := self._calls.get(key_of(event))):
            call.needs_approval = True
        if isinstance(event, ev.LLMCallEndEvent | ev.ToolCallStartEvent):
            self._calls_are_due = isinstance(event, ev.LLMCallEndEvent) and bool(event.tool_calls)
        super()._show(event)
        if self._must_rest():
            self._screen.rest()

    def _show_call(self, event: ev.ToolCallStartEvent) -> None:
        call = self._calls[key_of(event)] = _Call(event)
        if not self._may_ask(event):
            self._announce(call)

    def _announce(self, call: _Call) -> None:
        if call.is_shown:
            return
        start, indent = call.start, indent_of(call.start)
        if any(isinstance(value, str) and "\n" in value.strip() for value in start.arguments.values()):
            self._line(start.tool_name, "cyan", f"{indent}→ ")
            for name, value in start.arguments.items():
                text = clipped(to_text(value).strip("\n"))
                self._line(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}", "cyan", f"{indent}  ")
        else:
            self._line(call_text(start), "cyan", f"{indent}→ ")
        call.is_shown, self._last_shown = True, call

    def _show_custom(self, event: ev.CustomEvent) -> None:
        if call := self._calls.get(key_of(event)):
            self._announce(call)
            call.needs_approval = False
            if text := printed_in(event):
                call.add_output(event, text)
        super()._show_custom(event)

    def _show_result(self, event: ev.ToolCallEndEvent) -> None:
        text, style = result_line(event)
        output = ""
        if call := self._calls.pop(key_of(event), None):
            self._announce(call)
            output, text = call.take_output(), call.shown_output.rest_of(text)
        if event.tool_name == "execute_code":
            text = text.removeprefix("value:\n")
        name = f"{event.tool_name}: " * (call is None or call is not self._last_shown)
        indent = indent_of(event)
        if output:
            self._line(f"{name}\n" * bool(name) + output, "", f"{indent}← ")
        if text or not output:
            self._line(clipped(text) if output else name + (clipped(text) or "done"), style, f"{indent}← ")

    def _summary(self, end: ev.ReactEndEvent) -> list[str]:
        *parts, seconds = super()._summary(end)
        return [*parts, *([dollars(end.total_cost)] if end.total_cost else []), seconds]

    def _write(self, text: str, style: str) -> None:
        if not text:
            return
        if style != self._open_style:
            self._end_text()
        if self._flow is None:
            self._flow, self._open_style = MarkdownFlow() if style == ANSWER else Flow(style=style), style
        self._flow.append(text)

    def _line(self, text: str, style: str, lead: str = "") -> None:
        self._end_text()
        self._screen.print(self._screen.wrapped(text, style, lead))
        self._last_shown = None

    def _end_text(self) -> None:
        if self._flow is not None:
            lines, self._flow = self._flow.lines(self._screen.frame, self._console.width), None
            self._open_style = self._last_shown = None
            self._screen.rest()  # the redrawn lines still show the end of this text
            self._screen.print(lines)
