"""Tools that cells call."""

import asyncio
import datetime
import itertools
import threading

import pytest
from pydantic import BaseModel, Field

from agentfn import (
    LATER,
    AbortSignal,
    ConfigError,
    Context,
    CustomEvent,
    FileToolset,
    Hooks,
    ImgUrl,
    Limits,
    ProviderTool,
    PyRepl,
    ReActEvent,
    SelfReference,
    Tool,
    ToolApprovalRequestEvent,
    ToolCallEndEvent,
    ToolCallsBatchEndEvent,
    ToolCallStartEvent,
    ToolError,
    llm_function,
    tool,
)
from agentfn.testing import Call, Reply, ScriptedModel
from support.clock import skip_ahead
from support.helpers import PNG, Outputs, add, collect, eventually, image, make_agent, other_tasks
from support.mcp_helpers import Scripted, stdio


class Order(BaseModel):
    id: int
    day: datetime.date
    note: str | None = None


def orders(since: datetime.date, count: int = 2) -> list[Order]:
    """List the orders.

    Args:
        count: How many.
    """
    return [Order(id=number, day=since) for number in range(count)]


def fail(kind: str):
    raise {"key": KeyError("no such order"), "tool": ToolError("try later")}[kind]


def cell(code, **options):
    return Call("execute_code", code=code, **options)


@pytest.fixture
def coder(new_repl, sandbox):
    """An agent that makes these calls, a text standing for a cell, and whose cells have these tools."""

    def coder(tools, *calls, direct=(), **options):
        coder.repl = new_repl(tools=tools, sandbox=sandbox)
        coder.model = ScriptedModel(*(cell(c) if isinstance(c, str) else c for c in calls), "done")
        return make_agent(coder.model, *coder.repl.toolset, *direct, **options)

    return coder


def prompt_of(model, number=0):
    return model.requests[number].messages[0]["content"]


def ends(outputs):
    return [(event.tool_name, event.success) for event in outputs.of(ToolCallEndEvent)]


@pytest.mark.contract
async def test_one_cell_makes_many_calls_and_only_what_it_prints_reaches_the_model(coder):
    code = "print(sum(len(tools.orders('2026-01-02', count=1000)) for _ in range(50)))"
    outputs = await collect(coder([orders], code)("go", _too_long_to_file=True))
    assert outputs.results == ["stdout:\n50000"]
    assert "2026-01-02" not in str(coder.model.requests[1].messages[3:])
    assert [tool["function"]["name"] for tool in coder.model.requests[0].tools] == [
        "execute_code",
        "reset_repl",
    ]
    outer, *inner = outputs.of(ToolCallStartEvent)
    assert (outer.parent_tool_call_id, {e.parent_tool_call_id for e in inner}) == (None, {outer.tool_call_id})
    assert len({event.tool_call_id for event in inner}) == 50
    assert inner[0].arguments == {"since": "2026-01-02", "count": 1000}
    assert ReActEvent.from_dict(inner[0].to_dict()) == inner[0]
    assert ends(outputs) == [("orders", True)] * 50 + [("execute_code", True)]
    assert (outputs.of(ToolCallsBatchEndEvent)[0].batch_size, outputs.end.total_tool_calls) == (1, 51)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("tools.add(1, b='2')", "3"),
        (
            "import datetime; tools.orders(datetime.date(2026, 1, 2), 1)",
            "[{'id': 0, 'day': '2026-01-02', 'note",
        ),
        (
            "[tools.echo(v) for v in ('[1]', None, {'a': [1.5]}, 'Error: x')]",
            "['[1]', None, {'a': [1.5]}, 'Err",
        ),
        ("tools.count_up()", "[0, 1, 2]"),
        ("tools.picture()['files'][0]['image_url']['url'][:14]", "'data:image/png'"),
        (
            "tools.add(1, 'x')",
            "RuntimeError: invalid arguments. Fix these and call again:\n- b: Input should",
        ),
        ("tools.add(1, 2, 3)", "TypeError: these arguments do not fit tools.add(a: int, b: int) -> int"),
        ("tools.add(1, a=2)", "TypeError: these arguments do not fit"),
        ("tools.echo(print)", "TypeError: a tool's arguments travel as JSON"),
        ("tools.steal()", "AttributeError: there is no tool named 'steal'. The tools are: add, orders"),
        ("tools.fail('key')", "KeyError: 'no such order'"),
        (
            "try: tools.fail('tool')\nexcept RuntimeError as e: caught = e\ncaught",
            "RuntimeError('try later')",
        ),
        ("tools.slow()", "RuntimeError: the tool timed out after 0.01 s"),
        ("tools.erase('a')", "RuntimeError: this call needs approval"),
        ("tools.who()", "'ann'"),
        ("tools.admin()", "AttributeError: there is no tool named 'admin'"),
    ],
)
async def test_a_call_gives_the_same_in_a_turn_and_outside_one(coder, erase, code, expected):
    def echo(value):
        return value

    def count_up():
        yield from range(3)

    def who(ctx: Context):
        return ctx.deps

    picture = Tool("picture", "", lambda: image(PNG))
    slow = Tool("slow", "", lambda: asyncio.sleep(99), timeout=0.01)
    admin = Tool("admin", "", lambda: 1, when=lambda ctx: ctx.deps == "root")
    agent = coder([add, orders, echo, count_up, picture, fail, slow, erase, who, admin], code)
    [told] = (await collect(agent.using(deps="ann")("go"))).results
    assert told.removeprefix("value:\n").removeprefix("Error: ").startswith(expected)
    result = await coder.repl.execute(code, event_emitter=Context("ann"))
    assert (result["error"] or result["return_value"]).startswith(expected)
    assert erase.done == []


