"""What the model has written, as the page shows it."""

import base64

import pytest

from agentfn.testing import Call, Reply
from support.helpers import PNG, make_agent
from support.providers.server import delta, sse
from support.rigs.browser import IN_CHROMIUM, expect, tab_on
from support.rigs.stage import HOLD, Served, app_of
from support.sizes import sized

pytestmark = IN_CHROMIUM

MARKDOWN = """## Orders

Two of them are **late**, says `orders.csv`:

1. Order 7, for Ann
2. Order 8, see [the carrier](https://carrier.invalid/8)

| Order | Days late |
|---|--:|
| 7 | 3 |
| 8 | 12 |

```python
def late(orders):  # those past their date, in a comment that is long enough to need scrolling on a phone
    return [order for order in orders if order.days > 0 and order.state != "sent"]
```

> Ask before you refund.
"""


async def test_markdown_streams_and_reasoning_is_folded_away(tab, stage):
    await tab.shows("Talk to desk")
    await tab.shows("No threads yet.")
    await tab.looks_right("empty")
    cut = MARKDOWN.index("    return")
    reply = Reply(MARKDOWN[:cut] + HOLD + MARKDOWN[cut:], reasoning="The file has dates.", chunk_delay=0.003)
    stage.scenes["Which orders are late?"] = [reply]
    await tab.say("Which orders are late?")
    await expect(tab.turns.locator("pre code")).to_contain_text("def late")
    await expect(tab.page.get_by_role("status")).to_have_text("Writing…")
    await tab.looks_right("streaming")
    stage.released.set()
    await tab.is_idle()
    await expect(tab.turns.locator(".hljs-keyword").first).to_have_text("def")
    await expect(tab.turns.locator("td.align-right")).to_have_text(["3", "12"])
    await expect(tab.page.get_by_text("The file has dates.")).to_be_hidden()
    await tab.turns.get_by_text("Reasoning").click()
    await tab.shows("The file has dates.")
    await tab.looks_right("markdown")


async def test_markdown_is_the_same_wherever_its_stream_is_cut(tab):
    loose = (
        "- a\n\n- b\n\n  more\n\n1. x\n\n2. y\n\nTitle\n===\n\n    code\n\n    more\r\n\r\n~~~\na\n\nb\n~~~\n"
    )
    differences = await tab.page.evaluate(
        """async (sources) => {
          const { Markdown } = await import("./-/text/markdown.js");
          const drawn = (source, step) => {
            const markdown = new Markdown();
            for (let end = step; end < source.length; end += step) markdown.show(source.slice(0, end), false);
            markdown.show(source, true);
            return [...markdown.element.children].map((block) => block.innerHTML).join("");
          };
          return sources.flatMap((s) => [1, 2, 3, 7, 50].filter((n) => drawn(s, n) !== drawn(s, s.length)));
        }""",
        [MARKDOWN, loose, "See [it][1].\n\na\n\nb\n\n[1]: https://a.invalid\n", "word " * 2000 + "\n\nend"],
    )
    assert differences == []


async def test_text_stays_text(tab, stage):
    attack = (
        "<script>window.hacked = 1</script> <img src=x onerror='window.hacked = 1'> "
        "[click](javascript:window.hacked=1) [out](#token=bob) "
        "![tracker](https://tracker.invalid/a.png?secret) "
        '![own](/desk/threads) ![q"uote](data:image/svg+xml,<svg/onload=hacked=1>) '
        f"![fine](data:image/png;base64,{base64.b64encode(PNG).decode()})\n\n"
        '```"><img src=x>\n<b>code</b>\n```\n\n```html\n<img src=x onerror="hacked = 1">\n```'
    )
    code = f"print({attack!r})  # \u202e reversed\U000e0041"
    stage.scenes[attack] = [Reply(attack, [Call("execute_code", code=code)], reasoning=attack), attack]
    await tab.say(attack)
    await tab.is_idle()
    await tab.turns.get_by_text("Reasoning").click()
    await tab.button("Inspect").click()
    await tab.page.locator("#timeline button").first.click()
    await expect(tab.page.locator("#exact")).to_contain_text("<script>")
    await tab.shows("Image not loaded: tracker")
    await expect(tab.turns.locator(".arguments")).to_contain_text("\\u{202e} reversed\\u{e0041}")
    found = await tab.page.evaluate(
        "[window.hacked, [...document.images].map(i => i.alt), document.scripts.length,"
        " [...document.links].filter(a => a.protocol == 'javascript:' || a.hash.includes('token')).length]"
    )
    assert found == [None, ["fine", "fine"], 1, 0]


async def test_citations_are_links(browser, server, tmp_path):
    sources = [("https://met.invalid/oslo", "The weather office"), ("javascript:hacked=1", "A trap")]
    notes = [{"type": "url_citation", "url_citation": {"url": url, "title": title}} for url, title in sources]
    server.script(sse(delta(content="It is snowing in Oslo.", annotations=notes)))
    agent = make_agent(server.model())
    served = Served(lambda: app_of(agent, store=tmp_path / "web.db", page=True)).start()
    try:
        async with tab_on(browser, served.url) as tab:
            await tab.page.goto(f"{served.url}/#token=ann")
            await tab.shows("Talk to")
            await tab.say("What is the weather?")
            listed = tab.page.get_by_role("list", name="Sources")
            await expect(listed.get_by_role("listitem")).to_have_text(["The weather office", "A trap"])
            await expect(listed.get_by_role("link")).to_have_attribute("href", sources[0][0])
            await tab.looks_right("citations")
    finally:
        served.stop()


@pytest.mark.parametrize(
    "unit", ["word " * 38 + "the end.\n\n", "word " * 40], ids=["paragraphs", "one block"]
)
async def test_the_drawing_of_many_chunks_grows_in_step_with_the_text(tab, stage, unit):
    text = unit * sized(300, 1000)
    assert len(text) == 4 * sized(15_000, 50_000)  # a chunk has four characters
    stage.scenes["long"] = [text]
    await tab.page.evaluate(
        """() => {
          window.drawn = 0;
          const count = ({ addedNodes }) => addedNodes.forEach((node) => (drawn += node.textContent.length));
          const observer = new MutationObserver((records) => records.forEach(count));
          observer.observe(turns, { subtree: true, childList: true });
        }"""
    )
    await tab.say("long")
    await expect(tab.button("Try again")).to_be_in_viewport(timeout=90_000)
    assert (await tab.turns.locator(".markdown").text_content()).split() == text.split()
    assert await tab.page.evaluate("drawn") < 8 * len(text)
