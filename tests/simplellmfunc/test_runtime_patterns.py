"""What programs for SimpleLLMFunc do with the REPL's runtime, memory and logging."""

import asyncio
import logging

import pytest

from agentfn import BackgroundAgent, PausedError, SelfReference, Tool
from agentfn.testing import Call, ScriptedModel
from SimpleLLMFunc import app_log, async_llm_function, llm_chat, push_error
from SimpleLLMFunc.logger import log_context
from SimpleLLMFunc.runtime.primitives import PrimitiveCallContext, PrimitivePack
from SimpleLLMFunc.runtime.selfref import SELF_REFERENCE_TOOLKIT_OVERRIDE_TEMPLATE_PARAM as TOOLKIT
from support.helpers import add, collect, make_agent

SEED = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello."},
]
INSPECT = "runtime.selfref.context.inspect()"
COMPACT = (
    "runtime.selfref.context.compact('Ship it', 'Be kind', [], ['A'], 'Half', [], [], remember=['Test.'])"
)


@pytest.fixture
def repl(new_repl):
    return new_repl()


@pytest.fixture
def memory(repl, store, monkeypatch):
    monkeypatch.setenv("AGENTFN_MEMORY", store)
    return repl.get_runtime_backend("selfref")


async def value(repl, code):
    result = await repl.execute(code)
    assert result["success"], result["error"]
    return eval(result["return_value"])


def shout(text: str) -> str:
    """Shout."""
    return text.upper()


def offered(request):
    return [each["function"]["name"] for each in request.tools]


@pytest.mark.parametrize("way", ["call", "using"])
async def test_a_template_value_can_be_the_calls_toolkit(way):
    model = ScriptedModel(Call("shout", text="hi"), "Done.", "Again.")

    @llm_chat(model, toolkit=[add])
    async def agent(message):
        """You are {name}."""

    params = {"name": "Ada", "__self_reference_toolkit_override": [shout]}
    turn = (
        agent("go", _template_params=params) if way == "call" else agent.using(template_params=params)("go")
    )
    assert (await collect(turn)).results == ["HI"]
    await agent.run("go", _template_params={"name": "Bo", TOOLKIT: None})
    assert [offered(request) for request in model.requests] == [["shout"], ["shout"], ["add"]]
    assert (model.requests[0].messages[0]["content"].startswith("You are Ada."), TOOLKIT in params) == (
        True,
        True,
    )


async def test_a_fork_has_the_calls_toolkit(repl):
    code = "f = runtime.selfref.fork; f.spawn('help'); f.gather_all()"
    model = ScriptedModel(Call("execute_code", code=code), "Helped.", "Done.")
    agent = make_agent(model, self_reference=SelfReference(":memory:"))
    await agent.run("go", _template_params={TOOLKIT: [*repl.toolset, shout]})
    assert (model.requests[1].messages[-1]["content"], offered(model.requests[1])[-1]) == ("help", "shout")


async def test_a_toolkit_that_cannot_be_used_is_refused(tmp_path):
    agent = make_agent(ScriptedModel())
    with pytest.raises(TypeError, match="toolkit_override must be a list of tools"):
        agent("go", _template_params={TOOLKIT: "shout"})
    async with BackgroundAgent(agent, tmp_path / "runs.db") as runner:
        with pytest.raises(TypeError, match="cannot store a toolkit"):
            await runner.start("go", _template_params={TOOLKIT: [shout]})


async def test_a_pack_finds_backends_and_cells_find_primitives(repl):
    pack = PrimitivePack("shop", backend={"tea": 3})

    @pack.primitive("price")
    def price(ctx: PrimitiveCallContext, item: str, shop: str = "shop"):
        return isinstance(ctx, PrimitiveCallContext) and ctx.get_backend(shop)[item]

    repl.install_pack(pack)
    assert await value(repl, "runtime.shop.price('tea')") == 3
    assert "no pack is named 'bank'" in (await repl.execute("runtime.shop.price('tea', 'bank')"))["error"]
    forks = ["selfref.fork.gather_all", "selfref.fork.spawn"]
    assert await value(repl, "runtime.list_primitives(contains='fork.')") == forks
    for arguments, names in [
        ("contains='fork.'", forks),
        ("names=['shop.price', 'runtime.selfref.guide']", ["shop.price", "selfref.guide"]),
        ("names='shop.price'", ["shop.price"]),
        ("names=['shop.price', 'selfref.guide'], contains='shop'", ["shop.price"]),
        ("names=[]", []),
    ]:
        assert [s["name"] for s in await value(repl, f"runtime.list_primitive_specs({arguments})")] == names
    assert (
        "named 'shop.cost'"
        in (await repl.execute("runtime.list_primitive_specs(names=['shop.cost'])"))["error"]
    )


