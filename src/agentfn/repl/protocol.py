"""What the worker may say. It runs a model's code, so its messages are checked data and never pickles."""

import threading
from typing import Annotated

import msgspec

from agentfn.repl.repl_worker.figures import MAX_FIGURES
from agentfn.repl.repl_worker.host import MAX_OPEN_REQUESTS, MAX_VALUE_BYTES

MAX_MESSAGE_BYTES = 256 * 2**20
MAX_HELD_BYTES = 512 * 2**20

_Value = Annotated[str, msgspec.Meta(max_length=MAX_VALUE_BYTES)]


class Started(msgspec.Struct, tag=True):
    """From now on, SIGINT interrupts the cell."""


class InputRequest(msgspec.Struct, tag=True):
    id: int
    prompt: _Value


class PrimitiveCall(msgspec.Struct, tag=True):
    id: int
    name: str
    arguments: _Value
    """`[args, kwargs]` as JSON text, so that a bad value fails the call and not the interpreter."""


class ToolCall(PrimitiveCall):
    pass


class Failure(msgspec.Struct):
    error_type: str
    message: str
    line: int | None = None
    traceback: str = ""


class Finished(msgspec.Struct, tag=True):
    value: str | None = None
    failure: Failure | None = None
    images: Annotated[list[bytes], msgspec.Meta(max_length=MAX_FIGURES)] = []


Message = Started | InputRequest | PrimitiveCall | ToolCall | Finished

decode_message = msgspec.json.Decoder(Message).decode


class Traffic:
    """Whether a worker keeps to the protocol, so that what the host holds stays bounded. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # the garbage collector may close a REPL at any point
        self._next: type[Message] | None = None
        self._open: dict[int, int] = {}
        """The size of each request whose answer the worker has not got."""
        self._requested = self._unsent = 0

    @property
    def is_between_cells(self) -> bool:
        return self._next is None

    def cell_sent(self) -> None:
        with self._lock:
            self._next, self._open, self._requested = Started, {}, 0

    def is_in_order(self, message: Message, size: int) -> bool:
        with self._lock:
            if isinstance(message, Started | Finished):
                is_due = type(message) is self._next
                self._next = Finished if isinstance(message, Started) else None
                return is_due
            if message.id in self._open:
                return False
            self._open[message.id] = size
            self._requested += size
            # Allow twice the limit, because an ended cell's requests may still be on their way.
            return len(self._open) <= 2 * MAX_OPEN_REQUESTS and self._requested <= MAX_HELD_BYTES

    def has_room_for(self, size: int) -> bool:
        """Count a line for the worker. Any size is allowed, unless the worker has stopped reading."""
        with self._lock:
            self._unsent += size
            return self._unsent - size <= MAX_HELD_BYTES

    def sending(self, size: int, answers: int | None) -> None:
        with self._lock:
            self._unsent -= size
            self._requested -= self._open.pop(answers, 0) if answers is not None else 0
