"""The turns of a chat with a person, and what carries over from one to the next."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from agentfn.decorators.chat import ChatAgent
from agentfn.events.base import ReActEvent
from agentfn.events.outputs import EventYield
from agentfn.events.types import LLMCallEndEvent, ReactEndEvent
from agentfn.loop.abort import ABORT_SIGNAL_PARAM, AbortSignal
from agentfn.loop.turn import Approver, Turn
from agentfn.ui.launcher import message_parameter


class Conversation:
    def __init__(
        self,
        agent: ChatAgent[..., Any],
        arguments: Mapping[str, Any],
        call_options: Mapping[str, Any],
        use_history: bool,
        approve: Approver,
    ) -> None:
        self._agent = agent
        self._message_parameter = message_parameter(agent, arguments)
        self._keywords = {**arguments, **call_options}
        if agent._history_param:
            self._keywords.setdefault(agent._history_param, None)
        if not (agent._settings.approve or call_options.get("_approve")):
            self._keywords["_approve"] = approve
        options = agent._options(dict(call_options))
        self.outer_signal = options.abort_signal
        self._carries_history = use_history and agent._memory.key_for(agent.__name__, options) is None
        # A turn that never runs: a wrong argument is raised before any download, and before the screen opens.
        self._turn = self._prepare("")
        self.running = False
        self.model = self._turn.settings.model
        self.context_tokens = self._earlier_tokens = 0

    @property
    def tokens(self) -> int:
        """All that the conversation has spent, forks and compaction included."""
        usage = self._turn.budget.usage
        return self._earlier_tokens + (usage.total_tokens if usage else 0)

    def abort(self, reason: str) -> None:
        self._turn.signal.abort(reason)

    async def send(self, message: str, signal: AbortSignal | None = None) -> AsyncGenerator[ReActEvent, None]:
        self._earlier_tokens, self._turn = self.tokens, self._prepare(message, signal)
        self.running = True
        try:
            # Below the return mode, because some modes yield no events.
            async with aclosing(self._agent._outputs(self._turn)) as outputs:
                async for output in outputs:
                    if isinstance(output, EventYield):
                        if output.origin.is_root:
                            self._note(output.event)
                        yield output.event
        finally:
            self.running = False

    def _prepare(self, message: str, signal: AbortSignal | None = None) -> Turn:
        keywords = self._keywords | {self._message_parameter: message, ABORT_SIGNAL_PARAM: signal}
        return self._agent._start(*self._agent._bind((), keywords))

    def _note(self, event: ReActEvent) -> None:
        if isinstance(event, LLMCallEndEvent) and event.usage:
            self.context_tokens = event.usage.total_tokens
        elif isinstance(event, ReactEndEvent) and self._agent._history_param:
            history = event.final_messages if self._carries_history else None
            self._keywords[self._agent._history_param] = history


def verdict_of(typed: str) -> bool | str:
    """A person's answer to a request for approval: yes, no, or a reason to refuse."""
    answer = typed.strip()
    return {"y": True, "yes": True, "n": False, "no": False, "": False}.get(answer.lower(), answer)
