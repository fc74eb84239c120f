"""The console's prompt, with pasting, editing and recall."""

import select
import sys
from collections.abc import Iterable

from prompt_toolkit import PromptSession
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import create_output

KEYS = """\
Enter sends, and Alt+Enter starts a new line. A paste keeps its lines.
Up and Ctrl+R recall earlier messages. Ctrl+C stops an answer, and Ctrl+D leaves."""


class Editor:
    def __init__(self, earlier_messages: Iterable[str]) -> None:
        keys = KeyBindings()
        keys.add("enter")(_enter)
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        self._session: PromptSession[str] = PromptSession(
            "> ",
            multiline=True,
            prompt_continuation="  ",
            key_bindings=keys,
            history=InMemoryHistory([*earlier_messages]),
            output=create_output(always_prefer_tty=True),  # stdout may be going to a file
            enable_suspend=True,
        )

    async def message(self) -> str | None:
        """The next message, or None once the person leaves."""
        while True:
            try:
                # prompt_toolkit's SIGINT handler would remove the one that wakes our event loop.
                typed = await self._session.prompt_async(handle_sigint=False, set_exception_handler=False)
            except KeyboardInterrupt:
                continue
            except EOFError:
                return None
            if typed.strip():
                return typed.strip("\n").rstrip()


def _enter(event: KeyPressEvent) -> None:
    # A terminal that does not mark a paste sends it as keys, but faster than anyone could type them.
    has_keys = any(press.key is not Keys.CPRResponse for press in event.key_processor.input_queue)
    if has_keys or ("\n" in event.current_buffer.text and _more_is_coming()):
        event.current_buffer.insert_text("\n")
    else:
        event.current_buffer.validate_and_handle()


def _more_is_coming() -> bool:
    """Whether more input is waiting. A long paste arrives in pieces, which may end at a line break."""
    return sys.platform != "win32" and bool(select.select([sys.stdin], [], [], 0.05)[0])
