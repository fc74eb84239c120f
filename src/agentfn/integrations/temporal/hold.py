"""A run's lease on its memory key. It passes from attempt to attempt, and writes through the journal."""

from agentfn.errors import KeyBusyError
from agentfn.integrations.temporal.journal import Journal
from agentfn.loop.turn import Turn
from agentfn.memory.database import outcome
from agentfn.memory.lease import Lease
from agentfn.memory.reference import SelfReference, replayed
from agentfn.messages.steps import Step, ToolStarted


class Hold(Lease):
    def __init__(
        self, reference: SelfReference, key: str, holder: str, inherited: bool, journal: Journal
    ) -> None:
        super().__init__(reference, key)
        self.acquired = False
        self._holder, self._inherited, self._journal = holder, inherited, journal

    async def acquire(self, turn: Turn) -> list[Step]:
        if self._inherited:  # so it does not queue behind turns that wait for this very lease
            self._turn = turn
            self._store._keep_renewed(self._key, self._holder)
            steps = await outcome(self._store.steps(self._key))
        else:
            steps = await super().acquire(turn)
        if self._journal.progress.root and turn.start:
            latest = replayed(steps).turn
            if latest is None or latest.run_id != turn.start.run_id:
                raise KeyBusyError(
                    f"the memory key {self._key!r} was used or changed while this run had no worker, "
                    "so the run cannot go on"
                )
        self.acquired = True
        return steps

    async def append(self, step: Step) -> None:
        if isinstance(step, ToolStarted):  # the tool may run only once this is stored
            assert self._turn is not None
            await self._turn.channel.taken()
            await self._journal.commit_alone(step)
        else:  # the turn's next step waits for its consumer, which stores this one first
            self._journal.steps.append(step)

    async def release(self) -> None:
        """Too early: the last steps are still in the journal."""

    async def leave(self) -> None:
        """Stop renewing. The run's last write has freed the key, or its next attempt will inherit it."""
        if self.acquired or self._inherited:
            self._asked = False
            self._store._held.pop(self._holder, None)
        await super().release()
