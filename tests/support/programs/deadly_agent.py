"""An agent whose tool kills its process if the message is "kill". As a program, it serves a store's runs."""

import asyncio
import os
import sys
from contextlib import suppress

from agentfn import BackgroundAgent, SelfReference, llm_chat, tool
from agentfn.testing import Call, ScriptedModel

at_work = set()


@tool(idempotent=True)
async def work(task: str):
    """Whenever both tasks run in one process, the harmless one is under way at its death."""
    at_work.add(task)
    with suppress(TimeoutError):
        async with asyncio.timeout(float(os.environ.get("PATIENCE", 0.3))):
            while len(at_work) < 2:
                await asyncio.sleep(0.01)
    if task == "kill":
        os._exit(9)
    if "kill" in at_work:
        await asyncio.Future()


def reply(request):
    _, task, *rest = request.messages
    return "done" if rest else Call("work", task=task["content"])


@llm_chat(ScriptedModel(reply), toolkit=[work])
async def deadly(message: str):
    """Work."""


async def main(store, *tasks):
    memory = SelfReference(store, lease_seconds=0.5)
    async with BackgroundAgent(deadly, memory, max_attempts=2) as runs:
        turns = (runs.run(task, _run_id=task) for task in tasks)
        for result in await asyncio.gather(*turns, return_exceptions=True):
            print(getattr(result, "response", result))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
