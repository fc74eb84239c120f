"""Writing and sending a message on the page."""

import base64

from agentfn.testing import Call, Reply
from support.helpers import eventually
from support.rigs.browser import IN_CHROMIUM, chart, expect
from support.rigs.stage import HOLD

pytestmark = IN_CHROMIUM


async def test_files_by_paste_drop_and_picker_and_a_tool_s_image(tab, stage):
    stage.picture = chart()
    give = """([kind, name, type, data]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name, { type }));
      const about = { bubbles: true, clipboardData: transfer, dataTransfer: transfer };
      message.dispatchEvent(kind === "paste" ? new ClipboardEvent(kind, about) : new DragEvent(kind, about));
    }"""
    await tab.page.evaluate(
        give, ["paste", "shot.png", "image/png", base64.b64encode(stage.picture).decode()]
    )
    await tab.page.evaluate(give, ["drop", "notes.md", "", base64.b64encode(b"# Notes").decode()])
    await tab.page.locator("#picker").set_input_files(
        {"name": "a.zip", "mimeType": "application/zip", "buffer": b"PK\0"}
    )
    await expect(tab.page.locator("#attachments li")).to_have_count(3)
    await tab.say("draw")
    await tab.shows("Not sent: a.zip: the file is neither a PDF nor text")
    await expect(tab.box).to_have_value("draw")
    await tab.looks_right("refused file")
    await tab.button("Remove a.zip").click()
    await tab.button("Send").click()
    await tab.shows("There it is.")
    await expect(tab.turns.locator("img")).to_have_count(2)
    assert [part["type"] for part in stage.model.requests[0].messages[1]["content"]] == [
        "text",
        "image_url",
        "file",
    ]
    await tab.looks_right("files")


async def test_steer_and_stop(tab, stage):
    await tab.say("work")
    await tab.shows('progress: {"done":1}')
    await tab.say("and hurry")
    for _ in range(2):
        await expect(tab.turns.locator(".queued")).to_contain_text("and hurry")
        await tab.looks_right("steering")
        await tab.page.reload()
    stage.released.set()
    await tab.shows("You said: and hurry")
    await expect(tab.turns.locator(".bubble")).to_have_text(["work", "and hurry"])
    await tab.is_idle()
    stage.released.clear()
    await tab.say("slow")
    await tab.shows("The first half")
    await tab.button("Stop").click()
    await tab.shows("Stopped.")
    await expect(tab.turns.locator(".reply").last).to_contain_text("The first half")
    await tab.looks_right("stopped")


async def test_a_message_whose_response_is_lost_or_that_comes_too_late_does_no_harm(tab, stage):
    async def lose_the_response(route):
        await route.fetch()
        await route.abort()

    async def until_it_has_paused(route):
        stage.released.set()
        await tab.shows("Paused until you answer.")
        await route.continue_()

    await tab.page.route("**/runs", lose_the_response, times=1)
    await tab.say("once")
    await tab.shows("Not sent")
    await tab.is_idle()
    await tab.box.press("Enter")
    await expect(tab.box).to_have_value("")
    stage.scenes["late"] = [Reply(f"Wait{HOLD}", [Call("refund", order=7)])]
    await expect(tab.page.locator("#problem")).to_be_hidden()
    await tab.say("late")
    await tab.shows("Wait")
    await tab.page.route("**/send", until_it_has_paused)
    await tab.say("be polite")
    await tab.shows("the turn has just paused")
    await expect(tab.box).to_have_value("be polite")
    await expect(tab.button("Approve")).to_be_visible()
    assert [request.messages[-1]["content"] for request in stage.model.requests] == ["once", "late"]


async def test_drafts_outlast_an_edit_and_another_thread_and_a_wrong_link_takes_no_token(tab, served):
    files = tab.page.locator("#attachments li")
    await tab.say("one")
    await tab.is_idle()
    await tab.box.fill("a draft")
    await tab.page.locator("#picker").set_input_files({"name": "a.txt", "mimeType": "", "buffer": b"a"})
    await expect(files).to_have_count(1)
    await tab.button("Edit").click()
    await tab.box.fill("two")
    await tab.button("Replace").click()
    await tab.shows("You said: two")
    for visit in range(2):
        await expect(tab.box).to_have_value("a draft")
        await expect(files).to_have_count(1)
        await tab.button("New thread").click()
        await expect(tab.box).to_have_value("unsent" * visit)
        await tab.box.fill("unsent")
        await tab.page.get_by_role("link", name="two").click()
    async with tab.page.expect_response("**/-/agents"):
        await tab.page.evaluate("location.hash = 'token=expired'")
    await tab.page.reload()
    await tab.shows("You said: two")


async def test_a_new_thread_can_be_asked_for_while_the_page_loads(tab):
    await tab.say("first thread")
    await tab.is_idle()
    held = []
    await tab.page.route("**/-/agents", lambda route: held.append(route), times=1)
    await tab.page.reload()
    await eventually(lambda: held)
    await tab.page.keyboard.press("Alt+n")
    await tab.page.keyboard.type("typed early")
    await held[0].fallback()
    await tab.shows("Talk to desk")
    await expect(tab.box).to_have_value("typed early")
