"""A saved state follows its conversation: through restarts, workers, edits, resets and deletion."""

import asyncio
import base64
import json
import subprocess
from contextlib import aclosing

import pytest

from agentfn import AbortSignal, CustomEvent, Hooks, SelfReference, events_only
from agentfn.testing import Call, ScriptedModel
from support.cells import ask, coder, obey, on_two_rigs, stored_pieces, value
from support.helpers import collect, eventually, make_agent
from support.paths import program
from support.sizes import pooled_only_if_long, sized
from support.stores import sql
from support.world import files_in, rows_of

# The agent of a `site` leaves its template unfilled.
pytestmark = pytest.mark.filterwarnings("ignore:the docstring of .* has {who}")

CANARY = "x = 'cana' + 'ry' * 20"


@pytest.fixture
def worker(new_repl, store, sandbox):
    return lambda **options: coder(new_repl(sandbox=sandbox), store, **options)


@pytest.mark.contract
@pooled_only_if_long
async def test_two_workers_take_turns_on_a_key(worker):
    one, other = worker(), worker()
    await ask(one, "log = []")
    answers = [await ask(agent, f"log.append({n}); log") for n, agent in enumerate([other, one, one, other])]
    assert [answer.rpartition("\n")[2] for answer in answers] == [
        "[0]",
        "[0, 1]",
        "[0, 1, 2]",
        "[0, 1, 2, 3]",
    ]
    assert answers[1].startswith(
        "[The interpreter was restarted with the saved variables. "
        "The variables are as the cell call_1 (`log.append(0); log`) left them.]"
    )
    assert answers[2] == "value:\n[0, 1, 2]"
    await ask(other, "reset")
    assert await value(one, "'log' in dir()") == "False"


async def test_an_idle_interpreter_that_was_closed_is_restored(new_repl, store):
    agent = coder(new_repl(max_interpreters=1), store)
    for key in "ab":
        await ask(agent, f"me = {key!r}", _self_reference_key=key)
    answer = await ask(agent, "me", _self_reference_key="a")
    assert ("restarted with the saved variables" in answer, answer[-3:]) == (True, "'a'")


async def test_a_cell_that_kills_its_interpreter_costs_only_its_own_work(worker):
    await ask(agent := worker(), "x = 1")
    assert "as they were last saved" in await ask(agent, "x = 2; import os; os._exit(1)")
    answer = await ask(agent, "x")
    assert "as the cell call_1 (`x = 1`) left them. They are older than this history" in answer
    assert answer.endswith("call_2 (`x = 2; import os; os._exit(1)`).]\n\nvalue:\n1")
    assert await ask(agent, "x") == "value:\n1"


@pytest.mark.parametrize("loss", [Call("reset_repl"), Call("execute_code", code="import os; os._exit(1)")])
async def test_an_interpreter_that_is_replaced_in_mid_turn_stays_for_the_rest_of_it(worker, loss):
    cells = [Call("execute_code", code=code) for code in ("1", "numbers = (n for n in [7])", "next(numbers)")]
    agent = worker().using(model=ScriptedModel(cells[0], loss, *cells[1:], obey))
    assert await ask(agent, "go") == "value:\n7"


@pytest.mark.parametrize("restarts", [False, True])
async def test_after_an_edit_the_model_is_told_once_that_the_variables_are_newer(worker, restarts):
    earlier = (await (agent := worker()).run("x = 1")).messages
    await ask(agent, "x = 2")
    answer = await ask(agent := worker() if restarts else agent, "x", earlier)
    assert "newer than this history: they hold what 1 cell did after call_1 (`x = 1`)" in answer
    assert await ask(agent, "x") == "value:\n2"


async def test_neither_a_compaction_nor_parallel_cells_read_as_an_edit(worker):
    await ask(agent := worker(), "x = 1; runtime.selfref.context.compact('g', 'i', [], [], 's', [], [])")
    both = [Call("execute_code", code=f"x + {n}") for n in (1, 2)]
    for _ in range(2):
        outputs = await collect(agent.using(model=ScriptedModel(both, "done"))("go"))
        assert outputs.results[-2:] == ["value:\n2", "value:\n3"]


async def test_what_an_aborted_cell_has_done_is_saved_after_its_turn(worker, store):
    signal = AbortSignal()
    async for event in events_only(worker()(f"{CANARY}; print(1)\nwhile True: pass", _abort_signal=signal)):
        if isinstance(event, CustomEvent):
            signal.abort()
    await eventually(lambda: stored_pieces(store))
    assert await value(worker(), "x[:6]") == "'canary'"


