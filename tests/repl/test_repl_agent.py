"""PyRepl as a model's tool: results, scopes, aborts and packs."""

import asyncio
import base64

import pytest

from agentfn import AbortSignal, ConfigError, CustomEvent, SelfReference
from agentfn.testing import Call, ScriptedModel
from support.cell_processes import NAMING, alive
from support.clock import skip_ahead
from support.helpers import Outputs, collect, eventually, make_agent, other_tasks

GONE = "variables and imports of earlier cells are gone"


@pytest.fixture
def repl(new_repl, tmp_path, sandbox):
    return new_repl(working_directory=tmp_path, max_interpreters=2, sandbox=sandbox)


def cell(code, **options):
    return Call("execute_code", code=code, **options)


def coder(repl, *calls, **options):
    return make_agent(ScriptedModel(*calls, "done"), *repl.toolset, **options)


async def results(repl, *calls, key=None, history=None):
    memory = {"self_reference": repl.get_runtime_backend("selfref"), "self_reference_key": key} if key else {}
    return (await collect(coder(repl, *calls, **memory)("go", history))).results[-len(calls) :]


async def test_what_the_model_is_told(repl):
    calls = (
        cell("x = 6"),
        cell("print('hi'); x * 7"),
        cell("print('so far')\n1 / 0"),
        Call("reset_repl"),
        cell("x"),
    )
    quiet, answer, failure, _, after_reset = await results(repl, *calls)
    assert (quiet, answer) == ("The cell ran, and printed nothing.", "stdout:\nhi\n\nvalue:\n42")
    assert failure.startswith("Error: ZeroDivisionError: division by zero\n\nstdout:\nso far\n\nTraceback")
    assert "NameError" in after_reset


async def test_long_output_keeps_both_ends_and_the_traceback(repl):
    code = "print('first', 'x' * 10**7, 'last')"
    passed, failed = await results(repl, cell(code), cell(f"{code}\n1 / 0"))
    assert len(passed) < 20_100
    assert all(word in text for word in ("first", "left out", "last") for text in (passed, failed))
    assert failed.endswith("ZeroDivisionError: division by zero")


@pytest.mark.contract
async def test_figures_reach_the_model_once(repl):
    code = """
import matplotlib.pyplot as plt
plt.plot([1, 2]); plt.show(); plt.close()
plt.figure(figsize=(100, 1)); plt.plot([2, 1])
"""
    outputs = await collect(coder(repl, cell(code), cell("1"))("go"))
    [images] = [message["content"] for message in outputs.history if isinstance(message["content"], list)]
    pngs = [base64.b64decode(part["image_url"]["url"].split(",")[1]) for part in images[1:]]
    assert [(png[1:4], int.from_bytes(png[16:20])) for png in pngs] == [(b"PNG", 640), (b"PNG", 2000)]
    assert len((await repl.execute("import matplotlib.pyplot as plt; plt.Figure()"))["images"]) == 1
    many = await repl.execute("for _ in range(9): plt.figure(figsize=(1, 1))")
    assert (len(many["images"]), many["stderr"]) == (8, "[Only the first 8 figures are shown.]\n")


@pytest.mark.contract
async def test_an_abort_interrupts_the_cell_and_keeps_the_variables(repl):
    signal, outputs = AbortSignal(), Outputs()
    agent = coder(repl, cell("x = 1\nprint('go')\nwhile True: pass"))
    async for output in agent("go", _abort_signal=signal):
        outputs.append(output)
        if outputs.of(CustomEvent):
            signal.abort()
    assert outputs.end.extra["aborted"]
    assert other_tasks() == set()
    assert (await results(repl, cell("x"), history=outputs.history))[-1] == "value:\n1"


async def test_a_slow_consumer_does_not_time_a_cell_out(repl, tmp_path):
    pack = repl.pack("ui")

    @pack.primitive("flood")
    async def flood(ctx):
        for number in range(600):
            await ctx.emit("tick", number)

    repl.install_pack(pack)
    outputs = Outputs()
    async for output in coder(repl, cell("runtime.ui.flood(); 1", timeout_seconds=60))("go"):
        outputs.append(output)
        if getattr(getattr(output, "event", None), "data", None) == 0:
            await skip_ahead(61)
    assert outputs.results == ["value:\n1"]
    assert [event.data for event in outputs.of(CustomEvent)] == list(range(600))


