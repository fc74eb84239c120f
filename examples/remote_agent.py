"""A client of an agent that runs on workers. Needs the `temporal` extra, Temporal and PostgreSQL.

export TEMPORAL_ADDRESS=localhost:7233 AGENTFN_MEMORY=postgresql://localhost/agents
agentfn worker examples/remote_agent.py:clerk &
python examples/remote_agent.py
"""

import asyncio
import os
from contextlib import aclosing

from agentfn import LLMChunkArriveEvent, ToolCallEndEvent, events_only, llm_chat, tool
from agentfn.integrations.temporal import RemoteAgent


@tool(idempotent=True)
def stock(item: str) -> int:
    """How many of an item are in stock."""
    return {"bolt": 120}.get(item, 0)


@llm_chat(os.environ.get("AGENTFN_MODEL", "local"), toolkit=[stock], stream=True)
async def clerk(message: str):
    """Answer questions about the warehouse. Look numbers up with the tools."""


async def main():
    remote = RemoteAgent(clerk, temporal=os.environ["TEMPORAL_ADDRESS"], memory=os.environ["AGENTFN_MEMORY"])

    async with aclosing(events_only(remote("How many of the item 'bolt' are in stock?"))) as events:
        async for event in events:
            if isinstance(event, ToolCallEndEvent):
                print(f"{event.tool_name}({event.arguments}) -> {event.result}")
                break  # the run goes on without us

    # Any process that knows these two values can read the rest.
    run_id, seen = event.origin.session_id, event.origin.event_seq
    async for event in events_only(remote.attach(run_id, after=seen)):
        if isinstance(event, LLMChunkArriveEvent):
            print(event.delta, end="", flush=True)
    print()


if __name__ == "__main__":
    if not {"TEMPORAL_ADDRESS", "AGENTFN_MEMORY"} <= os.environ.keys():
        raise SystemExit(__doc__)
    asyncio.run(main())
