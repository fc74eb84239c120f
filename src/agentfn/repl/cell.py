"""One cell: filled in by the interpreter's thread, and read on the caller's event loop."""

import asyncio
import codecs
import time
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple

from agentfn.repl.output import MAX_OUTPUT_BYTES, Output
from agentfn.repl.protocol import Finished, InputRequest, Message
from agentfn.tools.call_context import Redacts

if TYPE_CHECKING:
    from agentfn.repl.process import Process

STREAMS = ("stdout", "stderr")

Origin = Literal["used", "new", "replacement"]
"""Whether a cell's interpreter holds the earlier variables, has just begun, or stands in for a lost one."""


class Printed(NamedTuple):
    stream: str
    text: str


class Cell:
    def __init__(self, code: str | None, redactor: Redacts | None = None) -> None:
        self.code = code
        """None stands for a reset, which waits its turn like any cell."""
        self.redactor = redactor
        self.output = {stream: Output() for stream in STREAMS}
        self.process: Process | None = None
        self.origin: Origin = "used"
        self.started: float | None = None
        self.seconds = 0.0
        self.finished: Finished | None = None
        self.interrupted = False
        self.abandoned = False
        """The caller has left, so nobody will read the result."""
        self.lost_variables = False
        self.news: deque[Printed | Message] = deque()
        self.has_news = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._decoders = {stream: codecs.getincrementaldecoder("utf-8")("replace") for stream in STREAMS}
        self._held: dict[str, list[str]] = {stream: [] for stream in STREAMS}
        """Output that waits for the cell's end or a question, so that a redactor gets no value in pieces."""

    def begin_with(self, stream: str, earlier: Output) -> None:
        self.write(stream, bytes(earlier.kept))
        self.output[stream] = earlier

    def write(self, stream: str, data: bytes) -> None:
        room = MAX_OUTPUT_BYTES - self.output[stream].size
        self.output[stream].write(data)
        if room >= 0:
            text = self._decoders[stream].decode(data[:room])
            if self.redactor:
                self._held[stream].append(text)
                text = ""
            if len(data) > room:
                self._held[stream].clear()  # it may end in half a value
                text += "\n[... further output is not streamed ...]\n"
            if text:
                self.tell(Printed(stream, text))

    def finish(self, finished: Finished) -> None:
        self.seconds = 0.0 if self.started is None else time.perf_counter() - self.started
        self.finished = finished
        self.tell(finished)

    def tell(self, item: Printed | Message) -> None:
        if isinstance(item, Finished | InputRequest):
            for stream, pieces in self._held.items():
                if text := "".join(pieces):
                    self.news.append(Printed(stream, text))
                pieces.clear()
        self.news.append(item)
        self.wake()

    def wake(self) -> None:
        with suppress(RuntimeError):  # the caller's loop has closed
            self._loop.call_soon_threadsafe(self.has_news.set)

    def take(self) -> Printed | Message:
        """The next piece of news, with adjacent output of one stream joined."""
        first = self.news.popleft()
        if not isinstance(first, Printed):
            return first
        pieces = [first.text]
        while self.news and isinstance(item := self.news[0], Printed) and item.stream == first.stream:
            pieces.append(item.text)
            self.news.popleft()
        return Printed(first.stream, "".join(pieces))
