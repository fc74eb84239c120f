"""Each conversation's commands and long outputs, which end with it."""

import threading
from collections.abc import Hashable
from concurrent.futures import wait
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from agentfn.coding.shell.command import Command
from agentfn.loop.call_context import OnlyTurn
from agentfn.loop.plugin import Plugin
from agentfn.memory.belongings import MAX_CONVERSATIONS
from agentfn.repl.places import Keyless, Place
from agentfn.tools.result_files import remove_results

if TYPE_CHECKING:
    from agentfn.repl.sandbox.network import SharedNetwork

_ENDED = "was stopped, because its conversation has ended"


@dataclass
class Jobs:
    """One conversation's."""

    by_id: dict[str, Command] = field(default_factory=dict)
    """The background jobs, until their ends have been read."""
    in_foreground: set[Command] = field(default_factory=set)
    network: "SharedNetwork | None" = None


class AllJobs:
    def __init__(self) -> None:
        self._by_key: dict[Hashable, Jobs] = {}
        self._lock = threading.RLock()

    def of(self, place: Place) -> Jobs:
        with self._lock:
            jobs = self._by_key[place.key] = self._by_key.pop(place.key, Jobs())
            if len(self._by_key) > MAX_CONVERSATIONS:
                self.end(next(iter(self._by_key)))
        if scope := place.scope:
            scope.when_gone(self._end_all_in)
            if scope.on_run_end is not None:
                scope.on_run_end.add(self._end_all_in)
        if place.conversation:
            plugins = place.conversation.turn.plugins
            is_last = any(isinstance(each, OnlyTurn) for each in plugins)
            if is_last and not any(isinstance(each, _Closer) and each.owner is self for each in plugins):
                plugins.append(_Closer(self, place.key))
        return jobs

    def end(self, key: Hashable) -> list[Command]:
        with self._lock:
            jobs = self._by_key.pop(key, Jobs())
        for command in (commands := [*jobs.by_id.values(), *jobs.in_foreground]):
            command.stop(_ENDED)
        if isinstance(key, Keyless):  # a scope's own results are removed with it
            remove_results(key)
        return commands

    def _end_all_in(self, scope_key: Hashable) -> None:
        for key in [*self._by_key]:
            if (key.scope if isinstance(key, Keyless) else key) == scope_key:
                self.end(key)

    def close(self) -> None:
        wait([command.ended for key in [*self._by_key] for command in self.end(key)], timeout=5)


class _Closer(Plugin):
    def __init__(self, owner: AllJobs, key: Hashable) -> None:
        self.owner, self._key = owner, key

    async def close(self) -> None:
        self.owner.end(self._key)
