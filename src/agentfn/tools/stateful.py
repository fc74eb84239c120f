"""How a tool's owner, such as the REPL, takes part in the turns that use it."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

from agentfn.tools.call_context import Scope
from agentfn.tools.result_files import directory_for, remove_results
from agentfn.tools.toolkit import Toolkit


class KeepsState:
    """An object whose methods are tools, and whose state a resumed turn has lost."""

    def adopt_store(self, reference: Any) -> None:
        """Called with the memory store of an agent that has these tools."""

    def prepare_to_serve(self) -> None:
        """Called before web users get these tools. Raises a ConfigError if that cannot be made safe."""

    def directory_for_results(self, scope_key: Hashable) -> Path | None:
        """Where a long result must be saved, if these tools cannot read a file just anywhere."""
        return None


def owners_in(toolkit: Toolkit) -> list[KeepsState]:
    owners = (getattr(tool.func, "__self__", None) for tool in toolkit.by_name.values())
    return [owner for owner in owners if isinstance(owner, KeepsState)]


def result_directory(toolkit: Toolkit, scope: Scope | None) -> Path:
    key = scope and scope.key
    if scope:
        scope.when_gone(remove_results)
    own = (owner.directory_for_results(key) for owner in owners_in(toolkit))
    return next(filter(None, own), None) or directory_for(key)


class MemoryGuidance:
    """A `prompt_injection_builder` whose text depends on whether the turn has memory.

    Args:
        build: Takes whether the turn has memory, or None outside a turn.
    """

    def __init__(self, build: Callable[[bool | None], str | None]) -> None:
        self.build = build

    def __call__(self) -> str | None:
        return self.build(None)
