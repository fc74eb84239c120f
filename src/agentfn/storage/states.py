"""A REPL's saved state in a conversation: a description, and the pieces of data that it lists.

To the store the pieces are only bytes. The interpreter that has claimed a state last is its only writer.
"""

import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from agentfn.errors import LeaseLostError, StoreError
from agentfn.storage.deleting import PIECES_AT_ONCE, hold_key, link_within
from agentfn.storage.keys import Store, lock_key
from agentfn.storage.query import Query, leave_event_loop

_READ_AT_ONCE = 4
_OURS = "key = ? AND name = ?"


class State(msgspec.Struct, omit_defaults=True):
    """This is a stored format."""

    pieces: list[str] = []
    """Their names, in order."""
    names: list[str] = []
    left_out: dict[str, str] = {}
    """The variables and files that it lacks, each with the reason."""
    is_sandboxed: bool = False
    cells: list[str] = []
    """Marks of the latest cells that have led to it."""


class StateNames(NamedTuple):
    """A conversation may have several REPLs. A state keeps each name under which one has claimed it."""

    own: list[str]
    others: Sequence[str] = ()
    """Those of the other REPLs that the turn can reach."""
    may_inherit: bool = False
    """Until it has a state, this REPL reads the only one that is none of theirs, as after a renaming."""


class Claim(NamedTuple):
    writer: str
    """Who had the claim before."""
    version: str
    """Begins with the writer that has saved the state. Empty if none ever has."""


class _Row(NamedTuple):
    name: str
    aliases: Sequence[str] = ()
    writer: str = ""
    version: str = ""


class DamagedState(Exception):
    def __init__(self) -> None:
        super().__init__("they are damaged")


