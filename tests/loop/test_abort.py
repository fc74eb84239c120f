"""Stopping a turn: by signal, by leaving, and by cancellation."""

import asyncio
import json
import re
import threading
from contextlib import aclosing, suppress

import pytest

from agentfn import (
    ABORT_SIGNAL_PARAM,
    AbortSignal,
    LLMCallEndEvent,
    LLMChunkArriveEvent,
    ReactEndEvent,
    ResponseYield,
    ToolCallEndEvent,
    ToolCallStartEvent,
    is_event_yield,
    tool,
)
from agentfn.models.http import connections
from agentfn.testing import Call, Reply, ScriptedModel
from support.clock import skip_ahead
from support.helpers import Outputs, add, collect, eventually, make_agent, other_tasks, run_python
from support.providers.server import HANG, Raw, Say, call, delta, error, sse


def busy_turn(server, api):
    """A turn with a retry, text, parallel tools, a custom event and a nested agent."""

    async def slow(event_emitter):
        await event_emitter.emit("working")
        await asyncio.sleep(0.005)
        return "slow result"

    inner = make_agent(ScriptedModel(Call("add", a=2, b=2), "inner result"), add)
    return make_agent(server.model(api), add, slow, inner)


def busy_replies():
    """Goes by the request, because one from a turn that has been stopped may still arrive."""
    failed_once = set()

    def reply(request):
        text = json.dumps(request.json)
        number = re.search(r"go (\d+)", text)[1]
        if "again" in text:
            return "next"
        if number not in failed_once:
            failed_once.add(number)
            return error(503)
        if "slow result" in text:
            return Say("The answer is three.", piece=8)
        return Say(
            "Let me see.", [("add", {"a": 1, "b": 2}), ("slow", {}), ("assistant", {"message": "x"})], piece=8
        )

    return reply


async def by_signal(turn, signal, position, outputs):
    async for output in turn:
        outputs.append(output)
        if len(outputs) == position:
            signal.abort("enough")


async def by_closing(turn, signal, position, outputs):
    async with aclosing(turn):
        async for output in turn:
            outputs.append(output)
            if len(outputs) == position:
                break


async def by_break(turn, signal, position, outputs):
    async for output in turn:
        outputs.append(output)
        if len(outputs) == position:
            break


async def by_cancelling(turn, signal, position, outputs):
    async def consume():
        async for output in turn:
            outputs.append(output)
            if len(outputs) == position:
                task.cancel()
                asyncio.get_running_loop().call_soon(task.cancel)  # and again, a tick later
                if position % 2:  # so that it lands in the consumer's own code, not in the turn's
                    await asyncio.sleep(0)

    task = asyncio.create_task(consume())
    await asyncio.wait([task])
    assert task.cancelled() or isinstance(outputs[-1], ResponseYield)


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
@pytest.mark.parametrize("stop", [by_signal, by_closing, by_break, by_cancelling])
async def test_a_turn_can_be_ended_at_every_event(server, monkeypatch, capfd, caplog, stop, api):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 1)  # a leaked connection would hang the next turn
    server.script(busy_replies())
    length = len(await collect(busy_turn(server, api)("go 0")))
    assert length > 50
    for position in range(1, length):
        outputs, signal = Outputs(), AbortSignal()
        await stop(
            busy_turn(server, api)(f"go {position}", **{ABORT_SIGNAL_PARAM: signal}),
            signal,
            position,
            outputs,
        )
        if stop in (by_break, by_cancelling):
            await asyncio.sleep(0)
            await eventually(lambda: not other_tasks())
        assert not other_tasks()

        finished = [e for e in outputs.of(ToolCallEndEvent) if e.success and e.origin.is_root]
        assert {str(event.result) for event in finished} <= set(outputs.results)
        if stop is by_signal and not any(
            e.origin.is_root for e in Outputs(outputs[:position]).of(ReactEndEvent)
        ):
            assert (outputs.end.extra["aborted"], outputs.end.extra["abort_reason"]) == (True, "enough")
            assert not {"llm_chunk_arrive", "llm_call_start"} & set(Outputs(outputs[position:]).types)
            assert len(outputs.of(ToolCallStartEvent)) == len(outputs.of(ToolCallEndEvent))
            assert [event.origin.event_seq for event in outputs.events] == list(range(1, len(outputs)))
            delivered = "".join(
                event.delta for event in outputs.of(LLMChunkArriveEvent) if event.origin.is_root
            )
            assert (
                "".join(m["content"] or "" for m in outputs.history if m["role"] == "assistant") == delivered
            )

        await server.settled()
        assert (await make_agent(server.model(api), add).run("again", outputs.history)).response == "next"
        if api == "chat":  # it needed no repair
            sent = [
                r.json["messages"] for r in server.requests if r.json["messages"][-1]["content"] == "again"
            ]
            assert sent[-1][1:-1] == outputs.history
    assert (capfd.readouterr(), caplog.text) == (("", ""), "")


