"""What a provider's last word on a reply means: a finish reason, or the code and text of an error."""

import pytest

from agentfn import (
    BadRequestError,
    ContextOverflowError,
    Fallback,
    LLMCallErrorEvent,
    RefusalError,
)
from agentfn.testing import ScriptedModel
from support.helpers import add, collect, make_agent
from support.providers.server import Say, body, delta, error, sse

EARLIER = [{"role": "user", "content": "word " * 500}, {"role": "assistant", "content": "Noted."}]


def ending(reason, text="Half a", stream=True):
    if stream:
        return sse(delta(content=text), finish=reason)
    return body({"choices": [{"message": {"content": text}, "finish_reason": reason}]})


def failed(code):
    return sse(
        {"type": "response.failed", "response": {"error": {"code": code, "message": "No."}}}, finish=None
    )


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    "reason",
    [
        "function_call_filter: MALFORMED_FUNCTION_CALL",
        "MALFORMED_FUNCTION_CALL",
        "UNEXPECTED_TOOL_CALL",
        "insufficient_system_resource",
        "aborted",
        "abort",
        "repetition",
        "network_error",
    ],
)
async def test_a_reply_that_its_provider_gave_up_is_asked_for_again(server, reason, stream):
    server.script(ending(reason, stream=stream), "Whole.")
    result = await make_agent(server.model(), add, stream=stream).run("go")
    assert (result.response, result.status) == ("Whole.", "completed")


async def test_anthropic_s_own_time_out_is_retried(server):
    server.script(Say("Half a", stop_reason="server_timeout"), "Whole.")
    assert (await make_agent(server.model("anthropic")).run("go")).response == "Whole."


async def test_an_unknown_ending_counts_only_if_the_reply_has_something_in_it(server):
    server.script(ending("gave_way", ""), ending("gave_way", "Whole."))
    assert (await make_agent(server.model()).run("go")).response == "Whole."


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        ("chat", ending("content_filter: PROHIBITED_CONTENT")),
        ("chat", ending("content_filter: OTHER", stream=False)),
        ("chat", ending("RECITATION")),
        ("chat", ending("guardrail_intervened")),
        ("chat", error(400, "Content Exists Risk", "invalid_request_error")),
        ("chat", error(400, "Input data may contain inappropriate content.", "data_inspection_failed")),
        ("chat", error(403, 'A model requires moderation on Azure. Your input was flagged for "x".', 403)),
        ("chat", error(403, "Content violates usage guidelines.")),
        ("anthropic", error(400, "Output blocked by content filtering policy")),
        ("responses", error(400, "No.", "cyber_policy")),
        ("responses", failed("bio_policy")),
        ("responses", failed("misalignment_policy_violation")),
        ("responses", failed("image_content_policy_violation")),
        ("responses", failed("invalid_prompt")),
    ],
)
async def test_a_refusal_is_final(server, api, reply):
    server.script(lambda _: reply)
    with pytest.raises(RefusalError):
        await make_agent(Fallback(server.model(api, keys=["a", "b"]), ScriptedModel("Sure."))).run("go")
    assert len(server.requests) == 1


@pytest.mark.parametrize("code", ["data_residency_mismatch", "image_parse_error", "empty_image_file"])
async def test_a_response_that_failed_for_its_request_is_not_sent_again(server, code):
    server.script(lambda _: failed(code))
    with pytest.raises(BadRequestError):
        await make_agent(server.model("responses")).run("go")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        ("anthropic", Say("Half a", stop_reason="model_context_window_exceeded")),
        ("chat", ending("model_context_window_exceeded")),
        ("chat", ending("model_length")),
        ("chat", error(400, "prompt too long; exceeded max context length by 9 tokens")),
        ("chat", error(400, "The total length of all messages is too long.")),
        ("chat", error(400, "Please reduce the length of the messages or completion.")),
        ("chat", error(400, "invalid params, context window exceeds limit")),
        ("chat", error(500, "the request exceeds the available context size")),
        ("chat", error(400, "The input exceeds the 64256-token context window.")),
    ],
)
async def test_an_overflow_in_any_words_starts_a_compaction(server, api, reply):
    server.script(reply, lambda _: "Short.")
    outputs = await collect(make_agent(server.model(api), auto_compact=True)("go", EARLIER))
    assert [type(each.error) for each in outputs.of(LLMCallErrorEvent)] == [ContextOverflowError]
    assert (outputs.text, "word word" in str(server.sent)) == ("Short.", False)


async def test_a_server_that_fails_over_another_context_is_asked_again(server):
    server.script(error(503, "Timeout exceeded while creating CUDA context"), "Sure.")
    assert (await make_agent(server.model()).run("go")).response == "Sure."


@pytest.mark.parametrize(
    "spent",
    [
        error(400, "You have reached your specified API usage limits. You will regain access in May."),
        error(400, "You have reached your specified workspace API usage limits."),
        error(400, "Blocked.", "blocked_api_access"),
    ],
)
async def test_a_key_at_its_spending_limit_rests(server, spent):
    server.script(lambda request: spent if request.key == "a" else "ok")
    agent = make_agent(server.model("anthropic", keys=["a", "b"]))
    for _ in range(3):
        await agent.run("go")
    assert [request.key for request in server.requests] == ["a", "b", "b", "b"]
