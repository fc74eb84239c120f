"""The ways of reading events that SimpleLLMFunc's manual teaches, through its import paths."""

import asyncio
import itertools
import json
from datetime import datetime

import pytest
from pydantic import BaseModel

from SimpleLLMFunc import SelfReference, hooks, llm_chat, llm_function, tool
from SimpleLLMFunc.builtin import PyRepl
from SimpleLLMFunc.hooks import EventYield, ReActEventType, ResponseYield
from SimpleLLMFunc.hooks.stream import is_response_yield
from support.helpers import collect
from support.providers.server import HANG, Say, call, error


@tool(name="fare", description="The price of a ticket.")
async def fare(town: str, event_emitter) -> str:
    await event_emitter.emit("looking", {"at": town})
    return {"Bath": "12 pounds"}[town]


def conductor(server, **options):
    @llm_chat(llm_interface=server.model(), **{"toolkit": [fare], "enable_event": True} | options)
    async def agent(message: str, history=None):
        """Sell tickets."""

    return agent


def sale(server, **options):
    server.script(call("fare", town="Bath"), "Twelve pounds.")
    return conductor(server, **options)("To Bath?")


def contents(messages):
    return [message["content"] for message in messages]


def fields(event, names):
    return tuple(getattr(event, name) for name in names.split())


@pytest.mark.parametrize("stream", [True, False])
async def test_outputs_are_events_or_the_providers_own_responses(server, stream):
    outputs = await collect(sale(server, stream=stream))
    kinds = {(type(o), o.type, hooks.is_event_yield(o), hooks.is_response_yield(o)) for o in outputs}
    assert kinds == {(EventYield, "event", True, False), (ResponseYield, "response", False, True)}
    assert all(isinstance(output, hooks.ReactOutput) for output in outputs)
    responses = [output.response for output in outputs if is_response_yield(output)]
    parts = [getattr(c, "delta" if stream else "message") for r in responses for c in r.choices]
    assert "".join(part.content or "" for part in parts) == "".join(map(str, responses)) == "Twelve pounds."
    assert contents(outputs.history)[-2:] == ["12 pounds", "Twelve pounds."]


@pytest.mark.parametrize("options", [{}, {"enable_event": False}])
@pytest.mark.parametrize("stream", [True, False])
async def test_without_events_asked_for_each_output_unpacks_as_text_and_history(server, stream, options):
    @llm_chat(llm_interface=server.model(), stream=stream, **options)
    async def agent(message: str, history=None):
        """Sell tickets."""

    server.script("Platform two.")
    pairs = [(text, history) async for text, history in agent("Where?")]
    assert "".join(text for text, _ in pairs) == "Platform two."
    assert contents(pairs[-1][1]) == ["Where?", "Platform two."]


class Ticket(BaseModel):
    town: str
    pounds: int


@pytest.mark.parametrize(
    ("returns", "reply", "value"),
    [(str, "Twelve.", "Twelve."), (Ticket, '{"town": "Bath", "pounds": 12}', Ticket(town="Bath", pounds=12))],
)
async def test_a_function_gives_its_parsed_value_with_or_without_events(server, returns, reply, value):
    async def quote(town: str) -> returns:
        """Quote a fare."""

    server.script(reply, call("fare", town="Bath"), reply)
    assert await llm_function(llm_interface=server.model())(quote)("Bath") == value
    watched = llm_function(llm_interface=server.model(), toolkit=[fare], enable_event=True)(quote)
    outputs = await collect(watched(town="Bath"))
    assert [output.response for output in outputs if is_response_yield(output)] == [value]
    assert [end.result for end in outputs.of(hooks.ToolCallEndEvent)] == ["12 pounds"]
    assert outputs.end.total_token_usage.total_tokens > 0


