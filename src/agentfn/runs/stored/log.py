"""The log of runs, with what it holds in its typed form."""

from msgspec.json import decode

from agentfn.loop.controls.mailbox import SteeringMessage
from agentfn.memory.reference import SelfReference, store_of
from agentfn.runs.stored.stored_call import StoredCall
from agentfn.storage.runs.log import RunLog


class Runs(RunLog):
    def __init__(self, reference: SelfReference, lease_seconds: float | None = None) -> None:
        super().__init__(store_of(reference), lease_seconds)
        self.reference = reference

    async def request(self, run_id: str) -> StoredCall:
        return decode(await self.request_json(run_id), type=StoredCall)

    async def steering_messages(self, run_id: str, after: int) -> list[SteeringMessage]:
        return [decode(json, type=SteeringMessage) for json in await self.steering_json(run_id, after)]
