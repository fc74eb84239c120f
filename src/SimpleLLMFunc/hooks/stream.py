"""What a turn yields, and its filters."""

from agentfn import with_event_observer as with_event_observer
from agentfn.events.public import *  # noqa: F403
