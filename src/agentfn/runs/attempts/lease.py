"""A run's lease on its memory key. It passes from attempt to attempt, and writes through the journal."""

from agentfn.errors import KeyBusyError
from agentfn.loop.plugin import TurnHandle
from agentfn.memory.lease import Lease
from agentfn.memory.reference import SelfReference
from agentfn.messages.steps import Nested, Step, ToolStarted, ToolWaiting
from agentfn.runs.attempts.journal import Journal
from agentfn.storage.replays import Replay, replayed
from agentfn.storage.schema import OWN_KEY


class RunLease(Lease):
    def __init__(
        self, reference: SelfReference, key: str, holder: str, inherited: bool, journal: Journal
    ) -> None:
        super().__init__(reference, key, holder)
        self.ends_with_turn = key.startswith(OWN_KEY)
        self.turn: TurnHandle | None = None
        """The turn, once it has acquired the key."""
        self._inherited, self._journal = inherited, journal

    async def acquire(self, turn: TurnHandle) -> Replay:
        replay = await (self.take_over() if self._inherited else super().acquire(turn))
        if self._journal.progress.root and turn.start:
            latest = replayed(replay.steps).latest_turn
            if latest is None or latest.run_id != turn.start.run_id:
                raise KeyBusyError(
                    f"the memory key {self.place[1]!r} was used or changed while this run had no worker "
                    "or was paused, so the run cannot go on"
                )
        self.turn = turn
        return replay

    async def append(self, step: Step) -> None:
        if isinstance(step, ToolStarted):  # the tool may run only once this is stored
            assert self.turn is not None
            await self.turn.events_taken()
            await self._journal.commit_alone(step)
        elif isinstance(step, ToolWaiting | Nested):  # no event of this turn reports them
            await self._journal.commit_alone(step)
        else:  # the turn's next step waits for its consumer, which stores this one first
            self._journal.steps.append(step)

    async def release(self) -> None:
        """Does nothing: the journal's final commit frees the key."""

    async def leave(self) -> None:
        """Stop renewing. The run's last write has freed the key, or its next attempt will inherit it."""
        if self.turn is not None or self._inherited:
            self.stop_renewing()
        await super().release()
        self.turn = None  # its spec has this lease, so its files would wait for a collection
