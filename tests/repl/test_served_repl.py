"""A REPL that web users reach is sandboxed unless it has chosen, and a turn keeps to its interpreter."""

import asyncio
import contextvars
import os

import pytest

from agentfn import BackgroundAgent, ConfigError, Context, SelfReference, ToolEventEmitter, llm_chat
from agentfn.testing import Call, ScriptedModel
from support.helpers import collect, make_agent
from support.rigs.stage import Served, app_of, client_of


@pytest.fixture
def peek(tmp_path):
    """A cell that says whether it can see a file of the host's."""
    (canary := tmp_path / "canary.txt").touch()
    return f"import os; print('sees:', os.path.exists({str(canary)!r}))"


def calling(call):
    """A model that makes one call, and answers with its result."""

    def reply(request):
        last = request.messages[-1]
        answered = last["role"] == "tool" and request.messages[-2]["tool_calls"][0]["function"]["name"]
        return last["content"] if answered == call.name else call

    return ScriptedModel(reply)


async def served_answer(agent, tmp_path, **options):
    served = Served(lambda: app_of(agent, store=tmp_path / "web.db", **options)).start()
    try:
        async with client_of(served, agent=agent.__name__) as ann:
            return str((await ann.say("go"))["parts"][-1])
    finally:
        served.stop()


@pytest.mark.live
@pytest.mark.parametrize(
    "way", ["toolkit", "setup", "nested", "awaited", "hand-off", "fork", "tool", "thread", "no context"]
)
async def test_a_repl_that_has_not_chosen_is_sandboxed_for_web_users(new_repl, peek, tmp_path, way):
    repl, cell = new_repl(), Call("execute_code", code=peek)

    @llm_chat(model := calling(cell), toolkit=repl.toolset)
    async def coder(message: str):
        """Run code."""

    async def awaited():
        return (await coder.run("go")).response

    async def tool():
        return (await repl.execute(peek))["stdout"]

    def thread():
        return asyncio.run(tool())

    async def on_the_loop():
        return await asyncio.create_task(tool(), context=contextvars.Context())

    def forking(request):
        if (last := request.messages[-1])["role"] == "tool":
            return last["content"]
        spawn = "f = runtime.selfref.fork; f.spawn('look'); f.gather_all()"
        return Call("execute_code", code=spawn) if last["content"] == "go" else cell

    agent = {
        "toolkit": lambda: coder,
        "setup": lambda: make_agent(model),
        "nested": lambda: make_agent(calling(Call("coder", message="go")), coder),
        "awaited": lambda: make_agent(calling(Call("awaited")), awaited),
        "hand-off": lambda: make_agent(ScriptedModel(Call("transfer_to_coder")), handoffs=[coder]),
        "fork": lambda: make_agent(ScriptedModel(forking), *repl.toolset),
        "tool": lambda: make_agent(calling(Call("tool")), tool),
        "thread": lambda: make_agent(calling(Call("thread")), thread),
        "no context": lambda: make_agent(calling(Call("on_the_loop")), on_the_loop, *repl.toolset),
    }[way]()
    options = {"setup": lambda data: {"toolkit": repl.toolset}} if way == "setup" else {}
    assert "sees: False" in await served_answer(agent, tmp_path, **options)
    assert all("run in a sandbox" in request.messages[0]["content"] for request in model.requests)


@pytest.mark.parametrize("use", ["cell", "helper", "run", "shared helper"])
async def test_a_thread_that_has_lost_its_turn_cannot_use_what_web_users_would_share(new_repl, tmp_path, use):
    repl, helper = (
        new_repl(),
        make_agent(ScriptedModel(lambda _: "noted"), self_reference=SelfReference(":memory:")),
    )
    work = {
        "cell": lambda: asyncio.run(repl.execute("1")),
        "helper": lambda: helper.run_sync("secret").response,
        "run": lambda: BackgroundAgent(helper).run_sync("secret").response,
        "shared helper": lambda: helper.using(self_reference_key="all").run_sync("news").response,
    }[use]

    async def executor():
        try:
            return await asyncio.get_running_loop().run_in_executor(None, work)
        except ConfigError as error:
            return str(error)

    answer = await served_answer(make_agent(calling(Call("executor")), executor), tmp_path)
    assert ("noted" if use == "shared helper" else "users would share") in answer
    assert await asyncio.get_running_loop().run_in_executor(None, work)  # no user's turn is under way


