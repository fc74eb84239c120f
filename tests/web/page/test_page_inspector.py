"""The page's inspector."""

from agentfn.testing import Call, Reply
from support.rigs.browser import IN_CHROMIUM, expect
from support.rigs.stage import USAGE

pytestmark = IN_CHROMIUM


async def test_forks_and_nested_agents_have_panes_and_a_place_on_the_timeline(tab, stage):
    code = "fork = runtime.selfref.fork\nfork.spawn('think')\nfork.spawn('add')\n_ = fork.gather_all()"
    calls = [Call("execute_code", code=code), Call("clerk", message="think")]
    stage.scenes["Split the work."] = [Reply(calls=calls, usage=USAGE, delay=0.2), "All three have reported."]
    await tab.say("Split the work.")
    await tab.shows("All three have reported.")
    panes = tab.turns.locator(".pane")
    await expect(panes.locator("summary strong")).to_have_text(["Fork of desk", "Fork of desk", "clerk"])
    await expect(panes.nth(1)).to_contain_text("It is 5.")
    await tab.looks_right("panes")
    await tab.button("Inspect").click()
    rows = tab.page.locator("#timeline .kind")
    await expect(rows).to_have_count(12)
    assert sorted(await rows.all_inner_texts()) == ["Agent", *["Fork"] * 2, *["Model"] * 6, *["Tool"] * 3]
    await tab.looks_right("timeline")


async def test_the_inspector_has_tokens_cost_and_the_exact_request(tab, stage):
    await tab.say("refund")
    await tab.button("Approve").click()
    await tab.shows("That is settled.")
    await tab.is_idle()
    await tab.button("Inspect").click()
    # Each call: 300 tokens at $2 a million, 900 cached at $0.50, and 30 out at $8.
    totals = tab.page.locator("#totals dd")
    await expect(totals).to_contain_text(["2", "$0.00258", "2,400", "1,800 (75%)", "60"])
    rows, exact = tab.page.locator("#timeline button"), tab.page.locator("#exact pre")
    await expect(rows.first).to_contain_text("1,200 in (900 cached), 30 out · $0.00129")
    await rows.nth(1).click()
    await expect(exact).to_contain_text(['"order": 7', '"refunded": 7'])
    await rows.nth(2).click()
    await expect(exact.last).to_contain_text("That is settled.")
    await tab.looks_right("inspector")
    await tab.page.get_by_text("The whole request, as JSON").click()
    await expect(exact).to_have_count(3)
    asked, sent = await exact.nth(1).evaluate("e => JSON.parse(e.textContent)"), stage.model.requests[-1]
    assert asked == {"model": "scripted", "messages": sent.messages, "tools": sent.tools, **sent.fields}
