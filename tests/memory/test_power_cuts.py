"""What is on the disk when a tool starts, and when a deletion returns."""

import json
import os
import subprocess

import pytest

from agentfn import SelfReference
from agentfn.testing import Call, ScriptedModel
from support.helpers import collect, make_agent
from support.paths import PROGRAMS, program
from support.stores import sql

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def cuts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuts")
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", folder / "shim.so", PROGRAMS / "keep_synced.c"], check=True
    )
    preloaded = os.environ | {"LD_PRELOAD": str(folder / "shim.so")}
    (folder / "syncs").write_bytes(
        subprocess.check_output(program("power_cutter"), cwd=folder, env=preloaded)
    )
    return folder


@pytest.mark.parametrize("name", ["turn", "run", "nested"])
async def test_a_tool_does_not_run_again_after_a_power_cut(cuts, name):
    ran = []

    def cut_power(name: str):
        ran.append(name)

    sql(store := str(cuts / f"cut-{name}/{name}.db"), "UPDATE agentfn_keys SET expires = 0")
    inner = make_agent(inner_model := ScriptedModel("done"), cut_power)
    memory = SelfReference(store)
    agent = make_agent(ScriptedModel("done"), cut_power, inner, self_reference=memory, self_reference_key="k")
    outputs = await collect(agent.resume())
    told = inner_model.requests[0].messages[-1]["content"] if name == "nested" else outputs.results[0]
    assert (ran, "unknown" in told) == ([], True)


def test_a_deletion_outlasts_a_power_cut(cuts):
    memory = SelfReference(cuts / "cut-deletion/deletion.db")
    assert (memory.list_history_keys(), len(memory.list_context_experiences("other"))) == ([], 1)


def test_calls_that_start_together_share_a_sync_and_idempotent_ones_need_none(cuts):
    # An idempotency key is only as lasting as the reply that it comes from.
    counts = json.loads((cuts / "syncs").read_text())
    assert [counts[name] for name in ("one", "twenty", "at once", "idempotent", "keyed")] == [1, 1, 1, 0, 1]


def test_an_event_loop_never_waits_for_a_sync(cuts):
    assert json.loads((cuts / "syncs").read_text())["on the loop"] == 0


async def test_postgres_has_flushed_a_tool_s_start_though_it_commits_lazily(postgres):
    url, unflushed = postgres.new_database(), []
    sql(url, "CREATE EXTENSION pg_walinspect")

    def pay():
        ((transaction,),) = sql(url, "SELECT xmin FROM agentfn_steps ORDER BY number DESC LIMIT 1")
        flushed = f"""SELECT 1 FROM pg_get_wal_records_info('{start}', pg_current_wal_flush_lsn())
            WHERE record_type = 'COMMIT' AND xid = '{transaction}'"""
        unflushed.append(not sql(url, flushed))

    memory = SelfReference(f"{url}?options=-csynchronous_commit%3Doff")
    ((start,),) = sql(url, "SELECT pg_current_wal_flush_lsn()")
    sql(url, "CREATE TABLE something_flushed ()")
    model = ScriptedModel(*[Call("pay")] * 5, "done")
    await make_agent(model, pay, self_reference=memory, self_reference_key="k").run("go")
    assert unflushed == [False] * 5
