"""Forks: the same agent, run beside its parent on a copy of the context."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from agentfn.errors import Aborted, TruncatedError
from agentfn.events.outcome import Stop
from agentfn.events.outputs import EventYield, Outputs
from agentfn.events.types import LLMCallEndEvent, LLMChunkArriveEvent, ReactEndEvent
from agentfn.loop.call_context import TurnCallContext
from agentfn.loop.controls.redaction import Redactor
from agentfn.loop.plugin import Plugin, TurnHandle
from agentfn.memory.lease import Lease, Scratch
from agentfn.messages.history import MessageList, tool_message
from agentfn.messages.jsontext import to_data
from agentfn.messages.steps import EndedFork, Paused

MAX_FORK_DEPTH = 3
MAX_FORKS = 32
"""In one outermost turn, at all depths together."""

_FORKED = (
    "You are now a fork, started by this call. Do only the task in the next message, and report the result."
)
_ELSEWHERE = "This call is running outside this fork."

Respawn = Callable[[TurnHandle, Any, dict[str, Any], MessageList, Scratch], Outputs]
"""Starts the agent of a turn anew from a message, its other arguments, a history and a fork's memory."""


@dataclass
class _Fork:
    handle: dict[str, Any]
    history: MessageList = field(default_factory=list)
    inherited: MessageList = field(default_factory=list)
    """The parent's messages, with which the history begins."""
    task: asyncio.Task[str] | None = None
    answer: Any = None
    is_gathered: bool = False

    def saved(self, redactor: Redactor | None) -> EndedFork:
        """Each pause stores this anew, so it leaves out the messages that the parent has had."""
        shared, result = len(self.inherited), self.handle
        history = [] if self.is_gathered else self.history
        history = history[shared:] if history[:shared] == self.inherited else history
        if redactor is not None:
            texts = {name: redactor.data(result[name]) for name in ("response", "result", "error_message")}
            result, history = result | texts, [*map(redactor.message, history)]
        return EndedFork(result, history)


class Forks(Plugin):
    """The forks of one turn."""

    def __init__(self, respawn: Respawn, hold: Lease | Scratch) -> None:
        self._respawn, self._hold = respawn, hold
        self._forks: dict[str, _Fork] = {}

    async def spawn(
        self,
        caller: TurnCallContext,
        message: Any,
        arguments: dict[str, Any],
        copy_state: Callable[[], Awaitable[dict[object, Any]]],
    ) -> dict[str, Any]:
        """`copy_state` gives what the fork's tools inherit. It is called only if the fork may start."""
        turn, key, experiences = caller.turn, caller.memory_key, await self._hold.experiences()
        if refused := [name for name in arguments if name.startswith("_")]:
            raise ValueError(f"a fork takes no keyword that starts with an underscore: {', '.join(refused)}")
        if turn.origin.fork_depth >= MAX_FORK_DEPTH:
            raise ValueError(f"forks nest at most {MAX_FORK_DEPTH} deep; do this task yourself")

        fork_id, depth = f"fork_{os.urandom(4).hex()}", turn.origin.fork_depth + 1
        own_key = f"{key}::{fork_id}"
        keys = {"source_memory_key": key, "memory_key": own_key}
        history = turn.transcript.history()
        # The parent's running calls would read as interrupted, so give each a result that explains it.
        for position in range(len(turn.transcript.settled), len(history)):
            call_id = history[position].get("tool_call_id")
            if call_id is not None and call_id not in turn.transcript.results:
                text = _FORKED if call_id == caller.tool_call_id else _ELSEWHERE
                history[position] = tool_message(call_id, text)
        scratch = Scratch(own_key, experiences, self._hold)
        outputs = self._respawn(turn, message, arguments, history, scratch)
        if turn.budget.count_fork() > MAX_FORKS:
            raise ValueError(f"a turn starts at most {MAX_FORKS} forks; do this task yourself")
        scratch.inherited = await copy_state()

        lineage = {"fork_id": fork_id, "parent_fork_id": turn.origin.fork_id, "depth": depth}
        handle: dict[str, Any] = {**lineage, **keys, "status": "running"}
        fork = self._forks[fork_id] = _Fork(handle, inherited=history)
        ids = {"agent_call_id": os.urandom(8).hex(), "parent_agent_call_id": turn.origin.agent_call_id}
        call_context = caller.for_fork(fork_id=fork_id, fork_depth=depth, **keys, **ids)
        call_context.emit_sync("selfref_fork_start", handle | {"message": message})
        outputs = _with_stream_events(fork, call_context, outputs)
        fork.task = asyncio.create_task(call_context.forward(outputs))
        fork.task.add_done_callback(partial(_report, fork, call_context))
        call_context.emit_sync("selfref_fork_spawned", handle)
        return dict(handle)

    async def gather(self, wanted: Any, include_history: bool) -> dict[str, dict[str, Any]]:
        """Wait for the forks with these ids or handles, or for all."""
        listed = self._forks if wanted is None else wanted if isinstance(wanted, list) else [wanted]
        ids = [str(item.get("fork_id") if isinstance(item, dict) else item) for item in listed]
        if unknown := [fork_id for fork_id in ids if fork_id not in self._forks]:
            raise ValueError(f"this turn has started no fork {', '.join(unknown)}")
        forks = [self._forks[fork_id] for fork_id in ids]
        await _ended(forks)
        for fork in forks:
            fork.is_gathered = True
        return {
            fork.handle["fork_id"]: fork.handle | ({"history": fork.history} if include_history else {})
            for fork in forks
        }

    async def enter(self, turn: TurnHandle) -> None:
        self._turn = turn

    async def before_pause(self) -> None:
        await _ended(self._forks.values())

    def save(self, pause: Paused) -> None:
        pause.forks = [fork.saved(self._turn.spec.redactor) for fork in self._forks.values()]

    def restore(self, pause: Paused) -> None:
        self._forks = {fork.result["fork_id"]: _Fork(fork.result, fork.history) for fork in pause.forks}

    async def finish(self) -> None:
        await _ended(fork for fork in self._forks.values() if fork.task and fork.task.cancel())


