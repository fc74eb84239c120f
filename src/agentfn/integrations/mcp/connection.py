"""The connection to one server, which outlives its sessions and its processes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

import httpx2
from mcp import Client
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from agentfn.errors import ConfigError, ToolError
from agentfn.integrations.mcp.session import Listing, NotStarted, Session, call_tool, read_listing
from agentfn.integrations.mcp.transports import (
    HTTPFailure,
    NotStreamable,
    Transport,
    describe,
    naming_http_errors,
)

MAX_TURN_DELAY = 5.0
"""Seconds that a turn waits for a tool list before it starts with the last one."""

T = TypeVar("T")

log = logging.getLogger("agentfn")


@dataclass(eq=False, repr=False)
class Connection:
    """Use it in `async with`. It tries `fallback` if the server turns out not to speak Streamable HTTP."""

    name: str
    transport: Transport
    fallback: Transport | None = None
    connect_timeout: float | None = 60.0

    def __post_init__(self) -> None:
        self.listing = Listing([], "")
        """The server's most recent tool list and instructions."""
        self._loop: asyncio.AbstractEventLoop | None = None
        self._sessions: list[Session] = []
        """The current session, and retired sessions that have not ended yet."""
        self._refresh: asyncio.Task[None] | None = None
        self._refresh_deadline = 0.0

    @property
    def is_open(self) -> bool:
        return self._loop is not None

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        try:
            await self._open()
        except BaseException as error:
            await self.__aexit__()
            if isinstance(error, NotStarted):
                raise ConfigError(f"the MCP server {self.name} did not start: {error}") from None
            raise
        return self

    async def _open(self) -> None:
        try:
            async with self._start_session().client():
                self.listing = self._session.first_listing
        except NotStarted as error:
            if not (self.fallback and isinstance(error.cause, NotStreamable)):
                raise
            self.transport, self.fallback = self.fallback, None
            try:
                await self._open()
            except NotStarted as second:
                raise NotStarted(ConfigError(f"{error}, and over SSE: {second}")) from None

    async def __aexit__(self, *_: object) -> None:
        self._loop = None
        tasks = [session.task for session in self._sessions]
        if self._refresh is not None and self._refresh.cancel():
            tasks.append(self._refresh)
        for session in self._sessions:
            session.close()
        await asyncio.wait(tasks)

    def _start_session(self) -> Session:
        self._session: Session = Session(self.name, self.transport, self.connect_timeout)
        self._sessions = [self._session, *(old for old in self._sessions if not old.task.done())]
        return self._session

    async def _send(self, request: Callable[[Client], Awaitable[T]]) -> T:
        """Send a request. If the session is lost, start a new one, which concurrent requests share."""
        if not self.is_open:
            raise ToolError(f"the connection to the MCP server {self.name} is closed.")
        if self._session.retired:
            log.warning("The session with the MCP server %s has ended, so a new one is started.", self.name)
            self._start_session()
        session = self._session
        async with session.client() as client:
            try:
                with naming_http_errors():
                    return await request(client)
            except SessionNotFoundError:
                session.retire()
                raise

    async def call(self, name: str, arguments: dict[str, Any], progress: ProgressFnT | None) -> Any:
        """A tool's result as the server wrote it."""
        self._check_loop()
        request = partial(call_tool, name=name, arguments=arguments, progress=progress)
        lost = f"the connection to the MCP server {self.name} is lost"
        try:
            try:
                return await self._send(request)
            except SessionNotFoundError:  # the server refused the call without running it
                return await self._send(request)
        except NotStarted as error:
            raise ToolError(f"{lost}, so the call was not run. It did not start again: {error}") from None
        except ConnectionClosedError as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise ToolError(f"{lost}, so the call was not run.") from None
            raise ToolError(f"{lost}, and the call's outcome is unknown.") from None
        except MCPError as error:
            raise ToolError(str(error)) from None
        except HTTPFailure as error:
            raise ToolError(f"the MCP server {self.name} answered {error}") from None

    def _check_loop(self) -> None:
        if self._loop not in (None, asyncio.get_running_loop()):
            raise ConfigError(
                f"the MCP server {self.name} was opened on another event loop. "
                "Inside `async with`, await the agent's run() in place of run_sync()."
            )

    async def refresh(self) -> None:
        """Bring `listing` up to date, if the server answers in time. Concurrent turns share one request."""
        self._check_loop()
        if (loop := self._loop) is None:  # each tool call will report that it is closed
            return
        if self._refresh is None or self._refresh.done():
            self._refresh = asyncio.create_task(self._list_again(), name=f"agentfn MCP {self.name} tools")
            self._refresh_deadline = loop.time() + MAX_TURN_DELAY
        _, pending = await asyncio.wait([self._refresh], timeout=max(self._refresh_deadline - loop.time(), 0))
        if pending:
            self._keep_listing("it is slow to answer")

    async def _list_again(self) -> None:
        try:
            async with asyncio.timeout(self.connect_timeout):
                try:
                    self.listing = await self._send(read_listing)
                except (SessionNotFoundError, ConnectionClosedError):  # it is harmless to ask twice
                    self.listing = await self._send(read_listing)
        except Exception as error:
            if isinstance(error, TimeoutError) and self._session.is_idle:  # no call explains its silence
                self._session.retire()
            self._keep_listing(describe(error))

    def _keep_listing(self, reason: str) -> None:
        log.warning("The MCP server %s did not list its tools, so the last list stays: %s", self.name, reason)
