"""Only `storage/` holds SQL."""

import ast
import re

import pytest

from agentfn.storage.schema import TABLES
from support.paths import ROOT

DRIVERS = {"sqlite3", "psycopg"}
SQL = re.compile(
    r"\b(SELECT|INSERT INTO|UPDATE \S+ SET|DELETE FROM|WHERE|ORDER BY|PRAGMA)\s"
    rf"|\b((CREATE|ALTER|DROP) (TABLE|INDEX)|{'|'.join(TABLES)})\b"
)


def is_sql(node):
    match node:
        case ast.Constant(value=str(text)):
            return SQL.search(text) or text in DRIVERS
        case ast.JoinedStr():
            return SQL.search(ast.unparse(node))
        # A bare import that nothing uses only checks that an extra is installed.
        case ast.Name(id=name) | ast.alias(name=name, asname=str()) | ast.ImportFrom(module=str(name)):
            return name.partition(".")[0] in DRIVERS
    return False


def files_with_sql(source):
    files = [file for file in sorted(source.rglob("*.py")) if source / "agentfn/storage" not in file.parents]
    found = [file for file in files if any(map(is_sql, ast.walk(ast.parse(file.read_bytes()))))]
    return [file.relative_to(source).as_posix() for file in found]


def test_only_storage_holds_sql():
    assert files_with_sql(ROOT / "src") == []


@pytest.mark.parametrize(
    "code",
    [
        "import sqlite3\nsqlite3.connect(path)",
        "import psycopg as driver",
        "def late():\n    from psycopg.errors import Error",
        "import_module('sqlite3')",
        "query('SELECT 1')",
        "query(f'UPDATE {table} SET kept = 1')",
        "query('delete from agentfn_runs')",
        "statement += ' WHERE key = ?'",
    ],
)
def test_sql_is_found_anywhere_else(tmp_path, code):
    for folder in ("storage/runs", "web/storage"):
        (tmp_path / "agentfn" / folder).mkdir(parents=True)
        (tmp_path / "agentfn" / folder / "some.py").write_text(code)
    (tmp_path / "agentfn/prose.py").write_text("'Select a file from where it is, and update it.'")
    assert files_with_sql(tmp_path) == ["agentfn/web/storage/some.py"]