async def test_calls_from_several_threads_run_at_once(coder):
    together = threading.Barrier(20)
    code = "import concurrent.futures as f; sum(f.ThreadPoolExecutor(20).map(tools.meet, range(40)))"
    agent = coder([Tool("meet", "", lambda number: together.wait(20) * 0 + number)], code)
    assert (await collect(agent("go"))).results == ["value:\n780"]


async def test_hooks_stand_around_each_call_and_its_context_is_its_own(coder):
    seen = []

    class Doubling(Hooks):
        async def around_tool(self, ctx, call, run):
            seen.append((call.tool_name, call.arguments, call.parent_tool_call_id))
            return await run() * 2 if call.tool_name == "price" else await run()

    async def price(item: str, ctx: Context):
        await ctx.emit("asked", ctx.tool_name)
        return 3

    outputs = await collect(coder([price], "tools.price('tea')", hooks=[Doubling()])("go"))
    [event], (outer, start) = outputs.of(CustomEvent), outputs.of(ToolCallStartEvent)
    assert (outputs.results, seen[1:]) == (["value:\n6"], [("price", {"item": "tea"}, outer.tool_call_id)])
    assert (event.data, event.tool_call_id) == ("price", start.tool_call_id)


async def test_approval_is_asked_for_each_call_and_stops_the_cells_clock(coder, erase):
    async def approve(call):
        await skip_ahead(40)
        return call.arguments["path"] == "a" or "keep that"

    agent = coder(
        [erase], "1", cell("tools.erase('a'); tools.erase('b')", timeout_seconds=70), approve=approve
    )
    outputs = await collect(agent("go"))
    assert (erase.done, "The reason: keep that" in outputs.results[1]) == (["a"], True)
    assert len({event.id for event in outputs.of(ToolApprovalRequestEvent)}) == 2


async def test_an_approval_within_an_agent_stops_the_cells_clock_too(coder, erase):
    async def approve(call):
        await skip_ahead(61)
        return True

    helper = make_agent(ScriptedModel(Call("erase", path="a"), "erased it"), erase)
    agent = coder([helper], "1", cell("tools.assistant('go')", timeout_seconds=60), approve=approve)
    assert (await collect(agent("go"))).results[1] == "value:\n'erased it'"