@pytest.mark.live
async def test_the_same_repl_is_plain_for_the_programs_own_turns(new_repl, peek, tmp_path):
    agent = make_agent(model := calling(Call("execute_code", code=peek)), *new_repl().toolset)
    assert "sees: False" in await served_answer(agent, tmp_path)
    assert "sees: True" in (await agent.run("go")).response
    assert "sandbox" not in model.requests[-1].messages[0]["content"]


@pytest.mark.live
async def test_a_web_users_cell_reads_the_working_directory_and_writes_elsewhere(new_repl, tmp_path):
    (work := tmp_path / "work").mkdir()
    (work / "sales.csv").write_text("3")
    code = "open('/tmp/n', 'w').write('1'); print('read', open('sales.csv').read()); open('n', 'w')"
    model = calling(Call("execute_code", code=code))
    answer = await served_answer(make_agent(model, *new_repl(working_directory=work).toolset), tmp_path)
    assert ("read 3" in answer, "Read-only" in answer, os.listdir(work)) == (True, True, ["sales.csv"])
    assert "write files in /tmp" in model.requests[0].messages[0]["content"]


async def test_without_a_sandbox_only_a_repl_that_has_chosen_runs_a_web_users_cell(
    new_repl, peek, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", os.devnull)
    agent = make_agent(calling(Call("execute_code", code=peek)))
    answer = await served_answer(agent, tmp_path, setup=lambda data: {"toolkit": new_repl().toolset})
    assert ("sees" in answer, "sandbox=False" in answer) == (False, True)
    assert "sees: True" in await served_answer(agent.using(toolkit=new_repl(sandbox=False).toolset), tmp_path)


@pytest.mark.parametrize("emitter", [None, ToolEventEmitter()])
async def test_a_tool_that_runs_a_cell_without_the_turns_emitter_gets_the_turns_interpreter(
    new_repl, emitter
):
    repl, memory = new_repl(), SelfReference(":memory:")

    async def run(code: str):
        result = await repl.execute(code, event_emitter=emitter)
        return result["error"] or result["return_value"]

    async def told(key, call):
        agent = make_agent(calling(call), run, *repl.toolset, self_reference=memory, self_reference_key=key)
        return (await agent.run("go")).response

    await told("ann", Call("run", code="word = 'canary'"))
    assert "NameError" in await told("bob", Call("run", code="word"))
    assert "canary" in await told("ann", Call("execute_code", code="word"))
    assert not (await repl.execute("word"))["success"]


async def test_such_a_cell_calls_tools_as_its_turn_and_stays_out_of_the_stream(new_repl):
    def who(ctx: Context):
        return ctx.deps

    repl = new_repl(tools=[who])

    async def run():
        result = await repl.execute("print(tools.who()); input()")
        return result["stdout"] + result["error_details"]["error_type"]

    outputs = await collect(make_agent(calling(Call("run")), run).using(deps="ann")("go"))
    assert (outputs.results[-1], "custom_event" in outputs.types) == ("ann\nEOFError", False)


async def test_a_primitive_cannot_wait_for_the_interpreter_that_waits_for_it(new_repl):
    repl = new_repl(execution_timeout_seconds=5)

    @(pack := repl.pack("shop")).primitive("again")
    async def again(ctx):
        return await repl.execute("1")

    repl.install_pack(pack)
    assert "is running the cell that has called you" in (await repl.execute("runtime.shop.again()"))["error"]
