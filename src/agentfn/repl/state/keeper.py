"""Keeps one interpreter's state in its conversation's store, and says what a new process starts from."""

import os
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress

from msgspec.structs import replace

from agentfn.errors import LeaseLostError, StoreError
from agentfn.repl.process import Process
from agentfn.repl.state.copies import Beginning, Snapshot, log
from agentfn.repl.state.transfer import TransferFailed, take_state
from agentfn.storage.states import Claim, DamagedState, State, StoredState

MARKED_CELLS = 100
_BATCH_BYTES, _BATCH_PIECES = 2**21, 256


class Keeper:
    """Only `claim` may be called while another method runs, and only that one never blocks.

    Args:
        limit: The most bytes to save. With 0, a stored state is not loaded either.
        inherited: What a fork or a turn of `map` starts from.
    """

    def __init__(self, limit: int = 0, inherited: Beginning | None = None) -> None:
        self.limit, self._inherited = limit, inherited
        self._writer = os.urandom(8).hex()
        self._stored: StoredState | None = None
        self._loaded = ""
        """The version of the stored state that the process has started from."""
        self._sizes: dict[str, int] | None = None
        """Those of the stored pieces, if they are known."""
        self.cells: tuple[str, ...] = ()
        """Marks of the latest cells that have led to the process's variables."""
        self.is_private = False
        """The process's variables must not be stored, because a `redact` hook has not seen them."""

    @property
    def saves(self) -> bool:
        return bool(self._stored and self.limit and not self.is_private)

    def claim(self, stored: StoredState) -> Future[Claim]:
        if self._stored:
            stored.follow(self._stored)
        self._stored = stored
        return stored.claim(self._writer)

    def has_had(self, claim: Claim) -> bool:
        """Whether no other interpreter has served the conversation since this one last did."""
        if claim.writer != self._writer:
            self._sizes = None
        return claim.writer == self._writer

    def is_current(self, claim: Claim) -> bool:
        return claim.version == self._loaded or claim.version.startswith(self._writer)

    def note_cell(self, mark: str) -> None:
        self.cells = (*self.cells[1 - MARKED_CELLS :], mark)

    def beginnings(self) -> Iterator[Beginning]:
        """What a new process may start from, the best first."""
        self.cells, self.is_private, self._sizes = (), False, None
        yield from [self._saved] if self._stored and self.limit else ()
        yield from [self._inherited] if self._inherited else ()

    def _saved(self) -> Snapshot | None:
        assert self._stored is not None
        self._loaded, state = self._stored.read().result()
        return Snapshot("saved", state, self._stored.contents) if state else None

    def save(self, process: Process) -> None:
        """A failure leaves the earlier state as it is."""
        stored, batch = self._stored, dict[str, bytes]()
        assert stored is not None

        def put(name: str, data: bytes) -> None:
            if len(batch) == _BATCH_PIECES or sum(map(len, batch.values())) >= _BATCH_BYTES:
                stored.write(self._writer, batch, None)
                batch.clear()
            batch[name] = data

        try:
            sizes = self._sizes = stored.sizes() if self._sizes is None else self._sizes
            state = replace(take_state(process, self.limit, sizes, put), cells=[*self.cells])
            stored.write(self._writer, batch, (self._new_version(), state))
            self._remove_all_but(state)
        except LeaseLostError:
            self._sizes = None
        except (TransferFailed, StoreError, OSError) as error:
            self._sizes = None
            if not process.is_killed:
                log.warning("a REPL's variables could not be saved: %s", error)
            with suppress(StoreError, DamagedState):  # or the next save removes them
                self._remove_all_but(stored.read(may_inherit=False).result()[1])

    def reset(self) -> None:
        self._inherited = None
        if self.remove_saved() and self._stored:
            self._stored.wipe()

    def remove_saved(self) -> bool:
        """Says whether there was anything."""
        if self._stored is None:
            return False
        self._stored.write(self._writer, {}, (self._new_version(), None))
        self._sizes = None
        return self._remove_all_but(None)

    def _new_version(self) -> str:
        return f"{self._writer}-{os.urandom(8).hex()}"

    def _remove_all_but(self, state: State | None) -> bool:
        assert self._stored is not None
        sizes, self._sizes = self._stored.sizes() if self._sizes is None else self._sizes, None
        unused = {name: sizes.pop(name) for name in sizes.keys() - (state.pieces if state else ())}
        self._stored.remove(self._writer, unused)
        self._sizes = sizes
        return bool(unused)
