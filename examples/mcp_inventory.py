"""A small MCP server, for mcp_agent.py."""

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

STOCK = {"bolt": 120, "nut": 75, "washer": 0}

server = MCPServer("inventory")


@server.tool()
def stock(item: str) -> int:
    """How many of an item are in stock."""
    if item not in STOCK:
        raise ToolError(f"unknown item; the items are {', '.join(STOCK)}")
    return STOCK[item]


if __name__ == "__main__":
    server.run()
