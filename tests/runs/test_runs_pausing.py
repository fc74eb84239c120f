"""Runs that pause and runs that are steered, under both drivers."""

import asyncio
import gc
import os
import random

import pytest

from agentfn import (
    LATER,
    AgentError,
    AuthenticationError,
    ConfigError,
    Limits,
    PausedError,
    SelfReference,
    ServerError,
    ToolApprovalRequestEvent,
    ToolError,
    UserMessageEvent,
    llm_chat,
    with_event_observer,
)
from agentfn.testing import Call, Reply, ScriptedModel
from support.helpers import PNG, Outputs, add, collect, eventually, image, other_tasks
from support.rigs.cluster import assert_whole
from support.rigs.sites import also_pooled, by_round, until
from support.scenes import COST, ERASE, LOCATE, SECRET, Hide, all_given, contents, priced, whose

pytestmark = pytest.mark.filterwarnings("ignore:the docstring of .* has {who}")


def gated():
    """A tool that runs until it is let go."""
    began, go = asyncio.Event(), asyncio.Event()

    async def wait():
        began.set()
        await go.wait()
        return "waited"

    return wait, began, go


def numbers(outputs):
    return [event.origin.event_seq for event in outputs.events]


@also_pooled
@pytest.mark.contract
async def test_a_paused_run_goes_on_after_a_restart_with_no_gap(site, erase):
    model = by_round([ERASE, Call("locate"), Call("add", a=1, b=2)], "ok")
    remote = await site.serve(model, erase, LOCATE, add, approve=LATER)
    first = await collect(remote("go", _run_id=site.id))
    approval, external = first[-1].pending
    assert (first[-1].status, await remote.status(site.id)) == ("paused", "paused")
    assert await collect(remote.attach(site.id)) == first
    assert not await remote.send(site.id, "hello?")
    await site.stop_workers()

    remote = await site.serve()
    await remote.answer(site.id, {external.id: ["Oslo", image(PNG)]})
    second = await collect(remote.attach(site.id, after=len(first.events)))
    assert (second[-1].pending, erase.done) == ([approval], [])
    await asyncio.gather(*(remote.answer(site.id, {approval.id: True, external.id: "no"}) for _ in "abc"))
    whole = await collect(remote.attach(site.id))
    assert (whole.results, whole.text, erase.done) == (["erased", "Oslo", "3"], "ok", ["home"])
    assert whole.history[-2]["content"][1]["type"] == "image_url"
    assert numbers(whole) == list(range(1, len(whole)))
    assert whole.events[: len(first) + len(second) - 2] == first.events + second.events
    assert (whole.end.total_iterations, whole.end.total_llm_calls, whole.end.total_tool_calls) == (2, 2, 3)
    await remote.answer(site.id, {approval.id: False})
    assert (await remote.status(site.id), whole[-1].pending) == ("completed", [])


async def test_a_run_s_events_are_those_of_a_local_turn_and_its_resume(site, erase):
    model = by_round([ERASE, Call("add", a=1, b=2)], "ok")
    remote = await site.serve(model, erase, add, approve=LATER)
    local = site.agent.using(self_reference=SelfReference(":memory:"))
    first = await collect(local("go"))
    second = await collect(local.resume(_answers=all_given(first[-1], True)))
    await remote.answer(site.id, all_given(await remote.run("go", _run_id=site.id), True))
    assert sorted((await collect(remote.attach(site.id))).types) == sorted(first.types + second.types)


async def test_wrong_answers_are_refused_and_a_failure_is_a_result(site, erase):
    remote = await site.serve(by_round([ERASE, Call("locate")], "ok"), erase, LOCATE)
    approval, external = (await remote.run("go", _run_id=site.id, _approve=LATER)).pending
    with pytest.raises(ValueError, match="has the id 'other'"):
        await remote.answer(site.id, {approval.id: True, "other": True})
    with pytest.raises(TypeError, match="True, False or a reason"):
        await remote.answer(site.id, {approval.id: 1})
    for order in (remote.answer("other", {}), remote.send("other", "hi"), remote.status("other")):
        with pytest.raises(AgentError, match="no run 'other'"):
            await order
    assert await remote.status(site.id) == "paused"
    await remote.answer(site.id, {approval.id: "Keep it.", external.id: ToolError("No GPS.")})
    refused, failed = (await collect(remote.attach(site.id))).results
    assert ("Keep it." in refused, failed, erase.done) == (True, "Error: No GPS.", [])


