"""Endings, errors and counts that mean something particular at one provider."""

import pytest

from agentfn import (
    AuthenticationError,
    BadRequestError,
    ContextOverflowError,
    CustomEvent,
    Fallback,
    ModelError,
    QuotaError,
    ServerError,
    llm_function,
)
from support.helpers import add, collect, make_agent
from support.providers.host_rules import output_schema
from support.providers.server import Say, body, call, delta, error, sse

both_ways = pytest.mark.parametrize("stream", [True, False])


@both_ways
async def test_a_call_that_failed_its_schema_is_not_run(server, stream):
    server.script(Say(calls=[("add", {"a": 1, "b": 2})], stop_reason="schema_enforcement_failed"), "ok")
    outputs = await collect(make_agent(server.model("anthropic"), add, stream=stream)("go"))
    assert (outputs.text, "tool_call_start" in outputs.types) == ("ok", False)


@pytest.mark.parametrize("status", ["queued", "in_progress", "cancelled"])
async def test_an_unfinished_response_is_no_answer(server, status):
    server.script(body({"status": status, "output": []}))
    with pytest.raises(ModelError, match=status):
        await make_agent(server.model("responses"), stream=False).run("go")


async def test_groq_s_model_gets_another_try_at_a_call(server, hosts):
    botched = error(400, "Failed to call a function.", "tool_use_failed")
    server.script(botched, call("add", a=1, b=2), "3")
    agent = make_agent(hosts.name("groq"), add)
    assert (await collect(agent("go"))).results == ["3"]
    assert "Failed to call a function." in server.requests[1].json["messages"][-1]["content"]

    server.script(botched, botched, botched)
    with pytest.raises(BadRequestError, match="Failed to call"):
        await agent.run("go")


@pytest.mark.parametrize(
    "words",
    [
        "json mode cannot be combined with tool/function calling",
        "Function calling with a response mime type: 'application/json' is unsupported",
    ],
)
async def test_a_gateway_that_takes_no_schema_beside_tools(server, words):
    @llm_function(server.model(), toolkit=[add])
    async def total(text: str) -> int:
        """Add."""

    def reply(request):
        if not output_schema(request):
            return "It is three."
        return error(400, words) if "tools" in request.json else '{"value": 3}'

    server.script(reply)
    assert await total("1+2") == 3


async def test_dashscope_s_throttle_is_retried(server, hosts):
    server.script(error(429, "Allocated quota exceeded.", "insufficient_quota", retry_after_ms="1"), "ok")
    assert (await make_agent(hosts.model("dashscope")).run("go")).response == "ok"


@pytest.mark.parametrize(
    ("provider", "failure", "kind"),
    [
        ("dashscope", error(429, "Free allocated quota exceeded.", "insufficient_quota"), QuotaError),
        ("openai", error(429, "You exceeded your quota.", "insufficient_quota"), QuotaError),
        ("moonshot", error(429, "Suspended.", "exceeded_current_quota_error"), QuotaError),
        ("zai", error(429, "Insufficient balance.", "1113"), QuotaError),
        ("zai", error(400, "Too long.", "1261"), ContextOverflowError),
        ("xai", error(400, "Incorrect API key provided."), AuthenticationError),
        ("ollama", error(400, "the input is longer than the context length"), ContextOverflowError),
    ],
)
async def test_an_error_has_its_provider_s_meaning(server, hosts, provider, failure, kind):
    server.script(failure)
    with pytest.raises(kind):
        await make_agent(hosts.model(provider)).run("go")


async def test_the_provider_s_word_on_retrying_is_obeyed(server):
    agent = make_agent(server.model(keys=["a", "b"]))
    server.script(error(400, x_should_retry="true"), error(500, x_should_retry="false"))
    with pytest.raises(ServerError):
        await agent.run("go")
    assert len(server.requests) == 2


