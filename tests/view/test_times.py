"""A turn's times, as the page gets them. Sleeps give lower bounds, and the figures must add up."""

import asyncio
import sqlite3
import time
from contextlib import asynccontextmanager, closing

import pytest

from agentfn import LATER, Context, RateLimitError, ToolError, WaitEvent, tool
from agentfn.testing import Call, Reply, ScriptedModel
from support.helpers import add, collect, eventually, make_agent
from support.mcp_helpers import Hotel, hotel_desk
from support.paths import FORMATS
from support.rigs.stage import (
    USAGE,
    Served,
    Stage,
    app_of,
    client_of,
    coding_scene,
    parts,
    pending_id,
    serving,
)
from support.scenes import hook

NAP = 0.15
ROUNDING = 0.001
YES = {"approved": True}


@pytest.fixture
def visit(tmp_path):
    @asynccontextmanager
    async def visit(stage, page=True, **options):
        with serving(stage, tmp_path / f"{page}.db", page=page, **options) as served:
            async with client_of(served) as ann:
                yield ann

    return visit


async def nap(*_):
    await asyncio.sleep(NAP + 0.01)


async def slowly_yes(_):
    await nap()
    return True


def time_of(part):
    return part["details"].get("seconds")


def waits(turn, reason=None):
    return [part for part in parts(turn, "wait") if reason in (None, part["name"])]


def call(turn, name):
    (found,) = [part for part in parts(turn, "tool") if part["name"] == name]
    return found


def totals(turn):
    return turn["details"]["totals"]


def fit_in(whole, *rows):
    """Whether no time is counted twice, for rows that have followed one another."""
    return sum(map(time_of, rows)) <= whole + ROUNDING


def elapsed(turn):
    return totals(turn)["seconds"] + totals(turn)["waited"]


async def answer(ann, turn, value=YES, kind="approval"):
    await ann.post(f"runs/{turn['run_id']}/answer", {"answers": {pending_id(turn, kind): value}})
    return await ann.settled(turn["run_id"])


async def until(ann, run_id, condition):
    async with asyncio.timeout(60):
        while not condition(turn := (await ann.get(f"runs/{run_id}")).json):
            await asyncio.sleep(0.01)
    return turn


async def test_the_waits_after_two_429s_are_rows_and_part_of_the_total(visit):
    stage, replies = Stage(), iter([*[RateLimitError("slow down", retry_after=NAP + 0.01)] * 2, "Here."])
    stage.model.max_retries, stage.scenes["go"] = 3, [lambda: next(replies)]
    async with visit(stage) as ann:
        began = time.time()
        turn = await ann.say("go")
    rows = [part for part in turn["parts"] if part["kind"] in ("step", "wait")]
    assert [part.get("name", "step") for part in rows] == ["step", "retry", "step", "retry", "step"]
    assert min(map(time_of, waits(turn))) >= NAP
    assert fit_in(totals(turn)["seconds"], *rows)
    assert (totals(turn)["seconds"] <= time.time() - began, totals(turn)["waited"]) == (True, 0)
    assert (totals(turn)["model_calls"], totals(turn)["tokens_in"]) == (3, 1200)


async def test_each_hook_is_a_row_and_no_part_of_its_tools_time(visit):
    async def around(ctx, use, run):
        await nap()
        result = await run()
        await nap()
        return result

    async with visit(Stage(hooks=[hook(before_model=nap, around_tool=around, review=nap)])) as ann:
        turn = await ann.say("add")
    methods = ["before_model", "around_tool", "around_tool", "before_model", "review"]
    assert [part["text"] for part in waits(turn)] == [f"Mine.{method}" for method in methods]
    assert min(map(time_of, waits(turn))) >= NAP
    assert [part.get("started_by") for part in waits(turn)[1:3]] == [call(turn, "add")["id"]] * 2
    assert fit_in(totals(turn)["seconds"], *waits(turn), *parts(turn, "step"), call(turn, "add"))


