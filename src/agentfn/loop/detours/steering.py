"""Messages that the user sends while a turn is under way."""

import asyncio

from msgspec import Struct

from agentfn.events.types import UserMessageEvent
from agentfn.loop.controls.hooks import having
from agentfn.loop.controls.mailbox import Mailbox
from agentfn.loop.detours.guardrails import admitted
from agentfn.loop.turn import Turn
from agentfn.messages.history import is_paused
from agentfn.messages.jsontext import copy_data
from agentfn.messages.news import without_news_tag
from agentfn.messages.steps import Extended, Queued


class Steering(Struct):
    turn: Turn
    mailbox: Mailbox

    async def has_mail(self) -> bool:
        """Whether a message waits after the model's answer. If none does, the mailbox closes."""
        await self.turn.gate()
        return not await self.mailbox.close_if_empty()

    async def take_mail(self) -> None:
        """Add the messages before a model call. An abort waits, or it would lose one that a hook has."""
        turn = self.turn
        if turn.transcript.settled and is_paused(turn.transcript.settled[-1]):
            return  # the provider must first finish its reply
        await turn.gate()
        task, turn.interruptible = turn.interruptible, None
        try:
            while await self._take_one(keeps_batch=False):
                turn.outcome.is_accepted, turn.outcome.value = False, None
        finally:
            turn.interruptible = task
        if turn.stopped:
            raise asyncio.CancelledError

    async def take_last_mail(self, how: str | None) -> None:
        """At a turn's end, put the accepted messages into the history, though no model will answer."""
        await self.mailbox.close(how, self.turn.outcome.error)
        while await self._take_one(keeps_batch=how != "aborted", is_last=True):
            pass

    async def _take_one(self, keeps_batch: bool, is_last: bool = False) -> bool:
        turn, mailbox = self.turn, self.mailbox
        if (steering := await mailbox.take()) is None:
            return False
        hooks = [h for h in having("on_message", turn.spec.hooks) if not mailbox.has_seen(h, steering)]
        try:
            message = without_news_tag(await admitted(turn, hooks, steering.message))
        except Exception as error:
            if not is_last:
                raise
            turn.outcome.error = turn.outcome.error or error  # the messages after this one are still kept
            return True
        step = Extended([message])
        await turn.record(Queued([step]) if keeps_batch and turn.transcript.batch else step)
        turn.emit(UserMessageEvent(message=copy_data(message)))
        return True
