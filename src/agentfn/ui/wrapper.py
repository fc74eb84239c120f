"""Talking to a user's async generator, which calls an agent in its own way and yields the outputs."""

import asyncio
import inspect
import time
from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from contextlib import aclosing
from typing import Any

from agentfn.agents.chat import spec_of
from agentfn.agents.inbox import Inbox
from agentfn.errors import ConfigError
from agentfn.events.base import EventOrigin, ReActEvent
from agentfn.events.outputs import EventYield, ResponseYield, closing_stream
from agentfn.events.types import LLMCallStartEvent, LLMChunkArriveEvent, ReactEndEvent
from agentfn.loop.controls.abort import ABORT_SIGNAL_PARAM, AbortSignal
from agentfn.loop.controls.options import Approver
from agentfn.messages.content import text_of
from agentfn.messages.history import MessageList
from agentfn.messages.wire import chunk_of
from agentfn.pending import LATER
from agentfn.ui.speakers import Speaker, Wrapper, agent_in, parameters_of, takes

ABORT_GRACE = 3.0
"""Seconds in which a wrapper that takes the abort signal may end by itself, before it is cancelled."""

_KEY = "_self_reference_key"


class WrapperSpeaker(Speaker):
    def __init__(
        self,
        wrapper: Wrapper,
        arguments: Mapping[str, Any],
        call_options: Mapping[str, Any],
        use_history: bool,
        approve: Approver,
    ) -> None:
        super().__init__(wrapper, arguments, call_options)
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

    async def turn(self, message: Any, signal: AbortSignal, inbox: Inbox) -> AsyncGenerator[ReActEvent, None]:
        reading = _Reading(self.name)
        outputs = self._wrapper(**self._keywords_for(message, signal))
        grace = ABORT_GRACE if self._takes_signal else 0
        try:
            async with aclosing(_until_aborted(outputs, signal, grace)) as outputs:
                async for output in outputs:
                    for event in reading.events_for(output):
                        yield event
            if not reading.has_ended:
                yield reading.end(signal.is_aborted)
        finally:
            # If no agent ran, keep the history argument as it was. None there means the stored history.
            if (history := reading.history()) is not None:
                self.history = history
                self.has_memory |= bool(reading.origin.memory_key) and not self._needs_list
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


async def _until_aborted(
    outputs: AsyncIterable[Any], signal: AbortSignal, grace: float
) -> AsyncGenerator[Any, None]:
    """The outputs, which are cancelled `grace` seconds after an abort. They are all read in one task."""
    deadline: float | None = None
    waiting: asyncio.Timeout | None = None

    async def watch() -> None:
        nonlocal deadline
        await signal.wait()
        deadline = asyncio.get_running_loop().time() + grace
        if waiting:
            waiting.reschedule(deadline)

    watcher, iterator = asyncio.create_task(watch()), aiter(outputs)
    try:
        async with closing_stream(outputs):
            while True:
                try:
                    async with asyncio.timeout_at(deadline) as waiting:
                        output = await anext(iterator)
                except StopAsyncIteration:
                    return
                except TimeoutError:
                    if waiting and waiting.expired():
                        return
                    raise
                finally:
                    waiting = None
                yield output
    finally:
        watcher.cancel()


class _Reading:
    """Reads one turn's outputs, and makes up the events that a wrapper does not yield."""

    def __init__(self, name: str) -> None:
        self._name, self.origin, self._began = name, EventOrigin(), time.monotonic()
        self._latest: Any = None
        """The last output that has a history."""
        self._unkept: list[str] = []
        """The pieces of a reply that is in no history yet."""
        self._plain: list[str] = []
        """The text that has come without events."""
        self._has_events = self.has_ended = False

    def events_for(self, output: Any) -> list[ReActEvent]:
        if not isinstance(output, EventYield | ResponseYield | tuple | str):
            raise TypeError(f"{self._name} must yield an agent's outputs, not {type(output).__name__}")
        if isinstance(output, EventYield):
            self._latest, self._has_events = output, True
            if (event := output.event).origin.is_root:
                self._follow(event)
            return [event]
        if not isinstance(output, str):
            self._latest, (output, _) = output, output
        elif self._has_events:  # the wrapper's own words, which no event has shown
            return self._as_events(output)
        text = text_of(output.get("content")) if isinstance(output, dict) else str(output)
        return [] if self._has_events else self._as_events(text)

    def _follow(self, event: ReActEvent) -> None:
        self.origin, self.has_ended = event.origin, isinstance(event, ReactEndEvent)
        if isinstance(event, LLMChunkArriveEvent):
            self._unkept.append(event.delta)
        elif event.event_type in ("llm_call_end", "llm_call_error", "react_end"):
            self._unkept.clear()

    def _as_events(self, text: str) -> list[ReActEvent]:
        common: dict[str, Any] = {"func_name": self._name, "origin": self.origin}
        start = LLMCallStartEvent(messages=[], tools=[], llm_kwargs={}, stream=True, **common)
        chunk = LLMChunkArriveEvent(
            chunk=chunk_of(content=text), accumulated_content=text, chunk_index=len(self._plain), **common
        )
        self._plain.append(text)
        return [chunk] if len(self._plain) > 1 else [start, chunk]

    def history(self) -> MessageList | None:
        if self._latest is None:
            return None
        (_, history), text = self._latest, "".join(self._unkept)
        return [*history, {"role": "assistant", "content": text}] if text else [*history]

    def end(self, aborted: bool) -> ReactEndEvent:
        return ReactEndEvent(
            func_name=self._name,
            origin=self.origin,
            final_response="".join(self._unkept or self._plain),
            final_messages=self.history() or [],
            total_iterations=0,
            total_execution_time=time.monotonic() - self._began,
            total_tool_calls=0,
            total_llm_calls=0,
            extra={"aborted": True} if aborted else {},
        )
