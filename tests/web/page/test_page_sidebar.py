"""The page's list of threads."""

import asyncio

from support.helpers import eventually
from support.rigs.browser import IN_CHROMIUM, WIDTHS, expect
from support.rigs.stage import client_of

pytestmark = IN_CHROMIUM


async def test_threads_are_kept_edited_deleted_and_follow_other_clients(tab, stage, served):
    threads = tab.page.get_by_role("navigation").get_by_role("link")
    await tab.say("first thread")
    await tab.is_idle()
    await tab.button("New thread").click()
    await tab.shows("Talk to desk")
    await tab.say("second thread")
    await tab.is_idle()
    await asyncio.to_thread(served.restart)
    await tab.page.reload()
    await expect(threads).to_have_text(["second thread", "first thread"])
    await threads.last.click()
    await tab.shows("You said: first thread")
    await tab.button("Edit").click()
    await tab.say("edited thread")
    await expect(tab.turns.locator(".reply")).to_have_text(["You said: edited thread"])
    async with client_of(served) as ann:
        await ann.say("from elsewhere", tab.page.url.rpartition("=")[2])
    await tab.shows("You said: from elsewhere")
    await tab.page.set_viewport_size(WIDTHS["phone"])
    await expect(threads.first).to_be_hidden()
    await tab.looks_right("threads", on_a_phone=tab.button("Threads").click)
    tab.page.on("dialog", lambda dialog: dialog.accept())
    await tab.button("Delete edited thread").click()
    await tab.shows("Talk to desk")
    await tab.button("Threads").click()
    await expect(threads).to_have_text(["second thread"])
    assert "token" not in tab.page.url


async def test_the_keyboard_alone_will_do_and_the_theme_is_kept(tab, stage):
    keyboard = tab.page.keyboard

    async def tab_to(name):
        for _ in range(30):
            await keyboard.press("Shift+Tab")
            if (await tab.page.evaluate("document.activeElement.innerText")).startswith(name):
                return await keyboard.press("Enter")
        raise AssertionError(f"{name} cannot be reached")

    async def background():
        return await tab.page.evaluate("getComputedStyle(document.body).backgroundColor")

    await keyboard.type("refund\n")
    await tab.shows("Paused until you answer.")
    await tab_to("Approve")
    await tab.shows("That is settled.")
    await tab.is_idle()
    await expect(tab.box).to_be_focused()
    await tab_to("Inspect")
    for key in ("Tab", "End", "Enter"):
        await keyboard.press(key)
    await tab.shows("user: refund")
    await keyboard.press("Escape")
    await expect(tab.button("Inspect")).to_be_focused()
    light = await background()
    await tab_to("Theme: auto")
    await keyboard.press("Enter")
    await tab.page.reload()
    await tab.shows("Theme: dark")
    assert await background() != light
    await keyboard.press("Alt+n")
    await tab.shows("Talk to desk")
    await keyboard.type("one")
    await keyboard.press("Shift+Enter")
    await keyboard.type("two\n")
    await eventually(lambda: stage.seen == ["one\ntwo"])


async def test_a_few_keys_reach_any_of_many_threads_rename_and_delete_it(tab, served):
    page, row = tab.page, tab.page.get_by_role("navigation").get_by_role("link")
    name = page.get_by_role("textbox", name="Thread's name")

    async def press(*keys):
        for key in keys:
            await page.keyboard.press(key)

    async with client_of(served) as ann:
        for number in range(18):
            await ann.say(f"topic {number}", f"t{number}")
        await page.evaluate("location.hash = 'agent=desk&thread=t16'")
        await tab.shows("You said: topic 16")
        await expect(row).to_have_count(18)
        await tab.box.focus()
        await press("Shift+Tab", "Enter")
        await expect(row.nth(1)).to_be_focused()
        await press("Tab", "Enter")
        await expect(tab.box).to_be_focused()
        await press("Shift+Tab", "Enter", "End", "ArrowUp", "Enter")
        await expect(tab.turns.locator(".reply")).to_have_text("You said: topic 1")
        await expect(row.nth(16)).to_have_attribute("aria-current", "page")
        await expect(tab.box).to_be_focused()
        await press("Shift+Tab", "Enter", "F2", "x", "Escape")
        await expect(row.nth(16)).to_be_focused()
        await expect(row.nth(16)).to_have_text("topic 1")
        await press("F2")
        await name.fill("x" * 201)
        await press("Enter")
        await tab.shows("it has at most 200 characters")
        await name.fill("<b>Tax</b>")
        await ann.say("more", "t1")  # the row moves to the top while its name is being typed
        await expect(page.locator("#threads li").first.get_by_role("textbox")).to_be_focused()
        await page.keyboard.type(" forms\n")
        await expect(row.first).to_have_text("<b>Tax</b> forms")
        await expect(row.first).to_be_focused()
        page.on("dialog", lambda dialog: dialog.accept())
        await press("ArrowDown", "Delete")
        await expect(row).to_have_count(17)
        await expect(row.nth(1)).to_have_text("topic 16")
        await expect(row.nth(1)).to_be_focused()
        await press("Home", "ArrowRight")
        await expect(tab.button("Rename <b>Tax</b> forms")).to_be_focused()
        await tab.looks_right("threads by keyboard")
        await row.first.press("Escape")
        await expect(tab.box).to_be_focused()


async def test_a_search_leads_to_the_turn(tab, stage, served):
    page, panel = tab.page, tab.page.get_by_role("dialog", name="Search")
    stage.scenes["Can I send the lamp back?"] = ["Yes. We <i>refund</i> lamps within 30 days, 退款很快."]
    async with client_of(served) as ann:
        await ann.say("My order is late", "order")
        turn = await ann.say("Can I send the lamp back?", "order")
        await ann.say("Which lamp suits a small desk in a dark corner of a room that faces north?", "desk")
    await page.keyboard.press("Control+k")
    await page.route("**/search?*", lambda route: route.abort(), times=1)
    await page.keyboard.type("zebra")
    await tab.shows("Nothing found for “zebra”.")
    await panel.get_by_role("searchbox").fill("lamps")
    await tab.shows("2 threads found.")
    await expect(panel.locator("mark")).to_have_text(["lamp", "lamp"])
    await tab.looks_right("search")
    await page.keyboard.press("ArrowDown")
    await expect(panel.get_by_role("link").first).to_be_focused()
    await page.keyboard.press("Escape")
    await expect(tab.box).to_be_focused()
    await page.keyboard.press("Control+k")
    await panel.get_by_role("searchbox").fill("退款")
    await expect(panel.get_by_role("link")).to_contain_text(["desk: Yes. We <i>refund</i>"])
    await expect(panel.get_by_role("link")).to_have_attribute(
        "href", f"#agent=desk&thread=order&turn={turn['run_id']}"
    )
    await panel.get_by_role("searchbox").fill("north")
    await page.keyboard.press("Enter")  # before its results have come
    await expect(tab.turns).to_contain_text("You said: Which lamp")
    await expect(tab.box).to_be_focused()
