"""What real servers send, and the right result of each."""

import asyncio
import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentfn
from agentfn import LLMChunkArriveEvent, ToolCallArgumentsDeltaEvent, ToolCallStartEvent
from agentfn.models.reply.sse import ErrorData, SSEParser
from support.helpers import add, collect, make_agent
from support.providers.server import CUT, HANG, Raw, Say, body, call, data, delta, error, sse


def tc(arguments=None, name=None, **fields):
    function = {
        key: value for key, value in {"name": name, "arguments": arguments}.items() if value is not None
    }
    return {**fields, "function": function}


async def run_calls(server, fragments, finish="tool_calls"):
    """What the tools were called with, and the outputs."""
    ran = []

    async def f(**arguments):
        ran.append(("f", arguments))

    async def look(**arguments):
        ran.append(("look", arguments))

    events = [delta(tool_calls=item if isinstance(item, list) else [item]) for item in fragments]
    server.script(sse(*events, finish=finish), "done")
    outputs = await collect(make_agent(server.model(), f, look)("go"))
    assert outputs.text == "done"
    return ran, outputs


X1, X2 = '{"x":1}', '{"x":2}'
ONE, TWO = [("f", {"x": 1})], [("f", {"x": 1}), ("f", {"x": 2})]
CALLS = {
    "no index": ([tc(X1, "f", id="a"), tc(X2, "f", id="b")], TWO),
    "one index": ([tc(X1, "f", id="a", index=0), tc(X2, "f", id="b", index=0)], TWO),
    "two entries in a chunk": ([[tc('{"x"', "f", id="a", index=0), tc(":1}", index=0)]], ONE),
    "later ids vary": (
        [
            tc("", "f", id="a", index=0),
            tc('{"', id="", index=0),
            tc('x"', id="a", index=0),
            tc(":1}", id="z", index=0),
        ],
        ONE,
    ),
    "empty ids": ([tc(X1, "f", id="", index=0), tc(X2, "f", id="", index=1)], TWO),
    "empty ids and no index": (
        [tc(X1, "f", id=""), tc(X2, "f", id=""), tc(X1, "look", id="")],
        [*TWO, ("look", {"x": 1})],
    ),
    "the same id twice": ([tc(X1, "f", id="a", index=0), tc(X2, "f", id="a", index=1)], TWO),
    "repeated name": (
        [tc('{"x":', "look", id="a", index=0), tc("{}", "look", index=0), tc("}", "", index=0)],
        [("look", {"x": {}})],
    ),
    "repeated name, no id": (
        [tc('{"x":', "look", index=0), tc("{}", "look", index=0), tc("}", "look", index=0)],
        [("look", {"x": {}})],
    ),
    "name in pieces": (
        [tc(None, "lo", id="a", index=0), tc(None, "ok", index=0), tc(X1, index=0)],
        [("look", {"x": 1})],
    ),
    "name and id late": ([tc("", index=0), tc(X1, "f", id="a", index=0)], ONE),
    "the index is a key": (
        [
            tc('{"x":', "f", id="a", index=10**9),
            tc('{"x":', "f", id="b", index=-1),
            tc("1}", index=10**9),
            tc("2}", index=-1),
        ],
        TWO,
    ),
    "interleaved by id": (
        [tc('{"x":', "f", id="a"), tc('{"x":', "f", id="b"), tc("1}", id="a"), tc("2}", id="b")],
        TWO,
    ),
    "a fragment that parses": (
        [tc('{"s":"a ', "f", id="a", index=0), tc("{}", index=0), tc(' b"}', index=0)],
        [("f", {"s": "a {} b"})],
    ),
    "an object": ([tc({"x": 1}, "f", id="a", index=0)], ONE),
    "encoded twice": ([tc(json.dumps(X1), "f", id="a", index=0)], ONE),
    "empty arguments": ([tc("", "f", id="a", index=0)], [("f", {})]),
    "null arguments": (
        [{"id": "a", "index": 0, "type": None, "function": {"name": "f", "arguments": None}}],
        [("f", {})],
    ),
    "sent twice": ([tc(X1, "f", id="a", index=0), tc('{"x": 1}', index=0)], ONE),
    "a raw line end": ([tc('{"s":"a\nb"}', "f", id="a", index=0)], [("f", {"s": "a\nb"})]),
    "odd types": ([{"id": 7, "index": "0", "function": None}, tc(X1, "f", index=0)], ONE),
}


