"""`UserMemory`: what a program may do with one user's share of a store."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

from agentfn.errors import ConfigError
from agentfn.memory import belongings
from agentfn.memory.conversations import Conversations
from agentfn.memory.deleting import drop_belongings, store_at
from agentfn.memory.users.exporting import export
from agentfn.storage import deleting, jobs
from agentfn.storage.keys import Store, check_key, full_key
from agentfn.storage.users import holdings, ledger
from agentfn.tools.call_context import StoredKey
from agentfn.tools.result_files import remove_abandoned
from agentfn.user_ids import short_key

WIPE_SECONDS = 10
"""How long `erase` waits for a large SQLite file to be wiped, or for a reader to get out of the way."""


@dataclass(frozen=True)
class Spending:
    """What one user's model calls have taken, in tokens and in US dollars."""

    tokens: int
    cost: Decimal | None
    """The cost in US dollars. It is None if the price of any call was unknown."""


class UserMemory(Conversations):
    """One user's part of a memory store, as `SelfReference.user` gives it.

    Its methods take the keys that this user's turns were given, and reach no other user's. A key belongs
    to the first agent that takes a turn on it. Until then, an experience that is added to it is for the
    agent of the key's name, and other conversations' searches leave the key out.
    """

    def __init__(self, store: Store, user: str) -> None:
        self._store, self._user = store, user

    def _full(self, key: str) -> str:
        is_stored_so = holdings.owns(self._store, self._user, check_key(key)).result()  # as a helper's key is
        return key if is_stored_so else full_key(self._user, key)

    def _listed(self) -> list[tuple[Any, ...]]:
        return [(short_key(key), *rest) for key, *rest in self._store.keys(self._user).result()]

    def _jobs(self) -> list[jobs.Listed]:
        return [job._replace(key=short_key(job.key)) for job in jobs.listed(self._store, self._user).result()]

    def spent(self, since: datetime | date | None = None) -> Spending:
        """Give the `tokens` and the `cost` of the user's model calls, since a moment or else ever.

        A `datetime` needs a time zone, and a `date` begins in UTC.
        """
        if not isinstance(since, date | None):
            raise TypeError(f"since must be a datetime, a date or None, not {type(since).__name__}")
        if not isinstance(since, datetime):
            since = datetime.combine(since or date.min, time(), UTC)
        if since.utcoffset() is None:
            raise ConfigError("since needs a time zone, as in datetime(2027, 1, 1, tzinfo=UTC)")
        totals = ledger.spent_since(self._store, self._user, since).result()
        return Spending(totals.tokens, None if totals.unpriced else totals.cost)

    def export(self) -> dict[str, Any]:
        """Give all that is stored for the user as JSON data: conversations, jobs, approvals and spending."""
        return export(self._user, self._stores())

    def erase(self) -> bool:
        """Stop the user's turns, delete all that is stored for them, and say whether there was anything."""
        # This store comes last, so that a second call still finds one that has been out of reach.
        stores, existed = self._stores()[::-1], False
        belongings.drop(belongings.storeless(self._user))
        for store, keys in stores:  # grows while it is walked
            existed |= self._erase_in(store, keys, stores)
        remove_abandoned()
        return existed

    def _erase_in(self, store: Store, keys: list[str], later: list[tuple[Store, list[str]]]) -> bool:
        with store.database.deleting():
            (existed, tokens, elsewhere), token = holdings.erase(store, self._user, keys)
            belongings.drop(StoredKey(store.database.location, self._user, token))
            drop_belongings(store, tokens)
            for place, key in elsewhere:
                other = store_at(place)
                if key:
                    if other and deleting.exists(other, key).result():  # a turn has just linked it
                        self._erase_in(other, [key], later)
                    deleting.unlink(store, place, key).result()
                elif other and deleting.tokens_in(other, [self._user]).result():  # a turn has just been there
                    later.append((other, []))
        store.database.wait_until_wiped(WIPE_SECONDS)
        return existed

    def _stores(self) -> list[tuple[Store, list[str]]]:
        """This store and those of the user's helpers, each with the keys that are linked there."""
        stores: dict[str, tuple[Store, list[str]]] = {self._store.database.location: (self._store, [])}
        links: list[Sequence[str]] = holdings.other_stores(self._store, self._user, []).result()
        for place, key in links:  # grows while it is walked
            if (is_new := place not in stores) and (store := store_at(place)):
                stores[place] = store, []
            if place in stores and (is_new or key):
                stores[place][1].extend(filter(None, [key]))
                further = holdings.other_stores(stores[place][0], self._user, [key] if key else []).result()
                links += [link for link in further if link not in links]
        return [*stores.values()]

    def __repr__(self) -> str:
        return f"SelfReference({self._store.database.location!r}).user({self._user!r})"
