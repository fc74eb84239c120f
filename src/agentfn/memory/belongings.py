"""What a process keeps for conversations outside the store, such as interpreters, until they are deleted."""

import threading
import time
import weakref
from contextlib import suppress

from agentfn.errors import StoreError
from agentfn.storage.deleting import tokens_in
from agentfn.storage.keys import Store
from agentfn.tools.call_context import Cleanup, StoredKey
from agentfn.tools.result_files import remove_results, stored_with_results
from agentfn.user_code import process_lock

CHECK_SECONDS = 2
"""How often a process looks for conversations that another has deleted."""
MAX_CONVERSATIONS = 10_000
"""Beyond this many, those that have been idle for longest lose what is kept for them."""


_kept: dict[StoredKey, tuple["weakref.ref[Store]", set[Cleanup]]] = {}
_searched: set[str] = set()
"""The stores whose long results this process has taken over from earlier ones."""
_watcher: threading.Thread | None = None


def when_deleted(store: Store, conversation: StoredKey, cleanup: Cleanup) -> None:
    global _watcher
    if conversation.location not in _searched:  # another machine may have deleted some meanwhile
        _searched.add(conversation.location)
        for each in stored_with_results(conversation.location):
            when_deleted(store, each, remove_results)
    with process_lock("belongings"):
        _, cleanups = _kept.pop(conversation, (None, set[Cleanup]()))
        _kept[conversation] = weakref.ref(store), cleanups | {cleanup}
        if not (_watcher and _watcher.is_alive()):
            _watcher = threading.Thread(target=_watch, name="agentfn-deletions", daemon=True)
            _watcher.start()


def drop(conversation: StoredKey) -> None:
    with process_lock("belongings"):
        _, cleanups = _kept.pop(conversation, (None, ()))
    for cleanup in {*cleanups, remove_results}:
        cleanup(conversation)


def _watch() -> None:
    while True:
        time.sleep(CHECK_SECONDS)
        if not _drop_deleted():
            return


def _drop_deleted() -> bool:
    """Says whether any store is left to watch."""
    global _watcher
    by_store: dict[Store, list[StoredKey]] = {}
    with process_lock("belongings"):
        gone = [*_kept][:-MAX_CONVERSATIONS]
        for conversation, (reference, _) in _kept.items():
            if store := reference():
                by_store.setdefault(store, []).append(conversation)
        _watcher = _watcher if by_store else None
    for store, conversations in by_store.items():
        with suppress(StoreError, RuntimeError):  # RuntimeError: the interpreter is exiting
            tokens = tokens_in(store, [each.key for each in conversations]).result()
            gone += [each for each in conversations if each.token not in tokens]
    for conversation in gone:
        drop(conversation)
    return bool(by_store)