async def test_on_message_counts_whether_it_ran_before_the_turn_was_stored_or_in_it(visit):
    stage = Stage(hooks=[hook(on_message=nap)])
    async with visit(stage) as ann:
        turn = await ann.say("hi")
    (screening,) = waits(turn)
    assert (screening["name"], time_of(screening) >= NAP) == ("screening", True)
    assert fit_in(totals(turn)["seconds"], screening, *parts(turn, "step"))

    clerk = make_agent(ScriptedModel("Done."), hooks=[hook(on_message=nap)])
    (stage := Stage(clerk)).scenes["go"] = [Call("assistant", message="work"), "It is done."]
    async with visit(stage) as ann:
        turn = await ann.say("go", "other")
    (hooked,), (pane,) = waits(turn), parts(turn, "agent")
    assert (hooked["text"], hooked["pane"]) == ("Mine.on_message", pane["id"])
    assert NAP <= time_of(hooked) <= time_of(pane)


async def test_a_turn_s_time_begins_when_its_message_arrives(stage, tmp_path):
    async def setup(run_data):  # for the request, and again for the run
        await nap()
        return {}

    with serving(stage, tmp_path / "web.db", page=True, setup=setup) as served:
        async with client_of(served) as ann:
            turn = await ann.say("hi")
    assert 2 * NAP <= totals(turn)["preparing"][2] <= parts(turn, "step")[0]["details"]["at"] + 1e-5
    assert totals(turn)["waited"] == 0


@pytest.mark.parametrize("ending", ["failed", "stopped"])
async def test_a_turn_that_ends_in_a_hook_has_that_time(visit, ending):
    async def before_model(ctx, request):
        await nap()
        if ending == "failed":
            raise OSError("no")
        await stage.hold()

    async with visit(stage := Stage(hooks=[hook(before_model=before_model)])) as ann:
        run_id = await ann.start("hi")
        if ending == "stopped":
            await eventually(stage.holding.is_set)
            await ann.post("threads/t/abort")
        turn = await ann.settled(run_id)
    (hooked,) = waits(turn)
    assert (hooked["status"], parts(turn, "step")) == (ending, [])
    assert NAP <= time_of(hooked) <= totals(turn)["seconds"]


async def test_a_wait_for_the_rate_limit_is_no_part_of_the_model_call(server, tmp_path):
    server.script(lambda _: "ok")
    model = server.model(rate_limit_capacity=1, rate_limit_refill_rate=0.001)
    served = Served(lambda: app_of(make_agent(model), store=tmp_path / "web.db", page=True)).start()
    try:
        async with client_of(served, agent="assistant") as ann:
            assert waits(await ann.say("one")) == []
            await until(ann, await ann.start("two"), waits)
            await nap()
            await ann.post("threads/t/abort")
            turn = (await ann.turns())[-1]
    finally:
        served.stop()
    (wait,), (step,) = waits(turn, "rate_limit"), parts(turn, "step")
    assert (wait["started_by"], wait["status"], time_of(wait) >= NAP) == (step["id"], "stopped", True)
    assert fit_in(totals(turn)["seconds"], wait, step)


async def test_a_restart_is_a_row_and_what_it_has_cut_off_has_no_time(visit):
    async with visit(stage := Stage()) as ann:
        runs = {"step": await ann.start("slow"), "tool": await ann.start("work", "other")}
        for run_id in runs.values():
            await until(ann, run_id, lambda turn: any(p.get("text") for p in turn["parts"][1:]))
        ann.served.stop()
        await nap()
        stage.released.set()
        ann.served.start()
        turns = {cut: await ann.settled(run_id) for cut, run_id in runs.items()}
    for cut, turn in turns.items():
        (restart,) = waits(turn)
        assert (turn["status"], restart["name"], time_of(restart) >= NAP) == ("completed", "restart", True)
        assert time_of(parts(turn, cut)[0]) is None
        assert fit_in(totals(turn)["seconds"], restart, parts(turn, "step")[-1])


