"""Large, repetitive and slow bodies, and limits under many requests at once."""

import asyncio
import base64
import json
import os
import random
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.clock import skip_ahead
from support.helpers import PDF, eventually
from support.paths import ROOT
from support.rigs.stage import client_of, serving, texts
from support.sizes import pooled_only_if_long, sized

JSON = {"Content-Type": "application/json"}
MESSAGE = '{"id":"m","role":"user","content":"hi","parts":[{"type":"text","text":"hi"}]}'
AG_UI = '{"threadId":"x","runId":"r",%s}'
AI_SDK = '{"id":"x",%s}'

# Each has a hole, "@", for many items. Whatever fills it, the request is wrong.
FRAMES = {
    "runs": ['{"thread":"x","files":[@]}', '{"thread":[@]}', '{"thread":"x","odd":[@]}', "[@]", '{"text":[@'],
    "runs/RUN/send": ['{"files":[@]}', '{"text":[@]}'],
    "runs/RUN/answer": ['{"answers":{"a":[@]}}', '{"answers":[@]}'],
    "ag-ui": [
        AG_UI % '"messages":[@]',
        AG_UI % '"messages":[{"id":"m","role":"user","content":[@]}]',
        AG_UI % '"messages":[],"state":[@]',
        *(AG_UI % f'"messages":[{MESSAGE}],"{name}":[@]' for name in ("tools", "context", "resume")),
    ],
    "ai-sdk": [
        AI_SDK % '"messages":[@]',
        AI_SDK % '"messages":[{"id":"m","role":"user","parts":[@]}]',
        AI_SDK % '"message":{"id":"m","role":"assistant","parts":[@]}',
        AI_SDK % '"extra":[@]',
    ],
}
ITEMS = [
    *("0", "1e400", "null", '""', '"\\ud83d"', '"\\\\"', "{}", "[]", "[[[[]]]]", '{"a":0}', '"', "[", "\\"),
    *(MESSAGE, '{"type":"text","text":"a"}', '{"url":"data:,a"}', '{"name":"a","description":"","value":""}'),
]


def filled(frame, item, count):
    return frame.replace("@", ",".join([item] * count))


def with_tool(**schema):
    tools = json.dumps({"a": {"parameters": schema}})
    return AI_SDK % f'"messages":[{MESSAGE}],"tools":{tools}'


def known_to_be_costly():
    long, keys = "x" * 8_000_000, ",".join(f'"{n}":0' for n in range(200_000))
    doubling = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(9)}
    for path, frames in FRAMES.items():
        yield path, filled(frames[0], "0", 4_000_000)
        yield path, filled(frames[0], "0", sized(100_000, 490_000))
    yield "runs", f'{{"thread":"x",{keys}}}'
    yield "runs", f'{{"{long}":0}}'
    yield "runs", f'{{"thread":"x","files":[{{"url":"data:,{"%00" * 3_000_000}"}}]}}'
    yield "runs", f'{{"thread":"x","files":[{{"url":"data:{";" * sized(9_000_000, 30_000_000)},"}}]}}'
    yield "runs/RUN/answer", f'{{"answers":{{"{long}":0}}}}'
    yield "ag-ui", AG_UI % f'"messages":[{{"id":"m","role":"{long}"}}]'
    yield "ag-ui", filled(AG_UI % f'"messages":[{MESSAGE}],"context":[@]', ITEMS[-1], 10_000)
    yield "ai-sdk", AI_SDK % f'"messages":[{MESSAGE}],"tools":{{"{long}":{{}}}}'
    yield "ai-sdk", with_tool(prefixItems=[{"const": n} for n in range(100_000)])
    yield "ai-sdk", with_tool(**{"$ref": "#/$defs/d0", "$defs": doubling | {"d9": {"enum": [long]}}})


def drawn(rounds):
    choices = random.Random(30)
    places = [(path, frame) for path, frames in FRAMES.items() for frame in frames]
    for path, frame in places * rounds:
        item = choices.choice(ITEMS)
        size = choices.choice([100_000, 600_000, sized(1_500_000, 30_000_000)])
        yield path, filled(frame, item, size // (len(item) + 1))


@contextmanager
def capped_server(*arguments):
    """The server, and a function that gives one of its figures for memory, in bytes."""
    command = [sys.executable, "-m", "support.programs.capped_server", *arguments]
    path = os.pathsep.join([str(ROOT / "tests"), *sys.path])
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"PYTHONPATH": path}) as server:

        def memory(name):
            return 1024 * int(
                re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]
            )

        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{int(server.stdout.readline())}"), memory
        finally:
            server.kill()


