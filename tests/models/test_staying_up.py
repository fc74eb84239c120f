"""Retries, keys, rate limits, time-outs, fallbacks and size limits."""

import asyncio
import itertools
import json
import logging
import pickle
import threading
import time
import traceback
from email.utils import formatdate
from functools import partial

import pytest

import agentfn
from agentfn import Fallback, LLMCallErrorEvent, LLMCallStartEvent, ModelTimeoutError, TooLargeError
from agentfn.models.http import connections
from agentfn.testing import ScriptedModel
from support.clock import skip_ahead
from support.helpers import Outputs, collect, eventually, make_agent
from support.providers.server import HANG, KEY, Raw, Say, body, data, delta, error, sse


@pytest.fixture
def waits(monkeypatch):
    """The waits of the test's own event loop, which are skipped."""
    asked, sleep, own_thread = [], asyncio.sleep, threading.current_thread()

    async def skip(seconds):
        if threading.current_thread() is not own_thread or not isinstance(seconds, float):
            return await sleep(seconds)
        asked.append(seconds)
        return await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", skip)
    return asked


async def test_back_off_doubles_with_jitter(server, waits):
    server.script(*map(error, (408, 409, 429, 503)), "ok")
    assert (await make_agent(server.model(retry_delay=1)).run("go")).response == "ok"
    assert all(0.75 <= wait / 2**n <= 1.25 and wait != 2**n for n, wait in enumerate(waits))
    assert len(waits) == 4


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        (lambda: error(429, retry_after="7"), 7),
        (lambda: error(503, retry_after=formatdate(time.time() + 60, usegmt=True)), 60),
        (lambda: error(429, retry_after="-3"), 0),
        (lambda: error(429, retry_after="1", retry_after_ms="2500"), 2.5),
        (lambda: error(429, retry_after="soon"), 0),
        (lambda: body([{"error": {"message": "slow", "details": [{"retryDelay": "12s"}]}}], 429), 12),
    ],
)
async def test_the_provider_s_wait_is_obeyed(server, waits, reply, seconds):
    server.script(lambda _: reply(), "ok")
    await make_agent(server.model()).run("go")
    assert waits == [pytest.approx(seconds, rel=0.11)]


async def test_a_wait_over_two_minutes_fails_at_once(server):
    server.script(error(429, retry_after="121"))
    outputs = Outputs()
    with pytest.raises(agentfn.RateLimitError) as raised:
        await collect(make_agent(server.model())("go"), outputs)
    assert pickle.loads(pickle.dumps(raised.value)).retry_after == 121
    assert outputs.types[-2:] == ["llm_call_error", "react_end"]
    assert (outputs.events[-2].will_retry, outputs.end.extra["error"]) == (False, "HTTP 429: failed")


async def test_a_refused_connection_is_retried(server, unused_tcp_port):
    model = agentfn.OpenAICompatible(
        KEY, "m", f"http://127.0.0.1:{unused_tcp_port}", max_retries=2, retry_delay=0
    )
    outputs = Outputs()
    with pytest.raises(agentfn.ModelConnectionError, match=str(unused_tcp_port)):
        await collect(make_agent(model)("go"), outputs)
    assert [event.will_retry for event in outputs.of(LLMCallErrorEvent)] == [True, False]


@pytest.mark.parametrize("options", [{"enable_event": True}, {"enable_event": False}])
async def test_text_that_has_gone_out_as_the_response_is_not_retried(server, options):
    server.script(error(500), Say("Hello there", stop_after=2))
    with pytest.raises(agentfn.ModelConnectionError):
        await collect(make_agent(server.model(), **options)("go"))
    assert len(server.requests) == 2


async def test_chat_and_chat_stream_on_their_own(server):
    request = {"messages": [{"role": "user", "content": "go"}]}
    server.script(error(500), "plain", error(500), "streamed", Say("broken off", stop_after=2))
    model = server.model()
    assert str(await model.chat(**request)) == "plain"
    assert "".join([str(chunk) async for chunk in model.chat_stream(**request)]) == "streamed"
    with pytest.raises(agentfn.ModelConnectionError):
        await collect(model.chat_stream(**request))


@pytest.mark.parametrize(
    "failure", [error(429), error(429, code="insufficient_quota"), error(401), error(402)]
)
async def test_a_key_at_fault_is_rested(server, failure):
    server.script(lambda request: failure if request.key != "good" else "ok")
    agent = make_agent(server.model(keys=["bad", "worse", "good"], max_retries=1))
    assert [(await agent.run("go")).response for _ in range(3)] == ["ok"] * 3
    assert [request.key for request in server.requests] == ["bad", "worse", "good", "good", "good"]


async def test_a_key_that_will_recover_is_waited_for(server):
    server.script(error(429, retry_after="0"), error(401), "ok")
    assert (await make_agent(server.model(keys=["limited", "revoked"])).run("go")).response == "ok"
    assert [request.key for request in server.requests] == ["limited", "revoked", "limited"]


