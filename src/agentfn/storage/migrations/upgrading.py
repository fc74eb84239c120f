"""Creates a store's tables, or takes them to the current version, in one transaction."""

from collections.abc import Callable

from agentfn.errors import StoreError
from agentfn.storage.migrations.early_runs import merge_runs
from agentfn.storage.query import Query
from agentfn.storage.schema import STATEMENTS, VERSION

HasTable = Callable[[Query, str], bool]


def is_up_to_date(query: Query, has_table: HasTable, location: str) -> bool:
    """Whether `upgrade` has nothing to do. Raises if the store is damaged or has a newer schema."""
    if not (has_table(query, "agentfn_schema") or has_table(query, "agentfn_keys")):
        return False
    versions = [version for (version,) in query("SELECT version FROM agentfn_schema")]
    if len(versions) != 1 or not isinstance(versions[0], int):
        raise StoreError(f"the memory store {location} is damaged: it has no single schema version")
    if not 1 <= versions[0] <= VERSION:
        raise StoreError(
            f"the memory store {location} has schema version {versions[0]}, and this agentfn reads "
            f"versions 1 to {VERSION}. It was written by a newer release: upgrade agentfn."
        )
    for table in ("keys", "steps", "experiences"):
        query(f"SELECT key FROM agentfn_{table} LIMIT 1")
    return versions[0] == VERSION


def upgrade(query: Query, has_table: HasTable, location: str) -> None:
    """The transaction must keep other processes from doing the same."""
    if is_up_to_date(query, has_table, location):
        return
    if has_table(query, "agentfn_runs_schema"):
        merge_runs(query, location)
    query("DROP TABLE IF EXISTS agentfn_web_schema")
    for statement in STATEMENTS:
        query(statement)
    query("CREATE TABLE IF NOT EXISTS agentfn_schema (version INTEGER NOT NULL)")
    query("DELETE FROM agentfn_schema")
    query("INSERT INTO agentfn_schema VALUES (?)", VERSION)
