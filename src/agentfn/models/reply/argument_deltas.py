"""Which argument a piece of a streamed JSON object belongs to, in one pass."""

import json
import re
from collections.abc import Callable

from agentfn.messages.jsontext import well_formed

MAX_UNREAD = 4096
"""How much of an unfinished name or escape is read again with each piece. More is taken for invalid JSON."""

_STRING_BODY = r'((?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+)'
_REST_OF_STRING = re.compile(rf'{_STRING_BODY}("?)')
_UP_TO_VALUE = re.compile(rf'\s*+[{{,]\s*+"{_STRING_BODY}"\s*+:\s*+(?=\S)("?)')
_STRUCTURE = re.compile(r'["{}\[\],]')
_read_string = json.JSONDecoder(strict=False).raw_decode

Delta = tuple[str, str, bool]
"""An argument's name, its new text, and whether that text is JSON because the value is not a string."""


class ArgumentScanner:
    """Splits the streamed pieces of one call's arguments by argument. It stops reporting at invalid JSON."""

    def __init__(self) -> None:
        self._state: Callable[[str, int], int] | None = self._before_value
        self.found_any = False
        self._unread = ""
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
        try:
            while self._state is not None and position < len(text):
                position = self._state(text, position)
        except ValueError:
            self._state, self._in_string_value = None, False
        deltas, self._deltas = self._deltas, []
        return deltas

    def _before_value(self, text: str, position: int) -> int:
        if (found := _UP_TO_VALUE.match(text, position)) is None:
            return self._wait_for_more(text, position)
        self._name, self._in_string_value = well_formed(_decoded(found[1])), bool(found[2])
        self._state = self._in_string if self._in_string_value else self._in_other
        return found.end()

    def _in_string(self, text: str, position: int) -> int:
        raw, closing, position = self._string(text, position)
        decoded, self._half_pair = self._half_pair + _decoded(raw), ""
        if not closing and "\ud800" <= decoded[-1:] <= "\udbff":
            decoded, self._half_pair = decoded[:-1], decoded[-1]
        self._add(well_formed(decoded))
        if closing:
            self._in_string_value, self._state = False, self._before_value
        return position

    def _in_other(self, text: str, position: int) -> int:
        found = _STRUCTURE.search(text, position)
        end = found.start() if found else len(text)
        self._add(text[position:end] if self._depth else text[position:end].strip())
        if found is None:
            return end
        mark = found[0]
        if not self._depth and mark in ",}":
            self._state = self._before_value
            return end
        self._add(mark)
        self._depth += (mark in "{[") - (mark in "}]")
        if mark == '"':
            self._state = self._in_inner_string
        return end + 1

    def _in_inner_string(self, text: str, position: int) -> int:
        raw, closing, position = self._string(text, position)
        self._add(raw + closing)
        if closing:
            self._state = self._in_other
        return position

    def _string(self, text: str, position: int) -> tuple[str, str, int]:
        """A string's raw text from here, its closing quote if that has come, and the position after them."""
        found = _REST_OF_STRING.match(text, position)
        assert found is not None
        return found[1], found[2], found.end() if found[2] else self._wait_for_more(text, found.end())

    def _wait_for_more(self, text: str, position: int) -> int:
        if len(text) - position > MAX_UNREAD:
            raise ValueError("the text does not go on as JSON")
        self._unread = text[position:]
        return len(text)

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


def _decoded(raw: str) -> str:
    return _read_string(f'"{raw}"')[0] if "\\" in raw else raw
