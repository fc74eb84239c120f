"""What a turn's last response says, and what a turn costs."""

import copy
import dataclasses
import json
import pickle
from decimal import Decimal

import genai_prices
import pytest

from agentfn import (
    AbortSignal,
    ConfigError,
    CustomEvent,
    Fallback,
    Limits,
    LLM_Interface,
    LLMCallEndEvent,
    OpenAICompatible,
    QuotaError,
    ReActEvent,
    ResponseYield,
    SelfReference,
    llm_function,
    load_models,
)
from agentfn.testing import Call, Recording, Reply, ScriptedModel
from support.helpers import add, collect, make_agent, run_python
from support.providers.server import body
from support.scenes import COST, PRICES, USAGE, chatter, is_summary_request, priced

ADD = Call("add", a=1, b=2)


def reply_with(**usage):
    return body({"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}], "usage": usage})


@pytest.mark.parametrize("mode", ["text", "raw", "native"])
async def test_only_the_last_response_has_the_result_and_it_stays_out_of_equality(mode):
    outputs = await collect(make_agent(priced(ADD, "3"), add, return_mode=mode)("go"))
    *earlier, last = [output for output in outputs if isinstance(output, ResponseYield)]
    assert (last.status, last.agent_name, last.pending, last.citations) == ("completed", "assistant", [], [])
    assert (last.usage.total_tokens, last.cost, outputs.end.total_cost) == (2200, 2 * COST, 2 * COST)
    assert [event.cost for event in outputs.of(LLMCallEndEvent)] == [COST, COST]
    assert all((each.status, each.usage, each.cost) == (None, None, None) for each in earlier)
    assert last == ResponseYield(last.response, last.messages)
    assert list(dataclasses.asdict(last)) == ["response", "messages", "type"]
    for twin in (pickle.loads(pickle.dumps(last)), copy.deepcopy(last)):
        assert (twin.status, twin.cost) == ("completed", 2 * COST)
    assert ReActEvent.from_dict(json.loads(json.dumps(outputs.end.to_dict()))).total_cost == 2 * COST


async def test_the_status_says_what_stopped_a_turn():
    (signal := AbortSignal()).abort()
    agent = make_agent(ScriptedModel(lambda r: "forced" if r.fields.get("tool_choice") else ADD), add)
    ends = [{"abort_signal": signal}, {"limits": Limits(model_calls=1)}, {"max_tool_calls": 1}]
    results = [await agent.using(**options).run("go") for options in ends]
    assert [(each.status, each.response) for each in results] == [
        ("aborted", ""),
        ("limit", ""),
        ("limit", "forced"),
    ]
    assert (results[0].usage, results[0].cost) == (None, 0)


async def test_a_typed_function_s_stream_ends_with_a_result():
    @llm_function(priced("3"))
    async def count() -> int: ...

    last = (await collect(count.stream()))[-1]
    assert (last.response, last.status, last.cost, last.agent_name) == (3, "completed", COST, "count")


@pytest.mark.parametrize(("prices", "total"), [(PRICES, 3 * COST), (None, None)])
async def test_children_count_and_one_unknown_price_makes_the_cost_unknown(prices, total):
    inner = make_agent(priced("inner", prices=prices))
    result = await make_agent(priced(Call("assistant", message="?"), "ok"), inner).run("go")
    assert (result.usage.total_tokens, result.cost) == (3300, total)


async def test_compaction_counts_has_a_span_and_reports_its_usage(traces):
    model = ScriptedModel(lambda _: Reply("Short.", usage=USAGE), context_window=4000, prices=PRICES)
    outputs = await collect(make_agent(model, auto_compact=True)("go", chatter(20)))
    summaries = sum(is_summary_request(request.messages) for request in model.requests)
    (end,) = [event.data for event in outputs.of(CustomEvent) if event.event_name == "compaction_end"]
    assert (end["usage"]["total_tokens"], Decimal(end["cost"])) == (summaries * 1100, summaries * COST)
    assert (outputs[-1].cost, len(outputs.of(LLMCallEndEvent))) == ((summaries + 1) * COST, 1)
    assert traces.tree() == ["invoke_agent assistant", ["chat scripted"] * (summaries + 1)]
    about = [
        (s.attributes.get("agentfn.purpose"), s.attributes["gen_ai.usage.input_tokens"])
        for s in traces.named("chat")
    ]
    assert about == [("compaction", 1000)] * summaries + [(None, 1000)]


async def test_the_provider_s_figure_counts_before_the_model_s_prices_and_those_before_the_table(
    server, hosts
):
    counts = {
        "prompt_tokens": 1000,
        "completion_tokens": 100,
        "prompt_tokens_details": {"cached_tokens": 500},
    }
    server.script(reply_with(**counts, cost=0.07), *[reply_with(**counts)] * 3)
    name = "gpt-4o-mini"
    models = [hosts.model("openai", "chat", name, prices=prices) for prices in (PRICES, PRICES, None)]
    models.append(hosts.model("openai", "chat", "no-such-model"))
    usage = genai_prices.Usage(input_tokens=1000, output_tokens=100, cache_read_tokens=500)
    listed = genai_prices.calc_price(usage, name, provider_id="openai").total_price
    costs = [(await make_agent(model, stream=False).run("go")).cost for model in models]
    assert costs == [Decimal("0.07"), COST, listed, None]


async def test_cached_input_is_priced_as_input_unless_it_has_a_price():
    assert (await make_agent(priced("ok", prices={"input": 2, "output": 10})).run("go")).cost == Decimal(
        "0.003"
    )


async def test_a_fallback_is_priced_by_the_model_that_answered():
    first = ScriptedModel(QuotaError("no credit"), prices={"input": 999, "output": 999})
    assert (await make_agent(Fallback(first, priced("ok"))).run("go")).cost == COST


async def test_a_replay_has_the_prices_of_the_model_that_it_is_given(tmp_path):
    models = [priced("ok"), priced(), None]
    costs = [(await make_agent(Recording(m, tmp_path / "r.json")).run("go")).cost for m in models]
    assert costs == [COST, COST, None]


async def test_a_user_s_own_model_may_have_prices():
    class Mine(LLM_Interface):
        model_name, chat_stream = "mine", None

        async def chat(self, **_):
            return {
                "choices": [{"message": {"content": "ok"}}],
                "usage": {"prompt_tokens": 1000, "completion_tokens": 100},
            }

    Mine.prices = PRICES
    assert (await make_agent(Mine(), stream=False).run("go")).cost == Decimal("0.003")
    Mine.prices = ["of something else"]
    with pytest.raises(ConfigError, match="prices must have input and output"):
        await make_agent(Mine(), stream=False).run("go")


@pytest.mark.parametrize(
    "prices",
    [3, {"input": 1}, {"input": 1, "output": 1, "cached": 1}]
    + [{"input": bad, "output": 1} for bad in (-1, "2", True, None, float("nan"), float("inf"))],
)
def test_wrong_prices_are_refused(prices):
    with pytest.raises(ConfigError, match="prices"):
        OpenAICompatible("key", "m", "http://localhost/v1", prices=prices)


def test_a_provider_file_takes_prices(tmp_path):
    entry = {"model_name": "m", "api_keys": ["k"], "base_url": "http://localhost/v1", "prices": PRICES}
    (path := tmp_path / "provider.json").write_text(json.dumps({"p": [entry]}))
    assert load_models(path)["p"]["m"].prices == PRICES
    path.write_text(json.dumps({"p": [entry | {"prices": {"in": 1}}]}))
    with pytest.raises(ConfigError, match=r"p\[0\] \(m\): prices must have"):
        load_models(path)


@pytest.mark.parametrize("limit", [0.004, Decimal("0.0042")])
async def test_a_limit_on_cost_stops_before_the_next_call(limit):
    model = priced(ADD, ADD, ADD, "ok")
    outputs = await collect(make_agent(model, add, limits=Limits(cost=limit))("go"))
    assert (outputs[-1].status, outputs.end.extra["limit"], len(model.requests)) == ("limit", "cost", 2)


async def test_under_a_limit_on_cost_a_model_without_a_price_is_never_called():
    free, limits = ScriptedModel(model_name="free"), Limits(cost=1)
    for model in (free, Fallback(priced("ok"), free)):
        with pytest.raises(ConfigError, match="needs the price of free"):
            await make_agent(model, limits=limits).run("go")
    outer = make_agent(priced(Call("assistant", message="?"), "ok"), make_agent(free), limits=limits)
    assert "needs the price of free" in (await collect(outer("go"))).results[0]
    assert free.requests == []


async def test_a_reply_without_usage_does_not_make_a_budget_endless(server):
    asked = {"tool_calls": [{"id": "c", "function": {"name": "add", "arguments": '{"a":1,"b":2}'}}]}
    server.script(body({"choices": [{"message": asked, "finish_reason": "tool_calls"}]}))
    result = await make_agent(server.model(prices=PRICES), add, stream=False, limits=Limits(cost=1)).run("go")
    assert (result.status, result.usage, result.cost) == ("limit", None, None)


async def test_a_provider_that_reports_cost_needs_no_price(server, hosts):
    server.script(reply_with(prompt_tokens=1, completion_tokens=1, cost=0.5))
    agent = make_agent(hosts.name("openrouter", "new/model"), stream=False, limits=Limits(cost=1))
    assert (await agent.run("go")).cost == Decimal("0.5")


async def test_a_named_model_compacts_by_the_table_s_context_window(server, hosts):
    server.script(*["Short."] * 10)
    agent = make_agent(hosts.name("openai", "gpt-4"), self_reference=SelfReference(":memory:"))
    outputs = await collect(agent("go", chatter(40)))  # the table gives gpt-4 8,192 tokens
    assert [event.data["reason"] for event in outputs.of(CustomEvent)] == ["threshold"] * 2
    assert hosts.model("openai", name="gpt-4").context_window is None


@pytest.mark.parametrize(("installed", "printed"), [(True, "False True"), (False, "False False")])
def test_the_table_is_loaded_only_when_a_cost_is_read_and_is_optional(server, installed, printed):
    server.script(reply_with(prompt_tokens=1, completion_tokens=1))
    program = f"""
        import sys
        from agentfn import APIKeyPool, OpenAICompatible, llm_chat
        if not {installed}:
            sys.modules["genai_prices"] = None
        model = OpenAICompatible(APIKeyPool(["sk-test"], "openai"), "gpt-4o-mini", sys.argv[1])
        result = llm_chat(model)(lambda message: None).run_sync("go")
        print(bool(sys.modules.get("genai_prices")), result.cost is not None)
    """
    done = run_python(program, server.url)
    assert done.stdout.strip() == printed, done.stderr
