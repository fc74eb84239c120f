"""The tables of threads, beside those of the runs.

A thread's turns form a tree, because an edit goes on from an earlier point. The thread shows the
branch that ends in its latest turn.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from agentfn.errors import AgentError, OverLimit
from agentfn.messages.jsontext import decode, encode
from agentfn.messages.steps import Queued, TurnStarted
from agentfn.storage.databases.database import completed
from agentfn.storage.owners import lock_user
from agentfn.storage.query import Query, leave_event_loop
from agentfn.storage.runs.log import RunLog
from agentfn.storage.schema import RUNNING
from agentfn.storage.texts import packed, unpacked
from agentfn.user_ids import thread_key

THREADS_AT_ONCE = 100
TITLE_LENGTH = 80
STAND_INS = {"image": "Image", "audio": "Audio"}
"""The titles of threads that begin with a file without a name. They give way to the first words."""
MAX_STEERING_MESSAGES = 100
"""The limit for one turn."""

_COLUMNS = "key, number, parent, run_id, message_ids, request_id, steps_before, is_cut_off, view IS NOT NULL"
_LATEST = "SELECT coalesce(max(number), 0) FROM agentfn_web_turns WHERE key = ?"

Json = str | bytes


class ThreadChanged(AgentError):
    def __init__(self) -> None:
        super().__init__("another request has changed this thread meanwhile")


class Thread(NamedTuple):
    agent: str
    user: str
    id: str

    @property
    def key(self) -> str:
        return thread_key(*self)

    @classmethod
    def with_key(cls, key: str) -> "Thread":
        return cls(*decode(key.partition(":")[2]))


class TurnRow(NamedTuple):
    key: str
    number: int
    """From 1, in the order in which the turns were started."""
    parent: int
    """The number of the turn that this one follows, or 0."""
    run_id: str
    message_ids: str
    """Of the client's messages that the turn has joined into one, with slashes between them."""
    request_id: str
    """The digests by which a request that is sent again is known. Older rows lack one or both."""
    steps_before: int
    """How many steps the memory key had when the turn started."""
    is_cut_off: bool = False
    """An AI SDK stream of this turn was opened and not written to its end."""
    has_view: bool = False

    @property
    def message_id(self) -> str:
        """The last message's id, which the joined message is shown with."""
        return self.message_ids.rpartition("/")[2]

    @property
    def is_news(self) -> bool:
        """The application has started the turn, so a client may not know of it."""
        return self.message_ids == f"{self.run_id}-0"

    def holds(self, message_id: str) -> bool:
        return message_id in self.message_ids.split("/")


class Heading(NamedTuple):
    id: str
    title: str
    updated: float


