"""What is particular to PostgreSQL: a pooler in front of it, and its URLs."""

import asyncio
import traceback
from contextlib import ExitStack

import psycopg
import pytest

from agentfn import AgentError, SelfReference
from agentfn.testing import Call, ScriptedModel
from support.helpers import add, collect, make_agent
from support.rigs.cluster import sql
from support.rigs.postgres import PASSWORD, free_port

pytestmark = pytest.mark.live


async def many_turns(url):
    def reply(request):
        return Call("add", a=1, b=2) if request.messages[-1]["role"] == "user" else "3"

    agents = [make_agent(ScriptedModel(reply), add, self_reference=SelfReference(url)) for _ in range(2)]
    await asyncio.gather(*(agents[n % 2].run("go", _self_reference_key=f"key-{n % 5}") for n in range(40)))
    assert [len(SelfReference(url).snapshot_history(f"key-{n}")) for n in range(5)] == [32] * 5


async def test_turns_share_a_pooler_s_sessions(pgbouncer):
    await many_turns(pgbouncer.new_database())


def test_nothing_is_left_in_a_pooler_s_sessions(pgbouncer):
    reference = SelfReference(url := pgbouncer.new_database())
    for number in range(10):
        reference.remember_experience("k", f"Lesson {number}.")
    left = """SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val
        UNION SELECT name FROM pg_prepared_statements
        UNION SELECT mode FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"""
    with ExitStack() as others:  # each stays in its transaction, so the next gets another session
        for _ in range(pgbouncer.SESSIONS):
            assert others.enter_context(psycopg.connect(url)).execute(left).fetchall() == []


def test_a_transaction_still_has_its_time_out(pgbouncer):
    reference = SelfReference(url := pgbouncer.new_database())
    reference.list_history_keys()
    with psycopg.connect(url, autocommit=True) as other:
        setting = "current_setting('idle_in_transaction_session_timeout')"
        other.execute(f"ALTER TABLE agentfn_keys ADD seen TEXT DEFAULT {setting}")
        reference.remember_experience("k", "Lesson.")
        assert other.execute("SELECT seen FROM agentfn_keys").fetchall() == [("5s",)]


@pytest.fixture
def filled(postgres):
    """Fills in a URL's parts for a new database. Nothing listens at the port `closed`."""
    url = postgres.new_database()
    parts = {"url": url, "name": url.rpartition("/")[2], "port": postgres.port, "closed": free_port()}
    return lambda form: form.format(**parts, password=PASSWORD, sockets=postgres.home)


@pytest.mark.parametrize(
    "form",
    [
        "{url}?client_encoding=utf8",
        "{url}?client_encoding=LATIN1",
        "{url}?connect_timeout=5&sslmode=prefer&application_name=shop&keepalives_idle=30",
        "{url}?options=-c%20statement_timeout%3D5000",
        "{url}?options=-c search_path=public -c statement_timeout=5000&sslmode=disable",
        "{url}?pgbouncer=true",
        "{url}?pgbouncer=true&sslmode=disable",
        "{url}?sslmode=disable&pgbouncer=true",
        "postgres://127.0.0.1:{port}/{name}?user=test&password={password}",
        "postgresql://test:{password}@127.0.0.1:{closed},127.0.0.1:{port}/{name}?target_session_attrs=primary",
        "postgresql://test:{password}@/{name}?host={sockets}&port={port}",
    ],
)
def test_urls_that_work(filled, form):
    reference = SelfReference(filled(form))
    reference.remember_experience("k", "é字")
    assert SelfReference(filled("{url}")).list_context_experiences("k") == [{"id": "exp_1", "text": "é字"}]
    assert PASSWORD not in repr(reference)


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("{url}?schema=public", "no connection parameter 'schema'"),
        ("{url}?sslmode", 'separator "="'),
        ("{url}?sslmode=sometimes", "sslmode"),
        ("{url}?sslmode=require", "SSL"),
        ("{url}?connect_timeout=soon", "connect_timeout"),
        ("{url}?options=-csearch_path%3Dnowhere", "no schema"),
        ("{url}?options=-cno_such%3D1", "no_such"),
        ("postgresql+psycopg://test:{password}@127.0.0.1:{port}/{name}", r"postgresql:// .*\+psycopg"),
        ("postgresql://test:{password}x@127.0.0.1:{port},127.0.0.1:{closed}/{name}", "authentication failed"),
        ("postgresql://test:{password}@a..b/{name}", r"a\.\.b"),
        ("postgresql://test:{password}@[::1/{name}", "IPv6"),
        ("postgresql://test:{password}%zz@127.0.0.1:{port}/{name}", "percent-encoded"),
        ("postgresql://test:{password}%ff@127.0.0.1:{port}/{name}", "UTF-8"),
        ("postgresql://test:a {password}@127.0.0.1:{port}/{name}", "spaces"),
        ("postgresql://test:a@{password}@127.0.0.1:{port}/{name}?hostaddr=127.0.0.1", "%40"),
        ("postgresql://test:{password}/a@127.0.0.1:{port}/{name}?hostaddr=127.0.0.1", "%2F"),
        ("postgresql://test:{closed}/{password}@127.0.0.1:{port}/{name}?hostaddr=127.0.0.1", "%2F"),
    ],
)
def test_urls_that_fail_name_the_cause_and_not_the_password(filled, form, words):
    with pytest.raises(AgentError, match=words) as raised:
        SelfReference(filled(form)).list_history_keys()
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))


async def test_a_stricter_default_isolation_level(filled):
    await many_turns(filled("{url}?options=-cdefault_transaction_isolation%3Dserializable"))


async def test_two_search_paths_are_two_stores(postgres):
    sql(url := postgres.new_database(), "CREATE SCHEMA a; CREATE SCHEMA b")
    first, second = (SelfReference(f"{url}?options=-csearch_path%3D{schema}") for schema in "ab")
    inner = make_agent(ScriptedModel("inner"), self_reference=second).using(self_reference_key="k")
    model = ScriptedModel(Call("assistant", message="go"), "outer")
    outer = make_agent(model, inner, self_reference=first, self_reference_key="k")
    assert (await collect(outer("go"))).results == ["inner"]
    assert [len(reference.snapshot_history("k")) for reference in (first, second)] == [4, 2]
