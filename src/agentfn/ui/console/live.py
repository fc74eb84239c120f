"""A turn's parts on a terminal: Markdown as it streams, a spinner, and each call and its output once."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console

from agentfn.messages.jsontext import to_text
from agentfn.ui.chat.conversation import Conversation
from agentfn.ui.console.plain import ANSWER, LinePrinter, call_text
from agentfn.ui.console.screen import Screen
from agentfn.ui.drawing.blocks import ShownOutput
from agentfn.ui.drawing.flow import Flow, Line, MarkdownFlow
from agentfn.ui.text import clipped, result_line, spinner
from agentfn.view.parts import Added, Changed, Emitted, Part, Removed
from agentfn.view.terminal import Shown
from agentfn.view.updates import printed_in

FRAME_INTERVAL = 1 / 12
OUTPUT_LINES = 12
OUTPUT_CHARACTERS = 2000
QUESTION_DELAY = 0.2
"""Seconds to wait before printing a call, in case an approval question shows it instead."""


class _Call:
    def __init__(self, part: Part) -> None:
        self.part, self.began = part, time.monotonic()
        self.is_shown = self.needs_approval = False
        self.shown_output = ShownOutput()
        self._output, self._length = "", 0

    def add_output(self, event_name: str, text: str) -> None:
        self.shown_output.add(event_name, text)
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


class TerminalPrinter(LinePrinter):
    """A `LinePrinter` that wraps its lines, and redraws the last ones while a turn runs."""

    def __init__(self, chat: Conversation, console: Console, tools_use_terminal: bool) -> None:
        """If the agent's tools and approver may use the terminal, nothing is redrawn while they run."""
        super().__init__(chat, console)
        self._screen, self._tools_use_terminal = Screen(console), tools_use_terminal
        self._flow: Flow | None = None

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._calls: dict[str, _Call] = {}
        self._calls_are_due = False
        """A reply has called tools, which may already be running although none has been shown to start."""
        self._began = time.monotonic()
        self._tick()
        try:
            with super().turn():
                yield
        finally:
            self._timer.cancel()
            self._screen.rest()

    @contextmanager
    def _held(self, call: Part) -> Iterator[None]:
        if asking := self._calls.get(call.id):
            if output := asking.take_output():  # context for input()
                self._line(output, "dim", f"{self._indent_of(call)}  ")
            asking.is_shown = True
        with super()._held(call):
            self._screen.rest()
            self._last_call = call.id
            yield

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(FRAME_INTERVAL, self._tick)
        if self._waiting is not None:
            return
        for call in self._calls.values():
            if not call.needs_approval and time.monotonic() - call.began > QUESTION_DELAY:
                self._announce(call.part.id)
        if self._must_rest():
            return
        screen, width = self._screen, self._console.width
        finished = self._flow.take_finished(screen.frame, width) if self._flow else []
        lines = self._flow.lines(screen.frame, width) if self._flow else []
        for call in self._calls.values():
            if output := call.output():
                lines += screen.wrapped(output, "dim", f"{self._indent_of(call.part)}  ")
        screen.redraw(lines + self._status(), finished)

    def _must_rest(self) -> bool:
        calls = self._calls.values()
        has_own_approver = any(c.needs_approval and not self._chat.questions.may_ask(c.part) for c in calls)
        may_run = self._calls_are_due or any(
            call.part.name not in ("execute_code", "shell", "shell_job") for call in calls
        )
        return self._tools_use_terminal and (has_own_approver or may_run)

    def _status(self) -> list[Line]:
        running = ", ".join(dict.fromkeys(call.part.name for call in self._calls.values()))
        doing = f"Running {running}" if running else "Writing" if self._flow else "Waiting for the model"
        status = f"{spinner()} {doing} · {time.monotonic() - self._began:.0f} s · Ctrl+C stops"
        return self._screen.wrapped(status, "dim")[:1]

    def _show(self, change: Shown) -> None:
        match change:
            case Added(Part(kind="agent") as agent):
                self._announce(agent.started_by)
            case Changed(Part(details={"calls": count})):
                self._calls_are_due = count > 0
            case Changed(Part(status="asking") as part) if call := self._calls.get(part.id):
                call.needs_approval = True
            case Removed(parts) if not parts[0].pane:  # what has scrolled out of the redrawn lines stays
                self._flow = self._open_style = None
                self._screen.rest()
            case Emitted(_, tool, name, data) if call := self._calls.get(tool):
                self._announce(tool)
                call.needs_approval = False
                call.add_output(name, printed_in(name, data) or "")
        super()._show(change)
        if self._must_rest():
            self._screen.rest()

    def _show_call(self, call: Part) -> None:
        self._announce(call.details.get("cell", ""))
        self._calls[call.id], self._calls_are_due = _Call(call), False
        if not self._chat.questions.may_ask(call):
            self._announce(call.id)

    def _announce(self, call_id: str) -> None:
        if (call := self._calls.get(call_id)) is None or call.is_shown:
            return
        arguments, indent = self._arguments_of(call.part), self._indent_of(call.part)
        if any(isinstance(value, str) and "\n" in value.strip() for value in arguments.values()):
            self._line(call.part.name, "cyan", f"{indent}→ ")
            for name, value in arguments.items():
                text = clipped(to_text(value).strip("\n"))
                self._line(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}", "cyan", f"{indent}  ")
        else:
            self._line(call_text(call.part.name, arguments), "cyan", f"{indent}→ ")
        call.is_shown, self._last_call = True, call_id

    def _show_output(self, call_id: str, event_name: str, text: str) -> None:
        """It is among the redrawn lines."""

    def _show_result(self, call: Part) -> None:
        self._announce(call.id)
        shown, (text, style) = self._calls.pop(call.id), result_line(call)
        if self._show_rows(call):
            return
        output, text = shown.take_output(), shown.shown_output.rest_of(text)
        if call.name == "execute_code":
            text = text.removeprefix("value:\n")
        name, lead = f"{call.name}: " * (call.id != self._last_call), f"{self._indent_of(call)}← "
        if output:
            self._line(f"{name}\n" * bool(name) + output, "", lead)
        if text or not output:
            self._line(clipped(text) if output else name + (clipped(text) or "done"), style, lead)

    def _write(self, text: str, style: str) -> None:
        if style != self._open_style:
            self._end_text()
        if self._flow is None:
            self._flow, self._open_style = MarkdownFlow() if style == ANSWER else Flow(style=style), style
        self._flow.append(text)

    def _line(self, text: str, style: str, lead: str = "") -> None:
        self._end_text()
        self._screen.print(self._screen.wrapped(text, style, lead))
        self._last_call = ""

    def _end_text(self) -> None:
        if self._flow is not None:
            lines, self._flow = self._flow.lines(self._screen.frame, self._console.width), None
            self._open_style, self._last_call = None, ""
            self._screen.rest()  # the redrawn lines still show the end of this text
            self._screen.print(lines)