async def test_an_answer_that_comes_before_the_pause_is_not_lost(site, erase):
    wait, _, go = gated()
    remote = await site.serve(by_round([ERASE, Call("wait")], "ok"), erase, wait, approve=LATER)
    outputs = await until("tool_approval_request", remote("go", _run_id=site.id))
    await remote.answer(site.id, {outputs.end.id: True})
    go.set()
    assert (await collect(remote.attach(site.id))).results == ["erased", "waited"]


async def test_a_run_that_waits_for_a_client_is_running_and_takes_an_answer(site, erase):
    remote = await site.serve(by_round(ERASE, "ok"), erase)
    outputs = await until("tool_approval_request", remote.attach(await remote.start("go", _run_id=site.id)))
    assert await remote.status(site.id) == "running"
    await remote.answer(site.id, {outputs.end.id: True})
    await remote.answer(site.id, {outputs.end.id: False})
    outputs = await collect(remote.attach(site.id))
    assert (outputs.results, outputs.types.count("react_end")) == (["erased"], 1)


async def test_a_client_s_approver_may_put_a_call_off(site, erase):
    remote = await site.serve(by_round(ERASE, "ok"), erase)
    result = await remote.run("go", _run_id=site.id, _approve=lambda call: LATER)
    assert result.status == "paused"
    await remote.answer(site.id, all_given(result, True))
    outputs = await collect(remote.attach(site.id))
    assert (outputs.results, len(outputs.of(ToolApprovalRequestEvent))) == (["erased"], 1)


async def test_a_nested_agent_s_request_and_its_progress_outlive_their_worker(site, erase):
    wait, began, _ = gated()

    @llm_chat(by_round([ERASE, Call("locate")], Call("wait"), "inner done"), [erase, LOCATE, wait])
    async def inner():
        """Help."""

    remote = await site.serve(by_round(Call("inner"), "ok"), inner, approve=LATER)
    await remote.answer(site.id, all_given(await remote.run("go", _run_id=site.id), True))
    await began.wait()
    await site.stop_workers()
    outputs = await collect((await site.serve()).attach(site.id))
    assert (outputs.results, erase.done) == (["inner done"], ["home"])


@pytest.mark.contract
async def test_an_abort_ends_a_paused_run_and_frees_its_conversation(site, erase):
    remote = await site.serve(ScriptedModel(ERASE, "ok"), erase, approve=LATER, self_reference_key="ann")
    result = await remote.run("go", _run_id=site.id)
    await site.stop_workers()
    await remote.abort(site.id, "never mind")
    outputs = await collect(remote.attach(site.id))
    assert outputs.types[-3:] == ["react_end", "react_start", "react_end"]
    assert (outputs[-1].status, outputs[-1].pending, outputs.end.extra["abort_reason"]) == (
        "aborted",
        [],
        "never mind",
    )
    await remote.answer(site.id, all_given(result, True))
    assert (await remote.status(site.id), SelfReference(site.url).pending("ann")) == ("aborted", [])
    assert ((await (await site.serve()).run("next")).response, erase.done) == ("ok", [])


@pytest.mark.contract
async def test_a_new_run_on_a_paused_key_must_answer_and_then_takes_its_place(site, erase):
    remote = await site.serve(ScriptedModel(ERASE, "ok"), erase, approve=LATER, self_reference_key="ann")
    result = await remote.run("go", _run_id=site.id)
    with pytest.raises(PausedError) as raised:
        await remote.run("next")
    assert (raised.value.pending, await remote.status(site.id)) == (result.pending, "paused")
    last = await remote.run("next", _answers=all_given(result, True))
    assert contents(last.messages) == ["go", None, "erased", "next", "ok"]
    assert (await remote.status(site.id), SelfReference(site.url).snapshot_history("ann")) == (
        "aborted",
        last.messages,
    )


