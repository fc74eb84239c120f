"""Agents over HTTP: AG-UI, the AI SDK's message stream, and a page for the developer."""

from agentfn.errors import needs_extra

with needs_extra("web"):
    from agentfn.web.application import App

app = App
"""Serve agents over HTTP, as in `web.app(agent, authenticate=...)`. It makes an `App`, which is ASGI."""

__all__ = ["App", "app"]
