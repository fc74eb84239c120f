"""The agent that worker processes serve in the tests. Each run of a tool is noted in the file $LEDGER."""

import asyncio
import json
import os

from temporalio import activity

from agentfn import LATER, llm_chat, tool


async def _work(call_id, seconds):
    info = activity.info() if activity.in_activity() else None
    attempt = int(info.activity_id) - 1 + info.attempt if info else 0
    with open(os.environ["LEDGER"], "a") as ledger:
        ledger.write(json.dumps([call_id, attempt, os.getpid()]) + "\n")
    await asyncio.sleep(seconds)
    return attempt


@tool(idempotent=True)
async def price(item: int, seconds: float, event_emitter) -> str:
    """Look up a price."""
    return f"price {item * 7 + 3} from attempt {await _work(event_emitter.tool_call_id, seconds)}"


@tool(requires_approval=lambda arguments: arguments["large"])
async def charge(seconds: float, event_emitter, large: bool = False) -> str:
    """Charge the customer, which must never happen twice."""
    return f"charged in attempt {await _work(event_emitter.tool_call_id, seconds)}"


@llm_chat("openai/x", toolkit=[price, charge], stream=True, approve=LATER)
async def shop(message: str, history=None):
    """Total the order."""
