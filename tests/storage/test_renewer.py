"""One transaction renews all of a process's leases."""

import asyncio

import psycopg
import pytest

from agentfn import SelfReference
from agentfn.testing import Call, ScriptedModel
from support.helpers import make_agent
from support.stores import sql


@pytest.mark.live
async def test_a_locked_key_keeps_no_other_from_being_renewed(postgres):
    url, waiting, may_end = postgres.new_database(), asyncio.Queue(), asyncio.Event()

    async def wait():
        waiting.put_nowait(None)
        await may_end.wait()

    async def is_renewed(key):
        statement = f"SELECT expires FROM agentfn_keys WHERE key = '{key}'"
        before = sql(url, statement)
        for _ in range(100):
            await asyncio.sleep(0.05)
            if sql(url, statement) != before:
                return True
        return False

    memory, turns = SelfReference(url, lease_seconds=0.4), []
    lane_of = memory._store.database.lane_of
    locked = next(key for key in map(str, range(100)) if lane_of(key) != lane_of(""))
    for key in (locked, "free"):
        agent = make_agent(ScriptedModel(Call("wait"), "done"), wait, self_reference=memory)
        turns.append(asyncio.create_task(agent.using(self_reference_key=key).run("go")))
        await waiting.get()
    with psycopg.connect(url) as other:
        other.execute("SELECT 1 FROM agentfn_keys WHERE key = %s FOR UPDATE", [locked])
        assert [await is_renewed("free") for _ in range(3)] == [True] * 3
    assert await is_renewed(locked)
    may_end.set()
    assert [turn.response for turn in await asyncio.gather(*turns)] == ["done", "done"]
