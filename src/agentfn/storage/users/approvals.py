"""Calls that somebody other than their user must approve.

A call is "open", then "approved" until it has run, and then "done". A refused one is done at once. The
transaction that makes it done stores its news, under the same id.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from datetime import UTC, datetime
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.json import decode

from agentfn.errors import AlreadyDecidedError, KeyBusyError, LeaseLostError, ToolError
from agentfn.messages.history import digest
from agentfn.messages.jsontext import encode, encode_sorted, to_json
from agentfn.messages.steps import Extended
from agentfn.pending import AskedCall, Decision, DeferredCall
from agentfn.storage.deleting import hold_key
from agentfn.storage.keys import Store
from agentfn.storage.owners import share_user
from agentfn.storage.query import Query
from agentfn.storage.renewer import Held
from agentfn.storage.texts import packed, unpacked
from agentfn.storage.users import news
from agentfn.storage.users.news import News, Setting, Waiting, lock_conversation

PAGE = 100
MAX_OPEN = 100
"""The most calls that may wait in one conversation."""
CALL_KEY = "agentfn-call:"
"""With a call's id, it makes the key whose lease the process that runs the call holds."""

_COLUMNS = """key, id, agent, owner, role, asked, state, approved, decided_by, decided, reason, json,
    (SELECT token FROM agentfn_users WHERE id = a.owner)"""
_IS_UNTOLD = "(state <> 'done' OR EXISTS (SELECT 1 FROM agentfn_news WHERE id = a.id))"


class Request(Struct):
    """This is a stored format."""

    call: AskedCall
    setting: Setting


class Approval(NamedTuple):
    key: str
    shown: DeferredCall
    request: Request
    users_token: str


def is_id(given: object) -> bool:
    return isinstance(given, str) and bool(re.fullmatch("[0-9a-f]{32}", given))


def _approval(query: Query, row: Sequence[Any]) -> Approval:
    key, call_id, agent, user, role, asked, state, approved, by, decided, reason, json, token = row
    request = decode(unpacked(query, key, json), type=Request)
    decision = (
        None if state == "open" else Decision(bool(approved), decode(reason), by or None, _date(decided))
    )
    about = request.call.way[-1], request.call.arguments, user or None, role, agent, _date(asked), decision
    return Approval(key, DeferredCall(call_id, *about), request, token or "")


def _date(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)


def matching(query: Query, condition: str, *values: Any) -> list[Approval]:
    rows = query(f"SELECT {_COLUMNS} FROM agentfn_approvals a WHERE {condition}", *values)
    return [_approval(query, row) for row in rows]


def ask(store: Store, key: str, token: str, agent: str, user: str, request: Request) -> Future[str]:
    """Gives the call's id. One that is made again before its decision is reported gets the same."""
    call = request.call
    likeness = digest(encode_sorted([call.way, call.role, call.arguments]).decode(), 32)

    def work(query: Query) -> str:
        hold_key(key, token, query)
        rows = query(f"SELECT likeness, id FROM agentfn_approvals a WHERE key = ? AND {_IS_UNTOLD}", key)
        waiting: dict[str, str] = {row[0]: row[1] for row in rows}
        if likeness in waiting:
            return waiting[likeness]
        if len(waiting) >= MAX_OPEN:
            raise ToolError(f"{MAX_OPEN} calls of this conversation await approval already. It was not run.")
        statement = """INSERT INTO agentfn_approvals (key, id, agent, owner, role, likeness, json, asked)
            VALUES (?, ?, ?, ?, ?, ?, ?, NOW)"""
        json = packed(query, key, encode(request))
        query(statement, key, call_id := news.new_id(), agent, user, call.role, likeness, json)
        return call_id

    return store.database.submit(key, work)


def read(store: Store, call_id: str) -> Future[Approval | None]:
    def work(query: Query) -> Approval | None:
        return next(iter(matching(query, "id = ?", call_id)), None)

    return store.database.submit(call_id, work, writes=False)


