"""What only a `BackgroundAgent` has: its store, its own process, and the runs that dead ones leave."""

import asyncio
import json
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from agentfn import (
    LATER,
    AgentError,
    BackgroundAgent,
    ConfigError,
    SelfReference,
    ServerError,
    ToolCallEndEvent,
)
from agentfn.storage.runs import watch
from agentfn.testing import Call, Reply, ScriptedModel
from support.errands import assert_ran_as_approved, assert_valid, kinds_under, make_errands
from support.helpers import add, collect, eventually, make_agent, other_tasks, run_python
from support.paths import FORMATS, program
from support.programs.run_crasher import verdict_on
from support.rigs.cluster import assert_whole
from support.rigs.sites import by_round, until
from support.scenes import ERASE, all_given
from support.sizes import pooled_only_if_long, sized

ADD = Call("add", a=1, b=2)


async def reaches(background, run_id, status):
    """Without a reader, which would take the run up itself."""
    async with asyncio.timeout(20):
        while await background.status(run_id) != status:
            await asyncio.sleep(0.01)


@pytest.mark.timeout(600)
@pytest.mark.contract
@pytest.mark.slow
@pooled_only_if_long
async def test_kills_lose_no_run_and_leave_no_gap_or_repeat(store):
    kills = sized(40, 200)
    command = [*program("run_crasher"), store, str(kills)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    lines = json.loads(done.stdout)

    def reported(kind, run_id=None):
        return [rest for what, *rest in lines if what == kind and run_id in (None, rest[0])]

    run_ids, cut_short = {run_id for (run_id,) in reported("started")}, 0
    background = BackgroundAgent(make_errands(print), store)
    for run_id in run_ids:
        outputs = await collect(background.attach(run_id))
        assert (outputs[-1].status, outputs.text) == ("completed", f"done {run_id}")
        stored = [[run_id, e.origin.event_seq, e.timestamp.isoformat()] for e in outputs.events]
        assert reported("event", run_id) == stored
        assert [seq for _, seq, _ in stored] == list(range(1, len(outputs)))
        assert_valid(outputs.history)
        said = [message["content"] for message in outputs.history if message["role"] == "user"]
        assert all(said.count(note) == 1 for _, note in reported("accepted", run_id))
        cut_short += sum("unknown" in str(event.result) for event in outputs.of(ToolCallEndEvent))
    verdicts = {label: verdict_on(label) for run_id in run_ids for label in kinds_under(run_id)}
    assert_ran_as_approved(run_ids, [label for (label,) in reported("ran")], verdicts)
    counts = len(run_ids), len(reported("answered")), len(reported("accepted")), cut_short
    print("{} runs, {} answers, {} messages, {} calls cut short".format(*counts))
    assert min(counts) > kills / 20


async def test_async_with_takes_up_a_dead_process_s_run(tmp_path):
    dying = """
        import asyncio, os, sys
        from agentfn import BackgroundAgent, SelfReference, llm_chat
        from agentfn.testing import Call, ScriptedModel

        @llm_chat(ScriptedModel(Call("add", a=1, b=2), lambda _: os._exit(9)), stream=True)
        async def assistant(message): ...

        store = SelfReference(sys.argv[1], lease_seconds=0.5)
        BackgroundAgent(assistant, store).run_sync("go", _run_id="mine", _self_reference_key="ann")
    """
    assert run_python(dying, tmp_path / "runs.db").returncode == 9
    async with BackgroundAgent(make_agent(model := ScriptedModel("ok")), tmp_path / "runs.db") as background:
        await reaches(background, "mine", "completed")
        assert_whole(outputs := await collect(background.attach("mine")))
    assert (len(model.requests), len(outputs.results), other_tasks()) == (1, 1, set())


async def test_a_live_process_keeps_its_run_even_while_its_loop_is_blocked(tmp_path):
    async def block():
        time.sleep(3)
        return "blocked"

    def background(model):
        return BackgroundAgent(make_agent(model, block), SelfReference(tmp_path / "runs.db", lease_seconds=2))

    async with background(idle := ScriptedModel()):
        other = background(ScriptedModel(Call("block"), "ok"))
        result = await asyncio.to_thread(other.run_sync, "go")
    assert (result.messages[2]["content"], idle.requests) == ("blocked", [])


async def test_leaving_async_with_lets_a_tool_finish_and_hands_the_run_over(tmp_path):
    leaving = asyncio.Event()

    async def slow():
        await leaving.wait()
        await asyncio.sleep(0.2)
        return "slow"

    memory = SelfReference(tmp_path / "runs.db", lease_seconds=600)
    agent = make_agent(model := by_round(Call("slow"), "ok"), slow, self_reference=memory)
    async with BackgroundAgent(agent, drain_seconds=60) as background:
        await until("tool_call_start", background("go", _run_id="mine"))
        leaving.set()
    assert (len(model.requests), await background.status("mine"), other_tasks()) == (1, "running", set())
    async with background:
        await reaches(background, "mine", "completed")
        assert (await collect(background.attach("mine"))).results == ["slow"]


@pytest.mark.contract
async def test_a_reader_in_the_same_process_needs_no_poll(store, monkeypatch, erase):
    monkeypatch.setattr(watch, "POLL_SECONDS", 3600)
    model = ScriptedModel(ERASE, Reply("A slow reply.", chunk_delay=0.02), Reply(delay=3600))
    agent, memory = make_agent(model, erase, approve=LATER), SelfReference(store, lease_seconds=3600)
    one, another = (
        BackgroundAgent(agent, memory),
        BackgroundAgent(agent, SelfReference(store, lease_seconds=3600)),
    )
    await one.answer("mine", all_given(await one.run("go", _run_id="mine"), True))
    assert (await collect(another.attach("mine"))).text == "A slow reply."
    await until("llm_call_start", one("go", _run_id="slow"))
    await another.abort("slow")
    assert (await collect(one.attach("slow")))[-1].status == "aborted"


async def test_another_process_reads_steers_and_aborts_a_run(tmp_path):
    other = """
        import asyncio, sys
        from agentfn import BackgroundAgent, llm_chat

        @llm_chat("openai/unused")
        async def assistant(message): ...

        async def main():
            background = BackgroundAgent(assistant, sys.argv[1])
            async for output in background.attach("mine"):
                if output.type == "event" and output.event.event_type == "llm_call_start":
                    await background.send("mine", "more")
                    await background.abort("mine")
            print(output.status, output.messages[-1]["content"])

        asyncio.run(main())
    """
    background = BackgroundAgent(make_agent(ScriptedModel(Reply(delay=3600))), tmp_path / "runs.db")
    await background.start("go", _run_id="mine")
    done = await asyncio.to_thread(run_python, other, tmp_path / "runs.db")
    assert (done.stdout, done.stderr) == ("aborted more\n", "")


async def test_an_abort_does_not_wait_for_the_next_attempt():
    model = ScriptedModel(lambda _: ServerError("down"))
    background = BackgroundAgent(make_agent(model), ":memory:")
    await until("llm_call_error", background("go", _run_id="mine"))
    await background.abort("mine")
    assert (await collect(background.attach("mine")))[-1].status == "aborted"


async def test_a_run_is_no_child_of_the_tool_that_starts_it():
    async def delegate(event_emitter):
        return await event_emitter.forward(background("go", _run_id="mine"))

    background = BackgroundAgent(make_agent(ScriptedModel(ADD, "inner"), add), ":memory:")
    assert (await collect(make_agent(ScriptedModel(Call("delegate"), "ok"), delegate)("go"))).results == [
        "inner"
    ]
    assert_whole(await collect(background.attach("mine")))


async def test_a_caller_who_is_cancelled_while_starting_leaves_no_run_behind_unlaunched():
    background = BackgroundAgent(make_agent(ScriptedModel(lambda _: "ok")), SelfReference(":memory:"))
    starting = asyncio.create_task(background.start("go", _run_id="mine"))
    await asyncio.sleep(0)
    starting.cancel()
    await eventually(lambda: not other_tasks())
    assert await background.status("mine") == "completed"


def test_it_needs_nothing_but_a_file(tmp_path):
    done = run_python(
        """
        import os, sys
        sys.modules.update(temporalio=None, psycopg=None)
        os.environ.pop("AGENTFN_MEMORY", None)
        from agentfn import BackgroundAgent, llm_chat
        from agentfn.testing import ScriptedModel

        @llm_chat(ScriptedModel("ok"))
        async def assistant(message): ...

        print((background := BackgroundAgent(assistant)).run_sync("go").response, background)
        """,
        cwd=tmp_path,
    )
    assert (done.stdout, done.stderr) == ("ok <background agent assistant(message)>\n", "")
    assert (tmp_path / ".agentfn/memory.db").exists()


async def test_bad_settings_are_refused():
    agent = make_agent(ScriptedModel())
    with pytest.raises(TypeError, match="setup must be a function"):
        BackgroundAgent(agent, ":memory:", {"deps": 1})
    with pytest.raises(ConfigError, match="time to drain"):
        BackgroundAgent(agent, ":memory:", drain_seconds=-1)
    for options, words in [([], "must give a dict"), ({"dpes": 1}, "no option dpes")]:
        with pytest.raises(TypeError, match=words):
            await BackgroundAgent(agent, ":memory:", lambda _, options=options: options).run("go")


def test_a_run_whose_event_loop_was_closed_under_it_is_taken_up():
    done = run_python("""
        import asyncio, os
        from agentfn import BackgroundAgent, SelfReference, llm_chat
        from agentfn.testing import Reply, ScriptedModel

        @llm_chat(model := ScriptedModel(Reply(delay=3600), "ok"))
        async def assistant(message): ...

        async def start():
            await background.start("go", _run_id="mine")
            while not model.requests:
                await asyncio.sleep(0.01)

        background = BackgroundAgent(assistant, SelfReference(":memory:", lease_seconds=0.5))
        (loop := asyncio.new_event_loop()).run_until_complete(start())
        loop.close()
        print(background.run_sync("go", _run_id="mine").response, flush=True)
        os._exit(0)
    """)
    assert done.stdout == "ok\n"


@pytest.mark.parametrize("version", [2, 4, 5, 6])
async def test_runs_of_each_version_and_a_version_3_store_open(tmp_path, version):
    """The fixture must never be regenerated. Its run is paused at every depth, and was steered before."""
    with closing(sqlite3.connect(tmp_path / "runs.db")) as connection:
        connection.executescript((FORMATS / f"runs-{version}-memory-3.sql").read_text())
    memory, ran = SelfReference(tmp_path / "runs.db"), []
    background = BackgroundAgent(make_errands(ran.append), memory)
    outputs = await collect(background.attach("fixture"))
    assert outputs[-1].pending == memory.pending("ann")
    assert {call.agent_name for call in outputs[-1].pending} == {"errands", "helper", "expert"}
    assert outputs.history == memory.snapshot_history("ann")
    while outputs[-1].pending:
        await background.answer("fixture", all_given(outputs[-1], True))
        outputs = await collect(background.attach("fixture"))
    assert (outputs.text, "task110/0.1/0.1/0.0" in ran) == ("done task110", True)
    assert [message["content"] for message in outputs.history].count("a note") == 1


@pytest.mark.parametrize(("key", "length"), [("bob", 50), ("ann", 1), ("ann", 50)])
async def test_a_reader_of_a_deleted_run_does_not_go_on_with_one_that_has_its_id(store, key, length):
    model = ScriptedModel(ADD, Reply(delay=3600), "A secret. " * length)
    memory = SelfReference(store, lease_seconds=0.4)
    background = BackgroundAgent(make_agent(model, add), memory, drain_seconds=0)
    async with background:
        reading = background("go", _run_id="mine", _self_reference_key="ann")
        for _ in range(2):
            while (await anext(reading)).event.event_type != "llm_call_start":
                pass
        await eventually(lambda: len(model.requests) == 2)
    await asyncio.sleep(0.5)  # until the lease on the key has run out
    memory.delete("ann")
    await background.run("go", _run_id="mine", _self_reference_key=key)
    with pytest.raises(AgentError, match="has been pruned or deleted"):
        await asyncio.wait_for(anext(reading), 5)
