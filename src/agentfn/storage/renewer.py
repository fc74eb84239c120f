"""Renews a process's leases on keys and runs. It uses a thread, so that a blocked event loop loses none."""

import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from agentfn.errors import StoreError
from agentfn.storage.databases.database import Database
from agentfn.storage.query import Query
from agentfn.storage.schema import RUNNING
from agentfn.user_code import process_lock


class Held(NamedTuple):
    """A lease on a key, or else on a run and on whatever key its latest attempt holds."""

    is_abandoned: Callable[[], bool]
    key: str = ""
    run_id: str = ""


class Renewer:
    def __init__(self, database: Database, key_seconds: float) -> None:
        self._database, self._key_seconds = database, key_seconds
        self.run_seconds = key_seconds / 2
        """Shorter, so that a dead process's run is adopted before another turn can take its key."""
        self._held: dict[Hashable, Held] = {}
        self._thread: threading.Thread | None = None

    def add(self, holder: Hashable, held: Held) -> None:
        with process_lock("renewers"):
            if not (self._thread and self._thread.is_alive()):
                self._held.clear()  # after a fork, these are the parent's
                self._thread = threading.Thread(target=self._keep, name="agentfn-leases", daemon=True)
                self._thread.start()
            self._held[holder] = held

    def remove(self, holder: Hashable) -> None:
        self._held.pop(holder, None)

    def _keep(self) -> None:
        while True:
            time.sleep(self.run_seconds / 4)
            for holder, held in self._held.copy().items():
                if held.is_abandoned():
                    self.remove(holder)
            with process_lock("renewers"):
                if not (leases := self._held.copy()):
                    self._thread = None
                    return
            keys = [(held.key, holder) for holder, held in leases.items() if held.key]
            run_ids = [held.run_id for held in leases.values() if held.run_id]
            with suppress(StoreError, RuntimeError):  # RuntimeError: the interpreter is exiting
                renewed = self._database.submit("", partial(self._renew, keys, run_ids)).result()
                for key, holder in keys:
                    if key not in renewed:  # with no other lock, it is safe to wait for this one
                        self._database.submit(key, partial(self._renew, [(key, holder)], [], waits=True))

    def _renew(
        self, keys: list[tuple[str, Hashable]], run_ids: list[str], query: Query, waits: bool = False
    ) -> set[str]:
        """Gives the keys that it has renewed. Writers lock keys in any order, so locked ones are skipped."""
        statement = f"""UPDATE agentfn_runs SET expires = NOW + ? WHERE id IN (SELECT id FROM agentfn_runs
            WHERE id = ANY(?) AND {RUNNING} AND expires > 0 ORDER BY id FOR UPDATE) RETURNING key, holder"""
        held = [*keys, *(query(statement, self.run_seconds, run_ids) if run_ids else ())]
        lock = "FOR UPDATE" if waits else "FOR UPDATE SKIP LOCKED"
        statement = f"""UPDATE agentfn_keys SET expires = NOW + ? WHERE key IN (SELECT key FROM agentfn_keys
            WHERE key = ANY(?) AND holder = ANY(?) {lock}) RETURNING key"""
        rows = query(statement, self._key_seconds, [key for key, _ in held], [holder for _, holder in held])
        return {key for (key,) in rows}
