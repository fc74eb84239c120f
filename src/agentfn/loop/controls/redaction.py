"""The one place where `Hooks.redact` meets text, in whatever that text is held.

Each way into a turn calls this before it records or sends anything, so no event or store gets the text.
"""

import re
import traceback
from collections.abc import Sequence
from typing import Any

from agentfn.errors import ToolError
from agentfn.loop.controls.hooks import Hooks
from agentfn.messages.content import Part
from agentfn.messages.documents import data_url, document_text
from agentfn.messages.history import NOTES_FIELD, REASONING_FIELDS, SOURCE_FIELD, Message
from agentfn.messages.jsontext import decode, to_data, to_json, to_text
from agentfn.messages.marks import MARKS_FIELD
from agentfn.tools.results import Result, describe

_ESCAPE = re.compile(r"((?:\x1b|\\x1b|\\u001b)\[[0-9;]*[A-Za-z]|\\[nrt]|\\x[0-9a-f]{2}|\\u[0-9a-fA-F]{4})")
"""A terminal's colour code, or an escape in JSON or a repr. Its end seems to belong to the word after it."""
_MODELS_OWN = (*REASONING_FIELDS, NOTES_FIELD, SOURCE_FIELD)
_NOT_TEXT = (
    *("role", "type", "id", "tool_call_id", "is_error", "cache_control", SOURCE_FIELD, MARKS_FIELD),
    *("signature", "data", "encrypted_content", "extra_content", "checksum", "request"),
    *("without_files", "without_messages", "suspects"),
)
"""The fields of a message that hold protocol words, ids and opaque data, which must stay as they are."""


class Redactor(Hooks):
    """A turn's `redact` hooks as one. Each method gives the very object that it got if that is clean."""

    def __init__(self, hooks: Sequence[Hooks]) -> None:
        self._hooks = hooks

    def text(self, text: str) -> str:
        clean = self._plain(text)
        if ("\\" in clean or "\x1b" in clean) and len(pieces := _ESCAPE.split(clean)) > 1:
            pieces[::2] = [piece and self._plain(piece) for piece in pieces[::2]]
            clean = "".join(pieces)
        return text if clean == text else clean

    redact = text

    def _plain(self, text: str) -> str:
        for each in self._hooks:
            text = each.redact(text)
            if not isinstance(text, str):
                raise TypeError(f"{type(each).__name__}.redact must give text, not {type(text).__name__}")
        return text

    def data(self, value: Any) -> Any:
        """Any value, with each text, key and whole number of its JSON form redacted on its own."""
        plain = to_data(value)
        return value if (clean := self._json(plain)) == plain else clean

    def _json(self, value: Any, kept: tuple[str, ...] = ()) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return type(value)(self._json(item, kept) for item in value)
        if isinstance(value, dict):
            pairs = [(k, v) if k in kept else (self.text(k), self._json(v, kept)) for k, v in value.items()]
            return clean if len(clean := dict(pairs)) == len(pairs) else [*map(list, pairs)]
        if type(value) is int or (isinstance(value, float) and value.is_integer()):
            return value if (text := self.text(digits := str(int(value)))) is digits else text
        return value

    def json_text(self, text: str) -> str:
        """JSON that stays JSON."""
        try:
            value = decode(text, exact=True)
        except ValueError:
            return self.text(text)
        return text if (clean := self.data(value)) is value else to_json(clean)

    def message(self, message: Message) -> Message:
        clean = {name: self._field(name, value) for name, value in message.items()}
        if clean == message:
            return message
        # A provider takes its model's reasoning and blocks back only as they were, so they go.
        return {name: value for name, value in clean.items() if name not in _MODELS_OWN}

    def _field(self, name: str, value: Any) -> Any:
        if name == "content" and isinstance(value, list):
            return [*map(self._part, value)]
        if name == "tool_calls" and value:
            return [*map(self._call, value)]
        return value if name in _NOT_TEXT else self._json(value, _NOT_TEXT)

    def _call(self, call: dict[str, Any]) -> dict[str, Any]:
        arguments = to_text(call["function"].get("arguments"))
        if (clean := self.json_text(arguments)) is arguments:
            return call
        return {**call, "function": {**call["function"], "arguments": clean}}

    def _part(self, part: Part) -> Part:
        if not isinstance(file := part.get("file"), dict):
            return part if "image_url" in part else self._json(part, _NOT_TEXT)
        file = self._json(file, ("file_data", "file_id"))
        if (text := document_text(part)) is not None and (clean := self.text(text)) is not text:
            file["file_data"] = data_url("text/plain", clean.encode())
        return {**part, "file": file}

    def result(self, result: Result) -> Result:
        text = self.json_text(result.text) if result.is_json else self.text(result.text)
        files = [*map(self._part, result.files)]
        if (text, files) == (result.text, result.files):
            return result
        return result._replace(value=decode(text) if result.is_json else text, text=text, files=files)

    def error(self, error: BaseException) -> BaseException:
        """A tool's error or, if its text or its causes are not clean, a `ToolError` that reads the same."""
        told, logged = describe(error), "".join(traceback.format_exception(error))
        if (self.text(told), self.text(logged)) == (told, logged):
            return error
        stand_in = ToolError(self.text(told))
        if not isinstance(error, ToolError):
            stand_in.__cause__ = Exception(self.text(logged))  # so that the log has the traceback
        return stand_in
