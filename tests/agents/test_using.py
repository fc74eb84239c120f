"""`using`, `Context`, `when`, and a chat agent's `map`."""

import asyncio
import inspect
import pickle
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Optional

import pydantic
import pytest

from agentfn import (
    Aborted,
    AbortSignal,
    Context,
    CustomEvent,
    Limits,
    PyRepl,
    ReactStartEvent,
    SelfReference,
    Tool,
    llm_chat,
    llm_function,
    tool,
)
from agentfn.testing import Call, Reply, ScriptedModel, block_real_models, use_model
from support.helpers import add, collect, make_agent
from support.scenes import system_of, tools_of


@dataclass
class Shop:
    name: str
    admin: bool = False


def support_on(model, decorator=llm_chat, **options):
    @decorator(model, **options)
    async def support(message: str):
        """Help {tenant} in {language}."""

    return support


async def test_a_copy_has_the_new_options_and_the_original_keeps_its_own():
    first, second = ScriptedModel("one"), ScriptedModel(Call("add", a=1, b=2), "two")
    agent = make_agent(first, stream=False, temperature=0, top_p=1)
    copy = agent.using(model=second, toolkit=[add], stream=True, fields={"top_p": 0.5}, instructions="Add.")
    assert [(await each.run("go")).response for each in (copy, agent)] == ["two", "one"]
    theirs, own = second.requests[0], first.requests[0]
    assert (theirs.fields, theirs.stream, tools_of(theirs)) == (
        {"temperature": 0, "top_p": 0.5},
        True,
        ["add"],
    )
    assert system_of(theirs).startswith("Add.")
    assert (own.fields, own.stream, own.tools) == ({"temperature": 0, "top_p": 1}, False, None)
    assert (copy.__name__, inspect.signature(copy)) == (agent.__name__, inspect.signature(agent))


async def test_an_empty_list_is_the_option_and_is_not_sent():
    model = ScriptedModel("ok")
    await make_agent(model, hooks=[], handoffs=[]).run("go")
    assert model.requests[0].fields == {}


@pytest.mark.parametrize("decorator", [llm_chat, llm_function])
async def test_the_call_s_template_values_are_laid_over_those_of_using(decorator):
    model = ScriptedModel("ok")
    agent = support_on(model, decorator).using(template_params={"tenant": "Acme", "language": "Dutch"})
    await getattr(agent, "run", agent)("go", _template_params={"language": "Thai"})
    assert "Help Acme in Thai." in system_of(model.requests[0])


@pytest.mark.parametrize("decorator", [llm_chat, llm_function])
@pytest.mark.parametrize("is_async", [False, True])
async def test_instructions_are_asked_once_a_turn_and_never_expanded(decorator, is_async):
    asked = []

    def instructions(ctx):
        asked.append(ctx.agent_name)
        return f"Work for {ctx.deps.name}."

    async def later(ctx):
        return instructions(ctx)

    model = ScriptedModel(Call("add", a=1, b=2), "ok")
    agent = support_on(model, decorator, toolkit=[add]).using(
        deps=Shop("{tenant}"),
        instructions=later if is_async else instructions,
        template_params={"tenant": "x"},
    )
    await getattr(agent, "run", agent)("go")
    assert asked == ["support"]
    assert ["Work for {tenant}." in system_of(request) for request in model.requests] == [True, True]


@pytest.mark.parametrize("decorator", [llm_chat, llm_function])
async def test_template_values_are_read_at_the_call(decorator):
    model, language = ScriptedModel("ok"), ["Dutch"]
    agent, values = support_on(model, decorator), {"tenant": "Acme", "language": language}
    stream = getattr(agent, "stream", agent)("go", _template_params=values)
    values["tenant"] = language[0] = "changed"
    await collect(stream)
    assert "Help Acme in ['Dutch']." in system_of(model.requests[0])


def test_a_copy_s_store_does_not_become_its_repl_s():
    repl, own = PyRepl(), SelfReference(":memory:")
    make_agent("local", *repl.toolset, self_reference=own).using(self_reference=SelfReference(":memory:"))
    assert repl.get_runtime_backend("selfref") is own


async def test_instructions_that_give_no_text_end_the_turn():
    with pytest.raises(TypeError, match="instructions of assistant must give text, not NoneType"):
        await make_agent(ScriptedModel()).using(instructions=lambda ctx: None).run("go")


