"""What a program may do with stored conversations: all of a store's, or one user's."""

from collections.abc import Iterator
from typing import Any

from agentfn.errors import paused
from agentfn.memory.deleting import delete_conversation
from agentfn.memory.revisions import for_storing, steps_toward
from agentfn.memory.summaries.recaps import compacted
from agentfn.messages.from_history import unanswered_in
from agentfn.messages.history import MessageList, adopt, copy_messages
from agentfn.messages.steps import CompactionQueued, Replaced, Step
from agentfn.messages.transcript import Transcript
from agentfn.pending import PendingCall
from agentfn.storage import jobs
from agentfn.storage.experiences import (
    Experience,
    experiences_of,
    forget,
    remember,
)
from agentfn.storage.keys import Store, check_key
from agentfn.storage.replays import replayed


def unpaused(key: str, steps: list[Step]) -> Transcript:
    """Like `replayed`, but raises if the key's turn is paused."""
    if pending := (transcript := replayed(steps)).pending:
        raise paused(key, pending)
    return transcript


def transcripts_of(steps: list[Step]) -> Iterator[MessageList]:
    """Each transcript that all of a key's steps have made, the current one last."""
    transcript = Transcript()
    for number, step in enumerate(steps):
        replaced = transcript.replaced
        transcript.apply(step)
        if number and transcript.replaced is not replaced:
            yield transcript.replaced
    if steps:
        yield transcript.history()


class Conversations:
    _store: Store

    def _full(self, key: str) -> str:
        """The key as the store has it."""
        return check_key(key)

    def _listed(self) -> list[tuple[Any, ...]]:
        return [*map(tuple, self._store.keys().result())]

    def _jobs(self) -> list[jobs.Listed]:
        return jobs.listed(self._store).result()

    def list_history_keys(self) -> list[str]:
        """List the keys of the stored conversations, in sorted order."""
        return sorted(key for key, steps, *_ in self._listed() if steps)

    def has_history(self, key: str) -> bool:
        """Say whether a conversation is stored under this key."""
        return bool(self._store.steps(self._full(key)).result())

    def snapshot_history(self, key: str) -> MessageList:
        """Give a copy of the messages that are stored under this key. An unknown key has none."""
        return replayed(self._store.steps(self._full(key)).result()).history()

    def pending(self, key: str) -> list[PendingCall]:
        """List the tool calls that this key's turn waits for. The list is empty unless it is paused."""
        return replayed(self._store.steps(self._full(key)).result()).pending

    def list_transcripts(self, key: str) -> list[MessageList]:
        """List each history that this key has had, summarised and replaced ones too. The last is current."""
        steps = self._store.steps(self._full(key), earlier=True).result()
        return [*map(copy_messages, transcripts_of(steps))]

    def replace_history(self, key: str, messages: MessageList) -> None:
        """Make `messages` the history of this key. The earlier one stays in `list_transcripts`.

        It raises `KeyBusyError` while a turn runs on the key, and `PausedError` while one is paused.
        """
        wanted = adopt(messages)

        def change(steps: list[Step]) -> list[Step]:
            before = unpaused(key, steps).history()
            needed = steps_toward(before, wanted) if steps else [Replaced(wanted)]
            return [for_storing(s, before, steps) if isinstance(s, Replaced) else s for s in needed]

        self._store.rewrite(self._full(key), change).result()

    def bind_history(self, key: str, messages: MessageList) -> None:
        """Set this key's history as `replace_history` does, and offer the key to `PyRepl.execute`.

        If no other key is bound, `runtime.selfref` works on this one in code that runs outside any turn.
        """
        self.replace_history(key, messages)
        self._store.bound_keys.add(self._full(key))

    def commit_pending_compaction(self, key: str) -> MessageList | None:
        """Replace this key's history with the summary that `runtime.selfref.context.compact` has queued.

        It gives the new history, or None if no summary was waiting. Within a turn, this happens by itself.
        """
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

        self._store.rewrite(self._full(key), change).result()
        return committed[-1] if committed else None

    def list_context_experiences(self, key: str) -> list[Experience]:
        """List the lessons that this key's system prompt has, each as `{"id": ..., "text": ...}`."""
        return experiences_of(self._store, self._full(key)).result()

    def remember_experience(self, key: str, text: str) -> Experience:
        """Add a lesson of up to 4,000 characters to this key's system prompt, and give it with its `id`.

        If the same text is there already, that one is given.
        """
        return remember(self._store, self._full(key), text).result()

    def forget_experience(self, key: str, experience_id: str) -> bool:
        """Remove the lesson with this id from the key's system prompt, and say whether it was there."""
        with self._store.database.deleting():
            return forget(self._store, self._full(key), experience_id).result()

    def delete(self, key: str) -> bool:
        """Delete a conversation with its runs and its nested agents' memory, and say whether there was one.

        It raises `KeyBusyError` while a turn runs on the key. A job's key is `agentfn-job:` and its name.
        """
        with self._store.database.deleting():
            return delete_conversation(self._store, self._full(key))


def store_of(conversations: Conversations) -> Store:
    """For the command and for runs, which keep their tables in the same database."""
    return conversations._store


def listed(conversations: Conversations) -> list[tuple[Any, ...]]:
    """As `Store.keys` gives them, for the command."""
    return conversations._listed()


def jobs_in(conversations: Conversations) -> list[jobs.Listed]:
    return conversations._jobs()


def stored_key(conversations: Conversations, key: str) -> str:
    return conversations._full(key)
