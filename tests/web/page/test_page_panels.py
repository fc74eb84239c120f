"""The page's queue of approvals, and its panels for memory and usage."""

import pytest

from agentfn import Quota, SelfReference
from agentfn.storage.users import approvals
from agentfn.testing import Call, ScriptedModel
from support.rigs.browser import IN_CHROMIUM, WIDTHS, expect, tab_on
from support.rigs.stage import ROLES, Managed, Served, app_of, client_of, serving

pytestmark = IN_CHROMIUM
LONG_NUMBER = 12345678901234567891


@pytest.fixture
def stage():
    return Managed()


@pytest.fixture
def quotas():
    return {}


@pytest.fixture
def served(stage, quotas, tmp_path):
    with serving(
        stage, tmp_path / "web.db", page=True, setup=lambda data: {"quota": quotas.get(data["user"])}
    ) as running:
        yield running


async def poll(tab):
    """Has the page ask the server now, and not in two seconds."""
    async with tab.page.expect_response("**/threads"):
        await tab.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


async def test_a_manager_decides_calls_and_is_told_what_others_have_decided(tab, stage, served):
    page, rows = tab.page, tab.page.get_by_role("dialog").get_by_role("listitem")
    stage.scenes["odd"] = [Call("repay", order=LONG_NUMBER, note="<b>to</b> \u202eann"), "It is asked."]
    async with client_of(served) as ann:
        other = ann.as_user("max")
        await ann.say("odd")
        for user, order in (("bob", 2), ("cy", 3), ("di", 4), ("ed", 5), ("meg", 6)):
            await ann.as_user(user).say(f"repay {order}")
        calls = await other.approvals()
        await tab.open("meg")
        await page.set_viewport_size(WIDTHS["phone"])
        await expect(tab.button("Approvals 5")).to_be_visible()
        await tab.looks_right("approvals waiting")
        await tab.button("Approvals 5").dblclick()
        await page.set_viewport_size(WIDTHS["wide"])
        await expect(rows.first.locator("dd")).to_have_text([str(LONG_NUMBER), "<b>to</b> \\u{202e}ann"])
        await expect(rows.first).to_contain_text("Asked by ann")
        await rows.nth(1).get_by_role("textbox").fill("Not bef")
        await rows.nth(2).get_by_role("textbox").fill("Too much")
        await other.decide(calls[2], reason="Fine by me.")
        await ann.as_user("di").ask("DELETE", "threads/t")
        await expect(rows.nth(2)).to_contain_text("Already approved by max")
        await expect(rows.nth(2)).to_contain_text("Reason: Fine by me.You had written: Too much")
        await expect(rows.nth(3)).to_contain_text("It has been withdrawn")
        await expect(rows.nth(1).get_by_role("textbox")).to_have_value("Not bef")
        place = await rows.nth(1).bounding_box()
        await rows.first.get_by_role("button", name="Approve").dblclick(delay=60)
        await expect(rows.first).to_contain_text("You approved it")
        assert await rows.nth(1).bounding_box() == place
        await tab.looks_right("approvals")
        await rows.nth(1).get_by_role("button", name="Refuse").click()
        await expect(rows.nth(1)).to_contain_text("You refused it")
        assert (await other.decide(calls[1])).json["reason"] == "Not bef"

        async def lose_the_race(route):
            if route.request.method == "POST":
                await other.decide(calls[4], False, reason="Fraud.")
            await route.continue_()

        await page.route(f"**/approvals/{calls[4]['id']}", lose_the_race)
        await rows.last.get_by_role("button", name="Approve").click()
        await expect(rows.last).to_contain_text("Already refused by max")
        await expect(rows.last).to_contain_text("Reason: Fraud.Your answer did not count.")
        await page.keyboard.press("Escape")
        await tab.button("Approvals").click()
        await tab.shows("No call waits for your decision.")
        await ann.ended_turns(2)
        assert sorted(order for order, _ in stage.refunds) == [3, LONG_NUMBER]


