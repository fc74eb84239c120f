"""A workflow for each stretch of a run: from its start or an answer, to its end or its next pause."""

from dataclasses import dataclass
from datetime import timedelta

from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from agentfn.errors import AgentError, ConfigError
from agentfn.integrations.temporal.workflow import JOB_VERSION, Job, TurnWorkflow, task_queue
from agentfn.memory.reference import SelfReference
from agentfn.runs.attempts.unattended import end_unattended
from agentfn.runs.stored.log import Runs
from agentfn.storage.runs.state import State

LEASE_SECONDS = 60
"""A long lease keeps other turns off the key during a failover. The run's own next attempt does not wait."""
_RPC_TIMEOUT = timedelta(seconds=10)


class NoWorkflow(AgentError):
    pass


def shared_runs(url: str) -> Runs:
    if not (isinstance(url, str) and url.startswith(("postgresql://", "postgres://"))):
        raise ConfigError("memory must be a postgresql:// URL that all workers and clients can reach")
    return Runs(SelfReference(url, lease_seconds=LEASE_SECONDS))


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


@dataclass
class TemporalDriver:
    runs: Runs
    temporal: Temporal
    agent: str
    heartbeat_timeout: float = 10
    max_attempts: int = 10
    quiet_seconds: float = 5

    async def connect(self) -> None:
        await self.temporal.client()

    def note_decision(self) -> None:
        """Workers find it in the store."""

    async def launch(self, state: State, is_new: bool) -> None:
        """Start the workflow, even for an existing run: whoever stored or woke it may have died first."""
        try:
            await (await self.temporal.client()).start_workflow(
                TurnWorkflow.run,
                Job(JOB_VERSION, state.id, self.heartbeat_timeout, self.max_attempts, state.wakes),
                id=_workflow_id(state),
                task_queue=task_queue(self.agent),
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                task_timeout=timedelta(seconds=self.heartbeat_timeout),
                rpc_timeout=_RPC_TIMEOUT,
            )
        except RPCError as error:
            raise AgentError(f"Temporal did not confirm the start of the run {state.id!r}: {error}") from None

    async def look_after(self, state: State) -> None:
        """End the run if its workflow has ended, and start one that was lost after a pause."""
        handle = (await self.temporal.client()).get_workflow_handle(_workflow_id(state))
        try:
            if (await handle.describe(rpc_timeout=_RPC_TIMEOUT)).status == WorkflowExecutionStatus.RUNNING:
                return
            await handle.result(rpc_timeout=_RPC_TIMEOUT)
            why = f"the workflow of the run {state.id!r} has ended without it"
        except WorkflowFailureError as error:
            why = f"Temporal has given up on the run {state.id!r}: {error.cause.__cause__ or error.cause}"
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                return  # Temporal cannot say
            if not state.wakes or state.holder:  # this process may be misconfigured, so the run is not ended
                raise NoWorkflow(
                    f"this Temporal namespace has no workflow for the run {state.id!r}"
                ) from None
            await self.launch(state, is_new=False)
            return
        await end_unattended(self.runs, state, AgentError(why))


def _workflow_id(state: State) -> str:
    """The id changes after each pause, since the last workflow may still be running when the answer comes."""
    return f"agentfn-{state.wakes}.{state.id}" if state.wakes else f"agentfn.{state.id}"
