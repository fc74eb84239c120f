"""The turns of `agentfn chat`, its output formats, and what Ctrl+C does at each moment."""

import io
import json
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout

from agentfn.cli.chat.saved_chats import SavedChats, typed_in
from agentfn.cli.process import INTERRUPTED, report, tell
from agentfn.errors import ConfigError
from agentfn.events.base import ReActEvent
from agentfn.messages.file_contents import text_lines
from agentfn.messages.jsontext import encode
from agentfn.models.local.model import LocalModel
from agentfn.ui.chat.conversation import CLEARED, HELP, Conversation, command_in
from agentfn.ui.console.plain import LinePrinter, PipeConsole, Printer
from agentfn.ui.text import note_line, printable
from agentfn.view.earlier import last_turns
from agentfn.view.parts import Added, Changed, Part
from agentfn.view.terminal import Ended, Shown


async def converse(chat: Conversation, saved: SavedChats | None, first: str | None, args: Namespace) -> int:
    if args.tui:
        from agentfn.ui.app import ChatApp

        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise ConfigError("--tui needs a terminal")
    if isinstance(model := chat.speaker.model, LocalModel):
        with _on_ctrl_c(signal.default_int_handler):
            model.start()  # before the first turn, so that its download has the screen and Ctrl+C
    if args.tui:
        await ChatApp(chat, None, (), first).run_async()
        if saved:
            saved.report_failure()
        return 0
    console = _ConsoleChat(chat, saved, _printer_for(chat, args))
    if first is not None:
        return 0 if await console.turn(first) else INTERRUPTED
    return await (console.hold() if sys.stdin.isatty() else console.answer_lines())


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


def _printer_for(chat: Conversation, args: Namespace) -> Printer:
    if args.json or args.quiet:
        return JSONPrinter(chat) if args.json else AnswerPrinter(chat)
    console = PipeConsole()
    if not (sys.stdout.isatty() and console.is_interactive):
        return LinePrinter(chat, console)
    from agentfn.ui.console.live import TerminalPrinter

    return TerminalPrinter(chat, console, tools_use_terminal=args.agent is not None)


class _ConsoleChat:
    def __init__(self, chat: Conversation, saved: SavedChats | None, printer: Printer) -> None:
        self._chat, self._saved, self._printer = chat, saved, printer

    async def hold(self) -> int:
        from agentfn.cli.chat.editor import KEYS, Editor
        from agentfn.ui.console.screen import Screen
        from agentfn.ui.drawing.blocks import passage_of

        history, screen = await self._chat.speaker.so_far(), Screen(PipeConsole(stderr=True))
        editor = Editor(self._saved.typed_messages() if self._saved else typed_in(history))
        tell(f"Talking to {printable(self._chat.model_name)}. /help lists the commands, and Ctrl+D leaves.")
        for part in last_turns(history):
            screen.print(passage_of(part, is_earlier=True).draw(screen.frame, screen.console.width))
        tell()
        while message := self._printer.command or await editor.message():
            self._printer.command = None
            if (command := command_in(message)) == "exit":
                break
            try:
                if command == "help":
                    tell(f"{HELP}\n{KEYS}")
                elif command == "clear":
                    await self._chat.clear()
                    tell(CLEARED)
                else:
                    await self.turn(message)
                    tell()
            except BrokenPipeError:
                raise
            except Exception as error:
                report(error)
        return 0

    async def answer_lines(self) -> int:
        lines = text_lines(io.BufferedReader(io.FileIO(0, closefd=False), 2**20))
        while True:
            try:
                with _on_ctrl_c(signal.default_int_handler):
                    line = next(lines, "")
            except ValueError:
                problem = "standard input is not text; to send it as a file, add a question"
                raise ConfigError(problem) from None
            if not line:
                return 0
            if line.strip() and not await self.turn(line.strip()):
                return INTERRUPTED

    async def turn(self, words: str) -> bool:
        """Run one turn. False if it was aborted."""

        def interrupt(*_: object) -> None:
            if self._chat.is_aborted:  # a second Ctrl+C: a tool must be blocking the event loop
                raise KeyboardInterrupt
            self._chat.abort("Ctrl+C")

        with _on_ctrl_c(interrupt), self._printer.turn():
            await self._chat.run_turn(words, self._printer)
        if self._saved:
            self._saved.report_failure()
        return not self._chat.is_aborted


@contextmanager
def _on_ctrl_c(handler: Callable[..., object]) -> Iterator[None]:
    before = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