async def test_events_come_in_order_and_share_a_trace(server):
    outputs = await collect(sale(server, stream=True))
    model_call = ["react_iteration_start", "llm_call_start", "llm_chunk_arrive", "llm_call_end"]
    batch = [
        "tool_calls_batch_start",
        "tool_call_start",
        "custom_event",
        "tool_call_end",
        "tool_calls_batch_end",
    ]
    steps = (kind for kind in outputs.types if kind != "tool_call_arguments_delta")
    assert [kind for kind, _ in itertools.groupby(steps)] == [
        *("react_start", *model_call, *batch, "react_iteration_end"),
        *(*model_call, "react_iteration_end", "react_end"),
    ]
    ((trace_id, name),) = {(event.trace_id, event.func_name) for event in outputs.events}
    assert (len(trace_id) >= 8, name) == (True, "agent")
    assert all(isinstance(event.timestamp, datetime) for event in outputs.events)
    assert (await collect(sale(server))).end.trace_id != trace_id


async def test_the_fields_of_the_turns_and_the_models_events(server):
    outputs = await collect(sale(server, stream=True, temperature=0.5))
    (start,), end = outputs.of(hooks.ReactStartEvent), outputs.end
    assert (start.user_task_prompt, start.initial_messages[-1]["content"]) == ("To Bath?", "To Bath?")
    assert start.available_tools == server.sent["tools"]
    latest = [event.current_messages[-1]["content"] for event in outputs.of(hooks.ReactIterationStartEvent)]
    assert latest == ["To Bath?", "12 pounds"]

    request = outputs.of(hooks.LLMCallStartEvent)[0]
    assert fields(request, "messages tools stream") == (
        server.requests[0].json["messages"],
        server.sent["tools"],
        True,
    )
    assert request.llm_kwargs["temperature"] == 0.5
    chunks = [event for event in outputs.of(hooks.LLMChunkArriveEvent) if event.iteration == 2]
    pieces = [event.chunk.choices[0].delta.content or "" for event in chunks]
    assert [event.accumulated_content for event in chunks] == list(itertools.accumulate(pieces))
    assert [event.chunk_index for event in chunks] == list(range(len(chunks)))
    asked, answered = outputs.of(hooks.LLMCallEndEvent)
    assert ([c.function.name for c in asked.tool_calls], answered.tool_calls) == (["fare"], [])
    assert answered.response.choices[0].message.content == "".join(pieces) == "Twelve pounds."
    assert answered.messages[-1]["content"] == "Twelve pounds."

    first, second = outputs.of(hooks.ReactIterationEndEvent)
    assert (first.tool_calls_count, second.tool_calls_count, first.messages[-1]["content"]) == (
        1,
        0,
        "12 pounds",
    )
    assert fields(end, "total_iterations total_llm_calls total_tool_calls") == (2, 2, 1)
    assert fields(end, "final_response final_messages") == ("Twelve pounds.", outputs.history)
    assert end.total_token_usage.total_tokens == asked.usage.total_tokens + answered.usage.total_tokens > 0
    assert {type(t) for t in (asked.execution_time, first.iteration_time, end.total_execution_time)} == {
        float
    }


async def test_the_fields_of_the_tools_events(server):
    server.script(Say(calls=[("fare", {"town": "Bath"}), ("fare", {"town": "Lyonesse"})]), "Only Bath.")
    outputs = await collect(conductor(server, stream=True)("Fares?"))
    (opened,), (closed,) = (
        outputs.of(hooks.ToolCallsBatchStartEvent),
        outputs.of(hooks.ToolCallsBatchEndEvent),
    )
    bath, sunk = (each.id for each in opened.tool_calls)

    def about(kind, call_id):
        return [
            event
            for event in outputs.of(kind)
            if fields(event, "tool_name tool_call_id") == ("fare", call_id)
        ]

    deltas = about(hooks.ToolCallArgumentsDeltaEvent, sunk)
    assert ({d.argname for d in deltas}, "".join(d.argcontent_delta for d in deltas)) == (
        {"town"},
        "Lyonesse",
    )
    assert outputs.events.index(deltas[-1]) < outputs.events.index(opened)
    (start,), (progress,), (end,) = (
        about(kind, bath) for kind in (hooks.ToolCallStartEvent, hooks.CustomEvent, hooks.ToolCallEndEvent)
    )
    assert (start.arguments, start.tool_call.id) == ({"town": "Bath"}, bath)
    assert fields(progress, "event_name data") == ("looking", {"at": "Bath"})
    assert fields(end, "arguments result success") == ({"town": "Bath"}, "12 pounds", True)
    assert [event.success for event in about(hooks.ToolCallEndEvent, sunk)] == [False]
    assert (opened.batch_size, *fields(closed, "batch_size success_count error_count")) == (2, 2, 1, 1)
    assert [result["tool_call_id"] for result in closed.tool_results] == [bath, sunk]
    assert {type(end.execution_time), type(closed.total_execution_time)} == {float}


