"""Kills the host of a 50-cell job again and again: `cell_killer STORE DIRECTORY SANDBOX KILLS`.

The model does as it is told. After each interruption it checks that the variables are those of the cell that
it has been named, and goes on from there. Every cell is unique, and notes in a file that it has begun.
"""

import asyncio
import json
import os
import random
import re
import signal
import sys
import time

import agentfn.memory.session
import agentfn.storage.databases.postgres
from agentfn import PyRepl, SelfReference, llm_chat
from agentfn.testing import Call, ScriptedModel

STEPS = 50
STORE, DIRECTORY, SANDBOX, KILLS = sys.argv[1:]
CELL = """# step {step} of try {attempt}
import collections, os, time
with open('cells', 'a') as log: print({attempt!r}, file=log)
steps = globals().get('steps', collections.deque()); steps.append({step})
tools.note({attempt!r})
time.sleep(0.005)
bulk = bytes([{step}]) * 700_000
"""
CHECK = """# check {step}
print([*globals().get('steps', [])], globals().get('bulk', [-1])[-1], 'expected', {step})"""


def note(attempt: str):
    with open(f"{DIRECTORY}/tools", "a") as log:
        print(attempt, file=log)


def reply(request):
    messages, attempt = request.messages, os.urandom(6).hex()
    if str(messages[-1]["content"]).startswith("<resumed>"):
        named = re.search(r"as the cell \w+ \(`# (?:step|check) (-?\d+)", messages[-1]["content"])
        return Call("execute_code", code=CHECK.format(step=named[1] if named else -1) + f" # {attempt}")
    calls = [json.loads(m["tool_calls"][0]["function"]["arguments"]) for m in messages if m.get("tool_calls")]
    step = int(calls[-1]["code"].split()[2]) + 1 if calls else 0
    if calls and calls[-1]["code"].startswith("# result"):
        return messages[-1]["content"].rpartition("\n")[2]
    code = CELL.format(step=step, attempt=attempt) if step < STEPS else f"# result {STEPS}\n[*steps]"
    return Call("execute_code", code=code)


async def work(progress):
    repl = PyRepl(working_directory=DIRECTORY, sandbox=SANDBOX == "True", tools=[note])
    memory = SelfReference(STORE, lease_seconds=0.5)

    @llm_chat(ScriptedModel(reply, chunk_size=999), repl.toolset, self_reference=memory, max_tool_calls=None)
    async def job(message):
        pass

    async for output in job.resume() if memory.has_history("job") else job("go"):
        if getattr(getattr(output, "event", None), "tool_name", None) == "note":
            os.write(progress, b".")


def host():
    """Starts one, and gives its process id and a pipe that has a byte for each event of its tool."""
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            asyncio.run(work(writing))
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(0)
    os.close(writing)
    return pid, open(reading, "rb", 0)


def main():
    assert agentfn.memory.session and PyRepl  # imported once, before the forks
    dice, kills = random.Random(1), 0
    for attempt in range(int(KILLS) + 1):
        pid, progress = host()
        with progress:
            seen = [progress.read(1) for _ in range(dice.choice([1, 2, 3, 4]))]
            if attempt < int(KILLS) and seen[-1]:
                time.sleep(dice.random() * 0.04)
                os.kill(pid, signal.SIGKILL)
            kills += os.waitpid(pid, 0)[1] == signal.SIGKILL
    history = SelfReference(STORE).snapshot_history("job")
    checks = re.findall(
        r"^(\[.*\]) (-?\d+) expected (-?\d+)$", "\n".join(str(m["content"]) for m in history), re.M
    )
    wrong = [each for each in checks if each != (str([*range(int(each[2]) + 1)]), each[2], each[2])]
    steps = json.loads(history[-1]["content"])
    print(json.dumps({"kills": kills, "checks": len(checks), "wrong": wrong, "steps": steps}))


if __name__ == "__main__":
    main()
