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
    await keyboard.press("Tab")
    await keyboard.press("Enter")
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
