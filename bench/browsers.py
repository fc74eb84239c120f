"""The clients of a library's web application. They run in the benchmark's own process."""

import asyncio
import base64
import os
import time
import uuid
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import aiohttp
import msgspec

from bench.processes import JOB_SECONDS, Failed
from bench.script import STAMP, STAMPS, Script, WrongResult

T = TypeVar("T")


class _Event(msgspec.Struct):
    type: str
    delta: str = ""


_decode = msgspec.json.Decoder(_Event).decode


@dataclass
class Reply:
    """What one client has read. Times are those of `time.monotonic`, which all processes share."""

    asked: float
    pieces: list[tuple[float, str]]
    """Each piece of text, after the time at which it came."""

    @property
    def wait(self) -> float:
        """The seconds until the first text."""
        return self.pieces[0][0] - self.asked

    @property
    def delays(self) -> list[float]:
        """The seconds from the model's sending each chunk of a `stamped` script to the client's having it."""
        return [came - float(sent) for came, text in self.pieces for sent in STAMPS.findall(text)]


def at_once(url: str, script: Script, streams: int) -> list[Reply]:
    """Have so many new users each read one turn, all at the same time."""

    async def turns(session: aiohttp.ClientSession) -> list[Reply]:
        reads = await asyncio.gather(*(_turn(session, url, _name(), script.prompt()) for _ in range(streams)))
        return [_checked(script, *each) for each in reads]

    return _in_session(turns)


def one_by_one(url: str, scripts: Iterable[Script], in_one_thread: bool, file_bytes: int = 0) -> None:
    """Read a turn for each script, over one connection. With `file_bytes`, each message has a new image."""

    async def turns(session: aiohttp.ClientSession) -> None:
        thread = _name()
        for script in scripts:
            content: Any = script.prompt()
            if file_bytes:
                data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + os.urandom(file_bytes)).decode()
                image = {"type": "image", "source": {"type": "data", "value": data, "mimeType": "image/png"}}
                content = [{"type": "text", "text": content}, image]
            _checked(script, *await _turn(session, url, thread if in_one_thread else _name(), content))

    _in_session(turns)


def _in_session(work: Callable[[aiohttp.ClientSession], Awaitable[T]]) -> T:
    async def main() -> T:
        connector, limit = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(JOB_SECONDS)
        async with aiohttp.ClientSession(connector=connector, timeout=limit) as session:
            return await work(session)

    try:
        return asyncio.run(main())
    except (WrongResult, aiohttp.ClientError, TimeoutError) as error:
        raise Failed(f"{type(error).__name__}: {error}") from None


def _name() -> str:
    return uuid.uuid4().hex


async def _turn(
    session: aiohttp.ClientSession, url: str, thread: str, content: Any
) -> tuple[float, list[tuple[float, bytes]]]:
    """When the request was made, and each read with its time. Parsing waits, so as to delay no stream."""
    body = {
        "threadId": thread,
        "runId": _name(),
        "messages": [{"id": _name(), "role": "user", "content": content}],
        "state": {},
        "tools": [],
        "context": [],
        "forwardedProps": {},
    }
    asked = time.monotonic()
    async with session.post(url, json=body, headers={"user": thread}, raise_for_status=True) as response:
        return asked, [(time.monotonic(), data) async for data in response.content.iter_any()]


def _checked(script: Script, asked: float, reads: list[tuple[float, bytes]]) -> Reply:
    events, rest = [], b""
    for came, data in reads:
        *lines, rest = (rest + data).split(b"\n")
        events += [(came, _decode(line[5:])) for line in lines if line.startswith(b"data:")]
    if (last := events[-1][1].type if events else "nothing") != "RUN_FINISHED":
        raise WrongResult(f"the stream ended with {last}")
    pieces = [(came, event.delta) for came, event in events if event.type == "TEXT_MESSAGE_CONTENT"]
    script.check(["".join(STAMPS.sub(STAMP, text) for _, text in pieces)], [])
    return Reply(asked, pieces)
