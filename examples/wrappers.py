"""An agent keeps no state, so plain wrappers can watch it, trim its history and save it.

Run it twice: the second run remembers the first.
"""

import asyncio
import json
import os
import sys
from contextlib import aclosing
from pathlib import Path

from agentfn import ReactEndEvent, is_event_yield, llm_chat


def monitored(agent):
    async def turn(message, history=None):
        async with aclosing(agent(message, history)) as outputs:
            async for output in outputs:
                if (
                    is_event_yield(output)
                    and output.origin.is_root
                    and isinstance(output.event, ReactEndEvent)
                ):
                    grown = f"{len(history or [])} -> {len(output.messages)} messages"
                    print(f"[{grown}, {output.event.total_execution_time:.1f} s]")
                yield output

    return turn


def trimmed(agent, keep):
    """A cut may fall anywhere: a result that has lost its call is left out of the request."""
    return lambda message, history=None: agent(message, (history or [])[-keep:])


def saved(agent, path):
    async def turn(message, history=None):
        if history is None and path.exists():
            history = json.loads(path.read_bytes())
        output = None
        try:
            async with aclosing(agent(message, history)) as outputs:
                async for output in outputs:
                    yield output
        finally:  # every output has a valid history, so a turn that fails or is left is saved too
            if output is not None:
                draft = path.with_suffix(".tmp")
                draft.write_text(json.dumps(output.messages))
                draft.replace(path)

    return turn


@llm_chat(os.environ.get("AGENTFN_MODEL", "local"))
async def assistant(message: str, history: list | None = None):
    """Answer in one sentence."""


async def main():
    chat = saved(trimmed(monitored(assistant), keep=10), Path("conversation.json"))
    async for response, _ in chat(" ".join(sys.argv[1:]) or "Name a fruit that you have not named yet."):
        print(response, end="")
    print()


asyncio.run(main())
