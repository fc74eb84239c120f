"""The person at the console, who gets a turn's output and its questions."""

import asyncio
import json
import os
import select
import sys

from agentfn.cli.failures import tell
from agentfn.events.base import ReActEvent
from agentfn.messages.jsontext import encode
from agentfn.ui.chat.commands import HELP, command_in
from agentfn.ui.chat.conversation import Conversation
from agentfn.ui.chat.questions import Person, Row
from agentfn.ui.console.plain import PipeConsole, Printer
from agentfn.ui.text import printable
from agentfn.view.parts import Part
from agentfn.view.terminal import Shown

_APPROVAL = "Run it? [y/N, a for always, or a reason to refuse] "
_PASTE_SECONDS = 0.02


class ConsolePerson(Person):
    """Is asked one question at a time, on stderr, while the printer holds its output back."""

    def __init__(self, chat: Conversation, printer: Printer, prints_events: bool) -> None:
        self._chat, self._printer, self._prints_events = chat, printer, prints_events
        self.is_present, self._asking = sys.stdin.isatty() and sys.stderr.isatty(), asyncio.Lock()
        self.command: str | None = None
        """A command, such as /exit, that was typed as an answer and has stopped the turn."""

    def show(self, change: Shown) -> None:
        self._printer.show(change)

    def observe(self, event: ReActEvent) -> None:
        if self._prints_events:  # encode() writes NaN as null, and dumps() escapes every control code
            print(json.dumps(json.loads(encode(event.to_dict()))), flush=True)

    async def ask_approval(self, call: Part, asker: str, rows: list[Row]) -> str:
        from agentfn.ui.console.screen import Screen

        screen = Screen(PipeConsole(stderr=True))
        lines = screen.wrapped(f"{call.name}{asker} needs approval:", "bold")
        for text, style, quoted in rows:
            lead = "  | " if quoted else "  "
            lines += screen.wrapped(text, style, lead, lead)
        async with self._asking:
            with self._printer.held(call):
                screen.print(lines)
                return await self._answer_to(_APPROVAL)

    async def ask_input(self, call: Part, asker: str, prompt: str) -> str:
        async with self._asking:
            with self._printer.held(call):
                return await self._answer_to(f"input{asker}: {prompt}")

    async def _answer_to(self, question: str) -> str:
        while (command := command_in(answer := await _read_answer(question))) == "help":
            tell(HELP)
        if command:
            self.command = answer
            self._chat.abort()
            await asyncio.Event().wait()  # the question is cancelled with its turn
        return answer


async def _read_answer(question: str) -> str:
    import termios

    loop, keyboard = asyncio.get_running_loop(), sys.stdin.fileno()
    termios.tcflush(keyboard, termios.TCIFLUSH)  # discard keys typed before the question appeared
    print(printable(question), end="", file=sys.stderr, flush=True)
    # Read without a thread: after an abort, a thread still waiting would swallow the next message.
    typed, line = asyncio.Event(), b""
    loop.add_reader(keyboard, typed.set)
    try:
        await typed.wait()
        line = os.read(keyboard, 65536)
        while line.endswith(b"\n") and select.select([keyboard], [], [], _PASTE_SECONDS)[0]:
            if not (more := os.read(keyboard, 65536)):
                break
            line += more  # the rest of a paste, which would otherwise be sent as the next message
    finally:
        loop.remove_reader(keyboard)
        if not line.endswith(b"\n"):
            print(file=sys.stderr)
    return line.decode(errors="replace").removesuffix("\n")