@pytest.mark.parametrize("finish", ["tool_calls", "stop"])
@pytest.mark.parametrize(("fragments", "expected"), CALLS.values(), ids=CALLS)
async def test_streamed_tool_calls(server, fragments, expected, finish):
    ran, outputs = await run_calls(server, fragments, finish)
    assert ran == expected
    calls = outputs.history[1]["tool_calls"]
    assert [json.loads(call["function"]["arguments"]) for call in calls] == [
        arguments for _, arguments in expected
    ]
    assert calls[0]["id"] == "a" or "'id': 'a'" not in str(fragments)
    with_arguments = {event.tool_call_id for event in outputs.of(ToolCallStartEvent) if event.arguments}
    assert {event.tool_call_id for event in outputs.of(ToolCallArgumentsDeltaEvent)} == with_arguments


@pytest.mark.parametrize(
    ("arguments", "finish", "told"),
    [
        ('{"path":"a","text":"unfini', "length", "cut off"),
        ('{"path":"a","text":"unfini', "tool_calls", "cut off"),
        ('{"path":"a",', "stop", "cut off"),
        ('{"path":tr', "stop", "cut off"),
        ('{"path":"\\u00', "stop", "cut off"),
        ("", "length", "cut off"),
        (X1 + X2, "tool_calls", "several different objects"),
    ],
)
async def test_calls_that_must_not_run(server, arguments, finish, told):
    ran, outputs = await run_calls(
        server, [tc(X1, "f", id="a", index=0), tc(arguments, "f", id="b", index=1)], finish
    )
    assert ran == ONE
    assert told in outputs.results[1]


HI = delta(content="hi")
TEXT = {
    "empty chunks": sse(
        {"choices": []}, {"choices": [{"index": 0}]}, delta("", content="h"), delta(content="i"), {}
    ),
    "nulls": sse(
        {
            "id": None,
            "model": None,
            "created": "x",
            "error": None,
            "choices": [{"delta": {"content": "hi", "tool_calls": None, "role": 3}}],
        },
        {"choices": None},
    ),
    "a new finish reason": sse(HI, finish="eos_token"),
    "no [DONE]": sse(HI, delta("stop"), finish=None),
    "no finish reason": sse(HI, "[DONE]", finish=None),
    "cut after the finish": sse(HI, delta("stop"), CUT, finish=None),
    "open after [DONE]": sse(HI, "[DONE]", HANG, finish=None),
    "no last blank line": Raw([data(HI), b"data: [DONE]"]),
    "keep-alives": sse(b": PROCESSING\n\n", b"event: ping\ndata: ping\n\n", b"data:\n\nretry: 5\n\n", HI),
    "byte-order mark": sse(b"\xef\xbb\xbf", HI),
    "data on two lines": sse(b'data: {"choices":\ndata: [{"delta":{"content":"hi"}}]}\n\n'),
    "a plain reply": Raw(
        [b"\n\n", 0.01, b" \n", json.dumps({"choices": [{"message": {"content": "hi"}}]}).encode()]
    ),
    "parts": sse(
        delta(
            content=[
                {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]},
                {"type": "text", "text": "hi"},
            ]
        )
    ),
}


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("name", TEXT)
async def test_odd_framing_never_ends_a_good_answer(server, name, stream):
    server.script(TEXT[name])
    outputs = await collect(make_agent(server.model(), stream=stream)("go"))
    assert (outputs.text, outputs.end.total_token_usage) == ("hi", None)
    assert all(event.chunk.choices[0].delta is not None for event in outputs.of(LLMChunkArriveEvent))
    if name == "parts":
        assert outputs.history[-1]["reasoning"] == "hm"
        await make_agent(server.script("ok").model()).run("next", outputs.history)
        assert server.sent["messages"][2] == {"role": "assistant", "content": "hi"}