async def test_anthropic_is_told_which_tools_failed(server):
    def fail():
        raise OSError("no disk")

    def read_log():
        return "Error: this is only the log's first line"

    server.script(Say(calls=[("fail", {}), ("read_log", {}), ("add", {"a": 1, "b": 2})]), "ok")
    await make_agent(server.model("anthropic"), fail, read_log, add).run("go")
    assert [block.get("is_error") for block in server.sent["messages"][-1]["content"]] == [True, None, None]


@pytest.mark.parametrize("wrap", [str, Fallback])
async def test_ollama_s_window_is_learnt_and_compaction_goes_by_it(server, hosts, wrap):
    server.pages["/api/ps"] = {"models": [{"name": "qwen3.8:latest", "context_length": 2000}]}
    server.script(lambda _: "ok")
    agent, history, events = make_agent(wrap(hosts.name("ollama")), auto_compact=True), [], []
    for _ in range(8):
        outputs = await collect(agent("word " * 300, history))
        history, events = outputs.history, events + outputs.of(CustomEvent)
    assert events[0].data == {"reason": "threshold"}


async def test_no_answer_counts_for_which_ollama_drops_messages(server, hosts):
    server.pages["/api/ps"] = {"models": [{"name": "qwen3.8", "context_length": 2000}]}
    server.script("An answer to half of it.")
    agent = make_agent(hosts.name("ollama"))
    for _ in range(2):  # the first call learns the window, and the second is not sent
        with pytest.raises(ContextOverflowError, match=r"qwen3\.8, 2000 tokens.*OLLAMA_CONTEXT_LENGTH"):
            await agent.run("word " * 5000)


async def test_a_window_that_ollama_does_not_tell_is_no_reason_to_fail(server, hosts):
    server.script("ok")
    with pytest.warns(UserWarning, match="by default 4096 tokens.*OLLAMA_CONTEXT_LENGTH"):
        assert (await make_agent(hosts.name("ollama")).run("word " * 5000)).response == "ok"


async def usage_of(server, reply, api="chat", calls=1):
    server.script(*[reply] * calls)
    outputs = await collect(make_agent(server.model(api), add, max_tool_calls=0)("go"))
    return outputs.end.total_token_usage


async def test_mistral_s_cached_tokens_and_openrouter_s_cost(server):
    counts = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
    usage = await usage_of(server, sse(delta(content="ok") | {"usage": counts | {"num_cached_tokens": 7}}))
    assert (usage.prompt_tokens_details.cached_tokens, usage.cost) == (7, None)

    calling = delta(tool_calls=[{"index": 0, "id": "a", "function": {"name": "add", "arguments": "{}"}}])
    paid = {"choices": [], "usage": counts | {"prompt_tokens_details": {"cached_tokens": 0}, "cost": 0.25}}
    assert (await usage_of(server, sse(calling, paid), calls=2)).cost == 0.5


@pytest.mark.parametrize(
    ("final", "expected"),
    [
        ({"input_tokens": 0, "cache_read_input_tokens": 90, "output_tokens": 2}, (90, 2)),
        ({"input_tokens": 0, "output_tokens": 2}, (50, 2)),
        (
            {"output_tokens": 2, "iterations": [{"input_tokens": n, "output_tokens": 3} for n in (900, 50)]},
            (950, 6),
        ),
    ],
)
async def test_anthropic_s_final_counts(server, final, expected):
    reply = sse(
        {"type": "message_start", "message": {"usage": {"input_tokens": 50, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "ok"}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": final},
        {"type": "message_stop"},
        finish=None,
    )
    usage = await usage_of(server, reply, "anthropic")
    assert (usage.prompt_tokens, usage.completion_tokens) == expected


@pytest.mark.parametrize(
    ("words", "later"),
    [("max_tokens: 32000 > 8192", 8192), ("input length and `max_tokens` exceed context limit", 32_000)],
)
async def test_a_smaller_limit_is_kept_only_if_the_model_needs_it(server, words, later):
    server.script(error(400, words), "ok", "ok")
    agent = make_agent(server.model("anthropic"))
    await agent.run("go")
    await agent.run("again")
    assert [request.json["max_tokens"] for request in server.requests] == [32_000, 8192, later]
