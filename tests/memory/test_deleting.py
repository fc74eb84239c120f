"""Every way to delete a conversation removes all of it, and nothing else."""

import asyncio
import os
import random
import sqlite3
import subprocess
import sys
import textwrap
import time
from contextlib import closing, contextmanager

import pytest

from agentfn import (
    LATER,
    AgentError,
    BackgroundAgent,
    FileToolset,
    KeyBusyError,
    SelfReference,
    StoreError,
    Tool,
    llm_function,
)
from agentfn.cli import main
from agentfn.cli.chat.saved_chats import SavedChats
from agentfn.memory import belongings
from agentfn.storage.databases import wiping
from agentfn.storage.runs import client_writes
from agentfn.testing import Call, ScriptedModel
from support.helpers import collect, eventually, make_agent, run_python
from support.sizes import sized
from support.stores import sql
from support.world import NESTING, VERBS, World, conversations_in, files_in, holds, rows_of, talk

THREAD = 'web:["desk","bob","t"]'
pytestmark = pytest.mark.usefixtures("temp")


async def thread_by_route(world, bob, said):
    await talk(bob, "t", said)
    yield
    assert (await bob.ask("DELETE", "threads/t")).status == 204


async def thread_by_method(world, bob, said):
    await talk(bob, "t", said)
    yield
    assert world.memory.delete(THREAD)
    assert (await bob.get("threads/t")).status == 404


async def thread_by_command(world, bob, said):
    await talk(bob, "t", said)
    yield
    assert main(["memory", "delete", THREAD]) == 0


async def key_with_turns_and_runs(world, bob, said):
    agent = world.agent.using(self_reference=world.memory, self_reference_key="bob", approve=LATER)
    for number, words in enumerate(said):
        await (BackgroundAgent(agent) if number % 2 else agent).run(" ".join(words))
    yield
    assert world.memory.delete("bob")


async def pruned_runs(world, bob, said):
    agent, began = world.agent.using(name="keyless"), time.time()
    for words in said:
        await BackgroundAgent(agent, world.memory).run(" ".join(words))
    yield
    sql(world.store, f"UPDATE agentfn_runs SET touched = 1 WHERE agent <> 'desk' AND touched > {began}")
    async with BackgroundAgent(agent, world.memory):
        await eventually(lambda: not sql(world.store, "SELECT 1 FROM agentfn_runs WHERE agent = 'keyless'"))
        await eventually(lambda: not any(holds(world.everything(), canary) for _, canary in said))


async def saved_chat(world, bob, said):
    history = []
    for words in said:
        history = (await world.agent.run(" ".join(words), history)).messages
    await SavedChats("desk").save(history)
    yield
    (key,) = [key for key in world.memory.list_history_keys() if key.startswith("chat/")]
    assert main(["memory", "delete", key]) == 0


async def typed_function(world, bob, said):
    calls = [Call(verb, message=canary) for verb, canary in said]

    @llm_function(ScriptedModel(calls, Call("hold", message=""), "Done."), world.tools)
    async def ask() -> str: ...

    asked = asyncio.create_task(ask())
    await eventually(lambda: world.holding)
    yield
    world.is_released = True
    await asked


OF_THREADS = [*VERBS, "attach"], ["edit", "pause"]
WAYS = {
    thread_by_route: OF_THREADS,
    thread_by_method: OF_THREADS,
    thread_by_command: OF_THREADS,
    key_with_turns_and_runs: (VERBS, ["pause"]),
    pruned_runs: ([verb for verb in VERBS if verb != "fork"], []),
    saved_chat: ([*NESTING, "say", "keyless_run", "run_with_memory"], []),
    typed_function: (NESTING, []),
}


@pytest.mark.contract
@pytest.mark.parametrize("store", ["sqlite", pytest.param("postgres", marks=pytest.mark.live)], indirect=True)
@pytest.mark.parametrize("seed", range(sized(1, 2)))
async def test_no_way_to_delete_leaves_a_canary_or_takes_what_is_another_s(world, bob, seed):
    rng = random.Random(seed)

    def script(verbs, last):
        verbs = [*rng.sample(verbs, len(verbs)), *last]
        return [(verb, f"canary{rng.getrandbits(96):024x}") for verb in verbs]

    await talk(bob.as_user("ann"), "t", script(*OF_THREADS))
    before = world.contents()
    for way, verbs in WAYS.items():
        said = script(*verbs)
        await anext(steps := way(world, bob, said))
        data = world.everything()
        assert [verb for verb, canary in said if not holds(data, canary)] == [], way
        await anext(steps, None)
        data = world.everything()
        assert [verb for verb, canary in said if holds(data, canary)] == [], way
        assert world.contents() == before, way


