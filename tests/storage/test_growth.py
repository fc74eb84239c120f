"""What a conversation takes on disk grows in line with what is said and attached."""

import base64
import os
import random
from contextlib import asynccontextmanager
from itertools import count

import psycopg
import pytest

from agentfn import Audio, Document, ImgUrl, SelfReference, UserChatMessage
from agentfn.testing import Call
from support.helpers import PDF, PNG, WAV, add, collect, eventually, make_agent
from support.providers.server import Say
from support.rigs.stage import Stage, client_of, parts, serving
from support.sizes import repeated_on, sized
from support.stores import sql

pytestmark = [
    pytest.mark.contract,
    pytest.mark.parametrize("store", ["sqlite", repeated_on("postgres")], indirect=True),
]

FILE_BYTES = 100_000
KINDS = {"image/png": PNG, "application/pdf": PDF, "text/plain": b"Notes: ", "audio/wav": WAV}

_seeds = count()


def words(size):
    """Text that PostgreSQL cannot compress."""
    return base64.b85encode(random.Random(next(_seeds)).randbytes(size)).decode()[:size]


def new_file(number):
    """The data URL of a file that no other call gives. The kinds take turns."""
    kind, start = [*KINDS.items()][number % len(KINDS)]
    return f"data:{kind};base64,{base64.b64encode(start + words(FILE_BYTES).encode()).decode()}"


def attachment(url):
    return (ImgUrl if "image" in url[:10] else Audio if "audio" in url[:10] else Document)(url)


def on_disk(store):
    """With free pages and indexes. PostgreSQL's dead rows are left out, as it reuses their room."""
    if "://" not in store:
        assert sql(store, "PRAGMA wal_checkpoint(TRUNCATE)")[0][0] == 0
        return os.path.getsize(store)
    with psycopg.connect(store, autocommit=True) as connection:
        tables = "FROM pg_tables WHERE tablename LIKE 'agentfn%'"
        for (table,) in connection.execute(f"SELECT tablename {tables}").fetchall():
            connection.execute(f"VACUUM FULL {table}")
        ((size,),) = connection.execute(f"SELECT sum(pg_total_relation_size(tablename::text)) {tables}")
        return size


@asynccontextmanager
async def user_of(stage, store):
    """A user, and a function that gives the bytes which the store has gained since her first turn."""
    with serving(stage, store) as served:
        async with client_of(served, agent=stage.agent.__name__) as ann:
            await ann.say("hello", thread="other")
            before = on_disk(store)
            yield ann, lambda: on_disk(store) - before


async def test_a_thread_of_short_turns(store):
    turns = sized(30, 300)
    async with user_of(Stage(), store) as (ann, gained):
        for number in range(turns):
            await ann.say(f"This is message {number}.")
        assert gained() < turns * 10_000


async def test_a_thread_of_files_and_then_a_word(store):
    files = sized(8, 40)
    async with user_of(Stage(), store) as (ann, gained):
        for number in range(files):
            await ann.say("Look.", files=[{"url": new_file(number)}])
        with_files = gained()
        assert files * FILE_BYTES < with_files < files * FILE_BYTES * 1.5
        for _ in range(5):
            await ann.say("ok")
        assert gained() - with_files < 5 * 15_000


async def by_tool(ann, stage, url):
    stage.picture = attachment(url)
    await ann.say("fetch")


async def by_steering(ann, stage, url):
    stage.released.clear(), stage.holding.clear()
    run_id = await ann.start("work")
    await eventually(stage.holding.is_set)
    assert (await ann.post(f"runs/{run_id}/send", {"text": "Look.", "files": [{"url": url}]})).json["sent"]
    stage.released.set()
    await ann.settled(run_id)


async def by_answer(ann, stage, url):
    name = words(8).encode().hex()
    asked = {"id": name, "role": "user", "content": "pick"}
    await ann.ag_ui(asked)
    (call,) = parts((await ann.turns())[-1], "tool")
    kind, data = url.removeprefix("data:").split(";base64,")
    file = {"type": "document", "source": {"type": "data", "value": data, "mimeType": kind}}
    answer = await ann.ag_ui(asked, {"id": "a", "role": "tool", "toolCallId": call["id"], "content": [file]})
    assert answer.types[-1] == "RUN_FINISHED"


async def by_edit(ann, stage, url):
    name = words(8).encode().hex()
    for text in ("Look.", "Look again."):
        await ann.say(text, files=[{"url": url}], message_id=name)


@pytest.mark.parametrize("attach", [by_tool, by_steering, by_answer, by_edit])
async def test_a_file_is_stored_once_however_it_comes(store, attach):
    def fetch():
        return stage.picture

    stage, urls = Stage(fetch), [*map(new_file, range(sized(4, 12)))]
    stage.scenes["fetch"] = [Call("fetch"), "Here it is."]
    async with user_of(stage, store) as (ann, gained):
        for url in urls:
            await attach(ann, stage, url)
        sent = str(stage.model.requests[-1].messages)
        assert [sent.count(url.partition(",")[2]) for url in urls] == [1] * len(urls)
        assert gained() < len(urls) * FILE_BYTES * 1.6


async def test_a_file_in_plain_memory_is_stored_once_though_the_history_is_replaced(store):
    memory, stage = SelfReference(store), Stage()
    agent, urls = (
        make_agent(stage.model, self_reference=memory, self_reference_key="k"),
        [*map(new_file, range(8))],
    )
    await collect(agent("hello"))
    before = on_disk(store)
    for url in urls:
        await collect(agent(UserChatMessage.multimodal("Look.", attachment(url))))
        memory.replace_history("k", [{"role": "user", "content": words(9)}, *memory.snapshot_history("k")])
    assert len(urls) * FILE_BYTES < on_disk(store) - before < len(urls) * FILE_BYTES * 1.2


async def test_ten_times_the_tool_calls_or_the_chunks(store):
    stage = Stage(max_tool_calls=None)

    def in_use():
        """Without free pages, which one case leaves and the next one fills."""
        if "://" not in store:
            sql(store, "VACUUM")
        return gained()

    async def cost_of(*scene):
        stage.scenes["go"], before = scene, in_use()
        assert (await ann.say("go", thread=words(8).encode().hex()))["status"] == "completed"
        return in_use() - before

    async with user_of(stage, store) as (ann, gained):
        few, many = [
            await cost_of(*(Call("add", a=n, b=1) for n in range(calls)), "Done.") for calls in (15, 150)
        ]
        assert many < 12 * few
        few, many = [await cost_of(" ".join(words(7) for _ in range(chunks))) for chunks in (1000, 10_000)]
        assert many < 12 * few


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
async def test_a_reply_and_its_reasoning_are_stored_once(store, server, api):
    def reply(request):
        calls = [("add", {"a": 1, "b": 2})] * (len(server.requests) % 2)
        return Say(words(3000), calls, reasoning=words(7000), piece=100)

    stage, turns = Stage(), sized(4, 12)
    stage.agent = make_agent(server.script(reply).model(api), add)
    async with user_of(stage, store) as (ann, gained):
        for _ in range(turns):
            await ann.say("Think.")
        assert gained() < len(server.requests) * 30_000
    assert sql(store, "SELECT sum(length(data)) FROM agentfn_texts") == [(len(server.requests) * 10_000,)]
