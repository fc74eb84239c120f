"""Reads a request's JSON within limits on time and memory."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from starlette.requests import Request

from agentfn.messages.jsontext import decode
from agentfn.web.errors import Refused

MAX_VALUES = 500_000
BYTES_PER_VALUE = 100
"""About what a parsed value takes in memory, though it may be sent in two bytes."""
SPARE_BYTES = 96 * 2**20
"""What one user's bodies may take at once, beyond the size of the largest that is allowed."""
MIN_BYTES_PER_SECOND = 10_000
STALL_SECONDS = 10
"""How far a body may fall behind the minimum rate. Being ahead of that rate earns no more time."""

_UP_TO_NEXT_VALUE = rb'(?:[^",\[{]++|"[^"\\]*+(?:\\.[^"\\]*+)*+")*+[,\[{]'
_TOO_MANY_VALUES = re.compile(rb"(?:%b){%d}+" % (_UP_TO_NEXT_VALUE, MAX_VALUES + 1), re.DOTALL)


class Bodies:
    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._held: Counter[str] = Counter()

    @contextmanager
    def allowance(self, user: str) -> Iterator[Callable[[int], None]]:
        """Gives a function that counts memory against the user until the request has its response."""
        own = 0

        def take(size: int) -> None:
            nonlocal own
            if self._held[user] + size > self.max_bytes + SPARE_BYTES:
                raise Refused(429, "too many large requests of this user are under way")
            self._held[user] += size
            own += size

        try:
            yield take
        finally:
            self._held[user] -= own
            if not self._held[user]:
                del self._held[user]

    async def read(self, request: Request, take: Callable[[int], None]) -> Any:
        data = await self._bytes(request, take)
        marks = sum(map(data.count, b",[{"))  # those in strings too, so at least the number of values
        if marks > MAX_VALUES and _TOO_MANY_VALUES.match(data):
            raise Refused(413, f"a request holds at most {MAX_VALUES:,} JSON values")
        take(BYTES_PER_VALUE * min(marks, MAX_VALUES))
        try:
            return decode(data, mends=True)
        except ValueError as error:
            raise Refused(400, f"the body is not JSON: {error}") from None

    async def _bytes(self, request: Request, take: Callable[[int], None]) -> bytes:
        too_large = f"a request has at most {self.max_bytes:,} bytes"
        stated = request.headers.get("content-length", "")
        if stated.isdecimal() and float(stated) > self.max_bytes:
            raise Refused(413, too_large)
        data, now = bytearray(), asyncio.get_running_loop().time
        try:
            async with asyncio.timeout_at(deadline := now() + STALL_SECONDS) as timeout:
                async for piece in request.stream():
                    data += piece
                    if len(data) > self.max_bytes:
                        raise Refused(413, too_large)
                    take(len(piece))
                    deadline = min(now() + STALL_SECONDS, deadline + len(piece) / MIN_BYTES_PER_SECOND)
                    timeout.reschedule(deadline)
            return bytes(data).removeprefix(b"\xef\xbb\xbf")
        except TimeoutError:
            problem = f"the body has stalled, or comes slower than {MIN_BYTES_PER_SECOND:,} bytes a second"
            raise Refused(408, problem, Connection="close") from None
        finally:
            data.clear()  # an error's traceback would keep it until the next garbage collection