async def test_cells_outside_a_turn_work_on_the_bound_key(repl, memory, store):
    memory.bind_history("main", SEED)
    lesson = await value(repl, "runtime.selfref.context.remember('Likes tea.')")
    seen = await value(repl, INSPECT)
    assert (seen["active_key"], seen["messages"], seen["experiences"]) == ("main", SEED, [lesson])
    assert await value(repl, f"runtime.selfref.context.forget({lesson['id']!r})") is True
    assert memory.commit_pending_compaction("main") is None

    queued = await value(repl, COMPACT)
    assert queued["assistant_message"] == queued["summary"] and "Ship it" in queued["summary"]
    assert (await value(repl, INSPECT))["has_pending_compaction"] and memory.snapshot_history("main") == SEED
    system, summary = committed = SelfReference(store).commit_pending_compaction("main")
    assert system == SEED[0] and summary["content"].endswith(queued["summary"])
    assert memory.list_transcripts("main") == [SEED, committed]
    seen = await value(repl, INSPECT)
    assert (seen["has_pending_compaction"], seen["summary"]) == (False, queued["summary"])
    assert [each["text"] for each in seen["experiences"]] == ["Test."]
    assert memory.commit_pending_compaction("main") is None
    assert "in a turn" in (await repl.execute("runtime.selfref.fork.spawn('go')"))["error"]


async def test_messages_that_come_after_a_summary_outlive_it(repl, memory):
    later = [{"role": "user", "content": "And now?"}, {"role": "assistant", "content": "Lunch."}]
    memory.bind_history("main", SEED)
    await value(repl, COMPACT)
    memory.bind_history("main", SEED + later)
    committed = memory.commit_pending_compaction("main")
    assert (committed[-2:], SEED[1] in committed) == (later, False)


async def test_no_key_is_guessed(repl, memory):
    memory.replace_history("stored", SEED)
    assert "has bound 0" in (await repl.execute(INSPECT))["error"]
    for key in ("ann", "bob", "ann"):
        memory.bind_history(key, SEED)
    assert "has bound 2" in (await repl.execute(INSPECT))["error"]
    memory.delete("ann")
    assert (await value(repl, INSPECT))["active_key"] == "bob"


@pytest.mark.parametrize("key", [None, "own"])
async def test_a_cell_in_a_turn_never_reaches_the_bound_key(repl, memory, key):
    memory.bind_history("private", SEED)
    code = f"{INSPECT}['active_key']"

    async def without_context():
        return await repl.execute(code)

    def from_a_thread():
        return asyncio.run(repl.execute(code))

    model = ScriptedModel(
        [Call("execute_code", code=code), Call("without_context"), Call("from_a_thread")], "End"
    )
    agent = make_agent(model, *repl.toolset, without_context, from_a_thread, self_reference_key=key)
    results = (await collect(agent("go"))).results
    assert [("'own'" if key else "only in a turn with memory") in each for each in results] == [True] * 3
    assert await value(repl, code) == "private"


async def test_a_paused_key_is_not_compacted(repl, memory):
    memory.bind_history("main", SEED)
    locate = Tool("locate", "", external=True)
    await make_agent(ScriptedModel(Call("locate")), locate, self_reference_key="main").run("go")
    assert "is paused" in (await repl.execute(COMPACT))["error"]
    with pytest.raises(PausedError):
        memory.commit_pending_compaction("main")


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("print(1)\n!ls -l 'a b'", """subprocess.run("ls -l 'a b'", shell=True)"""),
        ("if True:\r\n    files = !ls\r\n", "subprocess.run('ls', shell=True)"),
        ("!A=1 make", "subprocess.run('A=1 make', shell=True)"),
        ("%time x = sum(range(9))", "time.perf_counter()"),
        ("%%time\n1", "time.perf_counter()"),
        ("%matplotlib inline", "leave the line out"),
        ("%load_ext autoreload", "%load_ext is IPython's syntax"),
    ],
)
async def test_ipythons_syntax_gets_an_error_that_says_what_to_write(repl, code, advice):
    result = await repl.execute(code)
    assert (result["stdout"], result["error_details"]["error_type"]) == ("", "SyntaxError")
    assert advice in result["error"]


async def test_python_that_looks_like_ipython_is_left_alone(repl):
    assert await value(repl, "text = '''\n!ls\n%time\n'''\n(7\n%len(text)\n!= 0)") is True
    assert "IPython" not in (await repl.execute("text = '''\n!ls\n'''\n1 +"))["error"]


async def test_the_older_name_of_llm_function():
    @async_llm_function(llm_interface=ScriptedModel("Bonjour"))
    async def translate(text: str) -> str:
        """Into French."""

    assert await translate("Hello") == "Bonjour"


def test_log_context_adds_its_fields_to_the_records_inside_it(caplog):
    caplog.set_level(logging.INFO, "agentfn.app")
    with log_context(trace_id="t", name="outer"):
        with pytest.raises(KeyError), log_context(name="inner"):
            app_log("one")
            raise KeyError
        push_error("two")
    app_log("three")
    assert [(record.log_context, record.pathname) for record in caplog.records] == [
        ({"trace_id": "t", "name": "inner"}, __file__),
        ({"trace_id": "t", "name": "outer"}, __file__),
        ({}, __file__),
    ]
