"""Memory, on each store."""

import asyncio
import hashlib
import json
import sqlite3
import stat
from contextlib import closing

import pytest

from agentfn import (
    AbortSignal,
    ConfigError,
    KeyBusyError,
    LeaseLostError,
    ReactEndEvent,
    SelfReference,
    ServerError,
    StoreError,
    events_only,
    llm_chat,
)
from agentfn.testing import Call, Reply, ScriptedModel
from support.helpers import add, collect, eventually, make_agent, other_tasks, run_python
from support.paths import FORMATS
from support.stores import echo, said, sql

ODD = "quote ' \" ; DROP TABLE agentfn_steps; -- ? %s NOW 字"


def remembering(store, *replies, tools=(add,), key="k", **settings):
    model = ScriptedModel(*replies, echo)
    return make_agent(
        model, *tools, self_reference=SelfReference(store, **settings), self_reference_key=key
    ), model


@pytest.mark.contract
async def test_a_conversation_continues_after_a_restart(store):
    agent, _ = remembering(store, Call("add", a=1, b=2), "3\0", key=ODD)
    first = await collect(agent(ODD))
    assert {(event.origin.memory_key, bool(event.origin.selfref_instance_id)) for event in first.events} == {
        (ODD, True)
    }
    agent, model = remembering(store, key=ODD)
    second = await agent.run("and?")
    assert model.requests[0].messages[1:-1] == first.history == second.messages[:-2]
    assert SelfReference(store).snapshot_history(ODD) == second.messages


async def test_which_key_is_used(store):
    reference = SelfReference(store)
    await make_agent(ScriptedModel(echo), self_reference=reference).run("by name")
    agent, _ = remembering(store)
    await agent.run("default")
    await agent.run("per call", _self_reference_key="user-7")
    await remembering(store)[0].run("shared")
    assert {key: said(reference.snapshot_history(key))[::2] for key in reference.list_history_keys()} == {
        "assistant": ["by name"],
        "k": ["default", "shared"],
        "user-7": ["per call"],
    }


@pytest.mark.contract
async def test_a_given_history_becomes_the_stored_one(store):
    agent, _ = remembering(store)
    reference = SelfReference(store)
    reference.remember_experience("k", "Lesson.")
    history = (await agent.run("unique-first")).messages
    extended = (await agent.run("c", [*history, {"role": "user", "content": "b"}])).messages
    assert reference.snapshot_history("k") == extended
    assert sum('"unique-first"' in text for (text,) in sql(store, "SELECT step FROM agentfn_steps")) == 1

    fresh = (await agent.run("anew", [])).messages
    assert said(fresh) == ["anew", "re: anew"]
    assert reference.list_transcripts("k") == [extended, fresh]
    assert len(reference.list_context_experiences("k")) == 1


@pytest.mark.contract
async def test_experiences(store):
    reference = SelfReference(store)
    first = reference.remember_experience("k", "Use tabs.")
    assert first == reference.remember_experience("k", " Use tabs.\n") == {"id": "exp_1", "text": "Use tabs."}
    assert [reference.forget_experience("k", name) for name in ("exp_1", "exp_1", "' OR 1=1", "\0")] == [
        True,
        False,
        False,
        False,
    ]
    assert reference.remember_experience("k", "a\0\n</experience>b")["id"] == "exp_2"
    reference.remember_experience("other", "Not mine.")
    agent, model = remembering(store)
    await agent.run("go")
    prompt = model.requests[0].messages[0]["content"]
    assert "Be brief.\n\n<experience>\n- [exp_2] a" in prompt
    assert (prompt.count("</experience>"), "Not mine" in prompt, prompt.endswith("</must_principles>")) == (
        1,
        False,
        True,
    )
    for bad in ("", "x" * 4001, None):
        with pytest.raises(ValueError, match="4000"):
            reference.remember_experience("k", bad)


@pytest.mark.contract
def test_the_host_s_methods(store):
    reference = SelfReference(store)
    assert (reference.has_history("k"), reference.snapshot_history("k"), reference.delete("k")) == (
        False,
        [],
        False,
    )
    reference.bind_history("k", [])
    assert reference.has_history("k")
    reference.replace_history("k", [{"role": "user", "content": "a"}])
    reference.snapshot_history("k")[0]["content"] = "changed"
    assert reference.snapshot_history("k") == [{"role": "user", "content": "a"}]
    reference.remember_experience("k", "Lesson.")
    assert reference.delete("k")
    assert [sql(store, f"SELECT * FROM agentfn_{table}") for table in ("keys", "steps", "experiences")] == [
        [],
        [],
        [],
    ]
    with pytest.raises(ConfigError, match="memory key"):
        reference.has_history("")
    with pytest.raises(TypeError, match="history"):
        reference.replace_history("k", ["text"])