@pytest.mark.parametrize("approver", [LATER, slowly_yes])
async def test_a_nested_agents_call_has_one_time_without_its_approval(visit, approver):
    async with visit(Stage(approve=approver)) as ann:
        turn = await ann.say("nested refund")
        if approver is LATER:
            await nap()
            turn = await answer(ann, turn)
    (wait,), (pane,), outer = waits(turn), parts(turn, "agent"), call(turn, "clerk")
    assert (wait["name"], wait["started_by"]) == ("approval", call(turn, "refund")["id"])
    assert NAP <= totals(turn)["waited"] <= time_of(wait) + ROUNDING
    assert time_of(call(turn, "refund")) <= time_of(pane) == time_of(outer) <= totals(turn)["seconds"]


async def test_an_approved_call_reads_running(visit):
    @tool(requires_approval=True)
    async def wire():
        await stage.hold()

    (stage := Stage(wire, approve=slowly_yes)).scenes["go"] = [Call("wire"), "Done."]
    async with visit(stage) as ann:
        run_id = await ann.start("go")
        await eventually(stage.holding.is_set)
        turn = await until(ann, run_id, lambda turn: any(map(time_of, waits(turn))))
    assert (call(turn, "wire")["status"], time_of(call(turn, "wire"))) == ("running", None)


async def test_the_turns_clock_runs_while_another_call_works(visit):
    (stage := Stage(tool(name="doze")(lambda: time.sleep(NAP + 0.01)))).scenes["go"] = [
        [Call("refund", order=1), Call("doze")],
        "Done.",
    ]
    async with visit(stage) as ann:
        turn = await answer(ann, await ann.say("go"))
    assert NAP <= time_of(call(turn, "doze")) <= totals(turn)["seconds"]
    assert fit_in(elapsed(turn), *waits(turn), call(turn, "refund"))


@pytest.mark.parametrize("how", ["one", "two", "threads", "nested", "deeper", "cell", "fork"])
async def test_a_tool_that_merely_awaits_agents_has_none_of_their_approvers_time(visit, erase, new_repl, how):
    count, asked = 2 if how in ("two", "threads") else 1, []

    async def when_all_ask(request):
        asked.append(request)
        await eventually(lambda: len(asked) == count)
        return await slowly_yes(request)

    def agent(first, *tools, then=()):
        return make_agent(ScriptedModel(first, *then, "Gone."), *tools, approve=when_all_ask)

    def eraser():
        return agent(Call("erase", path="a"), erase)

    async def deeper():
        await eraser().run("Erase it.")

    async def tidy():
        repl = new_repl(sandbox=False, tools=[erase]).toolset if how in ("cell", "fork") else ()
        fork = "runtime.selfref.fork.spawn('a'); runtime.selfref.fork.gather_all()"
        helper = {
            "nested": lambda: agent(Call("assistant", message="a"), eraser()),
            "deeper": lambda: agent(Call("deeper"), deeper),
            "cell": lambda: agent(Call("execute_code", code="tools.erase('a')"), *repl),
            "fork": lambda: agent(
                Call("execute_code", code=fork), erase, *repl, then=[Call("erase", path="a"), "Gone."]
            ),
        }.get(how, eraser)
        turns = [helper().run("Tidy up.") for _ in range(count)]
        await asyncio.gather(*(asyncio.to_thread(asyncio.run, t) if how == "threads" else t for t in turns))

    (stage := Stage(tidy)).scenes["go"] = [Call("tidy"), "Done."]
    async with visit(stage) as ann:
        turn = await ann.say("go")
    assert (erase.done, {wait["text"] for wait in waits(turn, "approval")}) == (["a"] * count, {"erase"})
    assert totals(turn)["waited"] >= NAP
    assert time_of(call(turn, "tidy")) <= totals(turn)["seconds"]