def page(
    store: Store, roles: list[str] | None, after: str, agent: str = "", but_user: str = ""
) -> Future[list[DeferredCall]]:
    """The oldest open calls after the id `after`, and one more if another page follows."""

    def work(query: Query) -> list[DeferredCall]:
        ids = _ids_in_page(query, roles, after, agent, but_user)
        return [each.shown for each in matching(query, "id = ANY(?) ORDER BY id", ids)] if ids else []

    return store.database.submit(after, work, writes=False)


def count(store: Store, roles: list[str], agent: str, but_user: str) -> Future[int]:
    """The length of the first `page`. It reads no arguments."""
    return store.database.submit(
        but_user, lambda query: len(_ids_in_page(query, roles, "", agent, but_user)), writes=False
    )


def _ids_in_page(query: Query, roles: list[str] | None, after: str, agent: str, but_user: str) -> list[str]:
    wanted = _open_roles(query) if roles is None else roles
    found = (call_id for role in wanted for call_id in _oldest(query, agent, role, after, but_user))
    return sorted(found)[: PAGE + 1]


def _open_roles(query: Query) -> Iterator[str]:
    """Each is one look into an index, where DISTINCT would read every open call."""
    statement, role = "SELECT min(role) FROM agentfn_approvals WHERE state = 'open' AND role > ?", ""
    while role := query(statement, role)[0][0]:
        yield role


def _oldest(query: Query, agent: str, role: str, after: str, but_user: str) -> list[str]:
    """Reads on from a place in an index. Given `role = ?`, PostgreSQL would read all calls by their ids."""
    columns, group = ("agent, role", [agent, role]) if agent else ("role", [role])
    statement = f"""SELECT id, {columns} FROM agentfn_approvals
        WHERE state = 'open' AND ({columns}, id) > ({"?, " * len(group)}?) AND (owner = '' OR owner <> ?)
        ORDER BY {columns}, id LIMIT {PAGE + 1}"""
    rows = query(statement, *group, after, but_user)
    return [call_id for call_id, *its_group in rows if its_group == group]


def unfinished(store: Store) -> Future[list[DeferredCall]]:
    """The decided calls whose conversations have not been told."""
    ids = "SELECT id FROM agentfn_approvals WHERE state = 'approved' UNION SELECT id FROM agentfn_news"
    return store.database.submit(
        "", lambda query: [each.shown for each in matching(query, f"id IN ({ids}) ORDER BY id")], writes=False
    )


def is_unfinished(store: Store, call_id: str) -> Future[bool]:
    statement = f"SELECT 1 FROM agentfn_approvals a WHERE id = ? AND {_IS_UNTOLD}"
    return store.database.submit(call_id, lambda query: bool(query(statement, call_id)), writes=False)


def decide(
    store: Store, approval: Approval, by: str, reason: str, refusal: News | None, for_workers: bool
) -> Future[Decision | None]:
    """Store the first decision. Gives None if the call has been withdrawn."""
    key, call = approval.key, approval.shown

    def work(query: Query) -> Decision | None:
        lock_conversation(query, key)
        statement = """UPDATE agentfn_approvals SET state = ?, approved = ?, reason = ?, decided_by = ?,
            decided = NOW, due = ? WHERE id = ? AND state = 'open' RETURNING decided"""
        values = (
            "done" if refusal else "approved",
            not refusal,
            to_json(reason),
            by,
            0.0 if for_workers else None,
        )
        if not (rows := query(statement, *values, call.id)):
            for earlier in matching(query, "id = ?", call.id):
                raise AlreadyDecidedError(decision=earlier.shown.decision)
            return None
        if refusal:
            news.add(query, call.agent_name, Waiting(call.id, key, call.user_id or "", refusal), for_workers)
        return Decision(not refusal, reason, by, _date(rows[0][0]))

    return store.database.submit(key, work)


def leave_to_next_turn(store: Store, call_id: str) -> Future[object]:
    """For news with which a plain program could not start a turn."""
    statement = "UPDATE agentfn_news SET tries = 1 WHERE id = ? AND due IS NULL"
    return store.database.submit(call_id, lambda query: query(statement, call_id))


