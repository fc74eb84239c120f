"""A run's files are loaded only by those who need them, and are pruned only if nothing else uses them."""

import asyncio
import gc

import psycopg
import pytest

from agentfn import LATER, BackgroundAgent, Document, SelfReference, Tool, UserChatMessage
from agentfn.loop.turn import Turn
from agentfn.storage.runs.state import UnknownRun
from agentfn.testing import Call, ScriptedModel
from support.helpers import PDF, add, collect, eventually, make_agent
from support.stores import sql

on_both = pytest.mark.parametrize(
    "store", ["sqlite", pytest.param("postgres", marks=pytest.mark.live)], indirect=True
)


def pdf(name):
    return Document(PDF + name * 3000)


def with_pdf(name):
    return UserChatMessage.multimodal("Look.", pdf(name))


def stored(store):
    """The name of each PDF that is stored."""
    files = (bytes(data) for (data,) in sql(store, "SELECT data FROM agentfn_texts"))
    return sorted(data[-1:] for data in files if data.startswith(PDF))


async def prune(agent, store, run_id):
    sql(store, f"UPDATE agentfn_runs SET touched = 0 WHERE id = '{run_id}'")
    async with BackgroundAgent(agent, store):
        await eventually(lambda: not sql(store, f"SELECT 1 FROM agentfn_runs WHERE id = '{run_id}'"))


def agent_with_helper():
    """The helper's messages, and so the file that its tool gives, are in a run's events but in no step."""

    def fetch():
        return pdf(b"h")

    helper = make_agent(ScriptedModel(*[Call("fetch"), "Done."] * 2), fetch)
    model = ScriptedModel(*[Call("assistant", message="go"), "Done."] * 2)
    return make_agent(model, helper, self_reference_key="k")


async def run(agent, store, run_id, message):
    async with BackgroundAgent(agent, store) as client:
        await collect(client(message, _run_id=run_id))


@on_both
async def test_a_text_goes_with_the_last_run_that_has_it_unless_a_step_has_it_too(store):
    agent = agent_with_helper()
    for run_id in "ab":
        await run(agent, store, run_id, with_pdf(b"u"))
    assert stored(store) == [b"h", b"u"]
    await prune(agent, store, "a")
    events = (await collect(BackgroundAgent(agent, store).attach("b"))).events
    assert [pdf(b"h").part()] in [event.files for event in events if event.event_type == "tool_call_end"]
    await prune(agent, store, "b")
    assert stored(store) == [b"u"]
    assert SelfReference(store).snapshot_history("k")[0]["content"] == with_pdf(b"u").content


@pytest.mark.live
async def test_pruning_leaves_a_text_that_a_writer_is_taking_up_and_drops_it_the_next_time(postgres):
    agent, store = agent_with_helper(), postgres.new_database()
    await run(agent, store, "a", "hello")
    with psycopg.connect(store) as writer:
        writer.execute("SELECT 1 FROM agentfn_texts FOR KEY SHARE")
        await prune(agent, store, "a")
        assert stored(store) == [b"h"]
    await run(make_agent(ScriptedModel("Done."), self_reference_key="other"), store, "b", "hello")
    await prune(agent, store, "b")
    assert stored(store) == []


@pytest.mark.live
async def test_a_run_that_is_pruned_between_its_events_and_their_texts_is_unknown(postgres):
    agent, store = agent_with_helper(), postgres.new_database()
    await run(agent, store, "a", "hello")
    client = BackgroundAgent(agent, store)
    with psycopg.connect(store) as pruner:
        pruner.execute("LOCK TABLE agentfn_texts")
        reading = asyncio.create_task(collect(client.attach("a")))
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'agentfn_texts'::regclass"
        await eventually(lambda: sql(store, waiting))
        pruner.execute("DELETE FROM agentfn_runs; DELETE FROM agentfn_texts")
    with pytest.raises(UnknownRun):
        await reading


async def test_steering_answering_aborting_and_the_status_load_no_file(store, erase):
    given = []
    token = "QUJD" * 1000  # it is stored like a file, and `setup` needs it all the same

    async def work():
        await asyncio.Event().wait()

    def setup(run_data):
        given.append(run_data)
        return {}

    agent = make_agent(ScriptedModel([Call("work"), Call("erase", path="a")]), work, erase)
    async with BackgroundAgent(agent, store, setup=setup) as client:
        await client.start(with_pdf(b"u"), _run_id="a", _run_data=token)
        async for output in client.attach("a"):
            if output.event.event_type == "tool_approval_request":
                break
        sql(store, "DELETE FROM agentfn_texts WHERE length(data) > 3000")
        assert stored(store) == []
        assert await client.send("a", "Hurry.")
        assert await client.answer("a", {output.event.id: True}) == [output.event.id]
        await client.abort("a", "Enough.")
        while (status := await client.status("a")) == "running":
            await asyncio.sleep(0.01)
    assert (status, {*given}) == ("aborted", {token})


async def test_a_file_in_an_answer_stays_out_of_the_row_that_each_write_reads(store):
    def reply(request):
        seen.append(
            (request.messages[-1]["content"][-1], sql(store, "SELECT length(verdicts) FROM agentfn_runs"))
        )
        return "Done."

    seen, model = [], ScriptedModel(lambda request: reply(request) if request.messages[2:] else Call("pick"))
    async with BackgroundAgent(make_agent(model, Tool("pick", "", external=True)), store) as client:
        (call,) = (await collect(client("Go.", _run_id="a", _approve=LATER))).end.pending
        await client.answer("a", {call.id: pdf(b"u")})
        await collect(client.attach("a"))
    ((file, [(length,)]),) = seen
    assert (file, length < 500) == (pdf(b"u").part(), True)


async def test_an_ended_turn_and_its_files_are_freed_without_a_garbage_collection(store, server):
    def turns():
        return sum(type(each) is Turn for each in gc.get_objects())

    agent = make_agent(server.script(lambda _: "Done.").model(), add, self_reference_key="k")
    async with BackgroundAgent(agent, store) as client:
        await collect(client("This turn opens the connection, which keeps its context."))
        gc.collect()
        gc.disable()
        try:
            before = turns()
            for _ in range(3):
                await collect(client(with_pdf(b"u")))
                await collect(agent.using(self_reference=SelfReference(store))(with_pdf(b"u")))
            await eventually(lambda: turns() <= before)
        finally:
            gc.enable()
