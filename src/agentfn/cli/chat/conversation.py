"""The turns of `agentfn chat`, and what Ctrl+C does at each moment."""

import io
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agentfn.cli.chat.printers import AnswerPrinter, JSONPrinter
from agentfn.cli.chat.saved_chats import SavedChats, typed_in
from agentfn.cli.failures import INTERRUPTED, report, tell
from agentfn.errors import ConfigError, needs_extra
from agentfn.messages.file_contents import text_lines
from agentfn.models.local import LocalModel
from agentfn.ui.chat.commands import CLEARED, HELP, command_in
from agentfn.ui.chat.conversation import Conversation
from agentfn.ui.console.person import PipeConsole, Printer
from agentfn.ui.console.plain import LinePrinter
from agentfn.ui.text import printable
from agentfn.view.earlier import last_turns


async def in_tui(chat: Conversation, saved: SavedChats | None, question: str | None) -> int:
    with needs_extra("tui"):
        from agentfn.ui.app import ChatApp
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise ConfigError("--tui needs a terminal")
    _start_local_model(chat)
    await ChatApp(chat, first=question).run_async()
    if saved:
        saved.report_failure()
    return 0


def _printer_for(chat: Conversation, args: Namespace) -> Printer:
    if args.json or args.quiet:
        return JSONPrinter(chat) if args.json else AnswerPrinter(chat)
    console = PipeConsole()
    if not (sys.stdout.isatty() and console.is_interactive):
        return LinePrinter(chat, console)
    from agentfn.ui.console.live import TerminalPrinter

    return TerminalPrinter(chat, console, tools_use_terminal=args.agent is not None)


class ConsoleChat:
    def __init__(self, chat: Conversation, saved: SavedChats | None, args: Namespace) -> None:
        self._chat, self._saved, self._printer = chat, saved, _printer_for(chat, args)
        _start_local_model(chat)

    async def answer(self, question: str) -> int:
        return 0 if await self._turn(question) else INTERRUPTED

    async def hold(self) -> int:
        if not sys.stdin.isatty():
            return await self._answer_lines()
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
                    await self._turn(message)
                    tell()
            except BrokenPipeError:
                raise
            except Exception as error:
                report(error)
        return 0

    async def _answer_lines(self) -> int:
        lines = text_lines(io.BufferedReader(io.FileIO(0, closefd=False), 2**20))
        while True:
            try:
                with _on_ctrl_c(signal.default_int_handler):
                    line = next(lines, "")
            except ValueError:
                raise ConfigError(
                    "standard input is not text; to send it as a file, add a question"
                ) from None
            if not line:
                return 0
            if line.strip() and not await self._turn(line.strip()):
                return INTERRUPTED

    async def _turn(self, words: str) -> bool:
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


def _start_local_model(chat: Conversation) -> None:
    """Start a local model before the first turn, so that its download has the screen and Ctrl+C."""
    if isinstance(model := chat.speaker.model, LocalModel):
        with _on_ctrl_c(signal.default_int_handler):
            model.start()


@contextmanager
def _on_ctrl_c(handler: Callable[..., object]) -> Iterator[None]:
    before = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