async def test_the_least_busy_key_is_used(server):
    server.script(Raw([HANG]), lambda _: "ok")
    agent = make_agent(server.model(keys=["a", "b", "c"]))
    busy = asyncio.create_task(agent.run("long"))
    while not server.requests:
        await asyncio.sleep(0.005)
    for _ in range(4):
        await agent.run("short")
    busy.cancel()
    await asyncio.wait([busy])
    assert [request.key for request in server.requests] == list("abcbc")


async def test_the_token_bucket_serves_in_order_of_arrival(server, waits):
    server.script(lambda _: "ok")
    model = server.model(rate_limit_capacity=2, rate_limit_refill_rate=0.01)
    await asyncio.gather(*(model.chat(messages=[{"role": "user", "content": "go"}]) for _ in range(5)))
    assert waits == pytest.approx([100, 200, 300], abs=5)


async def test_no_key_reaches_an_error_an_event_a_log_or_a_repr(server, caplog):
    caplog.set_level(logging.DEBUG)
    other = "sk-header-9876543210"
    server.script(
        lambda r: body({"error": {"message": f"Wrong key {r.key}, {r.headers['x-key']}", "code": r.key}}, 401)
    )
    model, outputs = server.model(), Outputs()
    agent = make_agent(model, extra_headers={"x-key": f"Token {other}"})
    with pytest.raises(agentfn.AuthenticationError, match=r"Wrong key \*\*\*") as raised:
        await collect(agent("go"), outputs)
    shown = [
        traceback.format_exception(raised.value),
        vars(raised.value),
        caplog.text,
        model,
        model.api_key_pool,
        agent,
    ]
    shown += [outputs, [event.to_dict() for event in outputs.events]]
    assert KEY not in repr(shown) and other not in repr(shown)


def ticking(piece):
    return itertools.cycle([piece, 0.02])


@pytest.mark.parametrize(
    ("pieces", "settings", "words"),
    [
        (lambda: [HANG], {"first_token_timeout": 0.2}, "no token"),
        (lambda: ticking(b"\n"), {"first_token_timeout": 0.2}, "no token"),
        (lambda: ticking(data(delta(role="assistant"))), {"first_token_timeout": 0.2}, "no token"),
        (
            lambda: itertools.chain([data(delta(content="a"))], ticking(b": alive\n\n")),
            {"idle_timeout": 0.2},
            "silent",
        ),
        (
            lambda: itertools.chain([data(delta(content="a"))], ticking(data(delta()))),
            {"idle_timeout": 0.2},
            "silent",
        ),
    ],
)
async def test_keep_alives_do_not_hold_off_a_time_out(server, pieces, settings, words):
    server.script(Raw(pieces()))
    with pytest.raises(ModelTimeoutError, match=words):
        await make_agent(server.model(max_retries=1, **settings)).run("go")
    await server.settled()


async def test_tokens_hold_off_the_time_outs_and_a_slow_start_is_not_idleness(server):
    outputs = Outputs()

    async def after(seconds, chunks_read):
        await eventually(lambda: outputs.types.count("llm_chunk_arrive") >= chunks_read)
        await skip_ahead(seconds)

    tokens = [item for n in range(1, 6) for item in (delta(content="a"), partial(after, 20, n))]
    server.script(sse(partial(after, 70, 0), *tokens))
    await collect(make_agent(server.model(max_retries=1, idle_timeout=50))("go"), outputs)
    assert outputs.text == "a" * 5


async def test_the_timeout_keyword(server):
    server.script(Raw([HANG]))
    with pytest.raises(ModelTimeoutError, match=r"0\.05 s"):
        await make_agent(server.model(max_retries=1), timeout=0.05).run("go")


async def test_the_connect_time_out():
    # It accepts the connection and never answers the TLS handshake.
    writers = []
    async with await asyncio.start_server(lambda _, writer: writers.append(writer), "127.0.0.1") as silent:
        url = f"https://127.0.0.1:{silent.sockets[0].getsockname()[1]}"
        with pytest.raises(ModelTimeoutError, match="no connection"):
            await make_agent(agentfn.OpenAICompatible(KEY, "m", url, max_retries=1, connect_timeout=0.3)).run(
                "go"
            )
        for writer in writers:
            writer.close()


async def test_every_connection_comes_back_after_streamed_429s(server, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 1)
    server.script(*[error(429), sse({"error": {"code": 429}}, HANG)] * 10, "ok", "again")
    agent = make_agent(server.model(max_retries=21))
    assert [(await agent.run("go")).response for _ in range(2)] == ["ok", "again"]
    assert server.requests[-1].peer == server.requests[-2].peer


async def test_fallback_moves_on_visibly(server):
    server.script(error(500), Say("doubled?", stop_after=2))
    spare = ScriptedModel(agentfn.AuthenticationError("revoked"), model_name="spare")
    last = ScriptedModel("saved", model_name="last")
    outputs = await collect(make_agent(Fallback(server.model(max_retries=2), Fallback(spare, last)))("go"))
    assert outputs.text == "saved"
    assert [event.model_name for event in outputs.of(LLMCallStartEvent)] == [
        "test-model",
        "test-model",
        "spare",
        "last",
    ]
    assert [event.extra.get("fallback") for event in outputs.of(LLMCallErrorEvent)] == [None, "spare", "last"]


