"""One turn, passed from agent to agent."""

import asyncio
from contextlib import aclosing

import pytest

from agentfn import (
    ConfigError,
    Context,
    HandoffEvent,
    PyRepl,
    QuotaError,
    ReActEvent,
    SelfReference,
    ToolError,
    llm_chat,
    tool,
)
from agentfn.testing import Call, ScriptedModel, use_model
from support.helpers import Outputs, add, collect, make_agent
from support.scenes import FORK, chatter, hook, is_summary_request, system_of, tools_of

TO_BILLING, TO_LEGAL = Call("transfer_to_billing"), Call("transfer_to_legal")


def named(name, model, *tools, **options):
    async def agent(message, history=None): ...

    agent.__name__, agent.__doc__ = name, f"You do {name}.\n\nA house rule."
    return llm_chat(model, toolkit=tools, **options)(agent)


def passes(outputs):
    return [(event.from_agent, event.to_agent) for event in outputs.of(HandoffEvent)]


async def test_the_turn_goes_on_under_the_other_agent_and_the_next_starts_with_the_one_called(traces):
    def whose(ctx: Context):
        return f"{ctx.agent_name} {ctx.memory_key} {ctx.deps}"

    first, second, memory = (
        ScriptedModel(TO_BILLING, "Hello."),
        ScriptedModel(Call("whose"), "Paid."),
        SelfReference(":memory:"),
    )
    billing = named("billing", second, whose, temperature=0, self_reference=memory, return_mode="raw")
    desk = named("desk", first, add, handoffs=[billing], self_reference=memory, top_p=1).using(deps="shop")
    outputs = await collect(desk("go"))
    assert (outputs.text, outputs[-1].agent_name, passes(outputs)) == (
        "Paid.",
        "billing",
        [("desk", "billing")],
    )
    assert outputs.results[1] == "billing desk shop"
    assert (tools_of(first.requests[0]), tools_of(second.requests[0])) == (
        ["add", "transfer_to_billing"],
        ["whose"],
    )
    assert (
        first.requests[0].tools[1]["function"]["description"].endswith("the agent billing. You do billing.")
    )
    assert (system_of(second.requests[0])[:15], second.requests[0].fields) == (
        "You do billing.",
        {"temperature": 0},
    )
    assert second.requests[0].messages[1:] == outputs.history[:3]

    place = outputs.types.index("handoff")
    assert outputs.types[place - 1 : place + 2] == ["tool_calls_batch_end", "handoff", "react_iteration_end"]
    assert {event.func_name for event in outputs.events[place + 1 :]} == {"billing"}
    assert len({event.origin.agent_call_id for event in outputs.events}) == 1
    assert ReActEvent.from_dict(outputs.events[place].to_dict()) == outputs.events[place]
    assert [event.name for event in traces.named("invoke_agent")[0].events] == ["agentfn.handoff"]
    assert ((await desk.run("again")).agent_name, memory.list_history_keys()) == ("desk", ["desk"])


async def test_the_first_transfer_in_a_batch_wins_and_the_other_calls_run_under_the_old_agent():
    targets = [named("legal", ScriptedModel()), named("billing", ScriptedModel("Paid."))]
    model = ScriptedModel([TO_BILLING, Call("add", a=1, b=2), TO_LEGAL])
    outputs = await collect(named("desk", model, add, handoffs=targets)("go"))
    assert passes(outputs) == [("desk", "billing")]
    assert outputs.results[1:] == [
        "3",
        "Error: only the first transfer in a reply counts; this one did not run.",
    ]


async def test_the_output_type_and_the_hooks_stay_through_a_chain_and_the_target_s_hooks_join():
    seen = []

    def noting(name):
        return hook(before_model=lambda ctx, request: seen.append(f"{name}:{ctx.agent_name}"))

    legal = named("legal", ScriptedModel("7"), output_type=list[str], hooks=[noting("legal")])
    billing = named("billing", ScriptedModel(TO_LEGAL), handoffs=[legal])
    desk = named(
        "desk", ScriptedModel(TO_BILLING), handoffs=[billing], output_type=int, hooks=[noting("desk")]
    )
    result = await desk.run("go")
    assert (result.response, result.agent_name) == (7, "legal")
    assert seen == ["desk:desk", "desk:billing", "desk:legal", "legal:legal"]


async def test_a_hook_can_refuse_a_transfer():
    async def refuse(ctx, call, run):
        raise ToolError("billing is closed")

    desk = named("desk", ScriptedModel(TO_BILLING, "Sorry."), handoffs=[named("billing", ScriptedModel())])
    outputs = await collect(desk.using(hooks=[hook(around_tool=refuse)])("go"))
    assert (passes(outputs), outputs[-1].agent_name) == ([], "desk")


