"""One suite for all three protocols. The official SDKs check both what we send and the test server."""

import functools
import itertools
import json

import anthropic
import openai
import pytest
from openai.types.chat import ChatCompletionChunk
from pydantic import BaseModel

import agentfn
from agentfn import (
    ImgPath,
    ImgUrl,
    LLMCallErrorEvent,
    LLMChunkArriveEvent,
    ToolCallArgumentsDeltaEvent,
    UserChatMessage,
)
from support.helpers import PNG, Outputs, add, collect, make_agent
from support.providers import protocols
from support.providers.protocols import CACHED, COMPLETION, PROMPT, REASONING, SIGNATURE
from support.providers.sdk_types import check_against_the_sdk
from support.providers.server import KEY, Raw, Say, body, data, error

APIS = ["chat", "responses", "anthropic"]
each_api = pytest.mark.parametrize("api", APIS)
both_ways = pytest.mark.parametrize("stream", [True, False])


def thinking_call():
    return Say(
        "Let me add.", [("add", {"a": 1, "b": 2}), ("add", {"a": 3, "b": 4})], reasoning=" I should add. "
    )


@each_api
@both_ways
async def test_a_tool_conversation_with_reasoning(server, api, stream):
    server.script(thinking_call(), "3 and 7", "bye")
    agent = make_agent(server.model(api), add, stream=stream)
    outputs = await collect(agent("go"))
    assert (outputs.results, outputs.text, outputs.history[1]["content"]) == (
        ["3", "7"],
        "3 and 7",
        "Let me add.",
    )
    usage = outputs.end.total_token_usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (
        2 * PROMPT,
        2 * COMPLETION,
        30,
    )
    assert usage.prompt_tokens_details.cached_tokens == 2 * CACHED
    assert usage.completion_tokens_details.reasoning_tokens == 2 * REASONING
    if stream:
        chunks = outputs.of(LLMChunkArriveEvent)
        assert "".join(event.delta for event in chunks) == "Let me add.3 and 7"
        assert "".join(event.reasoning_delta for event in chunks) == " I should add. "
        assert "".join(event.argcontent_delta for event in outputs.of(ToolCallArgumentsDeltaEvent)) == "1234"

    await agent.run("thanks", json.loads(json.dumps(outputs.history)))
    assert json.dumps(server.sent).count('" I should add. "') == 1
    assert server.requests[0].key == KEY
    if api != "chat":  # OpenAI's own chat API has no reasoning to send back
        check_against_the_sdk(server)


async def test_responses_reasoning_goes_back_with_the_item_after_it(server):
    server.script(Say(calls=[("add", {"a": 1, "b": 2})], reasoning="hm"), "3")
    await make_agent(server.model("responses"), add).run("go")
    assert (server.sent["store"], server.sent["include"]) == (False, ["reasoning.encrypted_content"])
    reasoning, call, _ = server.sent["input"][2:]
    assert (reasoning["id"], reasoning["encrypted_content"], call["id"]) == ("rs_1", SIGNATURE, "fc_call_1")


async def test_anthropic_thinking_and_cache_breakpoints(server):
    server.script(thinking_call(), "done")
    thinking = {"type": "enabled", "budget_tokens": 10_000}
    await make_agent(server.model("anthropic"), add, thinking=thinking, stop="END").run("go")
    asked, answered, results = server.sent["messages"]
    assert answered["content"][0] == {
        "type": "thinking",
        "thinking": " I should add. ",
        "signature": SIGNATURE,
    }
    marked = [server.sent["tools"], server.sent["system"], asked["content"], results["content"]]
    assert [blocks[-1]["cache_control"] for blocks in marked] == [{"type": "ephemeral"}] * 4
    assert server.sent["max_tokens"] > 10_000
    assert (server.requests[0].path, server.requests[0].headers["anthropic-version"]) == (
        "/v1/messages",
        "2023-06-01",
    )
    check_against_the_sdk(server)


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(APIS, 2)))
async def test_a_history_continues_on_another_protocol(server, first, second):
    server.script(thinking_call(), Say("3 and 7", reasoning="easy"), "yes")
    history = (await make_agent(server.model(first), add).run("go")).messages
    server.requests.clear()
    assert (
        await make_agent(server.model(second), add).run("sure?", json.loads(json.dumps(history)))
    ).response == "yes"
    assert "3 and 7" in json.dumps(server.sent)
    assert "I should add" not in json.dumps(server.sent)
    check_against_the_sdk(server)


