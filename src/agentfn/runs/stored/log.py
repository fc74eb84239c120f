"""The log of runs, with what it holds in its typed form."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import takewhile

from msgspec.json import decode
from msgspec.structs import replace

from agentfn.errors import StoreError
from agentfn.loop.controls.mailbox import SteeringMessage
from agentfn.memory.conversations import store_of
from agentfn.memory.reference import SelfReference
from agentfn.messages.steps import PAUSE_STEPS, Queued, ToolFinished, ToolStarted
from agentfn.runs.stored.stored_call import StoredCall
from agentfn.storage.databases.database import completed
from agentfn.storage.replays import replayed
from agentfn.storage.runs.log import RunLog, T


class Runs(RunLog):
    def __init__(self, reference: SelfReference, lease_seconds: float | None = None) -> None:
        super().__init__(store_of(reference), lease_seconds)
        self.reference = reference

    async def request(self, run_id: str) -> StoredCall:
        return decode(await self.request_json(run_id), type=StoredCall)

    async def steering_messages(self, run_id: str, after: int) -> list[SteeringMessage]:
        return [decode(json, type=SteeringMessage) for json in await self.steering_json(run_id, after)]

    async def with_history(self, request: StoredCall) -> StoredCall:
        """The request with the history that its `from_step` stands for."""
        if (count := request.from_step) is None:
            return request
        steps = await completed(self.store.steps(request.key, earlier=True))
        transcript = replayed(steps[:count])
        # Calls that were answered along with the next message have had their effect, so their results stay.
        of_batch = (ToolStarted, ToolFinished, *PAUSE_STEPS)
        for step in takewhile(lambda step: transcript.batch and isinstance(step, of_batch), steps[count:]):
            if not isinstance(step, Queued):
                transcript.apply(step)
        return replace(request, history=transcript.history())


async def persistently(work: Callable[[], Awaitable[T]]) -> T:
    """Try again until the store is back. It is for a task that is cancelled if the outage lasts."""
    while True:
        with suppress(StoreError):
            return await work()
        await asyncio.sleep(0.1)
