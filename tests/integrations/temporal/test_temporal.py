"""What only runs on Temporal have. The workers run in this process."""

import pytest
from temporalio.client import Client, WorkflowFailureError, WorkflowHistory
from temporalio.worker import Replayer

from agentfn import (
    LATER,
    AbortSignal,
    AgentError,
    AuthenticationError,
    ConfigError,
    LLMCallErrorEvent,
    StoreError,
    tool,
)
from agentfn.integrations.temporal import RemoteAgent
from agentfn.integrations.temporal.workflow import TurnWorkflow
from agentfn.testing import Call, Reply, ScriptedModel
from support.helpers import Outputs, add, collect, eventually
from support.paths import FORMATS
from support.providers.server import KEY, error
from support.rigs.cluster import assert_whole
from support.rigs.postgres import PASSWORD
from support.rigs.sites import by_round, on, until

# Most of these tests leave the agent's template unfilled.
pytestmark = [
    pytest.mark.parametrize("site_kind", on("temporal postgres")),
    pytest.mark.filterwarnings("ignore:the docstring of .* has {who}"),
]


async def test_a_long_history_stays_out_of_temporal_and_is_not_stored_for_each_step(site):
    history = [{"role": "user", "content": "x" * 3_000_000}, {"role": "assistant", "content": "noted"}]
    remote = await site.serve(ScriptedModel(*[Call("add", a=1, b=2)] * 10, "done"), add)
    assert (await remote.run("go", history, _run_id=site.id)).messages[:2] == history
    assert site.sql("SELECT sum(length(json)) FROM agentfn_run_events")[0][0] < 3_500_000
    assert len((await (await site.workflow()).fetch_history()).to_json()) < 20_000


async def test_an_error_that_cannot_heal_is_not_retried_and_keeps_its_type(site, server):
    remote = await site.serve(server.script(error(401, f"Incorrect API key provided: {KEY}")).model())
    outputs = Outputs()
    with pytest.raises(AuthenticationError, match="Incorrect API key") as raised:
        await collect(remote("go", _run_id=site.id), outputs)
    assert (raised.value.status, raised.value.messages) == (401, [{"role": "user", "content": "go"}])
    assert outputs.end.extra["error_type"] == "AuthenticationError"
    with pytest.raises(WorkflowFailureError):
        await (workflow := await site.workflow()).result()
    events = (await workflow.fetch_history()).events
    kept = site.dump().encode() + b"".join(event.SerializeToString() for event in events)
    assert [request.key for request in server.requests] == [KEY]
    assert [word.encode() in kept for word in ("AuthenticationError", KEY, PASSWORD)] == [True, False, False]


async def test_a_run_that_no_worker_has_taken_is_aborted_at_once(site):
    remote = site.define(model := ScriptedModel())
    await remote.abort(await remote.start("go", _run_id=site.id), "never mind")
    outputs = await collect(remote.attach(site.id))
    assert (outputs.types, outputs.end.extra["abort_reason"]) == (["react_start", "react_end"], "never mind")
    assert outputs.history == [{"role": "user", "content": "go"}]
    await site.serve()
    await (await site.workflow()).result()
    (signal := AbortSignal()).abort()
    assert ((await remote.run("go", _abort_signal=signal)).response, model.requests) == ("", [])


async def test_a_terminated_workflow_ends_its_stream(site):
    remote = await site.serve(ScriptedModel(Reply("late", delay=600)))
    await until("llm_call_start", remote("go", _run_id=site.id))
    await (await site.workflow()).terminate(reason="by an operator")
    with pytest.raises(AgentError, match=r"given up.*by an operator"):
        await collect(remote.attach(site.id), outputs := Outputs())
    assert outputs.types[-2:] == ["llm_call_error", "react_end"]


async def test_a_worker_on_another_store_says_so(site, postgres):
    remote = await site.serve(ScriptedModel(), worker={"memory": postgres.new_database()})
    with pytest.raises(AgentError, match="store does not hold the run"):
        await remote.run("go")


async def test_a_run_that_temporal_has_dropped_is_pruned_with_no_client(site):
    await site.define(ScriptedModel()).start("go", _run_id=site.id)
    await (await site.workflow()).terminate()
    site.sql("UPDATE agentfn_runs SET touched = touched - 100")
    await site.serve(worker={"keep_seconds": 1})
    await eventually(lambda: site.count("runs") == 0)


async def test_version_1_runs_and_workflows_open(site):
    """The fixtures were written by the first release, and must never be regenerated."""
    site.sql((FORMATS / "runs-1.sql").read_text())
    site.sql("UPDATE agentfn_runs SET touched = extract(epoch FROM now()), held_since = 0")
    site.id = "fixture"
    remote = await site.serve(by_round(Call("add", a=1, b=2), "It is 3."), add)
    finished = await collect(remote.attach("finished"))
    assert_whole(finished)
    assert finished.text == "It is 3."
    resumed = await collect(remote("go", _run_id="unfinished"))
    assert_whole(resumed)
    assert (resumed.results, resumed.text, len(resumed.of(LLMCallErrorEvent))) == (["3"], "It is 3.", 1)
    history = WorkflowHistory.from_json("fixture", (FORMATS / "workflow-1.json").read_text())
    await Replayer(workflows=[TurnWorkflow]).replay_workflow(history)

    site.sql("UPDATE agentfn_schema SET version = 99")
    with pytest.raises(StoreError, match=r"version 99.*upgrade"):
        await site.define(ScriptedModel()).run("go")


def test_a_client_needs_postgresql_and_a_usable_heartbeat(site):
    with pytest.raises(ConfigError, match="1 to 30"):
        site.define(ScriptedModel(), remote={"heartbeat_timeout": 0})
    with pytest.raises(ConfigError, match="postgresql://"):
        RemoteAgent(site.agent, temporal=site.address, memory="a.db")


async def test_an_answer_whose_client_died_before_telling_temporal_is_taken_up(site, erase):
    remote = await site.serve(by_round(Call("erase", path="home"), "ok"), erase, approve=LATER)
    (call,) = (await remote.run("go", _run_id=site.id)).pending
    await site.stop_workers()
    site.sql(
        f"""UPDATE agentfn_runs SET verdicts = '{{"{call.id}": true}}', pending = '[]', wakes = 1,
        holder = '', touched = touched - 100"""
    )
    await site.serve()
    await eventually(lambda: erase.done == ["home"])
    assert (await collect(remote.attach(site.id))).text == "ok"


async def test_a_version_1_run_that_waits_for_approval_goes_on_under_its_version_1_workflow(site):
    done = []

    @tool(requires_approval=True)
    def erase(path: str):  # the fixture's tool, since a further parameter would need a new approval
        done.append(path)
        return "erased"

    site.sql((FORMATS / "runs-1-approval.sql").read_text())
    site.sql("UPDATE agentfn_runs SET touched = extract(epoch FROM now()), held_since = 0")
    site.id, job = "fixture", {"version": 1, "run_id": "approve", "heartbeat_timeout": 10, "max_attempts": 10}
    remote = await site.serve(by_round(None, "ok"), erase)
    client = await Client.connect(site.address)
    await client.start_workflow("agentfn.turn", job, id="agentfn.approve", task_queue="agentfn.agent_fixture")
    outputs = await until("tool_approval_request", remote.attach("approve"))
    await remote.answer("approve", {outputs.end.id: True})
    assert_whole(await collect(remote.attach("approve", after=len(outputs)), outputs))
    assert done == ["home"]