async def test_the_queue_has_pages_and_none_is_asked_for_without_a_role(tab, stage, served, monkeypatch):
    page, rows, asked = tab.page, tab.page.get_by_role("dialog").get_by_role("listitem"), []
    monkeypatch.setattr(approvals, "PAGE", 2)
    async with client_of(served) as ann:
        await ann.say("repay 1 2 3 4 5")
        page.on("request", lambda request: asked.append(request.url))
        async with page.expect_response("**/threads"):
            pass
        assert [url for url in asked if "approvals" in url] == []
        await expect(page.get_by_role("button", name="Approvals")).to_have_count(0)
        await tab.open("meg")
        await tab.button("Approvals 2+").click()
        await expect(rows).to_have_count(2)
        await tab.button("Show more").click()
        await expect(rows).to_have_count(4)
        await poll(tab)
        await tab.button("Show more").click()
        await expect(rows).to_have_count(5)
        await expect(tab.button("Show more")).to_be_hidden()
        # A second click that lands on a call's button, as after "Show more", is not for that call.
        await expect(approve := rows.first.get_by_role("button", name="Approve")).to_be_enabled()
        await approve.dispatch_event("click", {"detail": 2})
        await rows.last.get_by_role("button", name="Refuse").click()
        await expect(rows.last).to_contain_text("You refused it")
        assert len(await ann.as_user("meg").approvals()) == 2 and stage.refunds == []
        await expect(approve).to_be_enabled()
        await tab.open("ann")
        await expect(page.get_by_role("button", name="Approvals")).to_have_count(0)
        await expect(rows).to_have_count(0)


async def test_a_user_sees_and_removes_what_is_remembered(tab, tmp_path):
    ann, rows = SelfReference(tmp_path / "web.db").user("ann"), tab.page.get_by_role("dialog").locator("li")
    await tab.button("Memory").click()
    await tab.shows("desk remembers nothing of you.")
    facts = [
        "Likes <b>tea</b>.",
        "Wants invoices sent to the office in Tromsø, and never by post.",
        "Has a cat.",
    ]
    _, kept, cat = [ann.remember_experience("desk", text) for text in facts]
    await poll(tab)
    tab.page.on("dialog", lambda dialog: dialog.accept())
    await tab.button("Forget: Likes <b>tea</b>.").dblclick(delay=60)
    await expect(rows.first).to_contain_text("Forgotten")
    assert ann.list_context_experiences("desk") == [kept, cat]
    await tab.looks_right("memory")
    ann.forget_experience("desk", cat["id"])
    await poll(tab)
    await expect(rows.last).to_contain_text("Forgotten")
    await tab.button("Close").click()
    await tab.button("Memory").click()
    await expect(rows.locator(".fact")).to_have_text([kept["text"]])


async def test_usage_is_shown_with_a_quota_and_without(tab, stage, served, quotas, tmp_path):
    panel, memory = tab.page.get_by_role("dialog"), SelfReference(tmp_path / "web.db")
    async with client_of(served) as ann:
        await ann.say("hello")
    await tab.button("Usage").click()
    await tab.shows("You have no quota with desk.")
    await expect(panel.locator("dd")).to_have_text(["1,230", "$0.00129"])
    quotas["ann"] = Quota(cost=5, tokens=10**18, per="day")
    await poll(tab)
    await tab.shows("Your quota renews on")
    await expect(panel.locator("dd")).to_have_text(
        ["1,230 of 1,000,000,000,000,000,000", "$0.00129 of $5.00"]
    )
    await stage.agent.using(model=ScriptedModel("Hi."), user_id="ann", self_reference=memory).run("hello")
    quotas["ann"] = Quota(cost=0.004, tokens=1000)
    await poll(tab)
    await tab.shows("Your quota is used up.")
    await tab.shows("The cost leaves out 1 model call with no known price.")
    await tab.looks_right("usage")


async def test_the_queue_has_the_calls_of_all_agents(browser, tmp_path):
    agents = [Managed(name=name).agent for name in ("desk", "shop")]
    served = Served(lambda: app_of(*agents, store=tmp_path / "web.db", roles=ROLES.get, page=True)).start()
    try:
        async with client_of(served, agent="shop") as ann, tab_on(browser, served.url) as tab:
            await ann.say("repay 7")
            await tab.open("meg")
            await tab.button("Approvals 1").click()
            await tab.shows("Calls of shop")
            await tab.button("Approve").click()
            await ann.ended_turns(2)
    finally:
        served.stop()