async def test_a_call_behind_one_that_awaits_approval_has_none_of_that_time(visit, tmp_path):
    tools, (_, edit, *_) = coding_scene(tmp_path / "project")
    (stage := Stage(*tools, approve=slowly_yes)).scenes["go"] = [
        [edit, Call("read_file", path="prices.py")],
        "Ok.",
    ]
    async with visit(stage) as ann:
        turn = await ann.say("go")
    (queued,) = waits(turn, "queue")
    assert min(time_of(queued), totals(turn)["waited"]) >= NAP
    assert fit_in(totals(turn)["seconds"], call(turn, "edit_file"), call(turn, "read_file"))


@pytest.mark.parametrize("wait", ["pause", "function", "input"])
async def test_a_cell_has_none_of_a_persons_time(visit, new_repl, wait):
    @tool(requires_approval=True)
    def wire(): ...

    repl = new_repl(sandbox=False, tools=[wire])
    stage = Stage(*repl.toolset, approve=slowly_yes if wait == "function" else LATER)
    stage.scenes["go"] = [
        Call("execute_code", code="input('Name? ')" if wait == "input" else "tools.wire()"),
        "Ok.",
    ]
    async with visit(stage) as ann:
        run_id = await ann.start("go")
        if wait == "input":
            turn = await until(ann, run_id, lambda turn: any("asks" in part for part in turn["parts"]))
            await nap()
            repl.submit_input(call(turn, "execute_code")["asks"]["id"], "Ann")
        turn = await ann.settled(run_id)
        if wait == "pause":
            await nap()
            turn = await answer(ann, turn)
    cell = call(turn, "execute_code")
    assert [part["name"] for part in waits(turn)] == ["input" if wait == "input" else "approval"]
    assert (totals(turn)["waited"] >= NAP, "asks" in cell, cell.get("text", "")) == (True, False, "")
    assert 0 < time_of(cell) <= totals(turn)["seconds"]
    assert wait == "input" or call(turn, "wire")["details"]["cell"] == cell["id"]


async def test_a_calls_inputs_show_one_after_the_other_until_it_ends(visit):
    async def ask(ctx: Context):
        for name in "abc":
            await ctx.emit("kernel_input_request", {"request_id": name, "prompt": f"{name}?"})
        for name in "ba":
            await ctx.emit("kernel_input_end", {"request_id": name})

    (stage := Stage(ask)).scenes["go"] = [Call("ask"), "Done."]
    async with visit(stage) as ann:
        stream = await ann.get(f"runs/{await ann.start('go')}/events")
    fields = [change.get("fields", {}) for batch in stream.events for change in batch]
    asked = [each["asks"] for each in fields if "asks" in each]
    assert asked == [{"id": "a", "prompt": "a?"}, {"id": "c", "prompt": "c?"}, None]


async def test_a_form_is_a_wait_of_its_own(tmp_path):
    with Hotel(tmp_path).listening() as url, hotel_desk(tmp_path / "desk.db", url) as served:
        async with client_of(served) as ann:
            turn = await ann.say("Oslo")
            await nap()
            turn = await answer(ann, turn, {"guest": "Ann"}, "input")
    assert ([part["name"] for part in waits(turn)], totals(turn)["waited"] >= NAP) == (["form"], True)
    assert 0 < time_of(call(turn, "book")) <= totals(turn)["seconds"]


async def test_a_function_that_fills_in_a_form_is_waited_for(tmp_path):
    async def decline(_):
        await nap()
        return False

    async with Hotel(tmp_path).stdio() as hotel:
        agent = make_agent(ScriptedModel(Call("book", city="Oslo"), "No."), *hotel.toolset, ask=decline)
        start, end = (await collect(agent("go"))).of(WaitEvent)
    assert (start.waits_for, end.status, end.tool_name) == ("form", "done", "book")
    assert (end.timestamp - start.timestamp).total_seconds() >= NAP


