"""Writing and sending a message on the page."""

import asyncio
import base64

import pytest

from agentfn.testing import Call, Reply
from support.helpers import PNG, eventually
from support.rigs.browser import IN_CHROMIUM, chart, expect
from support.rigs.stage import HOLD
from support.sizes import sized

pytestmark = IN_CHROMIUM
SLOW_READS = """() => {
  const [read, gate] = [FileReader.prototype.readAsDataURL, Promise.withResolvers()];
  FileReader.prototype.readAsDataURL = function (file) { gate.promise.then(() => read.call(this, file)) };
  window.finishReading = gate.resolve;
}"""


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
    async def until_it_has_paused(route):
        stage.released.set()
        await tab.shows("Paused until you answer.")
        await route.continue_()

    await tab.page.route("**/runs", lose_the_response, times=1)
    await tab.page.route("**/threads", lambda route: route.abort())  # so that no poll finds it
    await tab.say("once")
    await tab.shows("may not have arrived")
    await tab.box.press("Enter")
    await tab.is_idle()
    await tab.page.unroute("**/threads")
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


async def lose_the_response(route):
    await route.fetch()
    await route.abort()


def text_file(name, data=b"a"):
    return {"name": name, "mimeType": "text/plain", "buffer": data}


@pytest.mark.parametrize("is_over", [False, True], ids=["while it runs", "after its end"])
async def test_a_steering_message_that_is_sent_again_counts_once(tab, stage, is_over):
    await tab.say("work")
    await tab.shows("Running work…")
    await tab.page.route("**/send", lose_the_response, times=1)
    await tab.say("and hurry")
    await tab.shows("may not have arrived")
    if is_over:
        stage.released.set()
        await tab.is_idle()
        await tab.page.reload()
        await tab.is_idle()
        await tab.looks_right("in doubt")
    await tab.box.press("Enter")
    await expect(tab.page.locator("#sending")).to_be_empty()
    stage.released.set()
    await tab.is_idle()
    await tab.say("and hurry")
    await expect(tab.turns.locator(".reply")).to_have_count(2)
    assert stage.seen == ["work", "worked", "and hurry", "You said: and hurry", "and hurry"]


async def test_a_message_in_doubt_leaves_the_box_and_an_edit_that_is_sent_again_stops_nothing(tab, stage):
    for text, shown in ("slow", "The first half"), ("work", "Running work…"):
        stage.released.clear()
        await tab.page.route("**/runs", lose_the_response, times=1)
        await tab.say(text)
        await tab.shows(shown)
        if text == "work":  # an edit has the id of its message, so the page cannot see that it has arrived
            await expect(tab.box).to_have_value(text)
            await tab.box.press("Enter")
        await expect(tab.page.locator("#sending")).to_be_empty()
        stage.released.set()
        await tab.is_idle()
        await expect(tab.turns.locator(".bubble")).to_have_text([text])
        await tab.button("Edit").click()
    await tab.shows("The work is done.")


async def test_send_waits_for_a_file_and_each_thread_has_its_own_draft_state_and_error(tab, stage):
    threads, files = tab.page.get_by_role("navigation"), tab.page.locator("#attachments li")
    for name in ("one", "two", "three"):
        await tab.button("New thread").click()
        await tab.shows("Talk to desk")
        await tab.say(name)
        await tab.is_idle()
    await tab.page.evaluate(SLOW_READS)
    photo = {"name": "photo.png", "mimeType": "image/png", "buffer": PNG + bytes(sized(2**20, 8 * 2**20))}
    for name, file in ("one", photo), ("two", text_file("a.zip", b"PK\0")):
        await threads.get_by_role("link", name=name).click()
        await tab.shows(f"You said: {name}")
        await expect(tab.button("Send")).to_be_visible()
        await tab.page.locator("#picker").set_input_files(file)
        await tab.shows(f"Reading {file['name']}…")
        await tab.say(f"for {name}")
        await tab.shows("Sending your message with 1 file…")
    await tab.looks_right("sending")
    await threads.get_by_role("link", name="three").click()
    await tab.page.locator("#picker").set_input_files(text_file("three.txt"))
    await tab.button("New thread").click()
    await tab.shows("Talk to desk")
    await tab.page.evaluate("finishReading()")
    await eventually(lambda: stage.seen == ["one", "You said: one", "for one"])
    assert stage.model.requests[-1].messages[-1]["content"][1]["type"] == "image_url"
    await expect(files).to_have_count(0)
    await expect(tab.page.locator("#problem")).to_be_hidden()
    await threads.get_by_role("link", name="two").click()
    await tab.shows("Not sent: a.zip: the file is neither")
    await expect(tab.box).to_have_value("for two")
    await threads.get_by_role("link", name="three").click()
    await expect(files).to_contain_text(["three.txt"])
    await expect(tab.page.locator("#problem")).to_be_hidden()


