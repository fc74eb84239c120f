"""Two conversations whose tokens are counted. They run in agentfn's process."""

from itertools import cycle, islice
from typing import Any

import agentfn
from agentfn.testing import Call, ScriptedModel
from bench.clients.agentfn import agent
from bench.probes import Probes
from bench.script import WrongResult
from bench.tasks import QUESTIONS, stock


async def with_memory(probes: Probes, turns: int) -> None:
    """Halfway through, the key gains an experience, which changes the system prompt."""
    memory = agentfn.SelfReference("talk.db")
    client = probes.new_client(tool=stock, self_reference=memory, self_reference_key="bench")
    memory.remember_experience("bench", "The user runs a hardware shop.")
    for number, question in enumerate(islice(cycle(QUESTIONS), turns)):
        if number == turns // 2:
            memory.remember_experience("bench", "The user likes short answers.")
        await client.ask(question, None)
    roles = [message["role"] for message in memory.snapshot_history("bench")]
    if roles.count("user") != turns or "tool" not in roles:
        raise WrongResult("the stored conversation lacks turns, or has no tool call")


async def look_ups(probes: Probes, way: str, orders: int) -> list[dict[str, Any]]:
    """The requests of a scripted model that adds up so many orders."""
    seen = []

    def order(number: int) -> dict:
        """Look up an order."""
        seen.append(number)
        return {"number": number, "status": "shipped", "items": 3, "total": number * 10}

    calls, total = [Call("order", number=number) for number in range(orders)], str(sum(range(orders)) * 10)
    cell = Call("execute_code", code=f"print(sum(tools.order(n)['total'] for n in range({orders})))")
    repl = agentfn.PyRepl(tools=[order])
    model = ScriptedModel(*{"one by one": calls, "in one reply": [calls], "in one cell": [cell]}[way], total)
    try:
        clerk = agentfn.llm_chat(model, repl.toolset if way == "in one cell" else [order])(agent)
        result = await clerk.run(f"What do orders 0 to {orders - 1} come to?")
    finally:
        repl.close()
    if sorted(seen) != [*range(orders)] or (
        way == "in one cell" and total not in result.messages[2]["content"]
    ):
        raise WrongResult(f"the look-ups {way} have not all been made")
    return [{"messages": request.messages, "tools": request.tools} for request in model.requests]
