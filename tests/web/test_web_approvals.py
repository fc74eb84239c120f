"""The routes by which a manager decides a call, and the turn that follows."""

import asyncio
from contextlib import asynccontextmanager
from datetime import datetime

import pytest

from agentfn import ConfigError, SelfReference, Tool, llm_chat
from agentfn.testing import Call, ScriptedModel
from support.helpers import eventually, make_agent
from support.rigs.stage import (
    ROLES,
    Managed,
    Served,
    app_of,
    client_of,
    parts,
    pending_id,
    serving,
    texts,
)

APPROVED = "The request for repay was approved."


@pytest.fixture
def stage():
    return Managed()


@pytest.fixture
def served(stage, store):
    with serving(stage, store) as running:
        yield running


@pytest.fixture
def meg(ann):
    return ann.as_user("meg")


@asynccontextmanager
async def ann_at(stage, store, **options):
    with serving(stage, store, **options) as served:
        async with client_of(served) as ann:
            yield ann


async def asked(customer, order=7, thread="t"):
    turn = await customer.say(f"repay {order}", thread)
    assert (turn["status"], texts(turn)[-1]) == ("completed", "A manager is asked.")
    return (await customer.as_user("max" if customer.user == "meg" else "meg").approvals())[-1]


@pytest.mark.contract
async def test_the_first_answer_counts_also_after_a_restart(ann, meg, served, stage):
    await ann.say("my secret is xyzzy")
    call = await asked(ann)
    assert texts(await ann.say("any news?"))[-1] == "You said: any news?"
    await asyncio.to_thread(served.restart)
    about = {"tool_name": "repay", "arguments": {"order": 7, "note": ""}, "user_id": "ann", "role": "manager"}
    listed = [{"id": call["id"], "asked_at": call["asked_at"], **about}]
    assert ((await meg.get("approvals")).json, stage.refunds) == (
        {"approvals": listed, "has_more": False},
        [],
    )

    first = await meg.decide(call, reason="Fine.", arguments={"order": 1})
    decided_at = first.json["decided_at"]
    decision = {"approved": True, "reason": "Fine.", "decided_by": "meg", "decided_at": decided_at}
    assert (first.status, first.json) == (200, decision)
    assert datetime.fromisoformat(call["asked_at"]) < datetime.fromisoformat(decided_at)
    *_, turn = await ann.ended_turns(4)
    assert (turn["parts"][0]["name"], turn["parts"][0]["text"]) == ("news", APPROVED)
    assert (texts(turn), stage.seen[0]) == (["News: repaid 7"], "my secret is xyzzy")
    await asyncio.to_thread(served.restart)
    for manager, approved in (("meg", True), ("max", False)):
        late = await ann.as_user(manager).decide(call, approved)
        assert (late.status, late.json) == (409, {"error": late.json["error"], **decision})
    assert (await meg.approvals(), stage.refunds, len(await ann.turns())) == ([], [(7, "ann")], 4)
    assert (await meg.get("threads/t")).status == (await meg.get(f"runs/{turn['run_id']}")).status == 404


async def test_a_refusal_s_reason_goes_to_the_model_alone(ann, meg, stage):
    stage.scenes["a fraud."] = ["I am sorry."]
    assert (await meg.decide(await asked(ann), False, reason="Suspected: a fraud.")).status == 200
    turns = await ann.ended_turns(2)
    assert (turns[1]["parts"][0]["text"], texts(turns[1])) == (
        "The request for repay was refused.",
        ["I am sorry."],
    )
    assert "Suspected: a fraud." in stage.seen[-1] and stage.refunds == []
    run = f"runs/{turns[1]['run_id']}"
    for path in ("threads", "threads/t", "threads/t?format=ag-ui", "ai-sdk/t/stream", run, f"{run}/events"):
        answer = await ann.get(path)
        assert answer.status == 200 and "fraud" not in answer.text and "meg" not in answer.text


async def test_only_another_user_with_the_role_sees_and_decides_a_call(ann, meg, stage):
    calls = [await asked(ann), await asked(meg, 8)]
    assert (await ann.as_user(None).get("approvals")).status == 401
    for user, listed in {"ann": [], "lou": [], "meg": calls[:1], "max": calls}.items():
        assert await ann.as_user(user).approvals() == listed
    refused = [(None, 0, 401), ("ann", 0, 404), ("lou", 0, 404), ("meg", 1, 403)]
    for is_decided in (False, True):
        for user, number, status in refused:
            answer = await ann.as_user(user).decide(calls[number])
            assert (answer.status, [*answer.json]) == (status, ["error"])
        for call in () if is_decided else calls:
            assert (await ann.as_user("max").decide(call, False)).status == 200
    assert stage.refunds == []


