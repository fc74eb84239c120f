"""However a turn ends, the next one on its key gets to run."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from agentfn import SelfReference, Tool
from agentfn.testing import Call, ScriptedModel
from support.helpers import Outputs, collect, make_agent, run_python


class Halt(BaseException):
    pass


@pytest.mark.parametrize("kind", [Halt, GeneratorExit])
@pytest.mark.parametrize("where", ["tool", "async tool", "timed tool", "approver", "model", "nested tool"])
async def test_a_base_exception_propagates_after_the_turn_has_ended(store, where, kind):
    def halt(*_):
        raise kind

    async def halt_async():
        halt()

    tool = {
        "async tool": Tool("act", "", halt_async),
        "timed tool": Tool("act", "", halt, timeout=30),
        "approver": Tool("act", "", lambda: None, requires_approval=True),
    }.get(where, Tool("act", "", halt))
    reply = halt if where == "model" else Call("act")
    if where == "nested tool":
        tool, reply = make_agent(ScriptedModel(reply), tool), Call("assistant", message="go")
    memory, outputs = SelfReference(store, wait_timeout=0), Outputs()
    agent = make_agent(ScriptedModel(reply, "ok"), tool, self_reference=memory, approve=halt)
    with pytest.raises(kind):
        await collect(agent("go"), outputs)
    assert (outputs.types[-1], outputs.end.extra["error_type"]) == ("react_end", kind.__name__)
    assert outputs.types.count("tool_call_start") == outputs.types.count("tool_call_end")
    assert (await agent.run("again")).response == "ok"


LEFT_BEHIND = """
    import asyncio, subprocess, sys
    from agentfn import SelfReference, llm_chat
    from agentfn.testing import Call, ScriptedModel

    store, ending, next_turn = sys.argv[1:]
    memory = SelfReference(store, wait_timeout=20, lease_seconds=0.2)

    def interrupted():
        raise KeyboardInterrupt

    @llm_chat(ScriptedModel(Call("interrupted"), "next"), [interrupted], self_reference=memory)
    async def agent(message):
        "Be brief."

    async def read():
        async for output in agent("first"):
            if ending != "interrupted" and output.event.event_type == "llm_call_end":
                break

    loop = asyncio.new_event_loop()
    try:
        loop.run_until_complete(read())
    except KeyboardInterrupt:
        pass
    if ending != "left open":
        loop.close()

    if next_turn == "here":
        print(agent.run_sync("second").response)
    else:
        subprocess.run([sys.executable, "-c", f'''if True:
            from agentfn import SelfReference, llm_chat
            from agentfn.testing import ScriptedModel
            memory = SelfReference({store!r}, wait_timeout=20)
            agent = llm_chat(ScriptedModel("next"), [], self_reference=memory, self_reference_key="agent")
            print(agent(lambda message: None).run_sync("second").response)
        '''])
"""


@pytest.mark.parametrize("ending", ["closed", "left open", "interrupted"])
@pytest.mark.parametrize("next_turn", ["here", "elsewhere"])
def test_a_turn_whose_event_loop_has_gone_lets_go(store, ending, next_turn):
    done = run_python(LEFT_BEHIND, store, ending, next_turn)
    assert done.stdout == "next\n", done.stderr


def test_a_turn_that_sync_code_reads_step_by_step_keeps_its_key(tmp_path):
    memory = SelfReference(tmp_path / "memory.db", lease_seconds=0.4)
    agent = make_agent(ScriptedModel("word" * 90, "second"), self_reference=memory)
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor() as pool:
        turn = agent("first")

        async def step():
            return await anext(turn, None)

        loop.run_until_complete(step())
        second = pool.submit(agent.run_sync, "next")
        while loop.run_until_complete(step()):
            time.sleep(0.05)
        assert [message["content"] for message in second.result().messages[1::2]] == ["word" * 90, "second"]
