"""The page in Chromium. With $SCREENSHOTS set to a folder, each state is saved in both themes and widths."""

import io
import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.async_api import async_playwright, expect

WIDTHS = {"wide": {"width": 1280, "height": 800}, "phone": {"width": 375, "height": 720}}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# A module's tests share one browser, and so the event loop that drives it.
IN_CHROMIUM = [pytest.mark.live, pytest.mark.asyncio(loop_scope="module")]
AXE = Path(__file__).parents[1] / "web_clients/node_modules/axe-core/axe.min.js"
SERIOUS_FAULTS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
  .filter(({ impact }) => ["serious", "critical"].includes(impact))
  .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`))"""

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

    @property
    def thread(self):
        return parse_qs(urlsplit(self.page.url).fragment)["thread"][0]

    async def twin(self):
        """Another tab on the same thread."""
        other = Tab(await self.page.context.new_page(), self.url)
        await other.page.goto(self.page.url)
        return other

    async def say(self, text):
        await expect(self.page.locator("[aria-busy]")).to_have_count(0)
        await self.box.fill(text)
        await self.box.press("Enter")

    async def shows(self, text):
        shown = self.page.get_by_text(text).and_(self.page.locator(":not(#activity)"))
        await expect(shown.filter(visible=True).last).to_be_visible()

    async def is_idle(self):
        await expect(self.turns.locator(".turn").last.get_by_role("button", name="Try again")).to_be_visible()

    async def looks_right(self, state, on_a_phone=None):
        """Nothing overflows, and axe finds no serious fault: wide and light, and on a phone and dark."""
        page, before = self.page, self.page.viewport_size
        if not await page.evaluate("'axe' in window"):
            await page.evaluate(AXE.read_text())
        for width, size in WIDTHS.items():
            await page.set_viewport_size(size)
            if on_a_phone and width == "phone":
                await on_a_phone()
            overflow = "[document.documentElement, scroller].map(e => e.scrollWidth - e.clientWidth)"
            assert await page.evaluate(overflow) == [0, 0], (state, width)
            await page.emulate_media(color_scheme="light" if width == "wide" else "dark")
            faults = await page.evaluate(SERIOUS_FAULTS)
            assert not faults, "\n".join([f"{state}, {width}", *faults])
            for theme in ("dark", "light") if (folder := os.environ.get("SCREENSHOTS")) else ():
                await page.emulate_media(color_scheme=theme)
                await page.screenshot(path=Path(folder, f"{state} {width} {theme}.png"))
        await page.emulate_media(color_scheme="light")
        await page.set_viewport_size(before)


def chart():
    from matplotlib.figure import Figure

    figure, data = Figure((4, 2)), io.BytesIO()
    figure.subplots().bar(["Mon", "Tue", "Wed"], [3, 7, 5])
    figure.savefig(data, format="png")
    return data.getvalue()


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
        context.on("weberror", lambda each: faults.append(each.error))
        context.on("console", lambda log: "Content Security Policy" in log.text and faults.append(log.text))
        yield Tab(await context.new_page(), url)
    assert faults == []