async def test_a_call_that_never_ran_has_no_time(visit):
    async def cached(ctx: Context, use, run):
        if use.tool_name == "jam":
            raise ToolError("Not today.")
        return 5 if use.tool_name == "add" else await run()

    stage = Stage(hooks=[hook(around_tool=cached)])
    calls = [Call("add", a=2, b=3), Call("add"), Call("jam"), Call("unknown"), Call("decline"), Call("pick")]
    stage.scenes["go"] = [calls, Call("refund", order=1), Call("refund", order=2)]
    async with visit(stage) as ann:
        turn = await answer(ann, await ann.say("go"), {"result": "a"}, "external")
        await answer(ann, turn, {"approved": False})
        await nap()
        await ann.post("threads/t/abort")
        (turn,) = await ann.turns()
    assert [part["name"] for part in parts(turn, "tool") if time_of(part) is not None] == ["decline"]
    assert [part.get("status") for part in waits(turn, "approval")][-1] == "stopped"
    assert (len(parts(turn, "tool")), len(waits(turn, "external"))) == (8, 1)
    assert time_of(waits(turn, "approval")[-1]) >= NAP <= totals(turn)["waited"]


async def test_a_call_that_a_new_message_refuses_distorts_neither_turn(visit):
    async with visit(Stage()) as ann:
        paused = await ann.say("nested refund")
        await nap()
        began = time.time()
        await ann.say("hi")
        first, second = await ann.ended_turns(2)
    assert elapsed(second) <= time.time() - began
    assert (time_of(call(first, "refund")), totals(first)["waited"] >= NAP) == (None, True)
    for turn in (first, second):
        own = [
            p["details"]
            for p in turn["parts"][1:]
            if p.get("details", {}).get("first_event", [0])[0] == turn["run_id"]
        ]
        assert all(each["at"] <= each["until"] <= totals(turn)["seconds"] for each in own)
    before, after = call(paused, "clerk")["details"], call(first, "clerk")["details"]
    assert (after["at"], after["until"]) == (before["at"], before["until"])
    assert before["worked"] < after["seconds"] == time_of(parts(first, "agent")[0])
    assert after["seconds"] <= totals(first)["seconds"] + totals(second)["seconds"]
    assert [(part["name"], part["text"]) for part in waits(second)] == [("earlier", "clerk")]


async def test_waits_are_in_no_protocol_and_without_the_page_in_no_route(visit):
    async def texts_of(ann):
        turn = await ann.say("nested refund")
        paths = [f"runs/{turn['run_id']}/events", "threads/t", f"runs/{turn['run_id']}"]
        streams = [
            await ann.ag_ui("nested refund", thread="a"),
            await ann.ai_sdk("nested refund", thread="b"),
        ]
        loaded = [await ann.get("threads/t", params={"format": each}) for each in ("ag-ui", "ai-sdk")]
        assert {each.status for each in (*streams, *loaded)} == {200}
        return [(await ann.get(path)).text for path in paths], [each.text for each in (*streams, *loaded)]

    for page in (True, False):
        hooks = [hook(review=nap, before_model=lambda *_: None)]  # the quick one's rows are removed again
        async with visit(Stage(hooks=hooks, approve=lambda _: True), page) as ann:
            own, protocols = await texts_of(ann)
        assert [("Mine.review" in text, '"totals"' in text) for text in own] == [(page, page)] * 3
        assert not any(
            word in text for word in ("Mine.", "wait", "-w1", "SNAPSHOT", "reset-step") for text in protocols
        )


async def test_a_view_of_an_earlier_version_has_only_the_times_of_its_model_calls(visit, tmp_path):
    with closing(sqlite3.connect(tmp_path / "True.db")) as connection:
        connection.executescript((FORMATS / "threads-1-runs-3.sql").read_text())
    async with visit(Stage()) as ann:
        added, *_ = await ann.turns()
    timed = [part for part in added["parts"] if "seconds" in part.get("details", ())]
    assert [time_of(part) for part in timed] == [
        step["details"]["ended"] - step["details"]["began"] for step in parts(added, "step")
    ]
    assert (totals(added)["seconds"], totals(added)["model_calls"]) == (None, 2)
    assert totals(added)["tokens_in"] == added["details"]["usage"]["prompt_tokens"]


