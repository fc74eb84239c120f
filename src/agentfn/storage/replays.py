"""What a process remembers of long conversations, so that a turn reads only the steps that are new to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from agentfn.messages.steps import Step
from agentfn.messages.transcript import Transcript
from agentfn.user_code import process_lock

LEAST_STEPS = 100
"""Shorter conversations are not cached: they load quickly, and a rewrite could go unnoticed."""
MAX_BYTES = 32 * 2**20
"""The most that one store caches, measured as stored JSON."""


def replayed(steps: list[Step]) -> Transcript:
    transcript = Transcript()
    transcript.apply(*steps)
    return transcript


@dataclass
class Replay:
    """A key's steps, from its last whole transcript on, as far as they have been read."""

    steps: list[Step] = field(default_factory=list)
    first_step: int = 0
    """The number of the first of them in the store, if that is known."""
    token: str = ""
    """The key's token, if it is known. It tells this conversation from a deleted one of the same key."""
    stored_bytes: int = 0
    as_released: Sequence[object] = ()
    """The key's row when this process released it. The cache is valid only while the row is unchanged."""
    size: Any = None
    """Cached token count of the latest turn's history."""
    _transcript: Transcript = field(default_factory=Transcript)
    _applied: int = 0

    def shortest(self) -> list[Step]:
        """As few steps as lead to the same transcript."""
        if len(self.steps) < LEAST_STEPS:
            return self.steps
        transcript = self._transcript
        transcript.apply(*self.steps[self._applied :])
        self._applied = len(self.steps)
        is_at_rest = transcript.ended in ("completed", "aborted") and transcript.queued_summary is None
        return transcript.as_steps() if is_at_rest else self.steps


class Replays:
    """A cache of the most recently used keys' replays. A turn takes its replay out, and so owns it alone."""

    def __init__(self) -> None:
        self._by_key: dict[str, Replay] = {}
        self._bytes = 0

    def take(self, key: str) -> Replay | None:
        with process_lock("replays"):
            return self._pop(key)

    def keep(self, key: str, replay: Replay) -> None:
        if len(replay.steps) < LEAST_STEPS or replay.stored_bytes > MAX_BYTES:
            return
        with process_lock("replays"):
            self._pop(key)
            self._by_key[key] = replay
            self._bytes += replay.stored_bytes
            while self._bytes > MAX_BYTES:
                self._pop(next(iter(self._by_key)))

    def _pop(self, key: str) -> Replay | None:
        if (replay := self._by_key.pop(key, None)) is not None:
            self._bytes -= replay.stored_bytes
        return replay
