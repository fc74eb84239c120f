"""One HTTP request to a model, with its time-outs and size limits."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from functools import lru_cache
from typing import Any

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from msgspec import Struct
from yarl import URL

from agentfn.errors import BadRequestError, ModelConnectionError, ModelError, ModelTimeoutError, TooLargeError
from agentfn.messages.jsontext import decode
from agentfn.messages.wire import LLMStreamChunk
from agentfn.models.base import Batches
from agentfn.models.http import connections
from agentfn.models.reply.chunks import Reader, has_news
from agentfn.models.reply.failures import provider_error
from agentfn.models.reply.sse import SSEParser

MAX_BODY_BYTES = 32 * 2**20
MAX_STREAM_BYTES = 256 * 2**20
MAX_REDIRECTS = 3
USAGE_GRACE = 3.0
"""Seconds to wait for the usage report after a reply has finished."""
MAX_WORK_SECONDS = 3600.0
"""How long after its request a reply may live on keep-alives. Anthropic's own limit is the same."""
REUSE_GRACE = 0.05
"""Seconds to wait for a finished body's last bytes, without which its connection cannot be reused."""
LOOKUP_SECONDS = 2.0
LARGE_BODY_BYTES = 2**17
"""Above this size, sending the headers separately is cheaper than copying the body to join them."""
WRITE_BYTES = 2**20
"""A body is written in pieces, because asyncio copies what it cannot send at once."""

_BOM = b"\xef\xbb\xbf"
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, RuntimeError)
_connect_limit = lru_cache(maxsize=16)(aiohttp.ClientTimeout)


class Timeouts(Struct):
    connect: float | None
    first_token: float | None
    idle: float | None