async def test_the_origin_tells_forks_from_the_main_turn(server):
    cell = "fork = runtime.selfref.fork\nfor task in ('Count.', 'Fail.'): fork.gather_all(fork.spawn(task))"
    server.script(call("execute_code", code=cell), "Nine seats.", error(400), "Done.")
    repl = PyRepl()
    options = {"self_reference": SelfReference(":memory:"), "self_reference_key": "train"}
    try:
        outputs = await collect(conductor(server, toolkit=repl.toolset, stream=True, **options)("Split up."))
    finally:
        repl.close()
    events = [output for output in outputs if hooks.is_event_yield(output)]
    main, fork, _ = (o.origin for o in events if isinstance(o.event, hooks.ReactStartEvent))
    assert fields(main, "fork_id fork_depth parent_agent_call_id memory_key") == (None, 0, None, "train")
    assert fields(fork, "fork_depth parent_agent_call_id source_memory_key") == (
        1,
        main.agent_call_id,
        "train",
    )
    assert fields(fork, "session_id selfref_instance_id") == fields(main, "session_id selfref_instance_id")
    assert None not in fields(fork, "fork_id fork_seq selfref_instance_id memory_key")
    assert [o.origin.event_seq for o in events] == list(range(1, len(events) + 1))
    assert all(o.event.extra["origin"]["fork_id"] == o.origin.fork_id for o in events)
    (cell_start,) = (o for o in events if isinstance(o.event, hooks.ToolCallStartEvent))
    assert fields(cell_start.origin, "tool_name tool_call_id") == (
        "execute_code",
        cell_start.event.tool_call_id,
    )
    texts = {o.origin.fork_id: o.event.content for o in events if isinstance(o.event, hooks.LLMCallEndEvent)}
    assert texts == {None: "Done.", fork.fork_id: "Nine seats."}
    stages = ("start", "spawned", "stream_open", "stream_delta", "stream_close", "end", "error")
    assert {e.event_name for e in outputs.of(hooks.CustomEvent)} == {f"selfref_fork_{s}" for s in stages}


async def test_the_filters(server):
    pairs = [(str(response), history) async for response, history in hooks.responses_only(sale(server))]
    assert (pairs[-1][0], pairs[-1][1][-1]["content"]) == ("Twelve pounds.", "Twelve pounds.")
    everything = (await collect(sale(server))).types
    assert [event.event_type async for event in hooks.events_only(sale(server))] == everything
    ends = hooks.filter_events(sale(server), event_types={ReActEventType.TOOL_CALL_END})
    assert [fields(event, "tool_name result") async for event in ends] == [("fare", "12 pounds")]


async def test_an_observer_sees_every_event_and_the_caller_still_gets_them(server):
    seen = []

    async def note(event: hooks.ReActEvent):
        seen.append(event)

    @hooks.with_event_observer(note)
    @llm_chat(llm_interface=server.model(), enable_event=True)
    async def agent(message: str, history=None):
        pass

    server.script("Good day.")
    outputs = await collect(agent("Hi"))
    assert (seen, seen[-1].final_response, str(outputs.text)) == (outputs.events, "Good day.", "Good day.")


async def test_a_handler_that_changes_an_event_does_not_change_the_turn(server):
    async for output in sale(server):
        if hooks.is_event_yield(output) and isinstance(output.event, hooks.ToolCallStartEvent):
            output.event.arguments["town"] = "Lyonesse"
    assert contents(output.messages)[-2:] == ["12 pounds", "Twelve pounds."]


