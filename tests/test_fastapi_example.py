"""examples/fastapi_sse.py, served by a real uvicorn process."""

import json
import re
import subprocess
import sys

import aiohttp
import pytest
from example_programs import EXAMPLES, environment
from helpers import eventually
from server import HANG, Say, call, error

from agentfn import LLMChunkArriveEvent, ReActEvent


@pytest.fixture
async def post(server):
    command, env = [sys.executable, EXAMPLES / "fastapi_sse.py"], environment(server) | {"PORT": "0"}
    with subprocess.Popen(
        command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as app:
        try:
            url = next(found[0] for line in app.stderr if (found := re.search(r"http://\S+", line)))
            async with aiohttp.ClientSession() as session:
                yield lambda **body: session.post(f"{url}/chat", json=body)
        finally:
            app.terminate()
        assert [line for line in app.stderr if not line.startswith("INFO")] == []


async def events(response):
    async for line in response.content:
        if line.startswith(b"data: "):
            yield ReActEvent.from_dict(json.loads(line[6:]))


async def test_a_conversation_a_failure_and_a_bad_history(server, post):
    server.script(call("multiply", a=37, b=41), "是\n\n1517", error(400, "no such model"))
    async with post(message="37 * 41?") as response:
        assert response.content_type == "text/event-stream"
        received = [event async for event in events(response)]
    assert "".join(e.delta for e in received if isinstance(e, LLMChunkArriveEvent)) == "是\n\n1517"
    async with post(message="Again", history=received[-1].final_messages) as response:
        assert "no such model" in [event async for event in events(response)][-1].extra["error"]
    assert server.sent["messages"][3]["content"] == "1517"
    async with post(message="x", history=[{"role": "nobody"}]) as response:
        assert response.status == 422


async def test_a_client_that_leaves_stops_the_model_call(server, post):
    server.script(Say("a reply that never ends", stop_after=3, then=HANG))
    async with post(message="go") as response:
        while b"llm_chunk_arrive" not in await response.content.readline():
            pass
        assert server.streaming == 1
        response.close()
    await eventually(lambda: server.streaming == 0)
    assert len(server.requests) == 1
