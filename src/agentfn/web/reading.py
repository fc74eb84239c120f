"""One client's reading of a run. It reads from the store, so a slow client holds up nobody."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Self

from agentfn.errors import error_from_data
from agentfn.runs.served import ServedRuns, typed_content
from agentfn.runs.stored.records import Reader
from agentfn.view.folding import Folder
from agentfn.view.parts import Change, TurnView
from agentfn.web.threads import Threads, TurnRow


class Reading:
    def __init__(self, runs: ServedRuns, threads: Threads, turn: TurnRow, source: Folder | TurnView) -> None:
        self.turn, self.view = turn, source.view if isinstance(source, Folder) else source
        self._runs, self._threads = runs, threads
        self._folder = source if isinstance(source, Folder) else None
        self._reader = Reader()
        self._is_stored, self._awaits_more = turn.has_view, False

    @classmethod
    async def open(cls, runs: ServedRuns, threads: Threads, turn: TurnRow, until: int | None = None) -> Self:
        """Start a reading whose view includes the events up to `until`, or all so far."""
        if until is None and turn.has_view and (stored := (await threads.views([turn])).get(turn.run_id)):
            return cls(runs, threads, turn, stored)  # the run's events may have been pruned
        request, opening = await runs.log.request(turn.run_id), await threads.opening(turn)
        folder = Folder(turn.run_id, turn.message_id, typed_content(request), request.start.message, opening)
        reading, state = cls(runs, threads, turn, folder), await runs.log.state(turn.run_id)
        reading._awaits_more = state.is_running or until is not None
        last = state.last_seq if until is None else min(until, state.last_seq)
        async for batch in runs.batches(turn.run_id, reading._reader, 0, last):
            for _ in folder.fold(batch):
                pass
        if state.is_running:  # also between an answer and the first event that follows it
            reading.view.status = "running"
        elif state.finished and last == state.last_seq:
            await reading._store()
        return reading

    async def follow(self) -> AsyncGenerator[Iterator[Change], None]:
        """The further changes up to the run's end or its pause, in batches."""
        if self._folder is None:
            return
        run_id, seq = self.turn.run_id, self.view.seq
        state = await self._runs.log.state(run_id)
        while True:
            batches = self._runs.batches(run_id, self._reader, self.view.seq, state.last_seq)
            async with aclosing(batches):
                async for batch in batches:
                    yield self._folder.fold(batch)
            if not state.is_running:
                break
            state = await self._runs.news(run_id, state)
        if state.finished:
            await self._store()
        elif state.error and self._awaits_more and self.view.seq == seq:  # its setup failed after an answer
            raise error_from_data(state.error)

    async def _store(self) -> None:
        if not self._is_stored:
            self._is_stored = True
            await self._threads.store_view(self.turn, self.view)
