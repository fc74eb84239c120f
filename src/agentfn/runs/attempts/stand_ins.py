"""The lease and the mailbox that a run's turn has in place of a local turn's. Both go through its journal."""

from collections import deque
from collections.abc import Callable
from typing import Any

from agentfn.errors import KeyBusyError
from agentfn.loop.controls.mailbox import Mailbox, SteeringMessage
from agentfn.loop.plugin import TurnHandle
from agentfn.memory.lease import Lease
from agentfn.messages.steps import Nested, Step, ToolStarted, ToolWaiting
from agentfn.runs.attempts.journal import Journal
from agentfn.runs.stored.likeness import hook_name
from agentfn.storage.replays import Replay, replayed
from agentfn.storage.schema import OWN_KEY


class RunLease(Lease):
    """The lease on a run's memory key passes from attempt to attempt."""

    def __init__(self, journal: Journal, key: str, inherited: bool) -> None:
        super().__init__(journal.runs.reference, key, journal.holder)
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
            await self.turn.channel.taken()
            await self._journal.send([step])
        elif isinstance(step, ToolWaiting | Nested):  # no event of this turn reports them
            await self._journal.send([step])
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


class RunMailbox(Mailbox):
    """A message counts as taken once its event is stored, so one that an attempt loses is taken again."""

    def __init__(self, journal: Journal, lease: RunLease, may_heal: Callable[[BaseException], bool]) -> None:
        super().__init__()
        self._journal, self._lease, self._may_heal = journal, lease, may_heal
        self._fetched = journal.progress.messages_taken
        self._unread: deque[SteeringMessage] = deque()
        self._is_done = False

    def has_seen(self, hook: Any, steering: SteeringMessage) -> bool:
        return hook_name(hook) in steering.screened_by

    async def take(self) -> SteeringMessage | None:
        if self._is_done:
            return None
        # Each write reports the number of messages, and a turn writes just before it calls its model.
        if not self._unread and self._fetched < self._journal.messages_sent:
            self._unread += await self._journal.runs.steering_messages(self._journal.run_id, self._fetched)
            self._fetched += len(self._unread)
        return self._unread.popleft() if self._unread else None

    async def close_if_empty(self) -> bool:
        self._is_done = await self._journal.refuse_steering(unless_more_than=self._fetched) <= self._fetched
        return self._is_done

    async def close(self, how: str | None, error: BaseException | None) -> None:
        if how is None or self._lease.turn is None or (error is not None and self._may_heal(error)):
            self._is_done = True  # what remains is for the next attempt, or for `Journal.end`
        elif not self._is_done:
            await self._journal.refuse_steering()