async def test_a_paused_run_is_not_pruned_and_its_budget_goes_on(site, erase):
    options = {"approve": LATER, "limits": Limits(model_calls=2, seconds=2), "worker": {"keep_seconds": 1}}
    remote = await site.serve(priced(ERASE, "other", Call("add", a=1, b=2)), erase, add, **options)
    result = await remote.run("go", _run_id=site.id)
    await remote.run("another")
    await asyncio.sleep(2)
    await eventually(lambda: site.count("runs") == 1)
    await remote.answer(site.id, all_given(result, True))
    outputs = await collect(remote.attach(site.id))
    assert (outputs.end.extra["limit"], outputs[-1].cost) == ("model_calls", 2 * COST)
    assert outputs.end.total_execution_time < 2


async def test_the_status_of_each_ending(site):
    model = ScriptedModel("ok", AuthenticationError("no"), Call("add", a=1, b=2))
    remote = await site.serve(model, add, limits=Limits(model_calls=1))
    for status in ("completed", "failed", "limit"):
        await asyncio.gather(remote.run("go", _run_id=site.id + status), return_exceptions=True)
        assert await remote.status(site.id + status) == status


@also_pooled
@pytest.mark.contract
async def test_a_message_reaches_the_next_model_call_and_no_row_has_what_a_hook_removes(site):
    wait, began, go = gated()
    remote = await site.serve(model := by_round(Call("wait"), "ok"), wait, hooks=[Hide()])
    await remote.start("go", _run_id=site.id)
    await began.wait()
    assert await remote.send(site.id, f"It is {SECRET}.") and await remote.send(site.id, "More.")
    go.set()
    outputs = await collect(remote.attach(site.id))
    assert contents(model.requests[1].messages[-3:]) == ["waited", "It is [card].", "More."]
    assert [event.message for event in outputs.of(UserMessageEvent)] == outputs.history[3:5]
    assert (await remote.send(site.id, "late"), SECRET in site.dump()) == (False, False)


@pytest.mark.contract
async def test_messages_that_race_with_the_end_are_answered_or_refused(site):
    remote = await site.serve(ScriptedModel(lambda _: Reply("ok", delay=0.02)))

    async def race(number):
        run_id = await remote.start("go")
        await until("llm_call_start", remote.attach(run_id))
        await asyncio.sleep(number / 400)
        accepted = await remote.send(run_id, "more")
        history = (await collect(remote.attach(run_id))).history
        assert contents(history) == ["go", "ok", *["more", "ok"] * accepted]

    await asyncio.gather(*map(race, range(20)))


async def test_a_message_outlives_a_lost_worker_a_failed_attempt_and_an_abort(site):
    wait, began, _ = gated()
    model = ScriptedModel(Call("wait"), Reply(delay=0.3, error=ServerError("down")), Call("wait"))
    remote = await site.serve(model, wait, self_reference_key="ann")
    await remote.start("go", _run_id=site.id)
    await began.wait()
    assert await remote.send(site.id, "one")
    await site.stop_workers()
    began.clear()
    assert await remote.send(site.id, "two")
    remote = await site.serve()
    await until("llm_call_error", remote.attach(site.id))
    assert await remote.send(site.id, "three")
    await began.wait()
    assert await remote.send(site.id, "four")
    await site.stop_workers()
    await remote.abort(site.id)
    assert not await remote.send(site.id, "five")
    outputs = await collect((await site.serve()).attach(site.id))
    said = [message["content"] for message in outputs.history if message["role"] == "user"]
    assert (said, len(outputs.of(UserMessageEvent))) == (["go", "one", "two", "three", "four"], 4)
    assert SelfReference(site.url).snapshot_history("ann") == outputs.history


