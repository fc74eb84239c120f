"""Runs turns under `keep_synced.c`, and keeps in `cut-NAME/` what a power cut in each would leave."""

import asyncio
import ctypes
import json
import shutil
import sqlite3
from pathlib import Path
from unittest.mock import patch

from agentfn import LATER, BackgroundAgent, Context, SelfReference, tool
from agentfn.storage.databases.sqlite import SQLite
from agentfn.testing import Call, ScriptedModel
from support.helpers import collect, make_agent
from support.stores import rows

syncs = ctypes.c_int.in_dll(ctypes.CDLL(None), "syncs")
main_thread_syncs = ctypes.c_int.in_dll(ctypes.CDLL(None), "main_thread_syncs")
kept_open = []  # a store syncs its files when it is collected, which would count for the next one


def cut_power(name: str):
    Path(f"cut-{name}").mkdir()
    for synced in Path().glob(f"{name}.db*.synced"):
        shutil.copy(synced, f"cut-{name}/{synced.stem}")


def agent_on(name, reply, *tools, **options):
    kept_open.append(memory := SelfReference(f"{name}.db"))
    memory.remember_experience("other", "The file is open, and its log has begun.")
    model = ScriptedModel(reply, "done")
    return make_agent(model, *tools, self_reference=memory, self_reference_key="k", **options), memory


async def note():
    pass


async def note_by_key(ctx: Context):
    return ctx.idempotency_key


async def syncs_for(name, calls, function=note, **options):
    agent, _ = agent_on(name, [Call("note")] * calls, tool(name="note", **options)(function))
    before = syncs.value
    await agent.run("go")
    return syncs.value - before


async def syncs_that_end_at_once():
    """As on a busy machine, where the store's thread may finish before the event loop goes on."""
    sync = SQLite.sync

    def at_once(database, key):
        (pending := sync(database, key)).result()
        return pending

    with patch.object(SQLite, "sync", at_once):
        return await syncs_for("at once", 20)


async def syncs_on_the_loop():
    """While the log fills up and begins again, and after another connection has emptied it."""
    agent = make_agent(ScriptedModel(lambda _: "done"), self_reference=SelfReference("busy.db"))
    before = main_thread_syncs.value
    for _ in range(150):
        await agent.run("go")
    await asyncio.to_thread(rows, "busy.db", "PRAGMA wal_checkpoint(TRUNCATE)")
    await agent.run("go")
    return main_thread_syncs.value - before


async def main():
    await agent_on("turn", Call("cut_power", name="turn"), cut_power)[0].run("go")

    async with BackgroundAgent(agent_on("run", Call("cut_power", name="run"), cut_power)[0]) as runs:
        await runs.run("go")

    guarded = tool(requires_approval=True)(cut_power)
    inner = make_agent(ScriptedModel(Call("cut_power", name="nested"), "done"), guarded)
    outer, _ = agent_on("nested", Call("assistant", message="go"), inner, approve=LATER)
    await collect(outer.resume(_answers={(await outer.run("go")).pending[0].id: True}))

    agent, memory = agent_on("deletion", Call("cut_power", name="unused"), cut_power)
    await agent.run("go")
    reader = sqlite3.connect("deletion.db")  # it keeps a checkpoint from syncing the log
    reader.executescript("PRAGMA wal_checkpoint; BEGIN; SELECT * FROM agentfn_keys")
    memory.delete("k")
    cut_power("deletion")
    reader.close()

    counts = {
        "one": await syncs_for("one", 1),
        "twenty": await syncs_for("twenty", 20),
        "at once": await syncs_that_end_at_once(),
        "idempotent": await syncs_for("idempotent", 1, idempotent=True),
        "keyed": await syncs_for("keyed", 1, note_by_key, idempotent=True),
        "on the loop": await syncs_on_the_loop(),
    }
    print(json.dumps(counts))


asyncio.run(main())
