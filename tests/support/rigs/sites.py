"""Where a test's runs happen: in this process on either database, or on Temporal's workers."""

import asyncio
import os
import sqlite3
from contextlib import AsyncExitStack, aclosing, closing, suppress

import pytest
from temporalio.client import Client

from agentfn import BackgroundAgent, llm_chat
from agentfn.integrations.temporal import RemoteAgent, serve
from agentfn.testing import ScriptedModel
from support.helpers import Outputs
from support.rigs.cluster import sql
from support.sizes import repeated_on


class Site:
    """One test's database, agent and workers. Without Temporal's `address`, it runs in the background."""

    def __init__(self, address, url):
        self.address, self.url, self._workers = address, url, AsyncExitStack()
        self.id = os.urandom(6).hex()  # for a run: Temporal is shared between tests
        self._client_options = {}

    def client(self, agent, **worker):
        if self.address:
            return RemoteAgent(agent, temporal=self.address, memory=self.url, **self._client_options)
        return BackgroundAgent(agent, self.url, **self._client_options, **worker)

    def define(self, model, *tools, remote=None, stream=True, **options):
        async def assistant(message, history=None):
            """Be brief, {who}."""

        assistant.__name__ = f"agent_{self.id}"
        self.agent = llm_chat(model, toolkit=tools, stream=stream, **options)(assistant)
        self._client_options = remote or {}
        self.remote = self.client(self.agent)
        return self.remote

    async def serve(self, model=None, *tools, worker=None, **options):
        """A client whose runs a new worker takes. In the background, it is that worker."""
        if model is not None:
            self.define(model, *tools, **options)
        settings = {"drain_seconds": 0, **(worker or {})}
        if not self.address:
            return await self._workers.enter_async_context(self.client(self.agent, **settings))
        settings = {"temporal": self.address, "memory": self.url, **settings}
        self._workers.push_async_callback(_stop, asyncio.create_task(serve(self.agent, **settings)))
        return self.remote

    async def stop_workers(self):
        await self._workers.aclose()

    async def workflow(self):
        return (await Client.connect(self.address)).get_workflow_handle(f"agentfn.{self.id}")

    def sql(self, statement):
        if "://" in self.url:
            return sql(self.url, statement)
        with closing(sqlite3.connect(self.url)) as connection, connection:
            return connection.execute(statement).fetchall()

    def count(self, table):
        return self.sql(f"SELECT count(*) FROM agentfn_{table}")[0][0]

    def dump(self):
        tables = ("runs", "run_events", "run_messages", "steps", "keys", "texts")
        return str([self.sql(f"SELECT * FROM agentfn_{table}") for table in tables])


async def _stop(worker):
    worker.cancel()
    with suppress(asyncio.CancelledError):
        await worker


def on(*kinds):
    """Each kind is a driver and a database. A test that cannot run on SQLite always runs on its kinds."""
    if any("sqlite" in kind for kind in kinds):
        return [kind if "sqlite" in kind else repeated_on(kind) for kind in kinds]
    return [pytest.param(kind, marks=pytest.mark.live) for kind in kinds]


EVERYWHERE = ("background sqlite", "background postgres", "temporal postgres")
also_pooled = pytest.mark.parametrize(
    "site_kind", on(*EVERYWHERE, "background pgbouncer", "temporal pgbouncer")
)
on_postgres = pytest.mark.parametrize("site_kind", on(*EVERYWHERE[1:]))


async def until(event_type, turn, count=1):
    """The outputs up to an event, at which the reader leaves."""
    outputs = Outputs()
    async with aclosing(turn):
        async for output in turn:
            outputs.append(output)
            if outputs.types.count(event_type) == count:
                return outputs
    raise AssertionError(f"no {event_type} in {outputs.types}")


def by_round(*replies, **options):
    """A model that gives the same reply to the same point in a turn, however often it is asked."""

    def reply(request):
        return replies[sum(message["role"] == "assistant" for message in request.messages)]

    return ScriptedModel(reply, **options)
