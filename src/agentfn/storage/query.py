"""How the code in a transaction talks to either database."""

from collections.abc import Callable, Sequence
from typing import Any

Query = Callable[..., list[Sequence[Any]]]
"""Runs a statement with `?` for each value, and gives its rows. `NOW` is the database's clock in seconds.

On SQLite too, `= ANY(?)` takes a list, and a SELECT may end in `FOR UPDATE`.
"""
