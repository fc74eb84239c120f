"""What a process remembers of long conversations, so that a turn reads only the steps that are new to it."""

from dataclasses import dataclass, field, replace

from agentfn.messages.steps import Step
from agentfn.messages.transcript import Transcript
from agentfn.user_code import process_lock

LEAST_STEPS = 100
"""Shorter conversations are not cached: they load quickly."""
CHECKED_STEPS = 4
"""So many cached steps are read again, in case the store has lost its last ones and others have followed."""
MAX_BYTES = 32 * 2**20
"""The most that one store caches, measured as JSON with its files."""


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
    last_rows: list[str] = field(default_factory=list)
    """The last of the steps, as they are stored."""
    folded: list[Step] | None = None
    """Fewer steps that lead to the same transcript."""
    size: object = None
    """What the latest turn has noted of its history's size, for the next one."""
    _transcript: Transcript | None = None

    def extended(self, steps: list[Step], rows: list[str], stored_bytes: int) -> "Replay":
        """A longer replay. This one's steps stay as they are, but it cannot be extended again."""
        longer = replace(self, steps=self.steps + steps, last_rows=rows[-CHECKED_STEPS:], folded=None)
        longer.stored_bytes += stored_bytes
        if len(longer.steps) >= LEAST_STEPS:
            transcript = longer._transcript = self._transcript or replayed(self.steps)
            transcript.apply(*steps)
            if transcript.ended in ("completed", "aborted") and transcript.queued_summary is None:
                longer.folded = transcript.as_steps()
        return longer


class Replays:
    """A cache of the most recently used keys' replays. Only a transaction on a key reads or adds its own."""

    def __init__(self) -> None:
        self._by_key: dict[str, Replay] = {}
        self._bytes = 0

    def get(self, key: str) -> Replay | None:
        return self._by_key.get(key)

    def tokens(self) -> dict[str, str]:
        return {key: replay.token for key, replay in self._by_key.copy().items()}

    def drop(self, *keys: str) -> None:
        with process_lock("replays"):
            for key in keys:
                self._drop(key)

    def keep(self, key: str, replay: Replay) -> None:
        if len(replay.steps) < LEAST_STEPS or replay.stored_bytes > MAX_BYTES:
            return
        with process_lock("replays"):
            self._drop(key)
            self._by_key[key] = replay
            self._bytes += replay.stored_bytes
            while self._bytes > MAX_BYTES:
                self._drop(next(iter(self._by_key)))

    def _drop(self, key: str) -> None:
        if (replay := self._by_key.pop(key, None)) is not None:
            self._bytes -= replay.stored_bytes
