"""Messages that the user sends while a turn is under way."""

import asyncio

from agentfn.events.types import UserMessageEvent
from agentfn.loop.call_context import hook_context
from agentfn.loop.controls.hooks import having, screened
from agentfn.loop.turn import Turn
from agentfn.messages.history import is_paused
from agentfn.messages.jsontext import copy_data
from agentfn.messages.steps import Extended, Queued


async def has_mail(turn: Turn) -> bool:
    """Whether a steering message waits after the model's answer. If none does, the mailbox closes."""
    assert turn.mailbox is not None
    await turn.gate()
    return not await turn.mailbox.close_if_empty()


async def steer(turn: Turn) -> None:
    """Add the steering messages before a model call. An abort waits, or it would lose one that a hook has."""
    if turn.transcript.settled and is_paused(turn.transcript.settled[-1]):
        return  # the provider must first finish its reply
    await turn.gate()
    task, turn.interruptible = turn.interruptible, None
    try:
        while await _take_one(turn, keeps_batch=False):
            turn.reviewed, turn.outcome.value = False, None
    finally:
        turn.interruptible = task
    if turn.stopped:
        raise asyncio.CancelledError


async def take_last_mail(turn: Turn, how: str | None) -> None:
    """At a turn's end, put the accepted steering messages into the history, though no model will answer."""
    assert turn.mailbox is not None
    await turn.mailbox.close(how, turn.outcome.error)
    while await _take_one(turn, keeps_batch=how != "aborted", is_last=True):
        pass


async def _take_one(turn: Turn, keeps_batch: bool, is_last: bool = False) -> bool:
    assert turn.mailbox is not None
    if (steering := await turn.mailbox.take()) is None:
        return False
    hooks = [h for h in having("on_message", turn.spec.hooks) if not turn.mailbox.has_seen(h, steering)]
    try:
        message = await screened(hooks, hook_context(turn), steering.message)
        message = redactor.message(message) if (redactor := turn.spec.redactor) else message
    except Exception as error:
        if not is_last:
            raise
        turn.outcome.error = turn.outcome.error or error  # the messages after this one are still kept
        return True
    step = Extended([message])
    await turn.record(Queued([step]) if keeps_batch and turn.transcript.batch else step)
    turn.emit(UserMessageEvent(message=copy_data(message)))
    return True