async def test_a_draft_s_files_and_an_edit_outlast_a_reload_and_another_thread(tab, stage):
    files, picker = tab.page.locator("#attachments li"), tab.page.locator("#picker")
    stored = """() => new Promise((give) => (indexedDB.open("agentfn drafts").onsuccess = ({ target }) => {
      const files = target.result.transaction("files").objectStore("files");
      files.count().onsuccess = (event) => give(event.target.result);
      target.result.close();
    }))"""

    async def keeps(count):
        async with asyncio.timeout(30):
            while await tab.page.evaluate(stored) != count:
                await asyncio.sleep(0.01)

    await picker.set_input_files(text_file("first.txt"))
    await tab.say("one")
    await tab.is_idle()
    await tab.box.fill("a draft")
    await picker.set_input_files(text_file("big.txt", b"x" * 6 * 2**20))
    await tab.button("Edit").click()
    await tab.box.fill("two")
    await keeps(2)
    await tab.button("New thread").click()
    await expect(tab.box).to_have_value("")
    await tab.page.get_by_role("link", name="one").click()
    await tab.page.reload()
    await expect(files).to_contain_text(["first.txt"])
    await tab.looks_right("editing")
    await tab.button("Replace").click()
    await tab.shows("You said: two")
    await expect(tab.turns.locator(".bubble")).to_have_text(["first.txttwo"])
    await expect(tab.box).to_have_value("a draft")
    await expect(files).to_have_text(["big.txt×"])
    await tab.button("Remove big.txt").click()
    await keeps(0)
    await picker.set_input_files(text_file("gone.txt"))
    await keeps(1)
    await tab.page.evaluate("indexedDB.deleteDatabase('agentfn drafts'); 0")
    await tab.page.reload()
    await tab.shows("gone.txt could not be kept in this draft. Attach it again.")


async def test_the_browser_asks_before_a_reload_that_would_lose_a_file(tab):
    await tab.box.click()  # a browser asks only on a page that has been used
    await tab.page.evaluate(SLOW_READS)
    await tab.page.locator("#picker").set_input_files(text_file("slow.txt"))
    async with tab.page.expect_event("dialog") as question:
        await tab.page.evaluate("setTimeout(() => location.reload())")
    assert (await question.value).type == "beforeunload"
    await (await question.value).dismiss()
    await tab.page.evaluate("finishReading()")
    await tab.page.wait_for_function("() => dispatchEvent(new Event('beforeunload', { cancelable: true }))")
    await tab.page.reload()
    await expect(tab.page.locator("#attachments li")).to_have_text(["slow.txt×"])


async def test_a_file_that_is_too_large_is_refused_before_it_is_read(tab, stage, tmp_path):
    for name, size in ("report.pdf", 26), ("a.pdf", 13), ("b.pdf", 13):
        with (tmp_path / name).open("wb") as file:
            file.truncate(size * 2**20)
    await tab.page.evaluate(
        "FileReader.prototype.readAsDataURL = (file) => (window.read ??= []).push(file.name); 0"
    )
    await tab.page.locator("#picker").set_input_files([tmp_path / f"{n}.pdf" for n in ("report", "a", "b")])
    await tab.shows(
        "report.pdf was not attached. It has 26 MiB, and the server takes 24 MiB in one message. Send a"
    )
    await tab.shows("b.pdf was not attached. With it, the message has 26 MiB")
    assert await tab.page.evaluate("read") == ["a.pdf"]
    await tab.looks_right("too large")


async def test_what_is_typed_during_a_sending_is_not_joined_to_it_or_to_its_thread(tab, stage):
    held = []
    await tab.page.route("**/runs", lambda route: held.append(route), times=1)
    await tab.say("work")
    await eventually(lambda: held)
    first = tab.thread
    await tab.button("New thread").click()
    await expect(tab.button("Send")).to_be_visible()
    assert tab.thread != first
    await held.pop().fallback()
    await tab.page.get_by_role("link", name="work").click()
    await tab.shows("Running work…")
    await tab.page.route("**/send", lambda route: held.append(route), times=1)
    await tab.say("pay Bob")
    await tab.box.fill("thanks")
    await eventually(lambda: held)
    await lose_the_response(held.pop())
    await tab.shows("“pay Bob” may not have arrived.")
    await tab.looks_right("set aside")
    await tab.button("Send it again").click()
    await expect(tab.page.locator("#sending")).to_be_empty()
    await tab.box.press("Enter")
    await expect(tab.turns.locator(".queued p")).to_have_text(["pay Bob", "thanks"])


async def test_escape_asks_before_it_drops_an_edit_and_another_user_gets_no_draft(tab):
    await tab.say("one")
    await tab.is_idle()
    await tab.button("Edit").click()
    await tab.box.fill("rewritten")
    await tab.box.press("Escape")  # the question is dismissed
    await expect(tab.box).to_have_value("rewritten")
    for user, draft in ("bob", ""), ("ann", "rewritten"):
        await tab.page.evaluate(f"location.hash = 'token={user}'")
        await expect(tab.box).to_have_value(draft)