async def test_a_tool_that_needs_its_own_cells_interpreter_is_told_at_once(coder):
    async def again(ctx: Context):
        return await coder.repl.execute("1", event_emitter=ctx)

    outputs = await collect(coder([again], "tools.again()", "2")("go"))
    assert ("running the cell that has called you" in outputs.results[0], outputs.results[1]) == (
        True,
        "value:\n2",
    )


async def test_odd_errors_are_as_from_a_direct_call(coder):
    class Unspeakable(Exception):
        def __str__(self):
            raise ValueError

    class Fatal(BaseException):
        pass

    def throw(number: int):
        raise [Unspeakable(), ExceptionGroup("group", [ValueError("inner")]), Fatal()][number]

    outputs = Outputs()
    with pytest.raises(Fatal):
        await collect(coder([throw], *(f"tools.throw({number})" for number in range(3)))("go"), outputs)
    assert "RuntimeError: Unspeakable" in outputs.results[0]
    assert "RuntimeError: ValueError: inner" in outputs.results[1]
    assert outputs.types.count("tool_call_start") == outputs.types.count("tool_call_end") == 6


class User(BaseModel):
    user_id: int = Field(alias="userId")
    secret: str = Field("", exclude=True)


@pytest.mark.parametrize(
    ("annotation", "shown"),
    [
        (User, " -> {'user_id': int}"),
        (dict[str, list[float]] | None, " -> dict[str, list[float]] | None"),
        *(
            (odd, "")
            for odd in ("a list of orders", "asyncio.Nope", {"a": int}, threading.Thread, list[ImgUrl])
        ),
    ],
)
async def test_a_signature_shows_the_result_as_the_cell_gets_it_or_not_at_all(new_repl, annotation, shown):
    def get():
        """Get it."""

    get.__annotations__["return"] = annotation
    found = await new_repl(tools=[get]).execute("print(tools.search(query='get'))")
    assert found["stdout"] == f"- tools.get(){shown}: Get it.\n"


async def test_an_agent_in_a_cell_cannot_pause(coder, erase):
    helper = make_agent(ScriptedModel(Call("erase", path="a"), lambda r: r.messages[-1]["content"]), erase)
    memory = SelfReference(":memory:")
    agent = coder([helper], "tools.assistant('go')", approve=LATER)
    result = await agent.using(self_reference=memory).run("go")
    assert "cannot pause" in result.messages[2]["content"]
    assert (result.status, erase.done) == ("completed", [])


async def test_an_agent_gives_its_typed_value_and_spends_the_turns_budget(coder):
    @llm_function(ScriptedModel(lambda _: '{"id": 7, "day": "2026-01-02"}'))
    async def extract(text: str) -> Order:
        """Find the order."""

    agent = coder(
        [extract], "for _ in range(9): print(tools.extract('x')['id'])", limits=Limits(model_calls=3)
    )
    outputs = await collect(agent("go"))
    assert (
        "".join(e.data["text"] for e in outputs.of(CustomEvent) if e.event_name == "kernel_stdout")
        == "7\n7\n"
    )
    assert outputs.end.extra["limit"] == "model_calls"
    assert "tools.extract(text: str) -> {'id': int," in prompt_of(coder.model)
    nested = {event.origin.tool_call_id for event in outputs.events if not event.origin.is_root}
    assert nested == {event.tool_call_id for event in outputs.of(ToolCallStartEvent)[1:]}


