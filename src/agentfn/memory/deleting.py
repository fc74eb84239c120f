"""Deleting a conversation from every store that has some of it, and from this process."""

import logging
import os
from collections.abc import Iterable, Sequence
from weakref import WeakValueDictionary

from agentfn.errors import KeyBusyError, StoreError
from agentfn.memory import belongings
from agentfn.messages.history import MessageList
from agentfn.messages.marks import conversation_key, marks_of
from agentfn.storage import deleting
from agentfn.storage.keys import LEASE_SECONDS, Store
from agentfn.tools.call_context import StoredKey
from agentfn.tools.result_files import remove_abandoned
from agentfn.user_ids import parts_of, users_key

open_stores: WeakValueDictionary[str, Store] = WeakValueDictionary()
"""By location. A location has no password, so it may not be enough to reopen a store."""

log = logging.getLogger("agentfn")


def store_at(location: str) -> Store | None:
    """The store at a location, or None if its file is gone."""
    if (known := open_stores.get(location)) is not None:
        return known
    return Store(location, LEASE_SECONDS) if "://" in location or os.path.exists(location) else None


def drop_belongings(store: Store, tokens: dict[str, str]) -> None:
    """Drop what this process has of keys that are gone, which had these tokens."""
    store.bound_keys.difference_update(tokens)
    for key, token in tokens.items():
        belongings.drop(StoredKey(store.database.location, key, token))


def delete_conversation(
    store: Store, key: str, keep_seconds: float | None = None, abort_reason: str = ""
) -> bool:
    """The one way to delete. It blocks, and belongs inside the database's `deleting`.

    Args:
        keep_seconds: When pruning, how long the conversation's ended runs must stay.
        abort_reason: With one, the runs that cause a `KeyBusyError` are told to stop.
    """
    try:
        existed, tokens, elsewhere = deleting.erase(store, key, keep_seconds)
    except KeyBusyError:
        if abort_reason:
            deleting.abort_runs(store, key, abort_reason).result()
        raise
    drop_belongings(store, tokens)
    try:
        for place, derived in elsewhere:
            existed |= _delete_linked(store, place, derived, keep_seconds, abort_reason)
    except BaseException:
        store.database.wipe()  # this store's rows are gone all the same
        if user := parts_of(key)[0]:  # the links that stay name the user, whose erasure must find them
            deleting.link(store, users_key(user, ""), "", f" {key}", "", key).result()
        raise
    if keep_seconds is None:
        remove_abandoned()
    return existed


def _delete_linked(store: Store, place: str, key: str, keep_seconds: float | None, reason: str = "") -> bool:
    existed = False
    if (other := store_at(place)) is not None:
        with other.database.deleting():
            existed = delete_conversation(other, key, keep_seconds, reason)
    deleting.unlink(store, place, key).result()
    return existed


def delete_unwanted(store: Store, keys: Iterable[Sequence[str]], keep_seconds: float) -> bool:
    """Delete keys that nobody can continue, or leave them `left_over`. True if this store has lost any."""
    has_deleted = False
    for place, key in keys:
        try:
            if place:
                _delete_linked(store, place, key, keep_seconds)
            else:
                has_deleted |= delete_conversation(store, key, keep_seconds)
        except StoreError as error:
            if not isinstance(error, KeyBusyError):
                log.warning("a deletion has failed, and will be tried again: %s", error)
            if not place:
                deleting.link(store, deleting.NOBODY, "", f" {key}", "", key).result()
    return has_deleted


def link_helpers(store: Store, key: str, history: MessageList) -> None:
    """Have a history that was made without memory take along what its nested agents keep in other stores."""
    for known in {known for message in history if (known := marks_of(message).get("conversation"))}:
        parent = conversation_key(known, None)
        for place, other in [*open_stores.items()]:
            if place != store.database.location and deleting.exists(other, parent).result():
                deleting.link(store, key, "", f"{place} {parent}", place, parent).result()