async def test_a_message_that_comes_during_a_failover_is_in_the_model_call_that_is_retried(site):
    remote = await site.serve(model := ScriptedModel(Reply("lost", delay=60), "ok"))
    await until("llm_call_start", remote("go", _run_id=site.id))
    await eventually(lambda: model.requests)
    await site.stop_workers()
    assert await remote.send(site.id, "more")
    outputs = await collect((await site.serve()).attach(site.id))
    lost, retried = ["llm_call_start", "custom_event", "llm_call_error"], ["user_message", "llm_call_start"]
    assert outputs.types[2:7] == [*lost, *retried]
    assert contents(model.requests[1].messages[1:]) == ["go", "more"]
    assert_whole(outputs)


async def test_setup_gives_a_run_its_deps_again_after_a_pause(site, erase):
    async def setup(run_data):
        if run_data is None:
            raise LookupError("whose run is this?")
        return {"deps": run_data["user"], "approve": LATER, **run_data.get("more", {})}

    model = by_round(ERASE, Call("whose"), "ok")
    remote = await site.serve(model, erase, whose, worker={"setup": setup})
    result = await collect(
        remote.attach(await remote.start("go", _run_id=site.id, _run_data={"user": "ann"}))
    )
    await site.stop_workers()
    remote = await site.serve(worker={"setup": setup})
    await remote.answer(site.id, all_given(result[-1], True))
    assert (await collect(remote.attach(site.id))).results == ["erased", "ann"]
    with pytest.raises((AgentError, LookupError), match="whose run"):
        await collect(remote("go"), Outputs())
    keyed = remote.run("go", _run_data={"user": "bo", "more": {"self_reference_key": "bo"}})
    if site.address:  # a client has no setup, and it settles the key
        with pytest.raises(ConfigError, match="another memory key"):
            await keyed
    else:
        assert (await keyed).pending == SelfReference(site.url).pending("bo") != []


@pytest.mark.timeout(3600)
async def test_many_paused_runs_hold_nothing_and_any_can_be_answered_after_a_restart(site, erase):
    """`make soak` runs it with 10,000."""
    count, results = int(os.environ.get("PAUSED_RUNS", 100)), {}

    def reply(request):
        return "ok" if len(request.messages) > 2 else Call("erase", path=request.messages[1]["content"])

    async def pause(numbers):
        for number in numbers:
            results[number] = await remote.run(str(number), _run_id=f"{site.id} {number}")

    def held():
        gc.collect()
        return len(other_tasks()), len(os.listdir("/proc/self/fd"))

    slots = {"concurrency": 8} if site.address else {}
    remote = await site.serve(ScriptedModel(reply), erase, approve=LATER, worker=slots)
    await asyncio.gather(*(pause(range(lane, 48, 8)) for lane in range(8)))  # every connection is open by now
    tasks, files = held()
    await asyncio.gather(*(pause(range(48 + lane, count, 8)) for lane in range(8)))
    await eventually(lambda: (now := held())[0] <= tasks and now[1] <= files)
    assert site.sql("SELECT count(*) FROM agentfn_keys WHERE holder IS NOT NULL") == [(0,)]
    assert [result.status for result in results.values()] == ["paused"] * count
    await site.stop_workers()

    remote, chosen = await site.serve(), random.Random(1).sample(range(count), 20)
    for number in chosen:
        await remote.answer(run_id := f"{site.id} {number}", all_given(results[number], True))
        assert (await collect(remote.attach(run_id))).text == "ok"
    assert erase.done == [*map(str, chosen)]


async def test_an_answered_run_comes_before_any_other_turn_and_verdict(site, erase):
    async def slowly(run_data):
        await asyncio.sleep(0.3)

    model = ScriptedModel(ERASE, "kept", "next done")
    options = {"self_reference": SelfReference(site.url), "self_reference_key": "ann", "approve": LATER}
    remote = await site.serve(model, erase, worker={"setup": slowly}, **options)
    result = await remote.run("go", _run_id=site.id)
    await remote.answer(site.id, all_given(result, False))
    assert SelfReference(site.url).pending("ann") == []
    last = await site.agent.run("next", _answers=all_given(result, True))
    assert (contents(last.messages)[3:], erase.done) == (["kept", "next", "next done"], [])
    assert await remote.status(site.id) == "completed"