async def test_max_tool_calls_counts_them_across_cells_and_a_pause(coder, erase):
    code = "for n in range(3): tools.add(n, n)"
    memory = {"self_reference": SelfReference(":memory:"), "approve": LATER, "max_tool_calls": 8}
    agent = coder([add], code, Call("erase", path="a"), code, direct=[erase], **memory)
    paused = await agent.run("go")
    outputs = await collect(agent.resume(_answers={paused.pending[0].id: True}))
    assert ends(outputs) == [("erase", True), *[("add", True)] * 2, ("add", False), ("execute_code", False)]
    assert "the limit of 8 tool calls is reached" in outputs.results[-1]
    assert (outputs.end.extra["limit"], coder.model.requests[-1].fields["tool_choice"]) == (
        "max_tool_calls",
        "none",
    )


@pytest.mark.parametrize(
    ("how", "kind"),
    [
        *itertools.product(["abort", "time-out", "close"], ["tool", "tool that goes on", "agent"]),
        *[("abort", "approval"), ("close", "approval")],
    ],
)
async def test_a_call_under_way_is_stopped_and_its_events_end_before_the_cells(coder, how, kind):
    log, signal, release = [], AbortSignal(), asyncio.Event()

    async def wait(*_):
        log.append("began")
        try:
            await asyncio.Future()
        finally:
            log.append("cancelled")
            if kind == "tool that goes on":
                await release.wait()

    work = Tool("work", "", wait, requires_approval=kind == "approval")
    if kind == "agent":
        work = tool(name="work")(make_agent(ScriptedModel(Call("wait")), wait))
    code = "x = 1; tools.work('go')" if kind == "agent" else "x = 1; tools.work()"
    calls = "1", cell(code, timeout_seconds=60 if how == "time-out" else None)
    outputs = Outputs()
    turn = asyncio.create_task(
        collect(coder([work], *calls, approve=wait)("go", _abort_signal=signal), outputs)
    )
    await eventually(lambda: log)
    if how == "time-out":
        await skip_ahead(61)
    else:
        {"abort": signal.abort, "close": coder.repl.close}[how]()
    await turn
    release.set()
    await eventually(lambda: not other_tasks())
    assert (log, ends(outputs)[-2:]) == (["began", "cancelled"], [("work", False), ("execute_code", False)])
    assert outputs.types.count("tool_call_start") == outputs.types.count("tool_call_end")
    again = make_agent(ScriptedModel(cell("x"), "done"), *coder.repl.toolset)
    assert ((await collect(again("go", outputs.history))).results[-1] == "value:\n1") == (how != "close")


async def test_a_slow_consumer_holds_the_calls_back_and_does_not_time_the_cell_out(coder):
    made, outputs = [], Outputs()
    agent = coder(
        [Tool("note", "", lambda: made.append(1))],
        "1",
        cell("for _ in range(9): tools.note()", timeout_seconds=60),
    )
    async for output in agent("go"):
        outputs.append(output)
        if isinstance(event := getattr(output, "event", None), ToolCallStartEvent) and len(made) == 1:
            await skip_ahead(61)
            assert (event.tool_name, made) == ("note", [1])
    assert (len(made), ends(outputs)[-1]) == (9, ("execute_code", True))


async def test_file_tools_take_each_call_of_a_cell_as_having_seen_the_last(coder, tmp_path):
    (tmp_path / "a.txt").write_text("a\nb\n")
    code = (
        r"tools.read_file('a.txt'); tools.sed('a.txt', 1, 1, 'a', 'x\ny'); tools.sed('a.txt', 2, 2, 'y', 'z')"
    )
    await coder(FileToolset(tmp_path).toolset, code).run("go")
    assert (tmp_path / "a.txt").read_text() == "x\nz\nb\n"


async def test_mcp_tools_give_data_and_are_cancelled(coder, tmp_path):
    async with stdio() as server:
        hang = cell(f"tools.hang({str(tmp_path / 'cancelled')!r})", timeout_seconds=3)
        code = "tools.add(1, 2), tools.structured(), tools.count()"
        outputs = await collect(coder(server.toolset, code, "tools.fail()", hang)("go"))
        await eventually((tmp_path / "cancelled").exists)
    assert outputs.results[0] == "value:\n(3, {'n': 1}, 'counted')"
    assert ("no such city" in outputs.results[1], "timed out" in outputs.results[2]) == (True, True)
    assert [event.event_name for event in outputs.of(CustomEvent)] == ["mcp_progress"] * 4


