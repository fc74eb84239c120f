"""How the code in a transaction talks to either database."""

from collections.abc import Callable, Sequence
from typing import Any

from agentfn.user_code import running_loop

Query = Callable[..., list[Sequence[Any]]]
"""Runs a statement with `?` for each value, and gives its rows. `NOW` is the database's clock in seconds.

On SQLite too, `= ANY(?)` takes a list, and a SELECT may end in `FOR UPDATE`.
"""

BIG_BYTES = 128 * 2**10
"""A transaction that handles a longer value than this does not run on an event loop."""


class NeedsThread(Exception):
    """Rolls back a transaction that has begun on an event loop. It then runs again, on its lane's thread."""


def leave_event_loop() -> None:
    """Call this in a transaction before anything that may take long."""
    if running_loop():
        raise NeedsThread
