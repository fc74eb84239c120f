"""The events."""

from agentfn.events.public import *  # noqa: F403
