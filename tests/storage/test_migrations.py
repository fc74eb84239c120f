"""How a store gets to the current schema: from every earlier one, whole or not at all, and beside others."""

import itertools
import re
import signal
import sqlite3
import subprocess
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

import psycopg
import pytest

from agentfn import SelfReference, StoreError
from agentfn.storage.migrations import upgrading
from agentfn.storage.schema import TABLES
from support.paths import FORMATS, program
from support.sizes import pooled_only_if_long, repeated_on, sized
from support.stored_desk import load, run_script
from support.stores import sql

RELEASE = "store-64d5651"
RUNS = {1: "store-ee9cc86", 3: RELEASE} | {version: f"runs-{version}-memory-3" for version in (2, 4, 5, 6)}


def open_store(store):
    return SelfReference(store).list_history_keys()


def empty(store):
    if "://" in store:
        sql(store, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    else:
        for file in Path(store).parent.glob("memory.db*"):
            file.unlink()


def select(store, statements):
    with closing(psycopg.connect(store) if "://" in store else sqlite3.connect(store)) as connection:
        return [{*connection.execute(statement)} for statement in statements]


def schema_statements(store):
    if "://" in store:
        return [
            """SELECT table_name, column_name, data_type, is_nullable, column_default,
            rank() OVER (PARTITION BY table_name ORDER BY ordinal_position)
            FROM information_schema.columns WHERE table_schema = 'public'""",
            "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'",
            """SELECT conrelid::regclass::text, pg_get_constraintdef(oid) FROM pg_constraint
            WHERE connamespace = 'public'::regnamespace""",
        ]
    pragmas = ("table_info", "index_info", "foreign_key_list")
    statements = [f"SELECT t.name, p.* FROM sqlite_master t, pragma_{each}(t.name) p" for each in pragmas]
    return [*statements, "SELECT name, sql FROM sqlite_master WHERE type <> 'table'"]


def schema_of(store):
    return select(store, schema_statements(store))


def contents(store):
    columns = dict.fromkeys(TABLES, "*")
    columns["agentfn_users"] = "id, length(token), experiences_made"  # the token is random
    rows = [f"SELECT {names} FROM {table}" for table, names in columns.items()]
    return select(store, [*schema_statements(store), *rows])


def migrated(store):
    """The contents of the release's store after a migration that nothing has disturbed."""
    load(RELEASE, store)
    open_store(store)
    found = contents(store)
    empty(store)
    return found


@cache
def definitions(name, pattern):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript((FORMATS / f"{name}.sql").read_text())
        rows = connection.execute("SELECT name, sql FROM sqlite_master WHERE sql <> ''").fetchall()
    rows.sort(key=lambda row: row[0] != "agentfn_runs")  # other tables refer to that one
    return [text for name, text in rows if re.match(f"agentfn_({pattern})", name)]


@pytest.mark.contract
@pooled_only_if_long
def test_every_earlier_set_of_tables_ends_as_those_of_a_new_store(store):
    SelfReference(store).remember_experience("k", "new")
    new = schema_of(store)
    combinations = [*itertools.product([1, 2, 3], [None, *RUNS], [False, True], [False, True])]
    for memory, runs, has_threads, has_links in combinations[:: sized(13, 3 if "://" in store else 1)]:
        script = [
            *definitions(RELEASE, "schema|keys|steps|exp"),
            f"INSERT INTO agentfn_schema VALUES ({memory})",
        ]
        if runs:
            script += [*definitions(RUNS[runs], "run"), f"INSERT INTO agentfn_runs_schema VALUES ({runs})"]
        if has_threads:
            script += [*definitions(RELEASE, "web"), "INSERT INTO agentfn_web_schema VALUES (1)"]
        empty(store)
        run_script(";".join(script + definitions(RELEASE, "links") * has_links), store)
        open_store(store)
        assert schema_of(store) == new, (memory, runs, has_threads, has_links)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("UPDATE agentfn_schema SET version = 99", "schema version 99.*upgrade agentfn"),
        ("UPDATE agentfn_runs_schema SET version = 7", "runs in .* schema version 7.*upgrade agentfn"),
        ("UPDATE agentfn_web_schema SET version = 2", "threads in .* schema version 2.*upgrade agentfn"),
        ("INSERT INTO agentfn_schema VALUES (1)", "damaged"),
        ("INSERT INTO agentfn_runs_schema VALUES (1)", "runs in .*damaged"),
        ("DELETE FROM agentfn_web_schema", "threads in .*damaged"),
        ("DROP TABLE agentfn_schema", "damaged"),
        ("DROP TABLE agentfn_runs_schema", "runs in .*damaged"),
        ("DROP TABLE agentfn_web_schema", "threads in .*damaged"),
        ("DROP TABLE agentfn_steps", "damaged: it has no table agentfn_steps"),
        ("DROP TABLE agentfn_web_turns", "threads in .*damaged"),
    ],
)
def test_a_newer_or_damaged_store_of_the_release_is_refused_and_untouched(store, damage, words):
    def state():
        return schema_of(store) if "://" in store else Path(store).read_bytes()

    load(RELEASE, store)
    sql(store, damage)
    before = state()
    with pytest.raises(StoreError, match=words):
        open_store(store)
    assert state() == before


