"""The writing of a run: each step in one transaction with the events that report it."""

import asyncio
import time
from collections.abc import AsyncGenerator
from concurrent.futures import Future
from contextlib import aclosing
from typing import Any, Self
from weakref import WeakSet

from msgspec.structs import replace

from agentfn.events.base import EventOrigin, ReActEvent, copy_event
from agentfn.events.outcome import Outcome, Stop
from agentfn.events.outputs import EventYield
from agentfn.events.types import ReactStartEvent, UserMessageEvent
from agentfn.memory.database import completed
from agentfn.messages.content import text_of
from agentfn.messages.deferred import defer
from agentfn.messages.steps import Extended, Step, TurnEnded
from agentfn.runs.attempts.progress import History, Progress
from agentfn.runs.stored import attempt_writes
from agentfn.runs.stored.attempt_writes import Ending, Write
from agentfn.runs.stored.log import Runs
from agentfn.runs.stored.records import Reader, Writer
from agentfn.runs.stored.state import State
from agentfn.runs.stored.stored_call import StoredCall

BATCH_SECONDS = 0.05
"""How long an event which reports no step, such as a chunk, waits for others."""
BATCHES_A_SECOND = 1000
"""The target for all runs in the process together. Beyond it, events wait up to LONGEST_BATCH_SECONDS."""
LONGEST_BATCH_SECONDS = 0.2
BATCH_EVENTS = 256

_gathering: "WeakSet[Journal]" = WeakSet()
"""The journals in this process that are collecting events for a batch."""


async def stored_outputs(
    runs: Runs, run_id: str, reader: Reader, after: int, until: int
) -> AsyncGenerator[EventYield, None]:
    while after < until:
        for record in (await runs.records(run_id, after))[: until - after]:
            after += 1
            yield reader.read(record)


class Journal:
    def __init__(
        self, runs: Runs, run_id: str, state: State, stored: Reader, progress: Progress, batch_seconds: float
    ) -> None:
        self.run_id, self.progress = run_id, progress
        self.messages_sent = state.messages_sent
        """How many steering messages the run had been sent at the latest commit."""
        self.history: History = stored.history
        self.steps: list[Step] = []
        """Steps that are not stored yet. The events that report them may not have reached `add`."""
        self._runs, self._holder, self._batch_seconds = runs, state.holder, batch_seconds
        self._writer = Writer(stored)
        self._sent = state.last_seq
        self._records: list[bytes] = []
        self._timer: asyncio.TimerHandle | None = None
        self._latest: Future[State] | None = None
        self._opened = time.perf_counter()

    @property
    def seconds(self) -> float:
        """How long the run's attempts have worked, without its pauses and its times with no worker."""
        return self.progress.seconds + time.perf_counter() - self._opened

    @classmethod
    async def open(cls, runs: Runs, run_id: str, state: State, batch_seconds: float = BATCH_SECONDS) -> Self:
        """Open a run's journal. Its writes fail if anyone else has written since `state`."""
        reader, progress = Reader(), Progress()
        async with aclosing(stored_outputs(runs, run_id, reader, 0, state.last_seq)) as outputs:
            async for output in outputs:
                progress.see(output.event)
        if state.last_seq:
            progress.seconds = max(progress.seconds, await runs.seconds(run_id))
        return cls(runs, run_id, state, reader, progress, batch_seconds)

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
        """Call when `add` has had every event so far. Stores steps at once, and other events soon."""
        if self.steps or len(self._records) >= BATCH_EVENTS:
            await self.commit()
        elif self._latest and self._latest.done() and (error := self._latest.exception()):
            raise error
        elif self._timer is None:
            self._start_timer()

    async def commit(self, ending: Ending | None = None) -> None:
        steps, self.steps = self.steps, []
        self.messages_sent = (await completed(self._send(steps, ending))).messages_sent

    async def commit_alone(self, step: Step) -> None:
        """Store a step that no event reports."""
        await completed(self._send_early([step]))

    async def refuse_steering(self, unless_more_than: int | None = None) -> int:
        self.messages_sent = await attempt_writes.refuse_steering(
            self._runs, self.run_id, self._holder, unless_more_than
        )
        return self.messages_sent

    async def end(self, request: StoredCall, error: BaseException | None, stop: Stop) -> None:
        """End the run without a turn: it has failed or, with no error, it was stopped."""
        await self.refuse_steering()
        waiting = await self._runs.steering_messages(self.run_id, self.progress.messages_taken)
        unread = [steering.message for steering in waiting]
        root = self.progress.root
        about: dict[str, Any] = {
            "trace_id": request.start.run_id or "",
            "func_name": (root.name or root.start.func_name) if root else request.agent,
            "origin": root.start.origin if root else root_origin(self.run_id, request),
        }
        if root is None:
            self.history = defer(list, [*(request.history or []), request.start.message])
        if root is None or root.is_paused:
            prompt = text_of(request.start.message["content"])
            start = ReactStartEvent(
                **about, user_task_prompt=prompt, initial_messages=self.history, available_tools=[]
            )
            self._put([start])
        self._put(self.progress.close_nested())
        for message in unread:
            self.history = defer(list, [*self.history.get(), message])
            self._put([UserMessageEvent(**about, message=message)])
        ended = Outcome(agent_name="", error=error, stop=None if error else stop)
        assert self.progress.root is not None
        self._put(self.progress.root.close(self.history, ended, self.seconds))
        closing: list[Step] = [Extended(unread)] if unread else []
        closing += [] if error else [TurnEnded("aborted")]
        await self.commit(Ending(error, closing=closing if root else ()))

    def stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
            _gathering.discard(self)

    def _put(self, events: list[ReActEvent]) -> None:
        for event in map(copy_event, events):  # an observer on the worker keeps its own numbering
            event.origin = replace(event.origin, event_seq=self._sent + len(self._records) + 1)
            self.progress.see(event)
            self._records.append(self._writer.write(event, self.history))

    def _send_batch(self) -> None:
        """Send the batch, or wait if a write is under way. A slow store thus gets fewer, larger writes."""
        if self._latest is None or self._latest.done():
            self._send_early([])
        else:
            self._start_timer()

    def _start_timer(self) -> None:
        _gathering.add(self)
        seconds = max(self._batch_seconds, min(len(_gathering) / BATCHES_A_SECOND, LONGEST_BATCH_SECONDS))
        self._timer = asyncio.get_running_loop().call_later(seconds, self._send_batch)

    def _send_early(self, steps: list[Step]) -> Future[State]:
        """Write from outside the turn's consumer. Events are held back while a step is still unstored."""
        self.stop_timer()
        return self._send(steps, with_events=not self.steps)

    def _send(
        self, steps: list[Step], ending: Ending | None = None, with_events: bool = True
    ) -> Future[State]:
        records: list[bytes] = []
        if with_events:
            self.stop_timer()
            records, self._records = self._records, []
        write = Write(self._sent, records, steps, ending, self.seconds)
        self._latest = attempt_writes.append(
            self._runs, self.run_id, self._holder, write, following=self._latest
        )
        self._sent += len(records)
        return self._latest


def root_origin(run_id: str, request: StoredCall) -> EventOrigin:
    return EventOrigin(session_id=run_id, agent_call_id=(request.start.run_id or "")[:16])
