"""Processes for the crash tests: `crasher kills STORE COUNT` or `crasher race STORE`.

It forks them itself, so that each starts in a millisecond and the test process's threads stay out of it.
"""

import asyncio
import json
import os
import random
import signal
import sys
import time

import agentfn.memory.session
import agentfn.storage.databases.postgres
from agentfn import LLMCallEndEvent, SelfReference, ToolCallEndEvent, events_only, llm_chat
from agentfn.testing import Call, ScriptedModel


async def note(text: str):
    await asyncio.sleep(0.001)
    return f"result {text}"


def reply(request):
    last = request.messages[-1]
    if last["role"] == "user":
        return [Call("note", text=f"{last['content']} {letter}") for letter in "ab"]
    return f"answer after {last['content']}"


def make_agent(store, lease_seconds):
    @llm_chat(
        ScriptedModel(reply, chunk_size=99),
        [note],
        self_reference=SelfReference(store, lease_seconds=lease_seconds),
    )
    async def agent(message, history=None):
        pass

    return agent


async def talk(store, key, name, turns, report, lease_seconds):
    agent = make_agent(store, lease_seconds)
    for turn in range(turns):
        async for event in events_only(agent(f"{name}.{turn}", _self_reference_key=key)):
            if isinstance(event, ToolCallEndEvent):
                report(event.result)
            elif isinstance(event, LLMCallEndEvent):
                report(event.content or event.tool_calls[0].function.arguments)


def in_child(work):
    if pid := os.fork():
        return pid
    try:
        asyncio.run(work())
        os._exit(0)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)


def kills(store, count):
    """Prints each key's delivered steps. A process must finish a whole turn before it may be killed."""
    dice, delivered = random.Random(1), {}
    for number in range(int(count)):
        key = f"key-{number % 20}"  # by the time a key comes round again, its lease has nearly run out
        reading, writing = os.pipe()

        def report(text, writing=writing):
            os.write(writing, f"{text}\n".encode())

        pid = in_child(
            lambda key=key, number=number, report=report: talk(store, key, number, 10**6, report, 1)
        )
        os.close(writing)
        with open(reading) as pipe:
            lines = [pipe.readline() for _ in range(4)]
            assert lines[-1].startswith("answer"), f"the turn after kill {number} did not run"
            # However slow the machine is, most processes get into their next turn.
            lines += [pipe.readline() for _ in range(dice.choice([0, 1, 1, 2]))]
            time.sleep(dice.choice([0, 0.03]) * dice.random())
            os.kill(pid, signal.SIGKILL)
            assert os.waitpid(pid, 0)[1] == signal.SIGKILL
            delivered.setdefault(key, []).extend(line.strip() for line in lines + pipe.readlines())
    print(json.dumps(delivered))


def race(store):
    children = [in_child(lambda name=name: talk(store, "shared", name, 10, len, 8)) for name in range(8)]
    assert [os.waitpid(pid, 0)[1] for pid in children] == [0] * 8


if __name__ == "__main__":
    assert agentfn.memory.session and make_agent(":memory:", 1)  # imported once, before the forks
    {"kills": kills, "race": race}[sys.argv[1]](*sys.argv[2:])
