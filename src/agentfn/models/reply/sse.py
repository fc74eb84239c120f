"""Server-sent events, from bytes split anywhere."""

import re

from msgspec import Struct

from agentfn.errors import TooLargeError

MAX_EVENT_BYTES = 16 * 2**20

_split_at_usual_events = re.compile(rb"(?m)^(?:event: ?(?!error)\S*\n)?data:(.*)\n\n").split
"""Splits at the usual kind of event: one `data:` line, perhaps after an `event:` line."""


class ErrorData(bytes):
    """The data of an `event: error`."""


class SSEParser(Struct, eq=False):
    _unfinished: list[bytes] = []
    _data: list[bytes] = []
    _held_bytes: int = 0
    _after_cr: bool = False
    _is_error: bool = False

    def feed(self, received: bytes) -> list[bytes]:
        """The data of each event that these bytes complete."""
        if self._after_cr or b"\r" in received:
            return self._feed_lines(received)
        if self._held_bytes or self._is_error:  # an event is under way
            end, blank_line, rest = received.partition(b"\n\n")
            events = self._feed_lines(end + blank_line)
            return events + self.feed(rest) if rest else events
        *parts, rest = _split_at_usual_events(received)
        if any(parts[::2]):  # other lines stand between the usual events
            return self._feed_lines(received)
        return parts[1::2] + self._feed_lines(rest) if rest else parts[1::2]

    def _feed_lines(self, received: bytes) -> list[bytes]:
        if self._after_cr and received.startswith(b"\n"):
            received = received[1:]
        self._after_cr = received.endswith(b"\r")
        self._held_bytes += len(received)
        lines = received.splitlines()  # on bytes, this splits at CR and LF alone
        rest = lines.pop() if lines and received[-1] not in b"\r\n" else None
        if self._unfinished and lines:
            lines[0] = b"".join([*self._unfinished, lines[0]])
            self._unfinished.clear()
        if rest:
            self._unfinished.append(rest)

        events: list[bytes] = []
        data = self._data
        for line in lines:
            if not line:
                if data:
                    event = data[0] if len(data) == 1 else b"\n".join(data)
                    events.append(ErrorData(event) if self._is_error else event)
                    data.clear()
                self._is_error = False
            elif line[:5] == b"data:":
                data.append(line[5:])  # the space that may follow means nothing to JSON
            elif line[:6] == b"event:":
                self._is_error = line[6:].strip() == b"error"

        if events or (lines and not data):
            self._held_bytes = sum(map(len, data)) + len(data) + len(rest or b"")
        elif self._held_bytes > MAX_EVENT_BYTES:
            raise TooLargeError(f"a stream event is larger than the limit of {MAX_EVENT_BYTES >> 20} MiB")
        return events

    def finish(self) -> list[bytes]:
        """A last event that no blank line closed."""
        self._after_cr = False
        return self.feed(b"\n\n")
