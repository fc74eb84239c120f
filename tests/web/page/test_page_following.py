"""The page stays in step with the server."""

import asyncio

import pytest

from agentfn import Quota
from agentfn.testing import Call, Reply
from support.rigs.browser import IN_CHROMIUM, expect, tab_on
from support.rigs.stage import HOLD, USAGE, Managed, client_of, serving

pytestmark = IN_CHROMIUM


async def test_a_reload_and_a_lost_connection_in_mid_reply_lose_and_double_nothing(tab, stage, served):
    await tab.say("slow")
    await tab.shows("The first half")
    await tab.page.reload()
    await tab.shows("The first half")
    served.drop_connections()
    stage.released.set()
    await tab.is_idle()
    await expect(tab.turns.locator(".reply")).to_have_text(f"The first half{HOLD} and the second half.")


async def test_waiting_offline_failed_and_locked_states_say_what_is_going_on(tab, stage, served):
    stage.scenes["wait"] = [Reply("Late.", delay=3600)]
    await tab.say("wait")
    await expect(tab.turns).to_contain_text("Waiting for the model…")
    await tab.looks_right("waiting")
    await tab.page.keyboard.press("Escape")
    await tab.is_idle()
    await tab.say("flaky")
    await tab.shows("The true answer.")
    await tab.shows("the line is cut")
    await expect(tab.turns).not_to_contain_text("A void start")
    await tab.is_idle()
    await tab.say("fail")
    await tab.shows("AuthenticationError: the provider rejects")
    await tab.looks_right("failed")
    await asyncio.to_thread(served.stop)
    await tab.shows("start agentfn serve again if it has stopped")
    await tab.say("kept")
    await expect(problem := tab.page.locator("#problem")).to_have_text("The server cannot be reached.")
    await expect(tab.box).to_have_value("kept")
    await tab.looks_right("offline")
    served.start()
    await expect(tab.page.locator("#offline")).to_be_hidden()
    await expect(problem).to_be_hidden()
    stage.scenes["fail"] = ["Mended."]
    await tab.button("Try again").click()
    await tab.shows("Mended.")
    await tab.page.evaluate("localStorage.clear()")
    await tab.page.reload()
    await tab.shows("This page needs a token")
    for wrong in ("expired", "töken"):
        await tab.page.get_by_label("Token").fill(wrong)
        await tab.page.keyboard.press("Enter")
        await tab.shows("The server does not accept that token. Use the link")
    await expect(tab.page.locator("#offline")).to_be_hidden()
    await tab.looks_right("locked")
    await tab.page.get_by_label("Token").fill(f"Serving desk at {served.url}/#token=%61nn ")
    await tab.page.keyboard.press("Enter")
    await tab.shows("Mended.")


async def test_two_windows_stay_in_step_and_a_late_answer_is_told_so(tab, stage, served):
    stage.scenes["three"] = [[Call("refund", order=1234567890123456789 + n) for n in range(3)], "All done."]
    await tab.say("three")
    await tab.shows("1234567890123456789")
    await tab.button("Inspect").click()
    async with client_of(served) as ann:
        thread = tab.page.url.rpartition("=")[2]

        async def approve_first():
            (turn,) = await ann.turns(thread)
            first = next(part["pending"]["id"] for part in turn["parts"] if part.get("status") == "waiting")
            await ann.post(f"runs/{turn['run_id']}/answer", {"answers": {first: {"approved": True}}})
            await ann.settled(turn["run_id"])

        await approve_first()
        await expect(tab.button("Approve")).to_have_count(2)
        await tab.page.route("**/threads", lambda route: route.abort())  # so that no poll gets there first
        await approve_first()
        await tab.button("Refuse").first.click()
        await tab.shows("the first answer counts")
        await expect(tab.button("Approve")).to_have_count(1)
        await tab.button("Approve").click()
        await tab.shows("All done.")
        await tab.is_idle()
        await ann.say("from elsewhere", thread)
        await tab.say("from here")
        await expect(tab.turns.locator(".bubble")).to_have_text(["three", "from elsewhere", "from here"])
        await tab.is_idle()
        await tab.page.unroute("**/threads")
        await tab.button("Inspect").last.click()
        await ann.say("and more", thread)
        await tab.shows("You said: and more")
        await expect(tab.page.locator("#inspector")).to_be_visible()


async def test_a_tab_out_of_sight_holds_no_stream_and_says_when_it_waits(tab, stage):
    stage.scenes["late"] = [Reply(f"Wait{HOLD}", [Call("refund", order=7)])]
    await tab.say("late")
    await tab.shows("Wait")
    hide = """(hidden) => {
      Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }"""
    async with tab.page.expect_event("requestfailed", lambda request: request.url.endswith("/events")):
        await tab.page.evaluate(hide, True)
    stage.released.set()
    await expect(tab.page).to_have_title("Waiting for you · desk · agentfn")
    await tab.page.evaluate(hide, False)
    await expect(tab.page.get_by_role("status")).to_contain_text("Paused until you answer.")
    await expect(tab.turns.locator(".reply")).to_have_text(f"Wait{HOLD}")


