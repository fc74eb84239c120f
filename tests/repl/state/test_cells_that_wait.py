"""A cell stops at a call that needs approval, and its turn pauses."""

import asyncio
import threading

import pytest

from agentfn import (
    LATER,
    AbortSignal,
    Context,
    Hooks,
    SelfReference,
    ToolCallEndEvent,
    ToolCallStartEvent,
    ToolError,
    llm_chat,
    tool,
)
from agentfn.testing import Call, ScriptedModel
from support.cells import ask, coder, obey, on_two_rigs, value
from support.helpers import add, collect, eventually
from support.rigs.sites import by_round
from support.rigs.stage import Stage, client_of, parts, pending_id, serving
from support.world import rows_of

pytestmark = pytest.mark.filterwarnings("ignore:the docstring of .* has {who}")

CELL = """runs = globals().get('runs', 0) + 1
total = tools.add(1, 2); print('so far')
done = tools.erase('a')
runs = 'the rest has run'"""


@pytest.fixture
def worker(new_repl, store, sandbox, erase):
    def worker(*tools, **options):
        repl = new_repl(tools=tools or [erase, add], sandbox=sandbox)
        return coder(repl, store, **{"approve": LATER, **options})

    return worker


async def answered(agent, paused, answer=True):
    return await collect(agent.resume(_answers={paused.pending[0].id: answer}))


@on_two_rigs
@pytest.mark.parametrize("restarts", [False, True])
async def test_an_approved_call_runs_and_no_line_of_its_cell_runs_twice(worker, erase, store, restarts):
    paused = await (agent := worker()).run(CELL)
    (call,) = paused.pending
    assert (paused.status, call.tool_name, call.arguments) == (
        "paused",
        "erase",
        {"path": "a", "force": False},
    )
    assert (SelfReference(store).pending("assistant"), erase.done) == ([call], [])
    outputs = await answered(agent := worker() if restarts else agent, paused)
    restarted = (
        "[The interpreter was restarted with the saved variables. The variables are as the cell call_1 "
    )
    report, _, ending = outputs.text.rpartition("\n\n")
    assert report == (
        "The cell stopped for a call that needed approval in line 3: `done = tools.erase('a')`. "
        "That statement was not completed, and the rest has not run. Go on from there in a new cell, without "
        "repeating what has run.\n\nstdout:\nso far\n\nThe cell's other tool calls, 1 in all, have ended.\n"
        "- tools.add(1, 2) returned"
    )
    assert ending.startswith(restarted) == restarts
    assert ending.endswith("was approved, and has run. The variable erase_result holds its result:\nerased")
    ends = [(end.tool_name, end.parent_tool_call_id) for end in outputs.of(ToolCallEndEvent)]
    assert (ends, erase.done) == ([("erase", "call_1"), ("execute_code", None)], ["a"])
    assert await value(worker(), "runs, total, erase_result, 'done' in dir()") == "(1, 3, 'erased', False)"


async def test_a_refused_call_is_reported_and_the_variables_stay(worker, erase):
    outputs = await answered(agent := worker(), await worker().run(CELL), "Not that one.")
    assert "gave no result" in outputs.text and "Not that one." in outputs.text
    assert (await value(agent, "runs, 'erase_result' in dir()"), erase.done) == ("(1, False)", [])


async def test_a_result_takes_no_variables_place(worker):
    outputs = await answered(agent := worker(), await agent.run("erase_result = 1; tools.erase('a')"))
    assert "The variable erase_result_2 holds" in outputs.text
    assert await ask(agent, "erase_result, erase_result_2") == "value:\n(1, 'erased')"


