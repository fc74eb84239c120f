"""Questions to the person at the terminal, in the middle of a turn."""

import asyncio
import os
import select
import sys
from collections.abc import Callable

from agentfn.cli.failures import tell
from agentfn.events.base import ReActEvent
from agentfn.events.types import CustomEvent, ToolApprovalRequestEvent, ToolCallEndEvent
from agentfn.ui.approvals import Approvals, Row
from agentfn.ui.commands import HELP, command_in
from agentfn.ui.console.plain import PipeConsole, Printer
from agentfn.ui.text import CallKey, key_of, printable

_APPROVAL = "Run it? [y/N, a for always, or a reason to refuse] "
_PASTE_SECONDS = 0.02


def is_present() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


class Person:
    """Asks the user one question at a time, on stderr, while the printer holds its output back."""

    def __init__(self, printer: Printer, approvals: Approvals, stop_for: Callable[[str], None]) -> None:
        """`stop_for` stops the turn. It is called with a command, such as /exit, typed as an answer."""
        self._printer, self._approvals, self._stop_for = printer, approvals, stop_for
        self._asking = asyncio.Lock()
        self._inputs: dict[asyncio.Task[None], CallKey] = {}

    async def approve(self, call: ToolApprovalRequestEvent) -> bool | str:
        if not is_present():
            return "there is no terminal on which to ask; --yes approves every call."
        return await self._approvals.verdict(call, self._ask_approval)

    def notice(self, event: ReActEvent) -> None:
        """Put a cell's `input()` to the person, and take the question back if the cell ends."""
        if isinstance(event, CustomEvent) and event.event_name == "kernel_input_request":
            task = asyncio.create_task(self._answer_cell(event))
            self._inputs[task] = key_of(event)
            task.add_done_callback(self._inputs.pop)
        elif isinstance(event, ToolCallEndEvent):
            for task, call in self._inputs.items():
                if call == key_of(event):
                    task.cancel()

    async def _ask_approval(self, call: ToolApprovalRequestEvent, rows: list[Row]) -> str:
        from agentfn.ui.console.screen import Screen

        screen = Screen(PipeConsole(stderr=True))
        asker = "" if call.origin.is_root else f" in {call.origin.fork_id or call.func_name}"
        lines = screen.wrapped(f"{call.tool_name}{asker} needs approval:", "bold")
        for text, style, quoted in rows:
            lead = "  | " if quoted else "  "
            lines += screen.wrapped(text, style, lead, lead)
        async with self._asking:
            with self._printer.held(call):
                screen.print(lines)
                return await self._answer_to(_APPROVAL)

    async def _answer_cell(self, request: CustomEvent) -> None:
        from agentfn.repl import PyRepl

        answer = None
        if is_present():
            asker = f" for {request.origin.fork_id}" if request.origin.fork_id else ""
            async with self._asking:
                with self._printer.held(request):
                    answer = await self._answer_to(f"input{asker}: {request.data['prompt']}")
        PyRepl.submit_input(request.data["request_id"], answer)

    async def _answer_to(self, question: str) -> str:
        while (command := command_in(answer := await _read_answer(question))) == "help":
            tell(HELP)
        if command:
            self._stop_for(answer)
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
