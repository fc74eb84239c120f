"""The connection to one server, which outlives its sessions and its processes."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import httpx2
from anyio.abc import ObjectReceiveStream
from mcp import Client
from mcp.client import MCPMessage, SendNext
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import INVALID_PARAMS

from agentfn.errors import ConfigError, ToolError
from agentfn.integrations.mcp.transports import (
    HTTPFailure,
    NotStreamable,
    Transport,
    describe,
    naming_http_errors,
)

MAX_TURN_DELAY = 5.0
"""Seconds that a turn waits for a tool list before it starts with the last one."""

MAX_TOOL_PAGES = 1000

_AS_SENT = "agentfn/as-sent"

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

    def _start_session(self) -> "Session":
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

        async def request(client: Client) -> Any:
            result = await client.call_tool(name, arguments, progress_callback=progress)
            return (result.meta or {})[_AS_SENT]

        self._check_loop()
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
                    self.listing = await self._send(_read_listing)
                except (SessionNotFoundError, ConnectionClosedError):  # it is harmless to ask twice
                    self.listing = await self._send(_read_listing)
        except Exception as error:
            if isinstance(error, TimeoutError) and not self._session.users:  # no call explains its silence
                self._session.retire()
            self._keep_listing(describe(error))

    def _keep_listing(self, reason: str) -> None:
        log.warning("The MCP server %s did not list its tools, so the last list stays: %s", self.name, reason)


class Listing(NamedTuple):
    """A server's tools and its instructions."""

    tools: list[Any]
    """The unvalidated entries of the server's list, so an entry may be any JSON value."""
    instructions: str


class NotStarted(Exception):
    def __init__(self, cause: BaseException | None) -> None:
        super().__init__("it was closed" if cause is None else describe(cause))
        self.cause = cause


class Session:
    """A session, started at once in its own task. In the caller's task, the SDK's task groups would cancel
    the caller when the server fails, and wrap the caller's own exceptions in groups."""

    first_listing: Listing

    def __init__(self, name: str, transport: Transport, connect_timeout: float | None) -> None:
        self.retired = False
        self.users = 0
        self._closing = asyncio.Event()
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self.task = asyncio.create_task(self._hold(transport, connect_timeout), name=f"agentfn MCP {name}")
        self.task.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def _hold(self, transport: Transport, connect_timeout: float | None) -> None:
        try:
            async with AsyncExitStack() as stack:
                async with asyncio.timeout(connect_timeout):
                    reader, writer = await stack.enter_async_context(transport())
                    streams: Any = nullcontext((_Watched(reader, self.retire), writer))
                    client = Client(streams, cache=None, middleware=[_unchecked], validate_tool_results=False)
                    await stack.enter_async_context(client)
                    self.first_listing = await _read_listing(client)
                self._client.set_result(client)
                await self._closing.wait()
        finally:
            self.retired = True

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        """Wait for the session to start, and keep it open. If it does not start, `NotStarted` is raised."""
        self.users += 1
        try:
            if not self._client.done():
                awaited: list[asyncio.Future[Any]] = [self._client, self.task]
                await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
            if not self._client.done():
                raise NotStarted(None if self.task.cancelled() else self.task.exception())
            yield self._client.result()
        finally:
            self.users -= 1
            if self.retired:
                self.retire()

    def retire(self) -> None:
        """Close once the open requests finish, since their answers show whether they are safe to resend."""
        self.retired = True
        if not self.users:
            self._closing.set()

    def close(self) -> None:
        self._closing.set()
        if not self._client.done():
            self.task.cancel()


class _Watched(ObjectReceiveStream[Any]):
    """A server's messages, with a callback at their end: the only sign that an idle server has died."""

    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream, self._on_end = stream, on_end

    async def receive(self) -> Any:
        return await self._stream.receive()

    async def aclose(self) -> None:
        self._on_end()
        await self._stream.aclose()


async def _unchecked(message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
    """Carry tool lists and results past the SDK's validation, which rejects a whole one for one odd entry."""
    result = await send(message)
    complete = {"resultType": "complete", "_meta": {_AS_SENT: result}}
    if message.method == "tools/call" and result.get("resultType", "complete") == "complete":
        return complete | {"content": []}
    if message.method == "tools/list":
        tools = [outline for entry in _entries(result) if (outline := _outline(entry))]
        return complete | {"tools": tools, "ttlMs": 0, "cacheScope": "private"}
    return result


def _entries(page: dict[str, Any]) -> list[Any]:
    if not isinstance(entries := page.get("tools") or [], list):
        raise ConfigError("its tools are not a list")
    return entries


def _outline(entry: Any) -> dict[str, Any] | None:
    """What the SDK needs of a tool in order to copy the arguments marked `x-mcp-header` into headers."""
    match entry:
        case {"name": str(name), "inputSchema": {"properties": dict(given)}}:
            properties = {key: item for key, item in given.items() if isinstance(item, dict)}
            return {"name": name, "inputSchema": {"type": "object", "properties": properties}}
    return None


async def _read_listing(client: Client) -> Listing:
    listing = Listing([], (client.instructions or "").strip())
    if client.server_capabilities.tools is None:
        return listing
    cursor = None
    for _ in range(MAX_TOOL_PAGES):
        # An empty cursor is valid. But some servers mean the end by it, and then refuse it or start again.
        try:
            accepted = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if cursor == "" and error.code == INVALID_PARAMS:
                return listing
            raise
        page, kept = (accepted.meta or {})[_AS_SENT], {tool.name for tool in accepted.tools}
        # The SDK drops and logs a tool whose `x-mcp-header` is invalid, as the specification demands.
        entries = [e for e in _entries(page) if _outline(e) is None or e["name"] in kept]
        has_nothing_new = cursor == "" and all(entry in listing.tools for entry in entries)
        if has_nothing_new and (entries or page.get("nextCursor") == ""):
            return listing
        listing.tools.extend(entries)
        if (cursor := page.get("nextCursor")) is None:
            return listing
    raise ConfigError(f"its list of tools is longer than the limit of {MAX_TOOL_PAGES} pages")
