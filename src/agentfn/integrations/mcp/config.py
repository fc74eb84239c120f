"""The `mcpServers` JSON file."""

import asyncio
import os
import re
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import msgspec
from mcp.client.sse import sse_client

from agentfn.errors import ConfigError
from agentfn.integrations.mcp.toolset import MCPToolset
from agentfn.integrations.mcp.transports import MAX_EVENT_BYTES, checked_host
from agentfn.models.config import read_json_file
from agentfn.tools.tool import Tool


class _Entry(msgspec.Struct):
    """One server of an `mcpServers` file. Other programs keep fields of their own there."""

    type: str | None = None
    command: str | None = None
    args: list[str | int] = []
    env: dict[str, str | int] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    disabled: bool = False


def _expand(value: str | int) -> str:
    def look_up(match: re.Match[str]) -> str:
        if (found := os.environ.get(match[1]) or match[2]) is None:
            raise ConfigError(f"the environment variable {match[1]} is not set")
        return found

    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", look_up, str(value))


def _from_entry(entry: _Entry) -> MCPToolset:
    if entry.command:
        env = {name: _expand(value) for name, value in entry.env.items()}
        command = map(_expand, [entry.command, *entry.args])
        return MCPToolset.stdio(*command, env=env, cwd=entry.cwd and _expand(entry.cwd))
    if not entry.url:
        raise ConfigError("a server needs a command or a url")
    url, headers = _expand(entry.url), {name: _expand(value) for name, value in entry.headers.items()}
    if entry.type == "sse":
        transport = partial(sse_client, url, headers, max_sse_event_size=MAX_EVENT_BYTES)
        return MCPToolset(checked_host(url, headers), transport)
    return MCPToolset.http(url, headers)


def _read_config(path: str | os.PathLike[str]) -> list[MCPToolset]:
    data = read_json_file(path)
    if not (isinstance(data, dict) and isinstance(data.get("mcpServers"), dict)):
        raise ConfigError(f'{path} must hold an object: {{"mcpServers": {{name: server, ...}}}}')
    servers = []
    for name, fields in data["mcpServers"].items():
        try:
            if not (entry := msgspec.convert(fields, _Entry)).disabled:
                servers.append(_from_entry(entry))
                servers[-1]._name = name
        except ValueError as error:
            raise ConfigError(f"{path}: {name}: {error}") from None
    return servers


@asynccontextmanager
async def toolsets_from_config(
    path: str | os.PathLike[str], taken: Iterable[str] = ()
) -> AsyncIterator[list[Tool]]:
    """Start every server of an `mcpServers` JSON file, and give all their tools.

    A name that two servers share, or that is among `taken`, gets its server's name in front.
    """
    servers = _read_config(path)
    async with AsyncExitStack() as stack:
        for outcome in await asyncio.gather(*map(stack.enter_async_context, servers), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
        listings = [(server, listed) for server in servers for listed in server._listed.values()]
        uses = Counter([*taken, *(listed.name for _, listed in listings)])
        tools = []
        for server, listed in listings:
            prefix = ""
            while uses[prefix + listed.name] > (0 if prefix else 1):
                prefix += f"{server._name}_"
            uses[prefix + listed.name] += bool(prefix)
            tools.append(server._tool(listed, prefix))
        yield tools
