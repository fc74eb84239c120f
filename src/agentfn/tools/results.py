"""What a tool returned or an agent was given, as the model gets it."""

import ast
import inspect
import logging
import os
import tempfile
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Sized
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from agentfn.errors import ToolError
from agentfn.events.outputs import EventYield, ResponseYield, closing_stream
from agentfn.messages.content import (
    SHORT_BYTES,
    Attachment,
    Part,
    Text,
    UserChatMessage,
    plural_for,
    start_of,
    without_files,
)
from agentfn.messages.file_contents import media_type_of
from agentfn.messages.jsontext import copy_data, encode, to_text
from agentfn.tools.call_context import CallContext
from agentfn.tools.lookalikes import with_class_names
from agentfn.values import NoJSONForm, builtin_form

LONG_RESULT_TOKENS = 20_000
KEPT_TOKENS = 4_000
MAX_ITEMS = 100_000
MAX_ITEM_CHARACTERS = 32 * 2**20
"""This and MAX_ITEMS limit the total that one value's iterators may yield, because one may be endless."""

log = logging.getLogger("agentfn")


class Result(NamedTuple):
    value: Any
    """The value for events: what the tool returned or, if reading consumed an iterator in it, its data."""
    text: str
    files: list[Part]
    used_up: bool = False
    is_json: bool = False
    """Whether `text` is the JSON of a value, as opposed to text that the tool returned."""


class ValueReader:
    """Makes JSON data of a user's value, and moves its attachments to `files`.

    Args:
        on_bytes: Gives what stands for bytes that are neither text nor an attachment.
        on_opaque: Gives what stands for an object that has no JSON form.
        declared: The value's annotation.
    """

    def __init__(
        self,
        files: list[Part],
        on_bytes: Callable[[bytes], Any],
        on_opaque: Callable[[NoJSONForm], Any],
        declared: Any = Any,
    ) -> None:
        self.used_up, self._declared = False, declared
        self._files, self._on_bytes, self._on_opaque = files, on_bytes, on_opaque
        self._items = self._characters = 0

    def data(self, value: Any) -> Any:
        try:
            plain = without_files(value, self._files, self._on_bytes)
            data = msgspec.to_builtins(plain, enc_hook=self._foreign, str_keys=True)
            return with_class_names(data, value, self._declared)
        except RecursionError:
            # `str` shows self-containing built-in types in full, so use it if the result is a literal.
            with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
                ast.literal_eval(text := str(value))
                return text
            return self._on_opaque(NoJSONForm(value, " because it contains itself or is nested too deeply"))

    def count(self, item: Any) -> Any:
        """Count one item from an iterator against the limits, and return it."""
        self._items += 1
        self._characters += len(item) if isinstance(item, str | bytes) else 0
        if self._items > MAX_ITEMS or self._characters > MAX_ITEM_CHARACTERS:
            raise ValueError(
                f"an iterator gives more than the limit of {MAX_ITEMS:,} items "
                f"or {MAX_ITEM_CHARACTERS:,} characters"
            )
        return item

    def _foreign(self, value: Any) -> Any:
        try:
            return without_files(builtin_form(value, self._take), self._files, self._on_bytes)
        except NoJSONForm as error:
            if inspect.iscoroutine(value):
                value.close()
                return self._on_opaque(NoJSONForm(value, "; an await is missing"))
            return self._on_opaque(error)

    def _take(self, items: Iterable[Any]) -> list[Any]:
        if isinstance(items, Sized) and not isinstance(items, Iterator):
            return [*items]
        self.used_up = True
        return [self.data(self.count(item)) for item in items]  # now, as the next item may change it


def as_text(value: Any, data: Any) -> str:
    """A value's `data` as text: unchanged for text and attachments, and JSON for anything else."""
    is_text = isinstance(value, str | bytes | Text | UserChatMessage | Attachment)
    return to_text(data) if is_text else encode(data).decode()


def argument_text(value: Any, files: list[Part], declared: Any) -> str:
    """An agent's argument as text. Its attachments are moved to `files`."""

    def unless_a_file(data: bytes) -> bytes:
        if (kind := media_type_of(data)) and len(data) > SHORT_BYTES:
            raise TypeError(f"an argument holds a file that no model can read: it is {kind}")
        return data

    def refuse(error: NoJSONForm) -> None:
        raise TypeError(f"an argument holds {error}. What only tools need goes in the option deps.")

    return as_text(value, ValueReader(files, unless_a_file, refuse, declared).data(value))


def _refuse(error: NoJSONForm) -> None:
    raise ToolError(f"the tool ran, but its result cannot be shown: it holds {error}.")


def read_result(value: Any, declared: Any = Any) -> Result:
    """Convert a tool's return value. It may block on an iterator, so call it in the tool's own thread."""
    if isinstance(value, str):
        return Result(value, to_text(value), [])
    files: list[Part] = []
    reader = ValueReader(files, bytes, _refuse, declared)
    data = reader.data(value)
    if files and isinstance(value, Attachment | list | tuple):
        parts = value if isinstance(value, list | tuple) else [value]
        texts = [part for part in parts if isinstance(part, str)]
        groups = [p if isinstance(p, list | tuple) else [p] for p in parts if not isinstance(p, str)]
        if all(isinstance(item, Attachment) for group in groups for item in group):
            return Result(value, to_text("\n".join(texts) or f"The {plural_for(files)} follow."), files)
    text = as_text(value, data)
    is_json = not isinstance(value, bytes | Text | UserChatMessage | Attachment)
    return Result(data if reader.used_up else value, text, files, reader.used_up, is_json)


async def collected(stream: AsyncIterable[Any], call_context: CallContext) -> Any:
    """The items of an async iterator or, if it is an agent's turn, the answer."""
    items, count, is_turn = [], ValueReader([], bytes, _refuse).count, False

    async def outputs() -> AsyncIterator[Any]:
        nonlocal is_turn
        async with closing_stream(stream):
            async for item in stream:
                if is_turn := is_turn or isinstance(item, EventYield | ResponseYield):
                    yield item
                else:
                    items.append(copy_data(count(item)))

    # Forwarded from the start, because a turn learns whose child it is before it gives its first item.
    answer = await call_context.forward(outputs())
    return answer if is_turn else items


def spill_to_file(text: str, directory: Callable[[], Path]) -> str:
    """Save a long result to a file that only its owner can read, and give its start with the path."""
    path = None
    try:
        descriptor, path = tempfile.mkstemp(prefix="agentfn-result-", suffix=".txt", dir=directory())
        with open(descriptor, "wb") as file:
            file.write(text.encode())
        fate = f"is in the file {path} "
    except OSError as error:
        if path is not None:
            os.unlink(path)
        log.warning("a tool's long result could not be saved: %s", error)
        fate = f"could not be saved to a file: {error.strerror}."
    return f"{start_of(text, KEPT_TOKENS)}\n\n[Cut short. The whole result, {len(text)} characters, {fate}]"
