"""What counts across a run's attempts: the deaths of its process, its time, and its answers."""

import asyncio
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest
from pydantic import Field

from agentfn import LATER, AgentError, BackgroundAgent, Limits, SelfReference, ServerError, tool
from agentfn.integrations.temporal import RemoteAgent
from agentfn.testing import Call, Reply, ScriptedModel
from support.clock import skip_ahead
from support.helpers import collect, eventually, make_agent
from support.paths import PROGRAMS, program
from support.programs.deadly_agent import deadly
from support.rigs.cluster import Workers
from support.rigs.sites import by_round, until
from support.scenes import ERASE

pytestmark = pytest.mark.filterwarnings("ignore:the docstring of .* has {who}")


def test_a_run_that_kills_its_process_ends_and_the_run_beside_it_does_not(tmp_path):
    command = [*program("deadly_agent"), tmp_path / "runs.db", "kill", "live"]
    starts = [subprocess.run(command, capture_output=True, text=True) for _ in range(3)]
    assert [start.returncode for start in starts] == [9, 9, 0]
    assert starts[-1].stdout == "2 processes have died while they ran the run 'kill'\ndone\n"


@pytest.mark.live
@pytest.mark.long
async def test_a_run_that_kills_its_worker_ends_and_the_run_beside_it_does_not(temporal, postgres):
    url = postgres.new_database()
    remote = RemoteAgent(deadly, temporal=temporal, memory=url, heartbeat_timeout=2, max_attempts=2)
    killer, other = [await remote.start(task) for task in ("kill", "live")]
    with Workers(f"{PROGRAMS}/deadly_agent.py:deadly", temporal, url, PATIENCE="3") as workers:
        for _ in range(2):
            assert await asyncio.to_thread(workers.start().wait) == 9
        workers.start()
        with pytest.raises(AgentError, match="2 processes have died"):
            await collect(remote.attach(killer))
        assert (await collect(remote.attach(other))).text == "done"


async def test_runs_on_their_last_chance_that_wait_for_each_other_still_end(tmp_path):
    path, started, both = tmp_path / "runs.db", [], asyncio.Barrier(2)

    @tool(idempotent=True)
    async def meet():
        started.append(1)
        await (both.wait() if len(started) > 2 else asyncio.Future())

    agent = make_agent(by_round(Call("meet"), "met"), meet)
    runs = BackgroundAgent(agent, SelfReference(path, lease_seconds=600), max_attempts=2, drain_seconds=0)
    async with runs:
        run_ids = [await runs.start("go") for _ in range(2)]
        await eventually(lambda: len(started) == 2)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE agentfn_runs SET open_attempts = 1")  # as after one death
    async with runs:
        await eventually(lambda: len(started) == 3)
        await skip_ahead(31)
        assert [(await collect(runs.attach(each))).text for each in run_ids] == ["met", "met"]


@pytest.mark.parametrize(
    ("company", "deaths"),
    [
        (["", ""], 2),
        (["later", "later", ""], 3),
        (["", "earlier", ""], 3),
        (["later", "earlier"] * 2 + ["later"], 5),
    ],
)
async def test_a_death_is_final_for_a_run_that_was_alone_or_after_three_more(tmp_path, company, deaths):
    started = []

    @tool(idempotent=True)
    async def hang():
        started.append(1)
        await asyncio.Future()

    async def under_way(starting):
        started.clear()
        await starting
        await eventually(lambda: started)

    agent = make_agent(by_round(Call("hang")), hang)
    others = BackgroundAgent(agent, tmp_path / "others.db", drain_seconds=0)
    for life, other in enumerate(company):
        runs = BackgroundAgent(agent, tmp_path / f"{life}.db", max_attempts=2, drain_seconds=0)
        if other == "earlier":
            await under_way(others.start("go", _run_id=str(life)))
        await under_way(runs.__aenter__() if life else runs.start("go", _run_id="old"))
        if other == "later":
            await under_way(others.start("go", _run_id=str(life)))
        with closing(sqlite3.connect(tmp_path / f"{life + 1}.db")) as left:  # what a death would leave
            with closing(sqlite3.connect(tmp_path / f"{life}.db")) as store:
                store.backup(left)
            left.executescript("UPDATE agentfn_runs SET expires = 1")
        for client, run_id in [(runs, "old"), *[(others, str(life))] * bool(other)]:
            await client.abort(run_id)
            await collect(client.attach(run_id))
        if life:
            await runs.__aexit__(None, None, None)
    with pytest.raises(AgentError, match=f"^{deaths} processes have died"):
        await collect(BackgroundAgent(agent, tmp_path / f"{deaths}.db", max_attempts=2).attach("old"))


async def test_a_hand_over_is_no_death(tmp_path):
    model = ScriptedModel(*[Reply(delay=600)] * 3, "ok")
    runs = BackgroundAgent(make_agent(model), tmp_path / "runs.db", max_attempts=1, drain_seconds=0)
    for count in (1, 2, 3):
        async with runs:
            await runs.start("go", _run_id="mine")
            await eventually(lambda count=count: len(model.requests) == count)
    assert (await runs.run("go", _run_id="mine")).response == "ok"


async def test_a_call_that_waits_through_a_failover_runs_with_what_was_shown(site):
    @tool(requires_approval=True)
    def pay(slip: str = Field(default_factory=lambda: os.urandom(4).hex())):
        """Pay."""
        return slip

    remote = await site.serve(by_round(Call("pay"), "ok"), pay)
    shown = (
        await until("tool_approval_request", remote.attach(await remote.start("go", _run_id=site.id)))
    ).end
    await site.stop_workers()
    outputs = await collect((await site.serve()).attach(site.id, _approve=lambda call: True))
    assert outputs.results == [shown.arguments["slip"]]


async def test_the_seconds_of_earlier_attempts_count_and_the_time_between_them_does_not(site):
    model = ScriptedModel(Reply(error=ServerError("down"), delay=0.4), Reply(delay=600))
    remote = await site.serve(model, limits=Limits(seconds=600))
    await until("llm_call_error", remote("go", _run_id=site.id))
    await site.stop_workers()
    await asyncio.sleep(2)
    site.agent = site.agent.using(limits=Limits(seconds=0.39), model=ScriptedModel(Reply("late", delay=0.2)))
    outputs = await collect((await site.serve()).attach(site.id))
    assert (outputs.end.extra.get("limit"), 0.4 < outputs.end.total_execution_time < 2.4) == ("seconds", True)


@pytest.mark.contract
async def test_an_approval_outlasts_a_setup_that_fails_on_the_worker(site, erase):
    failing = []

    def setup(run_data):
        if failing and failing.pop():
            raise PermissionError("pay first")

    options = {"approve": LATER, "worker": {"setup": setup}, "remote": {"max_attempts": 1}}
    remote = await site.serve(by_round(ERASE, "ok"), erase, **options)
    (call,) = (await remote.run("go", _run_id=site.id)).pending
    failing += [True] + [False] * (not site.address)  # `answer` calls a setup that it has
    assert await remote.answer(site.id, {call.id: True}) == [call.id]
    with pytest.raises(AgentError, match="pay first"):
        await collect(remote.attach(site.id))
    assert (await remote.status(site.id), await remote.answer(site.id, {call.id: False})) == ("paused", [])
    assert await remote.answer(site.id, {call.id: True}) == [call.id]
    assert ((await collect(remote.attach(site.id))).text, erase.done) == ("ok", ["home"])
