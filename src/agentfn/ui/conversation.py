"""The turns of a chat with a person, and what carries over from one to the next."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing
from typing import Any

from agentfn.decorators.chat import ChatAgent, spec_of, spec_of_call
from agentfn.decorators.inbox import Inbox
from agentfn.decorators.memory import store_or_default
from agentfn.errors import ConfigError, ToolError
from agentfn.events.base import ReActEvent
from agentfn.events.outputs import events_only
from agentfn.events.types import CustomEvent, LLMCallEndEvent, ReactEndEvent
from agentfn.loop.abort import ABORT_SIGNAL_PARAM, AbortSignal
from agentfn.loop.spec import Approver
from agentfn.pending import LATER

_UNANSWERED = "the user has sent a new message in place of this call's result."


class Conversation:
    def __init__(
        self,
        agent: ChatAgent[..., Any],
        arguments: Mapping[str, Any],
        call_options: Mapping[str, Any],
        use_history: bool,
        approve: Approver,
    ) -> None:
        self._message_parameter = message_parameter(agent, arguments)
        self._agent = agent.using(return_mode="text", enable_event=True)  # some modes yield no events
        self._history_parameter = spec_of(agent).history_parameter
        self._keywords = {**arguments, **call_options}
        if self._history_parameter:
            self._keywords.setdefault(self._history_parameter, None)
        # A wrong argument is raised here: before any download, and before the screen opens.
        spec = spec_of_call(agent, (), self._keywords | {self._message_parameter: ""})
        if spec.approve in (None, LATER):  # the person is here now
            self._keywords["_approve"] = approve
        self.outer_signal = spec.abort_signal
        self.model = spec.model
        self.running = False
        self.context_tokens = 0
        self.tokens = 0
        """All that the conversation has spent, forks and compaction included."""
        self._earlier_tokens = 0
        self._carries_history = use_history and spec.memory_key is None
        self._signal, self._inbox = AbortSignal(), Inbox()
        self._memory = spec.memory_key and (store_or_default(spec.self_reference), spec.memory_key)

    def steer(self, message: str) -> bool:
        """Add a message to the running turn. False if there is none that would answer it."""
        return self.running and not self._signal.is_aborted and self._inbox.send(message)

    def abort(self, reason: str) -> None:
        self._signal.abort(reason)

    async def send(self, message: str, signal: AbortSignal | None = None) -> AsyncGenerator[ReActEvent, None]:
        self._earlier_tokens, self._signal, self._inbox = self.tokens, signal or AbortSignal(), Inbox()
        keywords = self._keywords | {self._message_parameter: message, ABORT_SIGNAL_PARAM: self._signal}
        self.running = True
        try:
            keywords |= {"_inbox": self._inbox, "_answers": await self._refusals()}
            async with aclosing(events_only(self._agent(**keywords))) as events:
                async for event in events:
                    self._note(event)
                    yield event
        finally:
            self.running = False

    async def _refusals(self) -> dict[str, Any]:
        """A new message refuses the calls that a paused turn waits for, or the chat could not go on."""
        if not self._memory:
            return {}
        store, key = self._memory
        pending = await asyncio.to_thread(store.pending, key)
        return {call.id: False if call.kind == "approval" else ToolError(_UNANSWERED) for call in pending}

    def _note(self, event: ReActEvent) -> None:
        match event:
            case LLMCallEndEvent() if event.usage:
                self.tokens += event.usage.total_tokens
                if event.origin.is_root:
                    self.context_tokens = event.usage.total_tokens
            case CustomEvent(event_name="compaction_end", data={"usage": {"total_tokens": int(tokens)}}):
                self.tokens += tokens
            case ReactEndEvent() if event.origin.is_root:
                if event.total_token_usage:  # it also has the attempts that failed
                    self.tokens = self._earlier_tokens + event.total_token_usage.total_tokens
                if self._history_parameter:
                    history = event.final_messages if self._carries_history else None
                    self._keywords[self._history_parameter] = history


def message_parameter(agent: object, supplied: Iterable[str] = ()) -> str:
    """The parameter that gets what the person types: the first that is not supplied or the history."""
    if not isinstance(agent, ChatAgent):
        raise TypeError("the terminal UI needs an @llm_chat agent: put @tui above @llm_chat")
    declared = inspect.signature(agent).parameters
    for parameter in (declared[name] for name in spec_of(agent).parameters if name not in supplied):
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            return parameter.name
    raise ConfigError(f"{agent.__name__} has no parameter left for the message that the person types")


def verdict_of(typed: str) -> bool | str:
    """A person's answer to a request for approval: yes, no, or a reason to refuse."""
    answer = typed.strip()
    return {"y": True, "yes": True, "n": False, "no": False, "": False}.get(answer.lower(), answer)
