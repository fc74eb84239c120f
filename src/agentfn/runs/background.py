"""`BackgroundAgent`: runs in this process, apart from their readers."""

import asyncio
import contextvars
import itertools
import os
from contextlib import suppress
from functools import partial
from typing import Any, Self

from typing_extensions import TypeVar

from agentfn.agents.chat import ChatAgent
from agentfn.agents.function import FunctionAgent
from agentfn.agents.memory import store_or_default
from agentfn.errors import AgentError, StoreError, check_count
from agentfn.memory.conversations import store_of
from agentfn.memory.reference import SelfReference
from agentfn.runs.attempts.attempt import HandOver, attempt, check_times, log_failure
from agentfn.runs.attempts.deaths import minding_deaths
from agentfn.runs.attempts.setup import AgentWithSetup
from agentfn.runs.attempts.unattended import end_unattended, keep_runs
from agentfn.runs.clients.client import RunClient
from agentfn.runs.clients.couriers import Courier, start_news_run
from agentfn.runs.stored.log import Runs
from agentfn.runs.stored.stored_call import Setup
from agentfn.storage.renewer import Held
from agentfn.storage.runs.state import RunLost, State, UnknownRun

LONGEST_BACKOFF = 20

Y = TypeVar("Y", default=Any)


class BackgroundAgent(RunClient[Y]):
    """Runs an agent's turns in the background, so that they outlast their reader and survive a restart.

    ```python
    async with BackgroundAgent(agent, "runs.db") as runs:
        run_id = await runs.start("Write the report.")
        async for output in runs.attach(run_id):
            print(output)
    ```

    Such a turn is a run, and its events are stored under its id. Call this object as you would `agent`, with
    `_run_id` to choose the id and `_run_data` for `setup`. Inside `async with`, it also takes up the runs
    that a dead process has left, runs approved calls, and prunes ended runs.

    Args:
        store: Keeps the runs and the agent's memory: a SQLite path, a `postgresql://` URL or a
            `SelfReference`. The default is the agent's own store, or else the default one.
        setup: A sync or async function from a run's `_run_data` to options for `agent.using`, such as `deps`.
        max_attempts: How often in a row a run is tried, after dead processes and errors that can heal.
        drain_seconds: The longest that a model call or a tool holds up the end of `async with`.
        keep_seconds: How long an ended run and its events are kept.
    """

    def __init__(
        self,
        agent: ChatAgent[..., Y] | FunctionAgent[..., Any, Any],
        store: str | os.PathLike[str] | SelfReference | None = None,
        setup: Setup | None = None,
        *,
        max_attempts: int = 10,
        drain_seconds: float = 5,
        keep_seconds: float = 86_400,
    ) -> None:
        check_count("max_attempts", max_attempts, most=1000)
        check_times(drain_seconds, keep_seconds)
        served = AgentWithSetup(agent, setup)
        if store is None:
            store = store_or_default(served.spec.store)
        reference = store if isinstance(store, SelfReference) else SelfReference(store)
        runs = Runs(reference, store_of(reference).renewer.run_seconds)
        self._runner = _Runner(served, runs, max_attempts)
        self._drain_seconds, self._keep_seconds = drain_seconds, keep_seconds
        super().__init__(served, runs, self._runner, kind="background")

    async def __aenter__(self) -> Self:
        await self._runner.open(self._keep_seconds)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.close(self._drain_seconds)


