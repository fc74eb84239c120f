"""The turns of `agentfn chat`, and what Ctrl+C does at each moment."""

import json
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Any

from agentfn.cli.failures import INTERRUPTED, report
from agentfn.cli.person import Person
from agentfn.decorators.chat import ChatAgent, spec_of
from agentfn.errors import AgentError, ConfigError, needs_extra
from agentfn.events.base import ReActEvent
from agentfn.loop.abort import AbortSignal
from agentfn.messages.jsontext import encode
from agentfn.models.local import LocalModel
from agentfn.ui.console import EventPrinter
from agentfn.ui.conversation import Conversation


class ConsoleChat:
    def __init__(self, agent: ChatAgent[..., Any], options: dict[str, Any], as_json: bool) -> None:
        self._agent, self._options = agent, options
        self._printer = None if as_json else EventPrinter()
        self._person = Person(self._printer)
        self._chat = Conversation(agent, {}, options, use_history=True, approve=self._person.approve)

    async def answer(self, question: str) -> int:
        self._start_local_model()
        return 0 if await self._turn(question) else INTERRUPTED

    async def hold(self) -> int:
        self._start_local_model()
        if not sys.stdin.isatty():
            return await self._answer_lines()
        with suppress(ImportError):
            import readline  # noqa: F401  # gives input() editing and recall
        name = spec_of(self._agent).model.model_name
        print(f"Talking to {name}. Ctrl+C stops an answer, Ctrl+D leaves.", file=sys.stderr)
        while (message := _typed_message()) is not None:
            try:
                await self._turn(message)
            except AgentError as error:
                report(error)
        return 0

    async def in_tui(self, question: str | None) -> int:
        with needs_extra("tui"):
            from agentfn.ui.app import run_tui
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise ConfigError("--tui needs a terminal")
        self._start_local_model()
        await run_tui(self._agent, call_options=self._options, first_message=question)
        return 0

    async def _answer_lines(self) -> int:
        while True:
            with _on_ctrl_c(signal.default_int_handler):
                line = sys.stdin.buffer.readline().decode("utf-8-sig", "replace")
            if not line:
                return 0
            if line.strip() and not await self._turn(line.strip()):
                return INTERRUPTED

    def _start_local_model(self) -> None:
        """Here, and not inside the first turn, a download has the screen and Ctrl+C to itself."""
        if isinstance(model := spec_of(self._agent).model, LocalModel):
            with _on_ctrl_c(signal.default_int_handler):
                model.start()

    async def _turn(self, message: str) -> bool:
        """Whether the turn was left to finish."""
        stop = AbortSignal()

        def interrupt(*_: object) -> None:
            if stop.is_aborted:  # the first one did not get through, so a tool must be blocking the loop
                raise KeyboardInterrupt
            stop.abort("Ctrl+C")

        with _on_ctrl_c(interrupt):
            async with aclosing(self._chat.send(message, stop)) as events:
                async for event in events:
                    (self._printer.show if self._printer else _print_json)(event)
                    self._person.notice(event)
        return not stop.is_aborted


def _print_json(event: ReActEvent) -> None:
    # encode() writes NaN as null, and dumps() escapes every control code.
    print(json.dumps(json.loads(encode(event.to_dict()))), flush=True)


def _typed_message() -> str | None:
    """The next message, or None once the person leaves."""
    on_screen = sys.stdout.isatty()
    while True:
        try:
            with _on_ctrl_c(signal.default_int_handler):
                # input() writes its prompt to stdout, which may be going to a file.
                print("\n" if on_screen else "\n> ", end="", file=sys.stderr, flush=True)
                message = input("> " if on_screen else "").strip()
        except KeyboardInterrupt:
            print("\nCtrl+D leaves.", file=sys.stderr)
        except EOFError:
            print(file=sys.stderr)
            return None
        else:
            if message:
                return None if message in ("/exit", "/quit") else message


@contextmanager
def _on_ctrl_c(handler: Callable[..., object]) -> Iterator[None]:
    before = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