def usage(total):
    return {"prompt_tokens": 1, "completion_tokens": total - 1}


@pytest.mark.parametrize(
    "events",
    [
        [HI, delta("stop"), {"choices": [], "usage": usage(9)}],
        [HI | {"usage": usage(3)}, delta(content="") | {"usage": usage(9)}, delta("stop") | {"usage": {}}],
        [HI, {"choices": [{"delta": {}, "finish_reason": "stop", "usage": usage(9)}]}],
        [HI, delta("stop") | {"x_groq": {"usage": usage(9)}}],
        [HI, delta("stop"), {"usage": usage(9) | {"total_tokens": None, "prompt_tokens_details": None}}],
    ],
)
async def test_the_last_usage_counts_once(server, events):
    server.script(sse(*events, "[DONE]", finish=None))
    assert (await collect(make_agent(server.model())("go"))).end.total_token_usage.total_tokens == 9


@pytest.mark.parametrize("line_end", ["\n", "\r", "\r\n"])
async def test_a_stream_split_at_every_byte(server, line_end):
    text = "é\u2028天\u0085😀"
    events = [
        delta(content=text),
        delta(tool_calls=[tc(json.dumps({"s": text}), "f", id="a")]),
        delta("stop"),
    ]
    whole = "".join(
        f"data:{json.dumps(event, ensure_ascii=False)}{line_end * 2}" for event in events
    ).encode()
    model = server.model()
    for cut in range(1, len(whole)):
        server.script(Raw([whole[:cut], 0.001, whole[cut:]]))
        message = (await model.chat(messages=[{"role": "user", "content": "go"}])).choices[0].message
        assert (message.content, json.loads(message.tool_calls[0].function.arguments)) == (text, {"s": text})


@given(
    st.lists(st.lists(st.text("ab é\u2028:"), min_size=1, max_size=3)),
    st.sampled_from(["\n", "\r", "\r\n"]),
    st.data(),
)
def test_framing_does_not_depend_on_the_reads(events, line_end, draws):
    whole = "".join(
        "".join(f"data:{line}{line_end}" for line in lines) + f": note{line_end * 2}" for lines in events
    ).encode()
    cuts = sorted(
        draws.draw(st.sets(st.integers(0, len(whole))) | st.just(set(range(len(whole))))) | {0, len(whole)}
    )
    parser = SSEParser()
    found = [event for start, end in itertools.pairwise(cuts) for event in parser.feed(whole[start:end])]
    assert found + parser.finish() == ["\n".join(lines).encode() for lines in events]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["", "event: delta\n", "event:error\n", "event: error\n", "id: 1\n"]),
            st.text("a :"),
        )
    ),
    st.data(),
)
def test_named_events_do_not_depend_on_the_reads(events, draws):
    whole = "".join(f"{head}data:{text}\n\n" for head, text in events).encode()
    cuts = sorted(draws.draw(st.sets(st.integers(0, len(whole)))) | {0, len(whole)})
    parser = SSEParser()
    found = [event for start, end in itertools.pairwise(cuts) for event in parser.feed(whole[start:end])]
    assert [(isinstance(data, ErrorData), data) for data in found] == [
        ("error" in head, text.encode()) for head, text in events
    ]


async def test_pieces_of_an_argument_that_arrive_together_make_one_event_in_their_place(server):
    def piece(text, **more):
        return delta(tool_calls=[{"index": 0, "function": {"arguments": text, **more}}])

    events = sse(
        piece('{"a": 1', name="add"), piece("2"), piece("3,"), delta(content="So."), piece('"b": 4}')
    )
    server.script(Raw([b"".join(events.pieces)]), "ok")
    outputs = await collect(make_agent(server.model(), add)("go"))
    pieces = (getattr(e, "argcontent_delta", None) or getattr(e, "delta", None) for e in outputs.events)
    assert ([*filter(None, pieces)], outputs.results) == (["123", "So.", "4", "ok"], ["127"])


