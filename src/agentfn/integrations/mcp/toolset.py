"""One server's connection, its tools and their results."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from typing import Any, Self, TypedDict, Unpack

import mcp_types as types
from mcp import Client
from mcp.client.stdio import StdioServerParameters
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from agentfn.errors import ConfigError, ToolError
from agentfn.integrations.mcp.transports import checked_host, describe, open_http, open_stdio
from agentfn.messages.content import ImgUrl
from agentfn.messages.history import legal_tool_name
from agentfn.messages.jsontext import to_text
from agentfn.tools.emitter import ToolEventEmitter
from agentfn.tools.tool import ApprovalRule, Tool

MAX_TOOL_PAGES = 1000

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")

_Transport = Callable[[], AbstractAsyncContextManager[Any]]


class _Options(TypedDict, total=False):
    prefix: str
    requires_approval: ApprovalRule
    timeout: float | None
    connect_timeout: float | None


class MCPToolset:
    """A connection to one MCP server. Make it with `stdio` or `http`, and use it in `async with`.

    Args:
        prefix: Put before the name of each tool.
        requires_approval: As for `Tool`; it holds for each of the server's tools.
        timeout: Seconds for one call.
        connect_timeout: Seconds for the server to start and list its tools.
    """

    def __init__(
        self,
        name: str,
        transport: _Transport,
        *,
        prefix: str = "",
        requires_approval: ApprovalRule = False,
        timeout: float | None = None,
        connect_timeout: float | None = 60.0,
    ) -> None:
        self._name = name
        self._transport = transport
        self._prefix = prefix
        self._make_tool = partial(Tool, requires_approval=requires_approval, timeout=timeout)
        self._connect_timeout = connect_timeout
        self._holder: asyncio.Task[None] | None = None
        self._client: Client | None = None
        self._listed: dict[str, types.Tool] = {}

    @classmethod
    def stdio(
        cls,
        command: str | os.PathLike[str],
        *args: str | os.PathLike[str],
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        **options: Unpack[_Options],
    ) -> Self:
        """A server that runs as a child process. It gets `env` and a few basic variables such as PATH."""
        parameters = StdioServerParameters(
            command=os.fspath(command),
            args=[os.fspath(arg) for arg in args],
            env={name: str(value) for name, value in (env or {}).items()},
            cwd=None if cwd is None else os.fspath(cwd),
        )
        return cls(os.path.basename(command), partial(open_stdio, parameters), **options)

    @classmethod
    def http(cls, url: str, headers: Mapping[str, str] | None = None, **options: Unpack[_Options]) -> Self:
        """A server that speaks Streamable HTTP."""
        return cls(checked_host(url, headers), partial(open_http, url, headers), **options)

    @property
    def toolset(self) -> list[Tool]:
        """The tools that the server listed when the connection was opened."""
        if self._holder is None:
            raise ConfigError(f"{self!r} is not open: read its toolset inside `async with`")
        return [self._tool(listed, self._prefix) for listed in self._listed.values()]

    async def __aenter__(self) -> Self:
        if self._holder is not None:
            raise ConfigError(f"{self!r} is already open")
        ready = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        holder = self._holder = asyncio.create_task(self._hold(ready), name=f"agentfn MCP {self._name}")
        try:
            await asyncio.wait([ready, holder], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            await self.__aexit__()
            raise
        if not ready.done():
            await self.__aexit__()
            raise ConfigError(f"the MCP server {self._name} did not start: {describe(holder.exception())}")
        return self

    async def __aexit__(self, *_: object) -> None:
        holder, self._holder = self._holder, None
        assert holder is not None
        holder.add_done_callback(lambda done: done.cancelled() or done.exception())
        self._closing.set()
        if self._client is None:  # still starting
            holder.cancel()
        await asyncio.wait([holder])

    async def _hold(self, ready: asyncio.Future[None]) -> None:
        """Own the connection. In the caller's task, the SDK's task groups would cancel the caller when
        the server fails, and wrap the caller's own exceptions in groups."""
        try:
            async with AsyncExitStack() as stack:
                streams = self._transport()
                async with asyncio.timeout(self._connect_timeout):
                    client = await stack.enter_async_context(Client(streams, cache=None))
                    self._listed = await _list_tools(client)
                self._client = client
                ready.set_result(None)
                await self._closing.wait()
        finally:
            self._client = None

    def _tool(self, listed: types.Tool, prefix: str) -> Tool:
        async def call(event_emitter: ToolEventEmitter | None = None, **arguments: Any) -> Any:
            return await self._call(listed.name, arguments, event_emitter or ToolEventEmitter())

        name = legal_tool_name(prefix + listed.name)
        return self._make_tool(
            name, listed.description or listed.title or "", call, parameters=listed.input_schema
        )

    async def _call(self, name: str, arguments: dict[str, Any], emitter: ToolEventEmitter) -> Any:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            await emitter.emit("mcp_progress", {"progress": progress, "total": total, "message": message})

        if self._client is None or self._holder is None:
            raise ToolError(f"the connection to the MCP server {self._name} is closed.")
        if self._holder.get_loop() is not asyncio.get_running_loop():
            raise ToolError(
                f"the MCP server {self._name} was opened on another event loop. "
                "Inside `async with`, await the agent's run() in place of run_sync()."
            )
        try:
            result = await self._client.call_tool(name, arguments, progress_callback=report)
        except ConnectionClosedError:
            raise ToolError(
                f"the connection to the MCP server {self._name} is lost, and the call's outcome is unknown."
            ) from None
        except MCPError as error:
            raise ToolError(str(error)) from None
        return _result(result)

    def __repr__(self) -> str:
        return f"MCPToolset({self._name!r})"


async def _list_tools(client: Client) -> dict[str, types.Tool]:
    tools: dict[str, types.Tool] = {}
    if client.server_capabilities.tools is None:
        return tools
    cursor = None
    for _ in range(MAX_TOOL_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools |= {listed.name: listed for listed in page.tools}
        if not (cursor := page.next_cursor):
            return tools
    raise ConfigError(f"its list of tools is longer than the limit of {MAX_TOOL_PAGES} pages")


def _result(result: types.CallToolResult) -> str | tuple[str, list[ImgUrl]]:
    parts = [_part(block) for block in result.content]
    images = [part for part in parts if isinstance(part, ImgUrl)]
    text = "\n".join(part for part in parts if isinstance(part, str))
    if not text and result.structured_content is not None:
        text = to_text(result.structured_content)
    if result.is_error:
        raise ToolError(text or "the tool failed, and gave no reason.")
    return (text, images) if images else text


def _part(block: Any) -> str | ImgUrl:
    match block:
        case types.TextContent(text=text) | types.TextResourceContents(text=text):
            return text
        case types.EmbeddedResource(resource=resource):
            return _part(resource)
        case types.ResourceLink():
            return f"[Resource {block.name}: {block.uri}] {block.description or ''}".strip()
        case types.ImageContent(data=data) | types.BlobResourceContents(blob=data) if (
            block.mime_type in _IMAGE_TYPES
        ):
            return ImgUrl(f"data:{block.mime_type};base64,{data}")
    return f"[Left out: {block.mime_type or 'binary'} content, which the model cannot read]"
