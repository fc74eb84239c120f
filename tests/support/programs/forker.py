"""Programs that fork while they use memory: `forker NAME STORE`.

A child that hangs is killed, and so shows as an exit code.
"""

import asyncio
import gc
import multiprocessing
import os
import signal
import socket
import sys
import threading
import warnings
from contextlib import contextmanager, suppress

from agentfn import BackgroundAgent, SelfReference, StoreError
from agentfn.testing import Call, ScriptedModel
from support.helpers import collect, make_agent

FORKS = 60


def texts(reference, key):
    return [experience["text"] for experience in reference.list_context_experiences(key)]


def exit_code_of(work, *arguments):
    child = multiprocessing.get_context("fork").Process(target=work, args=arguments)
    child.start()
    child.join(20)
    child.kill()
    child.join()
    return child.exitcode


def under_load(store, work):
    """Runs `work` in children that a tool forks, while other turns write and other stores come and go."""
    reference, done, codes = SelfReference(store), threading.Event(), []

    def fork():
        while len(codes) < FORKS and not any(codes):
            codes.append(exit_code_of(work, reference, len(codes)))
        done.set()

    async def talk(key, own):
        turns = 0
        while not done.is_set():
            agent = make_agent(ScriptedModel("ok"), self_reference=SelfReference(store) if own else reference)
            await agent.run(f"turn {turns}", [], _self_reference_key=key)
            turns += 1
        return turns

    async def main():
        forking = make_agent(ScriptedModel(Call("fork"), "done"), fork, self_reference=reference)
        talks = (talk(f"key-{n}", own=n == 0 and store != ":memory:") for n in range(4))
        return await asyncio.gather(*talks, forking.run("go"))

    *turns, _ = asyncio.run(main())
    assert codes == [0] * FORKS, codes
    assert [len(reference.list_transcripts(f"key-{n}")) for n in range(4)] == turns
    return reference


def child_reads_its_parent_s_run(store):
    began, reading = asyncio.Event(), multiprocessing.get_context("fork").Event()

    async def wait():
        began.set()
        await asyncio.to_thread(reading.wait)

    def background():
        return BackgroundAgent(make_agent(ScriptedModel(Call("wait"), "done"), wait), store)

    async def read():
        outputs = background().attach("run")
        await anext(outputs)
        reading.set()
        assert (await collect(outputs)).text == "done"

    async def main():
        await background().start("go", _run_id="run")
        await began.wait()
        # Not in an executor's thread, which the child would try to join as it exits.
        codes = []
        forking = threading.Thread(target=lambda: codes.append(exit_code_of(lambda: asyncio.run(read()))))
        forking.start()
        await asyncio.to_thread(forking.join)
        assert codes == [0]

    asyncio.run(main())


def idle_children(store):
    under_load(store, lambda *_: None)


def children_with_memory(store):
    def work(inherited, number):
        reference = inherited if number % 2 else SelfReference(store)
        agent = make_agent(ScriptedModel("ok"), self_reference=reference)
        agent.run_sync(str(number), _self_reference_key="children")

    history = under_load(store, work).snapshot_history("children")
    assert [message["content"] for message in history[::2]] == [str(number) for number in range(FORKS)]


def child_outlives_the_parent_s_connection(store):
    """The last connection to a SQLite file deletes its log, so the child's must count as one."""
    reference, (ours, theirs) = SelfReference(store), multiprocessing.Pipe()
    reference.remember_experience("k", "parent")
    if not (pid := os.fork()):
        signal.alarm(20)
        for text in ("first", "second"):
            reference.remember_experience("k", text)
            theirs.send("written")
            theirs.recv()
        os._exit(0)
    theirs.close()
    ours.recv()
    del reference
    gc.collect()
    assert exit_code_of(lambda: None) == 0
    ours.send("closed")
    ours.recv()
    seen = texts(SelfReference(store), "k")
    ours.send("end")
    assert (os.waitpid(pid, 0)[1], seen) == (0, ["parent", "first", "second"]), seen


def prefork(store):
    """As a server that has used its agent before it forks its workers, which leave with a whole shutdown."""
    reference = SelfReference(store)
    agent = make_agent(ScriptedModel(lambda _: "ok"), self_reference=reference, self_reference_key="k")
    agent.run_sync("warm up")
    workers = []
    for number in range(4):
        if not (pid := os.fork()):
            signal.alarm(40)
            for turn in range(5):
                agent.run_sync(f"{number}.{turn}")
            sys.exit()
        workers.append(pid)
    assert [os.waitpid(pid, 0)[1] for pid in workers] == [0] * 4
    assert len(agent.run_sync("last").messages) == len(SelfReference(store).snapshot_history("k")) == 44


def copy_in_the_child(store):
    def work():
        reference.remember_experience("k", "child")
        assert texts(reference, "k") == ["parent", "child"]

    reference = SelfReference(store)
    reference.remember_experience("k", "parent")
    assert (exit_code_of(work), texts(reference, "k")) == (0, ["parent"])


@contextmanager
def logging_in(url):
    """Gives the socket of a server that has not yet answered a store's thread."""

    def read():
        with suppress(StoreError):
            texts(reference, "k")

    with socket.create_server(("127.0.0.1", 0)) as server:
        reference = SelfReference(url.format(port=server.getsockname()[1]))
        (reader := threading.Thread(target=read)).start()
        connection, _ = server.accept()
    with connection:
        yield connection, reader
    reader.join()


def fork_waits_for_a_login(url):
    def hang_up():
        answered.set()
        connection.shutdown(socket.SHUT_RDWR)

    answered = threading.Event()
    with logging_in(url) as (connection, _):
        threading.Timer(0.2, hang_up).start()
        assert exit_code_of(lambda: sys.exit(not answered.is_set())) == 0


def fork_does_not_wait_for_a_silent_server(url):
    with logging_in(url) as (_, reader):
        assert (exit_code_of(lambda: None), reader.is_alive()) == (0, True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*multi-threaded, use of fork", DeprecationWarning)
    globals()[sys.argv[1]](sys.argv[2])
