"""The page in Chromium. With $SCREENSHOTS set to a folder, each state is saved in both themes and widths."""

import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

from playwright.async_api import async_playwright, expect

WIDTHS = {"wide": {"width": 1280, "height": 800}, "phone": {"width": 375, "height": 720}}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

expect.set_options(timeout=60_000)


class Tab:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.box, self.turns = page.get_by_role("textbox", name="Message"), page.locator("#turns")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    async def open(self, token="ann"):
        await self.page.goto(f"{self.url}/#token={token}")
        await expect(self.box).to_have_attribute("placeholder", "Message desk…")

    async def say(self, text):
        await expect(self.page.locator("[aria-busy]")).to_have_count(0)
        await self.box.fill(text)
        await self.box.press("Enter")

    async def shows(self, text):
        shown = self.page.get_by_text(text).and_(self.page.locator(":not(#activity)"))
        await expect(shown.last).to_be_visible()

    async def is_idle(self):
        await expect(self.turns.locator(".turn").last.get_by_role("button", name="Try again")).to_be_visible()

    async def looks_right(self, state, on_a_phone=None):
        """Nothing is wider than the window, in either theme and at either width."""
        page, before = self.page, self.page.viewport_size
        for width, size in WIDTHS.items():
            await page.set_viewport_size(size)
            if on_a_phone and width == "phone":
                await on_a_phone()
            overflow = "[document.documentElement, scroller].map(e => e.scrollWidth - e.clientWidth)"
            assert await page.evaluate(overflow) == [0, 0], (state, width)
            for theme in ("dark", "light") if (folder := os.environ.get("SCREENSHOTS")) else ():
                await page.emulate_media(color_scheme=theme)
                await page.screenshot(path=Path(folder, f"{state} {width} {theme}.png"))
        await page.set_viewport_size(before)


@asynccontextmanager
async def chromium():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        yield browser
        await browser.close()


@asynccontextmanager
async def tab_on(browser, url):
    """It fails if a script fails, the page's policy has to step in, or the page asks another host."""
    faults = []

    async def refuse(route):
        faults.append(route.request.url)
        await route.abort()

    async with await browser.new_context(viewport=WIDTHS["wide"], reduced_motion="reduce") as context:
        await context.route(lambda address: not address.startswith(f"{url}/"), refuse)
        page = await context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield Tab(page, url)
    assert faults == []
