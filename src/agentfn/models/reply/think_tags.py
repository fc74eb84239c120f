"""Reasoning that a model writes at the start of its text, between `<think>` and `</think>`."""

from typing import Literal

from msgspec import Struct

_OPEN, _CLOSE = "<think>", "</think>"
_LONGEST_BLANK_START = 64


def without_thinking(text: str) -> str:
    """A whole reply after its `<think>` block."""
    return text.partition(_CLOSE)[2].lstrip() if text.lstrip().startswith(_OPEN) else text


class ThinkTags(Struct, eq=False):
    """Splits a reply's text, in pieces of any size, into reasoning and answer."""

    watching: bool = True
    """False once the answer has begun. Later text needs no splitting."""
    opening: list[str] = []
    """The text before the answer, as it came."""
    _stage: Literal["before", "inside", "after"] = "before"
    _held: str = ""

    @property
    def is_unclosed(self) -> bool:
        return self._stage == "inside"

    def split(self, piece: str, is_last: bool) -> tuple[str, str]:
        """The new reasoning and the new answer. What may be the start of a tag waits for the next piece."""
        text, self._held, reasoning = self._held + piece, "", ""
        if self._stage == "before":
            start = text.lstrip()
            if not start.startswith(_OPEN):
                if is_last or not _OPEN.startswith(start) or len(text) > _LONGEST_BLANK_START:
                    self.watching = False
                    return "", text
                self._held = text
                return "", ""
            blank, _, text = text.partition(_OPEN)
            self.opening.append(blank + _OPEN)
            self._stage = "inside"
        if self._stage == "inside":
            reasoning, closing, text = text.partition(_CLOSE)
            if closing:
                self._stage = "after"
            elif not is_last and (at := reasoning.rfind("<")) >= 0 and _CLOSE.startswith(reasoning[at:]):
                reasoning, self._held = reasoning[:at], reasoning[at:]
            self.opening.append(reasoning + closing)
        answer = text.lstrip()
        self.opening.append(text[: len(text) - len(answer)])
        self.watching = not answer
        return reasoning, answer
