"""What `runtime.selfref.context` works on in a cell that the host runs outside any turn."""

from typing import Any

from agentfn.errors import ConfigError
from agentfn.memory.reference import SelfReference, store_of, unpaused
from agentfn.memory.session import check_summary, inspection
from agentfn.messages.steps import CompactionQueued, Step
from agentfn.storage.databases.database import completed
from agentfn.storage.keys import Experience
from agentfn.storage.replays import replayed


class BoundKey:
    """The one key on which the host has called `bind_history`. It has the methods of a `SelfRefSession`."""

    def __init__(self, reference: SelfReference) -> None:
        keys = reference._bound_keys.copy()
        if len(keys) != 1:
            raise ConfigError(
                "runtime.selfref works only in a turn with memory (a self_reference_key), or after "
                f"bind_history() on exactly one key of the REPL's SelfReference, which has bound {len(keys)}"
            )
        self._key, self._store = keys.pop(), store_of(reference)

    async def inspect(self) -> dict[str, Any]:
        transcript = replayed(await completed(self._store.steps(self._key)))
        return inspection(self._key, transcript, await completed(self._store.experiences(self._key)))

    async def remember(self, text: str) -> Experience:
        return await completed(self._store.remember(self._key, text))

    async def forget(self, experience_id: str) -> bool:
        return await completed(self._store.forget(self._key, experience_id))

    async def compact(self, summary: str) -> None:
        """Queue a summary for `SelfReference.commit_pending_compaction`."""
        check_summary(summary, None)

        def queue(steps: list[Step]) -> list[Step]:
            unpaused(self._key, steps)
            return [CompactionQueued(summary)]

        await completed(self._store.rewrite(self._key, queue))
