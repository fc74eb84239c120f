"""How a program decides what its tools' custom events look like in the terminal UI."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agentfn.events.types import CustomEvent


@dataclass(frozen=True)
class ToolRenderSnapshot:
    """A tool call's card, as it is before the event."""

    tool_name: str
    tool_call_id: str
    arguments: dict[str, Any]
    output: str
    status: str
    state: dict[str, Any] = field(default_factory=dict)
    """For the hooks' own use. It is the same dict for all events of one call."""


@dataclass(frozen=True)
class ToolEventRenderUpdate:
    """A change to the card. `replace_output` is applied before `append_output`."""

    append_output: str = ""
    replace_output: str | None = None
    status: str | None = None


Hook = Callable[[CustomEvent, ToolRenderSnapshot], ToolEventRenderUpdate | None]
