"""A `redact` hook, and the canaries that it hides."""

import re

from agentfn import Hooks

CARD = "4111 1111 1111 1111"
BLOCK = "BEGIN SEAL\nfirst-canary\nsecond-canary\nEND SEAL"


class Hide(Hooks):
    def redact(self, text):
        text = re.sub(r"(?s)BEGIN SEAL\n.*?END SEAL", "[seal]", text)
        return re.sub(r"\b(?:\d[ -]?){15}\d\b", "[card]", text)
