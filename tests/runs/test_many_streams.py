"""Replies that stream at once share their commits. Nothing may be lost by that."""

import asyncio
import socket
import ssl
import struct
from contextlib import closing

import pytest
import trustme

from agentfn import BackgroundAgent, LLMChunkArriveEvent
from support.helpers import collect, eventually, make_agent
from support.providers.server import Raw, Server, data, delta
from support.rigs.sites import until

STREAMS = 12
WORDS = [f"word{number} " for number in range(20)]
CLOSING = data(delta("stop")) + data("[DONE]")


@pytest.fixture(params=["http", "https"])
def server(request, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with closing(Server(context if request.param == "https" else None)) as running:
        yield running


async def start_together(server, rest, **settings):
    """Runs whose replies have all begun before any goes on with `rest(request)`."""
    gate = []

    async def all_have_begun():
        await eventually(lambda: gate)

    server.script(lambda request: Raw([data(delta(content="Go. ")), all_have_begun, *rest(request)]))
    runs = BackgroundAgent(make_agent(server.model(max_retries=0, **settings)), ":memory:", max_attempts=1)
    await asyncio.gather(*(until("llm_chunk_arrive", runs("go", _run_id=f"{n}")) for n in range(STREAMS)))
    gate.append("open")
    return runs


def words():
    return [piece for word in WORDS for piece in (0.002, data(delta(content=word)))]


@pytest.mark.parametrize("ending", ["regular", "closed", "reset"])
async def test_replies_arrive_whole_however_their_connections_end(server, ending):
    def rest(request):
        async def drop():
            (own,) = [each for each in server.transports if each.get_extra_info("peername") == request.peer]
            if ending == "closed":
                return own.close()
            own.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )
            return own.abort()

        return [*words(), CLOSING, *[drop] * (ending != "regular")]

    runs = await start_together(server, rest)
    for number in range(STREAMS):
        outputs = await collect(runs.attach(f"{number}"))
        assert [event.delta for event in outputs.of(LLMChunkArriveEvent)] == ["Go. ", *WORDS, ""]
        assert outputs[-1].status == "completed"


async def test_aborted_runs_let_go_of_their_replies_and_leave_the_others_whole(server):
    held = []

    async def until_aborted():
        await eventually(lambda: held)

    runs = await start_together(server, lambda _: [*words(), until_aborted, *words(), CLOSING])
    for run_id in "01":
        async for output in runs.attach(run_id):
            if output.type == "event" and getattr(output.event, "delta", "") == WORDS[0]:
                await runs.abort(run_id)
        assert output.status == "aborted"
    await eventually(lambda: server.streaming == STREAMS - 2)
    held.append("no longer")
    for number in range(2, STREAMS):
        assert (await collect(runs.attach(f"{number}"))).text == "".join(["Go. ", *WORDS, *WORDS])
    server.script(lambda _: "Again.")  # over the connections that are back in the pool
    again = await asyncio.gather(*(runs.run("go") for _ in range(STREAMS)))
    assert {result.response for result in again} == {"Again."}
