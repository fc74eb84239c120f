"""A model that runs on this machine."""

from agentfn.models.local.model import LocalModel

__all__ = ["LocalModel"]
