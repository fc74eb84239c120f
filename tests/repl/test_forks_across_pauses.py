"""A pause waits for the turn's forks, and keeps their results."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from agentfn import LATER, AbortSignal, Limits, PyRepl, SelfReference, ToolApprovalRequestEvent
from agentfn.testing import Call, ScriptedModel
from support.clock import skip_ahead
from support.helpers import collect, make_agent, other_tasks
from support.scenes import ERASE, SECRET, all_given, contents, hook, pausing

pytestmark = pytest.mark.filterwarnings("ignore:the docstring of .* has {who}")


def cell(code):
    return Call("execute_code", code=f"fork = runtime.selfref.fork\n{code}")


SPAWN = cell("fork.spawn('task')")
GATHER = cell("print([(r['status'], r['response']) for r in fork.gather_all().values()])")
GATHERED = "[('completed', 'did task')]"


@pytest.fixture
def repl():
    repl = PyRepl()
    yield repl
    repl.close()


@pytest.fixture
def memory():
    return SelfReference(":memory:")


def forking(*replies, work=lambda: asyncio.sleep(0.1)):
    """The parent gives these replies. A fork starts its work only when the parent has asked to erase."""
    left, asked = list(replies), asyncio.Event()

    async def labour():
        await asked.wait()
        await work()

    def reply(request):
        if tasks := [text for text in contents(request.messages) if str(text).startswith("task")]:
            return Call("labour") if request.messages[-1]["role"] == "user" else f"did {tasks[0]}"
        if left[0] is ERASE:
            asked.set()
        return left.pop(0)

    return ScriptedModel(reply), labour


async def test_a_running_fork_is_gathered_after_two_pauses_in_another_process(store, repl, erase):
    model, labour = forking(SPAWN, ERASE, ERASE, GATHER, "ok", GATHER, "ok")

    def agent():
        return pausing(SelfReference(store), model, erase, labour, *repl.toolset)

    first = await agent().run("go")
    assert (first.status, other_tasks()) == ("paused", set())
    second = await collect(agent().resume(_answers=all_given(first, True)))
    last = await collect(agent().resume(_answers=all_given(second[-1], True)))
    assert (GATHERED in last.results[-1], "<resumed>" in json.dumps(last.history)) == (True, False)
    assert "[]" in (await collect(agent()("A new turn has no forks."))).results[-1]


async def test_handles_and_histories_outlast_a_pause(memory, repl, erase):
    spawn = cell("handles = [fork.spawn('task 1'), fork.spawn('task 2')]")
    gather = "fork.gather_all(handles, include_history=True).values()"
    show = cell(f"print([(r['response'], [m['content'] for m in r['history'][::3]]) for r in {gather}])")
    model, labour = forking(spawn, ERASE, cell("fork.gather_all(handles[0])"), ERASE, show, "ok")
    agent = pausing(memory, model, erase, labour, *repl.toolset)
    second = await collect(agent.resume(_answers=all_given(await agent.run("go"), True)))
    last = await collect(agent.resume(_answers=all_given(second[-1], True)))
    assert "[('did task 1', []), ('did task 2', ['task 2', 'did task 2'])]" in last.results[-1]


async def test_a_message_that_comes_with_the_answers_costs_no_result(memory, repl, erase):
    model, labour = forking(SPAWN, ERASE, GATHER, "ok")
    agent = pausing(memory, model, erase, labour, *repl.toolset)
    last = await collect(agent("Keep it.", _answers=all_given(await agent.run("go"), False)))
    assert GATHERED in last.results[-1]


async def test_a_nested_agent_keeps_its_forks_with_its_parent(memory, repl, erase):
    model, labour = forking(SPAWN, ERASE, GATHER, "inner done")
    inner = make_agent(model, erase, labour, *repl.toolset, self_reference=memory, self_reference_key="in")
    agent = pausing(memory, [Call("assistant", message="go"), "ok"], inner)
    await collect(agent.resume(_answers=all_given(await agent.run("go"), True)))
    assert GATHERED in model.requests[-1].messages[-1]["content"]


async def test_a_stored_run_keeps_its_forks_for_another_worker(site, repl, erase):
    model, labour = forking(SPAWN, ERASE, GATHER, "ok")
    remote = await site.serve(model, erase, labour, *repl.toolset, approve=LATER)
    first = await collect(remote("go", _run_id=site.id))
    await site.stop_workers()
    remote = await site.serve()
    await remote.answer(site.id, all_given(first[-1], True))
    assert GATHERED in (await collect(remote.attach(site.id))).results[-1]


async def test_what_is_kept_of_a_fork_is_redacted(tmp_path, repl, erase):
    left = [SPAWN, ERASE]
    model = ScriptedModel(lambda r: f"It is {SECRET}" if "task" in contents(r.messages) else left.pop(0))
    hooks = [hook(redact=lambda text: text.replace(SECRET, "[card]"))]
    await pausing(SelfReference(tmp_path / "m.db"), model, erase, *repl.toolset, hooks=hooks).run("go")
    with closing(sqlite3.connect(tmp_path / "m.db")) as db:
        stored = "".join(db.iterdump())
    assert ("It is [card]" in stored, SECRET in stored) == (True, False)


@pytest.mark.parametrize("status", ["aborted", "limit"])
async def test_an_abort_or_a_limit_ends_the_wait(memory, repl, erase, status):
    signal = AbortSignal()

    async def hang():
        await asyncio.sleep(0.1)
        await skip_ahead(600) if status == "limit" else signal.abort()
        await asyncio.Future()

    model, labour = forking(SPAWN, ERASE, work=hang)
    agent = pausing(memory, model, erase, labour, *repl.toolset, limits=Limits(seconds=500))
    outputs = await collect(agent("go", _abort_signal=signal))
    assert (outputs[-1].status, memory.pending("ann"), other_tasks()) == (status, [], set())
    assert len(outputs.of(ToolApprovalRequestEvent)) == 1
    assert outputs.types.count("tool_call_start") == outputs.types.count("tool_call_end") == 3


async def test_the_model_is_told_of_forks_that_an_earlier_release_s_pause_has_cost(tmp_path, repl, erase):
    agent = pausing(SelfReference(tmp_path / "m.db"), [ERASE, "ok"], erase, *repl.toolset)
    first = await agent.run("go")
    with closing(sqlite3.connect(tmp_path / "m.db")) as db, db:
        db.execute(
            """UPDATE agentfn_steps SET step = replace(step, '"paused"', '"paused","had_forks":true')"""
        )
    outputs = await collect(agent.resume(_answers=all_given(first, True)))
    assert "forks from before the interruption are gone" in outputs.history[-2]["content"]


async def test_forks_from_before_a_pause_count_toward_the_most_that_a_turn_starts(memory, repl, erase):
    model, labour = forking(cell("for _ in range(32): fork.spawn('task')"), ERASE, SPAWN, "ok")
    agent = pausing(memory, model, erase, labour, *repl.toolset)
    last = await collect(agent.resume(_answers=all_given(await agent.run("go"), True)))
    assert "at most 32 forks" in last.results[-1]
