"""A call's arguments as the growing JSON text that both protocols stream."""

from contextlib import suppress
from typing import Any

from agentfn.messages.jsontext import decode, to_json
from agentfn.view.parts import Grew


class ArgumentText:
    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._names: dict[str, None] = {}
        self._latest: str | None = None
        self._closing = ""
        """The closing quote of the value being written, if it is a string."""

    def add(self, change: Grew) -> str:
        """The JSON text for a piece of the draft."""
        text = change.text if change.is_json else to_json(change.text)[1:-1]
        if change.argument != self._latest:
            quote = "" if change.is_json else '"'
            text = f"{self._closing}{',' if self._pieces else '{'}{to_json(change.argument)}:{quote}{text}"
            self._latest, self._closing = change.argument, quote
            self._names[change.argument or ""] = None
        self._pieces.append(text)
        return text

    def rest(self, arguments: dict[str, Any]) -> str | None:
        """The text that completes the JSON, or None if `arguments` differ from what was streamed."""
        if not self._pieces:
            return to_json(arguments)
        unwritten = (name for name in arguments if name not in self._names)  # an empty string has no piece
        pairs = "".join(f",{to_json(name)}:{to_json(arguments[name])}" for name in unwritten)
        rest = self._closing + pairs + "}"
        with suppress(ValueError):
            if decode("".join(self._pieces) + rest) == arguments:
                return rest
        return None