async def test_no_copy_and_no_bound_method_builds_a_schema_again():
    built = []

    class Counted(pydantic.BaseModel):
        n: int

        @classmethod
        def __get_pydantic_json_schema__(cls, schema, handler):
            built.append(cls)
            return handler(schema)

    def plain(value: Counted): ...

    model = ScriptedModel(lambda _: '{"n": 1}')

    class Desk:
        def look(self, value: Counted): ...

        @llm_function(model)
        async def count(self, text: str) -> Counted: ...

    @llm_chat(model)
    async def inner(value: Counted): ...

    agent = make_agent(model)

    async def request():
        toolkit = [plain, Desk().look, inner.using(deps=1)]
        await agent.using(toolkit=toolkit, output_type=Counted).run("go")
        await Desk().count.using(deps=1)("go")

    await request()
    at_first = len(built)
    await request()
    assert len(built) == at_first > 0


async def test_a_function_s_copy_is_a_coroutine_function_unless_it_gives_events():
    function = support_on(ScriptedModel("ok"), llm_function).using(instructions="Help.")
    streaming = function.using(enable_event=True)
    assert [inspect.iscoroutinefunction(each) for each in (function, streaming)] == [True, False]
    assert (await collect(streaming("go"))).text == "ok"
    with pytest.raises(TypeError, match="has no memory"):
        function.using(self_reference_key="ann")


@pytest.mark.parametrize(
    "annotation",
    [
        Context,
        Context[Shop],
        Optional[Context[Shop]],  # noqa: UP045
        Annotated[Context, "the turn"],
        "Context[Shop] | None",
        "Context[dict[str, list[OnlyATypeCheckerKnows[int]]]]",
    ],
)
async def test_a_context_parameter_is_hidden_and_the_model_cannot_set_it(annotation):
    def whose(ctx, item: str):
        return f"{item} of {ctx.deps.name}"

    whose.__annotations__["ctx"] = annotation
    model = ScriptedModel(Call("whose", item="tea", ctx="mine"), "ok")
    outputs = await collect(make_agent(model, whose).using(deps=Shop("Acme"))("go"))
    assert list(model.requests[0].tools[0]["function"]["parameters"]["properties"]) == ["item"]
    assert outputs.results == ["tea of Acme"]


async def test_what_a_context_has():
    seen = []

    async def look(ctx: Context):
        ctx.messages[0]["content"] = "changed"
        ctx.usage.total_tokens = 0
        seen.extend([ctx.agent_name, ctx.memory_key, ctx.tool_call_id, ctx.messages[0], ctx.usage, repr(ctx)])
        await ctx.emit("progress", 1)
        return await ctx.forward(make_agent(ScriptedModel("inner"))("go"))

    model = ScriptedModel(Call("look"), "ok")
    agent = make_agent(model, look, self_reference=SelfReference(":memory:"))
    outputs = await collect(agent.using(deps="hush", self_reference_key="ann")("go"))
    *plain, usage, shown = seen
    assert plain == ["assistant", "ann", "call_1", {"role": "user", "content": "go"}]
    assert 0 < usage.total_tokens < outputs[-1].usage.total_tokens
    assert [(e.event_name, e.tool_call_id) for e in outputs.of(CustomEvent)] == [("progress", "call_1")]
    assert outputs.results == ["inner"]
    assert "hush" not in shown + repr(model.requests) + str(pickle.dumps(outputs))


async def test_a_tool_can_be_called_with_a_context_of_one_s_own():
    async def whose(ctx: Context[Shop]):
        await ctx.emit("ignored")
        return ctx.deps.name, ctx.messages, ctx.usage

    assert await whose(Context(Shop("Acme"))) == ("Acme", [], None)
    bound = partial(whose, ctx=Context(Shop("Fixed")))
    outputs = await collect(
        make_agent(ScriptedModel(Call("whose"), "ok"), bound).using(deps=Shop("Acme"))("go")
    )
    assert "Fixed" in outputs.results[0]


async def test_a_pack_s_primitive_has_the_context():
    repl = PyRepl()
    pack = repl.pack("shop", backend="till")

    @pack.primitive("whose")
    def whose(ctx):
        return [ctx.backend, ctx.deps.name, ctx.agent_name, len(ctx.messages)]

    repl.install_pack(pack)
    model = ScriptedModel(Call("execute_code", code="runtime.shop.whose()"), "ok")
    outputs = await collect(make_agent(model, *repl.toolset).using(deps=Shop("Acme"))("go"))
    outside = await repl.execute("runtime.shop.whose()", event_emitter=Context(Shop("Mine")))
    repl.close()
    assert "['till', 'Acme', 'assistant', 3]" in outputs.results[0]
    assert outside["return_value"] == "['till', 'Mine', '', 0]"


