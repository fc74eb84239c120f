"""The search of a user's threads."""

import asyncio

import pytest

from agentfn import Hooks
from agentfn.testing import Call, Reply
from agentfn.web import search
from support.helpers import eventually
from support.rigs.stage import Managed, Stage, client_of, serving
from support.rigs.typed import Planner
from support.sizes import pooled_only_if_long


async def ask(client, query):
    return await client.get("search", params={"q": query})


async def found(client, query):
    """Each thread's excerpts, with the matches in brackets."""

    def marked(pieces):
        return "".join(f"[{piece}]" if number % 2 else piece for number, piece in enumerate(pieces))

    threads = (await ask(client, query)).json["threads"]
    return {each["id"]: [marked(match["excerpt"]) for match in each["matches"]] for each in threads}


@pytest.mark.contract
@pooled_only_if_long
async def test_it_finds_titles_messages_and_replies_on_all_branches(stage, store):
    long = f"{'Filler text. ' * 200}The Café refunds nothing.{' More filler.' * 200}"
    stage.scenes |= {"policy": [long], "我想申请退款": ["好的。"], "old wording": ["Noted."]}
    with serving(stage, store) as served:
        async with client_of(served) as ann:
            policy = await ann.say("policy", "shop")
            await ann.say("我想申请退款", "chinese")
            earlier = await ann.say("old wording", message_id="m")
            await ann.say("think", message_id="m")
            await ann.post("threads/t/title", {"title": "Holiday plans"})
            await ann.as_user("bob").say("The cafe of my holiday, 退款")
            answer = (await ask(ann, "cafe refunded")).json
            (thread,) = answer.pop("threads")
            (match,) = thread["matches"]
            assert answer == {"has_more": False, "is_partial": False}
            assert (thread["title"], match["turn"], match["role"]) == (
                "policy",
                policy["run_id"],
                "assistant",
            )
            assert match["excerpt"][1:4] == ["Café", " ", "refunds"] and len("".join(match["excerpt"])) < 210
            assert await found(ann, "退款") == {"chinese": ["我想申请[退款]"]}
            assert await found(ann, "holiday") == {"t": []}
            assert await found(ann, "wordi") == {"t": ["old [wording]"]}
            assert (await ask(ann, "old")).json["threads"][0]["matches"][0]["turn"] == earlier["run_id"]
            assert [*await found(ann, "hello there holiday filler")] == ["t", "shop"]
            await ann.ask("DELETE", "threads/shop")
            assert await found(ann, "cafe") == {}


async def test_a_query_is_only_ever_text(ann):
    await ann.say("cats AND dogs")
    await ann.say("abcd" * 500, "stored as a file")
    for query in ('"cats', "cats NOT dogs", "text:cats*", "NEAR(cats", "cats\0", "' OR cats --", "cats [\\"):
        assert [*await found(ann, query)] == ["t"], query
    for query in ("c%s", "ca_s", "c.ts", "1", "⑴", "ﷺ", "ß"):
        assert await found(ann, query) == {}, query
    for query in ("", " ", "*", "a" * 1001):
        answer = await ask(ann, query)
        assert (answer.status, answer.json["field"]) == (422, "q")


async def test_it_finds_nothing_that_the_user_is_not_shown(tmp_path):
    class Guard(Hooks):
        def review(self, ctx, answer):
            return "Leave out the narwhal." if "withheld" in str(answer) else None

    class Discreet(Managed):
        def _reply(self, request):
            return "Welcome." if "platinum" in str(request.messages[-1]) else super()._reply(request)

    stage = Discreet(hooks=[Guard()])
    stage.scenes |= {
        "tell": ["The withheld code."],
        "Leave out the narwhal.": ["A harmless answer."],
        "delegate": [Call("clerk", message="whisper"), Reply("Done.", reasoning="Musing.")],
        "A confidential parcel.": ["Something has come."],
    }
    with serving(stage, tmp_path / "web.db", page=True) as served:
        async with client_of(served) as ann:
            await ann.say("tell")
            await ann.say("delegate")
            await ann.ag_ui("think", context=[{"description": "tier", "value": "platinum"}])
            await served.notify("A confidential parcel.")
            await ann.ended_turns(4)
            hidden = ["withheld", "narwhal", "whisper", "platinum", "confidential", "swordfish"]
            heard = repr([request.messages for request in stage.model.requests])
            assert [word for word in hidden if word not in heard] == []
            assert await found(ann, " ".join([*hidden, "musing"])) == {}
            assert await found(ann, "something") == {"t": ["[Something] has come."]}


async def test_it_finds_a_typed_value_as_it_is_shown(tmp_path):
    (stage := Planner()).released.set()
    with serving(stage, tmp_path / "web.db") as served:
        async with client_of(served) as ann:
            await ann.say("trip")
            assert ([*await found(ann, "fram")], await found(ann, "secret")) == (["t"], {})


async def test_it_finds_turns_that_nobody_has_read_and_says_what_it_has_left_out(tmp_path, monkeypatch):
    with serving(stage := Stage(), tmp_path / "web.db") as served:
        async with client_of(served) as ann:
            for number in range(search.MOST_THREADS + 1):
                await ann.say(f"pear {number}", f"t{number}")
            await ann.start("slow")
            await eventually(stage.holding.is_set)
            while await found(ann, "half") != {"t": ["The first [half]‖"]}:
                await asyncio.sleep(0.01)
            answers = await asyncio.gather(*(ask(ann, "pear") for _ in range(3)))
            assert {(len(each.json["threads"]), each.json["has_more"]) for each in answers} == {(20, True)}
            monkeypatch.setattr(search, "TURNS_AT_ONCE", 3)
            for limit, value in (("MOST_TURNS", 3), ("MOST_PASSAGES", 3), ("MOST_BYTES", 3)):
                with monkeypatch.context() as patch:
                    patch.setattr(search, limit, value)
                    assert [*await found(ann, "said")] == ["t20", "t19"]
                    assert (await ask(ann, "said")).json["is_partial"]
            monkeypatch.setattr(search, "MOST_UNSTORED", 0)
            assert (await ask(ann, "half")).json == {"threads": [], "has_more": False, "is_partial": True}
