"""Kills a process with background runs again and again: `run_crasher STORE KILLS`.

It prints what the processes have reported, as JSON. They are forked, so that each starts in a millisecond.
"""

import asyncio
import json
import os
import random
import signal
import sys
import time
from functools import partial

from agentfn import BackgroundAgent, EventYield, SelfReference
from support.errands import make_errands
from support.programs.crasher import in_child

AT_ONCE = 3


def verdict_on(label):
    return random.Random(label).random() < 0.8


def background(store, report):
    agent = make_errands(lambda label: report("ran", label))
    # A slow run may meet every kill before its next pause, and would then be ended for them.
    return BackgroundAgent(agent, SelfReference(store, lease_seconds=0.1), max_attempts=1000)


async def follow(runs, run_id, seq, report):
    """A client that reads on from where it was, answers one call at a time, and steers now and then."""
    report("started", run_id)  # first, or a kill in between would leave a run that nobody has heard of
    await runs.start(run_id, _run_id=run_id)
    while True:
        async for output in runs.attach(run_id, after=seq):
            if isinstance(output, EventYield):
                seq = output.origin.event_seq
                report("event", run_id, seq, output.event.timestamp.isoformat())
        if output.status != "paused":
            return report("ended", run_id)
        report("paused", run_id)
        call = output.pending[-1]
        await runs.answer(run_id, {call.id: call.kind == "external" or verdict_on(call.arguments["label"])})
        report("answered", run_id)
        if seq % 3 == 0 and await runs.send(run_id, note := f"note {os.urandom(4).hex()}"):
            report("accepted", run_id, note)


async def work(store, lines, report, goes_on):
    seen = {run_id: 0 for kind, run_id, *_ in lines if kind == "started"}
    seen |= {line[1]: line[2] for line in lines if line[0] == "event"}
    ended = {line[1] for line in lines if line[0] == "ended"}

    async def lane(number):
        while (run_id := f"task{number}") in seen or goes_on:
            if run_id not in ended:
                await follow(runs, run_id, seen.get(run_id, 0), report)
            number += AT_ONCE

    async with background(store, report) as runs:
        await asyncio.gather(*map(lane, range(AT_ONCE)))


def main(store, kills):
    dice, lines = random.Random(1), []
    for number in range(kills + 1):
        reading, writing = os.pipe()

        def report(*line, writing=writing):
            os.write(writing, f"{json.dumps(line)}\n".encode())

        pid = in_child(partial(work, store, lines, report, goes_on=number < kills))
        os.close(writing)
        with open(reading) as pipe:
            if number < kills:
                moment = dice.choice(["paused", "answered", "ran"])
                for line in map(json.loads, pipe):
                    lines.append(line)
                    if line[0] == moment:
                        break
                time.sleep(dice.choice([0, 0.002, 0.02]) * dice.random())
                os.kill(pid, signal.SIGKILL)
            lines += map(json.loads, pipe)
        assert os.waitpid(pid, 0)[1] == (signal.SIGKILL if number < kills else 0)
    print(json.dumps(lines))


if __name__ == "__main__":
    background(":memory:", print)  # so that all is imported once, before the forks
    main(sys.argv[1], int(sys.argv[2]))
