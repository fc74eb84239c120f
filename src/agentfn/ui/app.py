"""The terminal UI."""

import asyncio
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

from agentfn.errors import ConfigError, needs_extra
from agentfn.loop.controls.abort import AbortSignal
from agentfn.ui.chat.conversation import CLEARED, HELP, Conversation, command_in
from agentfn.ui.chat.speakers import Partner
from agentfn.ui.drawing.blocks import Block, passage_of
from agentfn.ui.drawing.flow import Flow
from agentfn.ui.rendering import Hook
from agentfn.ui.text import dollars, printable, spinner
from agentfn.view.earlier import last_turns

with needs_extra("tui"):
    from textual.app import App, ComposeResult
    from textual.binding import Binding, BindingType
    from textual.containers import HorizontalScroll
    from textual.widgets import Static

    from agentfn.ui.tui.feed import Feed
    from agentfn.ui.tui.widgets import Pane, Prompt

__all__ = ["run_tui"]

_KEYS = """\
Enter sends, and Ctrl+J starts a new line. A message in mid-turn steers the turn.
Esc stops the turn. Ctrl+O unfolds reasoning and tool calls. PageUp and PageDown scroll."""


async def run_tui(
    agent: Partner,
    *,
    title: str | None = None,
    hooks: Iterable[Hook] = (),
    arguments: Mapping[str, Any] | None = None,
    call_options: Mapping[str, Any] | None = None,
    first_message: str | None = None,
    use_history: bool = True,
) -> None:
    """Open a chat with an agent in the terminal, until the person quits. This is `@tui` for async code.

    Args:
        agent: An `@llm_chat` agent, or an async generator function that wraps one.
        hooks: Functions that draw a tool's custom events, as `custom_event_hook` of `@tui` does.
        arguments: The agent's parameters other than the message.
        call_options: Call-time keywords, such as `_self_reference_key`.
        first_message: A message to send at once.
        use_history: Give each turn the last one's history. An agent with memory continues from that instead.
    """
    app = ChatApp(Conversation(agent, arguments, call_options, use_history), title, hooks, first_message)
    if not sys.stdin.isatty():
        raise ConfigError("the terminal UI needs a terminal, and standard input is not one")
    await app.run_async()


class ChatApp(App[None], inherit_bindings=False):
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    #title, #status { height: 1; padding: 0 1; background: $panel; text-wrap: nowrap; }
    #title { text-style: bold; }
    #main { height: 3fr; background: $background; }
    #forks { display: none; height: 2fr; scrollbar-size-horizontal: 1; }
    #forks Pane { width: 1fr; min-width: 26; background: $background; border: round $secondary; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "abort", priority=True),
        Binding("ctrl+c", "abort_or_quit", priority=True),
        Binding("ctrl+q", "quit", priority=True),
        Binding("ctrl+o", "unfold", priority=True),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
    ]

    def __init__(
        self, chat: Conversation, title: str | None, hooks: Iterable[Hook], first: str | None
    ) -> None:
        super().__init__()
        self._chat, self.title = chat, printable(title or chat.speaker.name)
        self._hooks = list(hooks)
        self._unsent = [first] if first else []
        self._queued: list[Block] = []
        """Placeholders for messages that wait for the running turn to end."""
        self._wake = asyncio.Event()
        self._quitting = self._clearing = False
        self._main = Pane(id="main")
        self._forks = HorizontalScroll(id="forks", can_focus=False)
        self._prompt = Prompt(self._send)
        self._status = Static(id="status", markup=False)

    def compose(self) -> ComposeResult:
        yield Static(self.title, id="title", markup=False)
        yield from (self._main, self._forks, self._prompt, self._status)

    def on_mount(self) -> None:
        self._show_status()
        self.set_interval(0.1, self._show_status)
        self.run_worker(self._converse())
        if self._chat.speaker.outer_signal is not None:
            self.run_worker(self._quit_at(self._chat.speaker.outer_signal))

    def action_abort(self) -> None:
        self._chat.abort()

    async def action_abort_or_quit(self) -> None:
        if self._chat.running:
            self.action_abort()
        else:
            await self.action_quit()

    async def action_quit(self) -> None:
        """Let a running turn end first, so that memory holds it as aborted."""
        if self._quitting:
            self.exit()
        self._quitting = True
        self.action_abort()
        self._wake.set()

    def action_unfold(self) -> None:
        unfolded = not self._main.unfolded
        for pane in self.query(Pane):
            pane.unfold(unfolded)

    def action_page(self, direction: int) -> None:
        question = self._prompt.question
        view = question if question.display and question.max_scroll_y else self._main
        view.scroll_relative(y=direction * max(view.size.height - 1, 1), animate=False)

    async def _quit_at(self, signal: AbortSignal) -> None:
        await signal.wait()
        await self.action_quit()

    def _send(self, message: str) -> None:
        command = command_in(message)
        if command == "help":
            self._note(f"{HELP}\n{_KEYS}")
        elif command == "exit":
            self.call_later(self.action_quit)
        elif command == "clear":
            self._clearing = True
            self._unsent.clear()
            self.action_abort()
            self._wake.set()
        elif not (self._unsent or self._clearing) and self._chat.steer(message):
            self._feed.steering.append(self._show_waiting(message, "step"))
        else:
            self._unsent.append(message)
            if self._chat.running:
                self._queued.append(self._show_waiting(message, "turn"))
            self._wake.set()

    def _show_waiting(self, message: str, after: str) -> Block:
        return self._note(f"{message}\n(goes to the model after this {after})", mark="> ")

    async def _converse(self) -> None:
        with self._errors_shown():
            for part in last_turns(await self._chat.speaker.so_far()):
                self._main.add(passage_of(part, is_earlier=True))
        while not self._quitting:
            with self._errors_shown():
                if self._clearing:
                    await self._clear()
                elif self._unsent:
                    await self._run_turn()
                else:
                    self._wake.clear()
                    await self._wake.wait()
        self.exit()

    @contextmanager
    def _errors_shown(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._note(f"{type(error).__name__}: {error}", "red")

    def _note(self, text: str, style: str = "dim", mark: str = "") -> Block:
        self._main.add(passage := Block(Flow(text, style), mark))
        self._main.anchor()
        return passage

    async def _clear(self) -> None:
        self._clearing = False
        await self._chat.clear()
        self._close_forks()
        self._main.clear()
        self._note(CLEARED)

    def _close_forks(self) -> None:
        self._forks.display = False
        self._forks.remove_children()

    async def _run_turn(self) -> None:
        words, self._unsent = "\n\n".join(self._unsent), []
        while self._queued:
            self._main.discard(self._queued.pop())
        self._close_forks()
        self._main.anchor()
        self._feed = Feed(self._main, self._forks, self._prompt, self._hooks)
        await self._chat.run_turn(words, self._feed)

    def _show_status(self) -> None:
        chat = self._chat
        context = f"context {chat.context_tokens:,}"
        if window := chat.speaker.model and chat.speaker.model.context_window:
            context = f"context {chat.context_tokens / window:.0%} of {window:,}"
        spent = f"{chat.tokens:,} tokens" + (f" · {dollars(chat.cost)}" if chat.cost else "")
        keys = f"{spinner()} Esc stops" if chat.running else "Ctrl+Q quits"
        status = f"{spent} · {context} · {keys} · {printable(chat.model_name)}"
        if status != self._status.content:
            self._status.update(status, layout=False)
