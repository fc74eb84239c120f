"""What a server needs of a `BackgroundAgent` or a `RemoteAgent`, beyond their public interface."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from agentfn.agents.chat import spec_of, spec_of_call
from agentfn.agents.chat_spec import ChatSpec
from agentfn.events.outputs import EventYield
from agentfn.runs.client import RunClient, workings_of
from agentfn.runs.following import news
from agentfn.runs.log import Admit
from agentfn.runs.records import Reader
from agentfn.runs.state import State
from agentfn.runs.stored_call import StoredCall, request_for, screen

EVENTS_AT_ONCE = 256
"""A reader yields to other tasks after this many events."""


class ServedRuns:
    def __init__(self, client: RunClient[Any]) -> None:
        self.client, self._workings = client, workings_of(client)
        self.log, agent = self._workings.runs, self._workings.agent
        self.spec, self.signature = spec_of(agent), inspect.signature(agent)

    async def prepare(self, message: Any, key: str, run_data: Any) -> tuple[StoredCall, ChatSpec]:
        """A thread's turn with `message` as the agent's first parameter, once the hooks have passed it."""
        arguments = {self.spec.parameters[0]: message, "_self_reference_key": key}
        if self.spec.history_parameter:
            arguments[self.spec.history_parameter] = None
        spec = spec_of_call(await self._workings.set_up(run_data), (), arguments)
        request = request_for(spec, run_data, has_approver=False, has_reader=True)
        await self._workings.driver.connect()
        return replace(await screen(request, spec), in_thread=True), spec

    async def start(self, run_id: str, request: StoredCall, spec: ChatSpec, admit: Admit) -> None:
        await asyncio.shield(self._workings.start(run_id, request, spec, admit))

    async def answer(self, run_id: str, answers: Mapping[str, Any], admit: Admit) -> None:
        await self._workings.answer(run_id, answers, admit)

    async def news(self, run_id: str, known: State) -> State:
        return await news(self.log, self._workings.driver, run_id, known)

    async def batches(
        self, run_id: str, reader: Reader, after: int, until: int
    ) -> AsyncGenerator[Iterator[EventYield], None]:
        """The stored events from after `after`, which is as far as `reader` has read, up to `until`.

        Events are built lazily, so consume each batch before the next. If many readers kept their events
        across an await, garbage collection would cost as much as all the other work.
        """
        while after < until:
            records = (await self.log.records(run_id, after))[: until - after]
            after += len(records)
            for first in range(0, len(records), EVENTS_AT_ONCE):
                yield map(reader.read, records[first : first + EVENTS_AT_ONCE])
                await asyncio.sleep(0)
