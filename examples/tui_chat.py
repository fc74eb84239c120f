"""A chat in the terminal, with a tool that reports progress and one that needs approval.

Needs the `tui` extra. Try "Boil an egg for 3 seconds", then "Order 6 eggs".
"""

import asyncio
import os

from agentfn import ToolEventRenderUpdate, llm_chat, tool, tui


async def boil_egg(seconds: int, event_emitter) -> str:
    """Boil an egg for some seconds."""
    for second in range(1, seconds + 1):
        await asyncio.sleep(1)
        await event_emitter.emit("tick", second / seconds)
    return "The egg is ready."


@tool(requires_approval=True)
def order_eggs(count: int) -> str:
    """Order eggs from the shop."""
    return f"Ordered {count} eggs."


def progress_bar(event, card):
    if event.event_name == "tick":
        return ToolEventRenderUpdate(replace_output=f"{'█' * round(event.data * 20):░<20} {event.data:.0%}")
    return None


@tui(custom_event_hook=[progress_bar], title="Kitchen")
@llm_chat(os.environ.get("AGENTFN_MODEL", "local"), toolkit=[boil_egg, order_eggs], stream=True)
async def cook(message: str, history=None):
    """You help in the kitchen. Use the tools, and answer briefly."""


if __name__ == "__main__":
    cook()
