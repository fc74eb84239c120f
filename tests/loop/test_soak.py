"""Seeded turns against a failing server. `make soak` runs 10,000 of them."""

import asyncio
import gc
import json
import os
import random
import re
import sys
import threading
from collections import Counter

from agentfn import AbortSignal, ModelError, ReactEndEvent, is_event_yield
from support.helpers import make_agent, other_tasks
from support.providers import protocols
from support.providers.hosts import HOSTS
from support.providers.server import CUT, HANG, Say, error

TURNS = int(os.environ.get("SOAK_TURNS", "600"))
AT_ONCE = 20
ROUNDS = 5


def answer(number):
    return f"The answer to turn {number} is {number * 3}, 确定."


def failing_replies(attempts):
    def reply(request):
        text = json.dumps(request.json)
        if "And now?" in text:
            return "Nothing more."
        number = int(re.search(r"turn (\d+)", text)[1])
        attempts[number] += 1
        dice = random.Random(f"{number} {attempts[number]}")
        calls = [] if "ran " in text else [("work", {"n": number, "part": part}) for part in "ab"]
        say = Say("" if calls else answer(number), calls, "Let me think." * dice.randrange(2), piece=6)
        fault = dice.choices([None, CUT, HANG, 429, 500, 503, 400], [70, 12, 2, 6, 4, 5, 1])[0]
        if isinstance(fault, int):
            return error(fault, retry_after_ms="1")
        if fault is not None:
            say.stop_after, say.then = dice.randrange(12), fault
        return say

    return reply


async def test_every_turn_ends_well_and_nothing_grows(server, hosts):
    attempts, runs, endings = Counter(), Counter(), Counter()
    server.keep_requests = False
    server.script(failing_replies(attempts))

    async def work(n: int, part: str):
        runs[n, part] += 1
        await asyncio.sleep(0.001)
        return f"ran {n}{part}"

    settings = {"max_retries": 3, "idle_timeout": 0.3, "first_token_timeout": 0.3}
    # Nearly every named provider is on Chat Completions, so the other protocols get more weight.
    rarer = [hosts.model(name, **settings) for name in ("anthropic", "anthropic", "openai")]
    rarer += [server.model(api, **settings) for api in protocols.CHECKS]
    models = [hosts.model(name, **settings) for name in HOSTS] + rarer * 2
    agents = [make_agent(model, work, stream=s) for model in models for s in (True, True, False)]

    async def turn(number):
        dice, signal = random.Random(number), AbortSignal()
        abort_at = dice.randrange(40) if dice.random() < 0.15 else None
        if dice.random() < 0.1:
            asyncio.get_running_loop().call_later(dice.random() / 20, signal.abort)
        agent = dice.choice(agents)
        try:
            async for output in agent(f"turn {number}", _abort_signal=signal):
                if is_event_yield(output):
                    end = output.event
                    if output.origin.event_seq == abort_at:
                        signal.abort()
            history, ending = output.messages, "aborted" if end.extra.get("aborted") else "answered"
            assert (
                answer(number).startswith(output.response)
                if ending == "aborted"
                else output.response == answer(number)
            )
        except ModelError as failure:
            history, ending = failure.messages, type(failure).__name__
        assert isinstance(end, ReactEndEvent)
        protocols.check_history(history)
        counts = [runs.pop((number, part), 0) for part in "ab"]
        assert counts == [1, 1] if ending == "answered" else max(counts) <= 1
        endings[ending] += 1
        if dice.random() < 0.3:  # however it ended, its own provider and any other take the history
            follower = dice.choice([agent, dice.choice(agents)])
            assert (await follower.run("And now?", history)).response == "Nothing more."

    async def worker(numbers):
        for number in numbers:
            await turn(number)

    samples = []
    for start in range(0, TURNS, TURNS // ROUNDS):
        numbers = iter(range(start, start + TURNS // ROUNDS))
        await asyncio.gather(*(worker(numbers) for _ in range(AT_ONCE)))
        await server.settled()
        attempts.clear()
        await asyncio.sleep(0.1)
        gc.collect()
        assert not other_tasks()
        assert server.connections <= AT_ONCE
        samples.append((len(os.listdir("/dev/fd")), threading.active_count(), sys.getallocatedblocks()))

    print(f"\n{dict(endings)}\n(files, threads, allocated blocks) after each fifth: {samples}")
    files, threads, blocks = zip(*samples, strict=True)
    assert max(files) <= files[0] + 2 * AT_ONCE and max(threads) <= threads[0]
    assert blocks[-1] - blocks[1] < 5000  # a turn that leaked would leave over a hundred blocks behind
    assert endings.total() == TURNS
    assert endings["answered"] > TURNS / 2 and endings["aborted"] > TURNS / 20 and len(endings) > 3
