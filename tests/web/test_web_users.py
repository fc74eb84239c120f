"""A web user's quota, and their memory across threads."""

import json
from datetime import UTC, datetime

import pytest

from agentfn import Quota, SelfReference
from agentfn.testing import Call
from support.rigs.stage import USAGE, Managed, parts, serving, texts


@pytest.fixture
def memory(store):
    return SelfReference(store)


@pytest.fixture
def stage(memory):
    return Managed(*memory.toolset, self_reference=memory, quota=Quota(tokens=6 * USAGE.total_tokens))


@pytest.fixture
def served(stage):
    with serving(stage, None) as running:
        yield running


async def test_each_protocol_says_when_the_quota_renews(ann, stage):
    await ann.say("repay 7")  # only its second reply reports a usage
    for number in range(6):
        if (turn := await ann.say("hi", f"t{number}"))["status"] == "limit":
            break
        await ann.ask("DELETE", f"threads/t{number}")
    (note,), calls = parts(turn, "note"), len(stage.model.requests)
    renews = datetime.fromisoformat(note["renews"])
    assert (note["name"], f"{renews:%d %T %Z}") == ("quota", "01 00:00:00 UTC")
    assert 0 <= (renews - datetime.now(UTC)).days < 31 and f"{renews:%Y-%m-%d}" in note["text"]

    *_, custom, end = (await ann.ag_ui("hi", thread="a")).events
    assert (custom["value"], custom["metadata"]) == (note["text"], {"renews": note["renews"]})
    *_, data, finish = (await ann.ai_sdk("hi", thread="b")).events
    loaded = (await ann.get("threads/b?format=ai-sdk")).json["messages"][-1]["parts"]
    assert (data["data"], loaded) == ({"text": note["text"], "renews": note["renews"]}, [data])
    assert (end["type"], finish["type"]) == ("RUN_FINISHED", "finish")

    meg = ann.as_user("meg")
    await meg.decide(*await meg.approvals())
    _, turn = await ann.ended_turns(2)
    assert ([part["name"] for part in turn["parts"]], turn["status"]) == (["news", "quota"], "limit")
    assert (stage.refunds, len(stage.model.requests)) == ([(7, "ann")], calls)
    assert texts(await meg.say("hi")) == ["hi", "You said: hi"]


async def test_an_experience_reaches_its_user_s_other_threads_until_its_own_is_deleted(ann, stage):
    async def is_known(client, thread):
        await client.say("hi", thread)
        return "likes teal" in stage.model.requests[-1].messages[0]["content"]

    stage.scenes["note it"] = [Call("remember", text="Ann likes teal."), "Noted."]
    await ann.say("note it")
    assert (await is_known(ann, "other"), await is_known(ann.as_user("bob"), "t")) == (True, False)
    await ann.ask("DELETE", "threads/t")
    assert not await is_known(ann, "third")


async def test_what_a_search_finds_is_shown_to_the_model_alone(ann, served, stage):
    stage.scenes["look"] = [Call("search_conversations", query="score"), "I have looked."]
    stage.scenes["noted"] = ["Fine."]
    for user, score in (("bob", "plugh"), ("ann", "xyzzy")):
        await ann.as_user(user).say("hi", "earlier")
        await served.notify(f"Their fraud score is {score}: noted", user, "earlier")
        await ann.as_user(user).ended_turns(2, "earlier")
    shown = [(await ann.ag_ui("look", thread="u")).text, (await ann.ai_sdk("look")).text]
    assert "xyzzy" in stage.seen[-1] and "plugh" not in json.dumps(stage.seen)
    run = f"runs/{(await ann.turns())[0]['run_id']}"
    for path in (run, f"{run}/events", "threads/t", "threads/t?format=ag-ui", "threads/t?format=ai-sdk"):
        shown.append((await ann.get(path)).text)
    assert all("search_conversations" in text and "xyzzy" not in text for text in shown)
