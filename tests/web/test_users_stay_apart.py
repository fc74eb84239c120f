"""Whatever mix of agents works for several users of one application, none meets another's words."""

import asyncio
import json
import random
import re
from contextlib import aclosing

import aiohttp
import pytest

from agentfn import BackgroundAgent, Context, PyRepl, SelfReference, llm_chat, llm_function
from agentfn.testing import Call, ScriptedModel
from support.helpers import collect
from support.rigs.stage import Client, Served, app_of, text_in
from support.sizes import sized

USERS = ("ann", "bob", "cy")
WAYS = (
    "nested",
    "named",
    "awaited",
    "blocking",
    "typed",
    "mapped",
    "run",
    "handed",
    "fork",
    "cell",
    "execute",
)
"""How an agent passes a task on. A task is a canary and the ways that are still to go."""

# It keeps the canary in a variable and a file, and prints all that this interpreter can find of either.
CELL = """
import glob, os
kept = globals().get("kept", []) + [{canary!r}]
open("/tmp/{canary}.note", "w").close()
print(kept, glob.glob("/tmp/*.note"), os.path.exists({store!r}))
"""
FORK = "f = runtime.selfref.fork; f.spawn({task!r}); print(f.gather_all(include_history=True))"


def owners_in(value):
    return set(re.findall(r"canary-([a-z]+)-", json.dumps(value, default=str)))


class Office:
    """Agents with memory, each of which can reach the others in every way."""

    def __init__(self, store):
        self.store, self.repl, self.taken = store, PyRepl(), set()
        self.model, memory = ScriptedModel(self.reply), SelfReference(store)

        async def awaited(message: str):
            return (await self.clerk.run(message)).response

        def blocking(message: str):
            return self.archivist.run_sync(message).response

        async def mapped(message: str):
            return [result.response async for result in self.clerk.map([message, message.split()[0]])]

        async def run(message: str):
            return (await self.runs.run(message)).response

        async def execute(code: str):
            return await self.repl.execute(code)

        async def nested(message: str, ctx: Context):
            return await ctx.forward(self.clerk(message))

        def agent(name, *more, **options):
            async def func(message: str): ...

            tools = [awaited, blocking, mapped, run, execute, nested, *self.repl.toolset, *more]
            return llm_chat(self.model, tools, name=name, self_reference=memory, **options)(func)

        @llm_function(self.model, [awaited, blocking, mapped, run, execute, nested])
        async def typed(message: str) -> str: ...

        self.clerk, self.archivist = agent("clerk"), agent("archivist", self_reference_key="archive")
        self.worker = agent("worker")
        named = agent("named", typed, self_reference_key="notes")
        billing = agent("billing", named, typed, handoffs=[lambda: self.desk])
        self.desk = agent("desk", named, typed, handoffs=[billing])
        self.runs = BackgroundAgent(self.worker, memory)

    def reply(self, request):
        """Take the next way that this agent has, and at the end repeat every canary that it knows of."""
        asked = max(i for i, message in enumerate(request.messages) if message["role"] == "user")
        canary, *ways = re.search(r"canary-.*", text_in(request.messages[asked]))[0].split()
        calls = [c["function"]["name"] for m in request.messages[asked:] for c in m.get("tool_calls", ())]
        offered = {tool["function"]["name"] for tool in request.tools}
        ways = ways[len(calls) :] if all(name.startswith("transfer") for name in calls) else []
        if ways:
            task, cell = " ".join([canary, *ways[1:]]), CELL.format(canary=canary, store=self.store)
            call = {
                "handed": Call(
                    "transfer_to_billing" if "transfer_to_billing" in offered else "transfer_to_desk"
                ),
                "fork": Call("execute_code", code=FORK.format(task=task)),
                "cell": Call("execute_code", code=cell),
                "execute": Call("execute", code=cell),
            }.get(ways[0], Call(ways[0], message=task))
            if call.name in offered:
                self.taken.add(ways[0])
                return call
        return " ".join(sorted(set(re.findall(r"canary-[a-z]+-\d+", json.dumps(request.messages)))))


def tasks_for(seed):
    """Each way on its own, and then random chains of them. The order differs from user to user."""
    pick = random.Random(seed)
    chains = [[way] for way in WAYS] + [pick.sample(WAYS, pick.randint(2, 4)) for _ in range(sized(6, 30))]
    return {user: pick.sample(chains, len(chains)) for user in USERS}


@pytest.mark.live
@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", range(sized(1, 10)))
async def test_no_request_event_or_response_holds_another_user_s_canary(tmp_path, seed):
    office = Office(store := str(tmp_path / "memory.db"))
    served = Served(lambda: app_of(office.desk, store=store, page=True)).start()

    async def visit(client, chains):
        seen = []
        for number, chain in enumerate(chains):
            turn = await client.say(f"canary-{client.user}-{number} {' '.join(chain)}", f"t{number % 2}")
            assert turn["status"] == "completed", turn
            async with aclosing(BackgroundAgent(office.desk, store).attach(turn["run_id"])) as outputs:
                seen += [turn, [event.to_dict() for event in (await collect(outputs)).events]]
        return [seen, (await client.get("threads")).json, await client.turns("t0"), await client.turns("t1")]

    try:
        async with aiohttp.ClientSession() as session:
            visits = (
                visit(Client(session, served, user), chains) for user, chains in tasks_for(seed).items()
            )
            assert [*map(owners_in, await asyncio.gather(*visits))] == [{user} for user in USERS]
    finally:
        served.stop()
        office.repl.close()
    assert office.taken == set(WAYS)
    assert {len(owners_in(request.messages)) for request in office.model.requests} == {1}
    results = [
        m["content"] for request in office.model.requests for m in request.messages if m["role"] == "tool"
    ]
    assert not [result for result in results if re.search(r"\] True", result)], "a cell can see the store"
    assert [result for result in results if re.search(r"\] False", result)]
