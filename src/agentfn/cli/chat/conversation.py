"""The turns of `agentfn chat`, and what Ctrl+C does at each moment."""

import io
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, NamedTuple

from agentfn.agents.chat import ChatAgent, spec_of
from agentfn.cli.chat.attachments import Attachments
from agentfn.cli.chat.person import Person, is_present
from agentfn.cli.chat.printers import AnswerPrinter, JSONPrinter
from agentfn.cli.chat.saved_chats import SavedChats, typed_in
from agentfn.cli.failures import INTERRUPTED, report, tell
from agentfn.errors import ConfigError, needs_extra
from agentfn.events.types import ToolApprovalRequestEvent, ToolCallStartEvent
from agentfn.loop.controls.abort import AbortSignal
from agentfn.messages.file_contents import text_lines
from agentfn.messages.history import MessageList
from agentfn.models.local import LocalModel
from agentfn.ui.commands import CLEARED, HELP, command_in
from agentfn.ui.console.plain import EventPrinter, PipeConsole, Printer
from agentfn.ui.conversation import Conversation
from agentfn.ui.speakers import Partner
from agentfn.ui.text import printable


class Setup(NamedTuple):
    partner: Partner
    arguments: dict[str, Any]
    call_options: dict[str, Any]
    saved: SavedChats | None
    attachments: Attachments


async def in_tui(setup: Setup, question: str | None) -> int:
    with needs_extra("tui"):
        from agentfn.ui.app import ChatApp
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise ConfigError("--tui needs a terminal")
    app = ChatApp(
        setup.partner,
        arguments=setup.arguments,
        call_options=setup.call_options,
        first_message=question,
        keeper=setup.saved,
        attach=setup.attachments.added_to,
    )
    _start_local_model(setup.partner)
    await app.run_async()
    if setup.saved:
        setup.saved.report_failure()
    return 0


class ConsoleChat:
    def __init__(self, setup: Setup, output: str, is_users_agent: bool) -> None:
        self._setup = setup
        partner, arguments, call_options, saved, _ = setup
        self._chat = Conversation(partner, arguments, call_options, True, self._approve, saved)
        self._printer = self._printer_for(output, is_users_agent)
        self._person = Person(self._printer, self._chat.approvals, self._stop_for)
        self._typed_in_turn: str | None = None
        _start_local_model(setup.partner)

    async def answer(self, question: str) -> int:
        return 0 if await self._turn(question) else INTERRUPTED

    async def hold(self) -> int:
        if not sys.stdin.isatty():
            return await self._answer_lines()
        from agentfn.cli.chat.editor import KEYS, Editor

        history, saved = await self._chat.speaker.so_far(), self._setup.saved
        editor = Editor(saved.typed_messages() if saved else typed_in(history))
        tell(f"Talking to {printable(self._chat.model_name)}. /help lists the commands, and Ctrl+D leaves.")
        _show_last_turns(history)
        while message := self._typed_in_turn or await editor.message():
            self._typed_in_turn = None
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

    def _printer_for(self, output: str, is_users_agent: bool) -> Printer:
        if output != "text":
            return JSONPrinter() if output == "json" else AnswerPrinter()
        console = PipeConsole()
        if not (sys.stdout.isatty() and console.is_interactive):
            return EventPrinter(console)
        from agentfn.ui.console.live import TerminalPrinter
        from agentfn.ui.console.screen import Screen

        return TerminalPrinter(Screen(console), self._may_ask, tools_use_terminal=is_users_agent)

    def _stop_for(self, command: str) -> None:
        self._typed_in_turn = command
        self._chat.abort("stopped by the user")

    def _may_ask(self, call: ToolCallStartEvent) -> bool:
        return self._chat.speaker.person_approves and is_present() and self._chat.approvals.may_ask(call)

    async def _approve(self, call: ToolApprovalRequestEvent) -> bool | str:
        return await self._person.approve(call)

    async def _turn(self, words: str) -> bool:
        """Run one turn. False if it was aborted."""
        stop = AbortSignal()

        def interrupt(*_: object) -> None:
            if stop.is_aborted:  # a second Ctrl+C: a tool must be blocking the event loop
                raise KeyboardInterrupt
            stop.abort("Ctrl+C")

        with _on_ctrl_c(interrupt), self._printer.turn():
            async with aclosing(self._chat.send(self._setup.attachments.added_to(words), stop)) as events:
                async for event in events:
                    self._printer.show(event)
                    self._person.notice(event)
        if self._setup.saved:
            self._setup.saved.report_failure()
        return not stop.is_aborted


def _show_last_turns(history: MessageList) -> None:
    from agentfn.ui.console.screen import Screen
    from agentfn.ui.last_turns import last_turns

    screen = Screen(PipeConsole(stderr=True))
    for passage in last_turns(history):
        screen.print_block(passage)
    tell()


def _start_local_model(partner: Partner) -> None:
    """Start a local model before the first turn, so that its download has the screen and Ctrl+C."""
    if isinstance(partner, ChatAgent) and isinstance(model := spec_of(partner).model, LocalModel):
        with _on_ctrl_c(signal.default_int_handler):
            model.start()


@contextmanager
def _on_ctrl_c(handler: Callable[..., object]) -> Iterator[None]:
    before = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
