"""The event stream: order, fields, origins, snapshots and helpers."""

import asyncio
import copy
import dataclasses
import json
import pickle
import threading
from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentfn
from agentfn import (
    CustomEvent,
    LLMCallEndEvent,
    LLMCallStartEvent,
    LLMChunkArriveEvent,
    ReActEvent,
    ReActEventType,
    ReactStartEvent,
    ResponseYield,
    ToolCallArgumentsDeltaEvent,
    ToolCallEndEvent,
    ToolCallErrorEvent,
    ToolCallsBatchEndEvent,
    ToolCallStartEvent,
    events_only,
    filter_events,
    is_event_yield,
    is_response_yield,
    llm_chat,
    llm_function,
    with_event_observer,
)
from agentfn.testing import Call, Reply, ScriptedModel
from support.helpers import Outputs, add, collect, make_agent
from support.providers.server import Say, call, error


async def test_order_and_common_fields(server):
    server.script(call("add", a=1, b=2), "3")
    outputs = await collect(make_agent(server.model(), add, stream=False)("1+2?"))
    assert outputs.types == [
        "react_start",
        *("react_iteration_start", "llm_call_start", "llm_call_end"),
        *(
            "tool_calls_batch_start",
            "tool_call_start",
            "tool_call_end",
            "tool_calls_batch_end",
            "react_iteration_end",
        ),
        *("react_iteration_start", "llm_call_start", "llm_call_end", "react_iteration_end"),
        "react_end",
    ]
    assert [event.iteration for event in outputs.events] == [0] + [1] * 8 + [2] * 5
    assert {(e.func_name, e.trace_id, e.timestamp.tzinfo) for e in outputs.events} == {
        ("assistant", outputs.end.trace_id, UTC)
    }
    assert [output.origin.event_seq for output in outputs[:-1]] == list(range(1, 15))
    assert all(o.origin.is_root and o.event.extra["origin"] == o.origin.as_dict() for o in outputs[:-1])
    assert [is_event_yield(outputs[0]), is_response_yield(outputs[0]), is_response_yield(outputs[-1])] == [
        True,
        False,
        True,
    ]


async def test_the_fields_of_each_event(server):
    server.script(
        Say(calls=[("add", {"a": 1, "b": 2}), ("add", {"a": "x"})]), Say("It is 3.", reasoning="hmm")
    )
    outputs = await collect(make_agent(server.model(), add, temperature=0)("1+2?"))
    (start,) = outputs.of(ReactStartEvent)
    assert (start.user_task_prompt, start.available_tools) == ("1+2?", server.sent["tools"])
    assert start.initial_messages == [{"role": "user", "content": "1+2?"}]
    request = outputs.of(LLMCallStartEvent)[-1]
    assert (request.messages, request.llm_kwargs, request.stream) == (
        server.sent["messages"],
        {"temperature": 0},
        True,
    )

    chunks = [event for event in outputs.of(LLMChunkArriveEvent) if event.iteration == 2]
    assert [(c.chunk_index, c.reasoning_delta, c.delta, c.accumulated_content) for c in chunks] == [
        (0, "hmm", "", ""),
        (1, "", "It i", "It i"),
        (2, "", "s 3.", "It is 3."),
        (3, "", "", "It is 3."),
    ]
    first, last = outputs.of(LLMCallEndEvent)
    assert first.tool_calls[0].model_dump()["function"] == {"name": "add", "arguments": '{"a": 1, "b": 2}'}
    assert (last.content, last.response.choices[0].message.content, last.messages[-1]["content"]) == (
        "It is 3.",
    ) * 3

    good, bad = outputs.of(ToolCallsBatchEndEvent)[0].tool_results
    assert good | {"execution_time": 0} == {
        "tool_name": "add",
        "tool_call_id": "call_1",
        "result": 3,
        "execution_time": 0,
        "success": True,
        "error": None,
    }
    assert "b: Field required" in bad["error"]
    (failure,) = outputs.of(ToolCallErrorEvent)
    after = outputs.events[outputs.events.index(failure) + 1]
    assert (type(after), after.success, after.origin.tool_call_id) == (ToolCallEndEvent, False, "call_2")

    end = outputs.end
    assert (end.final_response, end.total_iterations, end.total_tool_calls, end.total_llm_calls) == (
        "It is 3.",
        2,
        2,
        2,
    )
    usage = end.total_token_usage
    assert (usage.total_tokens, usage.prompt_tokens_details.cached_tokens) == (30, 8)
    assert end.extra.keys() == {"origin"}


