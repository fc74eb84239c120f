"""What is particular to PostgreSQL: a pooler in front of it, and its URLs."""

import asyncio
from contextlib import ExitStack

import psycopg
import pytest
from helpers import add, make_agent

from agentfn import SelfReference
from agentfn.testing import Call, ScriptedModel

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
