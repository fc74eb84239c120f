"""One client's reading of a run. It reads from the store, so a slow client holds up nobody."""

from collections.abc import AsyncGenerator, Iterator
from typing import Self

from msgspec.json import decode

from agentfn.errors import error_from_data
from agentfn.runs.served import ServedRuns, typed_content
from agentfn.runs.stored.reader import Reader
from agentfn.storage.runs.state import State
from agentfn.storage.threads import Threads, TurnRow
from agentfn.view.folding import Folder
from agentfn.view.parts import Change, Opening, TurnView


class Reading:
    def __init__(self, runs: ServedRuns, threads: Threads, turn: TurnRow, source: Folder | TurnView) -> None:
        self.turn, self.view = turn, source.view if isinstance(source, Folder) else source
        self._runs, self._threads = runs, threads
        self._folder = source if isinstance(source, Folder) else None
        self._reader = Reader(runs.log, turn.run_id)
        self._state: State
        self._is_stored, self._awaits_more = turn.has_view, False

    @classmethod
    async def open(cls, runs: ServedRuns, threads: Threads, turn: TurnRow, until: int | None = None) -> Self:
        """Start a reading whose view includes the events up to `until`, or all so far."""
        if until is None and turn.has_view and (stored := (await threads.views([turn])).get(turn.run_id)):
            return cls(
                runs, threads, turn, decode(stored, type=TurnView)
            )  # the run's events may have been pruned
        request, opening = (
            await runs.log.request(turn.run_id),
            decode(await threads.opening(turn), type=Opening),
        )
        folder = Folder(turn.run_id, turn.message_id, typed_content(request), request.start.message, opening)
        reading, state = cls(runs, threads, turn, folder), await runs.log.state(turn.run_id)
        reading._awaits_more = state.is_running or until is not None
        last = state.last_seq if until is None else min(until, state.last_seq)
        reading._state, reader = state, reading._reader
        while reader.seq < last:
            for _ in folder.fold(await reader.more(last)):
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
        reader, seq = self._reader, self.view.seq
        state = self._state if self._state.is_running else await self._runs.log.state(self.turn.run_id)
        with self._runs.log.watch.watching(self.turn.run_id, state) as watcher:
            while True:
                while reader.seq < state.last_seq:
                    events = await reader.more(state.last_seq, watcher)
                    yield self._folder.fold(events)
                if not state.is_running:
                    break
                state = await self._runs.news(watcher, state)
        if state.finished:
            await self._store()
        elif state.error and self._awaits_more and self.view.seq == seq:  # its setup failed after an answer
            raise error_from_data(state.error)

    async def _store(self) -> None:
        if not self._is_stored:
            self._is_stored = True
            await self._threads.store_view(self.turn, self.view)
