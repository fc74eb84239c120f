"""Whether a worker keeps to the protocol, so that what the host holds for it stays bounded."""

import threading

from agentfn.repl.protocol import Finished, Message, Started
from agentfn.repl.repl_worker.host import MAX_OPEN_REQUESTS

MAX_HELD_BYTES = 512 * 2**20


class Traffic:
    """Safe from any thread."""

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
