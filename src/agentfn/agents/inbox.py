"""`Inbox`: how a user adds to a turn that is under way."""

from typing import Any

from agentfn.agents.prompt import user_content
from agentfn.loop.controls.mailbox import Mailbox, SteeringMessage
from agentfn.messages.history import Message, adopt


class Inbox:
    """Lets you send further messages to a turn that is under way. Give it to the call as `_inbox`."""

    def __init__(self) -> None:
        self._mailbox = Mailbox()

    def send(self, message: Any) -> bool:
        """Add a user message before the turn's next model call. Safe from any thread.

        True means that the message will be in the history, however the turn ends. False means that the
        turn is over, so the message needs a turn of its own.
        """
        return self._mailbox.put(SteeringMessage(user_message(message)))


def user_message(message: Any) -> Message:
    """A user message, from a message dict or from anything that a call takes as its one argument."""
    if not (isinstance(message, dict) and "role" in message):
        message = {"role": "user", "content": message and user_content({"message": message})}
    if message["role"] != "user":
        raise TypeError(
            f"only a user message can steer a turn, not one with the role {message['role']!r:.80}"
        )
    if not message.get("content"):
        raise ValueError("a message that steers a turn must not be empty")
    return adopt([message])[0]