async def test_a_running_run_refuses_a_deletion_and_the_route_stops_it(world, bob):
    await bob.say("held_run xyzzy")
    await eventually(lambda: world.holding)
    with pytest.raises(KeyBusyError, match="a turn is running"):
        world.memory.delete(THREAD)
    assert (len(await bob.turns()), await world.job.status(world.held)) == (1, "running")
    assert (await bob.ask("DELETE", "threads/t")).status == 204
    with pytest.raises(AgentError, match="deleted"):
        await world.job.status(world.held)
    assert [*conversations_in(world.store)] == ["agentfn_schema"]


async def test_deletions_that_race_messages_and_readers_leave_nothing(world, bob):
    rng = random.Random(0)

    async def later(method, path, body=None):
        await asyncio.sleep(rng.random() / 10)
        return await bob.ask(method, path, body)

    async def post_and_read(verb):
        answer = await later("POST", "runs", {"thread": "t", "text": f"{verb} {'xyzzy' * 5}"})
        return await bob.get(f"runs/{answer.json['run_id']}/events") if answer.status == 201 else answer

    for verb in rng.choices(["say", "deep", "pause", "keyless_run"], k=sized(3, 10)):
        await bob.say(f"say {'xyzzy' * 5}")
        answers = await asyncio.gather(post_and_read(verb), *(later("DELETE", "threads/t") for _ in "ab"))
        assert {answer.status for answer in answers} <= {200, 204, 404, 409, 410}
        await bob.ask("DELETE", "threads/t")
        assert b"xyzzy" not in world.everything()
        assert [*conversations_in(world.store)] == ["agentfn_schema"]


async def test_a_helper_that_outlasts_its_turn_writes_nothing_after_the_deletion(store):
    memory, deleted, tasks = SelfReference(store), asyncio.Event(), []
    helper = make_agent(ScriptedModel("Noted."), self_reference=memory)

    async def late():
        await deleted.wait()
        await helper.run("xyzzy")

    async def leave_behind():
        tasks.append(asyncio.create_task(late()))

    agent = make_agent(ScriptedModel(Call("leave_behind"), "ok", "ok"), leave_behind, self_reference=memory)
    await agent.run("go", _self_reference_key="ann")
    memory.delete("ann")
    await agent.run("anew", _self_reference_key="ann")
    before = rows_of(store)
    deleted.set()
    with pytest.raises(AgentError, match="has been deleted"):
        await tasks[0]
    assert rows_of(store) == before


def before_write(monkeypatch, name, action):
    """Await `action` at the last moment before a client writes to the log of runs."""
    write = getattr(client_writes, name)

    async def delayed(*arguments):
        await action()
        return await write(*arguments)

    monkeypatch.setattr(client_writes, name, delayed)


@pytest.mark.parametrize("is_elsewhere", [False, True])
@pytest.mark.parametrize("has_memory", [False, True])
async def test_a_run_is_not_started_for_a_conversation_that_has_just_been_deleted(
    store, tmp_path, monkeypatch, has_memory, is_elsewhere
):
    memory, ended, tasks = SelfReference(store), asyncio.Event(), []
    of_runs = SelfReference(other := str(tmp_path / "other.db") if is_elsewhere else store)
    job = make_agent(ScriptedModel("Noted."), self_reference=of_runs if has_memory else None)

    async def late():
        await ended.wait()
        await BackgroundAgent(job, of_runs).run("xyzzy")

    async def leave_behind():
        tasks.append(asyncio.create_task(late()))

    agent = make_agent(ScriptedModel(Call("leave_behind"), "ok"), leave_behind, self_reference=memory)
    await agent.run("go", _self_reference_key="ann")
    before_write(monkeypatch, "create", lambda: asyncio.to_thread(memory.delete, "ann"))
    ended.set()
    with pytest.raises(AgentError, match="has been deleted"):
        await tasks[0]
    for each in (store, other):
        assert [name for name, rows in rows_of(each).items() if rows] == ["agentfn_schema"]


