"""Writes a store for `tests/formats/`, and what the release that runs this shows of it.

PYTHONPATH=tests python -m support.programs.write_store store-9

A name that ends in `-values` gives a store with a typed function's thread instead.
"""

import asyncio
import json
import multiprocessing
import os
import signal
import sqlite3
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from agentfn import BackgroundAgent, PausedError, SelfReference, Tool
from agentfn.testing import Call, ScriptedModel
from support.helpers import collect
from support.paths import FORMATS
from support.rigs.stage import Served, app_of, client_of, pending_id
from support.rigs.typed import Planner
from support.stored_desk import (
    PICTURE,
    STEERING,
    hotel_clerk,
    make_coder,
    make_desk,
    make_office,
    setup,
    shown_events,
    shown_keys,
    sorting_job,
)
from support.stores import sql


async def write_memory(desk, memory):
    counted = [{"role": role, "content": f"{n} " * 300} for n in range(12) for role in ("user", "assistant")]
    memory.replace_history("notes", counted)
    memory.forget_experience("notes", memory.remember_experience("notes", "Forget this.")["id"])
    memory.remember_experience("notes", "Ann's name is Ann.")
    await desk.run("faults", _self_reference_key="notes")
    assert len(memory.list_transcripts("notes")) > 1


async def write_users(memory):
    """Cy has a call that is reported, one whose news waits for a pause, and one that is open."""
    office = make_office(memory)[0].using(user_id="cy")
    memory.user("cy").remember_experience("office", "Cy likes tea.")
    for order in "123":
        await office.run(order)
    first, second, _ = memory.approvals()
    await office.decide(first.id, False, by="meg", reason="Too late.")
    await office.using(model=ScriptedModel(Call("sign")), toolkit=[Tool("sign", "", external=True)]).run(
        "Sign."
    )
    with suppress(PausedError):
        await office.decide(second.id, True, by="meg")


async def write_cells(memory):
    """A cell has stopped for an approval, with data that any Python can load."""
    coder, _ = make_coder(memory)
    code = "rows = [{'n': 1}, b'x' * 9000]; row = rows[0]; import json\nnumbers = (n for n in rows)\n"
    assert (await coder.run(f"{code}def f(): return row\nprint('so far'); tools.refund(7)")).pending


async def write_form(memory, folder):
    """A call has had the first of its forms answered, and waits for the second."""
    async with hotel_clerk(memory, folder) as clerk:
        (call,) = (await clerk.run("Pay.")).pending
        assert [each async for each in clerk.resume(_answers={call.id: {"guest": "Di"}})][-1].pending


async def until(condition):
    while not condition():
        await asyncio.sleep(0.05)


def serve(desk, memory):
    return Served(lambda: app_of(desk, store=memory, setup=setup)).start()


async def write(store):
    desk, log = make_desk(memory := SelfReference(store), holds=True)
    await write_memory(desk, memory)
    await write_users(memory)
    await write_cells(memory)
    await collect(sorting_job(memory, fails=True)[0])
    await write_form(memory, Path(store).parent)
    async with client_of(serve(desk, memory)) as ann:
        await ann.say("add", message_id="first")
        await ann.say("replaced", message_id="second")
        await ann.say("edited", message_id="second", files=[{"url": PICTURE, "name": "chart.png"}])
        sql(store, "UPDATE agentfn_runs SET touched = 0")
        async with BackgroundAgent(desk, memory) as background:
            await until(lambda: not sql(store, "SELECT 1 FROM agentfn_runs"))
            await background.run("add", _run_id="ended")
        await ann.post("threads/t/title", {"title": "Sums"})
        await ann.say("long", "long")
        await ann.say("QUJD" * 300, "long")  # it is stored as bytes, like a file
        paused = await ann.say("refund", "refused")
        answers = {pending_id(paused): {"approved": False, "reason": "Too late."}}
        await ann.post(f"runs/{paused['run_id']}/answer", {"answers": answers})
        await ann.start("faults", "unread")
        await ann.as_user("bob").start("promise", "reviewed")
        await ann.say("refund", "paused")
        await until(lambda: len(sql(store, "SELECT 1 FROM agentfn_runs WHERE NOT finished")) == 1)
        await ann.start("slow", "slow")
        working = await ann.start("work", "work")
        await until(lambda: log.count("held") == 2)
        await ann.post(f"runs/{working}/send", STEERING)
        await asyncio.sleep(1)
        os.kill(os.getpid(), signal.SIGKILL)


async def write_values(store):
    (planner := Planner()).released.set()
    async with client_of(Served(lambda: app_of(planner.agent, store=store)).start()) as ann:
        await ann.say("invalid first")
    os.kill(os.getpid(), signal.SIGKILL)


async def shown_values(store):
    agent, ((run_id, count),) = Planner().agent, sql(store, "SELECT id, last_seq FROM agentfn_runs")
    found = {"fields": {}}
    found["runs"] = {
        run_id: await shown_events(BackgroundAgent(agent, store), run_id, count, found["fields"])
    }
    async with client_of(Served(lambda: app_of(agent, store=store)).start()) as ann:
        return found | {"turns": await ann.turns()}


def literal(value, kind):
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, str):
        return "'{}'".format(value.replace("'", "''"))
    return "NULL" if value is None else str(bool(value)).upper() if kind == "BOOLEAN" else str(value)


def dump(store):
    with closing(sqlite3.connect(store)) as connection:
        for name, statement in sql(
            store, "SELECT name, sql FROM sqlite_master WHERE sql <> '' ORDER BY rowid"
        ):
            yield " ".join(statement.split())
            kinds = [column[2] for column in connection.execute(f"PRAGMA table_info({name})")]
            for row in connection.execute(f"SELECT * FROM {name}") if kinds else ():
                yield f"INSERT INTO {name} VALUES ({', '.join(map(literal, row, kinds))})"


async def shown(store):
    sql(store, "UPDATE agentfn_runs SET expires = 9e9")  # so that no run goes on
    desk, _ = make_desk(memory := SelfReference(store))
    found = {"keys": shown_keys(memory), "fields": {}, "runs": {}, "threads": {}}
    found["users"] = {user: memory.user(user).export() for user in ("cy", "meg")}
    for run_id, count in sql(store, "SELECT id, last_seq FROM agentfn_runs"):
        found["runs"][run_id] = await shown_events(
            BackgroundAgent(desk, memory), run_id, count, found["fields"]
        )
    async with client_of(serve(desk, memory)) as client:
        for user, thread in sql(store, "SELECT owner, id FROM agentfn_web_threads"):
            found["threads"][f"{user} {thread}"] = await client.as_user(user).turns(thread)
    return found


def main(name):
    fill, show = (write_values, shown_values) if name.endswith("-values") else (write, shown)
    with tempfile.TemporaryDirectory() as folder:
        store = f"{folder}/store.db"
        writer = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(fill(store)))
        writer.start()
        writer.join()
        assert writer.exitcode == -signal.SIGKILL
        with open(FORMATS / f"{name}.sql", "x") as file:
            file.writelines(f"{statement};\n" for statement in dump(store))
        (FORMATS / f"{name}.json").write_text(json.dumps(asyncio.run(show(store)), ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