@pytest.mark.slow
@pytest.mark.timeout(sized(120, 900))
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
async def test_malformed_and_repetitive_bodies_get_a_short_4xx_from_a_server_with_little_memory(tmp_path):
    with capped_server(tmp_path / "web.db") as (served, memory):
        async with client_of(served) as ann:
            run_id, idle, largest = (await ann.say("refund"))["run_id"], memory("VmHWM"), 0
            smallest_first = sorted(known_to_be_costly(), key=lambda each: len(each[1]))
            for path, body in chain(smallest_first, drawn(sized(1, 30))):
                async with asyncio.timeout(30):
                    pieces = as_stream(body.encode())
                    answer = await ann.ask("POST", path.replace("RUN", run_id), data=pieces, headers=JSON)
                largest = max(largest, len(body))
                about = (path, body[:150], answer.text[:300])
                assert (answer.status in (400, 413, 422), len(answer.text) < 1000) == (True, True), about
                assert memory("VmHWM") - idle < 64 * 2**20 + 6 * largest, about
            for path in (f"runs/{run_id}/abort", "threads/t/abort"):  # these read no body
                assert (await ann.ask("POST", path, data=b"[0," * 100_000, headers=JSON)).status == 204


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("size", [4_000_000, pytest.param(20_000_000, marks=pytest.mark.long)])
async def test_three_large_pdfs_in_a_thread_fit_into_a_server_with_little_memory(server, tmp_path, size):
    """Anthropic's protocol takes the most, since its base64 is a copy without the data URL's header."""
    server.keep_requests = False
    server.script(lambda request: str(int(request.headers["content-length"]) * 3 // 4 // size))
    with capped_server(tmp_path / "web.db", "anthropic", server.url) as (served, memory):
        async with client_of(served) as ann:
            await ann.say("Hello.")
            idle = memory("VmHWM")
            for number in (1, 2, 3):
                pdf = base64.b64encode(PDF + random.Random(number).randbytes(size)).decode()
                body = {
                    "thread": "t",
                    "text": "Look.",
                    "files": [{"url": f"data:application/pdf;base64,{pdf}"}],
                }
                started = await ann.ask(
                    "POST", "runs", data=as_stream(json.dumps(body).encode()), headers=JSON
                )
                assert texts(await ann.settled(started.json["run_id"]))[-1] == str(number)
            assert texts(await ann.say("ok")) == ["ok", "3"]
            assert memory("VmHWM") - idle < 48 * 2**20 + 8 * 3 * size


async def as_stream(data):
    yield data


async def test_punctuation_in_a_text_counts_towards_no_limit(ann):
    body = json.dumps({"thread": "t", "text": "hi", "message_id": '\\",[{' * 200_000})
    answer = await ann.ask("POST", "runs", data=as_stream(body.encode()), headers=JSON)
    assert (answer.status, answer.json["field"]) == (422, "message_id")


async def begin_upload(served, user, sent, length=30 * 2**20):
    reader, writer = await asyncio.open_connection("127.0.0.1", served.port)
    headers = {"Host": "a", "Authorization": f"Bearer {user}", "Content-Length": length, **JSON}
    lines = ["POST /desk/runs HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    writer.write("\r\n".join(lines).encode() + b" " * sent)
    await writer.drain()
    return reader, writer


@pytest.mark.parametrize("trickle", [b"", b" "])
async def test_a_body_that_stalls_or_trickles_is_given_up(ann, served, trickle):
    reader, writer = await begin_upload(served, "ann", 1000)
    with closing(writer):
        status = asyncio.create_task(reader.readline())
        for _ in range(3):
            await ann.get("threads")  # by now the server has read what was sent
            assert not status.done()
            writer.write(trickle)
            await skip_ahead(2)
        await skip_ahead(5)
        assert b" 408 " in await asyncio.wait_for(status, 5)


async def test_one_user_s_bodies_take_only_so_much_memory_at_once(ann, served):
    uploads = [await begin_upload(served, "ann", 28 * 2**20) for _ in range(5)]
    lines = [asyncio.create_task(reader.readline()) for reader, _ in uploads]
    try:
        (first, *_), _ = await asyncio.wait(lines, timeout=5, return_when=asyncio.FIRST_COMPLETED)
        assert b" 429 " in first.result()
        await ann.as_user("bob").say("hi")
    finally:
        for _, writer in uploads:
            writer.close()
        await asyncio.wait(lines)


@pytest.mark.contract
@pooled_only_if_long
async def test_the_limit_on_steering_messages_holds_when_they_come_at_once(stage, store):
    with serving(stage, store) as one, serving(stage, store) as other:
        async with client_of(one) as ann, client_of(other) as ann_too:
            run_id = await ann.start("work")
            # A message that comes before the first model call is echoed, which would end the turn.
            await eventually(stage.holding.is_set)
            answers = [await ann.post(f"runs/{run_id}/send", {"text": "more"}) for _ in range(95)]
            sends = [each.post(f"runs/{run_id}/send", {"text": "more"}) for each in [ann, ann_too] * 10]
            answers += await asyncio.gather(*sends)
            assert [answer.json for answer in answers if answer.status != 429] == [{"sent": True}] * 100
            assert len((await ann.turns())[0]["queued"]) == 100
