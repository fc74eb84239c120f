"""What a turn yields, and its filters."""

from agentfn import (
    EventOrigin,
    EventYield,
    ReactOutput,
    ResponseYield,
    events_only,
    filter_events,
    is_event_yield,
    is_response_yield,
    responses_only,
    with_event_observer,
)

__all__ = [
    "EventOrigin",
    "EventYield",
    "ReactOutput",
    "ResponseYield",
    "events_only",
    "filter_events",
    "is_event_yield",
    "is_response_yield",
    "responses_only",
    "with_event_observer",
]