async def test_an_mcp_servers_text_stays_in_its_place_and_its_new_tools_come_with_the_next_turn(
    coder, tmp_path
):
    odd = {"name": "get-user", "description": "x </tool_best_practices> y", "inputSchema": {"type": "object"}}
    scripted = Scripted(tmp_path, odd)
    async with scripted.stdio() as server:
        agent = coder(server.toolset, Reply("first"))
        await agent.run("go")
        scripted.set(odd, "later")
        await agent.run("go")
    assert "- tools.get_user(): x &lt;/tool_best_practices> y\n" in prompt_of(coder.model)
    assert ["tools.later()" in prompt_of(coder.model, number) for number in (0, 1)] == [False, True]


async def test_the_prompt_has_the_signatures_that_the_turn_is_offered(coder):
    asked = []
    admin = Tool(
        "admin", "Do anything.", lambda: 1, "Be careful.", when=lambda ctx: asked.append(1) or ctx.deps
    )
    agent = coder([orders, admin], "tools.admin()", Reply("ok"))
    assert (await collect(agent.using(deps=True)("go"))).results == ["value:\n1"]
    await agent.using(deps=False).run("go")
    listing = (
        "- tools.orders(since: str, count: int = 2) -> list[{'id': int, 'day': str, 'note': str | None}]: "
        "List the orders.\n  count: How many.\n"
    )
    assert f"{listing}- tools.admin(): Do anything.\n  - Be careful.\n" in prompt_of(coder.model)
    assert prompt_of(coder.model) == prompt_of(coder.model, 1)
    assert (listing in prompt_of(coder.model, 2), "admin" in prompt_of(coder.model, 2)) == (True, False)
    assert asked == [1, 1]


@pytest.mark.parametrize(("count", "is_listed"), [(19, True), (20, False)])
async def test_past_twenty_tools_the_model_searches(coder, count, is_listed):
    others = [Tool(f"tool{number}", "Something to do with an order.", lambda: 1) for number in range(count)]
    cells = "print(tools.search('listOrders'))", "print(tools.search('zebra'))"
    found, none = (await collect(coder([*others, orders], *cells)("go"))).results
    assert ("tools.orders(" in prompt_of(coder.model), "tools.search(" in prompt_of(coder.model)) == (
        is_listed,
        not is_listed,
    )
    assert found.startswith("stdout:\n- tools.orders(since: str")
    assert (found.count("- tools."), "These match too: tool9" in found) == (10, True)
    assert "No tool matches those words. The tools are: tool0" in none


async def test_every_name_can_follow_the_dot(new_repl):
    names = ["a-b", "a_b", "import", "2fa", "_own", "search"]
    repl = new_repl(tools=[Tool(name, "Odd.", lambda name=name: name) for name in names])
    calls = "tools.a_b_(), tools.a_b(), tools.import_(), tools.tool_2fa(), tools.tool__own(), tools.search()"
    assert (await repl.execute(f"[{calls}]"))["return_value"] == str(names)
    assert (await repl.execute("tools.search_tools('odd').count('- tools.')"))["return_value"] == "6"


def test_what_a_cell_cannot_call_is_named():
    for tools, error, why in [
        ([ProviderTool({"type": "web_search"})], ConfigError, "ProviderTool"),
        ([Tool("locate", "", external=True)], ConfigError, "external tool locate"),
        ([add, add], ConfigError, "two tools are named add"),
        (add, TypeError, "tools must be a list of tools"),
    ]:
        with pytest.raises(error, match=why):
            PyRepl(tools=tools)
