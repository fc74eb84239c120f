"""Tool calls and typed values on the page."""

import asyncio
import json
from contextlib import closing

from agentfn import PyRepl
from agentfn.testing import Call, Reply
from support.mcp_helpers import Hotel, hotel_desk
from support.rigs.browser import IN_CHROMIUM, expect, tab_on
from support.rigs.stage import HOLD, USAGE, Stage, client_of, coding_scene, serving
from support.rigs.typed import Planner

pytestmark = IN_CHROMIUM


async def test_a_typed_value_grows_as_text_and_is_then_validated(browser, tmp_path):
    stage, markup = Planner(), "<img src=x onerror=alert(1)> **Fram**"
    stage.scenes["invalid first"][1] = stage.scenes["trip"][0].replace("Fram", markup)
    with serving(stage, tmp_path / "web.db", page=True) as served:
        async with tab_on(browser, served.url) as tab:
            await tab.open()
            await tab.say("invalid first")
            await expect(value := tab.turns.locator("figure.value")).to_contain_text(markup)
            await expect(value.locator(".badge")).to_have_text("not validated yet")
            await tab.looks_right("growing value")
            stage.released.set()
            await tab.is_idle()
            for _ in range(2):
                await expect(value.locator(".badge")).to_have_text("validated")
                await expect(value).to_contain_text('"price": "12.50"')
                await expect(value.locator("img, strong")).to_have_count(0)
                await tab.looks_right("validated value")
                await tab.page.reload()


async def test_a_call_s_arguments_and_output_appear_live_and_outlast_a_reload(tab, stage, tmp_path):
    gate = tmp_path / "gate"
    code = (
        f"import os, time  # {HOLD}\nprint('reading the orders', flush=True)\n"
        f"while not os.path.exists({str(gate)!r}): time.sleep(0.01)\nprint('2 are late')"
    )
    stage.scenes["Count them."] = [Call("execute_code", code=code), "Two are late."]
    await tab.say("Count them.")
    for _ in range(2):
        await expect(tab.turns.locator(".draft")).to_contain_text("import os, time")
        await tab.page.reload()
    stage.released.set()
    for _ in range(2):
        await expect(tab.turns.locator(".output")).to_have_text("reading the orders")
        await tab.box.fill("a draft")
        await tab.looks_right("running tool")
        await tab.page.reload()
    await expect(tab.box).to_have_value("a draft")
    gate.touch()
    await tab.shows("Two are late.")
    await expect(tab.turns.locator(".output")).to_have_text("reading the orders 2 are late")


async def test_a_plan_is_a_list_an_edit_a_diff_and_a_command_s_output_live(browser, tmp_path):
    tools, scene = coding_scene(tmp_path / "shop")
    (stage := Stage(*tools)).scenes["Fix it."] = scene
    with serving(stage, tmp_path / "web.db", page=True) as served:
        async with tab_on(browser, served.url) as tab:
            await tab.open()
            await tab.say("Fix it.")
            await tab.shows("Paused until you answer.")
            await expect(tab.turns.locator(".diff .added")).to_have_text("+    return x[0] * (1 + TAX)")
            await expect(tab.turns.locator(".diff .path")).to_have_text("prices.py +1 −1")
            await expect(tab.turns.locator(".diff .added")).to_have_attribute("data-line", "3")
            await expect(pinned := tab.page.locator("#notices summary")).to_contain_text("1 of 3 done · Fix")
            await tab.looks_right("an edit that waits")
            await tab.button("Approve").click()
            await tab.shows("3 passed")
            (tmp_path / "shop/go").touch()
            for _ in range(2):
                await tab.shows("It is fixed.")
                await expect(tab.turns.locator(".plan li")).to_contain_text(
                    ["<i>it</i>", "Fix the", "Run the"]
                )
                await expect(tab.turns.locator(".diff .removed")).to_have_text("-    return x[0] * (1 - TAX)")
                await expect(tab.turns.locator(".outcome > pre").last).to_have_text("exit code 0")
                await expect(pinned).to_be_hidden()
                await tab.looks_right("coding")
                await tab.page.reload()


async def test_approve_after_a_restart_refuse_with_a_reason_and_give_a_result(tab, stage, served):
    await tab.say("nested refund")
    await tab.shows("Paused until you answer.")
    await tab.looks_right("approval")
    await asyncio.to_thread(served.restart)
    await tab.page.reload()
    await tab.button("Approve").click()
    await tab.shows("The clerk has done it.")
    await tab.is_idle()
    await tab.say("both")
    await tab.page.get_by_label("Reason to refuse").fill("It has been shipped.")
    await tab.button("Refuse").click()
    await tab.shows("The reason: It has been shipped.")
    await tab.page.get_by_label("The tool's result").fill("the blue one")
    await tab.button("Send result").click()
    await tab.shows("Both are done.")
    assert (stage.refunds, stage.seen[-1]) == ([(7, "ann")], "the blue one")
    await tab.is_idle()
    await tab.say("refund")
    await tab.shows("Paused until you answer.")
    await tab.say("never mind")
    await tab.shows("You said: never mind")
    await tab.shows("sent a new message instead")
    await expect(tab.button("Approve")).to_have_count(0)
    await expect(tab.page.get_by_text("Paused until you answer.")).to_have_count(0)
    await tab.looks_right("refused")