@pytest.mark.contract
async def test_turns_on_one_key_run_in_order_of_arrival(store):
    agents = [remembering(store, Reply("slow", delay=0.05))[0], remembering(store)[0]]
    await asyncio.gather(*(agents[n % 2].run(str(n)) for n in range(6)))
    assert said(SelfReference(store).snapshot_history("k")) == [
        "0",
        "slow",
        *(t for n in "12345" for t in (n, f"re: {n}")),
    ]


@pytest.mark.contract
async def test_the_key_is_free_by_the_end_event(store):
    agent, _ = remembering(store, wait_timeout=0)
    async for event in events_only(agent("first")):
        if isinstance(event, ReactEndEvent):
            assert len((await agent.run("second")).messages) == 4


@pytest.mark.contract
async def test_waiting_can_be_aborted_and_times_out(store):
    holder, model = remembering(store, Reply(delay=60), lease_seconds=1)
    holding = asyncio.create_task(holder.run("long"))
    await eventually(lambda: model.requests)
    signal = AbortSignal()
    asyncio.get_running_loop().call_later(0.05, signal.abort)
    outputs = await collect(remembering(store)[0]("waits", _abort_signal=signal))
    assert (outputs.types, said(outputs.history)) == (["react_start", "react_end"], ["long", "waits"])
    with pytest.raises(KeyBusyError, match=r"1\.5 s"):
        await remembering(store, wait_timeout=1.5)[0].run("waits")
    with pytest.raises(KeyBusyError):  # past the lease's length, so it has been renewed
        SelfReference(store).delete("k")
    holding.cancel()
    await asyncio.wait([holding])
    assert said((await remembering(store, wait_timeout=0)[0].run("next")).messages) == [
        "long",
        "next",
        "re: next",
    ]
    assert not other_tasks()


async def test_a_turn_inside_one_on_the_same_key_is_an_error(store):
    inner, _ = remembering(store)

    def from_a_thread():
        return inner.run_sync("x").response

    agent, _ = remembering(
        store, [Call("assistant", message="x"), Call("from_a_thread")], tools=[inner, from_a_thread]
    )
    assert ["started from inside another" in result for result in (await collect(agent("go"))).results] == [
        True,
        True,
    ]
    with pytest.raises(KeyBusyError, match="from inside another"):
        async for _ in agent("go"):
            await inner.run("from the loop's body")


@pytest.mark.contract
async def test_a_holder_that_has_lost_its_lease_cannot_write(store):
    def usurp():
        sql(store, "UPDATE agentfn_keys SET holder = 'another process'")

    with pytest.raises(LeaseLostError):
        await remembering(store, Call("usurp"), tools=[usurp])[0].run("go")
    assert "interrupted" in SelfReference(store).snapshot_history("k")[-1]["content"]
    assert sql(store, "SELECT holder FROM agentfn_keys") == [("another process",)]


@pytest.mark.contract
async def test_a_turn_whose_end_cannot_be_stored_says_so(store):
    agent, _ = remembering(store, "Done.")
    with pytest.raises(LeaseLostError):
        async for event in events_only(agent("go")):
            if event.event_type == "react_iteration_end":
                sql(store, "UPDATE agentfn_keys SET holder = 'another'")
    assert event.extra["error_type"] == "LeaseLostError"


@pytest.mark.contract
async def test_an_aborted_or_failed_turn_keeps_its_work(store):
    agent, _ = remembering(store, Call("add", a=1, b=2), ServerError("down"), "abcdefgh")
    with pytest.raises(ServerError) as raised:
        await agent.run("one")
    assert SelfReference(store).snapshot_history("k") == raised.value.messages
    signal = AbortSignal()
    async for event in events_only(agent("two", _abort_signal=signal)):
        if event.event_type == "llm_chunk_arrive":
            signal.abort()
    assert said(SelfReference(store).snapshot_history("k")) == ["one", None, "3", "two", "abcd"]


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("UPDATE agentfn_schema SET version = 99", "schema version 99"),
        ("DROP TABLE agentfn_experiences", "damaged"),
        ("DELETE FROM agentfn_schema", "damaged"),
        ("DELETE FROM agentfn_steps WHERE number = 1", "damaged"),
        ("DELETE FROM agentfn_steps WHERE number = 2", "damaged"),
        ("DELETE FROM agentfn_steps WHERE number = 3", "damaged"),
        ("""UPDATE agentfn_steps SET step = '{"type":"turn","message":{}}'""", "damaged"),
        ("UPDATE agentfn_steps SET step = '{\"type\":'", "damaged"),
    ],
)
@pytest.mark.contract
async def test_a_newer_or_damaged_store_is_refused_and_left_alone(store, statement, words):
    await remembering(store)[0].run("go")
    sql(store, statement)
    before = [sql(store, f"SELECT * FROM agentfn_{table}") for table in ("keys", "steps")]
    with pytest.raises(StoreError, match=words):
        await remembering(store)[0].run("again")
    assert [sql(store, f"SELECT * FROM agentfn_{table}") for table in ("keys", "steps")] == before