async def test_a_steering_message_that_comes_too_late_leaves_no_row(world, bob, monkeypatch):
    run_id = (await bob.ask("POST", "runs", {"thread": "t", "text": "hold xyzzy"})).json["run_id"]
    await eventually(lambda: world.holding)
    is_sending, is_deleted = [], []
    before_write(monkeypatch, "send", lambda: (is_sending.append(True), eventually(lambda: is_deleted))[1])
    sending = asyncio.create_task(bob.ask("POST", f"runs/{run_id}/send", {"text": "more"}))
    await eventually(lambda: is_sending)
    is_deleted.append(await bob.ask("DELETE", "threads/t"))
    answer = await sending
    assert answer.json == {"sent": False}
    assert [*conversations_in(world.store)] == ["agentfn_schema"]


async def test_a_store_is_wiped_although_a_linked_one_cannot_be_used(tmp_path):
    (own := tmp_path / "own").mkdir()
    memory, other = SelfReference(own / "memory.db"), tmp_path / "other.db"
    helper = make_agent(ScriptedModel("Noted."), self_reference=SelfReference(other))

    async def ask():
        await helper.run("plugh")

    await make_agent(ScriptedModel(Call("ask"), "ok"), ask, self_reference=memory).run("xyzzy")
    sql(str(other), "ALTER TABLE agentfn_runs RENAME TO away")
    with pytest.raises(StoreError, match=r"other\.db"):
        memory.delete("assistant")
    assert b"xyzzy" not in files_in(own)
    sql(str(other), "ALTER TABLE away RENAME TO agentfn_runs")
    assert memory.delete("assistant") and b"plugh" not in files_in(tmp_path)


def test_the_wiping_process_ends_if_the_file_is_damaged(tmp_path):
    (path := tmp_path / "memory.db").write_text("no database " * 100)
    done = subprocess.run([sys.executable, "-I", wiping.__file__, path], capture_output=True, timeout=10)
    assert b"not a database" in done.stderr


@pytest.mark.live
@pytest.mark.parametrize("store", ["postgres"], indirect=True)
async def test_looking_for_deletions_keeps_no_connection_that_was_given_back(store, temp, monkeypatch):
    monkeypatch.setattr(belongings, "CHECK_SECONDS", 0.2)
    memory = SelfReference(f"{store}{'&' if '?' in store else '?'}application_name=given_back")
    dump = Tool("dump", "", lambda: "xyzzy " * 50_000, too_long_to_file=True)
    agent = make_agent(ScriptedModel(Call("dump"), "ok"), dump, self_reference=memory)
    async with BackgroundAgent(agent) as runs:
        await runs.run("go")
    sql(store, "DELETE FROM agentfn_keys")
    await eventually(lambda: b"xyzzy" not in files_in(temp))
    connections = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'given_back'"
    await eventually(lambda: not sql(store, connections))


async def test_pruning_goes_on_past_a_linked_store_that_fails_and_comes_back_to_it(world, caplog):
    runs = BackgroundAgent(world.agent, world.memory)
    for _ in range(2):
        await runs.run("abroad xyzzy")
    sql(world.store, "UPDATE agentfn_runs SET touched = 1")
    sql(world.other, "ALTER TABLE agentfn_runs RENAME TO away")
    async with runs:
        await eventually(lambda: "other.db is damaged" in caplog.text)
        async with asyncio.timeout(10):
            await eventually(lambda: not sql(world.store, "SELECT 1 FROM agentfn_runs"))
            await eventually(lambda: caplog.text.count("other.db is damaged") == 2)
    sql(world.other, "ALTER TABLE away RENAME TO agentfn_runs")
    async with runs:
        await eventually(lambda: b"xyzzy" not in world.everything())


