"""The terminal UI."""

import asyncio
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from typing import Any, ClassVar

from rich.text import Text

from agentfn.agents.prompt import user_content
from agentfn.errors import ConfigError, needs_extra
from agentfn.events.base import ReActEvent
from agentfn.events.types import CustomEvent, ToolApprovalRequestEvent, ToolCallEndEvent, UserMessageEvent
from agentfn.loop.controls.abort import AbortSignal
from agentfn.messages.jsontext import to_text
from agentfn.repl import PyRepl
from agentfn.ui.approvals import Row
from agentfn.ui.blocks import Passage
from agentfn.ui.commands import CLEARED, HELP, command_in
from agentfn.ui.conversation import Conversation, Keeper
from agentfn.ui.flow import Flow
from agentfn.ui.last_turns import last_turns
from agentfn.ui.rendering import Hook, ToolEventRenderUpdate
from agentfn.ui.speakers import Partner
from agentfn.ui.text import CallKey, content_text, dollars, key_of, printable, spinner

with needs_extra("tui"):
    from textual.app import App, ComposeResult
    from textual.binding import Binding, BindingType
    from textual.containers import HorizontalScroll
    from textual.widgets import Static
    from textual.worker import Worker

    from agentfn.ui.tui.feed import Feed
    from agentfn.ui.tui.input_box import Prompt
    from agentfn.ui.tui.pane import Pane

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
    """Chat with an agent, or with an async generator that wraps one, until the person quits.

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
        agent: Partner,
        title: str | None = None,
        hooks: Iterable[Hook] = (),
        arguments: Mapping[str, Any] | None = None,
        call_options: Mapping[str, Any] | None = None,
        first_message: str | None = None,
        use_history: bool = True,
        keeper: Keeper | None = None,
        attach: Callable[[str], Any] = str,
    ) -> None:
        """`attach` turns the typed text into the agent's message, for example by adding files."""
        super().__init__()
        settings = arguments or {}, call_options or {}, use_history, self._approve, keeper
        self._chat, self._message_for = Conversation(agent, *settings), attach
        self.title = printable(title or agent.__name__)
        self._hooks = list(hooks)
        self._unsent = [first_message] if first_message else []
        self._steering: list[Passage] = []
        """Placeholders for steering messages that the running turn has not read yet."""
        self._queued: list[Passage] = []
        """Placeholders for messages that wait for the running turn to end."""
        self._wake = asyncio.Event()
        self._quitting = self._clearing = self._unfolded = False
        self._main = Pane(id="main")
        self._forks = HorizontalScroll(id="forks", can_focus=False)
        self._prompt = Prompt(self._send)
        self._status = Static(id="status", markup=False)
        self._feeds: dict[str | None, Feed] = {}
        """The current turn's feeds, by fork id. None is the main agent."""
        self._inputs: defaultdict[CallKey, list[Worker[None]]] = defaultdict(list)
        """The open `input()` questions of each running cell, by agent and tool call."""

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
            self._steering.append(self._show_waiting(message, "step"))
        else:
            self._unsent.append(message)
            if self._chat.running:
                self._queued.append(self._show_waiting(message, "turn"))
            self._wake.set()

    def _show_waiting(self, message: str, after: str) -> Passage:
        passage = Passage(Flow(f"{message}\n(goes to the model after this {after})", "dim"), "> ")
        self._main.add(passage)
        self._main.anchor()
        return passage

    async def _converse(self) -> None:
        with self._errors_shown():
            for passage in last_turns(await self._chat.speaker.so_far()):
                self._main.add(passage)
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

    def _note(self, text: str, style: str = "dim") -> None:
        self._main.add(Passage(Flow(text, style)))
        self._main.anchor()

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
        message = self._message_for("\n\n".join(self._unsent))
        self._unsent.clear()
        self._steering.clear()
        while self._queued:
            self._main.discard(self._queued.pop())
        self._close_forks()
        self._feeds = {None: Feed(self._main, self._hooks)}
        self._main.add(Passage(Flow(content_text(user_content({"message": message})), "bold"), "> "))
        self._main.anchor()
        async with aclosing(self._chat.send(message)) as events:
            async for event in events:
                self._show(event)

    def _show(self, event: ReActEvent) -> None:
        origin = event.origin
        feed = self._feeds.get(origin.fork_id) or self._open_fork(origin.fork_id)
        feed.show(event)
        match event:
            case CustomEvent(data={"parent_fork_id": parent}) if event.event_name.startswith("selfref_fork_"):
                self._feeds.get(parent, self._feeds[None]).show_fork(event)
        match event:
            case CustomEvent(event_name="kernel_input_request", data={"request_id": _, "prompt": _}):
                question = self.run_worker(self._answer_input(event, feed))
                self._inputs[key_of(event)].append(question)
            case UserMessageEvent() if origin.is_root:
                if self._steering:
                    self._main.discard(self._steering.pop(0))
                self._main.add(Passage(Flow(content_text(event.message["content"]), "bold"), "> "))
            case ToolCallEndEvent():
                for question in self._inputs.pop(key_of(event), ()):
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
        answer = await self._prompt.ask(f"{_asker(request)} waits for input", [Row(prompt)], "Your answer")
        feed.update_card(request, ToolEventRenderUpdate(f"{prompt}{answer}\n"))
        PyRepl.submit_input(request.data["request_id"], answer)

    async def _approve(self, call: ToolApprovalRequestEvent) -> bool | str:
        feed = self._feeds.get(call.origin.fork_id, self._feeds[None])

        def mark(waiting: bool) -> None:
            if card := feed.card_of(call):
                card.is_in_question = waiting
            status = "waiting for approval" if waiting else "running"
            feed.update_card(call, ToolEventRenderUpdate(status=status))

        mark(True)
        try:
            return await self._chat.approvals.verdict(call, self._ask_approval)
        finally:
            mark(False)

    async def _ask_approval(self, call: ToolApprovalRequestEvent, rows: list[Row]) -> str:
        hint = "y runs it; a always runs this tool; n, or a reason for the model, refuses"
        return await self._prompt.ask(f"Run {_asker(call)}?", rows or [Row("(no arguments)")], hint)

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


def _asker(event: CustomEvent | ToolApprovalRequestEvent) -> str:
    return f"{event.tool_name} in {event.origin.fork_id}" if event.origin.fork_id else str(event.tool_name)