@pytest.mark.parametrize("damage", ["text", "foreign", "pages", "truncated"])
async def test_a_damaged_file_keeps_its_bytes(tmp_path, damage):
    path = tmp_path / "memory.db"
    if damage == "text":
        path.write_text("my notes\n" * 200)
    elif damage == "foreign":
        sql(str(path), "CREATE TABLE customers (name TEXT)")
    else:
        SelfReference(tmp_path / "good.db").replace_history("k", [{"role": "user", "content": "x" * 90_000}])
        sql(str(tmp_path / "good.db"), f"VACUUM INTO '{path}'")
        whole = path.read_bytes()
        path.write_bytes(whole[:50_000] + (b"\xff" * 20_000 + whole[70_000:] if damage == "pages" else b""))
    before = hashlib.sha256(path.read_bytes()).digest()
    with pytest.raises(StoreError, match=r"memory\.db is damaged"):
        await remembering(str(path), key="another")[0].run("go")
    assert hashlib.sha256(path.read_bytes()).digest() == before


async def test_the_default_store_is_private_and_made_on_first_write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AGENTFN_MEMORY", raising=False)
    agent = make_agent(ScriptedModel(echo), self_reference_key="k")
    await make_agent(ScriptedModel(echo)).run("no memory")
    assert (SelfReference().list_history_keys(), list(tmp_path.iterdir())) == ([], [])
    await agent.run("go")
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob(".agentfn/memory.db*")} == {0o600}
    monkeypatch.setenv("AGENTFN_MEMORY", ":memory:")
    assert [len((await agent.run("go")).messages) for _ in range(2)] == [2, 4]
    assert len(SelfReference(".agentfn/memory.db").snapshot_history("k")) == 2


@pytest.mark.live
async def test_postgres_reconnects_and_hides_its_password(postgres):
    from support.rigs.postgres import PASSWORD

    url = postgres.new_database()
    agent, _ = remembering(url)
    await agent.run("one")
    sql(
        url,
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid()",
    )
    assert len((await agent.run("two")).messages) == 4
    for broken in (url + "_missing", url.replace("@", "%zz@")):
        with pytest.raises(StoreError) as raised:
            SelfReference(broken).list_history_keys()
        assert PASSWORD not in f"{raised.value} {SelfReference(url)!r}"


async def test_a_version_1_store_opens_whole(tmp_path):
    """The fixture was written by the first release, and must never be regenerated."""
    fixtures = FORMATS
    with closing(sqlite3.connect(tmp_path / "memory.db")) as connection:
        connection.executescript((fixtures / "memory-1.sql").read_text())
    reference = SelfReference(tmp_path / "memory.db")
    stored = {
        "transcripts": reference.list_transcripts("k"),
        "experiences": reference.list_context_experiences("k"),
    }
    assert stored == json.loads((fixtures / "memory-1.json").read_text())

    @llm_chat(model := ScriptedModel("resumed"), [add], self_reference=reference, self_reference_key="k")
    async def agent(message, history=None):
        """For {who}."""

    assert (await collect(agent.resume())).text == "resumed"
    assert model.requests[0].messages[0]["content"].startswith("For Ada.")


def test_deleted_text_leaves_the_files(tmp_path):
    reference = SelfReference(tmp_path / "memory.db")
    reference.replace_history("k", [{"role": "user", "content": "my private words"}])
    reference.delete("k")
    assert (
        run_python(
            "import sys; sys.exit(any(b'private' in open(p, 'rb').read() for p in sys.argv[1:]))",
            *tmp_path.iterdir(),
        ).returncode
        == 0
    )


@pytest.mark.contract
def test_a_store_works_on_both_sides_of_a_fork(store):
    program = """
        import os, sys, warnings
        from agentfn import SelfReference
        warnings.simplefilter("ignore")  # about forking with threads
        reference = SelfReference(sys.argv[1])
        reference.remember_experience("k", "before")
        if not os.fork():
            reference.remember_experience("k", "child")
            os._exit(0)
        os.wait()
        print(reference.remember_experience("k", "parent")["id"])
    """
    assert run_python(program, store).stdout == "exp_3\n"


@pytest.mark.parametrize("is_named", [False, True])
async def test_name_value_pairs_in_the_environment_do_not_become_a_file(tmp_path, monkeypatch, is_named):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AGENTFN_MEMORY", "host=db password=xyzzy")
    with pytest.raises(ConfigError, match="not as name=value pairs"):
        memory = SelfReference() if is_named else None
        await make_agent(ScriptedModel("ok"), self_reference=memory, self_reference_key="k").run("hi")
    assert [*tmp_path.iterdir()] == []