@pytest.mark.parametrize("page", [2, 3])
async def test_a_reader_that_an_answer_overtakes_ends_at_its_pause(site, erase, monkeypatch, page):
    monkeypatch.setattr(
        "agentfn.storage.runs.log.BATCHES_AT_ONCE", page
    )  # one of them reaches past the pause
    remote = await site.serve(ScriptedModel(ERASE, AuthenticationError("no")), erase, approve=LATER)
    paused = await collect(remote("go", _run_id=site.id))
    late = Outputs([await anext(reader := remote.attach(site.id))])
    await remote.answer(site.id, all_given(paused[-1], True))
    with pytest.raises(AuthenticationError):
        await collect(remote.attach(site.id))
    await collect(reader, late)
    assert (late, late[-1].status) == (paused, "paused")


async def test_a_setup_that_fails_once_after_an_answer_is_tried_again(site, erase):
    failures = []

    def setup(run_data):
        if failures and (failure := failures.pop()):
            raise failure
        return run_data

    remote = await site.serve(by_round(ERASE, "ok"), erase, approve=LATER, worker={"setup": setup})
    result = await remote.run("go", _run_id=site.id)
    failures += [ConnectionError()] + [None] * (not site.address)  # `answer` calls a setup that it has
    await remote.answer(site.id, all_given(result, True))
    assert ((await collect(remote.attach(site.id))).text, failures, erase.done) == ("ok", [], ["home"])
    with pytest.raises(ConfigError, match="setup cannot give return_mode"):
        await remote.run("go", _run_data={"return_mode": "raw"})


@pytest.mark.parametrize("how", ["resumed", "deleted"])
async def test_a_paused_run_is_ended_and_pruned_once_its_turn_is_gone(site, erase, how):
    memory, model = SelfReference(site.url), by_round([ERASE, ERASE], "ok")
    remote = await site.serve(model, erase, approve=LATER, self_reference=memory, worker={"keep_seconds": 1})
    gone, stays = [await remote.run("go", _run_id=site.id + k, _self_reference_key=k) for k in "ab"]
    await collect(site.agent.resume(_answers={stays.pending[0].id: True}, _self_reference_key="b"))
    if how == "deleted":
        memory.delete("a")
    else:
        await collect(site.agent.resume(_answers=all_given(gone, True), _self_reference_key="a"))
    await eventually(lambda: site.count("runs") == 1)
    await remote.answer(site.id + "b", all_given(stays, True))
    assert (await collect(remote.attach(site.id + "b"))).results == ["erased"] * 2


@pytest.mark.parametrize("site_kind", ["background sqlite"])  # where it takes a known number of rounds
async def test_a_worker_that_is_stopped_at_any_moment_of_a_pause_leaves_the_key_free(site, erase):
    async def stop(rounds):
        for _ in range(rounds):
            await asyncio.sleep(0)
        await site.stop_workers()

    async def observe(event):
        if event.event_type == "react_end" and not stopping.done():
            stopping.set_result(asyncio.create_task(stop(rounds)))

    site.define(by_round(ERASE, "ok", "Bye"), erase, approve=LATER)
    site.agent = with_event_observer(observe)(site.agent)
    for rounds in range(20):
        stopping, key = asyncio.Future(), f"{site.id}-{rounds}"
        await (await site.serve()).start("go", _run_id=key, _self_reference_key=key)
        await (await stopping)
        remote = await site.serve()
        (call,) = (await collect(remote.attach(key))).end.pending
        await remote.answer(key, {call.id: True})
        assert (await collect(remote.attach(key))).text == "ok"
        async with asyncio.timeout(30):  # a key that is still held would be waited for much longer
            assert (await collect(remote("Thanks", _self_reference_key=key))).text == "Bye"