async def test_the_customer_cannot_answer_it_as_a_paused_call(ann, meg, stage):
    call, (turn,) = await asked(ann), await ann.turns()
    for name in (call["id"], parts(turn, "tool")[0]["id"]):
        answers = {"answers": {name: {"approved": True}}}
        assert (await ann.post(f"runs/{turn['run_id']}/answer", answers)).status == 422
        await ann.ag_ui(resume=[{"interruptId": name, "status": "resolved", "payload": {"approved": True}}])
    assert (await meg.approvals(), stage.refunds) == ([call], [])


async def test_bad_bodies_and_ids_decide_nothing(ann, meg):
    call = await asked(ann)
    bodies = [{}, [], {"approved": "true"}, {"approved": 1}, {"approved": None}]
    for body in [*bodies, *({"approved": True, "reason": reason} for reason in (7, "x" * 4001))]:
        assert (await meg.post(f"approvals/{call['id']}", body)).status == 422, body
    assert (await meg.ask("POST", f"approvals/{call['id']}", data="approved=true")).status == 415
    for name in (
        "0" * 32,
        call["id"].upper(),
        call["id"][:-1],
        f"{call['id']}%0A",
        "%00",
        "%ff",
        "' OR ''='",
    ):
        assert (await meg.decide({"id": name})).status == 404, name
    for after in ("", "7", "%00", f"{call['id']}0"):
        answer = await meg.get(f"approvals?after={after}")
        assert (answer.status, answer.json["field"]) == (422, "after")
    assert await meg.approvals() == [call]
    answer = await meg.decide(call, False, reason="\0\ud800😀".ljust(4000, "x"))
    assert (answer.status, (await meg.decide(call)).json["reason"]) == (200, answer.json["reason"])
    await ann.ended_turns(2)


async def test_pages_leave_out_no_call_and_none_of_one_s_own_takes_a_place(ann, meg):
    for customer, first in ((ann, 0), (meg, 500), (ann.as_user("bob"), 51)):
        await customer.say(" ".join(["repay", *map(str, range(first, first + 51))]))
    page = (await meg.get("approvals")).json
    assert (len(page["approvals"]), page["has_more"]) == (100, True)
    await meg.decide(page["approvals"][-1], False)
    rest = (await meg.get(f"approvals?after={page['approvals'][-1]['id']}")).json
    calls = page["approvals"] + rest["approvals"]
    assert (sorted(call["arguments"]["order"] for call in calls), rest["has_more"]) == ([*range(102)], False)
    assert [call["user_id"] for call in calls] == ["ann"] * 51 + ["bob"] * 51
    assert (await meg.get(f"approvals?after={calls[0]['id']}")).json["has_more"] is False


@pytest.mark.contract
async def test_each_list_has_the_calls_of_its_own_agent_and_roles_in_their_order(ann, meg, store):
    memory, ours = SelfReference(store), await asked(ann)
    others = [("e", "manager"), ("desk", "owner"), ("c", "auditor"), ("e", "Zoë's"), ("c", "manager")]
    for name, role in others:

        async def agent(message): ...

        agent.__name__, pay = name, Tool("pay", "Pay.", lambda: "paid", approved_by=role)
        agent = llm_chat(ScriptedModel(Call("pay"), "Asked."), [pay], self_reference=memory)(agent)
        await agent.using(user_id="bob").run("pay")
    assert await meg.approvals() == [ours]
    assert [(call.agent_name, call.role) for call in memory.approvals()] == [("desk", "manager"), *others]
    assert [call.agent_name for call in memory.approvals("manager")] == ["desk", "e", "c"]
    assert memory.approvals("nobody") == []


