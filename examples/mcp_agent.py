"""An agent whose tools come from an MCP server. Needs the `mcp` extra."""

import asyncio
import os
import sys
from pathlib import Path

from agentfn import MCPToolset, ToolCallEndEvent, is_event_yield, llm_chat


async def main():
    async with MCPToolset.stdio(sys.executable, Path(__file__).with_name("mcp_inventory.py")) as server:

        @llm_chat(os.environ.get("AGENTFN_MODEL", "local"), toolkit=server.toolset)
        async def clerk(message: str):
            """Answer questions about the warehouse. Look numbers up with the tools."""

        async for output in clerk("How many of the item 'bolt' are in stock?"):
            if not is_event_yield(output):
                print(output.response)
            elif isinstance(event := output.event, ToolCallEndEvent):
                print(f"{event.tool_name}({event.arguments}) -> {event.result}")


asyncio.run(main())