async def _ended(forks: Iterable[_Fork]) -> None:
    if tasks := [fork.task for fork in forks if fork.task]:
        await asyncio.wait(tasks)


def _report(fork: _Fork, call_context: TurnCallContext, task: asyncio.Task[str]) -> None:
    problem = None
    if task.cancelled():
        problem = "stopped, because its parent's turn ended"
    elif (error := task.exception()) is not None:
        problem = f"{type(error).__name__}: {error}"
    status, answer = ("error", None) if problem else ("completed", fork.answer)
    fork.handle |= {"status": status, "response": answer, "result": answer, "error_message": problem}
    call_context.emit_sync("selfref_fork_error" if problem else "selfref_fork_end", fork.handle)


async def _with_stream_events(fork: _Fork, call_context: TurnCallContext, outputs: Outputs) -> Outputs:
    """Pass a fork's outputs on, and tell its own text again as the `selfref_fork_stream_*` events."""
    about = {name: value for name, value in fork.handle.items() if name != "status"}
    streamed = False
    call_context.emit_sync("selfref_fork_stream_open", about)
    try:
        async with aclosing(outputs):
            async for output in outputs:
                yield output
                if not isinstance(output, EventYield):
                    fork.answer = to_data(output.response)
                    continue
                if output.origin.agent_call_id != call_context.origin.agent_call_id:
                    continue
                event, text = output.event, ""
                if isinstance(event, LLMChunkArriveEvent):
                    text, streamed = event.delta, True
                elif isinstance(event, LLMCallEndEvent) and not streamed:
                    text = event.content
                elif isinstance(event, ReactEndEvent):
                    fork.history = event.final_messages
                    if event.limit and event.aborted:
                        raise Aborted(Stop(event.limit, quota_renews=event.quota_renews).why)
                    if event.limit == "max_tokens":
                        raise TruncatedError(
                            f"the token limit cut the answer off. So far: {event.final_response}"
                        )
                if text and not call_context.turn.stopping:
                    call_context.emit_sync("selfref_fork_stream_delta", about | {"text": text})
    finally:
        call_context.emit_sync("selfref_fork_stream_close", about)
