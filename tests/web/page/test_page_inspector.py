"""The page's inspector."""

import asyncio
import re
from contextlib import closing

from agentfn import PyRepl, RateLimitError
from agentfn.testing import Call, Reply
from support.helpers import add, eventually
from support.rigs.browser import IN_CHROMIUM, chart, expect, tab_on
from support.rigs.stage import USAGE, Stage, serving
from support.scenes import hook
from support.stores import rows as query

pytestmark = IN_CHROMIUM
TIME = re.compile(r"[\d.]+ m?s$")


def row(tab, name):
    return tab.page.locator("#timeline .row").filter(has_text=name)


async def seconds_in(figure):
    number, unit = TIME.search(await figure.inner_text())[0].split()
    return float(number) / (1000 if unit == "ms" else 1)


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
    await tab.is_idle()
    controls = [tab.button("Inspect"), tab.button("Try again"), tab.box]
    places = [await each.bounding_box() for each in controls]
    await tab.button("Inspect").click()
    rows = tab.page.locator("#timeline .kind").filter(has_not_text="Start")
    await expect(rows).to_have_count(12)
    assert [await each.bounding_box() for each in controls] == places
    assert sorted(await rows.all_inner_texts()) == ["Agent", *["Fork"] * 2, *["Model"] * 6, *["Tool"] * 3]
    await expect(row(tab, "Fork").locator(".name")).to_have_text(["Fork think", "Fork add"])
    card = tab.turns.locator(".tool").filter(has_text="clerk").locator(".badge")
    figures = [card, panes.last.locator(".badge").first, *await row(tab, "clerk").locator(".time").all()]
    assert [await seconds_in(each) for each in figures] == [await seconds_in(card)] * 4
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
    rows, exact = row(tab, re.compile("Model|Tool")), tab.page.locator("#exact pre")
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


async def test_waits_and_hooks_are_rows_while_the_turn_runs(browser, tmp_path):
    async def review(ctx, answer):
        await stage.hold()

    refusals = [RateLimitError("slow down", retry_after=0.2)] * 2
    with closing(PyRepl(sandbox=False, tools=[add])) as repl:
        stage = Stage(*repl.toolset, hooks=[hook(review=review)])
        calls = [Call("execute_code", code="tools.add(1, 2)"), Call("refund", order=7)]
        stage.model.max_retries = 3
        stage.scenes["Settle it."] = [lambda: refusals.pop() if refusals else calls, "It is settled."]
        with serving(stage, tmp_path / "web.db", page=True) as served:
            async with tab_on(browser, served.url) as tab:
                await tab.open()
                await tab.say("Settle it.")
                await tab.shows("Paused until you answer")
                await tab.button("Inspect").click()
                await expect(row(tab, "for approval").locator(".time")).to_have_text("waiting")
                await asyncio.sleep(0.2)
                await tab.button("Approve").click()
                await expect(row(tab, "Mine.review").locator(".time")).to_have_text("waiting")
                await expect(tab.page.get_by_role("status")).to_have_text("Running Mine.review…")
                total = tab.page.locator("#totals dd").first
                await expect(total).to_contain_text("over")
                await asyncio.sleep(0.2)
                stage.released.set()
                await expect(total).to_have_text(re.compile(f"^{TIME.pattern}"))
                waits = row(tab, re.compile("before a retry|for approval|Mine.review")).locator(".time")
                assert [await seconds_in(each) >= 0.2 for each in await waits.all()] == [True] * 4
                assert await seconds_in(total) >= 0.6
                await tab.shows("of only waiting for answers")
                cell = tab.page.locator("#timeline > li").filter(has_text="execute_code")
                await expect(cell.locator("ol .name")).to_have_text(["Tool add"])
                await row(tab, "Mine.review").click()
                await tab.looks_right("waits")


async def test_a_chosen_row_follows_its_call_and_shows_pictures(tab, stage, tmp_path):
    stage.picture, stage.scenes["go"] = chart(), [Call("work"), Call("draw"), "There it is."]
    await tab.say("go")
    await eventually(stage.holding.is_set)
    await expect(tab.turns.get_by_text("progress")).to_be_visible()
    await tab.button("Inspect").click()
    for key in ("Tab", "End", "Enter"):
        await tab.page.keyboard.press(key)
    exact = tab.page.locator("#exact")
    await expect(exact).to_contain_text("It has no result yet.")
    stage.released.set()
    await expect(exact.locator("pre").last).to_have_text("worked")
    await expect(exact).not_to_contain_text("no result")
    await expect(row(tab, "work")).to_be_focused()
    await tab.is_idle()
    await expect(row(tab, "Model")).to_have_count(3)
    for shows_it in (row(tab, "draw"), row(tab, "Model").last):
        await shows_it.click()
        await expect(exact.locator("img")).to_be_visible()
        await expect(exact).not_to_contain_text("base64")
    await tab.page.get_by_text("The whole request, as JSON").click()
    await expect(exact).to_contain_text('"url": "[file 1: image/png]"')
    await tab.looks_right("picture in the inspector")
    query(tmp_path / "web.db", "DELETE FROM agentfn_runs")
    await row(tab, "draw").click()
    await expect(exact).to_contain_text("are no longer stored")
