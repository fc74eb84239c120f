"""What users have spent. A row is one model call with its user's totals so far, so any sum takes two rows."""

import time
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from agentfn.storage.keys import Store
from agentfn.storage.owners import lock_user
from agentfn.storage.query import Query

_LATEST = """SELECT moment, tokens, cost, unpriced FROM agentfn_ledger WHERE owner = ? AND moment < ?
    ORDER BY moment DESC LIMIT 1"""
_NEVER = 2**62
_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


class Totals(NamedTuple):
    moment: int = 0
    """In microseconds of Unix time."""
    tokens: int = 0
    cost: Decimal = Decimal(0)
    unpriced: int = 0
    """How many of the calls had no known cost."""

    @property
    def time(self) -> datetime:
        return _EPOCH + self.moment * _MICROSECOND

    def since(self, earlier: "Totals") -> "Totals":
        differences = self.tokens - earlier.tokens, self.cost - earlier.cost, self.unpriced - earlier.unpriced
        return Totals(self.moment, *differences)


def _totals_before(query: Query, user: str, moment: int) -> Totals:
    for at, tokens, cost, unpriced in query(_LATEST, user, moment):
        return Totals(at, tokens, Decimal(cost), unpriced)
    return Totals()


def charge(store: Store, user: str, token: str, tokens: int, cost: Decimal | None) -> Future[None]:
    def work(query: Query) -> None:
        lock_user(query, user, token)
        last = _totals_before(query, user, _NEVER)
        moment = max(time.time_ns() // 1000, last.moment + 1)  # machines' clocks differ
        totals = last.tokens + tokens, str(last.cost + (cost or 0)), last.unpriced + (cost is None)
        query("INSERT INTO agentfn_ledger VALUES (?, ?, ?, ?, ?)", user, moment, *totals)

    return store.database.submit(user, work)


def spent_since(store: Store, user: str, start: datetime) -> Future[Totals]:
    """It includes every charge that this process has submitted."""

    def work(query: Query) -> Totals:
        before = _totals_before(query, user, (start - _EPOCH) // _MICROSECOND)
        return _totals_before(query, user, _NEVER).since(before)

    return store.database.submit(user, work, writes=False)


def calls_of(query: Query, user: str) -> list[Totals]:
    """Each of the user's model calls by itself."""
    statement = "SELECT moment, tokens, cost, unpriced FROM agentfn_ledger WHERE owner = ? ORDER BY moment"
    rows = [
        Totals(at, tokens, Decimal(cost), unpriced) for at, tokens, cost, unpriced in query(statement, user)
    ]
    return [row.since(before) for before, row in zip([Totals(), *rows], rows, strict=False)]