async def test_500_messages_open_at_their_end_and_a_new_reply_redraws_none(tab, stage, served):
    async with client_of(served) as ann:
        for number in range(250):
            await ann.say(f"message {number}", "long")
    await tab.page.get_by_role("link", name="message 0").click()
    await expect(tab.turns.locator(".turn")).to_have_count(250)
    await expect(tab.page.get_by_text("You said: message 249")).to_be_in_viewport()
    await tab.page.evaluate(
        """() => {
          window.changes = 0;
          const observer = new MutationObserver((records) => (changes += records.length));
          const options = { subtree: true, childList: true, characterData: true };
          for (const turn of [...turns.children].slice(0, -1)) observer.observe(turn, options);
        }"""
    )
    await tab.say("think")
    await expect(tab.page.get_by_text("Hello there")).to_be_in_viewport()
    assert await tab.page.evaluate("changes") == 0
    await tab.page.locator("#scroller").press("Home")
    await expect(tab.page.get_by_text("You said: message 0")).to_be_in_viewport()
    await tab.button("Jump to the latest").click()
    await expect(tab.page.get_by_text("Hello there")).to_be_in_viewport()


async def test_a_turn_that_news_starts_and_a_used_up_quota_appear_by_themselves(browser, tmp_path):
    stage = Managed(quota=Quota(tokens=3 * USAGE.total_tokens))
    with serving(stage, tmp_path / "web.db", page=True) as served:
        async with tab_on(browser, served.url) as tab, client_of(served, "meg") as meg:
            await tab.open()
            await tab.say("repay 7 8")
            await tab.is_idle()
            await expect(tab.turns.locator(".badge")).to_have_text(["sent for approval"] * 2)
            first, second = await meg.approvals()
            await meg.decide(first, False, reason="slow")
            await tab.shows("The request for repay was refused.")
            await expect(tab.page.get_by_role("status")).to_have_text("Writing…")
            stage.released.set()
            await tab.shows("and the second half.")
            await expect(tab.turns.get_by_role("button", name="Copy")).to_have_count(2)
            await expect(tab.button("Try again")).to_have_count(0)  # there is no message to send again
            await tab.looks_right("news")
            await tab.turns.get_by_role("button", name="Inspect").last.click()
            await tab.looks_right("news inspected")
            await tab.page.keyboard.press("Escape")
            await meg.decide(second)
            await tab.say("any news?")
            await tab.shows("The quota is used up. It renews on")
            await tab.shows("The request for repay was approved.")
            await tab.looks_right("quota")


async def test_two_tabs_show_the_same_and_a_half_typed_reason_is_kept_or_spoken_of(tab, stage):
    stage.scenes["and refund"] = [[Call("refund", order=n) for n in range(3)], "All done."]
    await tab.say("work")
    await tab.shows("Running work…")
    other = await tab.twin()
    await other.shows("Running work…")
    await tab.say("and refund")
    await expect(other.turns.locator(".queued")).to_have_text("Queuedand refund")
    stage.released.set()
    reasons = other.page.get_by_label("Reason to refuse")
    await reasons.nth(1).fill("too late")
    await reasons.nth(2).fill("too ea")
    await tab.button("Approve").first.click()
    await expect(reasons).to_have_count(2)
    await other.page.keyboard.type("rly")
    await other.page.reload()
    await expect(reasons.first).to_have_value("too late")
    await tab.button("Approve").first.click()
    await other.shows("The call of refund no longer waits. What you had typed was not sent: “too late”")
    await other.looks_right("answered elsewhere")
    await other.button("Refuse").click()
    for each in (tab, other):
        await each.is_idle()
        await expect(each.turns.locator(".outcome").last).to_contain_text("too early")
        await expect(each.page.locator("#problem")).to_be_hidden()
    assert await tab.turns.text_content() == await other.turns.text_content()


@pytest.mark.parametrize(
    ("beside", "badges"),
    [
        (Call("refund", order=7), ["needs approval"]),
        (Call("pick", choices=[]), ["needs a result"]),
        (Call("clerk", message="refund"), ["paused", "paused", "waiting for you"]),
    ],
    ids=["approval", "external", "nested"],
)
async def test_beside_a_slow_tool_a_call_that_waits_is_not_said_to_run(tab, stage, beside, badges):
    stage.scenes["go"] = [[beside, Call("work")], "Done."]
    await tab.say("go")
    await expect(tab.turns.locator(".badge")).to_have_text([*badges, "running"])
    await expect(tab.page.get_by_role("status")).to_have_text("Running work…")


async def test_an_empty_reply_and_a_server_that_is_down_or_failing_are_spoken_of(tab, stage, served):
    stage.scenes["hush"] = [Reply(" ", reasoning="Nothing to say.")]
    await tab.say("hush")
    await tab.shows("The model's reply was empty. Try again")
    await tab.looks_right("empty reply")
    await tab.say("slow")
    await tab.shows("Writing…")
    await tab.page.route("**/desk/**", lambda route: route.fulfill(status=502, body="Bad Gateway"))
    served.drop_connections()
    await tab.shows("The turn may be going on.")
    await tab.button("Stop").click()
    await expect(tab.page.locator("#problem")).to_have_text("The server cannot be reached.")
    failure = {"error": "the store cannot be used"}
    await tab.page.route("**/desk/**", lambda route: route.fulfill(status=503, json=failure))
    await tab.shows("This thread may be out of date. The store cannot be used.")
    await tab.page.unroute("**/desk/**")
    stage.released.set()
    await tab.is_idle()
    await expect(tab.page.locator(".problem:visible, .banner:visible")).to_have_count(0)