async def test_pruning_does_not_come_back_to_memory_that_a_later_run_has_gone_on_with(world, caplog):
    runs = BackgroundAgent(world.agent, world.memory)
    first = await runs.run("abroad one")
    sql(world.store, "UPDATE agentfn_runs SET touched = 1")
    sql(world.other, "ALTER TABLE agentfn_runs RENAME TO away")
    async with runs:
        await eventually(lambda: "other.db is damaged" in caplog.text)
    sql(world.other, "ALTER TABLE away RENAME TO agentfn_runs")
    await runs.run("abroad two", first.messages)
    await runs.run("say three", _run_id="due")
    sql(world.store, "UPDATE agentfn_runs SET touched = 1 WHERE id = 'due'")
    async with runs:
        await eventually(lambda: len(sql(world.store, "SELECT 1 FROM agentfn_runs")) == 1)
    (key,) = (other := SelfReference(world.other)).list_history_keys()
    assert [m["content"] for m in other.snapshot_history(key)[::2]] == ["one", "two"]


async def test_a_typed_function_comes_back_to_a_helper_s_store_that_has_failed(world, caplog):
    def fail():
        sql(world.other, "ALTER TABLE agentfn_runs RENAME TO away")

    replies = Call("abroad", message="xyzzy"), Call("fail"), "1", Call("abroad", message="Hi"), "2"

    @llm_function(ScriptedModel(*replies), [*world.tools, fail])
    async def ask() -> str: ...

    assert await ask() == "1"
    assert "other.db is damaged" in caplog.text and b"xyzzy" in world.everything()
    sql(world.other, "ALTER TABLE away RENAME TO agentfn_runs")
    assert await ask() == "2"
    assert b"xyzzy" not in world.everything()
    assert [name for name, rows in rows_of(world.other).items() if rows] == ["agentfn_schema"]


async def test_the_memory_of_a_run_that_a_typed_function_has_started_is_pruned_with_it(world):
    diary = BackgroundAgent(make_agent(world.model, self_reference=world.memory), keep_seconds=1)

    async def note():
        await diary.run("say xyzzy")

    @llm_function(ScriptedModel(Call("note"), "Done."), [note])
    async def ask() -> str: ...

    await ask()
    assert b"xyzzy" in world.everything()
    async with diary, asyncio.timeout(10):
        await eventually(lambda: b"xyzzy" not in world.everything())


async def test_pruning_spares_a_helper_s_memory_while_a_later_run_of_the_conversation_is_kept(world):
    first = await BackgroundAgent(world.agent.using(name="first"), world.memory).run("helper one")
    await BackgroundAgent(world.agent, world.memory).run("helper two", first.messages)
    sql(world.store, "UPDATE agentfn_runs SET touched = 1")
    async with BackgroundAgent(world.agent.using(name="first"), world.memory):
        await eventually(lambda: len(sql(world.store, "SELECT 1 FROM agentfn_runs")) == 1)
    (key,) = [key for key in world.memory.list_history_keys() if key.startswith("helper/")]
    assert [m["content"] for m in world.memory.snapshot_history(key)[::2]] == ["one", "two"]


@pytest.mark.parametrize("is_used_again", [True, False])
async def test_what_another_process_deletes_is_dropped_here(
    store, sandbox, new_repl, temp, monkeypatch, is_used_again
):
    monkeypatch.setattr(belongings, "CHECK_SECONDS", 2 if is_used_again else 0.05)
    world = World(store, temp.parent, new_repl(sandbox=sandbox))
    agent = world.agent.using(self_reference=world.memory, self_reference_key="ann")
    await agent.run("dump xyzzy")
    await agent.run(f"cell secret = 'xyzzy'; open('/tmp/private' if {sandbox} else '/dev/null', 'w')")
    (pid,) = (await collect(agent("cell import os; print(os.getpid())"))).results[-1].split()[-1:]
    assert b"xyzzy" in files_in(temp)
    assert (
        run_python("import sys, agentfn; agentfn.SelfReference(sys.argv[1]).delete('ann')", store).stderr
        == ""
    )
    if is_used_again:
        looked = await collect(
            agent("cell import os; print('secret' in dir(), os.path.exists('/tmp/private'))")
        )
        assert "False False" in looked.results[-1]
    else:
        await eventually(lambda: not files_in(temp) and (sandbox or not os.path.exists(f"/proc/{pid}")))


