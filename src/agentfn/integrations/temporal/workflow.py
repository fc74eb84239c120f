"""The workflow, which holds nothing but a run's id."""

from dataclasses import dataclass, replace
from datetime import timedelta

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy
from temporalio.exceptions import ActivityError, RetryState

NAME = "agentfn.turn"
"""The name of both the workflow and its activity."""
JOB_VERSION = 2
"""A worker refuses a job of a later version than its own."""
LONGEST_ATTEMPT = timedelta(days=7)
SPARE_ATTEMPTS = 10
"""For a run whose workers die through no fault of its own. A worker ends a run that has no attempt left."""


@dataclass
class Job:
    """The input of the workflow and its activity. Temporal keeps it, so it is a stored format."""

    version: int
    run_id: str
    heartbeat_timeout: float
    max_attempts: int
    wakes: int = 0
    """How often the run had been woken from a pause when this workflow was started. Version 1 lacks it."""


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
