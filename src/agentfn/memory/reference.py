"""`SelfReference`: a memory store, as a program names and opens it."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from agentfn.errors import ConfigError
from agentfn.memory.conversations import Conversations
from agentfn.memory.deleting import open_stores
from agentfn.memory.toolset import memory_tools
from agentfn.memory.users.user_memory import UserMemory
from agentfn.pending import DeferredCall
from agentfn.storage.databases.sqlite import OWN_DIRECTORY, named_files
from agentfn.storage.keys import LEASE_SECONDS, Store, is_file
from agentfn.storage.users import approvals
from agentfn.tools.tool import Tool
from agentfn.user_ids import checked_role, checked_user

DEFAULT_PATH = f"{OWN_DIRECTORY}/memory.db"


def _default_location() -> str:
    location = os.environ.get("AGENTFN_MEMORY") or DEFAULT_PATH
    return os.path.abspath(os.path.expanduser(location)) if is_file(location) else location


def store_files() -> set[Path]:
    """The SQLite files of this process's stores, and that of the default store. Some may not exist yet."""
    with suppress(FileNotFoundError):  # the current directory has been deleted
        if is_file(location := _default_location()):
            return named_files | {Path(location).resolve()}
    return named_files.copy()


class SelfReference(Conversations):
    """An agent's memory: a store that keeps conversations by key, so that they survive a restart.

    ```python
    memory = SelfReference("support.db")
    ann = agent.using(self_reference=memory, self_reference_key="ann")
    await ann.run("My order is 1042.")
    await ann.run("Where is it?")  # continues the stored conversation
    ```

    It also keeps experiences, which are lessons that go into the system prompt. Its methods are not async.

    Args:
        store: A SQLite path, a `postgresql://` URL or ":memory:". The default is `$AGENTFN_MEMORY`,
            else `.agentfn/memory.db`.
        wait_timeout: Seconds that a turn waits for a key that another holds, before it raises `KeyBusyError`.
        lease_seconds: Seconds for which the key of a dead process stays held.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        *,
        wait_timeout: float = 600,
        lease_seconds: float = LEASE_SECONDS,
    ) -> None:
        if not (wait_timeout >= 0 and lease_seconds > 0):
            raise ConfigError("wait_timeout must be at least 0, and lease_seconds above 0")
        self._store = Store(_default_location() if store is None else os.fspath(store), lease_seconds)
        self._wait_timeout = wait_timeout
        self._instance_id = os.urandom(8).hex()
        open_stores.setdefault(self._store.database.location, self._store)

    @property
    def toolset(self) -> list[Tool]:
        """The tools `remember`, `forget` and `search_conversations`, for an agent that has memory."""
        return memory_tools()

    def user(self, user_id: str | int) -> UserMemory:
        """Give one user's part of the store: their conversations and spending, to read, export or erase."""
        return UserMemory(self._store, checked_user(user_id))

    def approvals(self, role: str | None = None, *, after: str | None = None) -> list[DeferredCall]:
        """List the calls to tools with `approved_by` that wait for this role's decision, or for any role's.

        It gives the 100 oldest. For the next ones, give the last one's `id` as `after`.
        """
        roles = None if role is None else [checked_role(role, "role")]
        if not (after is None or approvals.is_id(after)):
            raise ConfigError(f"after must be the id of a call that needs approval, not {after!r:.80}")
        return approvals.page(self._store, roles, after or "").result()[: approvals.PAGE]

    def unfinished_approvals(self) -> list[DeferredCall]:
        """List the calls that are decided, but have yet to run or to be reported in their conversations."""
        return approvals.unfinished(self._store).result()

    def __repr__(self) -> str:
        return f"SelfReference({self._store.database.location!r})"


def default_reference() -> SelfReference:
    """The store of agents that name none, by the environment and working directory of this moment."""
    return _shared(_default_location())


_shared = cache(SelfReference)
