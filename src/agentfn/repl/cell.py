"""One cell: filled in by the interpreter's thread, and read and reported on the caller's event loop."""

import asyncio
import base64
import codecs
import time
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from agentfn.errors import ToolError
from agentfn.messages.content import ImgUrl
from agentfn.repl.process import Process
from agentfn.repl.protocol import Failure, Finished, InputRequest, Message
from agentfn.repl.repl_worker.cells import CUT, KEPT_AT_EACH_END
from agentfn.repl.state.copies import Beginning
from agentfn.repl.state.notices import Standing
from agentfn.repl.state.visit import Save, Visit
from agentfn.storage.databases.database import completed
from agentfn.storage.states import Claim
from agentfn.tools.call_context import Redacts

MAX_OUTPUT_BYTES = 2**20
ERROR_BYTES = 18_000
"""The loop keeps 20,000 characters of an error, which must include the traceback at the end."""
_MARGIN = 2**13
"""What is dropped beside a cut that came before the hook. Half a value may lie there, unrecognised."""
_STREAMS = ("stdout", "stderr")


class Printed(NamedTuple):
    stream: str
    text: str


class Output:
    """The start and the end of a stream. Under a `redact` hook, no cut leaves a part of what it hides."""

    def __init__(self, data: bytes = b"") -> None:
        self.size = len(data)
        self.kept = bytearray(data)

    def write(self, data: bytes) -> None:
        self.size += len(data)
        self.kept += data
        if len(self.kept) > 2 * MAX_OUTPUT_BYTES:
            del self.kept[MAX_OUTPUT_BYTES : -MAX_OUTPUT_BYTES // 2]

    def text(self, limit: int = MAX_OUTPUT_BYTES, redactor: Redacts | None = None) -> str:
        head = tail = bytes(self.kept)
        if self.size <= limit:
            return head.decode(errors="replace")
        if redactor and self.size == len(head):
            return Output(redactor.text(head.decode(errors="replace")).encode()).text(limit)
        if redactor:
            ends = (e.decode(errors="replace") for e in (head[:MAX_OUTPUT_BYTES], tail[MAX_OUTPUT_BYTES:]))
            head, tail = map(str.encode, _redacted_ends(redactor, *ends))
        head, tail = head[: limit // 2], tail[-limit // 2 :]
        gap = f"\n[... {self.size - len(head) - len(tail):,} bytes left out ...]\n".encode()
        return (head + gap + tail).decode(errors="replace")


class Cell:
    def __init__(self, code: str | None, redactor: Redacts | None = None, value: str | None = None) -> None:
        self.code = code
        """None stands for a reset, which waits its turn like any cell."""
        self.value = value
        """JSON for a new variable. `code` is then the name to give it, unless that is taken."""
        self.redactor = redactor
        self.mark = ""
        """Identifies a model's cell in its history."""
        self.reply: Hashable = None
        """Identifies the model's reply that has written it."""
        self.is_noted = False
        """That history is the conversation's own, so the state notes the mark."""
        self.check: Callable[[Standing], str] | None = None
        """Gives a reason not to run the cell on the variables that its interpreter has."""
        self.is_private = False
        """No state that it has had a part in may be stored."""
        self.beginnings: list[Beginning] = []
        """What a new interpreter starts from, if its conversation has no variables of its own."""
        self.visit: Visit | None = None
        self.claim: Future[Claim] | None = None
        self.save: Save | None = None
        self.output = {stream: Output() for stream in _STREAMS}
        self.process: Process | None = None
        self.standing = Standing()
        self.notice = ""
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
        self._decoders = {stream: codecs.getincrementaldecoder("utf-8")("replace") for stream in _STREAMS}
        self._held: dict[str, list[str]] = {stream: [] for stream in _STREAMS}
        """Output that waits for the cell's end or a question, so that a redactor gets no value in pieces."""

    def begin_with(self, earlier: dict[str, Output]) -> None:
        for stream in filter(earlier.get, _STREAMS):
            self.write(stream, bytes(earlier[stream].kept))
        self.output |= earlier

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

    async def until_saved(self) -> None:
        if self.save:
            await completed(self.save.begin())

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

    def as_dict(self, finished: Finished) -> dict[str, Any]:
        value, failure = self._ending(finished)
        notice = self.notice and f"{self.notice}\n"
        return {
            "success": failure is None,
            "stdout": self.output["stdout"].text(redactor=self.redactor),
            "stderr": notice + self.output["stderr"].text(redactor=self.redactor),
            "return_value": value,
            "error": failure and _headline(failure),
            "error_details": failure and asdict(failure),
            "execution_time_ms": self.seconds * 1000,
            "images": _data_urls(finished),
        }

    def for_model(self, finished: Finished, limit: int) -> str | tuple[str, list[ImgUrl]]:
        """The cell's result for the model, with each part cut to `limit` bytes. A failure is raised."""
        value, failure = self._ending(finished)
        parts, capped = self.printed(limit), partial(self.capped, limit=limit)
        if failure:
            parts = [capped(_headline(failure)), *parts, capped(failure.traceback)]
            if finished.images:
                parts.append("[The figures of a failed cell are not shown.]")
            raise ToolError(self.capped("\n\n".join(filter(None, parts)), ERROR_BYTES))
        if value is not None:
            parts.append(f"value:\n{capped(value)}")
        text = "\n\n".join(parts)
        if finished.images:
            return text or "The cell's figures follow.", [ImgUrl(url) for url in _data_urls(finished)]
        return text or "The cell ran, and printed nothing."

    def printed(self, limit: int) -> list[str]:
        """The notice and the output, as parts of a result for the model."""
        streams = [(name, each.text(limit, self.redactor)) for name, each in self.output.items() if each.size]
        return [*filter(None, [self.notice]), *(f"{name}:\n{text.rstrip()}" for name, text in streams)]

    def capped(self, text: str, limit: int) -> str:
        return Output(text.encode()).text(limit, self.redactor)

    def _ending(self, finished: Finished) -> tuple[str | None, Failure | None]:
        value, failure, cut = finished.value, finished.failure, self._safely_cut
        failure = failure and replace(failure, message=cut(failure.message), traceback=cut(failure.traceback))
        return value and cut(value), failure

    def _safely_cut(self, text: str) -> str:
        """A value or a traceback, whose middle the worker has left out if it was too long."""
        if not (self.redactor and text.startswith(CUT, KEPT_AT_EACH_END)):
            return text
        head, tail = text[:KEPT_AT_EACH_END], text[KEPT_AT_EACH_END + len(CUT) :]
        return CUT.join(_redacted_ends(self.redactor, head, tail))


def _redacted_ends(redactor: Redacts, *ends: str) -> tuple[str, str]:
    head, tail = map(redactor.text, ends)
    return head[:-_MARGIN], tail[_MARGIN:]


def _headline(failure: Failure) -> str:
    return ": ".join(filter(None, (failure.error_type, failure.message)))


def _data_urls(finished: Finished) -> list[str]:
    return [f"data:image/png;base64,{base64.b64encode(image).decode()}" for image in finished.images]
