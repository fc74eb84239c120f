"""Tools."""

from agentfn import Tool, tool

__all__ = ["Tool", "tool"]
