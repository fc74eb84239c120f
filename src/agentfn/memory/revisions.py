"""Storing a new transcript as its difference from the one before, so that a store grows linearly."""

from agentfn.messages.history import Message, MessageList
from agentfn.messages.jsontext import encode, encode_sorted
from agentfn.messages.steps import Extended, Replaced, Revised, Step

LEAST_SAVED_BYTES = 2000


def for_storing(step: Replaced, before: MessageList, stored: list[Step]) -> Replaced | Revised:
    """The step or its difference from `before`, which is the history that the steps `stored` add up to.

    A turn reads all steps back to the last whole transcript, so one is written when most of those are stale.
    """
    revised = Revised(_pieces(before, step.messages), step.summary, step.turn is not None, step.calls_made)
    revised.spent = step.spent
    saved = len(encode(step)) - len(encode(revised))
    return revised if saved > max(len(encode(stored)) // 2, LEAST_SAVED_BYTES) else step


def _pieces(before: MessageList, after: MessageList) -> list[Message | tuple[int, int]]:
    places = {encode_sorted(message): place for place, message in enumerate(before)}
    pieces: list[Message | tuple[int, int]] = []
    for message in after:
        last = pieces[-1] if pieces else None
        if isinstance(last, tuple) and before[last[1] : last[1] + 1] == [message]:
            pieces[-1] = last[0], last[1] + 1
        elif (place := places.get(encode_sorted(message))) is not None:
            pieces.append((place, place + 1))
        else:
            pieces.append(message)
    return pieces


def steps_toward(stored: MessageList, wanted: MessageList) -> list[Extended | Replaced]:
    """The steps that turn `stored` into `wanted`. If it only adds messages, only those are written."""
    if wanted[: len(stored)] != stored:
        return [Replaced(wanted)]
    return [Extended(wanted[len(stored) :])] if len(wanted) > len(stored) else []
