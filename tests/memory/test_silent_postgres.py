"""PostgreSQL stops answering while its connections stay open. `connect_timeout=2` shortens every wait."""

import asyncio
from contextlib import closing

import psycopg
import pytest

from agentfn import BackgroundAgent, SelfReference, StoreError
from agentfn.testing import Call, ScriptedModel
from support.helpers import make_agent
from support.rigs.proxy import Proxy
from support.sizes import repeated_on
from support.stores import echo

pytestmark = pytest.mark.live

HANGS = 30


@pytest.fixture(params=["postgres", repeated_on("pgbouncer")])
def proxy(request):
    server = request.getfixturevalue(request.param)
    with closing(Proxy(server.port)) as proxy:
        proxy.direct_url = server.new_database()
        proxy.url = proxy.direct_url.replace(f":{server.port}/", f":{proxy.port}/") + "?connect_timeout=2"
        yield proxy


async def in_time(work, *arguments):
    return await asyncio.wait_for(asyncio.to_thread(work, *arguments), HANGS)


async def test_all_that_waits_fails_in_time_and_then_connects_anew(proxy):
    memory = SelfReference(proxy.url)
    model = ScriptedModel(lambda request: Call("cut") if request.messages[-1]["content"] == "cut" else "ok")

    async def cut():
        proxy.silence(new_ones_too=True)
        silent.set()

    agent, silent = make_agent(model, cut, self_reference=memory), asyncio.Event()
    async with asyncio.timeout(HANGS), BackgroundAgent(agent, drain_seconds=0) as runs:
        first = asyncio.create_task(agent.run("cut", _self_reference_key="0"))
        await silent.wait()
        failures = await asyncio.gather(
            first,
            *(agent.run("hi", _self_reference_key=str(n % 10)) for n in range(200)),
            runs.run("hi", _self_reference_key="run"),
            in_time(memory.delete, "other"),
            in_time(SelfReference(proxy.url).list_history_keys),
            return_exceptions=True,
        )
    assert {type(failure) for failure in failures} == {StoreError}
    proxy.silences_new_ones = False
    # The two seconds count from the last time-out, and a lease's renewal may still be waiting for one.
    await asyncio.gather(*(in_time(memory.has_history, str(n)) for n in range(40)), return_exceptions=True)
    await asyncio.sleep(2)
    assert (await asyncio.wait_for(agent.run("hi", _self_reference_key="1"), HANGS)).response == "ok"


async def test_an_idle_connection_that_is_silent_is_replaced_without_an_error(proxy):
    agent = make_agent(ScriptedModel(echo), self_reference=SelfReference(proxy.url), self_reference_key="k")
    await agent.run("one")
    proxy.silence(new_ones_too=False)
    assert len((await asyncio.wait_for(agent.run("two"), HANGS)).messages) == 4


@pytest.mark.parametrize("last_words", [b"COMMIT\0", b"INSERT INTO agentfn_steps"])
async def test_silence_in_a_transaction_is_an_error_and_frees_its_locks(proxy, last_words):
    memory = SelfReference(proxy.url)
    memory.remember_experience("k", "Connected.")
    proxy.last_words = last_words  # the server waits for the rest of the long INSERT, with no time-out
    with pytest.raises(StoreError, match="has not answered for 1 s"):
        await in_time(memory.replace_history, "k", [{"role": "user", "content": "long " * 20_000}])
    assert (await in_time(memory.remember_experience, "k", "Again."))["id"] == "exp_2"


async def test_a_long_wait_for_a_lock_is_not_cut_off(proxy):
    memory = SelfReference(proxy.url)
    memory.remember_experience("k", "Connected.")
    with psycopg.connect(proxy.direct_url) as other:
        other.execute("LOCK TABLE agentfn_keys")
        waiting = asyncio.create_task(in_time(memory.remember_experience, "k", "Patient."))
        await asyncio.sleep(3)
        assert not waiting.done()
    assert (await waiting)["id"] == "exp_2"
