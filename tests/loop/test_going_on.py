"""What a resumed turn still knows: its calls' keys, what it has spent, and which agent has it."""

import asyncio
import json
from contextlib import aclosing
from decimal import Decimal

import pytest

from agentfn import (
    LATER,
    Context,
    Inbox,
    Limits,
    LLM_Interface,
    SelfReference,
    ServerError,
    ToolCallEndEvent,
    llm_chat,
    tool,
)
from agentfn.messages.wire import LLMUsage
from agentfn.testing import Call, Reply, ScriptedModel
from support.clock import skip_ahead
from support.helpers import add, collect, make_agent
from support.scenes import all_given, hook, is_summary_request

ADD = Reply(calls=[Call("add", a=1, b=2)], usage=LLMUsage(900, 100, 1000))


async def cut_short(turn, stuck):
    """Read a turn until a tool is stuck, and then leave it. Gives the last history, after a trip as JSON."""
    outputs = []
    reader = asyncio.create_task(collect(turn, outputs))
    await stuck.wait()
    reader.cancel()
    await asyncio.wait([reader])
    return json.loads(json.dumps(outputs[-1].messages))


@pytest.mark.parametrize("remembers", [True, False])
async def test_an_idempotency_key_is_unique_and_the_same_on_each_attempt(remembers):
    keys, stuck = [], asyncio.Event()

    @tool(idempotent=True)
    async def refund(ctx: Context):
        keys.append((ctx.tool_call_id, ctx.idempotency_key))
        if len(keys) == 1:
            stuck.set()
            await asyncio.Future()

    def agent(*replies):
        return make_agent(ScriptedModel(*replies), refund, self_reference=memory)

    memory = SelfReference(":memory:") if remembers else None
    history = await cut_short(agent(Call("refund"))("go"), stuck)
    await collect(agent(Call("refund"), "ok").resume(None if remembers else history))
    await agent(Call("refund"), "ok").run("go")
    first, again, later_in_the_turn, next_turn = keys
    assert first == again
    assert len({call_id for call_id, _ in keys}) == 1
    assert len({first, later_in_the_turn, next_turn}) == 3


async def test_every_call_has_a_key_which_its_hook_knows_too():
    keys = []

    async def around(ctx, call, run):
        keys.append(ctx.idempotency_key)
        return await run()

    def note(ctx: Context):
        keys.append(ctx.idempotency_key)

    for _ in range(2):
        model = ScriptedModel([Call("note"), Call("note")], "ok")
        await make_agent(model, note, hooks=[hook(around_tool=around)]).run("go")
    assert [keys.count(key) for key in set(keys)] == [2] * 4


@pytest.mark.parametrize("limits", [{"model_calls": 3}, {"tokens": 3000}, {"cost": 0.003}])
@pytest.mark.contract
async def test_what_a_turn_has_spent_outlasts_its_process(store, limits):
    def agent(*replies):
        model = ScriptedModel(*replies, prices={"input": 1, "output": 1})
        return make_agent(model, add, self_reference=SelfReference(store), limits=Limits(**limits))

    with pytest.raises(ServerError):
        await agent(ADD, ADD, ServerError("HTTP 503")).run("go")
    outputs = await collect(agent(ADD, ADD, ADD, "done").resume())
    result = outputs[-1]
    assert outputs.end.total_llm_calls == 1
    assert (result.status, result.usage.total_tokens, result.cost) == ("limit", 3000, Decimal("0.003"))
    assert (await agent(ADD, ADD, "done").run("again")).status == "completed"


async def test_a_history_tells_what_its_unfinished_turn_has_spent():
    def agent(*replies):
        return make_agent(ScriptedModel(*replies), add, limits=Limits(tokens=3000))

    with pytest.raises(ServerError) as failure:
        await agent(ADD, ADD, ServerError("HTTP 503")).run("go")
    history = json.loads(json.dumps(failure.value.messages))
    outputs = await collect(agent(ADD, ADD, ADD, "done").resume(history))
    assert (outputs[-1].status, outputs.end.total_llm_calls) == ("limit", 1)
    assert (await agent(ADD, ADD, "done").run("again", outputs.history)).status == "completed"


async def test_the_seconds_that_a_turn_has_spent_outlast_its_process():
    async def slow():
        await skip_ahead(400)
        await asyncio.sleep(0.01)

    memory = SelfReference(":memory:", lease_seconds=10_000)
    agent = make_agent(ScriptedModel(Call("slow")), slow, self_reference=memory, limits=Limits(seconds=600))
    async with aclosing(agent("go")) as turn:
        async for output in turn:
            if isinstance(output.event, ToolCallEndEvent):
                break
    outputs = await collect(agent.using(model=ScriptedModel(Call("slow"), "done")).resume())
    assert outputs.end.extra["limit"] == "seconds"


