"""What a client gives a turn while it runs: steering messages, and lines for a cell's `input()`."""

import asyncio
import json
import re
from contextlib import closing

from agentfn import Hooks, PyRepl
from agentfn.testing import Call
from support.rigs.stage import Stage, client_of, parts, serving, texts


async def test_a_steering_request_that_comes_again_counts_once_and_every_stream_hears_of_it(stage, store):
    async def next_queue(response):
        while b'"queued"' not in (line := await response.content.readline()):
            assert line
        return json.loads(line.removeprefix(b"data: "))[-1]["queued"]

    with serving(stage, store) as served:
        async with client_of(served) as ann:
            run_id, body = await ann.start("work"), {"text": "hurry", "request_id": "r"}
            await asyncio.to_thread(stage.holding.wait)
            async with ann.open("GET", f"runs/{run_id}/events") as response:
                answers = await asyncio.gather(*(ann.post(f"runs/{run_id}/send", body) for _ in range(5)))
                assert await next_queue(response) == ["hurry"]
                await ann.post(f"runs/{run_id}/send", body | {"text": "please"})
                assert await next_queue(response) == ["hurry", "please"]
                stage.released.set()
                while await next_queue(response):
                    pass
            assert texts(await ann.settled(run_id)) == ["work", "hurry", "please", "You said: please"]
            answers.append(await ann.post(f"runs/{run_id}/send", body))
            assert [answer.json for answer in answers] == [{"sent": True}] * 6
            assert (await ann.post(f"runs/{run_id}/send", body | {"request_id": "s"})).json == {"sent": False}


class HideDigits(Hooks):
    def redact(self, text):
        return re.sub(r"\d{4}|\w{24,}", "####", text)


async def test_input_is_answered_through_the_store_once_redacted_and_only_by_its_own_run(store):
    async def question(run_id, after=None):
        async with asyncio.timeout(60):
            while True:
                for call in parts((await ann.get(f"runs/{run_id}")).json, "tool"):
                    if call.get("asks") not in (None, after):
                        return call["asks"]
                await asyncio.sleep(0.005)

    async def answer(run_id, asked, line):
        return (await ann.post(f"runs/{run_id}/answer", {"answers": {asked["id"]: {"line": line}}})).json

    with closing(PyRepl(sandbox=False)) as repl:
        stage = Stage(*repl.toolset, hooks=[HideDigits()])
        stage.scenes["ask"] = [Call("execute_code", code="'|'.join(input('? ') for _ in range(20))"), "Done."]
        with serving(stage, store) as served:
            async with client_of(served) as ann:
                other, run_id = await ann.start("work", "other"), await ann.start("ask")
                asked = await question(run_id)
                assert await answer(other, asked, "planted") == {"answered": []}
                assert "length <= 10000" in (await answer(run_id, asked, "x" * 10_001))["error"]
                given = await asyncio.gather(*(answer(run_id, asked, "pin 1234") for _ in range(3)))
                assert [name for each in given for name in each["answered"]] == [asked["id"]]
                for number in range(19):
                    asked = await question(run_id, asked)
                    assert await answer(run_id, asked, "a" * number) == {"answered": [asked["id"]]}
                (call,) = parts(await ann.settled(run_id), "tool")
                assert await answer(run_id, asked, "late") == {"answered": []}
    lines = ["pin ####", *("a" * number for number in range(19))]
    assert call["result"] == f"value:\n{'|'.join(lines)!r}"
    assert call["text"] == "".join(f"? {line}\n" for line in lines)