@pytest.mark.parametrize("first", [agentfn.RefusalError("no"), agentfn.ServerError("down")])
async def test_fallback_raises_a_refusal_or_the_last_failure(first):
    with pytest.raises(agentfn.RefusalError if str(first) == "no" else agentfn.QuotaError):
        await make_agent(Fallback(ScriptedModel(first), ScriptedModel(agentfn.QuotaError("spent")))).run("go")


BLOCK = b"x" * 2**16
DEEP = "[" * 200 + "]" * 200
ENDLESS = {
    "line": (lambda: itertools.chain([b"data: "], itertools.repeat(BLOCK)), "16 MiB"),
    "event": (lambda: itertools.repeat(b"data: " + BLOCK + b"\n"), "16 MiB"),
    "text": (lambda: itertools.repeat(data(delta(content="x" * 2**16))), "characters"),
    "reasoning": (lambda: itertools.repeat(data(delta(reasoning="x" * 2**16))), "characters"),
    "arguments": (
        lambda: itertools.repeat(data(delta(tool_calls=[{"function": {"arguments": "x" * 2**16}}]))),
        "characters",
    ),
    "calls": (
        lambda: (
            data(delta(tool_calls=[{"index": n * 500 + i} for i in range(500)])) for n in itertools.count()
        ),
        "tool calls",
    ),
    "comments": (lambda: itertools.repeat(b":" + BLOCK + b"\n\n"), "256 MiB"),
    "plain body": (lambda: itertools.chain([b'{"a":"'], itertools.repeat(BLOCK)), "32 MiB"),
    "nesting": (
        lambda: [data('{"choices":[{"delta":{"reasoning_details":[{"a":' + DEEP + "}]}}]}")],
        "100 levels",
    ),
    "nesting past the stack": (lambda: [b'{"a":' + b"[" * 10**5], "100 levels"),
}


@pytest.mark.parametrize(("pieces", "limit"), ENDLESS.values(), ids=ENDLESS)
async def test_a_reply_past_a_limit_is_refused(server, pieces, limit):
    server.script(Raw(pieces()))
    with pytest.raises(TooLargeError, match=limit):
        await make_agent(server.model()).run("go")
    await server.settled()


async def test_large_but_real_traffic_passes(server):
    text = "é" * 2**20
    server.script(Say(text, piece=2**19))
    assert (await make_agent(server.model()).run("x" * 2**22)).response == text
    assert len(json.dumps(server.sent)) > 2**22


async def test_a_dead_key_does_not_fail_the_turn_while_another_only_rests(server):
    server.script(error(429, retry_after="1"), "first", error(402), "second")
    agent = make_agent(server.model(keys=["resting", "dying"]))
    assert [(await agent.run("go")).response for _ in range(2)] == ["first", "second"]


async def test_cancelled_waiters_give_their_places_back(server):
    server.script(lambda _: "ok")
    model = server.model(rate_limit_capacity=1, rate_limit_refill_rate=2)
    await make_agent(model).run("takes the token")
    waiters = [asyncio.create_task(model.chat(messages=[])) for _ in range(1000)]
    await asyncio.sleep(0)
    for waiter in waiters:
        waiter.cancel()
    await asyncio.wait(waiters)
    assert (await make_agent(model).run("would wait 500 s behind them")).response == "ok"


async def test_a_key_that_a_message_cuts_short_is_hidden_too(server):
    key = "sk-" + "a1" * 30
    server.script(Raw([data('{"broken": "' + "x" * 50 + key)]))
    with pytest.raises(agentfn.ModelConnectionError) as raised:
        await make_agent(server.model(keys=[key], max_retries=1)).run("go")
    assert "a1a1" not in str(raised.value)


async def test_requests_that_get_no_headers_each_run_out_by_their_own_time_out():
    async def say_nothing(reader, writer):
        await reader.read()
        writer.close()

    async def ask(seconds):
        model = agentfn.OpenAICompatible(KEY, "m", url, max_retries=1, first_token_timeout=seconds)
        with pytest.raises(ModelTimeoutError, match=f"within the time-out of {seconds} s"):
            await make_agent(model).run("go")
        ended.append(seconds)

    ended = []
    async with await asyncio.start_server(say_nothing, "127.0.0.1") as silent:
        url = f"http://127.0.0.1:{silent.sockets[0].getsockname()[1]}/v1"
        patient = asyncio.create_task(ask(600))
        await asyncio.gather(ask(1.5), ask(0.1))
        await ask(0.2)
        assert (ended, patient.done()) == ([0.1, 1.5, 0.2], False)
        patient.cancel()
        with pytest.raises(asyncio.CancelledError):
            await patient
