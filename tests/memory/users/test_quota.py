"""A user's spending is counted once for each model call, and their quota holds."""

import json
import subprocess
import sys
import textwrap
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from agentfn import (
    LATER,
    Aborted,
    AbortSignal,
    BackgroundAgent,
    ConfigError,
    Context,
    LLMChunkArriveEvent,
    LLMUsage,
    Quota,
    ReactEndEvent,
    SelfReference,
    ServerError,
    llm_function,
)
from agentfn.testing import Call, Reply, ScriptedModel
from support.helpers import add, collect, make_agent
from support.scenes import COST, PRICES, USAGE, hook, is_summary_request, priced
from support.stores import sql

ADD = Call("add", a=1, b=2)
TWO_CALLS = Quota(cost=2 * COST)


def always(reply):
    line = Reply(calls=[reply], usage=USAGE) if isinstance(reply, Call) else Reply(reply, usage=USAGE)
    return ScriptedModel(lambda _: line, prices=PRICES)


def calls_of(memory, user="ann"):
    spent = memory.user(user).spent()
    assert spent.cost == COST * spent.tokens / USAGE.total_tokens
    return spent.tokens / USAGE.total_tokens


@pytest.fixture
def memory():
    return SelfReference(":memory:")


@pytest.mark.contract
@pytest.mark.parametrize("quota", [TWO_CALLS, Quota(tokens=2200, per="hour"), Quota(1, 1101, "day")])
async def test_a_turn_ends_before_its_next_call_and_says_when_the_quota_renews(store, quota):
    memory, model = SelfReference(store), always(ADD)
    agent = make_agent(model, add, self_reference=memory, quota=quota)
    outputs = await collect(agent.using(user_id="ann")("go"))
    (end,), result, now = outputs.of(ReactEndEvent), outputs[-1], datetime.now(UTC)
    assert (result.status, end.limit, len(model.requests), result.cost) == ("limit", "quota", 2, 2 * COST)
    assert [each["role"] for each in result.messages] == ["user", *["assistant", "tool"] * 2]
    hour = now.replace(minute=0, second=0, microsecond=0)
    assert result.quota_renews == end.quota_renews == {
        "hour": hour + timedelta(hours=1),
        "day": hour.replace(hour=0) + timedelta(days=1),
        "month": datetime(now.year + now.month // 12, now.month % 12 + 1, 1, tzinfo=UTC),
    }[quota.per]  # fmt: skip
    memory.user("ann").delete("assistant")
    again = await agent.using(user_id="ann", self_reference_key="other").run("go")
    assert (again.status, len(model.requests)) == ("limit", 2)
    await agent.using(user_id="bob").run("go")
    assert (calls_of(memory), calls_of(memory, "bob"), calls_of(memory, "cy")) == (2, 2, 0)

    sql(store, f"UPDATE agentfn_ledger SET moment = moment - {32 * 86400 * 10**6}")
    assert (await agent.using(user_id="ann").run("go")).cost == 2 * COST
    assert (calls_of(memory), memory.user("ann").spent(now.date().replace(day=1)).cost) == (4, 2 * COST)


async def test_spent_counts_from_any_moment_and_without_a_quota(memory):
    agent, ann = make_agent(always("ok"), self_reference=memory, user_id="ann"), memory.user("ann")
    await agent.run("one")
    between = datetime.now(UTC)
    await agent.run("two")
    moments = None, date.min, between, datetime.now(UTC), date.max
    assert [ann.spent(since).tokens for since in moments] == [2200, 2200, 1100, 0, 0]
    await agent.using(model=ScriptedModel(Reply("ok", usage=USAGE))).run("no price")
    assert (ann.spent().tokens, ann.spent().cost, ann.spent(datetime.now(UTC)).cost) == (3300, None, 0)
    with pytest.raises(ConfigError, match="needs a time zone"):
        ann.spent(datetime.now())
    with pytest.raises(TypeError, match="since must be a datetime"):
        ann.spent("month")


@pytest.mark.parametrize("way", ["nested", "own store", "shared", "typed", "hook", "run", "hand-off", "fork"])
async def test_children_count_once_and_stop_at_the_quota(memory, way, new_repl):
    model = always(ADD)
    helper = make_agent(model, add, name="helper", self_reference=memory, max_tool_calls=9)
    options = {"own store": {"self_reference": SelfReference(":memory:")}, "shared": {"user_id": None}}
    helper = helper.using(**options.get(way, {}))

    @llm_function(model, [add], max_tool_calls=9)
    async def typed() -> str: ...

    async def run():
        await BackgroundAgent(helper).run("go")

    async def review(ctx, answer):
        await helper.run("go")

    fork = Call("execute_code", code="f = runtime.selfref.fork; f.spawn('fork'); f.gather_all()")
    calls = {"typed": Call("typed"), "run": Call("run"), "hand-off": Call("transfer_to_helper"), "fork": fork}
    first = "ok" if way == "hook" else calls.get(way, Call("helper", message="go"))
    tools = [helper, typed, run, add, *(new_repl(sandbox=False).toolset if way == "fork" else ())]
    agent = make_agent(outer := priced(first, *[ADD] * 9), *tools, handoffs=[helper], self_reference=memory)
    agent = agent.using(user_id="ann", quota=Quota(cost=4 * COST), hooks=[hook(review=review)])
    result = await agent.run("go")
    assert (result.status, len(outer.requests) + len(model.requests), calls_of(memory)) == ("limit", 4, 4)
    assert result.quota_renews


async def test_a_helper_s_and_a_hand_off_target_s_own_quotas_hold_too(memory):
    helper = make_agent(model := always(ADD), add, name="helper", quota=TWO_CALLS, max_tool_calls=9)
    agent = make_agent(priced(Call("helper", message="go"), "ok"), helper, self_reference=memory)
    result = await agent.using(user_id="ann").run("go")
    assert "the user's quota is used up until" in result.messages[2]["content"]
    assert (result.status, len(model.requests), calls_of(memory)) == ("completed", 1, 3)
    agent = agent.using(model=priced(Call("transfer_to_helper")), handoffs=[helper], user_id="bob")
    assert ((await agent.run("go")).status, calls_of(memory, "bob")) == ("limit", 2)


@pytest.mark.parametrize("typed", [True, False])
async def test_a_judge_in_a_run_s_client_is_counted_and_its_unfinished_verdict_lets_nothing_through(
    memory, typed
):
    model = always("ok")

    @llm_function(model)
    async def judge(message: str) -> str: ...

    async def on_message(ctx, message):
        await (judge if typed else make_agent(model).run)(message["content"])

    agent = make_agent(model, quota=TWO_CALLS, self_reference=memory, hooks=[hook(on_message=on_message)])
    runs = BackgroundAgent(agent).using(user_id="ann")
    results = [await runs.run(text) for text in ("one", "unjudged", "unjudged")]
    assert [each.status for each in results] == ["completed", "limit", "limit"]
    assert (len(model.requests), calls_of(memory)) == (2, 2) and "unjudged" not in str(results[-1].messages)


@pytest.mark.parametrize("way", ["another store", "no user"])
async def test_a_run_that_would_escape_the_quota_is_refused(memory, way):
    runs = BackgroundAgent(make_agent(model := always("ok")), memory if way == "no user" else ":memory:")

    async def run():
        await (runs.using(user_id=None) if way == "no user" else runs).run("go")

    agent = make_agent(priced(Call("run"), "ok"), run, self_reference=memory, user_id="ann", quota=TWO_CALLS)
    assert "would escape this turn's quota" in (await agent.run("go")).messages[2]["content"]
    assert model.requests == []


async def test_summaries_are_counted(memory):
    model = ScriptedModel(lambda _: Reply("ok", usage=USAGE), prices=PRICES, context_window=2000)
    long = [{"role": role, "content": "word " * 300} for role in ("user", "assistant") * 6]
    memory.user("ann").replace_history("assistant", long)
    result = await make_agent(model, self_reference=memory, user_id="ann").run("go")
    assert any(is_summary_request(request.messages) for request in model.requests)
    assert (calls_of(memory), memory.user("ann").spent().cost) == (len(model.requests), result.cost)


async def test_a_pause_counts_nothing_twice_and_its_approved_call_still_runs(memory, erase):
    model = priced(Call("erase", path="a"))
    agent = make_agent(
        model, erase, self_reference=memory, approve=LATER, user_id="ann", quota=Quota(cost=COST)
    )
    (call,) = (await agent.run("go")).pending
    outputs = await collect(agent.resume(_answers={call.id: True}))
    assert (outputs[-1].status, erase.done, calls_of(memory)) == ("limit", ["a"], 1)


async def test_a_call_that_is_aborted_or_breaks_off_is_estimated_and_one_that_is_refused_is_free(memory):
    text, signal, ann = "word " * 400, AbortSignal(), memory.user("ann")
    model = ScriptedModel(Reply(text, chunk_delay=0.001), prices=PRICES, chunk_size=500)
    agent = make_agent(model, self_reference=memory, user_id="ann")
    async for output in agent("question " * 400, _abort_signal=signal):
        if isinstance(getattr(output, "event", None), LLMChunkArriveEvent):
            signal.abort()
    assert output.status == "aborted" and 800 < ann.spent().tokens < 2000 and ann.spent().cost > 0
    model = ScriptedModel(ServerError("busy"), Reply("ok", usage=USAGE), prices=PRICES, max_retries=2)
    await agent.using(model=model, user_id="bob").run("go")
    assert calls_of(memory, "bob") == 1
    with pytest.raises(ServerError):
        await agent.using(
            model=ScriptedModel(Reply(text, error=ServerError()), max_retries=1), user_id="cy"
        ).run("go")
    assert memory.user("cy").spent().tokens > 400


async def test_where_only_replies_name_a_price_a_broken_one_costs_what_the_last_did(memory):
    replies = Reply("ok", usage=LLMUsage(900, 100, 1000, cost=0.5)), Reply("word " * 400, error=ServerError())
    agent = make_agent(ScriptedModel(*replies), self_reference=memory, user_id="ann")
    await agent.run("go")
    with pytest.raises(ServerError):
        await agent.run("on")
    spent = memory.user("ann").spent()
    assert spent.tokens > 1400 and spent.cost == spent.tokens * Decimal("0.0005")


async def test_ctx_cost_is_the_turn_s_so_far():
    def cost(ctx: Context):
        return str(ctx.cost)

    result = await make_agent(priced(Call("cost"), Call("cost"), "ok"), cost).run("go")
    assert [Decimal(each["content"]) for each in result.messages if each["role"] == "tool"] == [
        COST,
        2 * COST,
    ]


async def test_a_typed_function_names_its_store(memory):
    @llm_function(always("ok"), quota=Quota(cost=COST, store=memory), user_id="ann")
    async def ask() -> str: ...

    assert await ask() == "ok"
    with pytest.raises(Aborted, match=r"quota is used up until \d{4}-\d\d-01 00:00 UTC"):
        await ask()


async def test_a_quota_needs_a_user_a_store_and_a_price(memory, tmp_path):
    agent = make_agent(model := ScriptedModel("ok"), quota=TWO_CALLS)
    for run, words in [
        (agent.using(self_reference=memory).run, "needs a user"),
        (BackgroundAgent(agent, memory).run, "needs a user"),
        (agent.using(user_id="ann").run, "needs a store"),
        (
            agent.using(user_id="ann", self_reference=memory).run,
            r"Quota\(cost=...\) needs the price of scripted",
        ),
    ]:
        with pytest.raises(ConfigError, match=words):
            await run("go")
    assert model.requests == []
    with pytest.raises(TypeError, match="quota must be a Quota"):
        agent.using(quota=5)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "needs a cost"),
        ({"cost": -1}, "cost must be"),
        ({"cost": "5"}, "cost must be"),
        ({"cost": float("nan")}, "cost must be"),
        ({"tokens": 1.5}, "tokens must be"),
        ({"tokens": True}, "tokens must be"),
        ({"tokens": float("inf")}, "tokens must be"),
        ({"cost": 5, "per": "week"}, "'month', 'day' or 'hour', not 'week'"),
        ({"cost": 5, "store": "desk.db"}, "must be a SelfReference"),
    ],
)
def test_a_wrong_quota_is_refused(given, words):
    with pytest.raises(ConfigError, match=words):
        Quota(**given)


