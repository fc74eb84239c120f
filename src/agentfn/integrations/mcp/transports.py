"""The SDK's transports, with errors that name the cause and hold no key."""

import os
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from agentfn.errors import ConfigError

MAX_EVENT_BYTES = 64 * 2**20
"""For one message over HTTP. The SDK's own limit, 1 MiB, is less than a screenshot."""


@asynccontextmanager
async def open_stdio(parameters: StdioServerParameters) -> AsyncIterator[Any]:
    """A server's log would scribble over a terminal UI, so it is shown only if the server fails to start."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            async with stdio_client(parameters, log) as streams:
                yield streams
        except Exception as error:
            log.seek(max(log.seek(0, os.SEEK_END) - 2000, 0))
            written = log.read().strip()
            for value in (parameters.env or {}).values():
                written = written.replace(value, "***") if len(value) >= 8 else written  # it may be a key
            raise ConfigError(describe(error) + (written and f". It wrote:\n{written}")) from None


@asynccontextmanager
async def open_http(url: str, headers: Mapping[str, str] | None) -> AsyncIterator[Any]:
    status = 0

    async def note_status(response: httpx2.Response) -> None:  # the SDK's errors leave it out
        nonlocal status
        status = response.status_code

    timeout = httpx2.Timeout(30, read=None)  # a call may be silent for as long as its own time-out allows
    try:
        async with (
            httpx2.AsyncClient(
                headers=headers, timeout=timeout, event_hooks={"response": [note_status]}
            ) as http,
            streamable_http_client(
                url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams
    except Exception as error:
        raise ConfigError(describe(error) + (f" (HTTP {status})" if status >= 400 else "")) from None


def checked_host(url: str, headers: Mapping[str, str] | None) -> str:
    """What errors call the server: the rest of a URL may hold a key."""
    address = urlsplit(url)
    if address.scheme not in ("http", "https") or not address.hostname:
        raise ConfigError("the url of an MCP server must be an http:// or https:// address")
    for name, value in (headers or {}).items():
        if not (value.isascii() and value.isprintable() and value == value.strip()):
            raise ConfigError(f"the header {name} must be ASCII on one line, with no space at either end")
    return address.netloc.rpartition("@")[2]


def describe(error: BaseException | None) -> str:
    if isinstance(error, BaseExceptionGroup):
        return describe(error.exceptions[0])
    if isinstance(error, TimeoutError):
        return "it gave no answer within connect_timeout"
    if isinstance(error, httpx2.HTTPStatusError):  # its message holds the URL
        return f"HTTP {error.response.status_code}"
    return str(error) or type(error).__name__
