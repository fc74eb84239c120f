"""What a turn yields, and its filters."""

from agentfn import EventOrigin as EventOrigin
from agentfn import EventYield as EventYield
from agentfn import ReactOutput as ReactOutput
from agentfn import ResponseYield as ResponseYield
from agentfn import events_only as events_only
from agentfn import filter_events as filter_events
from agentfn import is_event_yield as is_event_yield
from agentfn import is_response_yield as is_response_yield
from agentfn import responses_only as responses_only
from agentfn import with_event_observer as with_event_observer