def test_a_damaged_run_costs_no_other_conversation(tmp_path):
    load(RELEASE, store := str(tmp_path / "memory.db"))
    sql(store, "UPDATE agentfn_run_events SET json = '[{' WHERE run_id = 'ended'")
    assert "notes" in open_store(store)
    assert sql(store, "SELECT DISTINCT json FROM agentfn_run_events WHERE run_id = 'ended'") == [("[{",)]


@pytest.fixture
def start_migrator():
    def start():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        return stack.enter_context(subprocess.Popen(program("migrator"), **pipes))

    with ExitStack() as stack:
        yield start


@pytest.mark.slow
@pytest.mark.contract
@pytest.mark.parametrize("store", ["sqlite", repeated_on("postgres")], indirect=True)
def test_a_store_opens_whole_wherever_its_migration_is_killed(store, start_migrator):
    migrator, expected = start_migrator(), migrated(store)
    assert migrator.stdout.readline() == "ready\n"
    for statements in itertools.count(1, sized(23, 1)):
        load(RELEASE, store)
        print(store, statements, file=migrator.stdin)
        code = int(migrator.stdout.readline())
        open_store(store)
        assert contents(store) == expected
        if code != -signal.SIGKILL:
            break
        empty(store)
    assert (code, statements > 50) == (0, True)


@pytest.mark.slow
@pytest.mark.contract
@pooled_only_if_long
def test_several_processes_migrate_at_once(store, start_migrator):
    migrators, expected = [start_migrator() for _ in range(3)], migrated(store)
    assert [each.stdout.readline() for each in migrators] == ["ready\n"] * 3
    for _ in range(sized(1, 5)):
        load(RELEASE, store)
        for each in migrators:
            print(store, 0, file=each.stdin)
        with ThreadPoolExecutor() as threads:  # these keys are on all the connections of one store
            assert not any(threads.map(SelfReference(store).has_history, "abcdefghijkl"))
        assert [each.stdout.readline() for each in migrators] == ["0\n"] * 3
        assert contents(store) == expected
        empty(store)


def test_the_memory_for_a_migration_does_not_grow_with_the_store(tmp_path):
    def peak(doublings):
        load("store-ee9cc86", store := str(tmp_path / f"{doublings}.db"))
        copied = {"runs": ("id", "agent, key, request, touched"), "run_events": ("run_id", "last_seq, json")}
        for n, (table, (name, others)) in itertools.product(range(doublings), copied.items()):
            copies = f"SELECT {name} || '+{n}', {others} FROM agentfn_{table}"
            sql(store, f"INSERT INTO agentfn_{table} ({name}, {others}) {copies}")
        tracemalloc.start()
        try:
            open_store(store)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4) < 1.5 * peak(0)


