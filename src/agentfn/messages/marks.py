"""What a history must say about itself, so that a caller can keep it in place of a store."""

import hashlib
from typing import Any, TypedDict, Unpack

MARKS_FIELD = "agentfn"
"""The field of a message that holds its `Marks`. No model gets it."""
CONVERSATION_KEY = "conversation/"
"""Starts the key from which those of nested agents are derived, if their parent has no memory."""


class Marks(TypedDict, total=False):
    """Each is written only when something needs it, so most messages have none. It is a stored format."""

    conversation: str
    """On replies: the random id of a conversation that has no memory key."""
    reply: str
    """On a reply: a random id, from which its calls' idempotency keys are made."""
    handed_to: list[str]
    """On a message that hides the turn's hand-offs from a later reader: the agents that it has passed to."""
    withheld: bool
    """On feedback to the model, and on an answer that its turn never accepted. No person is shown either."""
    news: bool
    """On a message with the role "user" that the application has sent, and not the user."""
    spent: dict[str, Any]
    """On a reply with calls, in a turn that has limits and no memory: the turn's `Spent`."""


def conversation_key(conversation_id: str, user: str | None) -> str:
    """Under another user, the same history leads to other helpers' memory."""
    if user is not None:
        conversation_id = hashlib.sha256(f"{conversation_id} {user}".encode()).hexdigest()[:32]
    return CONVERSATION_KEY + conversation_id


def marks_of(message: dict[str, Any]) -> Marks:
    marks: Marks = message.get(MARKS_FIELD) or Marks()
    return marks


def marked(message: dict[str, Any], **marks: Unpack[Marks]) -> dict[str, Any]:
    return {**message, MARKS_FIELD: marks_of(message) | marks}


def with_answer_withheld(history: list[dict[str, Any]], is_withheld: bool) -> list[dict[str, Any]]:
    """The history with its latest reply marked so, or no longer marked. It is copied only if it changes."""
    place = next((i for i in reversed(range(len(history))) if history[i]["role"] == "assistant"), None)
    if place is None or marks_of(history[place]).get("withheld", False) == is_withheld:
        return history
    return [*history[:place], marked(history[place], withheld=is_withheld), *history[place + 1 :]]