async def test_only_a_turn_that_waits_has_events_for_that():
    async def names(**options):
        agent = make_agent(ScriptedModel(Call("add", a=1, b=2), Reply("3")), add, **options)
        return [(e.waits_for, e.name, e.status) for e in (await collect(agent("go"))).of(WaitEvent)]

    assert await names() == []
    hooked = await names(hooks=[hook(review=lambda *_: None)])
    assert hooked == [("hook", "Mine.review", "started"), ("hook", "Mine.review", "done")]


async def test_the_totals_have_an_agent_that_a_tool_awaits_and_no_quick_hook_keeps_a_row(visit):
    helper = make_agent(ScriptedModel(Reply("x", usage=USAGE), prices={"input": 2, "output": 8}))

    async def tidy():
        return (await helper.run("Tidy up.")).response

    async def quick(*_): ...

    (stage := Stage(tidy, hooks=[hook(review=quick)])).scenes["go"] = [Call("tidy"), "Done."]
    async with visit(stage) as ann:
        turn = await ann.say("go")
    assert (totals(turn)["tokens_in"], totals(turn)["cost"]) == (3600, turn["details"]["cost"])
    assert all(time_of(wait) >= 0.005 for wait in waits(turn))


async def test_work_beside_an_approver_is_work(visit, new_repl, erase):
    helper = make_agent(ScriptedModel(Call("erase", path="a"), "Gone."), erase, approve=slowly_yes)
    worker = make_agent(ScriptedModel(Reply("x", delay=NAP + 0.01)))

    async def both():
        await asyncio.gather(helper.run("a"), worker.run("b"))

    async def busy():
        model = ScriptedModel([Call("erase", path="b"), Call("doze")], "Gone.")
        doze = tool(name="doze")(lambda: time.sleep(NAP + 0.01))
        await make_agent(model, erase, doze, approve=slowly_yes).run("c")

    stage = Stage(both, busy, *new_repl(sandbox=False).toolset, approve=slowly_yes)
    spawn = "import time; runtime.selfref.fork.spawn('refund'); "
    cells = [f"{spawn}time.sleep({2 * NAP})", f"{spawn}runtime.selfref.fork.gather_all()"]
    stage.scenes |= {name: [Call(name), "Done."] for name in ("both", "busy")}
    stage.scenes |= {code: [Call("execute_code", code=code), "Done."] for code in cells}
    async with visit(stage) as ann:
        two, one, sleeping, gathering = [await ann.say(text) for text in ("both", "busy", *cells)]
    assert time_of(call(two, "both")) >= NAP
    assert time_of(call(one, "busy")) >= NAP
    assert time_of(call(sleeping, "execute_code")) >= 2 * NAP
    assert totals(gathering)["waited"] > 0


async def test_a_cell_behind_one_that_awaits_approval_has_none_of_that_time(visit, new_repl):
    stage = Stage(*new_repl(sandbox=False, tools=[Stage().refund]).toolset, approve=slowly_yes)
    stage.scenes["go"] = [[Call("execute_code", code=code) for code in ("tools.refund(7)", "1")], "Done."]
    async with visit(stage) as ann:
        turn = await ann.say("go")
    (queued,), second = waits(turn, "queue"), parts(turn, "tool")[1]
    assert (queued["started_by"], min(time_of(queued), totals(turn)["waited"]) >= NAP) == (second["id"], True)


async def test_a_run_s_own_retry_is_no_restart_and_a_refusal_is_no_approval(visit):
    stage, replies = Stage(), iter([RateLimitError("slow down"), Call("refund", order=7)])
    stage.model.max_retries, stage.scenes["go"] = 0, [lambda: next(replies), "Done."]
    async with visit(stage) as ann:
        turn = await answer(ann, await ann.say("go"), {"approved": False})
    rows = [(wait["name"], wait.get("status"), time_of(wait) > 0) for wait in waits(turn)]
    assert rows == [("retry", None, True), ("approval", "refused", True)]
