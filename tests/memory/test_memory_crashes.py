"""Memory under kill -9 and under several processes, on each store."""

import json
import subprocess

import pytest

from agentfn import SelfReference
from support.paths import program
from support.sizes import pooled_only_if_long, sized


def crasher(*arguments):
    done = subprocess.run([*program("crasher"), *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.timeout(600)
@pytest.mark.contract
@pooled_only_if_long
def test_kills_lose_no_delivered_step(store):
    kills = sized(40, 200)
    delivered = json.loads(crasher("kills", store, str(kills)))
    reference, interrupted = SelfReference(store), 0
    for key, steps in delivered.items():
        history = reference.snapshot_history(key)
        stored = {
            message["content"] or message["tool_calls"][0]["function"]["arguments"] for message in history
        }
        assert set(steps) <= stored
        interrupted += sum(str(message["content"]).startswith("Error") for message in history)
    print(f"{interrupted} calls interrupted")
    assert sum(map(len, delivered.values())) > 4 * kills
    assert interrupted > kills / 10, "the kills should have hit the middle of turns"


@pytest.mark.contract
def test_eight_processes_on_one_key_lose_and_interleave_no_turn(store):
    crasher("race", store)
    history = [message["content"] for message in SelfReference(store).snapshot_history("shared")]
    names = history[::5]
    assert sorted(names) == [f"{process}.{turn}" for process in range(8) for turn in range(10)]
    assert history == [
        t for n in names for t in (n, None, f"result {n} a", f"result {n} b", f"answer after result {n} b")
    ]
