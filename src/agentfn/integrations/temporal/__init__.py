"""Turns on many machines. Temporal queues and retries them; their steps and events are in PostgreSQL."""

from agentfn.errors import needs_extra

with needs_extra("temporal"):
    import psycopg  # noqa: F401  # so that a missing one names this extra

    from agentfn.integrations.temporal.client import RemoteAgent
    from agentfn.integrations.temporal.worker import serve

__all__ = ["RemoteAgent", "serve"]
