"""A process remembers a long conversation between turns. What the store holds must still count."""

import asyncio

import pytest

from agentfn import LATER, BackgroundAgent, Hooks, SelfReference, ServerError, StoreError, tool
from agentfn.storage import replays
from agentfn.testing import Call, ScriptedModel
from support.helpers import add, make_agent
from support.stores import echo, said, sql

TURNS = 40


class Talk:
    def __init__(self, store, key="k", memory=None):
        self.memory, self.key, self.script = memory or SelfReference(store), key, []
        self.store = store
        self.model = ScriptedModel(lambda request: self.script.pop(0) if self.script else echo(request))
        risky = tool(requires_approval=True, name="risky")(lambda: "done")
        self.agent = make_agent(self.model, add, risky, self_reference=self.memory, self_reference_key=key)

    async def at_length(self, word="old"):
        for number in range(TURNS):
            await self.agent.run(f"{word} {number}")
        return self

    async def hears(self, message="next", **keywords):
        """What the model is sent before the message."""
        await self.agent.run(message, **keywords)
        return said(self.model.requests[-1].messages[1:-1])


def spoil_first_step(store, key="k"):
    sql(store, f"UPDATE agentfn_steps SET step = 'spoilt' WHERE number = 1 AND key = '{key}'")


@pytest.mark.contract
async def test_a_turn_reads_only_the_steps_that_are_new_to_its_process(store):
    talk = await Talk(store).at_length()
    whole = said(SelfReference(store).snapshot_history("k"))
    spoil_first_step(store)
    assert await talk.hears() == whole
    assert await talk.hears() == [*whole, "next", "re: next"]
    with pytest.raises(StoreError, match="damaged"):
        await Talk(store).hears()


async def test_a_run_reads_only_the_steps_that_are_new_to_its_process(store):
    talk = await Talk(store).at_length()
    spoil_first_step(store)
    async with BackgroundAgent(talk.agent, max_attempts=1) as runs:
        for message in ("first", "second"):
            await runs.start(message, _run_id=message)
            while await runs.status(message) == "running":
                await asyncio.sleep(0.01)
    heard = said(talk.model.requests[-1].messages[1:])
    assert (heard[0], heard[2 * TURNS :]) == ("old 0", ["first", "re: first", "second"])


async def adds_a_turn(other):
    await other.agent.run("between")


async def replaces_the_history(other):
    other.memory.replace_history(
        "k", [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    )


async def edits_a_message(other):
    history = other.memory.snapshot_history("k")
    history[3]["content"] = "edited"
    other.memory.replace_history("k", history)


async def deletes_the_key(other):
    other.memory.delete("k")


async def stores_as_many_other_steps(other):
    other.memory.delete("k")
    await other.at_length("new")


async def loses_turns_and_stores_others(other):
    """As after a power cut, or when a backup is restored."""
    ((last,),) = sql(other.store, "SELECT last_step * 9 / 10 FROM agentfn_keys")
    sql(other.store, f"DELETE FROM agentfn_steps WHERE number > {last}")
    sql(other.store, f"UPDATE agentfn_keys SET last_step = {last}")
    for number in range(TURNS // 10):
        await Talk(other.store).agent.run(f"new {number}")


@pytest.mark.parametrize("is_same_store", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        adds_a_turn,
        replaces_the_history,
        edits_a_message,
        deletes_the_key,
        stores_as_many_other_steps,
        loses_turns_and_stores_others,
    ],
)
async def test_a_change_between_two_turns_is_seen(store, change, is_same_store):
    talk = await Talk(store).at_length()
    before = talk.memory.snapshot_history("k")
    await change(Talk(store, memory=talk.memory if is_same_store else None))
    after = SelfReference(store).snapshot_history("k")
    assert after != before
    assert await talk.hears() == said(after)
    assert await talk.hears() == [*said(after), "next", "re: next"]


@pytest.mark.parametrize("deletes_first", [False, True])
@pytest.mark.contract
async def test_a_change_in_the_very_instant_after_a_turn_is_seen(store, deletes_first):
    talk, other = await Talk(store).at_length(), Talk(store)
    ((released_at,),) = sql(store, "SELECT expires FROM agentfn_keys")
    if deletes_first:
        await deletes_the_key(other)
    await replaces_the_history(other)
    sql(store, f"UPDATE agentfn_keys SET expires = {released_at!r}")
    assert await talk.hears() == ["a", "b"]


@pytest.mark.parametrize("kept", [slice(2), slice(2, None)], ids=["stored whole", "stored as a difference"])
async def test_a_history_that_a_turn_is_given_replaces_the_remembered_one(store, kept):
    talk = await Talk(store).at_length()
    history = talk.memory.snapshot_history("k")[kept]
    assert await talk.hears(history=history) == said(history)
    assert await talk.hears() == [*said(history), "next", "re: next"]


async def test_a_long_conversation_pauses_fails_and_resumes(store):
    talk = await Talk(store).at_length()
    talk.script += [Call("risky"), ServerError("down"), "Finished."]
    (call,) = (await talk.agent.run("do it", _approve=LATER)).pending
    with pytest.raises(ServerError):
        async for _ in talk.agent.resume(_answers={call.id: True}):
            pass
    *_, last = [output async for output in talk.agent.resume()]
    assert said(last.messages[-4:]) == ["do it", None, "done", "Finished."]
    assert await talk.hears() == said(last.messages)


async def test_nothing_that_is_handed_out_can_change_what_is_remembered(store):
    class Scribble(Hooks):
        def before_model(self, ctx, request):
            request.messages[1]["content"] = "scribbled"

    talk = await Talk(store).at_length()
    async for output in talk.agent.using(hooks=[Scribble()])("go"):
        output.messages[0]["content"] = "scribbled"
    assert (await talk.hears())[0] == "old 0"


async def test_the_conversation_that_was_used_longest_ago_is_forgotten_first(store, monkeypatch):
    first = await Talk(store, "first").at_length()
    ((one,),) = sql(store, "SELECT sum(length(step)) FROM agentfn_steps")
    monkeypatch.setattr(replays, "MAX_BYTES", one * 3 // 2)
    second = await Talk(store, "second", first.memory).at_length()
    for talk in (first, second):
        spoil_first_step(store, talk.key)
    assert len(await second.hears()) == 2 * TURNS
    with pytest.raises(StoreError, match="damaged"):
        await first.hears()


async def test_files_count_toward_what_is_remembered(store, monkeypatch):
    monkeypatch.setattr(replays, "MAX_BYTES", 100_000)
    talk = Talk(store)
    await talk.agent.run("abcd" * 30_000)  # it is stored apart from its step, as a file is
    await talk.at_length()
    assert talk.memory._store.replays.get("k") is None


@pytest.mark.parametrize("where", ["here", "elsewhere"])
async def test_a_deleted_conversation_is_not_remembered(store, where):
    talk = await Talk(store).at_length()
    cache = talk.memory._store.replays
    assert cache.get("k")
    if where == "here":
        SelfReference(store).delete("k")
    else:
        sql(store, "DELETE FROM agentfn_keys")
        async with asyncio.timeout(20):
            while cache.get("k"):
                await asyncio.sleep(0.05)
    assert cache.get("k") is None
