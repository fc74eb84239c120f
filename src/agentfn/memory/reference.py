"""`SelfReference`: a memory store, and what the host may do with it."""

import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from weakref import WeakValueDictionary

from agentfn.errors import ConfigError, KeyBusyError, StoreError, paused
from agentfn.memory import belongings
from agentfn.memory.revisions import for_storing, steps_toward
from agentfn.memory.summaries.recaps import compacted
from agentfn.messages.from_history import unanswered_in
from agentfn.messages.history import MessageList, adopt, copy_messages
from agentfn.messages.marks import CONVERSATION_KEY, marks_of
from agentfn.messages.steps import CompactionQueued, Replaced, Step
from agentfn.messages.transcript import Transcript
from agentfn.pending import PendingCall
from agentfn.storage import deleting
from agentfn.storage.databases.sqlite import OWN_DIRECTORY, named_files
from agentfn.storage.keys import Experience, Store, check_key, is_file
from agentfn.storage.replays import replayed
from agentfn.tools.call_context import StoredKey
from agentfn.tools.result_files import remove_abandoned

DEFAULT_PATH = f"{OWN_DIRECTORY}/memory.db"

_open_references: "WeakValueDictionary[str, SelfReference]" = WeakValueDictionary()
"""Open stores by location. A location has no password, so it may not be enough to reopen a store."""

log = logging.getLogger("agentfn")


def _default_location() -> str:
    location = os.environ.get("AGENTFN_MEMORY") or DEFAULT_PATH
    return os.path.abspath(os.path.expanduser(location)) if is_file(location) else location


def store_files() -> set[Path]:
    """The SQLite files of this process's stores, and that of the default store. Some may not exist yet."""
    with suppress(FileNotFoundError):  # the current directory has been deleted
        if is_file(location := _default_location()):
            return named_files | {Path(location).resolve()}
    return named_files.copy()


def unpaused(key: str, steps: list[Step]) -> Transcript:
    """Like `replayed`, but raises if the key's turn is paused."""
    if pending := (transcript := replayed(steps)).pending:
        raise paused(key, pending)
    return transcript


class SelfReference:
    """Transcripts and experiences by key, kept across restarts.

    Args:
        store: A SQLite path, a `postgresql://` URL or ":memory:". The default is `$AGENTFN_MEMORY`,
            else `.agentfn/memory.db`.
        wait_timeout: Seconds that a turn waits for a key that another turn holds.
        lease_seconds: How long the key of a dead process stays held.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        *,
        wait_timeout: float = 600,
        lease_seconds: float = 8,
    ) -> None:
        if not (wait_timeout >= 0 and lease_seconds > 0):
            raise ConfigError("wait_timeout must be at least 0, and lease_seconds above 0")
        self._store = Store(_default_location() if store is None else os.fspath(store), lease_seconds)
        self._wait_timeout = wait_timeout
        self._instance_id = os.urandom(8).hex()
        self._bound_keys: set[str] = set()
        _open_references.setdefault(self._store.database.location, self)

    def list_history_keys(self) -> list[str]:
        return sorted(key for key, steps, *_ in self._store.keys().result() if steps)

    def has_history(self, key: str) -> bool:
        return bool(self._store.steps(check_key(key)).result())

    def snapshot_history(self, key: str) -> MessageList:
        """A copy of the key's current transcript, which is empty for an unknown key."""
        return replayed(self._store.steps(check_key(key)).result()).history()

    def pending(self, key: str) -> list[PendingCall]:
        """The calls that the key's turn waits for, if it is paused."""
        return replayed(self._store.steps(check_key(key)).result()).pending

    def list_transcripts(self, key: str) -> list[MessageList]:
        """Each transcript that the key has had, compacted and replaced ones too. The last is the current."""
        steps = self._store.steps(check_key(key), earlier=True).result()
        transcript, transcripts = Transcript(), []
        for number, step in enumerate(steps):
            replaced = transcript.replaced
            transcript.apply(step)
            if number and transcript.replaced is not replaced:
                transcripts.append(copy_messages(transcript.replaced))
        return [*transcripts, transcript.history()] if steps else []

    def replace_history(self, key: str, messages: MessageList) -> None:
        """Make `messages` the key's transcript. No turn may be running or paused on it."""
        wanted = adopt(messages)

        def change(steps: list[Step]) -> list[Step]:
            before = unpaused(key, steps).history()
            needed = steps_toward(before, wanted) if steps else [Replaced(wanted)]
            return [for_storing(s, before, steps) if isinstance(s, Replaced) else s for s in needed]

        self._store.rewrite(check_key(key), change).result()

    def bind_history(self, key: str, messages: MessageList) -> None:
        """`replace_history`. If no other key is bound, cells that run outside any turn work on this one."""
        self.replace_history(key, messages)
        self._bound_keys.add(key)

    def commit_pending_compaction(self, key: str) -> MessageList | None:
        """Apply the summary that a cell has queued. Gives the new transcript, or None if there was none."""
        committed: list[MessageList] = []

        def change(steps: list[Step]) -> list[Step]:
            transcript = unpaused(key, steps)
            if (summary := transcript.queued_summary) is None:
                return []
            queued_at = max(n for n, step in enumerate(steps) if isinstance(step, CompactionQueued))
            summarised, history = replayed(steps[:queued_at]).history(), transcript.history()
            kept = unanswered_in(summarised) + history[len(summarised) :]
            committed.append(compacted(history, summary, kept))
            return [Replaced(committed[-1], summary)]

        self._store.rewrite(check_key(key), change).result()
        return committed[-1] if committed else None

    def list_context_experiences(self, key: str) -> list[Experience]:
        return self._store.experiences(check_key(key)).result()

    def remember_experience(self, key: str, text: str) -> Experience:
        """Store a lesson for the key's system prompt. A duplicate gives the existing one."""
        return self._store.remember(check_key(key), text).result()

    def forget_experience(self, key: str, experience_id: str) -> bool:
        """Remove an experience, and say whether it existed."""
        with self._store.database.deleting():
            return self._store.forget(check_key(key), experience_id).result()

    def delete(self, key: str) -> bool:
        """Remove all of a conversation, with its runs and its nested agents'. Say whether there was any."""
        with self._store.database.deleting():
            return delete_conversation(self, check_key(key))

    def __repr__(self) -> str:
        return f"SelfReference({self._store.database.location!r})"


