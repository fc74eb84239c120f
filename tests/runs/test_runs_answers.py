"""Which answers a run takes, under both drivers."""

import asyncio

import pytest

from agentfn import LATER, BackgroundAgent, SelfReference, llm_chat, tool
from agentfn.testing import Call
from support.clock import skip_ahead
from support.helpers import collect, make_agent
from support.rigs.sites import by_round, until
from support.scenes import ERASE, all_given

pytestmark = pytest.mark.filterwarnings("ignore:the docstring of .* has {who}")


def held(**options):
    """A tool that runs until it is let go."""
    began, go = asyncio.Event(), asyncio.Event()

    @tool(**options)
    async def hold():
        """Wait."""
        began.set()
        await go.wait()

    return hold, began, go


@pytest.mark.contract
async def test_of_answers_that_arrive_together_only_the_one_that_counts_is_confirmed(site, erase):
    remote = await site.serve(by_round(ERASE, "ok"), erase, approve=LATER)
    (call,) = (await remote.run("go", _run_id=site.id)).pending
    yes, no = await asyncio.gather(*(remote.answer(site.id, {call.id: each}) for each in (True, False)))
    await collect(remote.attach(site.id))
    assert (yes, no, erase.done) in [([call.id], [], ["home"]), ([], [call.id], [])]
    assert await remote.answer(site.id, {call.id: True}) == []


async def test_a_call_of_an_earlier_pause_is_closed_while_the_run_goes_on(site, erase):
    hold, began, go = held(requires_approval=True)
    remote = await site.serve(by_round(ERASE, Call("hold"), "ok"), erase, hold, approve=LATER)
    (first,) = (await remote.run("go", _run_id=site.id)).pending
    assert await remote.answer(site.id, {first.id: True}) == [first.id]
    (second,) = (await collect(remote.attach(site.id)))[-1].pending
    assert await remote.answer(site.id, {first.id: False, second.id: True}) == [second.id]
    await began.wait()
    assert await remote.answer(site.id, {first.id: False, second.id: False}) == []
    go.set()


@pytest.mark.parametrize("nested", [False, True])
async def test_calls_that_the_agent_s_own_approver_has_decided_are_closed(site, erase, nested):
    hold, began, go = held(requires_approval=not nested)

    @llm_chat(by_round(ERASE, "done"), [erase])
    async def inner():
        """Help."""

    model = by_round(Call("inner") if nested else ERASE, Call("hold"), "ok")
    remote = await site.serve(model, erase, hold, inner, approve=lambda call: True)
    outputs = await until("tool_approval_request", remote("go", _run_id=site.id), count=2 - nested)
    await began.wait()
    asked = [event.id for event in outputs.events if event.event_type == "tool_approval_request"]
    assert await remote.answer(site.id, dict.fromkeys(asked, False)) == []
    go.set()


@pytest.mark.parametrize("verdict", [True, LATER])
async def test_an_answer_waits_to_see_if_the_agent_s_own_approver_leaves_the_call_open(site, erase, verdict):
    decided = asyncio.Event()

    async def approve(call):
        await decided.wait()
        return verdict

    remote = await site.serve(by_round(ERASE, "ok"), erase, approve=approve)
    asked = (await until("tool_approval_request", remote("go", _run_id=site.id))).end.id
    answering = asyncio.create_task(remote.answer(site.id, {asked: False}))
    await asyncio.wait([answering], timeout=0.15)
    decided.set()
    taken = await answering
    await collect(remote.attach(site.id))
    assert (taken, erase.done) == (([asked], []) if verdict is LATER else ([], ["home"]))


async def test_a_nested_agent_s_call_that_runs_with_its_own_approval_takes_no_answer(tmp_path):
    hold, began, go = held(requires_approval=True)

    @llm_chat(by_round(Call("hold"), "done"), [hold])
    async def inner():
        """Help."""

    agent = make_agent(by_round(Call("inner"), "ok"), inner, approve=lambda call: True)
    runs = BackgroundAgent(agent, SelfReference(tmp_path / "runs.db", lease_seconds=600))
    asked = (await until("tool_approval_request", runs("go", _run_id="r"))).end.id
    await began.wait()
    answering = asyncio.create_task(runs.answer("r", {asked: False}))
    while not answering.done():
        await skip_ahead(5)
    go.set()
    assert (await answering, (await collect(runs.attach("r"))).text) == ([], "ok")


async def test_a_call_that_was_answered_outside_its_run_is_closed(site, erase):
    options = {"approve": LATER, "self_reference": SelfReference(site.url)}
    remote = await site.serve(by_round(ERASE, "ok"), erase, **options)
    result = await remote.run("go", _run_id=site.id)
    await collect(site.agent.resume(_answers=all_given(result, False)))
    assert (await remote.answer(site.id, all_given(result, True)), erase.done) == ([], [])


async def test_an_error_of_setup_reaches_whoever_answers_and_the_call_still_waits(tmp_path, erase):
    unpaid = []

    def setup(run_data):
        if unpaid:
            raise PermissionError("pay first")

    agent = make_agent(by_round(ERASE, "ok"), erase, approve=LATER)
    runs = BackgroundAgent(agent, tmp_path / "runs.db", setup)
    (call,) = (await runs.run("go", _run_id="r")).pending
    unpaid.append(True)
    with pytest.raises(PermissionError, match="pay first"):
        await runs.answer("r", {call.id: False})
    assert await runs.status("r") == "paused"
    unpaid.clear()
    assert await runs.answer("r", {call.id: True}) == [call.id]
    assert (await collect(runs.attach("r"))).results == ["erased"]
