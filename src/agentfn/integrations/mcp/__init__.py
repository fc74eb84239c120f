"""The tools of MCP servers, as tools of an agent."""

from agentfn.errors import needs_extra

with needs_extra("mcp"):
    from agentfn.integrations.mcp.config import toolsets_from_config
    from agentfn.integrations.mcp.toolset import MCPToolset

__all__ = ["MCPToolset", "toolsets_from_config"]