@pytest.mark.parametrize(
    "code",
    [
        "for path in 'ab':\n    try: tools.erase(path)\n    except: log.append(path)",
        "def f():\n    try: tools.erase('a')\n    except (OSError, BaseException): log.append(1)\nf()",
        "from asyncio import *\nlog += await gather(tools.erase('a'), sleep(0), return_exceptions=True)",
        "import concurrent.futures as c\nwith c.ThreadPoolExecutor(2) as p: log += p.map(tools.erase, 'aaa')",
        "import threading, time\nthreading.Thread(target=tools.erase, args='a').start()\ntime.sleep(600)",
    ],
    ids=["bare except", "BaseException", "gather", "pool", "thread"],
)
async def test_a_cell_cannot_go_on_past_the_stop(worker, erase, code):
    paused = await (agent := worker()).run(f"log = []\n{code}\nlog.append('end')")
    outputs = await answered(agent, paused)
    assert (len(paused.pending), erase.done, outputs[-1].status) == (1, ["a"], "completed")
    assert await ask(agent, "log, tools.add(1, 1)") == "value:\n([], 2)"


async def test_calls_under_way_end_and_are_reported_and_subprocesses_live_on(worker):
    began, stopped = threading.Event(), threading.Event()

    def book():
        began.set()
        assert stopped.wait(60)
        return "room 4"

    @tool(requires_approval=lambda _: began.wait(60))
    def pay(): ...

    async def approve(call):
        asyncio.get_running_loop().call_later(0.05, stopped.set)
        return LATER

    code = "import asyncio, subprocess; server = subprocess.Popen(['sleep', '600'])\n"
    agent = worker(book, pay, approve=approve)
    outputs = await answered(agent, await agent.run(f"{code}await asyncio.gather(tools.book(), tools.pay())"))
    assert '- tools.book() returned "room 4" (the cell had stopped by then)' in outputs.text
    assert await value(agent, "server.poll() is None") == "True"


async def test_a_call_that_was_under_way_at_a_crash_does_not_run_again(worker):
    starts = []

    @tool(requires_approval=True, idempotent=True)
    async def pay():
        starts.append(1)
        await asyncio.Future()

    paused = await worker(pay).run("x = 1; tools.pay()")
    dying = asyncio.create_task(answered(worker(pay), paused))
    await eventually(lambda: starts)
    dying.cancel()
    await asyncio.wait([dying])
    outputs = await collect((agent := worker(pay)).resume())
    assert ("its outcome is unknown" in outputs.text, starts, await value(agent, "x")) == (True, [1], "1")


async def test_a_tool_that_has_gone_or_fails_is_reported(worker):
    @tool(requires_approval=True)
    def pay():
        raise ToolError("no funds")

    assert (await answered(worker(pay), await worker(pay).run("tools.pay()"))).text.endswith("no funds")
    assert "no longer there" in (await answered(worker(add), await worker(pay).run("tools.pay()"))).text


async def test_a_cell_that_itself_needs_approval_pauses_twice(worker, erase, new_repl, store):
    execute, _ = new_repl(tools=[erase, add]).toolset
    execute.requires_approval = True
    agent = worker().using(toolkit=[execute])
    first = await agent.run(CELL)
    second = (await answered(agent, first))[-1]
    assert [each.pending[0].tool_name for each in (first, second)] == ["execute_code", "erase"]
    assert ((await answered(agent, second)).text[-6:], erase.done) == ("erased", ["a"])


async def test_a_later_cell_of_the_reply_does_not_run_and_the_call_counts_toward_the_limit(worker, erase):
    cells = [Call("execute_code", code=code) for code in ("tools.erase('a')", "tools.erase('b')")]
    model = by_round(cells, Call("execute_code", code="tools.add(1, 1)"), "done")
    outputs = await answered(agent := worker(max_tool_calls=4).using(model=model), await agent.run("go"))
    assert "was not run, because the one before it has stopped" in outputs.results[1]
    assert "gone" not in outputs.results[0]
    assert (erase.done, "limit of 4 tool calls" in outputs.results[-1]) == (["a"], True)


async def test_the_report_names_the_line_of_the_call_and_not_that_of_its_cleanup(worker):
    code = "try:\n    tools.erase('a')\nfinally:\n    x = 1\n    tools.add(1, 1)"
    outputs = await answered(agent := worker(), await agent.run(code))
    assert "in line 2:" in outputs.text and "cleanup was cut short in line 5" in outputs.text
    assert await ask(agent, "x") == "value:\n1"