class Threads:
    def __init__(self, runs: RunLog, max_runs: int) -> None:
        self._runs, self._max_runs = runs, max_runs

    async def listed(self, agent: str, user: str, before: float) -> list[dict[str, Any]]:
        """The user's threads that were last written to before this time, the latest first."""
        statement = f"""SELECT t.id, title, updated, last_run, last_seq,
                CASE WHEN {RUNNING} THEN 'running' WHEN NOT finished THEN 'paused' ELSE 'idle' END
            FROM agentfn_web_threads t LEFT JOIN agentfn_runs r ON r.id = last_run
            WHERE t.owner = ? AND t.agent = ? AND updated < ? ORDER BY updated DESC LIMIT {THREADS_AT_ONCE}"""
        rows = await self._runs.rows(user, statement, user, agent, before)
        names = ("id", "title", "updated", "last_run", "seq", "status")
        return [dict(zip(names, row, strict=True)) for row in rows]

    async def latest_turns(self, agent: str, user: str, most: int) -> list[tuple[Heading, TurnRow]]:
        """The turns of all branches of the user's threads. The latest thread's latest turn comes first."""
        statement = f"""SELECT id, title, updated, {_COLUMNS}
            FROM agentfn_web_threads JOIN agentfn_web_turns USING (key)
            WHERE owner = ? AND agent = ? ORDER BY updated DESC, number DESC LIMIT ?"""

        def work(query: Query) -> list[tuple[Heading, TurnRow]]:
            leave_event_loop()
            return [(Heading(*row[:3]), TurnRow(*row[3:])) for row in query(statement, user, agent, most)]

        return await self._runs.read(user, work)

    async def views_without_files(self, turns: Sequence[TurnRow], enough_bytes: int) -> list[Json]:
        """The views of the first turns, of any threads, until they have this size. A missing one is empty."""
        statement = "SELECT run_id, view FROM agentfn_web_turns WHERE run_id = ANY(?) AND view IS NOT NULL"

        def work(query: Query) -> list[Json]:
            leave_event_loop()
            stored = {row[0]: row[1] for row in query(statement, [turn.run_id for turn in turns])}
            views, size = list[Json](), 0
            for turn in turns:
                views.append(unpacked(query, turn.key, stored.get(turn.run_id, ""), files=False))
                if (size := size + len(views[-1])) >= enough_bytes:
                    break
            return views

        return await self._runs.read(turns[0].key, work)

    async def rename(self, thread: Thread, title: str) -> bool:
        """Says whether the thread exists. Its place in the list stays."""
        statement = "UPDATE agentfn_web_threads SET title = ?, is_renamed = TRUE WHERE key = ? RETURNING key"
        return bool(await self._runs.write(thread.key, statement, title, thread.key))

    async def turns(self, thread: Thread, first: int = 1) -> list[TurnRow]:
        statement = f"SELECT {_COLUMNS} FROM agentfn_web_turns WHERE key = ? AND number >= ? ORDER BY number"
        return [TurnRow(*row) for row in await self._runs.rows(thread.key, statement, thread.key, first)]

    async def look_up(self, thread: Thread, ids: list[str]) -> tuple[int, list[TurnRow], dict[str, Json]]:
        """How many steps the thread's key has, some of its turns, and the latest one's view, as in `views`.

        The turns include the latest, those without a view, and those of the messages or runs with these ids.
        """
        key = thread.key
        statement = f"""SELECT {_COLUMNS} FROM agentfn_web_turns WHERE key = ? AND (number = ({_LATEST})
            OR view IS NULL OR run_id = ANY(?) OR message_ids = ANY(?) OR message_ids LIKE ?)
            ORDER BY number"""

        def work(query: Query) -> tuple[int, list[TurnRow], dict[str, Json]]:
            # Count the steps first: if the count still holds when a turn is stored, so does the rest.
            steps = _steps_in(query, key)
            turns = [TurnRow(*row) for row in query(statement, key, key, ids, ids, "%/%")]
            return steps, turns, _stored(query, "view", turns[-1:])

        return await self._runs.read(key, work)

    async def turn_of(self, run_id: str, agent: str, user: str) -> TurnRow | None:
        statement = f"""SELECT {_COLUMNS} FROM agentfn_web_turns JOIN agentfn_web_threads USING (key)
            WHERE run_id = ? AND agent = ? AND owner = ?"""
        rows = await self._runs.rows(user, statement, run_id, agent, user)
        return TurnRow(*rows[0]) if rows else None

    async def views(self, turns: list[TurnRow]) -> dict[str, Json]:
        """The stored views of these turns, by run id."""
        return await self._runs.read(turns[0].key, lambda query: _stored(query, "view", turns))

    async def opening(self, turn: TurnRow) -> Json:
        stored = await self._runs.read(turn.key, lambda query: _stored(query, "opening", [turn]))
        return stored.get(turn.run_id, "{}")

    async def has_message(self, turn: TurnRow, last_step: int) -> bool:
        """Whether the turn's steps, which end at `last_step`, have put its message into the history."""
        statement = "SELECT token FROM agentfn_keys WHERE key = ?"
        for (token,) in await self._runs.rows(turn.key, statement, turn.key):
            first, store = turn.steps_before + 1, self._runs.store
            steps = await completed(store.steps_between(turn.key, token, first, last_step))
            queued = (each for step in steps if isinstance(step, Queued) for each in step.steps)
            return any(isinstance(step, TurnStarted) for step in (*steps, *queued))
        return False

    async def check_room(self, user: str) -> None:
        await self._runs.read(user, lambda query: self._admit(query, user, ""))

    def _admit(self, query: Query, user: str, run_id: str) -> None:
        """Refuse a user who has too many runs. With a `run_id`, their other requests wait for the commit."""
        if run_id:
            lock_user(query, user)
        statement = f"""SELECT count(*) FROM agentfn_web_threads t JOIN agentfn_runs r ON r.id = last_run
            WHERE t.owner = ? AND last_run <> ? AND {RUNNING}"""
        if query(statement, user, run_id)[0][0] >= self._max_runs:
            raise OverLimit(f"a user has at most {self._max_runs} turns running at once")

    def wake(self, query: Query, user: str, turn: TurnRow) -> None:
        """Check that the turn may resume. Runs in the transaction that answers its run."""
        self._admit(query, user, turn.run_id)
        statement = "SELECT 1 FROM agentfn_web_threads WHERE key = ? AND last_run = ?"
        if not query(statement, turn.key, turn.run_id):
            raise ThreadChanged

    def steer(self, turn: TurnRow, query: Query) -> None:
        """Check that the turn has room for a message. Runs in the transaction that stores it."""
        rows = query("SELECT messages_sent FROM agentfn_runs WHERE id = ? FOR UPDATE", turn.run_id)
        if rows and rows[0][0] >= MAX_STEERING_MESSAGES:
            raise OverLimit(f"a turn takes at most {MAX_STEERING_MESSAGES} steering messages")

    def add(self, thread: Thread, turn: TurnRow, opening: object, text: str, query: Query) -> None:
        """Store a turn, in the transaction that creates its run. Fails if the thread has changed.

        `text` names a thread that the turn begins, or that lacks a name, unless its user has renamed it.
        """
        self._admit(query, thread.user, turn.run_id)
        in_use = f"""SELECT 1 FROM agentfn_web_threads t LEFT JOIN agentfn_runs r ON r.id = last_run
            WHERE t.key = ? AND {RUNNING}"""
        found = query(in_use, turn.key), query(_LATEST, turn.key)[0][0], _steps_in(query, turn.key)
        if found != ([], turn.number - 1, turn.steps_before):
            raise ThreadChanged
        statement = "INSERT INTO agentfn_web_turns VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)"
        query(statement, *turn[:8], packed(query, turn.key, encode(opening)))
        title = " ".join(text.lstrip()[:1000].replace("\0", "").split())[:TITLE_LENGTH]
        statement = """INSERT INTO agentfn_web_threads AS t VALUES (?, ?, ?, ?, ?, ?, NOW, FALSE)
            ON CONFLICT (key) DO UPDATE SET last_run = excluded.last_run, updated = excluded.updated,
            title = CASE WHEN (? OR t.title = ANY(?)) AND NOT t.is_renamed AND excluded.title <> ''
                THEN excluded.title ELSE t.title END"""
        query(statement, thread.key, *thread, title, turn.run_id, not turn.parent, ["", *STAND_INS.values()])

    async def set_cut_off(self, turn: TurnRow, is_cut_off: bool) -> None:
        statement = "UPDATE agentfn_web_turns SET is_cut_off = ? WHERE run_id = ?"
        await self._runs.write(turn.key, statement, is_cut_off, turn.run_id)

    async def store_view(self, turn: TurnRow, view: object) -> None:
        json = encode(view)

        def work(query: Query) -> None:
            if query("SELECT 1 FROM agentfn_web_turns WHERE run_id = ? FOR UPDATE", turn.run_id):
                text = packed(query, turn.key, json)
                query("UPDATE agentfn_web_turns SET view = ? WHERE run_id = ?", text, turn.run_id)
            query("UPDATE agentfn_runs SET kept = FALSE WHERE id = ?", turn.run_id)

        await completed(self._runs.submit(turn.key, work))


def _stored(query: Query, column: str, turns: list[TurnRow]) -> dict[str, Json]:
    statement = f"SELECT run_id, {column} FROM agentfn_web_turns WHERE run_id = ANY(?)"
    rows = query(statement, [turn.run_id for turn in turns]) if turns else []
    return {run_id: unpacked(query, turns[0].key, text) for run_id, text in rows if text}


def _steps_in(query: Query, key: str) -> int:
    rows = query("SELECT last_step FROM agentfn_keys WHERE key = ?", key)
    return int(rows[0][0]) if rows else 0
