"""Reading requests and writing responses."""

import asyncio
import logging
from asyncio import FIRST_COMPLETED
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from agentfn.errors import AgentError
from agentfn.messages.jsontext import encode
from agentfn.storage.threads import Thread
from agentfn.user_code import call_user_function, cancel_and_wait
from agentfn.user_ids import checked_role
from agentfn.web.bodies import Bodies
from agentfn.web.errors import validated
from agentfn.web.service import Service

STREAM_FAILED = "The server can no longer read the turn, which may be going on."
PING_SECONDS = 10
"""Seconds between pings, which keep proxies from closing a stream and tell the client that it is alive."""
HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

T = TypeVar("T")

log = logging.getLogger("agentfn.web")


@dataclass
class Visit:
    """A request by a known user, to a known agent."""

    request: Request
    user: str
    service: Service
    bodies: Bodies
    take_memory: Callable[[int], None]
    roles_of: Callable[[str], Any] | None

    @property
    def thread(self) -> Thread:
        """The thread that the URL's path names."""
        return self.service.thread(self.user, self.request.path_params["thread"], "thread")

    async def roles(self) -> list[str]:
        given = await call_user_function(self.roles_of, self.user) if self.roles_of else None
        if isinstance(given, str | Mapping) or not isinstance(given, Iterable | None):
            raise TypeError(f"roles must give a list or a set of roles, not {type(given).__name__}")
        return sorted({checked_role(each, "each of a user's roles") for each in given or ()})

    async def body(self, kind: type[T]) -> T:
        return validated(kind, await self.bodies.read(self.request, self.take_memory), "")


def json_response(data: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(data), status, {**HEADERS, **(headers or {})}, "application/json")


def frames(*events: Any) -> bytes:
    return b"".join([b"data: %b\n\n" % encode(event) for event in events])


class EventStream(Response):
    """Server-sent events. Unlike Starlette's stream, it closes its generator when the client leaves."""

    media_type = "text/event-stream"

    def __init__(self, frames: AsyncGenerator[bytes, None], last_words: bytes, **headers: str) -> None:
        """`last_words` is the error frame, in the client's protocol, to send if the stream fails."""
        self.status_code, self.background = 200, None
        # A proxy that buffers or compresses the stream would hold its text back until the end.
        unbuffered = {"Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"}
        self.init_headers({**HEADERS, **unbuffered, **headers})
        self._frames, self._last_words = frames, last_words

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(data: bytes, more: bool = True) -> None:
            await send({"type": "http.response.body", "body": data, "more_body": more})

        async def pump() -> None:
            try:
                async with aclosing(self._frames):
                    async for data in self._frames:
                        if data:
                            await write(data)
            except OSError:  # how some servers say that the client has left
                return
            except Exception as error:
                log.warning("a stream has failed: %r", error, exc_info=not isinstance(error, AgentError))
                await write(self._last_words)

        async def disconnection() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        tasks = [pumping := asyncio.create_task(pump()), asyncio.create_task(disconnection())]
        try:
            with suppress(OSError):
                while not (await asyncio.wait(tasks, timeout=PING_SECONDS, return_when=FIRST_COMPLETED))[0]:
                    await write(b": ping\n\n")
                if pumping.done():
                    pumping.result()
                    await write(b"", more=False)
        finally:
            await cancel_and_wait(tasks)