class _Runner:
    """The driver: a task for each run that is neither paused nor ended."""

    def __init__(self, served: AgentWithSetup, runs: Runs, max_attempts: int) -> None:
        self._served, self._runs, self._max_attempts = served, runs, max_attempts
        self._name, self.quiet_seconds = served.name, (runs.lease_seconds or 0) / 4
        self._tasks: dict[asyncio.Task[None], tuple[str, int]] = {}
        """For each task, its run's id and `wakes`."""
        self._keeper: asyncio.Task[None] | None = None
        self._leaving = False
        self._courier = Courier(served, runs, partial(start_news_run, served, runs, self))

    def note_decision(self) -> None:
        self._courier.wake()

    async def connect(self) -> None:
        pass

    async def launch(self, state: State, is_new: bool) -> None:
        if is_new:
            self._spawn(state.id, state.wakes)
        else:
            await self.look_after(state)

    async def look_after(self, state: State) -> None:
        if not (self._leaving or self._runs.watch.is_here(state.id)):
            await self._adopt(state.id)

    async def open(self, keep_seconds: float) -> None:
        if self._keeper is not None:
            raise RuntimeError(f"the BackgroundAgent of {self._name} is open already")
        await self._adopt()
        keeping = keep_runs(self._runs, [self._name], keep_seconds, self._adopt, self.quiet_seconds)
        self._keeper = asyncio.create_task(keeping)
        self._courier.open()

    async def close(self, drain_seconds: float) -> None:
        """Leave each run before its next model call, for the next process to take up."""
        assert self._keeper is not None
        keeper, loop, self._leaving = self._keeper, asyncio.get_running_loop(), True

        def own_tasks() -> list[asyncio.Task[None]]:
            return [task for task in [*self._tasks] if task.get_loop() is loop and not task.done()]

        keeper.cancel()
        try:
            draining = asyncio.wait([keeper, *own_tasks()], timeout=drain_seconds)
            await asyncio.gather(draining, self._courier.close(drain_seconds))
        finally:
            try:
                while tasks := own_tasks():
                    for task in tasks:
                        task.cancel()
                    await asyncio.wait(tasks)
            finally:
                self._keeper, self._leaving = None, False
                self._runs.store.disconnect()

    async def _adopt(self, run_id: str | None = None) -> None:
        adopted = await self._runs.adopt(self._name, self._served.spec.user_id or "", run_id)
        # A busy store may have delayed the renewal of our own runs. A closed loop's tasks will never end.
        own = {run for task, run in self._tasks.copy().items() if not task.get_loop().is_closed()}
        for orphan, wakes in adopted:
            if (orphan, wakes) not in own:
                self._spawn(orphan, wakes)

    def _spawn(self, run_id: str, wakes: int) -> None:
        loop = asyncio.get_running_loop()
        if self._keeper is not None and (home := self._keeper.get_loop()) is not loop:
            home.call_soon_threadsafe(self._spawn, run_id, wakes)  # the caller's loop may be about to end
            return
        # An empty context, so that the run is no part of a turn or a trace that its caller is in.
        empty = contextvars.Context()
        task = loop.create_task(self._run(run_id, wakes), name=f"agentfn run {run_id}", context=empty)
        task.add_done_callback(self._tasks.pop)
        task.add_done_callback(self._runs.store.renewer.remove)
        self._tasks[task] = run_id, wakes
        self._runs.store.renewer.add(task, Held(loop.is_closed, run_id=run_id))

    async def _run(self, run_id: str, wakes: int) -> None:
        try:
            await self._make_attempts(run_id, wakes)
        except (HandOver, asyncio.CancelledError):
            with suppress(StoreError):
                await self._runs.let_go(run_id)
        except (RunLost, UnknownRun):
            pass
        except AgentError as error:  # the run's lease will expire, and it will be adopted later
            log_failure(run_id, error)

    async def _make_attempts(self, run_id: str, wakes: int) -> None:
        allowed, must_leave = self._max_attempts - 1, lambda: self._leaving
        for number in itertools.count(1):
            is_last = number >= self._max_attempts
            try:
                async with minding_deaths(self._runs, run_id, wakes, allowed, must_leave) as deaths:
                    is_last = number + deaths >= self._max_attempts
                    await attempt(self._served, self._runs, run_id, wakes, 0, is_last, must_leave)
                return
            except (HandOver, RunLost, UnknownRun):
                raise
            except Exception as error:
                log_failure(run_id, error)
                if is_last:
                    if (state := await self._runs.state(run_id)).is_running:
                        await end_unattended(self._runs, state, error)
                    return
            await self._back_off(run_id, min(2 ** (number - 1), LONGEST_BACKOFF))

    async def _back_off(self, run_id: str, seconds: float) -> None:
        """Wait before the next attempt, or until the run is aborted."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                with suppress(StoreError):
                    await self._runs.until(run_id, lambda state: state.abort_reason is not None)
                    return
                await asyncio.Future()
