"""The turns of a chat with a person, and what carries over from one to the next."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from decimal import Decimal
from typing import Any, Protocol

from agentfn.agents.chat import ChatAgent
from agentfn.agents.inbox import Inbox
from agentfn.events.base import ReActEvent
from agentfn.events.types import CustomEvent, LLMCallEndEvent, LLMCallStartEvent, ReactEndEvent
from agentfn.loop.controls.abort import AbortSignal
from agentfn.loop.controls.options import Approver
from agentfn.messages.history import MessageList
from agentfn.ui.approvals import Approvals
from agentfn.ui.speakers import AgentSpeaker, Partner, Speaker
from agentfn.ui.wrapper import WrapperSpeaker


class Keeper(Protocol):
    """Saves a conversation that has no memory of its own."""

    async def save(self, history: MessageList) -> None: ...

    def start_anew(self) -> None: ...


class Conversation:
    def __init__(
        self,
        partner: Partner,
        arguments: Mapping[str, Any],
        call_options: Mapping[str, Any],
        use_history: bool,
        approve: Approver,
        keeper: Keeper | None = None,
    ) -> None:
        settings = arguments, call_options, use_history, approve
        self.speaker: Speaker = (
            AgentSpeaker(partner, *settings)
            if isinstance(partner, ChatAgent)
            else WrapperSpeaker(partner, *settings)
        )
        self.approvals = Approvals(self.speaker.name, self.speaker.tools)
        self.model_name = self.speaker.model.model_name if self.speaker.model else self.speaker.name
        self.running = False
        self.context_tokens = 0
        self.tokens = 0
        """Tokens that the conversation has used, including forks and compaction."""
        self._cost: Decimal | None = Decimal()
        self._unpriced: list[ReactEndEvent] = []
        self._earlier_tokens = 0
        self._keeper = keeper
        self._signal, self._inbox = AbortSignal(), Inbox()

    @property
    def cost(self) -> Decimal | None:
        """The cost of the ended turns, or None if one has no price. Prices are loaded on first read."""
        for end in self._unpriced:
            self._cost = None if self._cost is None or end.total_cost is None else self._cost + end.total_cost
        self._unpriced.clear()
        return self._cost

    def steer(self, message: str) -> bool:
        """Add a message to the running turn. False if there is none that would answer it."""
        is_open = self.running and self.speaker.takes_inbox and not self._signal.is_aborted
        return is_open and self._inbox.send(message)

    def abort(self, reason: str) -> None:
        self._signal.abort(reason)

    async def clear(self) -> None:
        await self.speaker.clear()
        self.context_tokens = 0
        if self._keeper:
            self._keeper.start_anew()

    async def send(self, message: Any, signal: AbortSignal | None = None) -> AsyncGenerator[ReActEvent, None]:
        self._earlier_tokens, self._signal, self._inbox = self.tokens, signal or AbortSignal(), Inbox()
        self.running = True
        try:
            async with aclosing(self.speaker.turn(message, self._signal, self._inbox)) as events:
                async for event in events:
                    self._count(event)
                    self.approvals.note(event)
                    yield event
        finally:
            self.running = False
            if self._keeper and self.speaker.history and not self.speaker.has_memory:
                await self._keeper.save(self.speaker.history)

    def _count(self, event: ReActEvent) -> None:
        match event:
            case LLMCallStartEvent() if event.origin.is_root and not self.speaker.model:
                self.model_name = event.model_name or self.model_name
            case LLMCallEndEvent() if event.usage:
                self.tokens += event.usage.total_tokens
                if event.origin.is_root:
                    self.context_tokens = event.usage.total_tokens
            case CustomEvent(event_name="compaction_end", data={"usage": {"total_tokens": int(tokens)}}):
                self.tokens += tokens
            case ReactEndEvent() if event.origin.is_root and event.total_token_usage:
                # The turn's total replaces our running count, because it includes failed attempts.
                self._earlier_tokens += event.total_token_usage.total_tokens
                self.tokens = self._earlier_tokens
                self._unpriced.append(event)