async def test_a_cell_that_was_written_before_a_crash_does_not_run_on_older_variables(new_repl, store):
    def agent(**options):
        script = [Call("execute_code", code=code) for code in ("x = 1", "x = 2", "print(x)", "x")]
        model = ScriptedModel(lambda r: [*script, "done"][sum(m["role"] == "assistant" for m in r.messages)])
        return make_agent(model, *new_repl(**options).toolset, self_reference=SelfReference(store))

    async with aclosing(events_only(agent()("go"))) as events:
        async for event in events:
            if (event.event_type, event.iteration) == ("tool_calls_batch_start", 2):
                await eventually(lambda: stored_pieces(store))
                sql(store, "UPDATE agentfn_states SET writer = 'nobody'")  # so that no later save arrives
            if (event.event_type, event.iteration) == ("tool_calls_batch_start", 3):
                break
    outputs = await collect(agent().resume())
    assert "The cell was not run, because the variables are older than it expects." in outputs.results[2]
    (notice,) = [m["content"] for m in outputs.history if str(m["content"]).startswith("<resumed>")]
    assert "as the cell call_1 (`x = 1`) left them" in notice and "did: call_2 (`x = 2`)" in notice
    assert outputs.results[3].endswith("value:\n1")


@pytest.mark.contract
@pytest.mark.parametrize("way", ["reset", "delete", "erase"])
async def test_nothing_of_a_state_stays_once_it_is_removed(new_repl, store, tmp_path, way):
    agent, ann = coder(new_repl(sandbox=False), store, user_id="ann"), SelfReference(store).user("ann")

    def is_stored():
        return b"canaryry" in (str(rows_of(store)).encode() if "://" in store else files_in(tmp_path))

    await ask(agent, f"{CANARY}; import os; large = os.urandom(5 << 20)")
    assert is_stored()
    (exported,) = ann.export()["conversations"][0]["repl_states"]
    assert (exported["variables"], b"canaryry" in base64.b64decode(exported["data"])) == (
        ["os", "x", "large"],
        True,
    )
    if way == "reset":
        await ask(agent, "reset")
    else:
        assert ann.delete("assistant") if way == "delete" else ann.erase()
    assert (is_stored(), await value(agent, "'x' in dir()")) == (False, "False")


async def test_under_a_redact_hook_nothing_is_saved_unless_state_mb_says_so(new_repl, store):
    class Hide(Hooks):
        def redact(self, text):
            return text.replace("canary", "***")

    repl = new_repl()
    await ask(coder(repl, store, hooks=[Hide()]), CANARY)
    assert (await value(coder(repl, store), "len(x)"), stored_pieces(store)) == ("44", {})
    await ask(coder(new_repl(state_mb=1), store, hooks=[Hide()]), CANARY)
    assert await value(coder(new_repl(), store), "len(x)") == "44"


async def test_state_mb_0_loads_nothing_but_a_reset_still_removes_what_is_saved(new_repl, store):
    await ask(coder(new_repl(), store), "x = 1")
    agent = coder(new_repl(state_mb=0), store)
    assert await value(agent, "'x' in dir()") == "False"
    await ask(agent, "reset")
    assert stored_pieces(store) == {}


@pytest.mark.contract
@pytest.mark.parametrize("key", [None, "key"])
async def test_a_conversation_of_runs_goes_on_with_another_worker(site, new_repl, key):
    def serve():
        memory = {"self_reference_key": key} if key else {}
        return site.serve(ScriptedModel(obey), *new_repl().toolset, **memory)

    history = (await (await serve()).run("x = 41")).messages
    await site.stop_workers()
    remote = await serve()
    assert await value(remote, "x + 1", None if key else history) == "42"
    assert await value(remote, "'x' in dir()", **{"_self_reference_key": "other"} if key else {}) == "False"


async def test_the_state_of_runs_without_a_key_is_pruned_with_the_last_of_them(site, new_repl):
    remote = await site.serve(ScriptedModel(obey), *new_repl().toolset)
    history = (await remote.run("x = 1", _run_id=site.id)).messages
    await remote.run("x", history)
    for aged, runs, pieces in [(f"WHERE id = '{site.id}'", 1, 1), ("", 0, 0)]:
        await site.stop_workers()
        site.sql(f"UPDATE agentfn_runs SET touched = 0 {aged}")
        await site.serve()
        await eventually(lambda runs=runs: site.count("runs") == runs)
        assert (site.count("states"), site.count("state_pieces")) == (pieces, pieces)


@pytest.mark.timeout(600)
@pytest.mark.slow
@on_two_rigs
async def test_a_job_of_50_cells_goes_on_after_kills_at_random_moments(store, sandbox, tmp_path):
    (work := tmp_path / "work").mkdir()
    command = [*program("cell_killer"), store, work, str(sandbox), str(sized(12, 60))]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    report = json.loads(done.stdout)
    for log in ("cells", "tools"):
        ran = (work / log).read_text().split()
        assert len(ran) == len({*ran}) >= 50
    assert report["steps"] == [*range(50)]
    assert report["kills"] >= 8 and report["checks"] >= 4 and report["wrong"] == []
