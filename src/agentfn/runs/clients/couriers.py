"""Finds the approved calls and the news that wait in a store, and has them run and delivered."""

import asyncio
import contextvars
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from weakref import WeakSet

from msgspec.structs import replace

from agentfn.agents.chat import spec_of
from agentfn.agents.chat_spec import ChatSpec
from agentfn.agents.deferred.approved import carry_out
from agentfn.agents.deferred.deciding import with_news
from agentfn.errors import AgentError, KeyBusyError, OverLimit, PausedError, StoreError
from agentfn.memory.conversations import unpaused
from agentfn.runs.attempts.setup import AgentWithSetup
from agentfn.runs.attempts.unattended import log
from agentfn.runs.clients.following import Driver
from agentfn.runs.stored.log import Runs
from agentfn.runs.stored.stored_call import StoredCall, request_for
from agentfn.storage.databases.database import completed
from agentfn.storage.keys import NewsGone
from agentfn.storage.owners import Ownership
from agentfn.storage.query import Query
from agentfn.storage.runs import client_writes
from agentfn.storage.threads import ThreadChanged
from agentfn.storage.users import approvals, news
from agentfn.storage.users.news import Waiting
from agentfn.user_code import process_lock

IDLE_SECONDS, BUSY_SECONDS = 1.0, 0.1
"""How often the store is asked: at most times, and while something is about to be due."""

Deliver = Callable[[Waiting], Awaitable[None]]

_couriers: "WeakSet[Courier]" = WeakSet()


class Courier:
    """For one agent. Inside `open` and `close` it keeps looking; otherwise it stops once nothing is left.

    Args:
        deliver: Starts a turn from news.
        in_threads: It takes only the news for web threads. Otherwise it takes all the rest, and runs calls.
    """

    def __init__(
        self, served: AgentWithSetup, runs: Runs, deliver: Deliver, in_threads: bool = False
    ) -> None:
        self._served, self._runs, self._deliver, self._in_threads = served, runs, deliver, in_threads
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._looking: asyncio.Task[None] | None = None
        self._has_work, self._is_open = asyncio.Event(), False
        with process_lock("couriers"):
            _couriers.add(self)

    def open(self) -> None:
        self._is_open = True
        self.wake()

    def wake(self) -> None:
        """Look now. Any event loop may call this."""
        if not self._nudge():
            self._has_work, self._tasks = asyncio.Event(), {}
            self._looking = asyncio.create_task(self._keep_looking(), context=contextvars.Context())

    def _nudge(self) -> bool:
        if (looking := self._looking) is None or looking.done() or looking.get_loop().is_closed():
            return False
        looking.get_loop().call_soon_threadsafe(self._has_work.set)
        return True

    async def close(self, drain_seconds: float) -> None:
        """A tool that is cut off may have had its effect, so those under way get time to end."""
        looking, self._is_open = self._looking, False
        if looking is None or looking.get_loop() is not asyncio.get_running_loop():
            return
        looking.cancel()
        try:
            await asyncio.wait([looking, *self._tasks.values()], timeout=drain_seconds)
        finally:
            if tasks := [task for task in (looking, *self._tasks.values()) if task.cancel()]:
                await asyncio.wait(tasks)

    async def deliver_now(self, key: str) -> None:
        for news_id in await self._runs.read(
            key, lambda q: news.due(q, self._served.name, self._in_threads, key=key)
        ):
            await self._do("news", news_id)
        self._nudge()  # what has to wait for a turn is then looked for more often

    def _due(self, query: Query) -> tuple[list[tuple[str, str]], bool]:
        """The table and id of each job, and whether any is due now or soon."""
        name, user = self._served.name, self._served.spec.user_id or ""
        jobs, any_to_come = [], False
        if not self._in_threads and (any_to_come := approvals.any_to_come(query, name, user)):
            jobs += [("approvals", each) for each in approvals.due(query, name, user)]
        if any_news := news.any_to_come(query, name, self._in_threads, user):
            jobs += [("news", each) for each in news.due(query, name, self._in_threads, user)]
        return jobs, any_to_come or any_news

    async def _keep_looking(self) -> None:
        while True:
            self._has_work.clear()
            jobs, is_busy = list[tuple[str, str]](), False
            try:
                jobs, is_busy = await self._runs.read("", self._due)
            except StoreError as error:
                log.warning("decisions and news cannot be looked after: %s", error)
            for table, job_id in jobs:
                if job_id not in self._tasks and len(self._tasks) < news.AT_ONCE:
                    task = self._tasks[job_id] = asyncio.create_task(self._do(table, job_id))
                    task.add_done_callback(partial(self._done, job_id))
            if not (self._is_open or is_busy or self._tasks or self._has_work.is_set()):
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(BUSY_SECONDS if is_busy else IDLE_SECONDS):
                    await self._has_work.wait()

    def _done(self, job_id: str, task: "asyncio.Task[None]") -> None:
        self._tasks.pop(job_id, None)
        if not (
            task.cancelled() or task.exception()
        ):  # a call that has run has left news, perhaps a thread's
            nudge_couriers(self._served.name)

    async def _do(self, table: str, job_id: str) -> None:
        store = self._runs.store
        try:
            if table == "news":
                if waiting := await completed(news.read(store, job_id)):
                    await self._deliver(waiting)
            elif approval := await completed(approvals.read(store, job_id)):
                agent, _ = await self._served.for_run(
                    approval.request.setting.run_data, approval.shown.user_id
                )
                await carry_out(spec_of(agent).for_call({}), self._runs.reference, approval)
        except (NewsGone, KeyBusyError):  # another process has it
            pass
        except Exception as error:
            if not isinstance(error, PausedError | OverLimit | ThreadChanged):
                redactor = self._served.spec.redactor
                shown, is_ours = redactor.error(error) if redactor else error, isinstance(error, AgentError)
                log.warning("%s will be tried again: %r", job_id, shown, exc_info=not is_ours and shown)
            await completed(self._runs.submit(job_id, lambda query: news.put_off(query, table, job_id)))


def nudge_couriers(agent: str) -> None:
    """Spare those of this process the wait for their next look."""
    with process_lock("couriers"):
        own = [each for each in _couriers if each._served.name == agent]
    for each in own:
        each._nudge()


async def news_call(served: AgentWithSetup, runs: Runs, waiting: Waiting) -> tuple[StoredCall, ChatSpec]:
    run_data = waiting.news.setting.run_data
    agent, _ = await served.for_run(run_data, waiting.user or None)
    spec = with_news(spec_of(agent), runs.reference, waiting)
    request = request_for(spec, run_data, has_approver=False, has_reader=True)
    return replace(request, note=waiting.news.note), spec


async def start_news_run(served: AgentWithSetup, runs: Runs, driver: Driver, waiting: Waiting) -> None:
    """Its id is that of the call, unless an earlier run for this news has ended before it began."""
    unpaused(waiting.key, await completed(runs.store.steps(waiting.key)))
    request, _ = await news_call(served, runs, waiting)
    owner = Ownership(waiting.user, "", served.name) if waiting.user else None
    await driver.connect()
    for run_id in (waiting.id, os.urandom(16).hex()):
        admit = partial(news.claim, waiting)
        if state := await client_writes.create(runs, run_id, request.row, request, owner, admit):
            await driver.launch(state, True)
            return