async def test_an_mcp_server_s_forms(browser, tmp_path):
    fields = {
        "when": {"type": "string", "format": "date-time", "title": "<b>When</b>"},
        "size": {
            "type": "string",
            "oneOf": [{"const": "s", "title": "Small"}, {"const": "l", "title": "Large"}],
        },
        "extras": {"type": "array", "items": {"type": "string", "enum": ["cot", "view"]}, "default": ["cot"]},
        "note": {"type": "string", "default": "none"},
        "tip": {"type": "number"},
    }
    odd = {"message": "<img src=x> *More*?", "requestedSchema": {"type": "object", "properties": fields}}
    link = {"mode": "url", "message": "Pay here.", "url": f"https://pаy.example/{'7' * 90}"}
    with Hotel(tmp_path).listening() as url, hotel_desk(tmp_path / "desk.db", url) as served:
        async with tab_on(browser, served.url) as tab:
            await tab.open()
            await tab.say("Oslo")
            await tab.shows("Who stays in Oslo?")
            await tab.page.reload()
            label, send = tab.page.get_by_label, tab.page.locator(".form").get_by_role("button", name="Send")
            await label("Guest").fill("A")
            await label("Room").select_option("double")
            await send.click()
            await tab.shows("Guest must have at least 2 characters")
            await tab.looks_right("form")
            await label("Guest").fill("Ann")
            await label("Guest").press("Enter")
            await tab.shows("Booked: Oslo Ann 2 double False")

            await tab.say(json.dumps(odd))
            await expect(tab.page.locator(".form")).to_contain_text(odd["message"])
            await label("<b>When</b>").fill("2027-03-31T09:30")
            await label("size").select_option("Large")
            await label("view").check()
            await label("note").fill("")
            await tab.looks_right("form of every kind")
            await send.click()
            await tab.shows('{"action":"accept"')
            await tab.is_idle()
            async with client_of(served) as ann:
                (thread,) = (await ann.get("threads")).json["threads"]
                sent = json.loads((await ann.turns(thread["id"]))[-1]["parts"][-1]["text"])["content"]
            when = await tab.page.evaluate("new Date('2027-03-31T09:30').toISOString()")
            assert sent == {"when": when, "size": "l", "extras": ["cot", "view"], "note": ""}

            await tab.say(json.dumps(link, ensure_ascii=False))
            await tab.shows("It wants you to visit xn--py-7kc.example. That name has special letters")
            await tab.looks_right("form with a link")
            await tab.button("Decline").click()
            await tab.shows("the user has declined.")


async def test_a_whole_turn_as_the_readme_shows_it(browser, tmp_path):
    async def orders(month: str):
        """List the orders of a month."""
        await asyncio.sleep(0.2)
        return [120, 80, 200]

    tools, (_, edit, *_) = coding_scene(tmp_path / "shop")
    (tmp_path / "shop/prices.py").write_text("def total(prices):\n    return sum(prices) * (1 - TAX)\n")
    code = 'net = sum(tools.orders("May"))\nprint(f"net {net}, billed {net * 0.75}")'
    answer = r"`total` took the tax **off**. It now gives $(1 + t) \sum_i p_i$, so May is 400*1.25 = 500."
    replies = [([Call("execute_code", code=code)], 0.3), ([edit], 0.2)]
    with closing(PyRepl(sandbox=False, tools=[orders])) as repl:
        stage = Stage(*tools, *repl.toolset)
        scene = [Reply(calls=calls, usage=USAGE, delay=delay) for calls, delay in replies]
        stage.scenes["Why is May's total too low?"] = [*scene, Reply(answer, usage=USAGE, delay=0.3)]
        with serving(stage, tmp_path / "web.db", page=True) as served:
            async with tab_on(browser, served.url) as tab:
                await tab.open()
                await tab.say("Why is May's total too low?")
                await tab.button("Approve").click()
                await tab.is_idle()
                await expect(tab.turns.locator("math")).to_be_visible()
                await expect(tab.turns.locator(".output")).to_have_text("net 400, billed 300.0")
                await tab.button("Inspect").click()
                await tab.looks_right("showcase")