def everything_happens(server):
    async def noisy(text: str, event_emitter):
        await event_emitter.emit("note", {"n": [1]})
        raise ValueError("no")

    server.script(error(500), Say("Hm", [("noisy", {"text": "é"}), ("add", {"a": 1, "b": 2})]), "Done")
    return make_agent(server.model(), noisy, add)


async def test_every_event_survives_json_and_pickle(server):
    outputs = await collect(everything_happens(server)("go"))
    assert len(set(outputs.types)) == 15
    for event in outputs.events:
        data = json.loads(json.dumps(event.to_dict()))
        restored = ReActEvent.from_dict(data | {"from_a_later_version": 1})
        assert (type(restored), restored.origin, restored.timestamp) == (
            type(event),
            event.origin,
            event.timestamp,
        )
        if not isinstance(event, ToolCallErrorEvent):  # a foreign exception comes back as an AgentError
            assert json.loads(json.dumps(restored.to_dict())) == data
        assert "accumulated_content" not in data
        assert (
            pickle.loads(pickle.dumps(event)) == copy.deepcopy(event) == dataclasses.replace(event) == event
        )
    assert isinstance(
        ReActEvent.from_dict(outputs.of(agentfn.LLMCallErrorEvent)[0].to_dict()).error, agentfn.ServerError
    )


def wreck(value):
    """Empty every container that can be reached."""
    if isinstance(value, dict | list):
        for item in list(value.values() if isinstance(value, dict) else value):
            wreck(item)
        value.clear()
    for name in getattr(value, "__struct_fields__", ()) if not isinstance(value, agentfn.EventOrigin) else ():
        wreck(getattr(value, name))
        setattr(value, name, None)


async def test_changing_an_event_does_not_change_the_turn(server):
    await collect(everything_happens(server)("go"))
    expected = json.dumps(server.sent).replace("call_1", "call_3").replace("call_2", "call_4")
    async for event in events_only(everything_happens(server)("go")):
        for field in dataclasses.fields(event):
            wreck(getattr(event, field.name))
    assert json.dumps(server.sent) == expected


async def test_later_steps_do_not_change_an_event():
    def dumps(outputs):
        events = [(event.event_type, getattr(event, "accumulated_content", None)) for event in outputs.events]
        return events, [json.dumps(output.messages) for output in outputs]

    def turn():
        return make_agent(ScriptedModel(Call("add", a=1, b=2), "It is three."), add)("go")

    read_at_once = Outputs()
    async for output in turn():
        read_at_once.append(copy.deepcopy(output))
    assert dumps(await collect(turn())) == dumps(read_at_once)


async def test_custom_events_arrive_while_the_tool_runs(server):
    seen = {"async": asyncio.Event(), "sync": threading.Event()}

    async def waits(event_emitter):
        data = {"step": 1}
        await event_emitter.emit_batch([("async", data)])
        data["step"] = 2
        await seen["async"].wait()

    def blocks(event_emitter):
        event_emitter.emit_sync("sync")
        assert seen["sync"].wait(20)

    server.script(Say(calls=[("waits", {}), ("blocks", {})]), "ok")
    customs = {}
    async for event in filter_events(
        make_agent(server.model(), waits, blocks)("go"), {ReActEventType.CUSTOM_EVENT}
    ):
        seen[event.event_name].set()
        customs[event.event_name] = (event.tool_name, event.tool_call_id, event.data)
    assert customs == {"async": ("waits", "call_1", {"step": 1}), "sync": ("blocks", "call_2", None)}
    assert server.sent["tools"][0]["function"]["parameters"]["properties"] == {}


async def test_a_tool_cannot_outrun_the_consumer():
    sent = 0

    async def flood(event_emitter):
        nonlocal sent
        while sent < 2000:
            sent += 1
            await event_emitter.emit("n", sent)

    leads = []
    async for event in events_only(make_agent(ScriptedModel(Call("flood"), "ok"), flood)("go")):
        if isinstance(event, CustomEvent):
            leads.append(sent - event.data)
            for _ in range(3):
                await asyncio.sleep(0)
    assert len(leads) == 2000
    assert 1 < max(leads) < 600


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(
    st.dictionaries(st.text(), JSON, max_size=4), st.integers(1, 9), st.booleans(), st.sampled_from([None, 1])
)
@pytest.mark.slow
def test_argument_deltas_join_to_each_argument(arguments, size, escaped, indent):
    async def anything(**_):
        pass

    text = json.dumps(arguments, ensure_ascii=escaped, indent=indent)
    model = ScriptedModel(Call("anything", text), "ok", chunk_size=size)
    outputs = asyncio.run(collect(make_agent(model, anything)("go")))
    joined = dict.fromkeys(arguments, "")
    for event in outputs.of(ToolCallArgumentsDeltaEvent):
        assert outputs.types.index("tool_call_start") > outputs.events.index(event)
        joined[event.argname] += event.argcontent_delta
    assert {k: v if isinstance(arguments[k], str) else json.loads(v) for k, v in joined.items()} == arguments


