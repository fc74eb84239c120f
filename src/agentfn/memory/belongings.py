"""What a process keeps for conversations outside the store, such as interpreters, until they are deleted."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from weakref import WeakSet

from agentfn.errors import StoreError
from agentfn.storage.deleting import tokens_in
from agentfn.storage.keys import Store
from agentfn.tools.call_context import Cleanup, Scope, StoredKey
from agentfn.tools.result_files import remove_results, stored_with_results
from agentfn.user_code import process_lock

CHECK_SECONDS = 2
"""How often a process looks for conversations that another has deleted."""
MAX_CONVERSATIONS = 10_000
"""Beyond this many, those that have been idle for longest lose what is kept for them."""

_kept: dict[StoredKey, set[Cleanup]] = {}
_turns: dict[StoredKey, set[Callable[[], object]]] = {}
"""By user, the functions that stop their turns in this process."""
_stores: WeakSet[Store] = WeakSet()
_searched: set[str] = set()
"""The stores whose long results this process has taken over from earlier ones."""
_watcher: threading.Thread | None = None


def when_deleted(store: Store | None, conversation: StoredKey, cleanup: Cleanup) -> None:
    """The key may also be a user's, who has no `store` if their agent has none."""
    if store and conversation.location not in _searched:  # another machine may have deleted some meanwhile
        _searched.add(conversation.location)
        for each in stored_with_results(conversation.location):
            when_deleted(store, each, remove_results)
    with process_lock("belongings"):
        _kept[conversation] = _kept.pop(conversation, set()) | {cleanup}
        idlest = next(iter(_kept)) if len(_kept) > MAX_CONVERSATIONS else None
        cleanups = {*_kept.pop(idlest), remove_results} if idlest else ()
    for each_cleanup in cleanups:
        each_cleanup(idlest)
    if store:
        watch(store)


def storeless(user: str) -> StoredKey:
    """Stands for a user in turns that have no store. Only an erasure in this process reaches those."""
    return StoredKey(":memory:", user, "")


def storeless_scope(user: str) -> Scope:
    return Scope(storeless(user), partial(when_deleted, None, storeless(user)))


def stop_when_erased(store: Store | None, user: StoredKey, stop: Callable[[], object]) -> Callable[[], None]:
    """Gives the function to call once the turn has ended."""

    def forget() -> None:
        with process_lock("belongings"):
            if not (others := _turns.pop(user, set()) - {stop}):
                return
            _turns[user] = others

    with process_lock("belongings"):
        _turns.setdefault(user, set()).add(stop)
    if store:
        watch(store)
    return forget


def watch(store: Store) -> None:
    """Look for deletions, as long as the store has cached a conversation or something is kept for one."""
    global _watcher
    with process_lock("belongings"):
        _stores.add(store)
        if not (_watcher and _watcher.is_alive()):
            _watcher = threading.Thread(target=_watch, name="agentfn-deletions", daemon=True)
            _watcher.start()


def drop(conversation: StoredKey) -> None:
    with process_lock("belongings"):
        cleanups, stops, stores = _kept.pop(conversation, ()), _turns.pop(conversation, ()), [*_stores]
    for stop in stops:
        stop()
    for store in stores:
        if store.database.location == conversation.location:
            store.replays.drop(conversation.key)
    for cleanup in {*cleanups, remove_results}:
        cleanup(conversation)


def _watch() -> None:
    time.sleep(CHECK_SECONDS)
    while _drop_deleted():
        time.sleep(CHECK_SECONDS)


def _drop_deleted() -> bool:
    """Says whether any store is left to watch."""
    global _watcher
    by_store: dict[Store, list[StoredKey]] = {}
    with process_lock("belongings"):
        gone, watched = list[StoredKey](), [*_kept, *_turns]
        stores = {store.database.location: store for store in _stores}
        for store in _stores:
            watched += [StoredKey(store.database.location, *each) for each in store.replays.tokens().items()]
        for each in watched:
            if each.location in stores:
                by_store.setdefault(stores[each.location], []).append(each)
        _watcher = _watcher if by_store else None
    for store, conversations in by_store.items():
        with suppress(StoreError, RuntimeError):  # RuntimeError: the interpreter is exiting
            tokens = tokens_in(store, [each.key for each in conversations]).result()
            gone += [each for each in conversations if each.token not in tokens]
    for conversation in gone:
        drop(conversation)
    return bool(by_store)