async def test_the_threads_of_a_stopped_cell_make_no_call_later_but_serve_other_cells(worker):
    code = """import concurrent.futures as c, threading
pool, began, go = c.ThreadPoolExecutor(1), threading.Event(), threading.Event()
def late(): began.set(); go.wait(); return tools.add(1, 1)
running, queued = pool.submit(late), pool.submit(late)
began.wait(); tools.erase('a')"""
    await answered(agent := worker(), await agent.run(code))
    code = "go.set(); type(running.exception()).__name__, queued.cancelled(), pool.submit(late).result()"
    assert await value(agent, code) == "('Stopped', True, 2)"


async def test_the_cell_of_a_nested_agent_waits(new_repl, store, erase):
    def parent():
        def reply(request):
            last = request.messages[-1]
            return last["content"] if last["role"] == "tool" else Call("assistant", message=last["content"])

        helper, memory = coder(new_repl(tools=[erase, add])), SelfReference(store)
        chat = llm_chat(ScriptedModel(reply), [helper], self_reference=memory, approve=LATER, name="parent")
        return chat(lambda message: None)

    outputs = await answered(parent(), await parent().run(CELL))
    assert (outputs.text[-6:], erase.done) == ("erased", ["a"])
    assert await value(parent(), "runs, erase_result") == "(1, 'erased')"


async def test_a_cell_that_a_tool_or_a_fork_runs_cannot_wait(worker, new_repl, erase):
    repl = new_repl(tools=[erase])

    async def own(ctx: Context):
        return (await repl.execute("tools.erase('a')", event_emitter=ctx))["error"]

    agent = worker().using(toolkit=[own], model=ScriptedModel(Call("own"), obey))
    assert "this cell cannot pause" in await ask(agent, "go")
    code = "f = runtime.selfref.fork; f.spawn('tools.erase(\"a\")'); f.gather_all()"
    assert ("a fork" in await ask(worker(), code), erase.done) == (True, [])


async def test_an_abort_while_the_batch_goes_on_ends_the_waiting_calls_events(worker, new_repl, erase):
    signal = AbortSignal()

    async def hang():
        await asyncio.sleep(0.5)
        signal.abort()
        await asyncio.Future()

    model = ScriptedModel([Call("execute_code", code="tools.erase('a')"), Call("hang")])
    agent = worker().using(model=model, toolkit=[*new_repl(tools=[erase]).toolset, hang])
    outputs = await collect(agent("go", _abort_signal=signal))
    started, ended = (
        {event.tool_name for event in outputs.of(k)} for k in (ToolCallStartEvent, ToolCallEndEvent)
    )
    assert (started == ended, outputs[-1].status, erase.done) == (True, "aborted", [])


async def test_a_pause_stores_nothing_that_a_redact_hook_hides(worker, store, erase):
    class Hide(Hooks):
        def redact(self, text):
            return text.replace("canary", "***")

    agent, secret = worker(hooks=[Hide()]), "s = 'cana' + 'ry'"
    assert "may not be stored" in await ask(agent, f"{secret}; tools.erase(s)")
    paused = await agent.run("print(s)\ntry: tools.add(s, 1)\nexcept Exception: pass\ntools.erase('a')")
    assert "canary" not in str(rows_of(store))
    assert "stdout:\n***" in (await answered(agent, paused)).text


@pytest.mark.contract
async def test_another_worker_of_a_run_goes_on(site, new_repl, erase):
    def serve():
        model = by_round(*(Call("execute_code", code=c) for c in (CELL, "runs, erase_result")), "done")
        return site.serve(model, *new_repl(tools=[erase, add]).toolset, approve=LATER)

    paused = await (await serve()).run("go", _run_id=site.id)
    await site.stop_workers()
    await (remote := await serve()).answer(site.id, {paused.pending[0].id: True})
    outputs = await collect(remote.attach(site.id))
    assert (outputs.results[-1], erase.done) == ("value:\n(1, 'erased')", ["a"])
    assert [end.tool_name for end in outputs.of(ToolCallEndEvent)] == ["add", "erase", *["execute_code"] * 2]


