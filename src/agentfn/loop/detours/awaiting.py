"""An agent that a tool merely awaits keeps its events, so that tool's call has to say when it is held up."""

import threading
from contextlib import suppress

from agentfn.events.base import ReActEvent
from agentfn.events.types import ReactEndEvent, ToolCallEndEvent, ToolCallStartEvent
from agentfn.events.waits import WaitEvent
from agentfn.loop.call_context import Nesting
from agentfn.loop.detours.waits import Wait
from agentfn.loop.plugin import Plugin
from agentfn.loop.turn import Turn

_QUESTIONS = ("approval", "form")
_IDLE = (*_QUESTIONS, "queue", "forks")

Job = tuple[str, str | None]
"""The id of an agent's turn, and that of one of its calls, or None for the turn itself."""


class _WaitInAnyThread(Wait):
    def _emit(self, event: WaitEvent) -> None:
        # An agent that a sync tool calls has its own event loop, which may outlast the outer turn's.
        with suppress(RuntimeError):
            self.turn.loop.call_soon_threadsafe(super()._emit, event)


class _Awaiting(Plugin):
    """Watches all turns under one call. The call waits while one of them asks something and none works."""

    def __init__(self, turn: Turn, call_id: str) -> None:
        self._turn, self._call_id = turn, call_id
        self._jobs: dict[Job, Job | None] = {}
        """Those under way, each with the job that waits for it."""
        self._idle: dict[Job, WaitEvent] = {}
        self._wait: Wait | None = None
        self._lock = threading.Lock()

    def watch(self, turn: Turn, caller: Job | None = None) -> None:
        turn.plugins.insert(0, self)
        with self._lock:
            self._jobs[turn.origin.agent_call_id, None] = caller
            self._settle()

    def observe(self, event: ReActEvent) -> None:
        agent = event.origin.agent_call_id
        with self._lock:
            if isinstance(event, ToolCallStartEvent):
                self._jobs[agent, event.tool_call_id] = agent, event.parent_tool_call_id
            elif isinstance(event, ToolCallEndEvent):
                self._drop((agent, event.tool_call_id))
            elif isinstance(event, ReactEndEvent):
                self._drop(*(job for job in self._jobs if job[0] == agent))
            elif isinstance(event, WaitEvent) and event.waits_for in _IDLE:
                if event.status != "started":
                    self._idle.pop((agent, event.tool_call_id), None)
                elif (job := (agent, event.tool_call_id)) in self._jobs:
                    self._idle[job] = event
            self._settle()

    def _drop(self, *jobs: Job) -> None:
        for job in jobs:
            self._jobs.pop(job, None)
            self._idle.pop(job, None)

    def _settle(self) -> None:
        asked = next((each for each in self._idle.values() if each.waits_for in _QUESTIONS), None)
        if asked is None or self._jobs.keys() - self._idle.keys() - {*self._jobs.values()}:
            if self._wait:
                self._wait.end()
            self._wait = None
        elif self._wait is None:
            name = asked.name or asked.tool_name or ""
            self._wait = _WaitInAnyThread(self._turn, asked.waits_for, name, None, self._call_id)
            self._wait.begin()


def watch_if_awaited(turn: Turn, within: Nesting) -> None:
    outer, call_id = within.outer, turn.outer_call_id
    if within.is_shown:
        caller = None if "fork_id" in within.origin else (outer.origin.agent_call_id, call_id)
        for plugin in outer.plugins:
            if isinstance(plugin, _Awaiting):
                plugin.watch(turn, caller)
    elif turn.outer and call_id:
        awaiting = outer.awaited.setdefault(call_id, _Awaiting(outer, call_id))
        assert isinstance(awaiting, _Awaiting)
        awaiting.watch(turn)
