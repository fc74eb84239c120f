"""The output of `--quiet`, which is only each turn's answer."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from agentfn.cli.failures import report
from agentfn.ui.console.plain import Printer
from agentfn.ui.text import note_line, printable
from agentfn.view.parts import Added, Changed, Part
from agentfn.view.terminal import Ended, Shown


class AnswerPrinter(Printer):
    """Pauses, limits, refusals and omissions are reported on stderr."""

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
