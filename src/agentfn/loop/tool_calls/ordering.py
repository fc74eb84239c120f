"""Calls of one batch that work on the same subject, such as a file, and so must keep their order."""

import asyncio
from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol

from agentfn.loop.detours.pausing import Waiting
from agentfn.loop.detours.waits import Wait
from agentfn.tools.tool import OrderedTool, Tool


class _Call(Protocol):
    waits: bool


class Place(NamedTuple):
    tool: Tool
    call: _Call
    task: "asyncio.Task[Any]"


Queues = dict[Hashable, list[Place]]
"""A batch's calls on each subject, in call order."""


def join_queue(queues: Queues, tool: Tool | None, call: _Call) -> list[Place]:
    """Give the calls that must end first. Tasks start in order, so call this before any suspension."""
    if not (isinstance(tool, OrderedTool) and (task := asyncio.current_task())):
        return []
    queue = queues.setdefault(tool.subject, [])
    ahead = [place for place in queue if not (tool.idempotent and place.tool.idempotent)]
    queue.append(Place(tool, call, task))
    return ahead


async def wait_behind(ahead: list[Place], wait: Wait) -> None:
    wait.begin()
    await asyncio.wait([place.task for place in ahead])
    if any(place.call.waits for place in ahead):
        raise Waiting
    wait.end()
