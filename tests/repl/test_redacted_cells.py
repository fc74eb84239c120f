"""No part of what a `redact` hook hides leaves a cell, however the text is split or cut."""

import re

import pytest

from agentfn import CustomEvent, PyRepl
from agentfn.testing import Call, ScriptedModel
from support.helpers import collect, make_agent
from support.redaction import CARD, Hide
from support.scenes import hook


@pytest.fixture
def run(new_repl):
    repl = new_repl()

    async def run(code, *tools, **options):
        """What the model is told of a cell, and its live output."""
        call = Call(tools[0].__name__ if tools else "execute_code", code=f"card = {CARD!r}\n{code}")
        agent = make_agent(ScriptedModel(call, "ok"), *tools or repl.toolset, hooks=[Hide()], **options)
        outputs = await collect(agent("go"))
        live = [event.data["text"] for event in outputs.of(CustomEvent)]
        return outputs.results[-1], live

    run.repl = repl
    return run


async def test_a_number_that_is_printed_in_pieces(run):
    code = "import time\nfor piece in card.split(): print(piece, end=' '); time.sleep(0.02)"
    told, live = await run(f"{code}\nprint(); print('last', end='')")
    assert (told, live) == ("stdout:\n[card] \nlast", ["[card] \nlast"])


async def test_a_value_of_several_lines_that_is_printed_slowly(new_repl):
    hide = hook(redact=lambda text: re.sub(r"(?s)BEGIN.*END", "[key]", text))
    code = "import time\nfor line in ('BEG' + 'IN', 'xyzzy', 'END'): print(line); time.sleep(0.05)"
    model = ScriptedModel(Call("execute_code", code=code), "ok")
    outputs = await collect(make_agent(model, *new_repl().toolset, hooks=[hide])("go"))
    assert [event.data["text"] for event in outputs.of(CustomEvent)] == ["[key]\n"]


async def test_the_start_of_a_line_comes_before_a_question(new_repl):
    call = Call("execute_code", code="print('Name', end=''); input('? ')")
    seen = []
    async for output in make_agent(ScriptedModel(call, "ok"), *new_repl().toolset, hooks=[Hide()])("go"):
        if isinstance(event := getattr(output, "event", None), CustomEvent):
            seen.append(event.data.get("text") or PyRepl.submit_input(event.data["request_id"], ""))
    assert seen == ["Name", True, False]  # the last event says that the cell no longer waits


@pytest.mark.parametrize(
    "code",
    [
        "print('x' * 9990, card, 'x' * 50_000, card, 'x' * 9990)",
        "'x' * 9990 + f' {card} ' + 'x' * 50_000",
        "print('x' * 8945, card, 'x' * 9990); 1 / 0",
        "raise ValueError('x' * 8980 + f' {card} ' + 'x' * 50_000)",
        "print('x' * (2**20 - 11), card)",
    ],
)
async def test_text_is_redacted_before_it_is_cut(run, code):
    told, live = await run(code)
    assert ("left out" in told, "4111" in str(live), "4111" in told) == (True, False, False)


@pytest.mark.parametrize(
    "code",
    ["print(f'{card}, ' * 200_000)", "f'{card}, , , ' * 100_000", "raise OSError(f'{card}, ' * 60_000)"],
)
async def test_text_that_is_too_long_to_be_kept_whole(run, code):
    async def cell(code: str):
        result = await run.repl.execute(code)
        return result["stdout"] + (result["return_value"] or result["error"] or "")

    told, _ = await run(code, cell)
    kept = re.sub(r"\[\.\.\..*?\]", "", told)
    assert (kept.count("[card]") > 1000, re.findall(r"\d+", kept)) == (True, [])
