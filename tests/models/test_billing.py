"""Each class of token has its price, a provider's own figures are kept, and cache marks are valid."""

from decimal import Decimal

import pytest

from agentfn import Limits, ModelConnectionError, ReactEndEvent
from support.helpers import Outputs, add, collect, make_agent
from support.providers.host_rules import objects_in
from support.providers.server import CUT, body, delta, sse

PRICES = {"input": 2, "output": 10}
HOUR = {"type": "ephemeral", "ttl": "1h"}
WRITTEN = {
    "input_tokens": 0,
    "output_tokens": 0,
    "cache_creation_input_tokens": 300_000,
    "cache_creation": {"ephemeral_1h_input_tokens": 100_000, "ephemeral_5m_input_tokens": 200_000},
}


def claude(usage, *blocks):
    return body(
        {"content": blocks or [{"type": "text", "text": "ok"}], "stop_reason": "end_turn", "usage": usage}
    )


async def test_a_call_by_the_provider_s_code_costs_nothing(server):
    caller = {"type": "code_execution_20250825", "tool_id": "srvtoolu_1"}
    use = {"type": "tool_use", "id": "a", "name": "add", "input": {"a": 1, "b": 2}, "caller": caller}
    server.script(
        claude({"input_tokens": 0, "output_tokens": 0}, use),
        claude({"input_tokens": 500, "output_tokens": 100}),
    )
    result = await make_agent(server.model("anthropic", prices=PRICES), add, limits=Limits(cost=100)).run(
        "go"
    )
    assert (result.status, result.cost) == ("completed", Decimal("0.002"))


async def test_zeros_beside_text_are_no_count(server):
    server.script(claude({"input_tokens": 0, "output_tokens": 0}))
    result = await make_agent(server.model("anthropic", prices=PRICES)).run("go")
    assert (result.usage, result.cost) == (None, None)


@pytest.mark.parametrize(
    ("more", "cost"), [({}, "0.9"), ({"cache_write": 3, "cache_write_1h": 5}, "1.1")], ids=["usual", "own"]
)
async def test_tokens_written_to_a_cache_have_their_prices(server, more, cost):
    server.script(claude(WRITTEN))
    result = await make_agent(server.model("anthropic", prices=PRICES | more)).run("go")
    assert result.cost == Decimal(cost)


async def test_the_table_prices_the_one_hour_cache(server, hosts):
    async def cost(hour):
        server.script(claude(WRITTEN | {"cache_creation": {"ephemeral_1h_input_tokens": hour}}))
        return (await make_agent(hosts.name("anthropic", "claude-opus-4-6")).run("go")).cost

    assert await cost(100_000) - await cost(0) == Decimal("0.375")  # $10 a million in place of $6.25


@pytest.mark.parametrize("listed", [True, False])
async def test_audio_tokens_have_their_prices(server, hosts, listed):
    usage = {"prompt_tokens": 2000, "completion_tokens": 100, "total_tokens": 2100}
    usage |= {
        "prompt_tokens_details": {"audio_tokens": 1000},
        "completion_tokens_details": {"audio_tokens": 100},
    }
    server.script(sse(delta(content="ok"), {"choices": [], "usage": usage}))
    prices = {"input": 2.5, "output": 10, "audio_input": 32, "audio_output": 64}
    model = hosts.name("openai", "gpt-audio") if listed else server.model(prices=prices)
    assert (await make_agent(model).run("go")).cost == Decimal("0.0409")


async def test_the_input_of_a_reply_that_breaks_off_is_counted(server):
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 1000, "output_tokens": 1}}}
    server.script(sse(start, CUT, finish=None))
    outputs = Outputs()
    with pytest.raises(ModelConnectionError):
        await collect(make_agent(server.model("anthropic", prices=PRICES, max_retries=1))("go"), outputs)
    assert outputs.of(ReactEndEvent)[0].total_cost == Decimal("0.00201")


@pytest.mark.parametrize("stream", [True, False])
async def test_perplexity_s_cost_and_citations(server, stream):
    usage = {
        "prompt_tokens": 8,
        "completion_tokens": 2,
        "cost": {"request_cost": 0.005, "total_cost": 0.00501},
    }
    found = [{"url": "https://b.example", "title": "B", "snippet": "Bees."}]
    more = {"usage": usage, "citations": ["https://a.example", "https://b.example"], "search_results": found}
    whole = body({"choices": [{"message": {"content": "Yes.[2]"}, "finish_reason": "stop"}], **more})
    server.script(
        sse(delta(content="Yes.[2]") | more, delta("stop") | more, finish=None) if stream else whole
    )
    result = await make_agent(server.model(), stream=stream).run("go")
    assert result.cost == Decimal("0.00501")
    assert result.citations == [
        {"url": "https://a.example", "title": None, "text": None},
        {"url": "https://b.example", "title": "B", "text": "Bees."},
    ]


def lifetimes(sent):
    in_order = [sent.get("tools", []), sent.get("system", []), sent["messages"]]
    return [each["cache_control"].get("ttl") for each in objects_in(in_order) if "cache_control" in each]


@pytest.mark.parametrize("role", ["user", "assistant"])
@pytest.mark.parametrize("on_part", [True, False])
async def test_no_short_cache_mark_comes_before_a_long_one(server, role, on_part):
    history = [{"role": name, "content": [{"type": "text", "text": "x"}]} for name in ("user", "assistant")]
    message = history[role == "assistant"]
    (message["content"][0] if on_part else message)["cache_control"] = HOUR
    server.script("ok")
    await make_agent(server.model("anthropic"), add).run("go", history)
    assert lifetimes(server.sent) == ["1h", "1h", "1h", None]


async def test_the_provider_s_own_placing_of_marks_gets_none_of_ours(server, hosts):
    server.script("ok", "ok")
    for model in (server.model("anthropic"), hosts.name("openrouter", "anthropic/claude-sonnet-5-6")):
        await make_agent(model, extra_body={"cache_control": HOUR}).run("go")
        assert (lifetimes(server.sent), server.sent["cache_control"]) == ([], HOUR)
