"""The workflow, which holds nothing but a run's id, and how to start and check on one."""

from dataclasses import dataclass, replace
from datetime import timedelta

from temporalio import workflow
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import Priority, RetryPolicy, WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ActivityError, RetryState
from temporalio.service import RPCError, RPCStatusCode

from agentfn.errors import AgentError, ConfigError

NAME = "agentfn.turn"
"""The name of both the workflow and its activity."""
JOB_VERSION = 2
"""A worker refuses a job of a later version than its own."""
LONGEST_ATTEMPT = timedelta(days=7)
SPARE_ATTEMPTS = 10
"""For a run whose workers die through no fault of its own. A worker ends a run that has no attempt left."""
_RPC_TIMEOUT = timedelta(seconds=10)


@dataclass
class Job:
    """The input of the workflow and its activity. Temporal keeps it, so it is a stored format."""

    version: int
    run_id: str
    heartbeat_timeout: float
    max_attempts: int
    wakes: int = 0
    """How often the run had been woken from a pause when this workflow was started."""


@workflow.defn(name=NAME, sandboxed=False)
class TurnWorkflow:
    @workflow.run
    async def run(self, job: Job) -> None:
        # Retries run as a second, higher-priority activity, so that they do not queue behind new turns.
        try:
            await _attempts(job, 1, Priority.default)
        except ActivityError as error:
            if error.retry_state != RetryState.MAXIMUM_ATTEMPTS_REACHED:
                raise
            left = job.max_attempts - 1
            await _attempts(replace(job, max_attempts=left), left + SPARE_ATTEMPTS, Priority(priority_key=1))


async def _attempts(job: Job, count: int, priority: Priority) -> None:
    await workflow.execute_activity(
        NAME,
        job,
        start_to_close_timeout=LONGEST_ATTEMPT,
        heartbeat_timeout=timedelta(seconds=job.heartbeat_timeout),
        retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=20), maximum_attempts=count),
        priority=priority,
    )


def task_queue(agent: str) -> str:
    return f"agentfn.{agent}"


class Temporal:
    """A connection that is made when it is first needed."""

    def __init__(self, target: str | Client) -> None:
        if not (target and isinstance(target, str | Client)):
            raise ConfigError(
                f"temporal must be an address such as 'localhost:7233' or a Client, not {target!r}"
            )
        self._target = target

    async def client(self) -> Client:
        if isinstance(target := self._target, str):
            config = ClientConfig.load_client_connect_config()  # the namespace, TLS and API key
            config["target_host"] = target
            try:
                self._target = target = await Client.connect(**config)
            except (RuntimeError, ValueError) as error:
                raise AgentError(f"Temporal cannot be reached at {target}: {error}") from None
        return target

    async def start(self, agent: str, job: Job) -> None:
        """Start the run's workflow, unless it is running."""
        try:
            await (await self.client()).start_workflow(
                TurnWorkflow.run,
                job,
                id=_workflow_id(job.run_id, job.wakes),
                task_queue=task_queue(agent),
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                task_timeout=timedelta(seconds=job.heartbeat_timeout),
                rpc_timeout=_RPC_TIMEOUT,
            )
        except RPCError as error:
            raise AgentError(
                f"Temporal did not confirm the start of the run {job.run_id!r}: {error}"
            ) from None

    async def why_ended(self, run_id: str, wakes: int) -> AgentError | None:
        """Why the run's workflow has ended. None if it is still running, or if Temporal cannot say."""
        handle = (await self.client()).get_workflow_handle(_workflow_id(run_id, wakes))
        try:
            if (await handle.describe(rpc_timeout=_RPC_TIMEOUT)).status == WorkflowExecutionStatus.RUNNING:
                return None
            await handle.result(rpc_timeout=_RPC_TIMEOUT)
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return NoWorkflow(f"this Temporal namespace has no workflow for the run {run_id!r}")
            return None
        except WorkflowFailureError as error:
            cause = error.cause.__cause__ or error.cause
            return AgentError(f"Temporal has given up on the run {run_id!r}: {cause}")
        return AgentError(f"the workflow of the run {run_id!r} has ended without it")


class NoWorkflow(AgentError):
    pass


def _workflow_id(run_id: str, wakes: int) -> str:
    """The id changes after each pause, since the last workflow may still be running when the answer comes."""
    return f"agentfn-{wakes}.{run_id}" if wakes else f"agentfn.{run_id}"
