"""The terminal UI."""

from agentfn import ToolEventRenderUpdate, ToolRenderSnapshot, tui

__all__ = ["ToolEventRenderUpdate", "ToolRenderSnapshot", "tui"]
