"""A SQLite transaction runs on the event loop only if it is quick, and always in its turn."""

import asyncio
import os
import random
import sqlite3
import threading
from contextlib import closing

import pytest

from agentfn import SelfReference, StoreError
from agentfn.storage.databases.database import completed
from agentfn.storage.databases.sqlite import LOG_BYTES, SQLite
from agentfn.storage.query import leave_event_loop
from agentfn.storage.texts import packed, unpacked
from agentfn.testing import ScriptedModel
from support.helpers import make_agent
from support.stores import rows

MANY_ROWS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 5000) SELECT i FROM n"


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setattr("agentfn.storage.databases.sqlite.QUICK_SECONDS", 60)  # the machine may be busy
    database = SQLite(tmp_path / "memory.db")
    database.submit("", lambda query: query("CREATE TABLE notes (note)")).result()
    return database


async def ends_on_the_loop(database, work):
    def noted(query):
        work(query)
        return threading.current_thread()

    return await completed(database.submit("", noted)) is threading.current_thread()


async def test_only_small_transactions_run_on_the_loop(database):
    file, stored = b'"%b"' % (b"abcd" * 2**18), []
    works = {
        "small": lambda query: query("INSERT INTO notes VALUES ('a')"),
        "many rows": lambda query: query(MANY_ROWS),
        "a long value": lambda query: query("INSERT INTO notes VALUES (?)", file),
        "storing a file": lambda query: stored.append(packed(query, "k", file)),
        "reading a file": lambda query: unpacked(query, "k", stored[0]),
        "small again": lambda query: query("SELECT count(*) FROM notes"),
    }
    on_the_loop = [name for name, work in works.items() if await ends_on_the_loop(database, work)]
    assert on_the_loop == ["small", "small again"]
    assert rows(database.location, "SELECT length(note) FROM notes") == [(1,), (len(file),)]


async def test_the_loop_goes_on_while_another_process_has_the_file(tmp_path):
    agent = make_agent(ScriptedModel("one", "two"), self_reference=SelfReference(tmp_path / "memory.db"))
    await agent.run("first")
    with closing(sqlite3.connect(tmp_path / "memory.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        asyncio.get_running_loop().call_later(0.1, other.rollback)
        assert (await agent.run("second")).response == "two"


async def test_each_transaction_takes_effect_once_and_in_order(database):
    def write(name, number, is_slow):
        def work(query):
            query("INSERT INTO notes VALUES (?)", f"{name} {number}")
            if is_slow:
                leave_event_loop()

        return database.submit("", work)

    async def write_all(name):
        chance, writes = random.Random(name), []
        for number in range(300):
            writes.append(write(name, number, chance.random() < 0.1))
            if chance.random() < 0.2:
                await completed(writes[-1])
        await completed(writes[-1])

    await asyncio.gather(write_all("a"), write_all("b"), asyncio.to_thread(asyncio.run, write_all("c")))
    notes = [note.split() for (note,) in rows(database.location, "SELECT note FROM notes ORDER BY rowid")]
    for name in "abc":
        assert [int(number) for writer, number in notes if writer == name] == [*range(300)]


async def test_the_loop_gets_back_what_has_queued_behind_a_slow_transaction(database, monkeypatch):
    monkeypatch.setattr("agentfn.storage.databases.eager_lane.HAND_BACK_SECONDS", 60)
    began, may_end = threading.Event(), threading.Event()
    database.submit("", lambda _: (leave_event_loop(), began.set(), may_end.wait()))
    began.wait()
    asyncio.get_running_loop().call_soon(may_end.set)
    assert await ends_on_the_loop(database, lambda query: None)


async def test_a_loop_that_blocks_on_a_queued_transaction_gets_its_result(database):
    database.submit("", lambda _: (leave_event_loop(), threading.Event().wait(0.05)))
    assert database.submit("", lambda query: query("SELECT 1")).result(10) == [(1,)]


async def test_the_log_stays_short(database):
    for _ in range(3 * LOG_BYTES // 50_000):
        await completed(
            database.submit("", lambda query: query("INSERT INTO notes VALUES (zeroblob(50000))"))
        )
        assert os.path.getsize(f"{database.location}-wal") < LOG_BYTES + 100_000


def test_ctrl_c_in_a_transaction_undoes_it_and_reaches_the_program(database):
    def interrupted(query):
        query("INSERT INTO notes VALUES ('half')")
        raise KeyboardInterrupt

    async def main():
        with pytest.raises(StoreError, match="interrupted"):
            await completed(database.submit("", interrupted))
        await asyncio.sleep(10)

    with pytest.raises(KeyboardInterrupt):
        asyncio.run(main())
    assert database.submit("", lambda query: query("SELECT * FROM notes")).result() == []