@pytest.mark.parametrize("awaited", [False, True])
async def test_what_a_child_had_spent_counts_although_it_never_finished(awaited):
    stuck = asyncio.Event()

    async def wait():
        stuck.set()
        await asyncio.Future()

    child = make_agent(ScriptedModel(ADD, ADD, Call("wait")), add, wait)

    async def assistant(message: str):
        await child.run(message)

    model, memory = ScriptedModel(Call("assistant", message="go"), "done"), SelfReference(":memory:")
    agent = make_agent(model, assistant if awaited else child, self_reference=memory)
    await cut_short(agent("go"), stuck)
    assert (await collect(agent.using(limits=Limits(model_calls=4)).resume()))[-1].status == "limit"


@pytest.mark.parametrize("pauses", [False, True])
async def test_a_limit_on_tokens_holds_although_the_provider_reports_none(pauses):
    class Silent(LLM_Interface):
        model_name = "silent"

        async def chat(self, *, messages, **_):
            call = {"id": f"c{len(messages)}", "function": {"name": "read", "arguments": "{}"}}
            return {"choices": [{"message": {"tool_calls": [call]}}]}

        async def chat_stream(self, **_): ...

    read = tool(name="read", requires_approval=pauses)(lambda: "word " * 800)
    options = {"limits": Limits(tokens=5000), "approve": LATER, "self_reference": SelfReference(":memory:")}
    agent = make_agent(Silent(), read, stream=False, **options)
    outputs = await collect(agent("go"))
    for _ in range(4 * pauses):
        outputs = await collect(agent.resume(_answers=all_given(outputs[-1], True)))
    assert (outputs.end.extra.get("limit"), len(outputs.results)) == ("tokens", 4)


@pytest.mark.parametrize("then", ["compaction", "steering", "rejection"])
async def test_a_history_tells_which_agent_has_the_turn_whatever_follows_the_hand_off(then):
    inbox, calls = Inbox(), []

    def work():
        if then == "steering":
            inbox.send("Hurry.")
        return "word " * (900 if then == "compaction" else 1)

    def reply(request):
        if is_summary_request(request.messages):
            return "A summary."
        calls.append(request)
        if len(calls) > 6:
            return ServerError("HTTP 503") if len(calls) == 7 else "Billed."
        return "Too soon." if then == "rejection" and len(calls) == 6 else Call("work")

    @llm_chat(ScriptedModel(reply, context_window=4000), toolkit=[work])
    async def billing(message): ...

    review = hook(review=lambda ctx, answer: "Go on." if answer == "Too soon." else None)
    model = ScriptedModel(Call("transfer_to_billing"), "Received.")
    agent = make_agent(model, handoffs=[billing], auto_compact=True, hooks=[review])
    with pytest.raises(ServerError) as failure:
        await agent.run("go", _inbox=inbox)
    history = json.loads(json.dumps(failure.value.messages))
    assert ("transfer_to_billing" in str(history)) == (then != "compaction")
    result = (await collect(agent.resume(history)))[-1]
    assert (result.agent_name, result.response) == ("billing", "Billed.")
    next_turn = [*result.messages, {"role": "user", "content": "Hello again."}]
    assert (await collect(agent.resume(next_turn))).text == "Received."


async def test_two_agents_hand_off_to_each_other_and_the_first_stays_as_it_was_called():
    model = ScriptedModel(Call("transfer_to_trains"), Call("transfer_to_flights"), "Booked.")

    @llm_chat(model, toolkit=[add], handoffs=[lambda: trains])
    async def flights(message):
        """Flights for {name}."""

    @llm_chat(model, handoffs=[flights])
    async def trains(message):
        """Trains for {name}."""

    result = await flights.using(toolkit=[]).run("go", _template_params={"name": "Ann"})
    assert (result.agent_name, result.response) == ("flights", "Booked.")
    prompts = [request.messages[0]["content"] for request in model.requests]
    assert prompts == ["Flights for Ann.", "Trains for Ann.", "Flights for Ann."]
    assert [each["function"]["name"] for each in model.requests[-1].tools] == ["transfer_to_trains"]


async def test_a_lambda_in_handoffs_must_give_an_agent():
    with pytest.raises(TypeError, match="each of handoffs must be one of the @llm_chat agents"):
        await make_agent(ScriptedModel(), handoffs=[lambda: add]).run("go")


async def test_a_default_is_no_history_given():
    model = ScriptedModel(lambda _: "ok")

    @llm_chat(model, self_reference=SelfReference(":memory:"))
    async def agent(message: str, history: list = []): ...  # noqa: B006

    lengths = [len((await agent.run("hi", *given)).messages) for given in ([], [], [[]], [])]
    assert lengths == [2, 4, 2, 4]
