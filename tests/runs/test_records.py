"""A run's events come back from the store as they were, although it holds little of them."""

import asyncio
import random

import pytest

from agentfn import (
    BackgroundAgent,
    LLMChunkArriveEvent,
    SelfReference,
    ServerError,
    llm_chat,
    with_event_observer,
)
from agentfn.testing import Call, Reply, ScriptedModel
from support.helpers import PNG, collect, image, make_agent
from support.rigs.sites import until
from support.scenes import hook
from support.sizes import sized
from support.stores import sql

# Some of these also occur in the JSON around a piece's text.
PIECES = [",", ":", '"', "\\", "\0", "\t", " ", "id", "ok", "assistant", "字", "🙂"]


def whole(event):
    data = event.to_dict()
    data["origin"].pop("event_seq")  # an observer numbers only what it sees
    return data, getattr(event, "accumulated_content", None)


def random_agent(rng, memory):
    def text():
        return "".join(rng.choices(PIECES, k=rng.randrange(1, 6))) + "."

    def reply(request):
        calls = [
            rng.choice([Call("picture"), Call("helper", question=text()), Call("missing")])
            for _ in range(rng.randrange(3) if request.tools else 0)
        ]
        error = ServerError("again") if rng.random() < 0.1 else None
        delay = rng.choice([0, 0, 0.001])
        return Reply(text(), calls, rng.choice(["", text()[:9]]), chunk_delay=delay, error=error)

    def model(name):
        return ScriptedModel(reply, model_name=name, chunk_size=rng.choice([1, 2, 9]), max_retries=9)

    def picture():
        return image(PNG + rng.randbytes(rng.choice([0, 2000])))

    @llm_chat(model("small"), self_reference=memory, stream=True)
    async def helper(question: str):
        """Help."""

    def trim(ctx, request):
        del request.messages[1 : rng.randrange(len(request.messages))]

    hooks = [hook(before_model=trim)] * rng.randrange(2)
    return make_agent(model(rng.choice("ab")), picture, helper, self_reference=memory, hooks=hooks)


@pytest.mark.parametrize("seed", range(sized(3, 30)))
async def test_what_is_read_is_what_the_turn_sent(store, seed):
    rng, memory, runs = random.Random(seed), SelfReference(store), {}
    for number in range(4):
        sent = []
        agent = with_event_observer(lambda event, sent=sent: sent.append(whole(event)))(
            random_agent(rng, memory)
        )
        background, kept = BackgroundAgent(agent), memory.snapshot_history("assistant")
        history = kept[: rng.randrange(3)] if number == 2 else None
        live = await collect(background(rng.choice(["ok", "long " * 300]), history, _run_id=f"run {number}"))
        assert [*map(whole, live.events)] == sent
        assert live.history == memory.snapshot_history("assistant")
        runs[f"run {number}"] = sent, live.history
    for run_id, (sent, history) in runs.items():
        after = rng.randrange(len(sent))
        late = await collect(background.attach(run_id, after))
        assert ([*map(whole, late.events)], late.history) == (sent[after:], history)


def bytes_of_events(store):
    return sql(store, "SELECT sum(length(json)) FROM agentfn_run_events")[0][0]


async def test_a_run_stores_nothing_of_the_history_before_it(store):
    model = ScriptedModel(lambda request: Reply(f"Reply {len(request.messages)}.", reasoning="Hmm."))
    background, sizes = BackgroundAgent(make_agent(model, self_reference=SelfReference(store))), []
    for number in range(30):
        await background.run(f"Question {number}")
        sizes.append(bytes_of_events(store))
    assert sizes[-1] - sizes[-2] < 1.05 * (sizes[3] - sizes[2])


async def test_a_whole_reply_is_stored_once_with_the_lengths_of_its_pieces(store):
    text = "".join(f"{number:04}" for number in range(2000))
    agent = make_agent(ScriptedModel(text), self_reference=SelfReference(store))
    outputs = await collect(BackgroundAgent(agent)("go"))
    assert [len(event.delta) for event in outputs.of(LLMChunkArriveEvent)] == [4] * 2000 + [0]
    assert len(sql(store, "SELECT * FROM agentfn_texts")) == 1
    assert bytes_of_events(store) < 2000 * 12


async def test_a_helper_s_deleted_conversation_is_not_shown_through_a_run(store):
    memory = SelfReference(store)

    @llm_chat(ScriptedModel(lambda _: "Noted."), self_reference=memory)
    async def helper(question: str):
        """Help."""

    shared = helper.using(self_reference_key="shared")
    await shared.run("Ann's secret")
    agent = make_agent(ScriptedModel(Call("helper", question="Hello"), "Done."), shared)
    background = BackgroundAgent(agent, memory)
    assert "Ann's secret" in str([*map(whole, (await collect(background("go", _run_id="r"))).events)])
    memory.delete("shared")
    await shared.run("Bob's secret")
    shown = str([*map(whole, (await collect(background.attach("r"))).events)])
    assert "Hello" in shown
    assert "secret" not in shown


@pytest.mark.live
async def test_runs_that_stream_at_once_share_their_commits(postgres):
    store, ready, goes_on = postgres.new_database(), asyncio.Barrier(20), asyncio.Event()

    class Together(ScriptedModel):
        async def attempt_reply(self, call):
            await ready.wait()
            async for batch in super().attempt_reply(call):
                yield batch
            await goes_on.wait()

    async with BackgroundAgent(make_agent(Together(lambda _: "Hi.")), store, drain_seconds=0) as runs:
        await asyncio.gather(*(until("llm_chunk_arrive", runs("go")) for _ in range(20)))
        pieces = (
            "SELECT count(*), count(DISTINCT xmin::text) FROM agentfn_run_events WHERE json LIKE '%pieces%'"
        )
        ((rows, commits),) = sql(store, pieces)
    assert rows >= 20
    assert commits <= rows / 2
