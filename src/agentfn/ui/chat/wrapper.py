"""Talking to a user's async generator, which calls an agent in its own way and yields the outputs."""

import asyncio
import inspect
import time
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing
from typing import Any

from agentfn.agents.chat import spec_of
from agentfn.agents.inbox import Inbox
from agentfn.errors import ConfigError
from agentfn.events.base import EventOrigin
from agentfn.events.outputs import EventYield, ResponseYield, closing_stream
from agentfn.events.types import ReactEndEvent
from agentfn.loop.controls.abort import ABORT_SIGNAL_PARAM, AbortSignal
from agentfn.loop.controls.options import Approver
from agentfn.messages.content import text_of
from agentfn.messages.wire import chunk_of
from agentfn.pending import LATER
from agentfn.ui.chat.speakers import Events, Speaker, Wrapper, agent_in, parameters_of, takes
from agentfn.view.terminal import OwnWords, TerminalFolder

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

    async def turn(self, message: Any, signal: AbortSignal, inbox: Inbox, folder: TerminalFolder) -> Events:
        outputs, began = self._wrapper(**self._keywords_for(message, signal)), time.monotonic()
        grace = ABORT_GRACE if self._takes_signal else 0
        origin, latest, words, has_events, has_ended = EventOrigin(), None, [], False, False
        try:
            async with aclosing(_until_aborted(outputs, signal, grace)) as outputs:
                async for output in outputs:
                    if not isinstance(output, EventYield | ResponseYield | tuple | str):
                        raise TypeError(
                            f"{self.name} must yield an agent's outputs, not {type(output).__name__}"
                        )
                    latest = latest if isinstance(output, str) else output
                    if isinstance(output, EventYield):
                        has_events = True
                        if output.origin.is_root:
                            origin, has_ended = output.origin, isinstance(output.event, ReactEndEvent)
                        yield output.event
                    elif isinstance(output, str) or not has_events:  # or else the events have had its text
                        words.append(_text_in(output))
                        yield self._own_words(words, origin)
        finally:
            if latest is not None:  # or else no agent ran, and the history argument stays as it was
                self._keep(latest, folder.unfinished_text(), origin)
        if not has_ended:
            yield ReactEndEvent(
                func_name=self.name,
                origin=origin,
                final_response=folder.unfinished_text() if has_events else "".join(words),
                final_messages=self.history or [],
                total_iterations=0,
                total_execution_time=time.monotonic() - began,
                total_tool_calls=0,
                total_llm_calls=0,
                aborted=signal.is_aborted,
            )

    def _own_words(self, words: list[str], origin: EventOrigin) -> OwnWords:
        piece: dict[str, Any] = {"chunk": chunk_of(content=words[-1]), "chunk_index": len(words) - 1}
        return OwnWords(func_name=self.name, origin=origin, accumulated_content=words[-1], **piece)

    def _keep(self, last_output: Any, unfinished_text: str, origin: EventOrigin) -> None:
        _, history = last_output
        self.history = [
            *history,
            *[{"role": "assistant", "content": unfinished_text}] * bool(unfinished_text),
        ]
        self.has_memory |= bool(origin.memory_key) and not self._needs_list
        # Pass a list even with memory, because a wrapper's `history or []` would reset on None.
        self._give_next_turn(self.history if self._use_history else [] if self._needs_list else None)

    async def clear(self) -> None:
        if not self._history_parameter:
            raise ConfigError(f"{self.name} takes no history, so there is none to clear")
        self.history = None
        self._give_next_turn([])  # unlike None, [] also replaces the history in the agent's memory

    def _keywords_for(self, message: Any, signal: AbortSignal) -> dict[str, Any]:
        keywords = self._keywords | {self._message_parameter: message}
        return keywords | {ABORT_SIGNAL_PARAM: signal} if self._takes_signal else keywords


def _text_in(output: Any) -> str:
    response, _ = (output, None) if isinstance(output, str) else output
    return text_of(response.get("content")) if isinstance(response, dict) else str(response)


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