async def test_a_surrogate_pair_split_between_chunks(server):
    server.script(sse(delta(content="a\ud83d"), delta(content="\ude00"), delta(content="\udc00b")))
    outputs = await collect(make_agent(server.model())("go"))
    assert outputs.text == "".join(event.delta for event in outputs.of(LLMChunkArriveEvent)) == "a😀\ufffdb"


HTML = b"<html><style>p{}</style><h1>Bad   gateway</h1></html>"
ERRORS = {
    "200 with a number": (body({"error": {"code": 429, "message": "slow"}}), "RateLimitError", "slow"),
    "200 with text": (
        sse({"error": {"code": "invalid_api_key", "message": "who"}}),
        "AuthenticationError",
        "who",
    ),
    "200 with null": (sse(HI, {"error": {"code": None, "message": "oops"}}), "ServerError", "oops"),
    "a string": (sse({"error": "oops"}), "ServerError", "oops"),
    "beside a choice": (sse(HI | {"error": {"code": "502", "message": "oops"}}), "ServerError", "oops"),
    "event: error": (
        sse(b'event: error\ndata: {"message":"oops","type":"invalid_request_error"}\n\n'),
        "BadRequestError",
        "oops",
    ),
    "in a choice": (
        sse(HI, {"choices": [{"delta": {}, "error": {"message": "oops"}}]}),
        "ServerError",
        "oops",
    ),
    "finish reason": (sse(HI, finish="error"), "ServerError", "ended the reply with an error"),
    "a list": (body([{"error": {"message": "nope"}}], 400), "BadRequestError", "HTTP 400: nope"),
    "a message object": (
        body({"object": "error", "message": {"detail": [{"msg": "nope"}]}}, 422),
        "BadRequestError",
        "HTTP 422: nope",
    ),
    "details": (
        body({"detail": [{"loc": ["body", "n"], "msg": "nope"}]}, 422),
        "BadRequestError",
        'nope (["body","n"])',
    ),
    "HTML": (Raw([HTML], 502), "ServerError", "HTTP 502: Bad gateway"),
    "HTML with 200": (Raw([HTML]), "ServerError", "Bad gateway"),
    "no body": (Raw([], 404), "BadRequestError", "HTTP 404"),
    "quota by code": (error(429, "pay", "insufficient_quota"), "QuotaError", "pay"),
    "quota by type": (
        body({"error": {"type": "insufficient_quota", "message": "pay"}}, 429),
        "QuotaError",
        "pay",
    ),
    "402": (error(402, "pay"), "QuotaError", "pay"),
    "overflow": (error(400, "long", "context_length_exceeded"), "ContextOverflowError", "long"),
    "llama.cpp's overflow": (
        body({"error": {"code": 400, "type": "exceed_context_size_error", "message": "long"}}, 400),
        "ContextOverflowError",
        "long",
    ),
    "refusal": (body({"choices": [{"message": {"content": None, "refusal": "no"}}]}), "RefusalError", "no"),
    "filter": (sse(HI, finish="content_filter"), "RefusalError", "content filter"),
    "empty at the limit": (
        sse(delta(reasoning_content="hm"), finish="length"),
        "TruncatedError",
        "max_tokens",
    ),
    "no end": (sse(HI, finish=None), "ModelConnectionError", "ended before"),
    "cut": (sse(HI, CUT, finish=None), "ModelConnectionError", "broke off"),
    "half an event": (Raw([data(HI), b'data: {"choi']), "ModelConnectionError", "broken JSON"),
}


