"""Questions to the person at the console, in the middle of a turn."""

import asyncio
import os
import select
import sys
from contextlib import AbstractContextManager, nullcontext

from rich.console import Console

from agentfn.ui.chat.conversation import HELP, Conversation, command_in
from agentfn.ui.chat.questions import Person, Row
from agentfn.ui.text import printable
from agentfn.view.parts import Part

_APPROVAL = "Run it? [y/N, a for always, or a reason to refuse] "
_PASTE_SECONDS = 0.02


class PipeConsole(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True
        raise BrokenPipeError  # Rich would exit on the spot, in the middle of the turn


class Printer(Person):
    """Base class for the output formats of `agentfn chat`. It asks one question at a time, on stderr."""

    def __init__(self, chat: Conversation) -> None:
        self._chat = chat
        self.is_present, self._asking = sys.stdin.isatty() and sys.stderr.isatty(), asyncio.Lock()
        self.command: str | None = None
        """A command, such as /exit, that was typed as an answer and has stopped the turn."""

    def turn(self) -> AbstractContextManager[None]:
        """Entered for the duration of each turn."""
        return nullcontext()

    def _held(self, call: Part) -> AbstractContextManager[None]:
        """Entered while the user is being asked about a call."""
        return nullcontext()

    async def ask_approval(self, call: Part, asker: str, rows: list[Row]) -> str:
        from agentfn.ui.console.screen import Screen

        screen = Screen(PipeConsole(stderr=True))
        lines = screen.wrapped(f"{call.name}{asker} needs approval:", "bold")
        for text, style, quoted in rows:
            lead = "  | " if quoted else "  "
            lines += screen.wrapped(text, style, lead, lead)
        async with self._asking:
            with self._held(call):
                screen.print(lines)
                return await self._answer_to(_APPROVAL)

    async def ask_input(self, call: Part, asker: str, prompt: str) -> str:
        async with self._asking:
            with self._held(call):
                return await self._answer_to(f"input{asker}: {prompt}")

    async def _answer_to(self, question: str) -> str:
        while (command := command_in(answer := await _read_answer(question))) == "help":
            print(HELP, file=sys.stderr)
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
