"""Which argument a piece of a streamed JSON object belongs to, in one pass."""

import json
import re
from collections.abc import Callable

from agentfn.messages.jsontext import well_formed

_STRING_BODY = re.compile(r'(?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+', re.DOTALL)
_STRUCTURE = re.compile(r'["{}\[\],]')
_FIRST_KEY = re.compile(r'\{"(\w+)":')
_BLANK = re.compile(r"\s*")
_read_string = json.JSONDecoder(strict=False).raw_decode

Delta = tuple[str, str, bool]
"""An argument's name, its new text, and whether that text is JSON because the value is not a string."""


class ArgumentScanner:
    """Splits the streamed pieces of one call's arguments by argument. It stops reporting at invalid JSON."""

    def __init__(self) -> None:
        self._state: Callable[[str, int], int] | None = self._before_object
        self.found_any = False
        self._unread = ""
        self._key: list[str] = []
        self._name = ""
        self._half_pair = ""
        self._depth = 0
        self._in_string_value = False
        self._deltas: list[Delta] = []

    def feed(self, piece: str) -> list[Delta]:
        text, self._unread, position = self._unread + piece, "", 0
        if self._in_string_value and not self._half_pair and (decoded := _within_string(text)):
            self.found_any = True
            return [(self._name, decoded, False)]
        while self._state is not None and position < len(text):
            position = self._state(text, position)
        deltas, self._deltas = self._deltas, []
        return deltas

    def _expect(self, text: str, position: int, states: dict[str, Callable[[str, int], int]]) -> int:
        position = _skip_blank(text, position)
        if position < len(text):
            self._state = states.get(text[position])
        return position + 1

    def _before_object(self, text: str, position: int) -> int:
        if usual := _FIRST_KEY.match(text, position):
            self._name, self._state = usual[1], self._before_value
            return usual.end()
        return self._expect(text, position, {"{": self._before_key})

    def _before_key(self, text: str, position: int) -> int:
        return self._expect(text, position, {'"': self._in_key, ",": self._before_key})

    def _in_key(self, text: str, position: int) -> int:
        raw, position, closed = self._string(text, position)
        self._key.append(self._decoded(raw))
        if closed and self._state is not None:
            self._name, self._key, self._state = well_formed("".join(self._key)), [], self._before_colon
        return position

    def _before_colon(self, text: str, position: int) -> int:
        return self._expect(text, position, {":": self._before_value})

    def _before_value(self, text: str, position: int) -> int:
        position = _skip_blank(text, position)
        if position < len(text):
            self._in_string_value = text[position] == '"'
            self._state = self._in_string if self._in_string_value else self._in_other
        return position + self._in_string_value

    def _in_string(self, text: str, position: int) -> int:
        raw, position, closed = self._string(text, position)
        decoded, self._half_pair = self._half_pair + self._decoded(raw), ""
        if not closed and "\ud800" <= decoded[-1:] <= "\udbff":
            decoded, self._half_pair = decoded[:-1], decoded[-1]
        self._add(well_formed(decoded))
        if closed and self._state is not None:
            self._in_string_value, self._state = False, self._before_key
        return position

    def _in_other(self, text: str, position: int) -> int:
        found = _STRUCTURE.search(text, position)
        end = found.start() if found else len(text)
        self._add(text[position:end] if self._depth else text[position:end].strip())
        if found is None:
            return end
        mark = found[0]
        if not self._depth and mark in ",}":
            self._state = self._before_key
            return end
        self._add(mark)
        self._depth += (mark in "{[") - (mark in "}]")
        if mark == '"':
            self._state = self._in_inner_string
        return end + 1

    def _in_inner_string(self, text: str, position: int) -> int:
        raw, position, closed = self._string(text, position)
        self._add(raw + '"' * closed)
        if closed:
            self._state = self._in_other
        return position

    def _string(self, text: str, position: int) -> tuple[str, int, bool]:
        """A string's raw text from here, the position after it, and whether the string has closed."""
        end = _STRING_BODY.match(text, position).end()  # type: ignore[union-attr]
        if text[end : end + 1] == '"':
            return text[position:end], end + 1, True
        self._unread = text[end:]  # an escape that is not whole yet
        if len(self._unread) >= len(r"\u0000"):
            self._fall_silent()
        return text[position:end], len(text), False

    def _decoded(self, raw: str) -> str:
        try:
            return _read_string(f'"{raw}"')[0] if "\\" in raw else raw
        except ValueError:
            self._fall_silent()
            return ""

    def _fall_silent(self) -> None:
        self._state, self._in_string_value, self._unread = None, False, ""

    def _add(self, delta: str) -> None:
        if delta:
            self.found_any = True
            self._deltas.append((self._name, delta, not self._in_string_value))


def _within_string(text: str) -> str | None:
    """The decoded text, if all of it lies in the open string and none of it may depend on the next piece."""
    if "\\" not in text:
        return None if '"' in text else text
    if "\\u" in text or text[-1] == "\\":
        return None
    try:
        decoded, end = _read_string(f'"{text}"')
    except ValueError:
        return None
    return decoded if end == len(text) + 2 else None


def _skip_blank(text: str, position: int) -> int:
    return _BLANK.match(text, position).end()  # type: ignore[union-attr]