async def test_what_roles_may_give(stage, tmp_path, caplog):
    given = [["manager"]]

    async def roles(user):
        return given[-1]

    async with ann_at(stage, tmp_path / "web.db", roles=roles) as ann:
        call, meg = await asked(ann), ann.as_user("meg")
        for wrong in ("manager", {"manager": False}, True, [None], ["manager", ""], b"manager"):
            given.append(wrong)
            assert [(await meg.get("approvals")).status, (await meg.decide(call)).status] == [500, 500]
        for value, listed in (
            (None, []),
            (["Manager"], []),
            (("manager",) * 2, [call]),
            ({"manager"}, [call]),
        ):
            given.append(value)
            assert await meg.approvals() == listed
    assert "roles must give a list or a set of roles, not str" in caplog.text


def test_an_app_whose_calls_nobody_could_decide_is_refused(stage):
    model = stage.model
    for agent in (stage.agent, make_agent(model, stage.agent), make_agent(model, handoffs=[stage.agent])):
        with pytest.raises(ConfigError, match="needs approval by 'manager': give the app roles="):
            app_of(agent, store=":memory:")
    with pytest.raises(TypeError, match="roles must be a function"):
        app_of(stage.agent, store=":memory:", roles=ROLES)


async def test_deleting_the_thread_withdraws_its_calls_and_its_news(ann, meg, stage, store):
    withdrawn, refused, kept = await asked(ann), await asked(ann, 8), await asked(ann, 9, "other")
    await ann.say("refund")  # the pause holds the news up
    await meg.decide(refused, False)
    assert (await ann.ask("DELETE", "threads/t")).status == 204
    await ann.say("a new start")
    assert [(await meg.decide(call)).status for call in (withdrawn, refused)] == [404, 404]
    assert (await meg.approvals(), SelfReference(store).unfinished_approvals()) == ([kept], [])
    assert (stage.seen, stage.refunds) == (["a new start"], [])


@pytest.mark.parametrize("scene", ["work", "refund"])
async def test_a_decision_waits_for_a_running_or_paused_turn_and_a_restart(ann, meg, served, stage, scene):
    call, run_id = await asked(ann), await ann.start(scene)
    await (eventually(stage.holding.is_set) if scene == "work" else ann.settled(run_id))
    assert (await meg.decide(call)).status == 200
    await eventually(lambda: stage.refunds)  # the call itself does not wait
    await served.notify("later")
    assert [turn["status"] for turn in await ann.turns()][1:] == ["running" if scene == "work" else "paused"]
    stage.released.set()
    if scene == "refund":
        await asyncio.to_thread(served.restart)
        answers = {pending_id(await ann.settled(run_id)): {"approved": True}}
        await ann.post(f"runs/{run_id}/answer", {"answers": answers})
    _, turn, *news = await ann.ended_turns(4)
    assert [part.get("status", "done") for part in parts(turn, "tool")] == ["done"]
    assert sorted(texts(*news)) == ["News: later", "News: repaid 7"]
    assert len(stage.refunds) == (1 if scene == "work" else 2)


async def test_a_program_decides_and_the_server_carries_it_out_once_it_is_back(ann, served, stage, store):
    call = await asked(ann)
    await asyncio.to_thread(served.stop)
    assert (
        await stage.agent.using(self_reference=SelfReference(store)).decide(call["id"], True, by="cy") is None
    )
    assert stage.refunds == []
    served.start()
    await eventually(lambda: "repaid 7" in stage.seen[-1])  # with no request
    assert (texts((await ann.ended_turns(2))[1]), stage.refunds) == (["News: repaid 7"], [(7, "ann")])


@pytest.mark.live
async def test_a_remote_agent_s_call_runs_on_a_worker(temporal, postgres):
    from support.rigs.sites import Site

    site = Site(temporal, postgres.new_database())
    stage = Managed(name=(name := f"desk_{site.id}"))
    site.agent, site.remote = stage.agent, site.client(stage.agent)
    await site.serve(worker={"setup": lambda data: {"deps": f"a worker's {data['user']}"}})
    served = Served(lambda: app_of(site.client(stage.agent), roles=ROLES.get)).start()
    try:
        async with client_of(served, agent=name) as ann:
            call = await asked(ann)
            answers = await asyncio.gather(*(ann.as_user(user).decide(call) for user in ("meg", "max")))
            assert sorted(answer.status for answer in answers) == [200, 409]
            await ann.ended_turns(2)
            await served.notify("shipped", agent=name)
            assert texts(*(await ann.ended_turns(3))[1:]) == ["News: repaid 7", "News: shipped"]
            assert stage.refunds == [(7, "a worker's ann")]
    finally:
        await asyncio.to_thread(served.stop)
        await site.stop_workers()
