"""A run's steering messages. They wait in the database, so that any process can send one."""

from collections import deque
from collections.abc import Callable
from typing import Any

from agentfn.loop.controls.mailbox import Mailbox, SteeringMessage
from agentfn.runs.attempts.journal import Journal
from agentfn.runs.attempts.lease import RunLease
from agentfn.runs.stored.likeness import hook_name
from agentfn.runs.stored.log import Runs


class RunMailbox(Mailbox):
    """A message counts as taken once its event is stored, so one that an attempt loses is taken again."""

    def __init__(
        self, runs: Runs, journal: Journal, lease: RunLease, may_heal: Callable[[BaseException], bool]
    ) -> None:
        super().__init__()
        self._runs, self._journal, self._lease, self._may_heal = runs, journal, lease, may_heal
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
            self._unread += await self._runs.steering_messages(self._journal.run_id, self._fetched)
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