def test_a_later_version_needs_only_its_table_and_its_column_declared(store, monkeypatch):
    load(RELEASE, store)
    keys = open_store(store)
    monkeypatch.setitem(TABLES, "agentfn_keys", TABLES["agentfn_keys"] + ", user_id TEXT")
    monkeypatch.setitem(TABLES, "agentfn_later", "key TEXT PRIMARY KEY")
    monkeypatch.setitem(upgrading.MIGRATIONS, later := upgrading.VERSION + 1, None)
    for module in ("migrations.upgrading", "databases.sqlite", "databases.postgres"):
        monkeypatch.setattr(f"agentfn.storage.{module}.VERSION", later)
    assert open_store(store) == keys
    assert sql(store, "SELECT DISTINCT user_id FROM agentfn_keys LEFT JOIN agentfn_later USING (key)") == [
        (None,)
    ]


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT json FROM agentfn_steps",
        "DELETE FROM agentfn_keys RETURNING last_step, last_experience",
        "SELECT letters FROM agentfn_runs",
        "INSERT INTO agentfn_runs (id, agent, key, request, touched) VALUES ('', '', '', '', 0)",
        "UPDATE agentfn_runs SET expires = 1, held_since = 0",
        "DELETE FROM agentfn_run_letters",
        "SELECT message_id FROM agentfn_web_turns",
        "UPDATE agentfn_web_threads SET is_deleted = TRUE",
    ],
)
def test_the_release_s_statements_fail_once_they_could_do_harm(tmp_path, statement):
    load(RELEASE, store := str(tmp_path / "memory.db"))
    with closing(sqlite3.connect(store)) as release:
        release.execute(statement).fetchall()
        release.rollback()
        open_store(store)
        with pytest.raises(sqlite3.OperationalError, match=r"no such|no column"):
            release.execute(statement)


@pytest.mark.live
def test_opening_a_current_store_needs_no_lock_and_no_right_to_create(postgres):
    SelfReference(store := postgres.new_database()).remember_experience("k", "kept")
    sql(store, "CREATE ROLE plain; GRANT SELECT ON ALL TABLES IN SCHEMA public TO plain")
    with psycopg.connect(store) as other:
        other.execute(f"LOCK {', '.join(TABLES)} IN EXCLUSIVE MODE")
        other.execute("SELECT pg_advisory_xact_lock(%s)", [int.from_bytes(b"agentfn")])
        memory = SelfReference(f"{store}?options=-crole=plain%20-clock_timeout=1000")
        assert memory.list_context_experiences("k")[0]["text"] == "kept"


@pytest.mark.live
def test_a_migration_outlasts_a_deadlock_with_a_process_of_the_release(postgres):
    load(RELEASE, store := postgres.new_database())
    with ThreadPoolExecutor() as threads, psycopg.connect(store) as release:
        release.execute("SET deadlock_timeout = '1min'; UPDATE agentfn_runs SET touched = 1")
        opening = threads.submit(open_store, f"{store}?options=-cdeadlock_timeout=300")
        while not (opening.done() or sql(store, "SELECT 1 FROM pg_locks WHERE NOT granted")):
            time.sleep(0.01)
        release.execute("UPDATE agentfn_keys SET last_experience = 7")
    assert "notes" in opening.result()
    assert sql(store, "SELECT DISTINCT experiences_made FROM agentfn_keys") == [(7,)]


@pytest.mark.live
@pytest.mark.long
def test_a_slow_migration_is_not_timed_out(postgres, monkeypatch):
    def slowly(query, *others, migrate=upgrading.MIGRATIONS[4]):
        time.sleep(5.5)
        query("SELECT pg_sleep(1.5)")
        migrate(query, *others)

    load(RELEASE, store := postgres.new_database())
    monkeypatch.setitem(upgrading.MIGRATIONS, 4, slowly)
    assert "notes" in open_store(f"{store}?options=-cstatement_timeout=1000")