class _Watchdog(Struct):
    """Fails a read that waits too long. Moving `deadline` later costs no new timer."""

    _loop: asyncio.AbstractEventLoop
    _content: aiohttp.StreamReader
    deadline: float
    _error: Callable[[], Exception]
    reading: bool = True
    _timer: asyncio.TimerHandle | None = None

    def set(self, deadline: float) -> None:
        self.stop()
        self.deadline = deadline

    def start(self) -> None:
        """Start the timer. Call this before each wait; bytes that have already arrived need no timer."""
        if self._timer is None and self.deadline != math.inf:
            self._timer = self._loop.call_at(self.deadline, self._check, context=Context())

    def stop(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _check(self, confirmed: bool = False) -> None:
        now = self._loop.time()
        if not self.reading:  # the consumer is slow, not the server
            self._timer = self._loop.call_later(0.05, self._check)
        elif now < self.deadline:
            self._timer = self._loop.call_at(self.deadline, self._check)
        elif not confirmed:  # if the loop was blocked, bytes may be waiting to be read
            self._timer = self._loop.call_later(0.01, self._check, True)
        else:
            self._content.set_exception(self._error())


async def post(
    url: URL, headers: dict[str, str], body: bytes, route: dict[str, Any], timeouts: Timeouts, reader: Reader
) -> Batches:
    """The reply's chunks. What the server sends decides whether it is read as a stream."""
    loop = asyncio.get_running_loop()
    clock = loop.time
    deadline, work_ends = clock() + (timeouts.first_token or math.inf), clock() + MAX_WORK_SECONDS
    response = await _open(url, headers, body, route, timeouts, deadline)
    content = response.content
    if response.connection and hasattr(response.connection.transport, "max_size"):
        # asyncio allocates 256 KiB for each read, which is enough to make malloc map fresh pages.
        response.connection.transport.max_size = connections.READ_BYTES  # type: ignore[union-attr]
    begun = False
    watchdog = _Watchdog(loop, content, deadline, lambda: _silence(url, timeouts, begun))
    try:
        if not content.is_eof():
            watchdog.start()
        received = await _first_bytes(content)
        if response.status >= 300 or not received.startswith((b":", b"data:", b"event:", b"id:", b"retry:")):
            received = await _rest_of_body(content, received)
            if response.status >= 300:
                raise provider_error(received, response.status, response.headers)
            if not received:
                raise ModelConnectionError(f"{url.host} sent an empty reply")
            response.release()
            watchdog.stop()
            yield [reader.body(received)]
            return

        parser, in_grace = SSEParser(), False
        patience = timeouts.idle or math.inf
        while True:
            batch, failure = _chunks(reader, parser.feed(received) if received else parser.finish())
            if batch:
                news = has_news(batch[-1]) or any(map(_shows_progress, batch))
                left = patience if news else watchdog.deadline - clock()
                watchdog.reading = False
                yield batch
                watchdog.reading = True
                watchdog.deadline = clock() + left
                if news and not begun:
                    begun = True
                    watchdog.set(watchdog.deadline)
            if failure is not None:
                raise failure
            if reader.closed or not received:
                break
            if reader.is_working and not reader.complete:  # a keep-alive is the only sign of such work
                watchdog.deadline = max(watchdog.deadline, min(clock() + patience, work_ends))
            if reader.complete and not in_grace:
                in_grace, patience = True, min(patience, USAGE_GRACE)
                watchdog.set(clock() + patience)
            if content.total_bytes > MAX_STREAM_BYTES:
                raise TooLargeError(f"the stream is longer than the limit of {MAX_STREAM_BYTES >> 20} MiB")
            watchdog.start()
            received = await content.readany()
        if not reader.complete:
            raise ModelConnectionError(f"the stream from {url.host} ended before the reply did")
        if not content.is_eof():
            watchdog.set(clock() + REUSE_GRACE)
            watchdog.start()
            await content.wait_eof()
    except (ModelConnectionError, *_NETWORK_ERRORS) as error:
        if reader.complete:
            return
        if isinstance(error, ModelError):
            raise
        raise ModelConnectionError(f"the reply from {url.host} broke off ({_reason(error)})") from None
    finally:
        watchdog.stop()
        # A connection that was read to its end is back in the pool already; this drops any other.
        response.close()


def _shows_progress(chunk: LLMStreamChunk) -> bool:
    return has_news(chunk) or bool(chunk.choices and chunk.choices[0].delta.extras)


async def get_json(url: URL, headers: dict[str, str], route: dict[str, Any]) -> Any:
    """GET a JSON document from the server, or None if that fails."""
    session = await connections.session()
    with suppress(ModelError, ValueError, *_NETWORK_ERRORS):
        limit = aiohttp.ClientTimeout(LOOKUP_SECONDS)
        request = session.get(url, headers=headers, timeout=limit, allow_redirects=False, **route)
        async with request as response:
            return decode(await _rest_of_body(response.content, b""))
    return None


def _silence(url: URL, timeouts: Timeouts, begun: bool) -> ModelTimeoutError:
    if begun:
        return ModelTimeoutError(f"{url.host} fell silent for the idle time-out of {timeouts.idle} s")
    return ModelTimeoutError(f"{url.host} sent no token within the time-out of {timeouts.first_token} s")


def _chunks(reader: Reader, events: list[bytes]) -> tuple[list[LLMStreamChunk], ModelError | None]:
    """The chunks in some events, up to a failure if there is one."""
    batch = []
    try:
        for data in events:
            if (chunk := reader.event(data)) is not None:
                batch.append(chunk)
            elif reader.closed:
                break
    except ModelError as failure:
        return batch, failure
    return batch, None


async def _open(
    url: URL, headers: dict[str, str], body: bytes, route: dict[str, Any], timeouts: Timeouts, deadline: float
) -> aiohttp.ClientResponse:
    session = await connections.session()
    limit = _connect_limit(connect=timeouts.connect)
    payload = _Body(body, content_type="application/json")
    try:
        async with asyncio.timeout(None) as timeout:
            # The loop keeps a cancelled timer for long, and with it its context, which holds the whole turn.
            Context().run(timeout.reschedule, None if deadline == math.inf else deadline)
            for _ in range(MAX_REDIRECTS + 1):
                response = await session.post(
                    url, data=payload, headers=headers, timeout=limit, allow_redirects=False, **route
                )
                if not (300 <= response.status < 400 and "location" in response.headers):
                    return response
                response.close()
                target = URL()
                with suppress(ValueError):
                    target = url.join(URL(response.headers["location"]))
                if (target.scheme, target.host, target.port) != (url.scheme, url.host, url.port):
                    raise BadRequestError(
                        f"{url.host} redirects to {target.with_query(None)}, and the key is not sent there. "
                        "If you trust that address, make it the base_url.",
                        status=response.status,
                    )
                url = target
        failure: ModelError = BadRequestError(f"{url.host} redirects more than {MAX_REDIRECTS} times")
    except aiohttp.ConnectionTimeoutError:
        failure = ModelTimeoutError(
            f"no connection to {url.host} within the time-out of {timeouts.connect} s"
        )
    except TimeoutError:
        failure = _silence(url, timeouts, begun=False)
    except _NETWORK_ERRORS as error:
        failure = ModelConnectionError(f"the request to {url.host}:{url.port} failed ({_reason(error)})")
        failure.retryable = not isinstance(error, aiohttp.ClientConnectorCertificateError)
    raise failure  # outside `except`, so that it is not chained to aiohttp's error, which holds the headers


class _Body(aiohttp.Payload):
    """Request bytes. aiohttp's own class for them warns above a megabyte, which images make usual."""

    autoclose = True

    @property
    def size(self) -> int:
        return len(self._value)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return str(self._value, encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        if (size := len(self._value)) > LARGE_BODY_BYTES:
            writer.send_headers()
        for start in range(0, size, WRITE_BYTES):
            await writer.write(self._value[start : start + WRITE_BYTES])


def _reason(error: BaseException) -> str:
    # A ClientResponseError's text has the URL, in which a proxy's password may be.
    text = error.message if isinstance(error, aiohttp.ClientResponseError) else error
    return " ".join(f"{type(error).__name__}: {text}".split())


async def _first_bytes(content: aiohttp.StreamReader) -> bytes:
    """Enough of the body, less leading blank space, to tell a stream from a plain reply."""
    start = b""
    while len(start) < len(b"event:") and (more := await content.readany()):
        start = (start + more).removeprefix(_BOM).lstrip()
    return start


async def _rest_of_body(content: aiohttp.StreamReader, start: bytes) -> bytes:
    pieces = [start]
    while more := await content.readany():
        pieces.append(more)
        if content.total_bytes > MAX_BODY_BYTES:
            raise TooLargeError(f"the reply is larger than the limit of {MAX_BODY_BYTES >> 20} MiB")
    return b"".join(pieces)
