"""The output of `--json` and of `--quiet`."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from agentfn.cli.failures import report
from agentfn.events.base import ReActEvent
from agentfn.messages.jsontext import encode
from agentfn.ui.console.person import Printer
from agentfn.ui.text import note_line, printable
from agentfn.view.parts import Added, Changed, Part
from agentfn.view.terminal import Ended, Shown


class JSONPrinter(Printer):
    def observe(self, event: ReActEvent) -> None:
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

    def show(self, change: Shown) -> None:
        match change:
            case Ended():
                self._answer = change.answer
                if change.status == "aborted":
                    report("stopped")
            case Added(Part(kind="note") as note) if note.name not in ("retry", "handoff", "compaction"):
                report(note_line(note)[0])
            case Changed(Part(status="refused") as call) if call.details["refusal"]:
                report(f"{call.name} was refused. The reason: {call.details['refusal']}")