async def abort_at(agent, event_type, signal=None):
    signal, outputs = signal or AbortSignal(), Outputs()
    async for output in agent("go", _abort_signal=signal):
        outputs.append(output)
        if is_event_yield(output) and output.event.event_type == event_type:
            await asyncio.sleep(0.02)  # the turn must not run ahead meanwhile
            signal.abort()
    return outputs


async def test_an_abort_at_the_start_of_a_batch_runs_no_tool():
    ran = []
    agent = make_agent(ScriptedModel(Call("append")), tool(name="append")(lambda: ran.append(1)))
    outputs = await abort_at(agent, "tool_calls_batch_start")
    assert (ran, outputs.types[-2:]) == ([], ["tool_calls_batch_start", "react_end"])
    assert "cancelled" in outputs.results[0]
    assert "abort_reason" not in outputs.end.extra


async def test_an_abort_at_the_start_of_a_model_call_sends_no_request():
    model = ScriptedModel("hi")
    outputs = await abort_at(make_agent(model), "llm_call_start")
    assert (model.requests, outputs.end.total_llm_calls, outputs.text) == ([], 0, "")


async def test_a_signal_that_is_already_aborted():
    signal, model = AbortSignal(), ScriptedModel("hi")
    signal.abort("first")
    signal.abort("second")
    await signal.wait()
    outputs = await collect(make_agent(model)("go", _abort_signal=signal))
    assert (outputs.types, outputs.end.extra["abort_reason"]) == (["react_start", "react_end"], "first")
    assert outputs.history == [{"role": "user", "content": "go"}]


async def test_tools_under_way_are_interrupted_and_finished_ones_kept():
    cleaned, release = [], threading.Event()

    async def forever():
        try:
            await asyncio.Future()
        finally:
            cleaned.append(True)

    def stuck():
        release.wait()

    model = ScriptedModel([Call("forever"), Call("add", a=1, b=2), Call("stuck")])
    outputs = await abort_at(make_agent(model, forever, add, stuck), "tool_call_end")
    release.set()
    assert ["interrupted" in result for result in outputs.results] == [True, False, True]
    assert (outputs.results[1], cleaned) == ("3", [True])


async def test_a_tool_that_swallows_its_cancellation_cannot_hold_the_turn():
    release = asyncio.Event()

    async def stubborn():
        while not release.is_set():
            with suppress(asyncio.CancelledError):
                await release.wait()
        return "too late"

    outputs = await abort_at(make_agent(ScriptedModel(Call("stubborn")), stubborn), "tool_call_start")
    release.set()
    await eventually(lambda: not other_tasks())
    assert "interrupted" in outputs.results[0]


@pytest.mark.parametrize(
    ("reply", "stream"),
    [(Raw([HANG]), False), (Raw([HANG]), True), (error(429, retry_after="100"), True)],
    ids=["plain request", "stream", "wait before a retry"],
)
async def test_an_abort_from_another_thread_ends_any_wait(server, reply, stream):
    signal = AbortSignal()
    server.script(lambda _: threading.Timer(0.05, signal.abort).start() or reply)
    outputs = await collect(make_agent(server.model(), stream=stream)("go", _abort_signal=signal))
    assert outputs.end.extra["aborted"]
    await signal.wait()
    await server.settled()


async def test_a_half_streamed_call_and_a_failed_attempt_are_dropped(server):
    server.script(Say("Kept.", [("add", {"a": 1, "b": 2})]))
    outputs = await abort_at(make_agent(server.model(), add), "tool_call_arguments_delta")
    assert outputs.history[1:] == [{"role": "assistant", "content": "Kept."}]
    assert not outputs.of(LLMCallEndEvent)
    server.script(Say("Dropped text", stop_after=3))
    outputs = await abort_at(make_agent(server.model(retry_delay=20)), "llm_call_error")
    assert (len(outputs.history), outputs.text) == (1, "")