@pytest.mark.contract
async def test_a_run_keeps_the_quota_wherever_it_runs(site):
    runs = await site.serve(model := always(ADD), add, quota=TWO_CALLS, instructions="")
    result = await runs.using(user_id="ann").run("go")
    assert (result.status, len(model.requests), calls_of(SelfReference(site.url))) == ("limit", 2, 2)
    assert result.quota_renews > datetime.now(UTC)


SPENDER = """
    import asyncio, json, random, sys
    from agentfn import LLMUsage, Quota, SelfReference, llm_chat
    from agentfn.testing import Call, Reply, ScriptedModel

    store, name = sys.argv[1:]
    rng, costs = random.Random(name), []

    def reply(request):
        usage = LLMUsage(tokens := rng.randint(500, 1000), 0, tokens)
        is_first = request.tools and request.messages[-1]["role"] == "user"
        calls = [Call("helper", message="go")] if is_first else []
        return Reply("ok", calls, usage=usage, delay=0.01)

    model = ScriptedModel(reply, prices={"input": 1.1, "output": 0})
    helper = llm_chat(model, name="helper")(lambda message: None)
    options = {"quota": Quota(cost=0.1), "self_reference": SelfReference(store), "user_id": "ann"}
    agent = llm_chat(model, [helper], name="desk", **options)(lambda message: None)

    async def spend(key):
        while True:
            result = await agent.run("go", _self_reference_key=key)
            costs.append(str(result.cost))
            if result.status == "limit":
                return

    async def main():
        await asyncio.gather(spend(name + "a"), spend(name + "b"))

    print("ready", flush=True)
    input()
    asyncio.run(main())
    print(json.dumps([costs, len(model.requests)]))
"""


@pytest.mark.contract
@pytest.mark.parametrize("store", ["sqlite", pytest.param("postgres", marks=pytest.mark.live)], indirect=True)
def test_four_processes_hold_one_user_to_their_quota(store):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", textwrap.dedent(SPENDER), store]
    processes = [subprocess.Popen([*command, name], **pipes) for name in "abcd"]
    for process in processes:
        assert process.stdout.readline() == "ready\n"
    for process in processes:
        print(file=process.stdin, flush=True)
    reports = [json.loads(process.communicate()[0]) for process in processes]
    ann, dearest_call, turns_at_once = SelfReference(store).user("ann"), Decimal("0.0011"), 8
    assert ann.spent().cost == sum(Decimal(cost) for costs, _ in reports for cost in costs)
    assert len(ann.export()["model_calls"]) == sum(calls for _, calls in reports)
    assert Decimal("0.1") <= ann.spent().cost < Decimal("0.1") + turns_at_once * dearest_call
    assert sum(calls > 0 for _, calls in reports) > 1