@pytest.mark.parametrize(("reply", "kind", "words"), ERRORS.values(), ids=ERRORS)
async def test_errors_are_classed_and_readable(server, reply, kind, words):
    server.script(lambda _: reply)
    with pytest.raises(agentfn.ModelError) as raised:
        await make_agent(server.model(max_retries=3)).run("go")
    assert (type(raised.value).__name__, words in str(raised.value)) == (kind, True), raised.value
    assert len(server.requests) == (
        3 if kind in ("RateLimitError", "ServerError", "ModelConnectionError") else 1
    )
    assert raised.value.messages == [{"role": "user", "content": "go"}]


async def converse(server, first, **settings):
    """The assistant's message as it is sent back to the same model, and as it is sent to another."""
    server.script(first, "done", "again")
    history = (
        await make_agent(server.model(**settings), agentfn.Tool("f", "", lambda: 1)).run("go")
    ).messages
    same = server.sent["messages"][2]
    other = agentfn.OpenAICompatible("key", "other-model", server.url)
    await make_agent(other).run("next", json.loads(json.dumps(history)))
    return same, server.sent["messages"][2]


F = delta(tool_calls=[tc("{}", "f", id="a", index=0)])


@pytest.mark.parametrize("pieces", [["", ""], ["So ", "then"]])
async def test_reasoning_content_goes_back_only_to_its_source(server, pieces):
    same, other = await converse(server, sse(*(delta(reasoning_content=piece) for piece in pieces), F))
    assert same["reasoning_content"] == "".join(pieces)
    assert other.keys() == {"role", "content", "tool_calls"}


async def test_reasoning_details_are_merged_per_block(server):
    text = {"type": "reasoning.text", "index": 0}
    sealed = [{"type": "reasoning.encrypted", "index": 0, "data": blob} for blob in ("A", "B")]
    fragments = [
        text | {"text": " a"},
        text | {"text": "b\n", "signature": None},
        text | {"signature": "s"},
        text | {"text": "c"},
        *sealed,
    ]
    same, other = await converse(server, sse(*(delta(reasoning_details=[item]) for item in fragments), F))
    assert same["reasoning_details"] == [
        text | {"text": " ab\n", "signature": "s"},
        text | {"text": "c"},
        *sealed,
    ]
    assert "reasoning_details" not in other


async def test_a_thought_signature_goes_back_on_its_call(server):
    signed = {"google": {"thought_signature": "sig"}}
    same, other = await converse(server, sse(delta(tool_calls=[tc("{}", "f", id="a", extra_content=signed)])))
    assert (same["tool_calls"][0]["extra_content"], "extra_content" in other["tool_calls"][0]) == (
        signed,
        False,
    )


async def test_what_providers_need_of_a_history_from_elsewhere(server):
    server.script(call("f"), "done")
    history = (await make_agent(server.model(), agentfn.Tool("f", "", lambda: 1)).run("go")).messages[:-1]
    sent = {}
    for provider in ("mistral", "deepseek", "gemini"):
        server.script("ok")
        assert (await make_agent(server.model(provider=provider)).run("next", history)).messages[
            :3
        ] == history
        sent[provider] = server.sent["messages"][2:]
    asked, result, bridge, user = sent["mistral"]
    assert (len(result["tool_call_id"]), result["tool_call_id"].isalnum(), bridge["role"], user["role"]) == (
        9,
        True,
        "assistant",
        "user",
    )
    assert asked["tool_calls"][0]["id"] == result["tool_call_id"]
    assert sent["deepseek"][0]["reasoning_content"] == ""
    assert sent["gemini"][0]["tool_calls"][0]["extra_content"]["google"]["thought_signature"]


async def test_stream_options_are_dropped_for_a_server_that_rejects_them(server):
    server.script(
        lambda r: (
            error(400, "Unknown field: stream_options")
            if "stream_options" in r.json
            else Say("ok", pause=0.01)
        )
    )
    agent = make_agent(server.model(max_retries=1))
    assert [result.response for result in await asyncio.gather(agent.run("a"), agent.run("b"))] == [
        "ok",
        "ok",
    ]
    server.requests.clear()
    await agent.run("c")
    assert len(server.requests) == 1