async def test_the_target_s_prompt_counts_even_if_the_history_has_one_and_a_stand_in_answers_for_it():
    desk = named("desk", "local", handoffs=[named("billing", "local")])
    with use_model(ScriptedModel(TO_BILLING, "Paid.")) as model:
        await desk.run("go", [{"role": "system", "content": "Mine."}])
    assert [system_of(request)[:5] for request in model.requests] == ["Mine.", "You d"]


@pytest.mark.parametrize("source", ["memory", "history"])
async def test_wherever_it_is_left_a_resumed_turn_goes_on_under_the_agent_that_had_it(source):
    @tool(idempotent=True)
    async def slow():
        await asyncio.sleep(0.005)
        return "the desk's tool"

    @llm_chat(ScriptedModel(lambda request: system_of(request)))
    async def billing(message):
        """Bill {tenant}."""

    def start():
        memory = SelfReference(":memory:") if source == "memory" else None
        model = ScriptedModel(lambda _: [TO_BILLING, Call("slow")])
        desk = named("desk", model, slow, handoffs=[billing], self_reference=memory)
        return desk, desk("go", _template_params={"tenant": "Acme"})

    for moment in range(1, len(await collect(start()[1]))):
        (desk, stream), left = start(), Outputs()
        async with aclosing(stream):
            while len(left) < moment:
                left.append(await anext(stream))
        given = (
            {} if source == "memory" else {"history": left.history, "_template_params": {"tenant": "Acme"}}
        )
        outputs = await collect(desk.resume(**given))
        assert (outputs.text, outputs[-1].agent_name, outputs.results[1]) == (
            "Bill Acme.",
            "billing",
            "the desk's tool",
        )


async def test_a_compaction_keeps_who_has_the_turn_and_an_agent_that_is_gone_is_named():
    replies = [QuotaError("no credit"), "Paid."]
    model = ScriptedModel(
        lambda r: "Short." if is_summary_request(r.messages) else replies.pop(0), context_window=4000
    )
    memory = SelfReference(":memory:")
    desk = named("desk", ScriptedModel(TO_BILLING), handoffs=[named("billing", model)], self_reference=memory)
    with pytest.raises(QuotaError):
        await desk.run("go", chatter(20))
    assert len(memory.list_transcripts("desk")) == 2
    with pytest.raises(ConfigError, match="handed to billing, which is not in desk's handoffs"):
        await collect(desk.using(handoffs=[]).resume())
    assert (await collect(desk.resume())).text == "Paid."


async def test_a_fork_is_of_the_agent_that_has_the_turn():
    def reply(request):
        last = request.messages[-1]["content"]
        return Call("execute_code", code=FORK) if "transferred" in last else f"billing: {last}"

    repl = PyRepl()
    billing = named("billing", ScriptedModel(reply), *repl.toolset)
    desk = named(
        "desk", ScriptedModel(TO_BILLING), handoffs=[billing], self_reference=SelfReference(":memory:")
    )
    assert "billing: sub" in (await desk.run("go")).response
    repl.close()


def test_two_targets_of_one_name_are_refused():
    billing = named("billing", "local")
    with pytest.raises(ConfigError, match="two tools are named transfer_to_billing"):
        make_agent("local", handoffs=[billing, billing.using(deps=1)])


async def test_a_transfer_whose_result_a_hook_has_cached_is_stored_as_one():
    cache = {}

    async def cached(ctx, call, run):
        return cache.get(call.tool_name) or cache.setdefault(call.tool_name, await run())

    billing = named("billing", ScriptedModel("Paid.", QuotaError("no credit"), "Paid again."))
    desk = named(
        "desk", ScriptedModel(TO_BILLING, TO_BILLING), handoffs=[billing], hooks=[hook(around_tool=cached)]
    )
    desk = desk.using(self_reference=SelfReference(":memory:"))
    await desk.run("go")
    with pytest.raises(QuotaError):
        await desk.run("again")
    assert (await collect(desk.resume())).text == "Paid again."


@pytest.mark.parametrize(("approver", "runs"), [(lambda call: False, False), (None, True)])
async def test_the_turn_s_approver_stays_and_the_target_s_counts_only_without_one(approver, runs):
    pay = tool(name="pay", requires_approval=True)(lambda: "paid")
    billing = named("billing", ScriptedModel(Call("pay"), "ok"), pay, approve=lambda call: True)
    outputs = await collect(
        named("desk", ScriptedModel(TO_BILLING), handoffs=[billing])("go", _approve=approver)
    )
    assert (outputs.results[1] == "paid") == runs