def delete_conversation(
    reference: SelfReference, key: str, keep_seconds: float | None = None, abort_reason: str = ""
) -> bool:
    """The one way to delete. It blocks, and belongs inside the database's `deleting`.

    Args:
        keep_seconds: When pruning, how long the conversation's ended runs must stay.
        abort_reason: With one, the runs that cause a `KeyBusyError` are told to stop.
    """
    store = reference._store
    try:
        existed, tokens, elsewhere = deleting.erase(store, key, keep_seconds).result()
    except KeyBusyError:
        if abort_reason:
            deleting.abort_runs(store, key, abort_reason).result()
        raise
    reference._bound_keys.discard(key)
    for each, token in tokens.items():
        belongings.drop(StoredKey(store.database.location, each, token))
    try:
        for place, derived in elsewhere:
            existed |= _delete_linked(store, place, derived, keep_seconds, abort_reason)
    except BaseException:
        store.database.wipe()  # this store's rows are gone all the same
        raise
    if keep_seconds is None:
        remove_abandoned()
    return existed


def _delete_linked(store: Store, place: str, key: str, keep_seconds: float | None, reason: str = "") -> bool:
    existed = False
    if (other := _reference_at(place)) is not None:
        with other._store.database.deleting():
            existed = delete_conversation(other, key, keep_seconds, reason)
    deleting.unlink(store, place, key).result()
    return existed


def delete_unwanted(reference: SelfReference, keys: Iterable[Sequence[str]], keep_seconds: float) -> bool:
    """Delete keys that nobody can continue, or leave them `left_over`. True if this store has lost any."""
    store, has_deleted = reference._store, False
    for place, key in keys:
        try:
            if place:
                _delete_linked(store, place, key, keep_seconds)
            else:
                has_deleted |= delete_conversation(reference, key, keep_seconds)
        except StoreError as error:
            if not isinstance(error, KeyBusyError):
                log.warning("a deletion has failed, and will be tried again: %s", error)
            if not place:
                deleting.link(store, deleting.NOBODY, "", f" {key}", "", key).result()
    return has_deleted


def link_helpers(reference: SelfReference, key: str, history: MessageList) -> None:
    """Have a history that was made without memory take along what its nested agents keep in other stores."""
    store = reference._store
    for known in {known for message in history if (known := marks_of(message).get("conversation"))}:
        parent = CONVERSATION_KEY + known
        for place, other in [*_open_references.items()]:
            if place != store.database.location and deleting.exists(other._store, parent).result():
                deleting.link(store, key, "", f"{place} {parent}", place, parent).result()


def _reference_at(location: str) -> SelfReference | None:
    """The store at a location, or None if its file is gone."""
    if (known := _open_references.get(location)) is not None:
        return known
    return SelfReference(location) if "://" in location or os.path.exists(location) else None


def store_of(reference: SelfReference) -> Store:
    """A reference's `Store`, for the command and for runs, which keep their tables in its database."""
    return reference._store


def default_reference() -> SelfReference:
    """The store of agents that name none, by the environment and working directory of this moment."""
    return _shared(_default_location())


_shared = cache(SelfReference)
