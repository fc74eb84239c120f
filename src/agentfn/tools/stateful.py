"""How a tool's owner, such as the REPL, takes part in the turns that use it."""

from collections.abc import Callable
from typing import Any

from agentfn.tools.toolkit import Toolkit


class KeepsState:
    """An object whose methods are tools, and whose state a resumed turn has lost."""

    def adopt_store(self, reference: Any) -> None:
        """Learn the memory store of an agent that has these tools."""


def owners_in(toolkit: Toolkit) -> list[KeepsState]:
    owners = (getattr(tool.func, "__self__", None) for tool in toolkit.by_name.values())
    return [owner for owner in owners if isinstance(owner, KeepsState)]


class MemoryGuidance:
    """A `prompt_injection_builder` whose text depends on whether the turn has memory.

    Args:
        build: Takes that fact, or None outside a turn.
    """

    def __init__(self, build: Callable[[bool | None], str | None]) -> None:
        self.build = build

    def __call__(self) -> str | None:
        return self.build(None)
