"""Where steering messages wait for their turn. A stored run has a subclass that reads its database."""

import threading
from collections import deque

from msgspec import Struct

from agentfn.errors import ConfigError
from agentfn.messages.history import Message


class SteeringMessage(Struct, omit_defaults=True):
    """A message for a turn that is under way. Runs keep it as JSON, so this is a stored format."""

    message: Message
    screened_by: list[str] = []
    """The names of the hooks whose `on_message` has seen it, in another process."""


class Mailbox:
    def __init__(self) -> None:
        self._waiting: deque[SteeringMessage] = deque()
        self._lock = threading.RLock()  # re-entrant, for a signal handler that interrupts its holder
        self._closed = self._in_use = False

    def put(self, steering: SteeringMessage) -> bool:
        with self._lock:
            if not self._closed:
                self._waiting.append(steering)
            return not self._closed

    def has_seen(self, hook: object, steering: SteeringMessage) -> bool:
        """Whether the sender has already run this hook's `on_message`, as the client of a stored run does."""
        return False

    def open(self) -> None:
        with self._lock:
            if self._in_use:
                raise ConfigError("another turn is reading this Inbox; give each turn its own")
            self._closed, self._in_use = False, True

    async def take(self) -> SteeringMessage | None:
        with self._lock:
            return self._waiting.popleft() if self._waiting else None

    async def close_if_empty(self) -> bool:
        with self._lock:
            self._closed = not self._waiting
            return self._closed

    async def close(self, how: str | None, error: BaseException | None) -> None:
        """Take no more messages; `take` still gives the rest. `how` is None if the consumer has left."""
        with self._lock:
            self._closed = True

    def release(self) -> None:
        """Let another turn open the mailbox. This comes last, even if ending the turn has failed."""
        with self._lock:
            self._closed, self._in_use = True, False
