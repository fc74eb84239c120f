"""An agent that a client and a worker both import, with options from `using` and a hook with settings."""

import logging
import re
import threading

from agentfn import Hooks, Limits, llm_chat
from agentfn.testing import ScriptedModel


class Stamp(Hooks):
    def __init__(self, *words):
        self.words, self.pattern = set(words), re.compile(r"\w+")
        self.lock, self.log = threading.Lock(), logging.getLogger("stamp")

    def on_message(self, ctx, message):
        return message | {"content": f"{message['content']} (seen)"}


def stock(item: str):
    """Count an item."""


@llm_chat(ScriptedModel(lambda request: request.messages[-1]["content"]))
async def plain(message: str):
    """Repeat."""


echo = plain.using(hooks=[Stamp(*"abcdef")], toolkit=[stock], limits=Limits(tokens=900), deps=object())
