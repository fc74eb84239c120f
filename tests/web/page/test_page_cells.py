"""A REPL's cells on the page: their output, their questions and their tool calls."""

from contextlib import closing

from agentfn import PyRepl
from agentfn.testing import Call
from support.helpers import add
from support.rigs.browser import IN_CHROMIUM, expect, tab_on
from support.rigs.stage import Stage, serving

pytestmark = IN_CHROMIUM

SCREENS = {
    "10%\r20%\r100%\ndone\r\n": "100%\ndone\n",
    "a long line\rshort\n": "shortg line\n",
    "a long line\r\x1b[Kshort\x1b[?25h\x07": "short\n",
    "ab\b\bc": "cb\n",
    "one\ntwo\n\x1b[2A\x1b[2K1\n\x1b[2K2\n": "1\n2\n",
    "\x1b[1;31mred\x1b[0m \x1b[38;2;0;90;255mblue\x1b[m <b>": "red blue <b>\n",
    "\x1b]8;;https://a.invalid\x1b\\link\x1b]8;;\x07 \x1b(B👩‍💻 \u202eup": "link 👩‍💻 \\u{202e}up\n",
    "x" * 4500 + "\n" + "line\n" * 300: "x" * 4500 + "\n" + "line\n" * 300,
}


async def test_output_reads_as_in_a_terminal_wherever_it_is_cut(tab):
    shown = await tab.page.evaluate(
        """async (texts) => {
          const { Terminal } = await import("./-/text/terminal.js");
          return texts.map((text) => [1, 3, 1000].map((step) => {
            const terminal = new Terminal("div");
            for (let end = step; end < text.length + step; end += step) terminal.show(text.slice(0, end));
            return terminal.element.textContent;
          }));
        }""",
        [*SCREENS],
    )
    assert shown == [[screen] * 3 for screen in SCREENS.values()]


async def test_a_cell_s_output_shows_once_keeps_its_place_and_input_is_answered(tab, stage):
    code = (
        "import sys\nfor n in range(3000): print('row', n)\n"
        "for n in range(101): print(f'\\r{n}%', end='', file=sys.stderr)\n"
        "print('\\n\\x1b[32mready\\x1b[0m', file=sys.stderr)\n"
        "name = input('<b>Name</b>? ')\nprint('Hello,', name)\n"
        "try: input()\nexcept EOFError: print('no more')\nname.upper()"
    )
    stage.scenes["Greet me."] = [Call("execute_code", code=code), "Greeted."]
    output, field = tab.turns.locator(".output"), tab.page.get_by_label("Your answer to input()")
    await tab.say("Greet me.")
    await tab.shows("A cell waits for your input.")
    await expect(field).to_be_focused()
    await tab.page.reload()
    await expect(tab.turns.locator(".prompt")).to_have_text("<b>Name</b>?")
    await expect(output.locator(".ansi-green")).to_be_in_viewport()
    await tab.looks_right("input")
    await output.evaluate("(e) => (e.scrollTop = 100)")
    await field.fill("Ada")
    await field.press("Escape")
    await field.press("Enter")
    await expect(tab.box).not_to_be_focused()
    await expect(output).to_contain_text("Hello, Ada")
    assert await output.evaluate("(e) => e.scrollTop") == 100
    await tab.button("End the input").click()
    await tab.shows("Greeted.")
    await expect(tab.box).to_be_focused()
    for _ in range(2):
        await expect(tab.turns.locator(".outcome > pre")).to_have_text("value: 'ADA'")
        lines = (await output.text_content()).splitlines()
        assert lines[:-3] == [*(f"row {n}" for n in range(3000)), "100%", "ready"]
        assert lines[-3:] == ["<b>Name</b>? Ada", "Hello, Ada", "no more"]
        await tab.page.reload()
    await tab.turns.get_by_text("The result, as the model got it").click()
    await tab.shows("stdout:")


async def test_a_failed_cell_shows_its_error_and_its_output_once(tab, stage):
    stage.scenes["go"] = [Call("execute_code", code="print('so' + ' far')\n1 / 0"), "It broke."]
    await tab.say("go")
    await tab.is_idle()
    card = await tab.turns.locator(".tool").inner_text()
    assert (card.count("so far"), card.count("Traceback"), "stdout" in card) == (1, 1, False)


async def test_output_that_is_too_long_to_be_streamed_shows_its_end_and_the_value(tab, stage):
    code = "for n in range(11_000): print(f'{n:<99}')\n6 * 7"
    stage.scenes["go"] = [Call("execute_code", code=code), "Done."]
    await tab.say("go")
    await tab.is_idle()
    rest = (await tab.turns.locator(".outcome > pre").text_content()).split()
    assert rest == ["The", "output", "ends", "with:", *map(str, range(10_990, 11_000)), "value:", "42"]


async def test_a_cell_s_calls_are_under_it_and_fold_away_when_they_are_many(browser, tmp_path):
    with closing(PyRepl(sandbox=False, tools=[add, Stage().refund])) as repl:
        stage = Stage(*repl.toolset)
        few, many = "tools.add(a=1, b=2)\ntools.refund(order=7)", "[tools.add(a=n, b=n) for n in range(40)]"
        stage.scenes["go"] = [Call("execute_code", code=few), Call("execute_code", code=many), "Done."]
        with serving(stage, tmp_path / "web.db", page=True) as served:
            async with tab_on(browser, served.url) as tab:
                await tab.open()
                await tab.say("go")
                await tab.shows("2 tool calls from this cell, 1 waiting for you")
                await tab.looks_right("a cell's calls")
                await tab.turns.locator(".inner").get_by_role("button", name="Approve").click()
                for _ in range(2):
                    await tab.is_idle()
                    await expect(tab.turns.locator(".turn > .parts > .call")).to_have_count(2)
                    await expect(tab.turns.locator(".inner .call:visible code")).to_have_text(
                        ["add", "refund"]
                    )
                    await tab.page.reload()
                await tab.turns.get_by_text("40 tool calls from this cell").click()
                await expect(tab.turns.locator(".inner .gist").last).to_have_text("39, 39 → 78")
