"""Creates a store's tables, or takes them to the current version, in one transaction."""

import re
from collections.abc import Callable

from agentfn.errors import StoreError
from agentfn.storage.migrations.version_4 import merge_schemas
from agentfn.storage.migrations.version_6 import give_threads_to_users
from agentfn.storage.query import Query
from agentfn.storage.schema import INDEXES, RENAMED, TABLES

MIGRATIONS: dict[int, Callable[[Query, set[str], str], None] | None] = {
    # Versions 2 and 3 each added kinds of step.
    4: merge_schemas,  # until then, runs (1 to 6) and threads (1) had versions of their own
    5: None,  # added a run's token
    6: give_threads_to_users,  # added users, their spending, deferred calls and news
    7: None,  # added REPL states, and cells that wait
    8: None,  # added calls that wait for a form
    9: None,  # added jobs, typed values in views, partial values as their growth, and runs of typed functions
    # Version 10 added the mark of a renamed thread, waits and true times in events and views, the digest
    # of a steering message's request, and answers to `input()`.
    10: None,
}
"""What each version does to rows once the tables are current. It gets the earlier tables' names."""
VERSION = max(MIGRATIONS)


def stored_version(query: Query, catalog: str, location: str) -> int:
    """0 for an empty database. The statement `catalog` gives a table's and a column's name in each row."""
    if not any(table in ("agentfn_schema", "agentfn_keys") for table, _ in query(catalog)):
        return 0
    versions = [version for (version,) in query("SELECT version FROM agentfn_schema")]
    if len(versions) != 1 or not isinstance(version := versions[0], int):
        raise StoreError(f"the memory store {location} is damaged: it has no single schema version")
    if not 1 <= version <= VERSION:
        raise StoreError(
            f"the memory store {location} has schema version {version}, and this agentfn reads "
            f"versions 1 to {VERSION}. It was written by a newer release: upgrade agentfn."
        )
    needed = TABLES.keys() if version == VERSION else {"agentfn_keys", "agentfn_steps", "agentfn_experiences"}
    if missing := needed - {table for table, _ in query(catalog)}:  # read anew: a migration may have ended
        raise StoreError(f"the memory store {location} is damaged: it has no table {min(missing)}")
    return version


def upgrade(query: Query, catalog: str, location: str) -> None:
    """The transaction must keep other processes from doing the same."""
    if (version := stored_version(query, catalog, location)) == VERSION:
        return
    before = {name for table, column in query(catalog) for name in (table, f"{table}.{column}")}
    for table, columns in TABLES.items():
        if table not in before:
            query(f"CREATE TABLE {table} ({columns})")
            continue
        for name, kind in re.findall(r"(?:^|,)\s*([a-z_]+) ([A-Z][^,]*)", columns):
            if (old := RENAMED.get(f"{table}.{name}")) and f"{table}.{old}" in before:
                query(f"ALTER TABLE {table} RENAME COLUMN {old} TO {name}")
            elif f"{table}.{name}" not in before:
                query(f"ALTER TABLE {table} ADD COLUMN {name} {kind}")
    for name, what in INDEXES.items():
        query(f"CREATE INDEX IF NOT EXISTS {name} ON {what}")
    for number, migrate in MIGRATIONS.items():
        if migrate and number > version:
            migrate(query, before, location)
    query("DELETE FROM agentfn_schema")
    query("INSERT INTO agentfn_schema VALUES (?)", VERSION)
