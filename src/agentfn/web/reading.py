"""One client's reading of a run. It reads from the store, so a slow client holds up nobody."""

from collections.abc import AsyncGenerator, Iterator
from typing import Self

from msgspec.json import decode

from agentfn.errors import error_from_data
from agentfn.runs.served import ServedRuns, typed_content
from agentfn.runs.stored.reader import Reader
from agentfn.runs.stored.stored_call import StoredCall
from agentfn.storage.runs.state import State
from agentfn.storage.threads import Threads, TurnRow
from agentfn.view.folding import Folder
from agentfn.view.parts import Change, Opening, TurnView


def folder_of(turn: TurnRow, call: StoredCall, opening: Opening) -> Folder:
    return Folder(turn.run_id, turn.message_id, typed_content(call), call.start.message, opening)


class Reading:
    def __init__(
        self,
        runs: ServedRuns,
        threads: Threads,
        turn: TurnRow,
        source: Folder | TurnView,
        state: State | None,
    ) -> None:
        """`source` is a folder that has had no event, with the run's `state`, or else a stored view."""
        self.turn, self.view = turn, source.view if isinstance(source, Folder) else source
        self._runs, self._threads, self._source, self._state = runs, threads, source, state
        self._reader = Reader(runs.log, turn.run_id, brief=True)
        self._is_stored, self._awaits_more = turn.has_view, True

    @classmethod
    async def open(cls, runs: ServedRuns, threads: Threads, turn: TurnRow, until: int | None = None) -> Self:
        """Start a reading whose view includes the events up to `until`, or all so far."""
        if until is None and turn.has_view and (stored := (await threads.views([turn])).get(turn.run_id)):
            return cls(runs, threads, turn, decode(stored, type=TurnView), None)  # its run may be pruned
        call, opening = await runs.log.request(turn.run_id), decode(await threads.opening(turn), type=Opening)
        folder, state = folder_of(turn, call, opening), await runs.log.state(turn.run_id)
        reading = cls(runs, threads, turn, folder, state)
        reading._awaits_more = state.is_running or until is not None
        last = state.last_seq if until is None else min(until, state.last_seq)
        while reading._reader.seq < last:
            for _ in folder.fold(await reading._reader.more(last)):
                pass
        if state.is_running:  # also between an answer and the first event that follows it
            reading.view.status = "running"
        elif state.finished and last == state.last_seq:
            await reading._store()
        return reading

    async def follow(self) -> AsyncGenerator[Iterator[Change], None]:
        """The further changes up to the run's end or its pause, in batches."""
        if not (self._state and isinstance(self._source, Folder)):
            return
        reader, seq = self._reader, self.view.seq
        state = self._state if self._state.is_running else await self._runs.log.state(self.turn.run_id)
        with self._runs.log.watch.watching(self.turn.run_id, state) as watcher:
            while True:
                while reader.seq < state.last_seq:
                    yield self._source.fold(await reader.more(state.last_seq, watcher))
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
