"""The titles of threads."""

import base64

import pytest

from agentfn import Hooks, SelfReference
from support.rigs.stage import Managed, Stage, client_of, serving
from support.sizes import pooled_only_if_long
from support.stored_desk import PICTURE, load

NOTES = {"url": f"data:text/plain;base64,{base64.b64encode(b'Some notes.').decode()}", "name": "notes.txt"}


async def titles(client):
    return {each["id"]: each["title"] for each in (await client.get("threads")).json["threads"]}


@pytest.mark.contract
@pooled_only_if_long
async def test_a_given_name_outlasts_an_edit_and_moves_nothing(stage, store):
    with serving(stage, store) as served:
        async with client_of(served) as ann:
            for user, thread in ((ann, "t"), (ann, "later"), (ann.as_user("bob"), "t")):
                await user.say("first", thread, message_id="m")
            answer = await ann.post("threads/t/title", {"title": " 旅行 \n 👩‍👧 <b>' "})
            assert (answer.status, answer.json) == (200, {"title": (name := "旅行 👩‍👧 <b>'")})
            assert [*(await titles(ann)).items()] == [("later", "first"), ("t", name)]
            for thread in ("t", "later"):
                await ann.say("edited", thread, message_id="m")
            assert await titles(ann) == {"t": name, "later": "edited"}
            assert await titles(ann.as_user("bob")) == {"t": "first"}
    assert name in [each["title"] for each in SelfReference(store).user("ann").export()["conversations"]]


async def test_a_bad_name_is_refused(ann):
    await ann.say("first")
    for title in ("", " \n", "\u200b \u200b", "a\0b", "a\x1b", "x" * 201, 5, None):
        answer = await ann.post("threads/t/title", {"title": title})
        assert (answer.status, answer.json["field"]) == (422, "title"), title
    assert (await ann.post("threads/other/title", {"title": "a"})).status == 404
    assert await titles(ann) == {"t": "first"}
    assert (await ann.post("threads/t/title", {"title": "x" * 200})).status == 200


async def test_a_name_is_redacted(tmp_path):
    class Cards(Hooks):
        def redact(self, text):
            return text.replace("4711", "****")

    with serving(Stage(), tmp_path / "web.db", setup=lambda _: {"hooks": [Cards()]}) as served:
        async with client_of(served) as ann:
            await ann.say("first")
            assert (await ann.post("threads/t/title", {"title": "card 4711"})).json == {"title": "card ****"}
            assert await titles(ann) == {"t": "card ****"}


@pytest.mark.contract
@pooled_only_if_long
async def test_a_thread_that_begins_with_a_file_gets_its_name_or_the_first_words(store):
    with serving(Managed(), store) as served:
        async with client_of(served) as ann:
            await ann.say("", "notes", files=[NOTES])
            await ann.say("", "photo", files=[{"url": PICTURE}])
            await served.notify("A parcel has come.", thread="photo")
            await ann.ended_turns(2, "photo")
            assert await titles(ann) == {"notes": "notes.txt", "photo": "Image"}
            for text in ("What is it?", "And more"):
                for thread in ("notes", "photo"):
                    await ann.say(text, thread)
            assert await titles(ann) == {"notes": "notes.txt", "photo": "What is it?"}


async def test_a_thread_of_an_earlier_release_is_renamed_and_searched(stage, store):
    load("store-64d5651", store)
    with serving(stage, store) as served:
        async with client_of(served) as ann:
            assert (await ann.post("threads/t/title", {"title": "Sums"})).status == 200
            found = (await ann.get("search?q=世界")).json["threads"]
            assert ("t", "Sums") in [(each["id"], each["title"]) for each in found]
