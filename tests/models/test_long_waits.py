"""A model that works for minutes without sending a token."""

import asyncio
import gc
import socket

import pytest

from agentfn import LLMChunkArriveEvent, ModelTimeoutError
from support.clock import skip_ahead
from support.helpers import collect, eventually, make_agent
from support.providers.server import HANG, Say, sse

PING = {"type": "ping"}
START = {"type": "message_start", "message": {}}
END = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}


def opened(index, **block):
    return {"type": "content_block_start", "index": index, "content_block": block}


THINKING = [START, opened(0, type="thinking", thinking="")], [opened(1, type="text", text="42"), END]
SEARCHING = [START, opened(0, type="server_tool_use", id="s", name="web_search")], THINKING[1]
WRITING = [START, opened(0, type="text", text="42")], [END]
REASONING = (
    [{"type": "response.output_item.added", "item": {"type": "reasoning"}}],
    [{"type": "response.output_text.delta", "delta": "42"}, {"type": "response.completed"}],
)


async def answer_after_pings(server, api, events, pings, seconds):
    """The server pings each time that so many seconds have passed."""
    due, passed = [], []

    async def wait():
        due.append(True)
        while len(passed) < len(due):
            await asyncio.sleep(0.005)

    async def pass_time():
        while True:
            await eventually(lambda: len(due) > len(passed))
            await asyncio.sleep(0.02)
            await skip_ahead(seconds)
            passed.append(True)

    server.script(sse(*events[0], *[wait, PING] * pings, *events[1], finish=None))
    clock = asyncio.create_task(pass_time())
    try:
        settings = {"max_retries": 1, "idle_timeout": seconds * 1.5, "first_token_timeout": seconds * 1.5}
        return (await make_agent(server.model(api, **settings)).run("go")).response
    finally:
        clock.cancel()


@pytest.mark.parametrize(
    ("api", "events"), [("anthropic", THINKING), ("anthropic", SEARCHING), ("responses", REASONING)]
)
async def test_pings_keep_a_model_s_hidden_work_alive(server, api, events):
    assert await answer_after_pings(server, api, events, pings=2, seconds=200) == "42"


@pytest.mark.parametrize(("events", "seconds"), [(WRITING, 200), (THINKING, 2000)])
async def test_pings_do_not_keep_stalled_text_alive_nor_anything_past_an_hour(server, events, seconds):
    with pytest.raises(ModelTimeoutError):
        await answer_after_pings(server, "anthropic", events, pings=2, seconds=seconds)


async def test_claude_streams_on_the_wire_and_its_reply_is_given_whole(server):
    server.script(*[Say("A long answer.", stop_after=4), "A long answer."] * 2)
    model = server.model("anthropic")
    outputs = await collect(make_agent(model, stream=False)("go"))
    assert (server.sent.get("stream"), outputs.text) == (True, "A long answer.")
    assert not outputs.of(LLMChunkArriveEvent)
    assert str(await model.chat(messages=[{"role": "user", "content": "go"}])) == "A long answer."


async def test_a_waiting_connection_is_kept_alive(server):
    server.script(sse(HANG))
    turn = asyncio.create_task(make_agent(server.model()).run("go"))
    await eventually(lambda: server.requests)
    sockets = (each for each in gc.get_objects() if type(each) is socket.socket and each.fileno() >= 0)
    ours = next(each for each in sockets if each.getsockname() == server.requests[0].peer)
    assert ours.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    assert ours.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) <= 60
    turn.cancel()
    await asyncio.wait([turn])