def left_to_next_turn(store: Store, key: str) -> Future[list[Extended]]:
    """The steps that add such news to the conversation."""

    def work(query: Query) -> list[Extended]:
        statement = (
            "SELECT id, json FROM agentfn_news WHERE key = ? AND due IS NULL AND tries > 0 ORDER BY place"
        )
        rows = query(statement, key)
        return [
            Extended([decode(unpacked(query, key, json), type=News).message], news=id) for id, json in rows
        ]

    return store.database.submit(key, work, writes=False)


def due(query: Query, agent: str, user: str) -> list[str]:
    """The ids of some approved calls that are left to workers, and that no live process is running."""
    statement = f"""SELECT id FROM agentfn_approvals a WHERE state = 'approved' AND agent = ? AND due <= NOW
        AND NOT EXISTS (SELECT 1 FROM agentfn_keys WHERE key = '{CALL_KEY}' || a.id AND expires > NOW)
        AND ? IN (owner, '') ORDER BY due LIMIT {news.AT_ONCE}"""
    return [call_id for (call_id,) in query(statement, agent, user)]


def any_to_come(query: Query, agent: str, user: str) -> bool:
    statement = "SELECT 1 FROM agentfn_approvals WHERE state = 'approved' AND agent = ? AND due <= NOW + 10"
    return bool(query(f"{statement} AND ? IN (owner, '') LIMIT 1", agent, user))


class Carrying:
    """One process's hold on an approved call, during which its conversation cannot be deleted."""

    def __init__(self, store: Store, approval: Approval) -> None:
        self._store, self._key, self._call = store, approval.key, approval.shown
        self._lease_key, self._holder = CALL_KEY + self._call.id, os.urandom(12).hex()

    def take(self, is_abandoned: Callable[[], bool]) -> Future[int | None]:
        """Gives how often the tool has been started, or None if the call is done or gone."""

        def work(query: Query) -> int | None:
            self._lock(query)
            statement = "SELECT starts FROM agentfn_approvals WHERE id = ? AND state = 'approved'"
            if not (rows := query(statement, self._call.id)):
                return None
            if not self._store.take_within(query, self._lease_key, self._holder):
                raise KeyBusyError(f"another process is running the approved call {self._call.id}")
            statement = "INSERT INTO agentfn_links VALUES (?, ?, ?, '') ON CONFLICT DO NOTHING"
            query(statement, self._key, f" {self._lease_key}", self._lease_key)
            self._store.renewer.add(self._holder, Held(is_abandoned, self._lease_key))
            return int(rows[0][0])

        return self._store.database.submit(self._key, work)

    def start(self) -> Future[None]:
        def work(query: Query) -> None:
            self._lock(query)
            statement = """UPDATE agentfn_approvals SET starts = starts + 1
                WHERE id = ? AND state = 'approved'
                AND EXISTS (SELECT 1 FROM agentfn_keys WHERE key = ? AND holder = ?) RETURNING id"""
            if not query(statement, self._call.id, self._lease_key, self._holder):
                raise LeaseLostError("the approved call has been withdrawn, or another process has taken it")

        return self._store.database.submit(self._key, work)

    def finish(self, result: News) -> Future[None]:
        call = self._call

        def work(query: Query) -> None:
            self._lock(query)
            statement = "UPDATE agentfn_approvals SET state = 'done' WHERE id = ? AND state = 'approved'"
            for (due,) in query(f"{statement} RETURNING due", call.id):
                waiting = Waiting(call.id, self._key, call.user_id or "", result)
                news.add(query, call.agent_name, waiting, for_workers=due is not None)
                self._let_go(query, "TRUE")

        return self._store.database.submit(self._key, work)

    def release(self) -> Future[None]:
        def work(query: Query) -> None:
            self._lock(query)
            self._let_go(query, "holder = ?", self._holder)

        released = self._store.database.submit(self._key, work)
        released.add_done_callback(lambda _: self._store.renewer.remove(self._holder))
        return released

    def _lock(self, query: Query) -> None:
        share_user(query, self._call.user_id or "")  # an erasure takes the two keys in the other order
        lock_conversation(query, self._key)

    def _let_go(self, query: Query, condition: str, *values: str) -> None:
        if query(
            f"DELETE FROM agentfn_keys WHERE key = ? AND {condition} RETURNING key", self._lease_key, *values
        ):
            query("DELETE FROM agentfn_links WHERE key = ?", self._lease_key)
