"""The writing of a run: each step in one transaction with the events that report it."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from functools import partial
from typing import Any, Self
from weakref import WeakValueDictionary

from agentfn.events.base import EventOrigin, ReActEvent
from agentfn.events.outcome import Outcome, Stop
from agentfn.events.types import LLMCallStartEvent, ReactStartEvent, UserMessageEvent
from agentfn.messages.content import text_of
from agentfn.messages.deferred import defer
from agentfn.messages.steps import Extended, Step, TurnEnded
from agentfn.runs.attempts.progress import History, Progress
from agentfn.runs.stored.log import Runs
from agentfn.runs.stored.reader import Reader
from agentfn.runs.stored.records import Piece, Writer
from agentfn.runs.stored.stored_call import StoredCall
from agentfn.storage.databases.database import completed
from agentfn.storage.runs import attempt_writes
from agentfn.storage.runs.attempt_writes import Ending, Events, Write, Written
from agentfn.storage.runs.state import RunLost, State

LOCAL_BATCH_SECONDS, TEMPORAL_BATCH_SECONDS = 0.01, 0.05
"""How long an event which reports no step, such as a chunk, waits for others."""
FIRST_PIECE_SECONDS = 0.002
"""How long the first piece of a reply waits, in case the whole reply is right behind it."""
BATCH_EVENTS = 1024
"""With this many unstored, the turn waits for the store."""


class Journal:
    def __init__(self, runs: Runs, state: State, stored: Reader, progress: Progress) -> None:
        self.run_id, self.progress = state.id, progress
        self.messages_sent = state.messages_sent
        """How many steering messages the run had been sent at the latest commit."""
        self.history: History = stored.history
        self.steps: list[Step] = []
        """Steps that are not stored yet. The events that report them may not have reached `add`."""
        self.latest: Written | None = None
        self.batch_failed = asyncio.Event()
        self._shared: Write | None = None
        """What `latest` has of this run, if it is a commit that runs share."""
        self.runs, self.holder = runs, state.holder
        self._writer = Writer(runs.store.database.location, stored.lists, stored.seq, stored.last_piece_time)
        batch_seconds = LOCAL_BATCH_SECONDS if runs.lease_seconds else TEMPORAL_BATCH_SECONDS
        place = asyncio.get_running_loop(), runs.store
        self._batcher = _batchers.setdefault(place, _Batcher(runs, batch_seconds))
        self._is_batched = self._awaits_reply = self._reports_steps = False
        self._opened = time.perf_counter()

    @property
    def seconds(self) -> float:
        """How long the run's attempts have worked, without its pauses and its times with no worker."""
        return self.progress.seconds + time.perf_counter() - self._opened

    @classmethod
    async def open(cls, runs: Runs, state: State) -> Self:
        """Open a run's journal. Its writes fail if anyone else has written since `state`."""
        reader, progress = Reader(runs, state), Progress()
        while reader.seq < state.last_seq:
            for event in await reader.more(state.last_seq):
                progress.see(event)
        if state.last_seq:
            progress.seconds = max(progress.seconds, await runs.seconds(state.id))
        return cls(runs, state, reader, progress)

    def take_over(self) -> None:
        """Close what the last attempt left open and this one will not go on with."""
        self._batcher.journals.add(self)
        if root := self.progress.root:
            self._put(self.progress.restart())
            self._put(self.progress.close_nested())
            self._put(root.close_model_call(will_retry=True))
            self._put(root.close_finished_work(self.history))

    async def make_way(self) -> None:
        """Call before adding an event. Runs that reach a step together take turns, behind all text."""
        batcher = self._batcher
        if self.steps and not self._reports_steps and len(batcher.journals) > 1:
            if self in batcher.streaming:
                batcher.add(self, is_urgent=True)
            await batcher.wait_in_line()
            if not (idle := self.runs.store.database.caught_up(self.run_id)).done():
                await completed(idle)  # or the steps would pile up there, in front of the text
                await batcher.wait_in_line()

    def add(self, event: ReActEvent, history: History) -> None:
        self.history, root = history, self.progress.root
        self._put(root.continued_by(event, history) if root and event.origin.is_root else [event])
        self._reports_steps |= bool(self.steps)
        self._awaits_reply |= type(event) is LLMCallStartEvent

    def add_piece(self, event: Piece) -> None:
        self._writer.add_piece(event)
        self._batcher.streaming.add(self)
        if self._awaits_reply:
            self._awaits_reply = False
            self._batcher.add(self, is_urgent=True)

    def take_pieces(self, events: Iterable[Piece]) -> bool:
        """Add pieces for the next batch, unless there is something to `commit`."""
        if self.caught_up():
            return False
        for event in events:
            self.add_piece(event)
        return True

    def caught_up(self) -> bool:
        """Call when every event so far is added. Says whether to `commit`; if not, a batch stores them."""
        if self.steps or self._writer.seq - self._writer.sent >= BATCH_EVENTS:
            return True
        if not self._is_batched:
            self._is_batched = True
            self._batcher.add(self)
        return False

    def batch(self) -> Write | None:
        """The events so far, for the shared commit. They are held back if they report an unstored step."""
        self._is_batched, latest = False, self.latest
        if self._reports_steps or (latest and latest.exception()) or self._writer.seq == self._writer.sent:
            return None
        self._shared = Write(self.run_id, self.holder, self._writer.take(), self.seconds)
        return self._shared

    async def mend_batches(self) -> None:
        """Runs beside the turn, which may be waiting for a client to see the events of a failed batch."""
        while await self.batch_failed.wait():
            self.batch_failed.clear()
            if self._shared:
                await self.send([])

    async def commit(self, ending: Ending | None = None) -> None:
        steps, self.steps, self._reports_steps = self.steps, [], False
        self.messages_sent = (await self.send(steps, ending)).messages_sent

    async def refuse_steering(self, unless_more_than: int | None = None) -> int:
        self.messages_sent = await attempt_writes.refuse_steering(
            self.runs, self.run_id, self.holder, unless_more_than
        )
        return self.messages_sent

    async def end(self, request: StoredCall, error: BaseException | None, stop: Stop) -> None:
        """End the run without a turn: it has failed or, with no error, it was stopped."""
        await self.refuse_steering()
        waiting = await self.runs.steering_messages(self.run_id, self.progress.messages_taken)
        unread = [steering.message for steering in waiting]
        root = self.progress.root
        about: dict[str, Any] = {
            "trace_id": request.start.run_id or "",
            "func_name": (root.name or root.start.func_name) if root else request.agent,
            "origin": root.start.origin if root else root_origin(self.run_id, request),
        }
        if self not in self._batcher.journals:  # it has not taken over
            self._put(self.progress.restart())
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

    def close(self) -> None:
        self._batcher.remove(self)
        self._batcher.journals.discard(self)

    def _put(self, events: list[ReActEvent]) -> None:
        for event in events:
            self.progress.see(event)
            self._writer.add(event, self.history)

    async def send(self, steps: list[Step], ending: Ending | None = None) -> State:
        """Store these steps. Unlike `commit`, it leaves alone those that wait for their events."""
        self._is_batched = False
        self._batcher.remove(self)
        sent = self._writer.sent
        events = Events(sent, sent) if self._reports_steps else self._writer.take()
        writes = [Write(self.run_id, self.holder, events, self.seconds, steps, ending)]
        following, shared, self._shared = self.latest, self._shared, None
        if shared and following and (not following.done() or following.exception()):
            writes, following = [shared, *writes], None  # another run's write may have made it fail
        self.latest = attempt_writes.append(self.runs, writes, following)
        if (state := (await completed(self.latest)).get(self.run_id)) is None:
            raise RunLost(self.run_id)
        return state


