"""Replacing a long transcript with a summary, when the model asks or the context window is nearly full."""

import logging
from weakref import WeakKeyDictionary

from agentfn.errors import ContextOverflowError, ModelError
from agentfn.events.notices import CompactionEnded, CompactionStarted
from agentfn.events.types import notice_event
from agentfn.loop.controls.limits import Budget
from agentfn.loop.plugin import Draft, Plugin, TurnHandle
from agentfn.memory.session import session_of
from agentfn.memory.summaries.recaps import (
    ACKNOWLEDGED,
    OwnHistory,
    Recaps,
    compacted,
    conversation_of,
    summary_in,
)
from agentfn.memory.summaries.sizing import LEAST_ROOM, RunningSize, latest_steps_start, shortened, size
from agentfn.memory.summaries.summariser import PORTION, NoSummary, Summariser
from agentfn.messages.content import estimate_tokens
from agentfn.messages.deferred import value_of
from agentfn.messages.from_history import unanswered_in
from agentfn.messages.history import MessageList
from agentfn.messages.jsontext import to_text
from agentfn.messages.steps import Replaced, Replied, Step
from agentfn.models.base import Model

# Shares of the room that the window leaves for messages.
FULL_AT = 0.75
LATEST_STEPS = 0.25
LATEST_RESULTS = 0.45

RESULT_TOKENS_AFTER_OVERFLOW = 4000

_REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")

_scales: WeakKeyDictionary[Model, float] = WeakKeyDictionary()
"""For each model, the ratio of its token count to our estimate, measured on a large request."""

log = logging.getLogger("agentfn")