@pytest.mark.parametrize("admin", [False, True])
async def test_a_tool_that_is_not_offered_is_not_described_and_cannot_run(admin):
    asked, ran = [], []

    @tool(when=lambda ctx: asked.append(1) or ctx.deps.admin, best_practices="Refund sparingly.")
    def refund():
        ran.append(1)

    model = ScriptedModel(Call("refund"), "ok")
    outputs = await collect(make_agent(model, add, refund).using(deps=Shop("Acme", admin))("go"))
    offered = ["add", "refund"][: 1 + admin]
    assert [tools_of(request) for request in model.requests] == [offered, offered]
    assert len(outputs.of(ReactStartEvent)[0].available_tools) == len(offered)
    assert ("sparingly" in system_of(model.requests[0]), len(ran), asked) == (admin, admin, [1])
    assert ("no tool named 'refund'. The tools are: add." in outputs.results[0]) != admin


async def test_a_resumed_turn_asks_the_condition_again():
    ran = []
    refund = Tool("refund", "", lambda: ran.append(1), idempotent=True, when=lambda ctx: ctx.deps.admin)
    call = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    history = [
        {"role": "user", "content": "go"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    outputs = await collect(make_agent(ScriptedModel("ok"), refund).using(deps=Shop("Acme")).resume(history))
    assert (ran, "no tool named" in outputs.results[0]) == ([], True)


async def test_a_condition_that_raises_ends_the_turn_before_any_request():
    model = ScriptedModel()
    with pytest.raises(AttributeError, match="admin"):
        await make_agent(model, Tool("refund", "", lambda: 1, when=lambda ctx: ctx.deps.admin)).run("go")
    assert model.requests == []


async def test_a_subclass_takes_a_condition():
    class Clock(Tool):
        async def run(self):
            return "noon"

    model = ScriptedModel(Call("clock"), "ok")
    tools = Clock("clock", "Tell the time."), Clock("withheld", "", when=lambda ctx: False)
    result = await make_agent(model, *tools).run("go")
    assert result.messages[2]["content"] == "noon"
    assert [offered["function"]["name"] for offered in model.requests[0].tools] == ["clock"]


async def test_a_chat_agent_maps_its_inputs_to_results_in_order():
    def echo(request):
        text = request.messages[-1]["content"]
        return ValueError("no") if text == "bad" else Reply(text.upper(), delay=0.02 * (text == "a"))

    agent = make_agent(ScriptedModel(echo))
    inputs = ["a", "bad", ("b", [{"role": "user", "content": "hi"}]), {"message": "c"}]
    first, failure, *rest = [each async for each in agent.map(inputs, return_exceptions=True)]
    assert [(each.response, len(each.messages)) for each in (first, *rest)] == [("A", 2), ("B", 3), ("C", 2)]
    assert isinstance(failure, ValueError)
    spent = [each.status async for each in agent.using(limits=Limits(model_calls=0)).map(["a", "b"])]
    assert spent == ["limit", "limit"]


async def test_an_abort_ends_a_chat_agent_s_map_even_of_endless_inputs():
    signal = AbortSignal()
    agent = make_agent(ScriptedModel(lambda _: "ok")).using(abort_signal=signal)
    with pytest.raises(Aborted, match="enough"):
        async for _ in agent.map(iter(lambda: "go", None), return_exceptions=True):
            signal.abort("enough")


async def test_a_key_for_one_call_leaves_the_prompt_of_other_calls_as_it_was(monkeypatch):
    monkeypatch.setenv("AGENTFN_MEMORY", ":memory:")
    model, repl = ScriptedModel(lambda _: "ok"), PyRepl()
    agent = make_agent(model, *repl.toolset)
    for keywords in ({}, {"_self_reference_key": "just once"}, {}):
        await agent.run("go", **keywords)
    before, during, after = map(system_of, model.requests)
    assert (after, "selfref" in before, "selfref" in during) == (before, False, True)


async def test_overlapping_switches_each_hold_in_their_task_and_leave_nothing_behind(server):
    agent = make_agent(server.model(max_retries=1))
    entered, first_left = asyncio.Event(), asyncio.Event()

    async def first():
        with use_model(ScriptedModel("first")), block_real_models():
            await entered.wait()
            answer = await agent.run("go")
        first_left.set()
        return answer.response

    async def second():
        with use_model(ScriptedModel("second")), block_real_models():
            entered.set()
            await first_left.wait()
            return (await agent.run("go")).response

    assert await asyncio.gather(first(), second()) == ["first", "second"]
    server.replies.append("own")
    assert (await agent.run("go")).response == "own"


async def test_a_stand_in_s_context_window_bounds_a_cell_s_summary():
    code = "runtime.selfref.context.compact('word ' * 5000, '', [], [], '', [], [])"
    repl = PyRepl()
    agent = make_agent(ScriptedModel(), *repl.toolset, self_reference=SelfReference(":memory:"))
    with use_model(ScriptedModel(Call("execute_code", code=code), "ok", context_window=9000)):
        outputs = await collect(agent("go"))
    repl.close()
    assert "at most about 3000 tokens" in "".join(outputs.results)
