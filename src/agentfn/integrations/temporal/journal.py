"""The writing of a run: each step in one transaction with the events that report it."""

import asyncio
from collections.abc import AsyncGenerator
from concurrent.futures import Future
from contextlib import aclosing, suppress
from typing import Any, Self

from msgspec.structs import replace

from agentfn.errors import LeaseLostError
from agentfn.events.base import EventOrigin, ReActEvent, copy_event
from agentfn.events.outputs import EventYield
from agentfn.events.types import ReactStartEvent
from agentfn.integrations.temporal.progress import History, Progress
from agentfn.integrations.temporal.records import Reader, Writer
from agentfn.integrations.temporal.runs import Request, Runs, State
from agentfn.memory.database import outcome
from agentfn.messages.content import text_of
from agentfn.messages.deferred import defer
from agentfn.messages.steps import Step

BATCH_SECONDS = 0.05
"""The longest that an event which reports no step, such as a chunk, waits for others."""
BATCH_EVENTS = 256


async def stored_outputs(
    runs: Runs, run_id: str, reader: Reader, after: int, until: int
) -> AsyncGenerator[EventYield, None]:
    while after < until:
        for record in await runs.records(run_id, after):
            after += 1
            yield reader.read(record)


class Journal:
    def __init__(self, runs: Runs, run_id: str, state: State, stored: Reader, progress: Progress) -> None:
        self.progress = progress
        self.history: History = stored.history
        self.steps: list[Step] = []
        """Not yet stored. The events that report them may still be on their way to `add`."""
        self._runs, self._run_id, self._holder = runs, run_id, state.holder
        self._writer = Writer(stored)
        self._sent = state.last_seq
        self._records: list[dict[str, Any]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._latest: Future[None] | None = None

    @classmethod
    async def open(cls, runs: Runs, run_id: str, state: State) -> Self:
        """A journal that can be written for as long as nobody else has since `state`."""
        reader, progress = Reader(), Progress()
        async with aclosing(stored_outputs(runs, run_id, reader, 0, state.last_seq)) as outputs:
            async for output in outputs:
                progress.see(output.event)
        return cls(runs, run_id, state, reader, progress)

    def take_over(self) -> None:
        """Close what the last attempt left open and this one will not go on with."""
        if root := self.progress.root:
            self._put(self.progress.close_nested())
            self._put(root.close_model_call(will_retry=True))
            self._put(root.close_finished_work(self.history))

    def add(self, event: ReActEvent, history: History) -> None:
        self.history, root = history, self.progress.root
        self._put(root.continued_by(event, history) if root and event.origin.is_root else [event])

    async def caught_up(self) -> None:
        """For when `add` has had every event so far. Steps are stored now, and mere events soon."""
        if self.steps or len(self._records) >= BATCH_EVENTS:
            await self.commit()
        elif self._latest and self._latest.done() and (error := self._latest.exception()):
            raise error
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(BATCH_SECONDS, self._send_early, [])

    async def commit(self, finished: bool = False, error: BaseException | None = None) -> None:
        steps, self.steps = self.steps, []
        await outcome(self._send(steps, finished, error))

    async def commit_alone(self, step: Step) -> None:
        """Store a step that no event reports."""
        await outcome(self._send_early([step]))

    async def stored(self, seq: int) -> None:
        """Wait until the event with this number is stored."""
        while self._sent < seq:
            await asyncio.sleep(BATCH_SECONDS / 5)
        if self._latest is not None:
            await outcome(self._latest)

    async def end(self, request: Request, error: BaseException | None, abort_reason: str | None) -> None:
        """End the run without a turn: it has failed or, with no error, it was aborted."""
        if self.progress.root is None:
            message = request.start.message
            self.history = defer(list, [*(request.history or []), message])
            start = ReactStartEvent(
                trace_id=request.start.run_id or "",
                func_name=request.agent,
                origin=root_origin(self._run_id, request),
                user_task_prompt=text_of(message["content"]),
                initial_messages=self.history,
                available_tools=[],
            )
            self._put([start])
        extra: dict[str, Any]
        if error is not None:
            extra = {"error": str(error), "error_type": type(error).__name__}
        else:
            extra = {"aborted": True, "abort_reason": abort_reason} if abort_reason else {"aborted": True}
        assert self.progress.root is not None
        self._put(self.progress.close_nested())
        self._put(self.progress.root.close(self.history, extra))
        await self.commit(finished=True, error=error)

    def stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _put(self, events: list[ReActEvent]) -> None:
        for event in map(copy_event, events):  # an observer on the worker keeps its own numbering
            event.origin = replace(event.origin, event_seq=self._sent + len(self._records) + 1)
            self.progress.see(event)
            self._records.append(self._writer.write(event, self.history))

    def _send_early(self, steps: list[Step]) -> Future[None]:
        """A write from outside the turn's consumer. Events must not get ahead of a waiting step."""
        self.stop_timer()
        return self._send(steps, with_events=not self.steps)

    def _send(
        self,
        steps: list[Step],
        finished: bool = False,
        error: BaseException | None = None,
        with_events: bool = True,
    ) -> Future[None]:
        records: list[dict[str, Any]] = []
        if with_events:
            self.stop_timer()
            records, self._records = self._records, []
        write = (self._run_id, self._holder, self._sent, records, steps, finished, error)
        self._latest = self._runs.append(*write, following=self._latest)
        self._sent += len(records)
        return self._latest


def root_origin(run_id: str, request: Request) -> EventOrigin:
    return EventOrigin(session_id=run_id, agent_call_id=(request.start.run_id or "")[:16])


async def end_unattended(runs: Runs, run_id: str, state: State, error: BaseException | None) -> None:
    """End a run that no worker has. Nothing happens if somebody has written to it since `state`."""
    request, journal = await runs.request(run_id), await Journal.open(runs, run_id, state)
    with suppress(LeaseLostError):
        await journal.end(request, error, state.abort_reason)