class Compactor(Plugin):
    def __init__(self, automatic: bool, recaps: Recaps) -> None:
        self._recaps = recaps
        self._automatic = automatic
        self._own_history: OwnHistory | None = None
        self._size = RunningSize()
        self._overflows = 0
        """Context-overflow errors during the current model call."""
        self._overflow_pending = False
        self._gave_up = False
        """The model wrote no usable summary, so this turn asks again only after an overflow."""
        self._measured: tuple[Model, int] | None = None
        """The model and our estimate, if the last request is large enough to learn from."""

    def recall(self, given: MessageList) -> MessageList:
        """The caller's history, with its start replaced by an earlier turn's summary if there is one."""
        if not self._automatic:
            return given
        self._own_history = OwnHistory(given, self._recaps)
        return self._own_history.recalled()

    async def open(self, turn: TurnHandle) -> None:
        if (session := session_of(turn)) is not None:  # the session has already called `recall`
            self._size = session.size
        elif turn.start is not None:
            turn.transcript.apply(Replaced(self.recall(turn.transcript.settled)))

    async def record(self, step: Step) -> None:
        if isinstance(step, Replied):
            self._overflows = 0
            if self._measured and self._turn.reply and (usage := self._turn.reply.usage):
                model, estimate = self._measured
                _scales[model] = min(max(usage.prompt_tokens / estimate, 1), 3)

    def recover(self, error: ModelError) -> bool:
        if not (self._automatic and isinstance(error, ContextOverflowError)):
            return False
        self._overflows += 1
        # A history of one message cannot be compacted.
        self._overflow_pending = self._overflows == 1 and len(self._turn.transcript.settled) > 1
        return self._overflow_pending

    async def prepare(self, turn: TurnHandle, draft: Draft) -> None:
        self._turn, self._measured = turn, None
        if (summary := turn.transcript.queued_summary) is not None:
            before = await self._announce("requested")
            await self._store(summary, unanswered_in(turn.transcript.settled))  # not summarised
            self._report("requested", before, Budget())
        overflowed, self._overflow_pending = self._overflow_pending, False
        if not (self._automatic and (draft.model.context_window or overflowed)):
            return
        fixed = estimate_tokens(draft.prompt.render() + to_text(draft.tools))
        used, system = self._size.of(turn.transcript.settled)
        window = int((draft.model.context_window or fixed + used) / _scales.get(draft.model, 1))
        reserved = min(max(draft.fields.get(name) or 0 for name in _REPLY_LIMITS), window // 2)
        room = max(window - reserved - fixed - system, LEAST_ROOM)
        if overflowed:  # the window is smaller than we assumed, so keep only the last step
            room = max(min(room, used), LEAST_ROOM)
            results = min(int(room * LATEST_STEPS), RESULT_TOKENS_AFTER_OVERFLOW)
            await self._compact("overflow", draft, min(window, fixed + used), room, 0, results)
            return
        if used - system > room * FULL_AT and not self._gave_up:
            latest, results = int(room * LATEST_STEPS), int(room * LATEST_RESULTS)
            await self._compact("threshold", draft, window, room, latest, results)
            used = size(turn.transcript.settled)
        # Provider tools reread the prompt at each step, which inflates the count that we would learn from.
        if fixed + used > window / 3 and not draft.provider_tools:
            self._measured = draft.model, fixed + used

    def fit(self, draft: Draft) -> None:
        if self._measured and self._measured[0] is not draft.model:
            self._measured = None

    async def _compact(
        self, reason: str, draft: Draft, window: int, room: int, latest: int, results: int
    ) -> None:
        summary, messages, request = self._parts()
        start = latest_steps_start(messages, latest)
        kept, cut = shortened(messages[start:], results)
        earlier, own = messages[: min(start, request)], messages[request + 1 : start] + cut
        summariser = Summariser(self._turn, draft, window, room, self._recaps)
        if not (earlier or own or estimate_tokens(summary) > summariser.longest):
            return
        before = await self._announce(reason)
        try:
            # The caller's next history may lack this turn's steps, so what precedes them is summarised
            # apart, unless one call does for both.
            apart = not own or size(earlier + own) > window * PORTION
            if self._own_history and earlier and apart and request < len(messages):
                summary = await summariser.extend(summary, earlier)
                self._own_history.remember(summary, left=request - len(earlier))
                earlier = []
            summary = await summariser.extend(summary, earlier + own)
            if summariser.window < window:  # the window has proved smaller than assumed, so keep less
                kept, more = shortened(messages[start:], min(results, int(summariser.window * LATEST_STEPS)))
                summary = await summariser.extend(summary, [each for each in more if each not in cut])
        except NoSummary as failure:
            self._gave_up = True
            self._report(reason, before, summariser.spent, error=str(failure))
            if reason == "overflow":
                raise ContextOverflowError(f"the request is too long for the model, and {failure}") from None
            log.warning("%s: the transcript stays as it is: %s", self._turn.spec.name, failure)
            return
        await self._store(summary, messages[request : min(request + 1, start)] + kept)
        self._report(reason, before, summariser.spent)

    def _parts(self) -> tuple[str, MessageList, int]:
        """The earlier summary, the messages after it, and the place of the user's current request in those.

        If the request is not among them, its place is just past their end.
        """
        turn, messages = self._turn.transcript.turn, conversation_of(self._turn.transcript.settled)
        asked = (i for i in reversed(range(len(messages))) if messages[i]["role"] == "user")
        request = next((i for i in asked if not turn or messages[i] == turn.message), len(messages))
        summary, plan = summary_in(messages[:request])
        if not (summary or plan):
            return "", messages, request
        skipped = 2 if messages[1:2] == [ACKNOWLEDGED] else 1
        return summary, messages[skipped:], request - skipped

    async def _store(self, summary: str, kept: MessageList) -> None:
        transcript = self._turn.transcript
        messages = compacted(transcript.settled, summary, kept)
        await self._turn.record(Replaced(messages, summary or None, transcript.turn, transcript.calls_made))

    async def _announce(self, reason: str) -> int:
        self._turn.emit(notice_event(CompactionStarted(reason)))
        await self._turn.gate()
        return size(self._turn.transcript.settled)

    def _report(self, reason: str, before: int, spent: Budget, error: str | None = None) -> None:
        summary, after = self._turn.transcript.summary or "", size(self._turn.transcript.settled)
        ended = CompactionEnded(reason, summary, before, after, spent.usage, value_of(spent.cost), error)
        self._turn.emit(notice_event(ended))
