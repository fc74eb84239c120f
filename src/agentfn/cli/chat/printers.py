"""The output of `--json` and of `--quiet`."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from agentfn.cli.failures import report
from agentfn.events.base import ReActEvent
from agentfn.events.types import CustomEvent, ReactEndEvent, ToolCallEndEvent
from agentfn.messages.jsontext import encode
from agentfn.ui.console.plain import Printer, stop_note
from agentfn.ui.text import left_out_note, paused_note, printable, refusal_in


class JSONPrinter(Printer):
    def show(self, event: ReActEvent) -> None:
        # encode() writes NaN as null, and dumps() escapes every control code.
        print(json.dumps(json.loads(encode(event.to_dict()))), flush=True)


class AnswerPrinter(Printer):
    """Prints only each turn's answer. Pauses, limits, refusals and omissions are reported on stderr."""

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._answer = ""
        with redirect_stdout(sys.stderr):  # the user's tools may print
            yield
        print(printable(self._answer).removesuffix("\n"), flush=True)

    def show(self, event: ReActEvent) -> None:
        match event:
            case ReactEndEvent() if event.origin.is_root:
                self._answer = event.final_response
                if note := paused_note(event.pending) if event.pending else stop_note(event):
                    report(note)
            case CustomEvent(event_name="left_out", tool_call_id=None):
                report(left_out_note(event.data))
            case ToolCallEndEvent() if reason := refusal_in(event):
                report(f"{event.tool_name} was refused. {reason}")
