"""Agents over HTTP: AG-UI, the AI SDK's message stream, and a page for the developer."""

from agentfn.errors import needs_extra

with needs_extra("web"):
    from agentfn.web.application import App

app = App

__all__ = ["App", "app"]