async def test_a_new_conversation_has_not_read_what_the_deleted_one_has(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    write = Call("echo_into", path="a.txt", content="new")
    model, memory = (
        ScriptedModel(Call("read_file", path="a.txt"), "ok", write, "ok"),
        SelfReference(":memory:"),
    )
    agent = make_agent(model, *FileToolset(tmp_path).toolset, self_reference=memory)
    await agent.run("read")
    memory.delete("assistant")
    assert "has not been read" in (await collect(agent("write"))).results[0]


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_long_results_do_not_outlast_their_process_for_long(temp, ending):
    program = f"""
        import os
        from agentfn import Tool, llm_chat
        from agentfn.testing import Call, ScriptedModel
        dump = Tool("dump", "", lambda: "xyzzy " * 50_000, too_long_to_file=True)
        llm_chat(ScriptedModel(Call("dump"), "ok"), [dump])(lambda message: None).run_sync("go")
        {ending}
    """
    assert run_python(program).stderr == ""
    assert (b"xyzzy" in files_in(temp)) == (ending != "pass")
    SelfReference(":memory:").delete("any")
    assert [*temp.iterdir()] == []


@pytest.mark.parametrize("is_deleted_elsewhere", [False, True])
async def test_a_stored_conversation_keeps_its_long_results_until_it_is_deleted(
    store, temp, monkeypatch, is_deleted_elsewhere
):
    program = """
        import sys
        from agentfn import SelfReference, Tool, llm_chat
        from agentfn.testing import Call, ScriptedModel
        dump = Tool("dump", "", lambda: "xyzzy " * 50_000, too_long_to_file=True)
        options = {"self_reference": SelfReference(sys.argv[1]), "self_reference_key": "ann"}
        llm_chat(ScriptedModel(Call("dump"), "ok"), [dump], **options)(lambda message: None).run_sync("go")
    """
    assert run_python(program, store).stderr == ""
    (memory := SelfReference(store)).delete("another")
    assert b"xyzzy" in files_in(temp)
    if is_deleted_elsewhere:  # on a machine with a temporary directory of its own
        monkeypatch.setattr(belongings, "CHECK_SECONDS", 0.05)
        sql(store, "DELETE FROM agentfn_keys")
        dump = Tool("dump", "", lambda: "other " * 50_000, too_long_to_file=True)
        await make_agent(ScriptedModel(Call("dump"), "ok"), dump, self_reference=memory).run("go")
    else:
        memory.delete("ann")
    await eventually(lambda: b"xyzzy" not in files_in(temp))


async def test_the_files_are_wiped_once_a_reader_has_left_although_the_deleting_process_has_ended(tmp_path):
    SelfReference(path := tmp_path / "memory.db").replace_history("k", [{"role": "user", "content": "xyzzy"}])
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM agentfn_steps").fetchall()
        deleted = run_python("import sys, agentfn; agentfn.SelfReference(sys.argv[1]).delete('k')", path)
        assert (deleted.stderr, b"xyzzy" in files_in(tmp_path)) == ("", True)
        reader.rollback()
        await eventually(lambda: b"xyzzy" not in files_in(tmp_path))


@pytest.mark.parametrize("is_large", [False, True])
async def test_no_copy_stays_of_a_row_that_sqlite_has_moved_between_pages(tmp_path, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(wiping, "REBUILT_BYTES", 0)
    rng, memory = random.Random(0), SelfReference(tmp_path / "memory.db")
    histories = {f"k{rng.getrandbits(40):010x}": [] for _ in range(60)}
    for key in rng.choices([*histories], k=1000):
        histories[key].append({"role": "user", "content": f"{key} " * rng.randint(1, 60)})
        memory.replace_history(key, histories[key])
    for key in [*histories][:40]:
        assert memory.delete(key) and (is_large or key.encode() not in files_in(tmp_path))
    kept = {key: histories.pop(key) for key in [*histories][40:]}

    def is_wiped():  # while others write
        kept[key := rng.choice([*kept])].append({"role": "user", "content": "more"})
        memory.replace_history(key, kept[key])
        stored = files_in(tmp_path)
        return not any(each.encode() in stored for each in histories)

    await eventually(is_wiped)
    assert {key: memory.snapshot_history(key) for key in kept} == kept
    assert sql(str(tmp_path / "memory.db"), "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.live
def test_deleting_works_on_a_full_disk(tmp_path):
    program = """
        import os, subprocess
        from agentfn import SelfReference, StoreError
        memory = SelfReference("memory.db")
        for key in ("xyzzy", "plugh", "kept"):
            memory.replace_history(key, [{"role": "user", "content": f"{key} {n} " * 9000} for n in range(5)])
        for key in ("xyzzy", "plugh"):
            subprocess.run("cat /dev/zero >> ballast", shell=True, capture_output=True)
            try:
                memory.replace_history("more", [{"role": "user", "content": "more " * 900_000}])
            except StoreError as error:
                print("full" in str(error), end=" ")
            print(memory.delete(key), subprocess.call(f"grep -q {key} memory.db*", shell=True), end=" ")
        print(memory.list_history_keys(), len(memory.snapshot_history("kept")))
    """
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", str(16 << 20), "--tmpfs", tmp_path]
    command = [*small_disk, "--chdir", tmp_path, sys.executable, "-c", textwrap.dedent(program)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.stderr, done.stdout) == ("", "True True 1 True True 1 ['kept'] 5\n")


HELD_CALL = """
import sys
from agentfn import SelfReference, llm_chat, llm_function
from agentfn.testing import Call, ScriptedModel

def hold():
    print("holding", flush=True)
    sys.stdin.readline()

def recall(request):
    return " ".join(message["content"] for message in request.messages if message["role"] == "user")

@llm_chat(ScriptedModel(recall), self_reference=SelfReference(sys.argv[1], lease_seconds=float(sys.argv[3])))
async def helper(message: str): ...

def answer(request):
    return request.messages[-1]["content"]

calls = Call("helper", message=sys.argv[2]), Call("hold"), Call("helper", message="again")

@llm_function(ScriptedModel(*calls, answer), [helper, hold])
def ask() -> str: ...

print(ask())
"""


@contextmanager
def held_call(store, canary, lease_seconds=8):
    """A process whose typed function has told its helper the canary, and waits for a line to ask it again."""
    command = [sys.executable, "-c", HELD_CALL, store, canary, str(lease_seconds)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "holding\n"
        yield process


async def by_a_later_call(world):
    @llm_function(ScriptedModel(Call("helper", message="Hi"), "ok"), world.tools)
    async def ask() -> str: ...

    await ask()


async def by_pruning(world):
    await (runs := BackgroundAgent(world.agent, world.memory)).run("say Hi")
    sql(world.store, "UPDATE agentfn_runs SET touched = 1")
    async with runs:
        await eventually(lambda: not sql(world.store, "SELECT 1 FROM agentfn_runs"))


@pytest.mark.parametrize("clean_up", [by_a_later_call, by_pruning])
async def test_a_killed_typed_function_s_helper_is_deleted_and_a_living_one_s_is_not(world, clean_up):
    with held_call(world.store, "plugh", lease_seconds=4) as living:
        ((first_lease,),) = sql(world.store, "SELECT max(expires) FROM agentfn_keys")
        with held_call(world.store, "xyzzy", lease_seconds=1) as killed:
            killed.kill()
        assert b"xyzzy" in world.everything()
        await asyncio.sleep(max(first_lease - time.time(), 1) + 0.1)
        await clean_up(world)
        assert b"xyzzy" not in world.everything()
        assert living.communicate("\n")[0] == "plugh again\n"
    assert [name for name, rows in rows_of(world.store).items() if rows] == ["agentfn_schema"]


async def test_a_typed_function_that_was_taken_for_dead_is_told_that_its_helper_has_forgotten(world):
    with held_call(world.store, "xyzzy", lease_seconds=600) as frozen:
        sql(world.store, "UPDATE agentfn_keys SET expires = 1")
        await by_a_later_call(world)
        assert "has been deleted" in frozen.communicate("\n")[0]
    assert [name for name, rows in rows_of(world.store).items() if rows] == ["agentfn_schema"]


async def test_a_helper_that_begins_after_its_typed_function_has_ended_is_deleted_too(world):
    helper = make_agent(world.model, self_reference=SelfReference(world.store, lease_seconds=0.2))
    is_over, late = asyncio.Event(), []

    async def note():
        await is_over.wait()
        await helper.run("say xyzzy")

    async def note_later():
        late.append(asyncio.create_task(note()))

    @llm_function(ScriptedModel(Call("note_later"), "ok"), [note_later])
    async def ask() -> str: ...

    await ask()
    is_over.set()
    await late[0]
    assert b"xyzzy" in world.everything()
    async with asyncio.timeout(20):
        while b"xyzzy" in world.everything():
            await by_a_later_call(world)
