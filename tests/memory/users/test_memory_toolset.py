"""A user's experiences across conversations, and the tools by which a model keeps and searches its memory."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentfn import BackgroundAgent, ConfigError, SelfReference
from agentfn.testing import Call, ScriptedModel
from support.helpers import make_agent
from support.scenes import hook, system_of


def by_verb(request):
    if (last := request.messages[-1])["role"] == "tool":
        return "Done."
    verb, _, rest = str(last["content"]).partition(" ")
    calls = {"remember": {"text": rest}, "forget": {"id": rest}, "search_conversations": {"query": rest}}
    return Call(verb, **calls[verb]) if verb in calls else "Noted."


class Desk:
    def __init__(self, store=":memory:", **options):
        self.memory, self.model = SelfReference(store), ScriptedModel(by_verb)
        self.agent = make_agent(self.model, *self.memory.toolset, self_reference=self.memory, **options)

    async def say(self, user, key, text, **options):
        """The result of the tool that the text calls."""
        agent = self.agent.using(user_id=user, self_reference_key=key, **options)
        return (await agent.run(text)).messages[-2]["content"]

    async def known(self, user, key, **options):
        await self.say(user, key, "Hi", **options)
        return [line for line in system_of(self.model.requests[-1]).splitlines() if line.startswith("- [exp")]

    async def find(self, user, key, query, **options):
        result = await self.say(user, key, f"search_conversations {query}", **options)
        return [each["text"] for each in json.loads(result)] if result.startswith("[") else result

    def holds(self, user, key, *texts):
        keys = self.memory if user is None else self.memory.user(user)
        keys.replace_history(key, [{"role": "user", "content": text} for text in texts])


NOTHING = "No passage has any of these words."


@pytest.mark.contract
async def test_experiences_belong_to_the_user_and_the_agent(store):
    desk = Desk(store)
    await desk.say("ann", "a", "remember Likes tea.")
    await desk.say("ann", "b", "remember Lives in Oslo.")
    assert json.loads(await desk.say("ann", "c", "remember Likes tea."))["id"] == "exp_1"
    assert await desk.known("ann", "new") == ["- [exp_1] Likes tea.", "- [exp_2] Lives in Oslo."]
    assert await desk.known("bob", "a") == await desk.known(None, "a") == []
    assert await desk.known("ann", "other", name="sales") == []
    assert "nothing that you can forget" in await desk.say("bob", "a", "forget exp_1")

    ann = desk.memory.user("ann")
    ann.delete("b")
    assert ann.remember_experience("assistant", "Is in a hurry.")["id"] == "exp_3"
    assert [each["id"] for each in ann.list_context_experiences("c")] == ["exp_1", "exp_3"]
    await desk.say("ann", "c", "forget exp_1")
    assert await desk.known("ann", "a") == ["- [exp_3] Is in a hurry."]
    assert ann.forget_experience("a", "exp_3") and await desk.known("ann", "c") == []


async def test_without_a_user_experiences_and_searches_stay_with_the_key():
    desk = Desk()
    await desk.say(None, "a", "remember Likes tea.")
    await desk.say(None, "a", "My kettle leaks.")
    assert (await desk.known(None, "a"), await desk.known(None, "b")) == (["- [exp_1] Likes tea."], [])
    assert (await desk.find(None, "a", "kettle"), await desk.find(None, "b", "kettle")) == (
        ["My kettle leaks."],
        NOTHING,
    )


@pytest.mark.contract
async def test_a_search_ranks_one_user_s_conversations_with_one_agent(store):
    desk = Desk(store)
    for user, key, text in [
        ("ann", "a", "The kettle came."),
        ("ann", "b", "My red kettle is leaking."),
        ("ann", "b", "I like red wine and tea."),
        ("ann", "b", "Goodbye."),
        ("bob", "a", "Bob's red kettle leaks."),
        (None, "a", "Nobody's red kettle leaks."),
    ]:
        await desk.say(user, key, text)
    await desk.say("ann", "c", "To sales: a red kettle leaks.", name="sales")
    found = await desk.find("ann", "new", "Red KETTLES leak")
    assert found == ["My red kettle is leaking.", "The kettle came.", "I like red wine and tea."]
    desk.memory.user("ann").delete("b")
    assert await desk.find("ann", "newer", "wine") == NOTHING  # nor the earlier search's result


async def test_a_search_finds_what_was_compacted_or_is_deep_in_a_long_text():
    desk = Desk()
    await desk.say("ann", "a", "filler " * 3000 + "The code is 4711. " + "filler " * 3000)
    desk.holds("ann", "a", "A summary.")
    found = (await desk.find("ann", "b", "4711"))[0]
    assert "The code is 4711." in found and len(found) <= 700


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("退款", "我的订单什么时候可以退款？"),
        ("订单退款了吗", "我的订单什么时候可以退款？"),
        ("茶", "请给我一杯绿茶。"),
        ("iphone 充电", "我的iPhone不能充电了"),
        ("ＩＰＨＯＮＥ", "我的iPhone不能充电了"),
        ("返品", "この商品を返品したいです。"),
        ("환불", "환불을 받고 싶어요."),
        ("คืนเงิน", "ฉันต้องการคืนเงินค่ะ"),
        ("ЧАЙНИК", "Мой чайник течёт."),
        ("cafe", "Un café, s'il vous plaît."),
        ("किताब", "मेरी किताब कहाँ है"),
        ("ann@example.com", "Write to ann@example.com."),
        ("A-1042", "It is order A-1042."),
        ('NOT "near" OR text:* (', "It is not near."),
    ],
)
async def test_a_search_works_in_any_script_and_knows_no_operators(query, best):
    desk = Desk()
    texts = [
        "我的订单什么时候可以退款？",
        "请给我一杯绿茶。",
        "款式很好，不退了。",
        "我的iPhone不能充电了",
        "A 7, or 1042.",
    ]
    desk.holds("ann", "a", *dict.fromkeys([*texts, best]))
    assert (await desk.find("ann", "a", query))[0] == best


@settings(max_examples=60)
@given(st.text(st.one_of(st.sampled_from("\"'*^:()-+{}\\%_\0 aNEAR"), st.characters()), max_size=12))
def test_a_query_is_only_ever_text(query):
    desk = Desk()
    desk.holds("ann", "a", "a kettle")
    agent = desk.agent.using(user_id="ann", self_reference_key="a")
    result = agent.run_sync(f"search_conversations kettle {query}").messages[-2]["content"]
    assert json.loads(result)[0]["text"] == "a kettle"


@pytest.mark.parametrize(
    "text", ["search_conversations  ", "search_conversations ?!", "search_conversations " + "a " * 501]
)
async def test_a_wrong_query_is_told_why(text):
    assert "a query has at least one word, and at most 1000" in await Desk().say("ann", "a", text)


async def test_a_rejected_answer_and_a_system_message_are_not_found():
    desk = Desk()
    desk.memory.user("ann").replace_history("a", [{"role": "system", "content": "The guarantee is secret."}])
    review = hook(review=lambda ctx, answer: "No guarantee." if "guarantee" in answer else None)
    await desk.say("ann", "a", "Hi", model=ScriptedModel("I guarantee it.", "Perhaps."), hooks=[review])
    assert await desk.find("ann", "b", "guarantee") == NOTHING
    assert await desk.find("ann", "b", "perhaps") == ["Perhaps."]


async def test_what_is_remembered_is_checked_and_redacted():
    desk = Desk(hooks=[hook(redact=lambda text: text.replace("4111", "[card]"))])
    assert "1 to 4000 characters" in await desk.say("ann", "a", "remember  ")
    await desk.say("ann", "a", "Hi", model=ScriptedModel(Call("remember", text="Pays with 4111."), "ok"))
    assert desk.memory.user("ann").list_context_experiences("a")[0]["text"] == "Pays with [card]."


async def test_the_tools_need_an_agent_with_memory(tmp_path):
    memory = SelfReference(tmp_path / "m.db")
    agent = make_agent(ScriptedModel(by_verb), *memory.toolset, user_id="ann")
    for run in (agent.run, BackgroundAgent(agent, memory).run):
        with pytest.raises(ConfigError, match=r"tools of memory\.toolset, but no memory"):
            await run("remember Likes tea.")