async def test_nested_agents_join_the_stream():
    @llm_function(ScriptedModel("7"))
    async def count(text: str) -> int:
        """Count."""

    @llm_chat(ScriptedModel(Call("count", text="t"), "inner done"), toolkit=[count], stream=True)
    async def inner(task: str, history=None):
        """Do a task."""

    relayed, hidden = make_agent(ScriptedModel("relayed")), make_agent(ScriptedModel("hidden"))

    awaited = []

    async def relay(event_emitter):
        awaited.append(await hidden.run("x"))
        return await event_emitter.forward(relayed("x")) + awaited[0].response

    model = ScriptedModel([Call("inner", task="t"), Call("relay")], "outer done")
    outputs = await collect(make_agent(model, inner, relay, enable_event=True)("go"))

    assert outputs.results == ["inner done", "relayedhidden"]
    assert model.requests[0].tools[0]["function"]["parameters"]["properties"] == {"task": {"type": "string"}}
    assert "".join(str(o.response) for o in outputs if isinstance(o, ResponseYield)) == "outer done"
    origins = [event.origin for event in outputs.events]
    assert [origin.event_seq for origin in origins] == list(range(1, len(origins) + 1))
    assert len({origin.session_id for origin in origins}) == 1
    starts = {event.user_task_prompt: event.origin for event in outputs.of(ReactStartEvent)}
    assert len(outputs.of(ReactStartEvent)) == 4
    assert starts["t"].parent_agent_call_id == starts["x"].parent_agent_call_id == starts["go"].agent_call_id
    assert starts["text: t"].parent_agent_call_id == starts["t"].agent_call_id
    assert [origin.is_root for origin in starts.values()] == [True, False, False, False]
    assert all(output.messages[0]["content"] == "go" for output in outputs)
    shown = sum(e.usage.total_tokens for e in outputs.of(LLMCallEndEvent))
    assert outputs.end.total_token_usage.total_tokens == shown + awaited[0].usage.total_tokens


async def test_root_only_and_a_nested_failure():
    inner = make_agent(ScriptedModel(agentfn.QuotaError("no credit")))
    outer = make_agent(ScriptedModel(Call("assistant", message="x"), "sorry"), inner)
    events = [event async for event in events_only(outer("go"), root_only=True)]
    assert len({event.origin.agent_call_id for event in events}) == 1
    assert events[-1].final_messages[2]["content"] == "Error: QuotaError: no credit"


@pytest.mark.parametrize("events", [None, False])
async def test_observers(caplog, events):
    seen = []

    async def note(event):
        seen.append(event.event_type)

    def broken(event):
        raise RuntimeError("observer broke")

    plain = make_agent(ScriptedModel(lambda _: "hi"), enable_event=events)
    agent = with_event_observer(note)(with_event_observer(broken)(plain))
    assert "".join([text async for text, _ in agent("x")]) == (await agent.run("x")).response == "hi"
    await plain.run("x")
    assert seen.count("react_start") == seen.count("react_end") == 2
    assert "observer broke" in caplog.text


async def test_an_observer_on_a_wrapper():
    seen = []

    @with_event_observer(seen.append)
    async def wrapper(message):
        async for output in make_agent(ScriptedModel(Call("add", a=1, b=1), "2"), add)(message):
            yield output

    assert (await collect(wrapper("x"))).events == seen
    assert [event.arguments for event in seen if isinstance(event, ToolCallStartEvent)] == [{"a": 1, "b": 1}]


async def test_changing_the_end_event_does_not_change_the_result():
    agent = with_event_observer(lambda event: getattr(event, "final_messages", []).clear())(
        make_agent(ScriptedModel("hi"))
    )
    assert len((await agent.run("go")).messages) == 2


async def test_forward_gives_the_final_text_of_a_tuple_mode_agent():
    inner = make_agent(ScriptedModel(Reply("Wait. ", [Call("add", a=1, b=1)]), "2"), add, enable_event=False)
    assert await agentfn.ToolEventEmitter().forward(inner("go")) == "2"
