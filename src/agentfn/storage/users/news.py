"""News that waits to start a turn in a conversation. The first step of that turn deletes its row."""

import os
import time
from concurrent.futures import Future
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.json import decode

from agentfn.errors import OverLimit
from agentfn.messages.history import Message
from agentfn.messages.jsontext import encode
from agentfn.storage.keys import NewsGone, Store
from agentfn.storage.owners import share_user
from agentfn.storage.query import Query
from agentfn.storage.texts import packed, unpacked
from agentfn.user_ids import is_thread

MAX_WAITING = 100
"""The most news that may wait for one conversation, before `notify` is refused."""
LONGEST_BACKOFF = 600
AT_ONCE = 50

_IS_FREE = "NOT EXISTS (SELECT 1 FROM agentfn_runs WHERE key = n.key AND NOT finished)"


class Setting(Struct, omit_defaults=True):
    """What a later turn needs of an earlier one's call. This is a stored format."""

    run_data: Any = None
    template_params: dict[str, str] | None = None
    shared_params: dict[str, str] = {}
    """The template values that nested agents get."""
    had_deps: bool = False


class News(Struct, omit_defaults=True):
    """This is a stored format."""

    message: Message
    note: str
    """What the user sees in place of the message."""
    setting: Setting


class Waiting(NamedTuple):
    id: str
    key: str
    user: str
    news: News


def new_id() -> str:
    """Ids sort by the time at which they were made, and cannot be guessed."""
    return f"{time.time_ns() // 1000:014x}{os.urandom(9).hex()}"


def lock_conversation(query: Query, key: str) -> bool:
    """Whether the key exists. Its deletion, and others who write its calls and news, wait for the commit."""
    return bool(query("SELECT 1 FROM agentfn_keys WHERE key = ? FOR UPDATE", key))


def add(query: Query, agent: str, waiting: Waiting, for_workers: bool) -> None:
    """Only a server can start a thread's turn, so that news is always left to one."""
    news_id, key, user, news = waiting
    due = 0.0 if for_workers or is_thread(key) else None
    values = key, news_id, agent, user, is_thread(key), packed(query, key, encode(news)), new_id(), due
    query("INSERT INTO agentfn_news VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0)", *values)


def post(store: Store, agent: str, waiting: Waiting) -> Future[bool]:
    """Store news for a thread, and say whether there is such a thread."""
    key = waiting.key

    def work(query: Query) -> bool:
        if not (
            lock_conversation(query, key) and query("SELECT 1 FROM agentfn_web_threads WHERE key = ?", key)
        ):
            return False
        if query("SELECT count(*) FROM agentfn_news WHERE key = ?", key)[0][0] >= MAX_WAITING:
            raise OverLimit(f"at most {MAX_WAITING} pieces of news may wait for one thread")
        add(query, agent, waiting, for_workers=True)
        return True

    return store.database.submit(key, work)


def read(store: Store, news_id: str) -> Future[Waiting | None]:
    def work(query: Query) -> Waiting | None:
        for key, user, json in query("SELECT key, owner, json FROM agentfn_news WHERE id = ?", news_id):
            return Waiting(news_id, key, user, decode(unpacked(query, key, json), type=News))
        return None

    return store.database.submit(news_id, work, writes=False)


def due(query: Query, agent: str, in_threads: bool, user: str = "", key: str = "") -> list[str]:
    """The ids of some news that is next in its conversation, where no run is under way or paused."""
    statement = f"""SELECT id FROM agentfn_news n WHERE agent = ? AND in_thread = ? AND due <= NOW
        AND ? IN (owner, '') {"AND key = ?" if key else ""} AND {_IS_FREE} AND NOT EXISTS
        (SELECT 1 FROM agentfn_news WHERE key = n.key AND place < n.place AND due IS NOT NULL)
        ORDER BY due LIMIT {AT_ONCE}"""
    return [news_id for (news_id,) in query(statement, agent, in_threads, user, *filter(None, [key]))]


def any_to_come(query: Query, agent: str, in_threads: bool, user: str) -> bool:
    """Whether some news is due now or soon, without anybody's answer to a pause."""
    statement = """SELECT 1 FROM agentfn_news n WHERE agent = ? AND in_thread = ? AND due <= NOW + 10
        AND ? IN (owner, '')
        AND NOT EXISTS (SELECT 1 FROM agentfn_runs WHERE key = n.key AND pending <> '[]') LIMIT 1"""
    return bool(query(statement, agent, in_threads, user))


def claim(waiting: Waiting, query: Query) -> None:
    """Runs in the transaction that creates a run for the news. If that run never begins, it is due again."""
    share_user(query, waiting.user)
    lock_conversation(query, waiting.key)
    if not query(f"SELECT 1 FROM agentfn_news n WHERE id = ? AND {_IS_FREE}", waiting.id):
        raise NewsGone
    put_off(query, "news", waiting.id)


def put_off(query: Query, table: str, row_id: str) -> None:
    """Have news or an approved call tried again later, and each time later still."""
    for (tries,) in query(f"SELECT tries FROM agentfn_{table} WHERE id = ?", row_id):
        statement = f"UPDATE agentfn_{table} SET due = NOW + ?, tries = ? WHERE id = ? AND due IS NOT NULL"
        query(statement, min(2 ** min(tries, 16), LONGEST_BACKOFF), tries + 1, row_id)