@pytest.mark.parametrize("options", [{"enable_event": True}, {"enable_event": False}])
async def test_the_last_output_carries_the_history_in_every_mode(server, options):
    server.script("abcdefgh")
    signal, texts = AbortSignal(), []
    async for response, history in make_agent(server.model(), **options)("go", _abort_signal=signal):
        texts.append(str(response))
        last_history = history
        if texts[-1]:
            signal.abort()
    assert ("".join(texts), texts[-1], last_history[-1]["content"]) == ("abcd", "", "abcd")


async def test_each_anext_in_a_different_task(server):
    server.script(call("add", a=1, b=2), "3")
    turn, outputs = make_agent(server.model(), add)("go"), Outputs()

    async def step():
        return await anext(turn, None)

    while (output := await asyncio.create_task(step())) is not None:
        outputs.append(output)
    assert outputs.text == "3"


async def test_a_slow_consumer_counts_toward_no_time_out(server):
    @tool(timeout=30)
    async def chatty(event_emitter):
        await event_emitter.emit_batch(("line", number) for number in range(600))
        return "done"

    async def note_sent():
        sent.append(True)

    outputs, paused, sent, pieces = Outputs(), set(), [], [delta(content="x")] * 600
    server.script(call("chatty"), sse(*pieces, note_sent, *pieces * 4))
    async for output in make_agent(server.model(idle_timeout=30, max_retries=1), chatty)("go"):
        outputs.append(output)
        kind = is_event_yield(output) and (output.event.event_type, output.event.iteration)
        if kind in {("custom_event", 1), ("llm_chunk_arrive", 2)} - paused:
            paused.add(kind)
            # Until the server has sent more than the turn buffers, the turn would be waiting for the server.
            await eventually(lambda: sent or len(paused) == 1)
            await skip_ahead(60)
    assert (outputs.results, len(outputs.text), len(paused)) == (["done"], 3000, 2)


@pytest.mark.parametrize("keep", ["", "kept = "])
@pytest.mark.parametrize("options", ["", "enable_event=False"])
def test_a_program_that_leaves_mid_turn_exits_silently(server, keep, options):
    server.script(call("stuck"), Say("long text", stop_after=3, then=HANG))
    done = run_python(
        f"""
        import asyncio, sys, time
        from agentfn import OpenAICompatible, llm_chat, tool

        @tool(timeout=0.05)
        def stuck():
            time.sleep(600)

        @llm_chat(OpenAICompatible("key", "m", sys.argv[1]), [stuck], stream=True, {options})
        async def agent(message):
            pass

        async def main():
            global kept
            async for output in ({keep.replace("=", ":=")}agent("go")):
                if isinstance(output, tuple) or getattr(output.event, "delta", ""):
                    break

        asyncio.run(main())
        """,
        server.url,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


async def test_cancelling_the_consumer_in_its_own_code_stops_the_turn(server):
    server.script(Say("text", stop_after=2, then=HANG))
    turn, reading = make_agent(server.model())("go"), asyncio.Event()

    async def consume():
        async for _ in turn:
            if server.streaming:
                reading.set()
                await asyncio.Future()

    task = asyncio.create_task(consume())
    await reading.wait()
    task.cancel()
    await server.settled()
    await eventually(lambda: not other_tasks())
    assert task.cancelled()


@pytest.mark.parametrize("nested", [False, True])
async def test_no_tool_starts_after_an_abort(nested):
    signal, ran = AbortSignal(), []

    async def stop():
        signal.abort()

    send = tool(name="send")(lambda: ran.append(1))
    agent = make_agent(ScriptedModel([Call("stop"), Call("send")]), stop, send)
    if nested:
        agent = make_agent(ScriptedModel(Call("assistant", message="x")), agent)
    outputs = await collect(agent("go", _abort_signal=signal))
    assert (ran, outputs.end.extra["aborted"]) == ([], True)


async def test_a_turn_that_was_handed_on_survives_its_first_reader():
    turn, handed = make_agent(ScriptedModel(Reply("done", delay=0.1)))("go"), asyncio.Event()

    async def first():
        await anext(turn)
        handed.set()
        await asyncio.Future()

    reader = asyncio.create_task(first())
    await handed.wait()
    asyncio.get_running_loop().call_later(0.05, reader.cancel)
    assert (await collect(turn)).text == "done"
