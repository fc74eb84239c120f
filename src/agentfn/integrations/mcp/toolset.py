"""`MCPToolset`: one server's tools, for as long as its `async with` lasts."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Self, TypedDict, Unpack

from mcp.client.stdio import StdioServerParameters

from agentfn.errors import ConfigError
from agentfn.integrations.mcp.catalog import CALL_SECONDS, Catalog, Server
from agentfn.integrations.mcp.connection import Connection
from agentfn.integrations.mcp.transports import Transport, checked_host, open_http, open_stdio
from agentfn.tools.tool import ApprovalRule, Tool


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
        transport: Transport,
        *,
        prefix: str = "",
        requires_approval: ApprovalRule = False,
        timeout: float | None = CALL_SECONDS,
        connect_timeout: float | None = 60.0,
    ) -> None:
        self._connection = Connection(name, transport, connect_timeout=connect_timeout)
        self._catalog = Catalog([Server(self._connection, prefix, lambda *_: requires_approval, timeout)])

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
        """The server's tools. An agent that gets this list, or a sum with it, also gets those added later."""
        if not self._connection.is_open:
            raise ConfigError(f"{self!r} is not open: read its toolset inside `async with`")
        return self._catalog.offer()

    async def __aenter__(self) -> Self:
        if self._connection.is_open:
            raise ConfigError(f"{self!r} is already open")
        await self._connection.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.__aexit__()

    def __repr__(self) -> str:
        return f"MCPToolset({self._connection.name!r})"
