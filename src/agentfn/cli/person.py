"""Questions to the person at the terminal, in the middle of a turn."""

import asyncio
import os
import sys
from contextlib import nullcontext

from agentfn.events.base import ReActEvent
from agentfn.events.types import CustomEvent, ToolApprovalRequestEvent, ToolCallEndEvent
from agentfn.messages.jsontext import to_text
from agentfn.ui.console import EventPrinter
from agentfn.ui.conversation import verdict_of
from agentfn.ui.text import printable


class Person:
    """Is asked one question at a time, on stderr, while the printer holds its output back."""

    def __init__(self, printer: EventPrinter | None) -> None:
        self._held = printer.held if printer else nullcontext
        self._present = sys.stdin.isatty() and sys.stderr.isatty()
        self._asking = asyncio.Lock()
        self._inputs: dict[asyncio.Task[None], tuple[str, str | None]] = {}

    async def approve(self, call: ToolApprovalRequestEvent) -> bool | str:
        if not self._present:
            return "there is no terminal on which to ask; --yes approves every call."
        lines = [f"{call.tool_name} needs approval:"]
        for name, value in call.arguments.items():
            text = to_text(value).strip("\n").split("\n")
            # The bar keeps an argument from passing for the question.
            lines += (
                [f"  {name}: {text[0]}"] if len(text) == 1 else [f"  {name}:", *(f"  | {t}" for t in text)]
            )
        return verdict_of(await self._ask("\n".join([*lines, "Run it? [y/N, or a reason to refuse] "])))

    def notice(self, event: ReActEvent) -> None:
        """Put a cell's `input()` to the person, and take the question back if the cell ends."""
        if isinstance(event, CustomEvent) and event.event_name == "kernel_input_request":
            task = asyncio.create_task(self._answer_cell(event.data["request_id"], event.data["prompt"]))
            self._inputs[task] = event.origin.agent_call_id, event.tool_call_id
            task.add_done_callback(self._inputs.pop)
        elif isinstance(event, ToolCallEndEvent):
            for task, call in self._inputs.items():
                if call == (event.origin.agent_call_id, event.tool_call_id):
                    task.cancel()

    async def _answer_cell(self, request_id: str, prompt: str) -> None:
        from agentfn.repl import PyRepl

        PyRepl.submit_input(request_id, await self._ask(f"input: {prompt}") if self._present else "")

    async def _ask(self, question: str) -> str:
        import termios

        loop, keyboard = asyncio.get_running_loop(), sys.stdin.fileno()
        async with self._asking:
            with self._held():
                termios.tcflush(keyboard, termios.TCIFLUSH)  # what was typed earlier is no answer to this
                print(printable(question), end="", file=sys.stderr, flush=True)
                # No thread: one that an abort left waiting would swallow the next message.
                typed, line = asyncio.Event(), b""
                loop.add_reader(keyboard, typed.set)
                try:
                    await typed.wait()
                    line = os.read(keyboard, 65536)
                finally:
                    loop.remove_reader(keyboard)
                    if not line.endswith(b"\n"):
                        print(file=sys.stderr)
        return line.decode(errors="replace").removesuffix("\n")
