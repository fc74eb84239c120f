"""Serving agents: Temporal's worker, with one activity that makes an attempt at a run."""

import asyncio
import math
import time
import warnings
from collections.abc import Callable
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from agentfn.agents.chat import ChatAgent
from agentfn.agents.function import FunctionAgent
from agentfn.errors import ConfigError, check_count
from agentfn.integrations.temporal import workflow
from agentfn.integrations.temporal.driver import NoWorkflow, Temporal, TemporalDriver, shared_runs
from agentfn.runs.attempts.attempt import HandOver, attempt, check_times, log_failure
from agentfn.runs.attempts.deaths import minding_deaths
from agentfn.runs.attempts.setup import AgentWithSetup
from agentfn.runs.attempts.unattended import end_unattended, keep_runs, log
from agentfn.runs.clients.couriers import Courier, start_news_run
from agentfn.runs.stored.log import Runs
from agentfn.runs.stored.stored_call import Setup
from agentfn.storage.runs.state import UnknownRun

_POLLERS = PollerBehaviorSimpleMaximum(1)
"""Only one poller, because each open poll of a frozen worker holds up a task until it times out."""


async def serve(
    *agents: ChatAgent[..., Any] | FunctionAgent[..., Any, Any],
    temporal: str | Client,
    memory: str,
    concurrency: int = 50,
    drain_seconds: float = 25,
    keep_seconds: float = 86_400,
    setup: Setup | None = None,
) -> None:
    """Be a worker that runs the turns which `RemoteAgent`s start for these agents, until it is cancelled.

    Args:
        temporal: Temporal's address, or a connected client.
        memory: The `postgresql://` URL of the store, in place of the agents' own.
        concurrency: How many turns of each agent run at once.
        drain_seconds: The longest that running turns hold up the end. Those left go to other workers.
        keep_seconds: How long an ended run and its events are kept.
        setup: A sync or async function from a run's `_run_data` to options for its agent's `using`.
    """
    served = [AgentWithSetup(agent, setup) for agent in agents]
    names = [each.name for each in served]
    if not names or len(set(names)) < len(names):
        raise ConfigError(f"a worker needs agents with different names, not {names}")
    check_count("concurrency", concurrency)
    check_times(drain_seconds, keep_seconds)
    # The SDK warns of an activity that ends just as it is cancelled. As an error, that hangs the shutdown.
    warnings.filterwarnings("ignore", "Cannot find activity to cancel", module="temporalio")
    service = _Service(runs := shared_runs(memory), Temporal(temporal))
    await runs.check()
    client = await service.temporal.client()
    workers = [
        Worker(
            client,
            task_queue=workflow.task_queue(each.name),
            workflows=[workflow.TurnWorkflow],
            activities=[service.activity_for(each)],
            max_concurrent_activities=concurrency,
            max_cached_workflows=0,  # so that no workflow task waits for the worker that had the last one
            workflow_task_poller_behavior=_POLLERS,
            activity_task_poller_behavior=_POLLERS,
            max_heartbeat_throttle_interval=timedelta(milliseconds=200),
            graceful_shutdown_timeout=timedelta(seconds=drain_seconds),
        )
        for each in served
    ]
    couriers = [
        Courier(
            each, runs, partial(start_news_run, each, runs, TemporalDriver(runs, service.temporal, each.name))
        )
        for each in served
    ]
    async with AsyncExitStack() as stack:
        stack.callback(runs.store.database.disconnect)
        for worker in workers:
            await stack.enter_async_context(worker)
        for courier in couriers:
            courier.open()
        log.info("serving %s", ", ".join(names))
        try:
            await keep_runs(runs, names, keep_seconds, partial(service.sweep, names, keep_seconds), math.inf)
        finally:
            log.info("draining")
            service.leave_from = time.monotonic() + drain_seconds / 2
            closing = (courier.close(drain_seconds) for courier in couriers)
            await asyncio.gather(*(worker.shutdown() for worker in workers), *closing)


class _Service:
    def __init__(self, runs: Runs, temporal: Temporal) -> None:
        self.runs, self.temporal = runs, temporal
        self.leave_from = math.inf
        """After this time, turns move to another worker before their next model call, when no tool runs."""

    def activity_for(self, served: AgentWithSetup) -> Callable[..., Any]:
        @activity.defn(name=workflow.NAME)
        async def turn(job: workflow.Job) -> None:
            beating = asyncio.create_task(_heartbeat(job.heartbeat_timeout / 4))
            try:
                if failure := await self._attempt(served, job):
                    raise failure
            finally:
                beating.cancel()

        return turn

    async def _attempt(self, served: AgentWithSetup, job: workflow.Job) -> ApplicationError | None:
        """Make an attempt, and return any failure. An error's text is omitted: it may quote the request."""
        if job.version > workflow.JOB_VERSION:  # another worker may have been upgraded
            return _failure(f"this worker is too old for a job of version {job.version}")
        info = activity.info()
        is_last, started = info.attempt >= job.max_attempts, info.started_time.timestamp()

        def must_leave() -> bool:
            return not is_last and time.monotonic() > self.leave_from

        try:
            # Retries come as a second activity, whose `max_attempts` leaves out the first attempt.
            async with minding_deaths(self.runs, job.run_id, job.wakes, job.max_attempts, must_leave):
                ending = await attempt(served, self.runs, job.run_id, job.wakes, started, is_last, must_leave)
        except UnknownRun:
            reason = "the worker's store does not hold the run; is it the client's?"
            return _failure(reason, non_retryable=True)
        except HandOver:
            return _failure("the worker is draining", next_retry_delay=timedelta(milliseconds=1))
        except Exception as error:
            log_failure(job.run_id, error)
            return _failure(type(error).__name__, non_retryable=is_last)
        return None if ending is None else _failure(ending, non_retryable=True)

    async def sweep(self, agents: list[str], keep_seconds: float) -> None:
        for agent in agents:
            # A minute at least, so that a run whose workflow is just being started is left alone.
            for run_id in await self.runs.idle(agent, max(keep_seconds, 60), once_woken=60):
                if (state := await self.runs.state(run_id)).is_running:
                    try:
                        await TemporalDriver(self.runs, self.temporal, agent).look_after(state)
                    except NoWorkflow as error:
                        await end_unattended(self.runs, state, error)


def _failure(message: str, **options: Any) -> ApplicationError:
    # Benign only means that the SDK does not log it again, with a traceback.
    return ApplicationError(message, category=ApplicationErrorCategory.BENIGN, **options)


async def _heartbeat(every: float) -> None:
    while True:
        await asyncio.sleep(every)
        activity.heartbeat()
