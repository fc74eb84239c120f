"""The conversations that `agentfn chat` saves for `--continue`, each under a key of the default store."""

import asyncio
import os
import time
from contextlib import suppress

from agentfn.cli.process import describe, report
from agentfn.errors import AgentError, ConfigError
from agentfn.memory.conversations import store_of
from agentfn.memory.deleting import link_helpers
from agentfn.memory.reference import default_reference
from agentfn.messages.history import MessageList, copy_messages
from agentfn.view.earlier import shown_messages

RECALLED_CHATS = 20
RECALLED_CHARACTERS = 10_000
"""Longer messages are not offered for recall at the prompt: they were piped in, not typed."""

_STORE_FAILURES = (AgentError, ImportError, OSError)


class SavedChats:
    def __init__(self, agent_name: str) -> None:
        self._agent_name, self._prefix = agent_name, f"chat/{agent_name}/"
        self._failure: str | None = None
        self._has_reported = False
        self._start_anew()

    def _start_anew(self) -> None:
        self._key = f"{self._prefix}{time.strftime('%Y-%m-%d')}-{os.urandom(3).hex()}"
        self._stored: MessageList = []

    def continue_latest(self) -> MessageList:
        reference = default_reference()
        if not (keys := self._keys()):
            where = store_of(reference).database.location
            raise ConfigError(f"there is no conversation with {self._agent_name} to continue in {where}")
        self._key = keys[-1]
        self._stored = reference.snapshot_history(self._key)
        return copy_messages(self._stored)

    def typed_messages(self) -> list[str]:
        """What the user typed in recent chats, oldest first. There is no separate history file to delete."""
        with suppress(*_STORE_FAILURES):  # `save` will report a broken store
            histories = map(default_reference().snapshot_history, self._keys()[-RECALLED_CHATS:])
            return [text for history in histories for text in typed_in(history)]
        return []

    async def save(self, history: MessageList) -> None:
        """An empty history starts a new conversation. A failure is only noted, since the chat can go on."""
        if not history:
            self._start_anew()
        elif any(message["role"] == "assistant" for message in history):  # no reply, nothing to continue
            try:
                await asyncio.to_thread(self._store, history)
            except _STORE_FAILURES as error:
                self._failure = describe(error)

    def report_failure(self) -> None:
        if self._failure and not self._has_reported:
            self._has_reported = True
            report(f"this conversation is not saved for --continue: {self._failure}")

    def _store(self, history: MessageList) -> None:
        reference = default_reference()
        if reference.snapshot_history(self._key) != self._stored:  # another process has continued it too
            self._start_anew()
        reference.replace_history(self._key, history)
        self._stored = reference.snapshot_history(self._key)
        link_helpers(store_of(reference), self._key, history)

    def _keys(self) -> list[str]:
        """This agent's chat keys, from the least to the most recently used."""
        keys = store_of(default_reference()).keys().result()
        return [key for key, *_ in keys if key.startswith(self._prefix)]


def typed_in(history: MessageList) -> list[str]:
    said = (message.get("content") for message in shown_messages(history) if message["role"] == "user")
    return [text for text in said if isinstance(text, str) and len(text) <= RECALLED_CHARACTERS]
