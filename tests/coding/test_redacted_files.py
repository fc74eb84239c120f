"""The file tools under a `redact` hook: no part of a hidden value is shown, and none is overwritten."""

import pytest

from agentfn import FileToolset
from agentfn.testing import ScriptedModel
from support.helpers import collect, make_agent
from support.redaction import BLOCK, CARD, Hide
from support.tool_calls import echo, grep, read, sed


@pytest.fixture
def use(tmp_path):
    async def use(text, *calls):
        """The last call's result, and the file afterwards."""
        (file := tmp_path / "a.txt").write_text(text)
        agent = make_agent(ScriptedModel(*calls, "ok"), *FileToolset(tmp_path).toolset, hooks=[Hide()])
        return (await collect(agent("go"))).results[-1], file.read_text()

    return use


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        (f"{'x' * 59_990} {CARD} {'x' * 99}", [read()]),
        (f"{CARD} {'x' * 90} needle {'x' * 282} {CARD} {'x' * 99}", [grep("needle")]),
        (f"{CARD} " * 100 + "needle", [grep("needle")]),
    ],
    ids=["read", "grep", "grep far in"],
)
async def test_a_long_line_is_redacted_before_it_is_shortened(use, text, calls):
    told, _ = await use(text, *calls)
    assert ("[card]" in told, "111" in told, "needle" in told) == (True, False, "needle" in text)


async def test_a_value_of_several_lines_is_hidden_in_each_and_the_numbers_stay_true(use):
    text = f"a {CARD}\n{BLOCK}\nlast\n"
    assert (await use(text, read(start_line=4)))[0] == "4 | [redacted]\n5 | [redacted]\n6 | last"
    assert (await use(text, read(), sed("none", "", 3, 3)))[0].endswith("changed:\n3 | [redacted]")
    assert (await use(text, grep("canary|^a")))[
        0
    ] == "a.txt:1: a [card]\na.txt:3: [redacted]\na.txt:4: [redacted]"


@pytest.mark.parametrize(
    "edit",
    [
        echo("name: Anne, card: [card]\n[seal]\n"),
        sed("name.*", "name: Anne, card: [card]"),
        sed("(?s)BEGIN.*", "[seal]"),
    ],
)
async def test_writing_back_what_was_read_does_not_destroy_the_hidden_values(use, edit):
    told, after = await use(text := f"name: Ann, card: {CARD}\n{BLOCK}\n", read(), edit)
    assert (after, "hidden from you" in told, "111" in told) == (text, True, False)


@pytest.mark.parametrize(
    ("before", "edit", "after"),
    [
        (f"Ann, {CARD}\n", sed("Ann", "Anne"), f"Anne, {CARD}\n"),
        (f"Ann, {CARD}\n", sed("(Ann), (.*)", r"\2, \1"), f"{CARD}, Ann\n"),
        (f"Ann, {CARD}\nBob\n", sed("Ann.*\n", ""), "Bob\n"),
        ("Ann\n", echo("Anne, [card]\n"), "Anne, [card]\n"),
    ],
)
async def test_edits_around_a_hidden_value_and_deletions_work(use, before, edit, after):
    assert (await use(before, read(), edit))[1] == after