def root_origin(run_id: str, request: StoredCall) -> EventOrigin:
    return EventOrigin(session_id=run_id, agent_call_id=(request.start.run_id or "")[:16])


class _Batcher:
    """The commit that a process's runs share for events that report no step, such as replies' pieces."""

    def __init__(self, log: Runs, least_seconds: float) -> None:
        self.journals, self.streaming = set[Journal](), set[Journal]()
        self._log, self._least_seconds, self._loop = log, least_seconds, asyncio.get_running_loop()
        self._waiting: dict[Journal, None] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._line: deque[asyncio.Future[None]] = deque()

    def add(self, journal: Journal, is_urgent: bool = False) -> None:
        """Have a run's events stored with the next batch."""
        self._waiting[journal] = None
        streams = len(self.streaming)  # each batch costs a write to every client, so more get longer ones
        seconds = max(self._least_seconds, min(streams * 0.0015, 0.03), min(streams * 0.001, 0.2))
        due = self._loop.time() + (FIRST_PIECE_SECONDS if is_urgent else seconds)
        if self._timer is None or due < self._timer.when():
            if self._timer is not None:
                self._timer.cancel()
            self._timer = self._loop.call_at(due, self._commit)

    def remove(self, journal: Journal) -> None:
        self.streaming.discard(journal)
        self._waiting.pop(journal, None)

    async def wait_in_line(self) -> None:
        """Let only a few runs go on in each round of the event loop, since text waits for several rounds."""
        self._line.append(waiter := self._loop.create_future())
        if len(self._line) == 1:
            self._loop.call_soon(self._let_some_go)
        await waiter

    def _let_some_go(self) -> None:
        for _ in range(1 + len(self._line) // 16):
            if not (waiter := self._line.popleft()).done():
                waiter.set_result(None)
        if self._line:
            self._loop.call_soon(self._let_some_go)

    def _commit(self) -> None:
        waiting, self._waiting, self._timer = self._waiting, {}, None
        lanes: dict[int, dict[Journal, Write]] = defaultdict(dict)
        for each in waiting:
            if each.latest and not each.latest.done():  # so a slow store gets fewer, larger writes
                self.add(each)
            elif write := each.batch():
                lanes[self._log.store.database.lane_of(each.run_id)][each] = write
        for writes in lanes.values():
            written = attempt_writes.append(self._log, [*writes.values()])
            for each in writes:
                each.latest = written
            written.add_done_callback(partial(self._report_failures, [*writes]))

    def _report_failures(self, journals: list[Journal], written: Written) -> None:
        stored = {} if written.exception() else written.result()
        for each in journals:
            if each.run_id not in stored and not self._loop.is_closed():
                self._loop.call_soon_threadsafe(each.batch_failed.set)


_batchers: WeakValueDictionary[tuple[object, object], _Batcher] = WeakValueDictionary()
"""By event loop and store. Each lasts as long as a run uses it."""
