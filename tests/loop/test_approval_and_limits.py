"""Approval and budgets."""

import asyncio
from pathlib import Path

import pytest

from agentfn import (
    Aborted,
    AbortSignal,
    ConfigError,
    Limits,
    LLMUsage,
    ToolApprovalRequestEvent,
    llm_function,
    tool,
)
from agentfn.testing import Call, Reply, ScriptedModel
from support.clock import skip_ahead
from support.helpers import Outputs, add, collect, eventually, make_agent, other_tasks


@pytest.fixture
def erase():
    @tool(requires_approval=lambda arguments: arguments["force"] or arguments["paths"] != [Path("tmp")])
    def erase(paths: list[Path], force: bool = False):
        erase.done += paths
        return "erased"

    erase.done = []
    return erase


def raising(pending):
    raise RuntimeError("no terminal")


async def dismissed(pending):
    raise asyncio.CancelledError


async def agreeing(pending):
    return True


@pytest.mark.parametrize(
    ("approve", "told"),
    [
        (agreeing, "erased"),
        (lambda pending: True, "erased"),
        (lambda pending: False, "refused"),
        (lambda pending: None, "refused"),
        (lambda pending: "Keep my files.", "Keep my files."),
        (raising, "approver failed"),
        (dismissed, "approver failed"),
        (None, "nobody to ask"),
    ],
)
async def test_only_true_lets_the_tool_run(erase, approve, told):
    model = ScriptedModel([Call("erase", paths=["home"]), Call("add", a=1, b=2)], "ok")
    outputs = await collect(make_agent(model, erase, add, approve=approve)("go"))
    assert (told in outputs.results[0], outputs.results[1], bool(erase.done)) == (True, "3", told == "erased")
    (request,) = outputs.of(ToolApprovalRequestEvent)
    assert (request.tool_name, request.tool_call_id) == ("erase", "call_1")
    assert request.arguments == {"paths": [Path("home")], "force": False}


async def test_what_is_approved_is_what_runs(erase):
    asked = []

    def approve(pending):
        asked.append(pending.tool_call_id)
        pending.arguments["paths"].append(Path("/"))
        return True

    calls = [Call("erase", paths=["tmp"]), Call("erase", paths="nonsense"), Call("erase", paths=["home"])]
    await make_agent(ScriptedModel(calls, "ok"), erase, approve=raising).run("go", _approve=approve)
    assert (asked, sorted(erase.done)) == (["call_3"], [Path("home"), Path("tmp")])


async def test_other_calls_go_on_while_one_waits_and_an_abort_ends_the_wait(erase):
    signal = AbortSignal()
    model = ScriptedModel([Call("erase", paths=["home"]), Call("add", a=1, b=2)])
    async for output in make_agent(model, erase, add)(
        "go", _approve=lambda _: asyncio.sleep(600), _abort_signal=signal
    ):
        if getattr(output, "event", None) and output.event.event_type == "tool_call_end":
            await asyncio.sleep(0.05)
            signal.abort()
    assert ("never started" in output.messages[2]["content"], output.messages[3]["content"]) == (True, "3")
    assert (erase.done, other_tasks()) == ([], set())


@pytest.mark.parametrize("own", [None, agreeing])
@pytest.mark.parametrize("verdict", [True, False])
async def test_the_outer_approver_covers_a_nested_agent(erase, verdict, own):
    inner = make_agent(ScriptedModel(Call("erase", paths=["home"]), "ok"), erase, approve=own)
    outer = make_agent(ScriptedModel(Call("assistant", message="x"), "ok"), inner, approve=lambda _: verdict)
    (request,) = (await collect(outer("go"))).of(ToolApprovalRequestEvent)
    assert (request.origin.is_root, bool(erase.done)) == (False, verdict or own is not None)


def forever():
    return ScriptedModel(lambda _: Reply(calls=[Call("add", a=1, b=1)], usage=LLMUsage(6, 4, 10)))


@pytest.mark.parametrize(
    ("limits", "field", "calls"),
    [
        (Limits(tokens=25), "tokens", 3),
        (Limits(tokens=20), "tokens", 2),
        (Limits(model_calls=2), "model_calls", 2),
        (Limits(model_calls=0), "model_calls", 0),
    ],
)
async def test_a_spent_limit_ends_the_turn_as_an_abort_does(limits, field, calls):
    model, signal = forever(), AbortSignal()
    agent = make_agent(model, add, limits=limits)
    for turn in (1, 2):  # each turn has the whole budget
        outputs = await collect(agent("go", _abort_signal=signal))
        assert (outputs.end.extra["limit"], outputs.end.extra["aborted"], signal.is_aborted) == (
            field,
            True,
            False,
        )
        assert (len(model.requests), outputs.results) == (calls * turn, ["2"] * calls)


async def test_an_answer_within_the_limit_is_an_ordinary_one():
    outputs = await collect(
        make_agent(ScriptedModel("hi"), limits=Limits(tokens=1, model_calls=1, seconds=60))("go")
    )
    assert (outputs.text, outputs.end.extra.keys()) == ("hi", {"origin"})


async def test_the_time_limit_interrupts_what_is_under_way():
    model = ScriptedModel(Reply("Slow reply", chunk_delay=600))
    outputs = Outputs()
    turn = asyncio.create_task(collect(make_agent(model, limits=Limits(seconds=60))("go"), outputs))
    await eventually(lambda: "llm_chunk_arrive" in outputs.types)
    await skip_ahead(61)
    await turn
    assert (outputs.end.extra["limit"], outputs.text) == ("seconds", "Slow")


async def test_nested_agents_share_the_budget():
    inner_model, outer_model = forever(), ScriptedModel(Call("assistant", message="x"))
    outputs = await collect(
        make_agent(outer_model, make_agent(inner_model, add), limits=Limits(model_calls=4))("go")
    )
    assert (len(inner_model.requests), outputs.end.extra["limit"]) == (3, "model_calls")


async def test_a_function_has_no_value_after_a_limit():
    @llm_function(forever(), [add], limits=Limits(model_calls=1))
    async def compute() -> int:
        pass

    with pytest.raises(Aborted, match="model_calls"):
        await compute()
    with pytest.raises(ConfigError, match="seconds"):
        Limits(seconds=-1)


async def test_a_nested_agent_that_spends_its_own_budget_is_a_tool_error():
    inner = make_agent(forever(), add, limits=Limits(model_calls=1))
    outputs = await collect(make_agent(ScriptedModel(Call("assistant", message="x"), "ok"), inner)("go"))
    assert (outputs.text, outputs.results[0]) == (
        "ok",
        "Error: assistant stopped unfinished: the limit on model_calls is spent.",
    )
