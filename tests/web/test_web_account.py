"""The page's routes for experiences, spending and the queue of approvals."""

from datetime import UTC, datetime, timedelta

from agentfn import Quota, SelfReference
from agentfn.testing import Call, ScriptedModel
from support.rigs.stage import Managed, Stage, client_of, serving
from support.world import files_in


async def test_a_user_lists_and_forgets_only_their_own_experiences_with_this_agent(tmp_path):
    memory = SelfReference(tmp_path / "web.db")
    stage = Stage(*memory.toolset)
    stage.scenes |= {text: [Call("remember", text=f"Likes {text}."), "Noted."] for text in ("tea", "jam")}
    other = memory.user("ann").remember_experience("shop", "Owes money.")
    memory.user("ann").remember_experience("desk", "Lives in Tromsoe.")
    with serving(stage, memory, page=True) as served:
        async with client_of(served) as ann:
            bob = ann.as_user("bob")
            await ann.say("tea")
            await bob.say("jam")
            home, tea = (await ann.get("experiences")).json["experiences"]
            assert (home["text"], tea["text"]) == ("Lives in Tromsoe.", "Likes tea.")
            for user, name in ((bob, home["id"]), (ann, other["id"]), (ann, "%00"), (ann, "exp_")):
                assert (await user.ask("DELETE", f"experiences/{name}")).status == 404
            statuses = [(await ann.ask("DELETE", f"experiences/{each['id']}")).status for each in (tea, tea)]
            assert (statuses, (await ann.get("experiences")).json) == ([204, 404], {"experiences": [home]})
            await ann.say("hello", "next")
            prompt = str(stage.model.requests[-1].messages[0])
            assert ("Tromsoe" in prompt, "Likes" in prompt) == (True, False)
            assert [each["text"] for each in (await bob.get("experiences")).json["experiences"]] == [
                "Likes jam."
            ]
            assert memory.user("ann").list_context_experiences("shop") == [other]


async def test_a_forgotten_experience_leaves_no_byte(stage, tmp_path):
    with serving(stage, tmp_path / "web.db", page=True) as served:
        known = SelfReference(tmp_path / "web.db").user("ann").remember_experience("desk", "Has asthma.")
        async with client_of(served) as ann:
            await ann.ask("DELETE", f"experiences/{known['id']}")
        assert b"asthma" not in files_in(tmp_path)


async def test_spending_is_shown_against_each_user_s_own_quota(stage, store, tmp_path):
    ledger = SelfReference(tmp_path / "ledger.db")
    quotas = {"ann": Quota(cost=5, tokens=2000, per="day"), "cy": Quota(tokens=9000, store=ledger)}
    with serving(stage, store, page=True, setup=lambda data: {"quota": quotas.get(data["user"])}) as served:
        async with client_of(served) as ann:
            bob, cy = ann.as_user("bob"), ann.as_user("cy")
            await ann.say("hello")
            await bob.say("hello")
            spent = (await ann.get("spending")).json
            renews = datetime.fromisoformat(spent.pop("renews"))
            assert renews.hour == 0 and timedelta(0) < renews - datetime.now(UTC) <= timedelta(days=1)
            assert float(spent.pop("cost")) == 0.00129
            assert spent.pop("quota") == {"tokens": 2000, "cost": "5", "is_used_up": False}
            assert spent == {"per": "day", "tokens": 1230, "unpriced_calls": 0, "has_workers": False}
            await ann.say("again")
            assert (await ann.get("spending")).json["quota"]["is_used_up"]
            assert (await ann.say("once more"))["status"] == "limit"
            spent = (await bob.get("spending")).json
            assert (spent["quota"], spent["per"], spent["tokens"]) == (None, "month", 1230)
            elsewhere = stage.agent.using(user_id="cy", self_reference=ledger)
            await elsewhere.run("hello")
            assert (await cy.get("spending")).json["tokens"] == 1230


async def test_calls_without_a_price_are_counted_apart(stage, tmp_path):
    memory = SelfReference(tmp_path / "web.db")
    await stage.agent.using(model=ScriptedModel("Hi."), user_id="ann", self_reference=memory).run("hello")
    with serving(stage, memory, page=True) as served:
        async with client_of(served) as ann:
            await ann.say("hello")
            spent = (await ann.get("spending")).json
            assert (float(spent["cost"]), spent["unpriced_calls"]) == (0.00129, 1)


async def test_a_manager_counts_the_calls_and_reads_a_decision(store):
    with serving(Managed(), store, page=True) as served:
        async with client_of(served) as ann:
            meg, lou = ann.as_user("meg"), ann.as_user("lou")
            await ann.say("repay 7 8")
            await meg.say("repay 9")
            counts = [(await user.get("approvals/count")).json for user in (ann, lou, meg)]
            assert [(each["has_roles"], each["count"]) for each in counts] == [
                (False, 0),
                (True, 0),
                (True, 2),
            ]
            first, _, own = await ann.as_user("max").approvals()
            path = f"approvals/{first['id']}"
            assert (await meg.get(path)).json == {"decision": None}
            decision = (await ann.as_user("max").decide(first, False, reason="Too late.")).json
            assert (await meg.get(path)).json == {"decision": decision}
            asked = (ann, path), (lou, path), (meg, f"approvals/{own['id']}"), (meg, "approvals/x")
            assert [(await user.get(each)).status for user, each in asked] == [404, 404, 403, 404]
            await ann.ended_turns(2)
            await ann.ask("DELETE", "threads/t")
            assert (await meg.get(path)).status == 404


async def test_without_the_page_no_route_shows_experiences_or_costs(ann):
    asked = ("GET", "experiences"), ("DELETE", "experiences/exp_1"), ("GET", "spending")
    assert [(await ann.ask(*each)).status for each in asked] == [404] * 3
