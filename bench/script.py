"""What the server is to say in a turn, and the check that a client heard it. Peers import this too."""

import re
from itertools import cycle, islice
from typing import NamedTuple

INSTRUCTIONS = "You are a helpful assistant."
MODELS = {"chat": "gpt-4o-mini", "responses": "gpt-4o-mini", "anthropic": "claude-sonnet-5-6"}
"""By protocol."""
CONTEXT_WINDOW = 1_000_000
"""With memory, agentfn checks each request against it. Nothing here is long enough to be compacted."""
KEY = "unused"
MESSAGE_BYTES = 500
SAVED = "saved-ok"
STAMP = "<" + "t" * 17 + ">"
"""Ends each chunk of a `stamped` script. The server writes the time over it, in as many characters."""
STAMPS = re.compile(r"<([\d.]{17})>")

_PROSE = 'A line of plain prose, with a "quoted" word in it, as a model might write to a file.\n'
_WORDS = re.findall(r"\s?\S+", _PROSE)


class WrongResult(Exception):
    """A library finished a turn, but not correctly."""


class Script(NamedTuple):
    """It travels as the user's message, so the server needs no other set-up."""

    chunks: int = 20
    history: int = 0
    """The earlier messages that are long, or are scripts themselves."""
    tool_steps: int = 0
    """Replies with tool calls that come before the answer."""
    calls_per_step: int = 1
    argument_bytes: int = 16
    gap_ms: int = 0
    """The pause between chunks; with none, a reply is written in one go."""
    wait_for: int = 0
    """No reply goes past its first chunk until this many are open."""
    stamped: int = 0
    """If not 0, each chunk says when it was sent."""

    @property
    def calls(self) -> int:
        return self.tool_steps * self.calls_per_step

    def prompt(self) -> str:
        return "script " + " ".join(map(str, self))

    @classmethod
    def in_prompt(cls, prompt: str) -> "Script":
        return cls(*map(int, re.search(r"script((?: \d+)+)", prompt)[1].split()))

    def messages(self) -> list[dict[str, str]]:
        return [
            {"role": ("user", "assistant")[n % 2], "content": _text(f"Message {n}. ", MESSAGE_BYTES)}
            for n in range(self.history)
        ]

    def argument(self) -> str:
        return _text("", self.argument_bytes)

    def answer(self, history: int, results: int) -> list[str]:
        """The answer's chunks. The first tells what the request held, so a client cannot leave it out."""
        chunks = [f"[{history} messages, {results} results]", *islice(cycle(_WORDS), self.chunks - 1)]
        return [chunk + STAMP for chunk in chunks] if self.stamped else chunks

    def check(self, texts: list[str], arguments: list[str]) -> None:
        """`texts` has one answer for each turn, and `arguments` what the tool was given in all of them."""
        expected = "".join(self.answer(self.history, self.calls))
        for text in texts:
            if text != expected:
                raise WrongResult(
                    f"wrong text: {len(text)} characters, {text[:40]!r}...; "
                    f"expected {len(expected)}, {expected[:40]!r}..."
                )
        if len(arguments) != (calls := self.calls * len(texts)):
            raise WrongResult(f"the tool ran {len(arguments)} times, not {calls}")
        if set(arguments) - {self.argument()}:
            raise WrongResult("the tool got a wrong argument")


def _text(start: str, length: int) -> str:
    return (start + _PROSE * (length // len(_PROSE) + 1))[:length]