class StoredState:
    """One REPL's state under a memory key. Methods that give no future block.

    Args:
        shared_key: For a run's own key: that of the conversation, which its runs share and are pruned with.
    """

    def __init__(
        self, store: Store, key: str, token: str, names: StateNames, shared_key: str | None = None
    ) -> None:
        self._database, self._parent, self._token = store.database, key, token
        self._key, self._names = shared_key or key, names
        self._name = self._read_name = names.own[0]
        """Those of the rows that it writes and that it has read. `claim` and `read` work them out."""

    def follow(self, earlier: "StoredState") -> None:
        """Keep to the row that the same interpreter has had in an earlier turn."""
        self._name, self._names = earlier._name, self._names._replace(own=[earlier._name, *self._names.own])

    def claim(self, writer: str) -> Future[Claim]:
        def work(query: Query) -> Claim:
            hold_key(self._parent, self._token, query)
            if self._key != self._parent:
                lock_key(query, self._key, None)
                link_within(query, self._parent, f"{self._database.location} {self._key}", self._key, "")
            row = self._own_row(self._rows(query, "FOR UPDATE")) or _Row(self._names.own[0])
            self._name, aliases = row.name, sorted({*row.aliases, *self._names.own})
            if (row.writer, row.aliases) != (writer, aliases):
                statement = """INSERT INTO agentfn_states (key, name, aliases, writer) VALUES (?, ?, ?, ?)
                    ON CONFLICT (key, name)
                    DO UPDATE SET aliases = excluded.aliases, writer = excluded.writer"""
                query(statement, self._key, self._name, "\n".join(aliases), writer)
            return Claim(row.writer, row.version)

        return self._database.submit(self._parent, work)

    def read(self, may_inherit: bool = True) -> Future[tuple[str, State | None]]:
        """The version, and the state whose pieces `contents` then gives. It raises `DamagedState`."""

        def work(query: Query) -> tuple[str, State | None]:
            rows = self._rows(query)
            source = own = self._own_row(rows) or _Row(self._names.own[0])
            if may_inherit and self._names.may_inherit and not own.version:
                unknown = [row for row in rows if row.version and not {*row.aliases} & {*self._names.others}]
                source = unknown[0] if len(unknown) == 1 else own
            self._read_name = source.name
            found = query(f"SELECT json FROM agentfn_states WHERE {_OURS}", self._key, source.name)
            return own.version, _decoded(found[0][0]) if found else None

        return self._database.submit(self._parent, work, writes=False)

    def _rows(self, query: Query, lock: str = "") -> list[_Row]:
        statement = (
            f"SELECT name, aliases, writer, version FROM agentfn_states WHERE key = ? ORDER BY name {lock}"
        )
        return [
            _Row(name, aliases.split("\n"), *rest) for name, aliases, *rest in query(statement, self._key)
        ]

    def _own_row(self, rows: list[_Row]) -> _Row | None:
        named = (row for name in self._names.own for row in rows if row.name == name)
        aliased = (row for name in self._names.own for row in rows if name in row.aliases)
        return next(chain(named, aliased), None)

    def sizes(self) -> dict[str, int]:
        """Those of the stored pieces, by name."""
        statement = f"SELECT piece, length(data) FROM agentfn_state_pieces WHERE {_OURS}"
        return {row[0]: row[1] for row in self._read(statement, self._name).result()}

    def contents(self, pieces: list[str]) -> Iterator[bytes]:
        statement = f"SELECT piece, checksum, data FROM agentfn_state_pieces WHERE {_OURS} AND piece = ANY(?)"
        batches = [pieces[at : at + _READ_AT_ONCE] for at in range(0, len(pieces), _READ_AT_ONCE)]
        reads = (self._read(statement, self._read_name, batch) for batch in batches)
        coming = next(reads, None)
        for batch in batches:
            read, coming = coming, next(reads, None)  # the next read is under way while this one is used
            assert read is not None
            found = {piece: rest for piece, *rest in read.result()}
            for checksum, data in (found.get(piece, (None, None)) for piece in batch):
                if not isinstance(data, bytes) or zlib.crc32(data) != checksum:
                    raise DamagedState
                yield data

    def write(self, writer: str, pieces: dict[str, bytes], saved: tuple[str, State | None] | None) -> None:
        """Add pieces. If a version and a state are given as `saved`, they then replace the earlier ones."""
        size = sum(map(len, pieces.values()))
        if size and not self._database.has_room(size):
            raise StoreError(f"the disk of the memory store {self._database.location} is nearly full")
        rows = [(self._key, self._name, piece, zlib.crc32(data), data) for piece, data in pieces.items()]

        def work(query: Query) -> None:
            self._check_claim(query, writer)
            for row in rows:
                query("INSERT INTO agentfn_state_pieces VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", *row)
            if saved:
                statement = f"UPDATE agentfn_states SET version = ?, json = ? WHERE {_OURS}"
                query(statement, saved[0], msgspec.json.encode(saved[1]).decode(), self._key, self._name)

        self._database.submit(self._parent, work).result()

    def remove(self, writer: str, pieces: dict[str, int]) -> None:
        """Remove the pieces with these names and sizes, a few in each transaction."""
        statement = f"DELETE FROM agentfn_state_pieces WHERE {_OURS} AND piece = ANY(?)"
        names = [*pieces]

        def work(query: Query) -> None:
            if max(map(pieces.__getitem__, batch)) > 2**16:
                leave_event_loop()
            self._check_claim(query, writer)
            query(statement, self._key, self._name, batch)

        for at in range(0, len(names), PIECES_AT_ONCE):
            batch = names[at : at + PIECES_AT_ONCE]
            self._database.submit(self._parent, work).result()

    def wipe(self) -> None:
        """Get what has been removed out of the store's files."""
        self._database.wipe(rebuilds=False)

    def _check_claim(self, query: Query, writer: str) -> None:
        statement = f"SELECT 1 FROM agentfn_states WHERE {_OURS} AND writer = ? FOR UPDATE"
        if not query(statement, self._key, self._name, writer):
            raise LeaseLostError("the conversation has been deleted, or has gone on in another interpreter")

    def _read(self, statement: str, *values: Any) -> Future[list[Sequence[Any]]]:
        def work(query: Query) -> list[Sequence[Any]]:
            return query(statement, self._key, *values)

        return self._database.submit(self._parent, work, writes=False)


def states_of(store: Store, key: str) -> Future[list[StoredState]]:
    def work(query: Query) -> list[StoredState]:
        rows = query("SELECT name FROM agentfn_states WHERE key = ? ORDER BY name", key)
        return [StoredState(store, key, "", StateNames([name])) for (name,) in rows]

    return store.database.submit(key, work, writes=False)


def _decoded(json: Any) -> State | None:
    try:
        return msgspec.json.decode(json, type=State | None)
    except (ValueError, TypeError):
        raise DamagedState from None