@pytest.fixture
async def with_memory(repl):
    await coder(repl, self_reference=SelfReference(":memory:")).run("go")


@pytest.mark.contract
async def test_each_memory_key_has_its_own_variables(repl, with_memory):
    for key in ("ann", "bob", None):
        await results(repl, cell(f"me = {key!r}"), key=key)
    await results(repl, Call("reset_repl"), key="bob")
    assert (await results(repl, cell("me"), key="ann"))[0].endswith("value:\n'ann'")
    assert (await results(repl, cell("'me' in dir()"), key="bob"))[0].endswith("value:\nFalse")
    assert (await repl.execute("'me' in dir()"))["return_value"] == "False"


async def test_the_longest_idle_interpreter_is_closed_and_its_model_told(new_repl, sandbox):
    repl = new_repl(max_interpreters=2, sandbox=sandbox, state_mb=0)
    await coder(repl, self_reference=SelfReference(":memory:")).run("go")
    for key in ("ann", "bob", "ann", "cy"):
        await results(repl, cell("x = 1"), key=key)
    assert await results(repl, cell("x"), key="ann") == ["value:\n1"]
    first, second = await results(repl, cell("x"), cell("2"), key="bob")
    assert "NameError" in first
    assert (GONE in first, GONE in second) == (True, False)


@pytest.mark.parametrize("how", ["finished", "aborted"])
async def test_busy_interpreters_pass_the_limit_until_their_cells_end(repl, with_memory, tmp_path, how):
    code = f"""{NAMING}
import time
open(name_of(os.getppid()), 'w').close()
while not os.path.exists('go'): time.sleep(0.01)
1"""
    turns = asyncio.gather(*(results(repl, cell(code), key=key) for key in "abcd"), return_exceptions=True)
    await eventually(lambda: len(list(tmp_path.iterdir())) == 4)
    keepers = [file.name for file in tmp_path.iterdir()]
    if how == "finished":
        (tmp_path / "go").touch()
        assert await turns == [["value:\n1"]] * 4
    else:
        turns.cancel()
        with pytest.raises(asyncio.CancelledError):
            await turns
    await eventually(lambda: sum(map(alive, keepers)) == 2)


async def test_forks_get_interpreters_while_their_parent_waits_and_lose_them_at_their_end(repl):
    parent = """
x = 1
forks = [runtime.selfref.fork.spawn("help") for _ in range(3)]
print(*(fork["response"] for fork in runtime.selfref.fork.gather_all(forks).values()))
"""

    def reply(request):
        last = request.messages[-1]
        if last["role"] == "tool":
            return last["content"].split()[-1]
        return cell(parent if last["content"] == "go" else f"{NAMING}x and name_of(os.getppid())")

    agent = make_agent(ScriptedModel(reply), *repl.toolset, self_reference=SelfReference(":memory:"))
    [printed] = (await collect(agent("go"))).results
    pids = set(printed.split()[1:])
    assert len(pids) == 3
    await eventually(lambda: not any(map(alive, pids)))


async def test_a_history_from_before_a_restart_is_warned(repl):
    history = (await coder(repl, cell("x = 1")).run("go")).messages
    repl.close()
    assert GONE in (await results(repl, cell("1"), history=history))[-1]