@each_api
async def test_images_and_request_fields(server, api, tmp_path):
    (tmp_path / "a.png").write_bytes(PNG)
    photo = agentfn.Tool("photo", "", lambda: ImgPath(tmp_path / "a.png"))
    server.script(Say(calls=[("photo", {})]), Say(calls=[("photo", {})]), "a dot")
    named = {"type": "function", "function": {"name": "photo"}}
    options = {
        "max_tokens": 50,
        "reasoning_effort": "low",
        "tool_choice": named,
        "parallel_tool_calls": False,
    }
    agent = make_agent(server.model(api), photo, max_tool_calls=1, **options)
    await agent.run(UserChatMessage.multimodal("See", ImgUrl("https://example.com/a.jpg")))
    sent = json.dumps(server.sent)
    assert (sent.count("iVBOR"), sent.count("https://example.com/a.jpg"), '"none"' in sent) == (1, 1, True)
    assert "photo" in json.dumps(server.requests[0].json["tool_choice"])
    check_against_the_sdk(server)


class Answer(BaseModel):
    total: int


@each_api
@both_ways
async def test_typed_output(server, api, stream):
    @agentfn.llm_function(server.model(api), stream=stream)
    async def solve(question: str) -> Answer:
        """Solve."""

    server.script('{"total": 3}')
    assert await solve("1+2") == Answer(total=3)
    assert '"json_schema"' in json.dumps(server.sent)
    check_against_the_sdk(server)


@each_api
async def test_a_stream_cut_after_any_event_gives_the_text_once(server, api):
    for sent in range(12):
        server.script(Say("Hello there, you", stop_after=sent), "Hello there, you")
        outputs = await collect(make_agent(server.model(api))("go"))
        assert outputs.history[1:] == [{"role": "assistant", "content": "Hello there, you"}]
        assert [event.will_retry for event in outputs.of(LLMCallErrorEvent)] == [True] * (not server.replies)


@each_api
@both_ways
@pytest.mark.parametrize("overridden", [False, True])
async def test_a_call_cut_by_the_token_limit_is_not_run(server, api, stream, overridden):
    model = server.model(api)
    if overridden:
        model.chat = functools.partial(model.chat)
    server.script(Say(calls=[("add", '{"a": 1, "b": 2')], truncated=True), "sorry")
    assert "cut off" in (await collect(make_agent(model, add, stream=stream)("go"))).results[0]


@each_api
@both_ways
async def test_errors(server, api, stream):
    server.script(error(529), Say(reasoning="hm", truncated=True), error(400, "prompt is too long: 9 > 8"))
    agent = make_agent(server.model(api), stream=stream)
    with pytest.raises(agentfn.TruncatedError):
        await agent.run("go")
    with pytest.raises(agentfn.ContextOverflowError):
        await agent.run("go")


