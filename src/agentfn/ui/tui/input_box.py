"""Where the person types: messages, and answers to a tool's questions."""

import asyncio
import time
from collections.abc import Callable

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import VerticalGroup, VerticalScroll
from textual.widgets import Static, TextArea

from agentfn.ui.chat.conversation import command_in
from agentfn.ui.chat.questions import Row
from agentfn.ui.text import printable

_IDLE = "Enter sends, Ctrl+J starts a new line, /help tells more"
_TYPING_PAUSE = 1.0


class _Editor(TextArea):
    """A `TextArea`, because Textual's `Input` keeps only the first line of a paste."""

    def __init__(self, submit: Callable[[str], None]) -> None:
        super().__init__(highlight_cursor_line=False, placeholder=_IDLE)
        self._submit = submit
        self._last_key = 0.0

    @property
    def typing(self) -> bool:
        return bool(self.text) and time.monotonic() - self._last_key < _TYPING_PAUSE

    async def _on_key(self, event: events.Key) -> None:
        self._last_key = time.monotonic()
        # Handled here, because a binding would run only after the keys typed right behind this one.
        if event.key == "enter":
            text = self.text
            self.load_text("")
            self._submit(text)
        elif event.key in ("ctrl+j", "shift+enter"):
            self.insert("\n")
        else:
            return
        event.stop()
        event.prevent_default()

    async def _on_paste(self, event: events.Paste) -> None:
        event.text = printable(event.text.replace("\r\n", "\n").replace("\r", "\n"))


class Prompt(VerticalGroup):
    DEFAULT_CSS = """
    Prompt > VerticalScroll {
        display: none; height: auto; max-height: 45vh; padding: 0 1;
        border: round $warning; scrollbar-size-vertical: 1;
    }
    Prompt > TextArea, Prompt > TextArea:focus { height: auto; max-height: 8; border: round $primary; }
    """

    def __init__(self, send: Callable[[str], None]) -> None:
        super().__init__()
        self._send = send
        self._editor = _Editor(self._submit)
        self._body = Static()
        self.question = VerticalScroll(self._body, can_focus=False)
        self._one_at_a_time = asyncio.Lock()
        self._answer: asyncio.Future[str] | None = None

    def compose(self) -> ComposeResult:
        yield self.question
        yield self._editor

    async def ask(self, title: str, body: list[Row], hint: str) -> str:
        """The next thing that the person enters. A half-typed message is put aside meanwhile."""
        async with self._one_at_a_time:
            while self._editor.typing:  # or the "y" of a half-typed "today" could approve a call
                await asyncio.sleep(0.1)
            draft = self._editor.text
            lines = (Text(printable("│ " * row.quoted + row.text), row.style) for row in body)
            self._body.update(Text("\n").join(lines))
            self.question.border_title = Text(printable(title))
            self.question.scroll_home(animate=False)
            self._switch(True, "", hint)
            self._answer = asyncio.get_running_loop().create_future()
            try:
                return await self._answer
            finally:
                self._answer = None
                if self.is_attached:
                    self._switch(False, draft + self._editor.text, _IDLE)

    def _switch(self, asking: bool, text: str, hint: str) -> None:
        self.question.display = asking
        self._editor.load_text(text)
        self._editor.move_cursor(self._editor.document.end)
        self._editor.placeholder = hint

    def _submit(self, text: str) -> None:
        if self._answer is not None and not self._answer.done() and not command_in(text):
            self._answer.set_result(text)
        elif text.strip():
            self._send(text)
