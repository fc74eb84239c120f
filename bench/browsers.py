"""The clients of a library's web application. They run in the benchmark's own process."""

import asyncio
import uuid

import aiohttp
import msgspec

from bench.processes import JOB_SECONDS, Failed
from bench.script import Script, WrongResult


class _Event(msgspec.Struct):
    type: str
    delta: str = ""


_decode = msgspec.json.Decoder(_Event).decode


def visit(url: str, script: Script, streams: int) -> None:
    """Have so many new users at once each read one turn over AG-UI, and check what they get."""

    async def all_turns() -> list[str]:
        connector, limit = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(JOB_SECONDS)
        async with aiohttp.ClientSession(connector=connector, timeout=limit) as session:
            return await asyncio.gather(*(_turn(session, url, script.prompt()) for _ in range(streams)))

    try:
        script.check(asyncio.run(all_turns()), [])
    except (WrongResult, aiohttp.ClientError, TimeoutError) as error:
        raise Failed(f"{type(error).__name__}: {error}") from None


async def _turn(session: aiohttp.ClientSession, url: str, prompt: str) -> str:
    name = uuid.uuid4().hex
    body = {
        "threadId": name,
        "runId": name,
        "messages": [{"id": name, "role": "user", "content": prompt}],
        "state": {},
        "tools": [],
        "context": [],
        "forwardedProps": {},
    }
    async with session.post(url, json=body, headers={"user": name}, raise_for_status=True) as response:
        lines = (await response.read()).splitlines()
    events = [_decode(line[5:]) for line in lines if line.startswith(b"data:")]
    if events[-1].type != "RUN_FINISHED":
        raise WrongResult(f"the stream ended with {events[-1].type}")
    return "".join(event.delta for event in events if event.type == "TEXT_MESSAGE_CONTENT")
