"""An agent that a client and a worker both import, with a hook that has settings."""

import logging
import re
import threading

from agentfn import Hooks, llm_chat
from agentfn.testing import ScriptedModel


class Stamp(Hooks):
    def __init__(self, *words):
        self.words, self.pattern = set(words), re.compile(r"\w+")
        self.lock, self.log = threading.Lock(), logging.getLogger("stamp")

    def on_message(self, ctx, message):
        return message | {"content": f"{message['content']} (seen)"}


@llm_chat(ScriptedModel(lambda request: request.messages[-1]["content"]))
async def plain(message: str):
    """Repeat."""


echo = plain.using(hooks=[Stamp(*"abcdef")])