@on_two_rigs
@pytest.mark.parametrize("protocol", ["page", "ag-ui", "ai-sdk"])
async def test_on_the_web_a_cells_call_is_approved_after_a_restart(store, sandbox, new_repl, erase, protocol):
    def new_stage():
        stage = Stage(*new_repl(tools=[erase, add], sandbox=None if sandbox else False).toolset)
        stage.scenes["cell"] = [
            *(Call("execute_code", code=c) for c in (CELL, "runs, erase_result")),
            "Done.",
        ]
        return stage

    with serving(new_stage(), store) as served:
        async with client_of(served) as ann:
            first = await {"page": ann.say, "ag-ui": ann.ag_ui, "ai-sdk": ann.ai_sdk}[protocol]("cell")
            (turn,) = await ann.turns()
    assert [part.get("status") for part in parts(turn, "tool")] == ["paused", None, "waiting"]
    with serving(new_stage(), store) as served:
        async with client_of(served) as ann:
            if protocol == "page":
                await ann.post(
                    f"runs/{turn['run_id']}/answer", {"answers": {pending_id(turn): {"approved": True}}}
                )
            elif protocol == "ag-ui":
                (interrupt,) = first.events[-1]["outcome"]["interrupts"]
                entry = {"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": True}}
                assert (await ann.ag_ui("cell", resume=[entry])).types.count("TOOL_CALL_RESULT") == 3
            else:
                (asked,) = [event for event in first.events if event["type"] == "tool-approval-request"]
                part = {
                    "type": "tool-erase",
                    "toolCallId": asked["toolCallId"],
                    "state": "approval-responded",
                }
                part["approval"] = {"id": asked["approvalId"], "approved": True}
                reply = {"id": first.events[0]["messageId"], "role": "assistant", "parts": [part]}
                assert (await ann.ai_sdk("cell", reply)).types.count("tool-output-available") == 3
            turn = await ann.settled(turn["run_id"])
    cell, _, erased, last = parts(turn, "tool")
    assert (turn["status"], erased["result"], erase.done) == ("completed", "erased", ["a"])
    assert ("erase_result" in cell["result"], last["result"]) == (True, "value:\n(1, 'erased')")


@pytest.mark.parametrize("way", ["approved", "new message", "abort"])
async def test_a_web_user_sees_no_raw_error_and_can_leave_the_call(tmp_path, new_repl, way):
    ran = []

    @tool(requires_approval=True)
    def jam():
        ran.append(1)
        raise OSError("/srv/secret/printer is jammed")

    stage = Stage(*new_repl(tools=[jam], sandbox=False).toolset)
    stage.scenes["cell"] = [Call("execute_code", code="x = 1; tools.jam()"), "Sorry."]
    stage.scenes["x"] = [Call("execute_code", code="x"), "Done."]
    with serving(stage, tmp_path / "web.db") as served:
        async with client_of(served) as ann:
            turn = await ann.say("cell")
            if way != "new message":
                answers = {"answers": {pending_id(turn): {"approved": True}}} if way == "approved" else {}
                await ann.post(f"runs/{turn['run_id']}/{'answer' if answers else 'abort'}", answers)
                await ann.settled(turn["run_id"])
            await ann.say("x")
            turns = await ann.turns()
    assert ("/srv/secret" in str(turns), "/srv/secret" in str(stage.seen)) == (False, way == "approved")
    assert (len(ran), parts(turns[-1], "tool")[-1]["result"]) == (way == "approved", "value:\n1")
    assert {part.get("status") for turn in turns for part in parts(turn, "tool")}.isdisjoint(
        {"paused", "waiting"}
    )
