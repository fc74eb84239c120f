"""The agent whose conversations are in `tests/formats/store-*.sql`, and the reading of such a store.

Earlier releases import this too, to write those files, so it uses only what all of them have.
"""

import asyncio
import base64
import hashlib
import json
import re
import sqlite3
from contextlib import aclosing, asynccontextmanager, closing

from agentfn import ImgUrl, ToolError, llm_chat, tool
from agentfn.testing import Call, Reply, ScriptedModel
from support.paths import FORMATS
from support.stores import sql

STEERING = {"text": "Be quick.", "request_id": "once"}
PICTURE = "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"canary" * 130).decode()
SCENES = {
    "add": [Reply("Let me see.", [Call("add", a=2, b=3)], reasoning="A sum."), "It is 5, 世界."],
    "draw": [[Call("add", a=1, b=1), Call("draw")], "There it is."],
    "faults": [[Call("jam"), Call("decline"), Call("clerk", message="draw")], "Two have failed."],
    "refund": [[Call("draw"), Call("refund", order=7)], "That is settled."],
    "long": ["This reply is stored as a long text. " * 30],
    "promise": ["I guarantee it.", "It should arrive."],
    "slow": ["This is the first half, and then it is held up. This is the second half."],
    "work": [[Call("draw"), Call("work")], "The work is over."],
}


def _reply(request):
    if not request.tools:
        return "They have counted."
    for at, message in reversed([*enumerate(request.messages)]):
        if message["role"] == "user" and (scene := SCENES.get(str(message["content"]))):
            replies = sum(each["role"] == "assistant" for each in request.messages[at:])
            return scene[replies] if replies < len(scene) else "Noted."
    return "Noted."


class _Model(ScriptedModel):
    async def attempt_reply(self, call):
        async for batch in super().attempt_reply(call):
            yield batch
            if "first half" in repr(batch):
                await self.hold()


def make_desk(memory, holds=False):
    """Its `log` says what has happened. If it `holds`, the scenes "slow" and "work" never end."""
    log, model = [], _Model(_reply, chunk_size=30, context_window=4000)

    async def hold():
        if holds:
            log.append("held")
            await asyncio.Event().wait()

    def add(a: int, b: int):
        return a + b

    def draw():
        log.append("draw")
        return "A chart.", ImgUrl(PICTURE)

    def jam():
        raise OSError("the printer is jammed")

    def decline():
        raise ToolError("The shop is closed.")

    @tool(requires_approval=True)
    def refund(order: int):
        log.append(f"refund {order}")
        return {"refunded": order}

    async def work():
        log.append("work")
        await hold()

    @llm_chat(model, toolkit=[add, draw], stream=True, self_reference=memory)
    async def clerk(message: str):
        """You are the clerk."""

    @llm_chat(
        model, toolkit=[add, draw, jam, decline, refund, work, clerk], stream=True, self_reference=memory
    )
    async def desk(message, history=None):
        """You are the desk."""

    model.hold = hold
    return desk, log


def make_office(memory):
    """For stores from version 6 on. Its `log` has the orders that it has refunded."""
    log = []

    @tool(approved_by="manager")
    def refund(order: int):
        log.append(order)
        return "A receipt.", ImgUrl(PICTURE)

    def reply(request):
        said = request.messages[-1]["content"]
        return Call("refund", order=int(said)) if str(said).isdigit() else "Noted."

    model = ScriptedModel(reply, prices={"input": 1, "output": 2})
    return llm_chat(model, [refund], name="office", self_reference=memory)(lambda message: None), log


def setup(run_data):
    """Bob's answers are reviewed."""
    from agentfn import Hooks

    class Guardrail(Hooks):
        def review(self, ctx, answer):
            return "Say it with no guarantee." if "guarantee" in answer else None

    return {"hooks": [Guardrail()]} if run_data == {"user": "bob"} else {}


def make_coder(memory):
    """It runs its message as a cell."""
    from agentfn import LATER, PyRepl
    from support.cells import obey

    log = []

    @tool(requires_approval=True)
    def refund(order: int):
        log.append(order)
        return {"refunded": order}

    @llm_chat(ScriptedModel(obey), PyRepl(tools=[refund]).toolset, self_reference=memory, approve=LATER)
    async def coder(message): ...

    return coder, log


@asynccontextmanager
async def hotel_clerk(memory, folder):
    """Its one call asks three forms, and its answer is that call's result."""
    from support.mcp_helpers import Hotel

    def reply(request):
        last = request.messages[-1]
        return last["content"] if last["role"] == "tool" else Call("pay", city="Oslo")

    async with Hotel(folder).stdio() as hotel:

        @llm_chat(ScriptedModel(reply), hotel.toolset, self_reference=memory)
        async def clerk_of_hotel(message): ...

        yield clerk_of_hotel


def sorting_job(memory, fails=False):
    """For stores from version 9 on. It gives the job, and the model that is asked."""
    from typing import Literal

    from agentfn import Limits, llm_function

    def reply(request):
        return ValueError() if fails and "odd" in str(request.messages) else '{"世界": "bug"}'

    @llm_function(model := ScriptedModel(reply, prices={"input": 1, "output": 2}), temperature=0)
    async def sort(ticket: dict | ImgUrl | str) -> dict[str, Literal["bug", "bill"]]:
        """Sort it for {team}."""

    inputs, budget = ["plain", {"tags": {"a", "b"}}, ImgUrl(PICTURE), "odd"], Limits(model_calls=4)
    return sort.job(inputs, name="sorting", store=memory, budget=budget, _template_params={"team": 1}), model


def load(name, store):
    run_script((FORMATS / f"{name}.sql").read_text(), store)


def run_script(script, store):
    if "://" in store:  # the two databases differ only in how bytes are written
        sql(store, re.sub(r", X'(?=[0-9a-f]+'\))", r", '\\x", script))
    else:
        with closing(sqlite3.connect(store)) as connection:
            connection.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {script}; COMMIT")


def shown_keys(memory):
    return {
        key: [
            memory.list_transcripts(key),
            memory.snapshot_history(key),
            memory.list_context_experiences(key),
        ]
        for key in memory.list_history_keys()
    }


def _set_in(data):
    """Without the fields that are None, since a later release may have more of those."""
    if isinstance(data, dict):
        return {name: _set_in(value) for name, value in data.items() if value is not None}
    return [*map(_set_in, data)] if isinstance(data, list) else data


async def shown_events(client, run_id, count, fields):
    """The type of each event, and a digest of its history and its `fields`, which are noted if not known."""
    shown = []
    async with aclosing(client.attach(run_id)) as outputs:
        async for output in outputs:
            data = output.event.to_dict()
            values = [
                output.messages,
                *(data[name] for name in fields.setdefault(data["event_type"], [*data])),
            ]
            digest = hashlib.sha256(json.dumps(_set_in(values), sort_keys=True).encode()).hexdigest()
            shown.append(f"{data['event_type']} {digest[:8]}")
            if len(shown) == count:
                break
    return shown
