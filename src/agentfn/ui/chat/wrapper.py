"""Talking to a user's async generator, which calls an agent in its own way and yields the outputs."""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from agentfn.agents.chat import spec_of
from agentfn.errors import ConfigError
from agentfn.events.base import EventOrigin
from agentfn.events.outputs import EventYield, ResponseYield, closing_stream
from agentfn.events.types import ReactEndEvent
from agentfn.loop.controls.abort import ABORT_SIGNAL_PARAM, AbortSignal
from agentfn.loop.controls.options import Approver
from agentfn.messages.content import text_of
from agentfn.messages.history import MessageList
from agentfn.messages.wire import chunk_of
from agentfn.pending import LATER
from agentfn.ui.chat.speakers import Speaker, Turn, Wrapper, agent_in, parameters_of, takes
from agentfn.view.terminal import OwnWords

ABORT_GRACE = 3.0
"""Seconds in which a wrapper that takes the abort signal may end by itself, before it is cancelled."""

_KEY = "_self_reference_key"


class WrapperSpeaker(Speaker):
    def __init__(self, wrapper: Any, keywords: dict[str, Any], use_history: bool, approve: Approver) -> None:
        super().__init__(wrapper, keywords)
        self._wrapper, self.outer_signal = wrapper, self._keywords.pop(ABORT_SIGNAL_PARAM, None)
        declared = parameters_of(wrapper)
        self._takes_signal = takes(wrapper, ABORT_SIGNAL_PARAM)
        if _wants_approver(wrapper) and self._keywords.get("_approve") in (None, LATER):
            self._keywords["_approve"], self.person_approves = approve, True
        self._use_history, self.has_memory = use_history, self._keywords.get(_KEY) is not None
        name = self._history_parameter or ""
        self._needs_list = name in declared and _is_required(declared[name])
        if self._needs_list:
            self._keywords.setdefault(name, None if self.has_memory else [])
        keywords = self._keywords_for("", AbortSignal())
        if untaken := [name for name in keywords if not takes(wrapper, name)]:
            raise TypeError(f"{self.name}() has no parameter {untaken[0]} to pass on to its agent")
        required = [name for name, parameter in declared.items() if _is_required(parameter)]
        if missing := [name for name in required if name not in keywords]:
            raise TypeError(f"{self.name}() is missing the argument {missing[0]}")

    async def run(self, turn: Turn) -> None:
        outputs, began = self._wrapper(**self._keywords_for(turn.message, turn.signal)), time.monotonic()
        self._origin: EventOrigin | None = None
        """That of the outermost agent's latest event. None if the wrapper has yielded no such event."""
        self._words: list[str] = []
        latest, grace = None, ABORT_GRACE if self._takes_signal else 0
        try:
            async with _cancelled_after(turn.signal, grace), closing_stream(outputs):
                async for output in outputs:
                    self._read(output, turn)
                    latest = latest if isinstance(output, str) else output
        finally:
            if latest is not None:  # or else no agent ran, and the history argument stays as it was
                _, history = latest
                self._keep(turn.folder.completed(history))
        if turn.folder.view.status == "running":
            counts: dict[str, Any] = {"total_iterations": 0, "total_tool_calls": 0, "total_llm_calls": 0}
            end = ReactEndEvent(
                func_name=self.name,
                final_response=turn.folder.unfinished_text() if self._origin else "".join(self._words),
                final_messages=self.history or [],
                total_execution_time=time.monotonic() - began,
                aborted=turn.signal.is_aborted,
                **counts,
            )
            turn.take(end)

    def _read(self, output: Any, turn: Turn) -> None:
        if not isinstance(output, EventYield | ResponseYield | tuple | str):
            raise TypeError(f"{self.name} must yield an agent's outputs, not {type(output).__name__}")
        if isinstance(output, EventYield):
            self._origin = output.origin if output.origin.is_root else self._origin
            turn.take(output.event)
        elif isinstance(output, str) or not self._origin:  # or else the events have had its text
            response, _ = (output, None) if isinstance(output, str) else output
            text = text_of(response.get("content")) if isinstance(response, dict) else str(response)
            piece: dict[str, Any] = {"chunk": chunk_of(content=text), "chunk_index": len(self._words)}
            turn.take(OwnWords(func_name=self.name, accumulated_content=text, **piece))
            self._words.append(text)

    def _keep(self, history: MessageList) -> None:
        self.history = history
        self.has_memory |= bool(self._origin and self._origin.memory_key) and not self._needs_list
        # Pass a list even with memory, because a wrapper's `history or []` would reset on None.
        self._give_next_turn(history if self._use_history else [] if self._needs_list else None)

    async def clear(self) -> None:
        if not self._history_parameter:
            raise ConfigError(f"{self.name} takes no history, so there is none to clear")
        self.history = None
        self._give_next_turn([])  # unlike None, [] also replaces the history in the agent's memory

    def _keywords_for(self, message: Any, signal: AbortSignal) -> dict[str, Any]:
        keywords = self._keywords | {self._message_parameter: message}
        return keywords | {ABORT_SIGNAL_PARAM: signal} if self._takes_signal else keywords


def _is_required(parameter: inspect.Parameter) -> bool:
    is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not is_variadic


def _wants_approver(wrapper: Wrapper) -> bool:
    """Whether to pass `_approve`. Through **kwargs, only if the agent has no approver that it would hide."""
    if "_approve" in parameters_of(wrapper):
        return True
    agent = agent_in(wrapper)
    has_none = agent is not None and spec_of(agent).options["approve"] in (None, LATER)
    return has_none and takes(wrapper, "_approve")


@asynccontextmanager
async def _cancelled_after(signal: AbortSignal, grace: float) -> AsyncIterator[None]:
    """Cancel the block `grace` seconds after an abort, and go on behind it."""

    async def watch() -> None:
        await signal.wait()
        deadline.reschedule(asyncio.get_running_loop().time() + grace)

    deadline, watcher = asyncio.timeout(None), asyncio.create_task(watch())
    try:
        async with deadline:
            yield
    except TimeoutError:
        if not deadline.expired():
            raise
    finally:
        watcher.cancel()