def counting(agent, totals):
    async def wrapper(message, history=None):
        async for output in agent(message, history):
            if isinstance(output, EventYield) and isinstance(output.event, hooks.ReactEndEvent):
                totals.append((len(history or []), len(output.event.final_messages)))
            yield output

    return wrapper


def trimming(agent, keep):
    def trim(messages):
        rules = [message for message in messages[:-keep] if message.get("role") == "system"]
        return rules + messages[-keep:]

    async def wrapper(message, history=None):
        async for output in agent(message, trim(history or [])):
            is_response = isinstance(output, ResponseYield)
            yield (
                ResponseYield(response=output.response, messages=trim(output.messages))
                if is_response
                else output
            )

    return wrapper


def saving(agent, file):
    async def wrapper(message, history=None):
        if history is None and file.exists():
            history = json.loads(file.read_text())
        async for output in agent(message, history):
            if isinstance(output, ResponseYield):
                file.write_text(json.dumps(output.messages, ensure_ascii=False))
            yield output

    return wrapper


async def test_a_wrapper_may_trim_between_a_call_and_its_result(server):
    rule = {"role": "system", "content": "Be curt."}
    history = [rule, *(await collect(sale(server))).history]
    server.script("Yes.")
    outputs = await collect(trimming(conductor(server), keep=2)("Sure?", history=history))
    system, *rest = contents(server.sent["messages"])
    assert ("Be curt." in system, "To Bath?" in rest, rest[-2:]) == (True, False, ["Twelve pounds.", "Sure?"])
    assert (str(outputs.text), outputs[-1].type) == ("Yes.", "response")
    assert contents(outputs.history) == ["Be curt.", "Sure?", "Yes."]


@pytest.mark.parametrize("stream", [True, False])
async def test_stacked_wrappers_watch_trim_and_save_across_restarts(server, tmp_path, stream):
    file, totals = tmp_path / "state.json", []
    server.script(call("fare", town="Bath"), "Twelve pounds.", "At noon.", "Platform two.")
    for question in ("To Bath?", "When?", "Where?"):
        await collect(saving(trimming(counting(conductor(server, stream=stream), totals), 4), file)(question))
    assert totals == [(0, 4), (4, 6), (4, 6)]
    assert contents(server.sent["messages"])[-4:] == ["Twelve pounds.", "When?", "At noon.", "Where?"]
    assert contents(json.loads(file.read_text())) == ["When?", "At noon.", "Where?", "Platform two."]


@pytest.mark.parametrize(
    ("reply", "trigger", "reason"),
    [
        (Say("Bath, Bristol, Cardiff", stop_after=3, then=HANG), hooks.LLMChunkArriveEvent, ["impatient"]),
        (call("wait"), hooks.CustomEvent, []),
    ],
)
async def test_an_abort_stops_a_stream_or_a_tool_and_the_turn_still_ends(server, reply, trigger, reason):
    cancelled = []

    async def wait(event_emitter) -> str:
        try:
            await event_emitter.emit("waiting")
            await asyncio.Future()
        finally:
            cancelled.append(True)

    server.script(reply)
    signal = hooks.AbortSignal()
    agent = conductor(server, toolkit=[wait], stream=True)
    async for event in hooks.events_only(agent("Stops?", history=[], **{hooks.ABORT_SIGNAL_PARAM: signal})):
        if isinstance(event, trigger):
            signal.abort(*reason)
    assert (type(event), event.extra["aborted"]) == (hooks.ReactEndEvent, True)
    assert [value for key, value in event.extra.items() if key == "abort_reason"] == reason
    assert cancelled == [True] * len(reply.calls)


async def test_an_abort_after_the_turn_changes_nothing(server):
    server.script("Bath only.")
    signal = hooks.AbortSignal()
    outputs = await collect(conductor(server)("Stops?", **{hooks.ABORT_SIGNAL_PARAM: signal}))
    signal.abort("late")
    assert (outputs.end.extra.get("aborted"), contents(outputs.history)) == (None, ["Stops?", "Bath only."])