@pytest.mark.parametrize(
    ("api", "reply", "kind"),
    [
        (
            "anthropic",
            Raw([data({"type": "error", "error": {"type": "overloaded_error", "message": "m"}})]),
            "ServerError",
        ),
        ("anthropic", body({"content": [], "stop_reason": "refusal"}), "RefusalError"),
        (
            "responses",
            Raw([data({"type": "error", "code": "rate_limit_exceeded", "message": "m"})]),
            "RateLimitError",
        ),
        (
            "responses",
            Raw([data({"type": "response.failed", "response": {"error": {"code": "server_error"}}})]),
            "ServerError",
        ),
        (
            "responses",
            body({"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "no"}]}]}),
            "RefusalError",
        ),
    ],
)
async def test_each_protocol_s_own_failures(server, api, reply, kind):
    server.script(reply)
    with pytest.raises(getattr(agentfn, kind)):
        await make_agent(server.model(api, max_retries=1)).run("go")


@each_api
async def test_no_field_of_a_reply_can_crash_the_reader(server, api):
    """Each value in each event is replaced in turn by values of other types."""

    def mutants(value):
        yield from (None, 7, "x", [None], {"a": []})
        items = (
            value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        )
        for key, item in items:
            for mutant in mutants(item):
                yield (
                    {**value, key: mutant}
                    if isinstance(value, dict)
                    else [*value[:key], mutant, *value[key + 1 :]]
                )

    _, events = protocols.RENDERERS[api](Say("hi", reasoning="hm", piece=99), [("a", "add", '{"a":1,"b":2}')])
    agent, answered = make_agent(server.model(api, max_retries=1), add, max_tool_calls=0), 0
    variants = [
        [*events[:n], mutant, *events[n + 1 :]] for n, event in enumerate(events) for mutant in mutants(event)
    ]
    for variant in variants[::3]:
        server.script(Raw([b"".join(map(data, variant))]), "end")
        try:
            await collect(agent("go"), Outputs())
            answered += 1
        except agentfn.ModelError:
            pass
    server.rejections[:] = [
        r for r in server.rejections if "reasoning" not in r[:80] and "signature" not in r[:80]
    ]
    assert answered > 0.9 * len(variants) / 3


async def test_the_sdks_read_the_test_server(server):
    server.script(lambda _: thinking_call())
    question = [{"role": "user", "content": "go"}]
    blocks = [{"role": "user", "content": [{"type": "text", "text": "go"}]}]
    async with openai.AsyncOpenAI(
        api_key=KEY, base_url=server.url, _strict_response_validation=True
    ) as client:
        async with client.chat.completions.stream(model="m", messages=question) as stream:
            chunks = [event.chunk async for event in stream if event.type == "chunk"]
            message = (await stream.get_final_completion()).choices[0].message
        assert all(isinstance(chunk, ChatCompletionChunk) for chunk in chunks)
        assert (message.content, message.tool_calls[1].function.arguments) == (
            "Let me add.",
            '{"a": 3, "b": 4}',
        )
        async with client.responses.stream(model="m", input=question) as stream:
            response = await stream.get_final_response()
        assert (response.output_text, response.output[3].arguments) == ("Let me add.", '{"a": 3, "b": 4}')
    async with (
        anthropic.AsyncAnthropic(api_key=KEY, base_url=server.url.removesuffix("/v1")) as client,
        client.messages.stream(model="m", max_tokens=9, messages=blocks) as stream,
    ):
        thinking, text, _, call = (await stream.get_final_message()).content
    assert (thinking.signature, text.text, call.input) == (SIGNATURE, "Let me add.", {"a": 3, "b": 4})


@both_ways
async def test_a_user_s_model_may_return_the_sdk_s_objects(server, stream):
    class OverTheSDK(agentfn.LLM_Interface):
        model_name = "m"

        async def chat(self, *, messages, tools=None, **kwargs):
            return await client.chat.completions.create(model="m", messages=messages, tools=tools, **kwargs)

        async def chat_stream(self, **request):
            async with await self.chat(**request, stream=True) as chunks:
                async for chunk in chunks:
                    yield chunk

    server.script(thinking_call(), "done", error(429))
    async with openai.AsyncOpenAI(api_key=KEY, base_url=server.url, max_retries=0) as client:
        agent = make_agent(OverTheSDK(), add, stream=stream)
        outputs = await collect(agent("go"))
        assert (outputs.results, outputs.text, outputs.end.total_token_usage.total_tokens) == (
            ["3", "7"],
            "done",
            30,
        )
        with pytest.raises(agentfn.RateLimitError):
            await agent.run("go")


async def test_an_overridden_chat_is_called(server):
    class Shouting(agentfn.OpenAICompatible):
        async def chat(self, **request):
            reply = await super().chat(**request)
            reply.choices[0].message.content = str(reply).upper()
            return reply

    server.script("hi")
    assert (await make_agent(Shouting(KEY, "m", server.url), stream=False).run("go")).response == "HI"


async def test_responses_arguments_that_come_only_with_the_finished_item(server):
    item = {"type": "function_call", "call_id": "a", "name": "add", "arguments": '{"a":1,"b":2}'}
    events = [{"type": f"response.output_item.{stage}", "item": item} for stage in ("added", "done")]
    server.script(Raw([*map(data, events), data("[DONE]")]), "3")
    assert (await collect(make_agent(server.model("responses"), add)("go"))).results == ["3"]


@pytest.mark.parametrize(
    ("message", "requests"), [("Formats include png", 1), ("Unknown parameter: 'include'", 2)]
)
async def test_include_is_dropped_only_when_it_is_blamed(server, message, requests):
    server.script(lambda _: error(400, message))
    with pytest.raises(agentfn.BadRequestError):
        await make_agent(server.model("responses")).run("go")
    assert len(server.requests) == requests
