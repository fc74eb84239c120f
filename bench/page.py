"""How smooth the page stays: `python -m bench.page`. It needs the dev extra and `chromium` on the PATH."""

import asyncio
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
from playwright.async_api import Page, async_playwright

ROUNDS = 5
AGENT = r"""
from agentfn import llm_chat
from agentfn.testing import ScriptedModel

PARAGRAPH = "word " * 36 + "**bold**, `code` .\n\n"
REPLIES = {"paragraphs": PARAGRAPH * 1000, "one block": "word " * 40_000}
SHORT = PARAGRAPH * 2 + "- one\n- two\n\n```python\nprint(1 + 2)\n```"

@llm_chat(ScriptedModel(lambda request: REPLIES.get(request.messages[-1]["content"], SHORT)), stream=True)
def desk(message): ...
"""
CLIMB = "(function up() { scroller.scrollTop -= 400; scroller.scrollTop && requestAnimationFrame(up) })()"
WATCH_FRAMES = """() => {
  const gaps = (window.gaps = []);
  const tick = (last) =>
    requestAnimationFrame((now) => (gaps.push(now - last), window.gaps === gaps && tick(now)));
  requestAnimationFrame(tick);
}"""


async def timed(page: Page, action: str, is_done: str) -> tuple[float, float, float]:
    """The seconds that it takes, and the 95th percentile and the longest of the times between two frames."""
    await page.evaluate(WATCH_FRAMES)
    began = time.perf_counter()
    await page.evaluate(action)
    await page.wait_for_function(f"() => {is_done}", polling=50, timeout=120_000)
    seconds = time.perf_counter() - began
    await asyncio.sleep(0.2)
    gaps = sorted(await page.evaluate("gaps"))
    return seconds, gaps[len(gaps) * 95 // 100], gaps[-1]


async def measure(link: str) -> None:
    url, token = link.split("/#token=")
    async with aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {token}"}) as session:
        for number in range(250):
            started = await session.post("/desk/runs", json={"thread": "long", "text": f"message {number}"})
            await (await session.get(f"/desk/runs/{(await started.json())['run_id']}/events")).read()
    results: dict[str, list[tuple[float, float, float]]] = {}
    async with async_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        for number in range(ROUNDS):
            page = await browser.new_page(viewport={"width": 1280, "height": 800})
            await page.goto(link)
            await page.get_by_text("Talk to desk").wait_for()
            opened = await timed(page, "location.hash = 'thread=long'", "turns.children.length == 250")
            results.setdefault("open 500 messages", []).append(opened)
            results.setdefault("scroll through them", []).append(
                await timed(page, CLIMB, "!scroller.scrollTop")
            )
            for kind in ("paragraphs", "one block"):
                await page.evaluate(f"location.hash = 'thread={kind} {number}'")
                await page.get_by_text("Talk to desk").wait_for()
                send = f"message.value = '{kind}'; composer.requestSubmit()"
                streamed = await timed(
                    page, send, "turns.querySelector('.reply') && !turns.querySelector('.pulse')"
                )
                results.setdefault(f"50,000 chunks, {kind}", []).append(streamed)
            await page.close()
    for name, rounds in results.items():
        seconds, usual, longest = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name:28} {seconds:5.1f} s   frames: 95% within {usual:3.0f} ms, longest {longest:4.0f} ms")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "desk.py").write_text(AGENT)
        command = [sys.executable, "-m", "agentfn", "serve", "desk.py:desk", "--port", "0"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout is not None
                asyncio.run(measure(server.stdout.readline().split()[-1]))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
