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


FORMULAS = r"""The roots of \(ax^2 + bx + c\), where $a_i + b_j > 0$ and $f'(x) = 50%$, are

$$
x = \frac{-b \pm \sqrt{b^2 - 4ac}}{2a}
$$

1. A sum, which costs $5 and not $10:
   \[
   \sum_{k=1}^n k^2

   - \int_0^\infty e^{-t} \, dt
   \]
2. A matrix, $\begin{pmatrix} 1 & 2 \\ 3 & \boldsymbol{\alpha} \end{pmatrix}$, and a slip, $\frac{1$.

| Name | Formula |
|---|---|
| Size | $|x| + \|y\|$ |

$$(a + b)^7 = a^7 + 7a^6b + 21a^5b^2 + 35a^4b^3 + 35a^3b^4 + 21a^2b^5 + 7ab^6 + b^7$$
"""

LAYOUT = """Roses are red,
violets are blue.

- [x] Read the **orders**
- [ ] Refund Ann
  - by card

| Order | Address | Carrier | Tracking | Warehouse | Department |
|---|---|---|---|---|---|
| 7 | Storgata 1<br>Oslo | Posten | 70712345678901234 | Lillehammer | Housewares |

Python هي لغة برمجة سهلة، انظر `print(1)`.

1. שלום עולם!
2. Hello!

> العلم نور.

| الاسم | العمر |
|---|---|
| ليلى | 30 |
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
    signs = (
        "10\n- 3\n= 7\n\n- 3\n\n- 4\n\n> 5\n\n> 5\n> a\n\n$$\n\na\n\nb\n\nc\n\n\\[\nnever closed\n\nd\n\ne"
    )
    quoted = "See [it][1].\n\na\n\nb\n\n> [1]: https://a.invalid\n"
    differences = await tab.page.evaluate(
        """async (sources) => {
          const { Markdown } = await import("./-/text/markdown.js");
          const first = new Markdown();
          first.show("$x$", true);
          while (!first.element.querySelector("math")) await new Promise(requestAnimationFrame);
          const drawn = (source, step) => {
            const markdown = new Markdown();
            for (let end = step; end < source.length; end += step) markdown.show(source.slice(0, end), false);
            markdown.show(source, true);
            return [...markdown.element.children].map((block) => block.innerHTML).join("");
          };
          return sources.flatMap((s) => [1, 2, 3, 7, 50].filter((n) => drawn(s, n) !== drawn(s, s.length)));
        }""",
        [
            *(MARKDOWN, FORMULAS, LAYOUT, loose, signs, quoted),
            "See [it][1].\n\na\n\nb\n\n[1]: https://a.invalid\n",
            "word " * 2000 + "\n\nend",
        ],
    )
    assert differences == []


async def test_formulas_are_set_as_they_stream_by_a_library_that_loads_when_needed(tab, stage):
    loaded = "performance.getEntriesByType('resource').filter(({ name }) => name.includes('temml')).length"
    await tab.say("It costs $5 and $10.")
    await tab.is_idle()
    assert await tab.page.evaluate(loaded) == 0
    stage.scenes["Solve it"] = [FORMULAS.replace("4ac}", f"4ac}}{HOLD}")]
    await tab.say("Solve it")
    await expect(tab.turns.locator("math")).to_have_count(3)
    await tab.shows(r"x = \frac{-b")
    stage.scenes["Again"] = [FORMULAS]
    stage.released.set()
    await tab.is_idle()
    await tab.say("Again")
    await expect(tab.turns.locator(".turn")).to_have_count(3)
    await tab.is_idle()
    reply = tab.turns.locator(".markdown").last
    await expect(reply.locator("math")).to_have_count(8)
    await expect(reply.locator("math").nth(2)).to_contain_text("50%")
    await expect(reply.locator("li math[display=block]")).to_contain_text("∫")
    await expect(reply.locator("td math")).to_have_text("|x|+‖y‖")
    await expect(reply).to_contain_text("costs $5 and not $10")
    await expect(reply).to_contain_text(r"a slip, $\frac{1$.")
    await tab.looks_right("formulas", on_a_phone=lambda: scrolls_by_keyboard(reply.locator(".formula").last))


async def scrolls_by_keyboard(wide):
    await expect(wide).to_have_attribute("tabindex", "0")
    await wide.press("ArrowRight")
    await expect(wide).not_to_have_js_property("scrollLeft", 0)


async def test_a_hostile_formula_stays_in_its_box(tab, stage):
    refused = [
        r"\def\a#1{\a{#1#1}}\a x",
        r"\newcommand{\a}{\a\a}\a",
        r"\href{https://a.invalid}{x}",
        r"\style{position:fixed}{x}",
        r"\class{primary}{x}",
        r"\includegraphics{https://a.invalid/a.png}",
        r"\eqref{token=bob}",
        r"\begin{alignat}{999999999}x\end{alignat}",
        r"\cancelto{1}{" * 30 + "x" + "}" * 30,
        r"\llap{" * 30 + "x" + "}" * 30,
        "{" * 2400 + "x" + "}" * 2399,
        "x+" * 5000 + "x",
    ]
    boxed = [
        r"\rule{9999em}{9999em}",
        r"\raisebox{-15em}{\colorbox{red}{\rule{15em}{15em}}}",
        r"\kern-9999em\smash{\rlap{\rule[-19em]{19em}{19em}}}",
        r"\begin{equation}\label{message}\sideset{_a^b}{}\sum\pmb{x}\end{equation}",
    ]
    text = "\n\n".join([*(rf"\({each}\)" for each in refused + boxed[:3]), rf"\[{boxed[3]}\]"])
    stage.scenes["attack"] = [Reply(text, [Call("refund", order=7)]), "Done."]
    await tab.say("attack")
    await expect(tab.turns.locator("math")).to_have_count(len(boxed))
    await expect(tab.turns.locator(".formula:not(:has(math))")).to_have_text([rf"\({x}\)" for x in refused])
    await expect(tab.turns.locator(".markdown :is(a, img, [id], [href])")).to_have_count(0)
    await tab.button("Approve").scroll_into_view_if_needed()
    escapes = await tab.page.evaluate(
        """() => {
          const escapes = [];
          for (let x = 0; x < innerWidth; x += 16) for (let y = 0; y < innerHeight; y += 16) {
            const formula = document.elementFromPoint(x, y).closest(".formula:has(math)");
            const box = formula?.getBoundingClientRect();
            if (box && (x < box.left - 1 || x > box.right + 1 || y < box.top - 1 || y > box.bottom + 1)) {
              escapes.push([x, y]);
            }
          }
          return escapes;
        }"""
    )
    assert escapes == []
    for box in await tab.turns.locator(".formula:has(math)").all():
        assert (await box.bounding_box())["height"] < tab.page.viewport_size["height"]


async def test_lines_tasks_tables_and_directions(tab, stage):
    stage.scenes["Show me"] = [LAYOUT]
    await tab.say("Show me")
    await tab.is_idle()
    reply = tab.turns.locator(".markdown")
    assert await reply.locator("p").first.inner_text() == "Roses are red,\nviolets are blue."
    assert await reply.locator("td").nth(1).inner_text() == "Storgata 1\nOslo"
    await expect(reply.get_by_role("checkbox", name="Done")).to_be_checked()
    await expect(reply.get_by_role("checkbox", name="To do")).not_to_be_checked()
    directions = await reply.locator("> div > *, code").evaluate_all(
        "(all) => all.map((each) => `${each.localName} ${getComputedStyle(each).direction}`).join(', ')"
    )
    assert directions == "p ltr, ul ltr, table ltr, p rtl, code ltr, ol rtl, blockquote rtl, table rtl"
    await expect(reply.locator("[tabindex]")).to_have_count(0)
    await tab.looks_right("layout", on_a_phone=lambda: scrolls_by_keyboard(reply.locator("table").first))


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
    await tab.page.locator("#timeline button").filter(has_text="Model").first.click()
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
