"""How a program decides what its tools' custom events look like in the terminal UI."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agentfn.events.types import CustomEvent


@dataclass(frozen=True)
class ToolRenderSnapshot:
    """What the terminal UI shows of a tool call so far. A `custom_event_hook` of `@tui` gets it."""

    tool_name: str
    tool_call_id: str
    arguments: dict[str, Any]
    output: str
    """The text that the call's card shows as its output."""
    status: str
    """The short text that the card shows as the call's status."""
    state: dict[str, Any] = field(default_factory=dict)
    """A dict for your hooks' own use, which is the same for all events of one call."""


@dataclass(frozen=True)
class ToolEventRenderUpdate:
    """A change to a tool call's card in the terminal UI, which a `custom_event_hook` of `@tui` returns."""

    append_output: str = ""
    replace_output: str | None = None
    """Text to show in place of the output so far. It is applied before `append_output`."""
    status: str | None = None
    """A new status for the card. None keeps the one that it has."""


Hook = Callable[[CustomEvent, ToolRenderSnapshot], ToolEventRenderUpdate | None]
