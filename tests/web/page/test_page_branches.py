"""Going on from an earlier point on the page, and clicks that were not meant."""

import pytest

from agentfn.testing import Call, Reply
from support.rigs.browser import IN_CHROMIUM, expect

pytestmark = IN_CHROMIUM


async def test_an_edit_and_a_new_try_leave_a_switch_and_any_branch_can_go_on(tab, stage):
    bubbles, switch = tab.turns.locator(".bubble"), tab.page.get_by_role("group", name="Branches")
    for text in ("one", "two", "three"):
        await tab.say(text)
        await tab.shows(f"You said: {text}")
        await tab.is_idle()
    await tab.button("Edit").nth(1).click()
    await tab.say("fail")
    await tab.shows("The turn has failed.")
    await expect(switch).to_contain_text("2 / 2")
    await tab.button("Try again").click()
    await expect(switch).to_contain_text("3 / 3")
    await tab.is_idle()
    await tab.button("Previous branch").click()
    await expect(switch).to_contain_text("2 / 3")
    await tab.page.keyboard.press("Enter")
    for _ in range(2):
        await expect(bubbles).to_have_text(["one", "two", "three"])
        await tab.shows("This is an earlier branch.")
        await tab.page.reload()
    await expect(switch).to_contain_text("1 / 3")
    await tab.looks_right("an earlier branch")
    await tab.button("Show the latest").click()
    await expect(bubbles).to_have_text(["one", "fail"])
    for place in (2, 1):
        await tab.button("Previous branch").click()
        await expect(switch).to_contain_text(f"{place} / 3")
    await tab.say("four")
    await tab.shows("You said: four")
    assert stage.seen[::2] == ["one", "two", "three", "four"]
    await expect(tab.page.get_by_text("This is an earlier branch.")).to_be_hidden()
    await tab.page.reload()
    await expect(bubbles).to_have_text(["one", "two", "three", "four"])


async def test_an_edit_stops_the_turn_that_is_running(tab):
    await tab.say("slow")
    await tab.shows("The first half")
    await tab.button("Edit").click()
    await tab.say("quick")
    await tab.shows("You said: quick")
    await tab.button("Previous branch").click()
    await tab.shows("Stopped.")


async def test_try_again_asks_first_if_tools_have_run(tab, stage):
    questions = []
    await tab.say("add")
    await tab.is_idle()
    tab.page.once("dialog", lambda dialog: questions.append(dialog.message) or dialog.dismiss())
    await tab.button("Try again").click()
    assert questions == ["This turn has called add. That is not undone, and may happen again. Try again?"]
    tab.page.once("dialog", lambda dialog: dialog.accept())
    await tab.button("Try again").click()
    await tab.shows("2 / 2")
    await tab.is_idle()
    assert len(stage.model.requests) == 4


async def centre_of(control):
    await control.click(trial=True)
    box = await control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def move_under(tab, control, x, y):
    """Shifts the conversation, as it does when it grows or the inspector opens."""
    box = await control.bounding_box()
    await tab.page.evaluate(f"turns.style.translate = '{x - box['x'] - 20}px {y - box['y'] - 10}px'")
    assert await control.evaluate(f"(control) => document.elementFromPoint({x}, {y}) === control")


@pytest.mark.parametrize("is_double", [True, False], ids=["a double click", "a resting pointer"])
async def test_a_button_that_moves_under_the_pointer_does_not_act(tab, stage, is_double):
    await tab.say("one")
    await tab.is_idle()
    mouse, (x, y) = tab.page.mouse, await centre_of(tab.button("Inspect"))
    await mouse.move(x, y)
    if is_double:
        await mouse.click(x, y)
    else:  # so that the moment lasts, however slow the machine is
        await tab.page.evaluate("window.setTimeout = () => {}; 0")
    await move_under(tab, tab.button("Try again"), x, y)
    if not is_double:
        await expect(tab.button("Try again")).to_be_disabled()
    await mouse.down(click_count=1 + is_double)
    await mouse.up(click_count=1 + is_double)
    await tab.say("two")
    await tab.shows("You said: two")
    assert len(stage.model.requests) == 2


async def test_a_double_click_approves_no_second_call(tab, stage):
    stage.scenes["two"] = [Call("refund", order=1), Call("refund", order=2), "Done."]
    await tab.say("two")
    mouse, (x, y) = tab.page.mouse, await centre_of(tab.button("Approve"))
    await mouse.click(x, y)
    await expect(tab.turns.locator(".call")).to_have_count(2)
    await tab.is_idle()
    await centre_of(tab.button("Approve"))  # it has come to rest
    await move_under(tab, tab.button("Approve"), x, y)
    await expect(tab.button("Approve")).to_be_enabled()
    await mouse.down(click_count=2)
    await mouse.up(click_count=2)
    await tab.button("Refuse").click()
    await tab.shows("Done.")
    assert stage.refunds == [(1, "ann")]


async def test_the_switch_and_an_opened_fold_stay_in_place_and_a_busy_branch_is_spoken_of(tab, stage):
    stage.scenes["long"] = [Reply("line\n\n" * 5, reasoning="thought\n" * 80)]
    for count in (1, 2):
        await tab.say("long")
        await expect(tab.turns.locator(".turn")).to_have_count(count)
        await tab.is_idle()
    fold = tab.turns.get_by_text("Reasoning").last
    before = await fold.bounding_box()
    await fold.click()
    await expect(tab.button("Jump to the latest")).to_be_visible()
    assert await fold.bounding_box() == before
    await tab.button("Edit").last.click()
    await tab.say("slow")
    await tab.shows("The first half")
    for name, shown in ("Previous", "1 / 2"), ("Next", "2 / 2"), ("Previous", "1 / 2"):
        before = await centre_of(tab.button(f"{name} branch"))
        await tab.button(f"{name} branch").click()
        await tab.shows(shown)
        box = await tab.button(f"{name} branch").bounding_box()
        assert box["y"] + box["height"] / 2 == pytest.approx(before[1], abs=1)
    await tab.shows("A turn is running on the latest one.")
    await tab.say("more")
    await tab.shows("Not sent: A turn is running in this thread")
    stage.released.set()
    await tab.shows("A message goes on from here.")
    await expect(tab.page.locator("#problem")).to_be_hidden()
