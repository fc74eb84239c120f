"""A workflow for each stretch of a run: from its start or an answer, to its end or its next pause."""

from dataclasses import dataclass

from agentfn.errors import ConfigError
from agentfn.integrations.temporal.workflow import JOB_VERSION, Job, NoWorkflow, Temporal
from agentfn.memory.reference import SelfReference
from agentfn.runs.attempts.unattended import end_unattended
from agentfn.runs.stored.log import Runs
from agentfn.storage.runs.state import State

LEASE_SECONDS = 60
"""A long lease keeps other turns off the key during a failover. The run's own next attempt does not wait."""


def shared_runs(url: str) -> Runs:
    if not (isinstance(url, str) and url.startswith(("postgresql://", "postgres://"))):
        raise ConfigError("memory must be a postgresql:// URL that all workers and clients can reach")
    return Runs(SelfReference(url, lease_seconds=LEASE_SECONDS))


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

    async def launch(self, run_id: str, state: State, is_new: bool) -> None:
        """Start the workflow, even for an existing run: whoever stored or woke it may have died first."""
        job = Job(JOB_VERSION, run_id, self.heartbeat_timeout, self.max_attempts, state.wakes)
        await self.temporal.start(self.agent, job)

    async def look_after(self, run_id: str, state: State) -> None:
        error = await self.temporal.why_ended(run_id, state.wakes)
        if not isinstance(error, NoWorkflow):
            if error is not None:
                await end_unattended(self.runs, run_id, state, error)
        elif state.wakes and not state.holder:
            await self.launch(run_id, state, is_new=False)
        else:  # this process may be misconfigured, so report the error without ending the run
            raise error
