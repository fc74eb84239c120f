"""The terminal UI."""

import asyncio
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import aclosing
from typing import Any, ClassVar

from rich.text import Text

from agentfn.decorators.chat import ChatAgent
from agentfn.errors import ConfigError, needs_extra
from agentfn.events.base import ReActEvent
from agentfn.events.types import CustomEvent, ToolApprovalRequestEvent, ToolCallEndEvent, UserMessageEvent
from agentfn.loop.abort import AbortSignal
from agentfn.messages.content import text_of
from agentfn.messages.jsontext import to_text
from agentfn.repl import PyRepl
from agentfn.ui.blocks import Passage
from agentfn.ui.conversation import Conversation, verdict_of
from agentfn.ui.flow import Flow
from agentfn.ui.hooks import Hook, ToolEventRenderUpdate
from agentfn.ui.text import printable

with needs_extra("tui"):
    from textual.app import App, ComposeResult
    from textual.binding import Binding, BindingType
    from textual.containers import HorizontalScroll
    from textual.widgets import Static
    from textual.worker import Worker

    from agentfn.ui.feed import Feed
    from agentfn.ui.pane import Pane
    from agentfn.ui.prompt import Prompt

__all__ = ["run_tui"]


async def run_tui(
    agent: ChatAgent[..., Any],
    *,
    title: str | None = None,
    hooks: Iterable[Hook] = (),
    arguments: Mapping[str, Any] | None = None,
    call_options: Mapping[str, Any] | None = None,
    first_message: str | None = None,
    use_history: bool = True,
) -> None:
    """Chat with an agent until the person quits.

    Args:
        hooks: As `custom_event_hook` of `@tui`.
        arguments: The agent's parameters other than the message.
        call_options: Call-time keywords, such as `_self_reference_key`.
        first_message: Sent at once.
        use_history: Give each turn the last one's history. An agent with memory continues from that instead.
    """
    app = ChatApp(agent, title, hooks, arguments, call_options, first_message, use_history)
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
        self,
        agent: ChatAgent[..., Any],
        title: str | None = None,
        hooks: Iterable[Hook] = (),
        arguments: Mapping[str, Any] | None = None,
        call_options: Mapping[str, Any] | None = None,
        first_message: str | None = None,
        use_history: bool = True,
    ) -> None:
        super().__init__()
        self._chat = Conversation(agent, arguments or {}, call_options or {}, use_history, self._approve)
        self.title = printable(title or agent.__name__)
        self._hooks = list(hooks)
        self._unsent = [first_message] if first_message else []
        self._steering: list[Passage] = []
        """Shown for the messages that the turn has accepted and not yet taken."""
        self._wake = asyncio.Event()
        self._quitting = self._unfolded = False
        self._main = Pane(id="main")
        self._forks = HorizontalScroll(id="forks", can_focus=False)
        self._prompt = Prompt(self._send)
        self._status = Static(id="status", markup=False)
        self._feeds: dict[str | None, Feed] = {}
        """Of the current turn, by fork id."""
        self._inputs: defaultdict[tuple[str, str | None], list[Worker[None]]] = defaultdict(list)
        """The questions of each running cell, by agent and tool call."""

    def compose(self) -> ComposeResult:
        yield Static(self.title, id="title", markup=False)
        yield from (self._main, self._forks, self._prompt, self._status)

    def on_mount(self) -> None:
        self._show_status()
        self.set_interval(0.1, self._show_status)
        self.run_worker(self._converse())
        if self._chat.outer_signal is not None:
            self.run_worker(self._quit_at(self._chat.outer_signal))

    def action_abort(self) -> None:
        self._chat.abort("stopped by the user")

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
        self._unfolded = not self._unfolded
        for pane in self.query(Pane):
            pane.unfold(self._unfolded)

    def action_page(self, direction: int) -> None:
        question = self._prompt.question
        view = question if question.display and question.max_scroll_y else self._main
        view.scroll_relative(y=direction * max(view.size.height - 1, 1), animate=False)

    async def _quit_at(self, signal: AbortSignal) -> None:
        await signal.wait()
        await self.action_quit()

    def _send(self, message: str) -> None:
        if not self._unsent and self._chat.steer(message):
            self._steering.append(
                Passage(Flow(f"{message}\n(goes to the model after this step)", "dim"), "> ")
            )
            self._main.add(self._steering[-1])
            self._main.anchor()
        else:
            self._unsent.append(message)
            self._wake.set()

    async def _converse(self) -> None:
        while not self._quitting:
            if self._unsent:
                message = "\n\n".join(self._unsent)
                self._unsent.clear()
                await self._run_turn(message)
            else:
                self._wake.clear()
                await self._wake.wait()
        self.exit()

    async def _run_turn(self, message: str) -> None:
        self._forks.display = False
        self._forks.remove_children()
        self._feeds = {None: Feed(self._main, self._hooks)}
        self._main.add(Passage(Flow(message, "bold"), "> "))
        self._main.anchor()
        try:
            async with aclosing(self._chat.send(message)) as events:
                async for event in events:
                    self._show(event)
        except Exception as error:
            self._main.add(Passage(Flow(f"{type(error).__name__}: {error}", "red")))
        self._steering.clear()

    def _show(self, event: ReActEvent) -> None:
        origin = event.origin
        feed = self._feeds.get(origin.fork_id) or self._open_fork(origin.fork_id)
        feed.show(event)
        match event:
            case CustomEvent(event_name="kernel_input_request", data={"request_id": _, "prompt": _}):
                question = self.run_worker(self._answer_input(event, feed))
                self._inputs[origin.agent_call_id, event.tool_call_id].append(question)
            case UserMessageEvent() if origin.is_root:
                if self._steering:
                    self._main.discard(self._steering.pop(0))
                self._main.add(Passage(Flow(text_of(event.message["content"]), "bold"), "> "))
            case ToolCallEndEvent():
                for question in self._inputs.pop((origin.agent_call_id, event.tool_call_id), ()):
                    question.cancel()
            case CustomEvent(event_name="selfref_fork_end") if origin.fork_id:
                feed.pane.border_subtitle = "done"
            case CustomEvent(event_name="selfref_fork_error", data={"error_message": why}) if origin.fork_id:
                feed.pane.border_subtitle = "failed"
                feed.pane.add(Passage(Flow(why, "red")))
            case CustomEvent(event_name="selfref_fork_start", data={"message": task}) if origin.fork_id:
                feed.pane.add(Passage(Flow(to_text(task), "bold"), "> "))

    def _open_fork(self, fork_id: str | None) -> Feed:
        pane = Pane(self._unfolded)
        pane.border_title, pane.border_subtitle = Text(printable(str(fork_id))), "running"
        self._forks.display = True
        self._forks.mount(pane)
        feed = self._feeds[fork_id] = Feed(pane, self._hooks)
        return feed

    async def _answer_input(self, request: CustomEvent, feed: Feed) -> None:
        prompt = str(request.data["prompt"])
        answer = await self._prompt.ask(f"{_asker(request)} waits for input", prompt, "Your answer")
        feed.update_card(request, ToolEventRenderUpdate(f"{prompt}{answer}\n"))
        PyRepl.submit_input(request.data["request_id"], answer)

    async def _approve(self, call: ToolApprovalRequestEvent) -> bool | str:
        feed = self._feeds.get(call.origin.fork_id, self._feeds[None])
        feed.update_card(call, ToolEventRenderUpdate(status="waiting for approval"))
        shown = "\n".join(f"{name}: {to_text(value)}" for name, value in call.arguments.items())
        hint = "y runs it; n, or a reason for the model, refuses"
        answer = await self._prompt.ask(f"Run {_asker(call)}?", shown or "(no arguments)", hint)
        feed.update_card(call, ToolEventRenderUpdate(status="running"))
        return verdict_of(answer)

    def _show_status(self) -> None:
        chat = self._chat
        context = f"context {chat.context_tokens:,}"
        if window := chat.model.context_window:
            context = f"context {chat.context_tokens / window:.0%} of {window:,}"
        spinner = "⠋⠙⠸⠴⠦⠇"[int(time.monotonic() * 5) % 6]
        keys = f"{spinner} Esc stops" if chat.running else "Ctrl+Q quits"
        status = f"{chat.tokens:,} tokens · {context} · {keys} · {printable(chat.model.model_name)}"
        if status != self._status.content:
            self._status.update(status, layout=False)


def _asker(event: CustomEvent | ToolApprovalRequestEvent) -> str:
    return f"{event.tool_name} in {event.origin.fork_id}" if event.origin.fork_id else str(event.tool_name)