@pytest.fixture
def shop(repl):
    pack = repl.pack("shop", backend={"tea": 3}, guidance="Prices are in euros.")

    @pack.primitive("stock.price")
    def price(ctx, item: str, count: int = 1):
        """What it costs.

        Args:
            item: Its name.
        """
        return {"total": ctx.backend[item] * count}

    @pack.primitive("echo", description="Gives it back.")
    async def echo(ctx, value):
        return value

    repl.install_pack(pack)
    return pack


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("runtime.shop.stock.price('tea', count=2)", "{'total': 6}"),
        ("import pathlib; runtime.shop.echo([(1,), {2}, pathlib.Path('a')])", "[[1], [2], 'a']"),
        ("runtime.list_backends()", "['selfref', 'shop']"),
        ("runtime.list_primitives()[-2:]", "['shop.echo', 'shop.stock.price']"),
        ("runtime.list_primitive_specs()[-2]['description']", "'Gives it back.'"),
        ("runtime.list_primitive_specs('text')[-14:]", "'What it costs.'"),
        (
            "runtime.get_primitive_spec('shop.stock.price')['parameters'][0]",
            "{'name': 'item', 'required': True, 'description': 'Its name.'}",
        ),
        (
            "import concurrent.futures as f; list(f.ThreadPoolExecutor(5).map(runtime.shop.echo, range(50)))",
            str(list(range(50))),
        ),
        ("runtime.shop.stock.price('ale')", "KeyError: 'ale'"),
        ("runtime.shop.echo()", "TypeError: missing a required argument: 'value'"),
        ("runtime.shop.echo(print)", "TypeError: a primitive's arguments travel as JSON"),
        ("runtime.shop.echo('x' * 2**25)", "ValueError: at most 16 MiB"),
        ("runtime.shop.echo(eval('[' * 150 + ']' * 150))", "ValueError: JSON is nested deeper"),
        ("runtime.shop.steal()", "AttributeError: runtime has no primitive named 'shop.steal'. It has:"),
    ],
)
async def test_primitives(repl, shop, code, expected):
    result = await repl.execute(code)
    assert (result["error"] or result["return_value"]).startswith(expected)


async def test_a_primitives_context_does_not_show_its_backend(repl, shop):
    shop.primitive("show")(lambda ctx: repr(ctx))
    assert (await repl.execute("runtime.shop.show()"))["return_value"] == "'<Context of no agent>'"


@pytest.mark.parametrize("how", ["abort", "time-out"])
async def test_a_running_handler_is_cancelled(repl, shop, how):
    log, signal = [], AbortSignal()

    @shop.primitive("wait")
    async def wait(ctx):
        log.append("began")
        try:
            await asyncio.Future()
        finally:
            log.append("cancelled")

    agent = coder(repl, cell("x = 1; runtime.shop.wait()", timeout_seconds=60 if how == "time-out" else None))
    turn = asyncio.create_task(agent.run("go", _abort_signal=signal))
    await eventually(lambda: log)
    if how == "abort":
        signal.abort()
    else:
        await skip_ahead(61)
    history = (await turn).messages
    assert (log, other_tasks()) == (["began", "cancelled"], set())
    assert await results(repl, cell("runtime.shop.echo(x)"), history=history) == ["value:\n1"]


async def test_the_prompt_names_the_packs_in_the_same_bytes(repl, shop):
    @shop.primitive("odd")
    def odd(ctx, marker=object()):  # noqa: B008
        pass

    model = ScriptedModel(lambda request: "ok")
    for _ in range(2):
        await make_agent(model, *repl.toolset).run("go")
    memory = SelfReference(":memory:")
    await make_agent(model, *repl.toolset, self_reference=memory).run("go")
    first, second, third = (request.messages[0]["content"] for request in model.requests)
    assert first == second
    assert "- runtime.shop.stock.price(item: str, count: int = 1): What it costs.\n" in first
    assert "Prices are in euros." in first
    assert "0x" not in first  # an address would differ from process to process
    assert ("selfref" in first, "selfref" in third) == (False, True)
    assert repl.get_runtime_backend("selfref") is memory


def test_mistakes_in_a_pack_are_named(repl, shop):
    assert repl.get_runtime_backend("shop") == {"tea": 3}
    for mistake, why in [
        (lambda: repl.pack("my-pack"), "Python name"),
        (lambda: repl.pack("list_backends"), "built in"),
        (lambda: repl.install_pack(repl.pack("shop")), "already installed"),
        (lambda: shop.primitive("echo")(lambda ctx: 1), "already a primitive"),
        (lambda: shop.primitive("bare")(lambda: 1), "first argument"),
        (lambda: repl.get_runtime_backend("bank"), "selfref, shop"),
    ]:
        with pytest.raises(ConfigError, match=why):
            mistake()
