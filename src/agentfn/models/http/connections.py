"""One HTTP session for each event loop, closed with it; proxies and certificates from the environment."""

import asyncio
import atexit
import ipaddress
import os
import socket
import ssl
import urllib.request
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import cache
from typing import Any

import aiohttp
from yarl import URL

from agentfn.errors import ConfigError

MAX_CONNECTIONS = 0  # no limit
READ_BYTES = 2**16
KEEP_ALIVE_SECONDS = 60

_sessions: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, AsyncGenerator[None, None]]] = {}


class _Connector(aiohttp.TCPConnector):
    def __del__(self, _warnings: Any = None) -> None:
        """Skip aiohttp's "unclosed" warning: the user cannot act on it once the event loop is gone."""


def _kept_alive(address: aiohttp.AddrInfoType) -> socket.socket:
    """A socket that probes its peer, since routers drop a connection that is silent while a model thinks."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):  # macOS has the second for the first
        if hasattr(socket, name):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), KEEP_ALIVE_SECONDS)
    return made


async def session() -> aiohttp.ClientSession:
    loop = asyncio.get_running_loop()
    if loop not in _sessions:
        _abandon(only_closed=True)
        opened = aiohttp.ClientSession(
            connector=_Connector(limit=MAX_CONNECTIONS, socket_factory=_kept_alive),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=READ_BYTES,
        )
        keeper = _close_with_loop(loop, opened)
        _sessions[loop] = opened, keeper
        await anext(keeper)
    return _sessions[loop][0]


async def _close_with_loop(
    loop: asyncio.AbstractEventLoop, opened: aiohttp.ClientSession
) -> AsyncGenerator[None, None]:
    """Close the session when its loop shuts down. A loop's only signal is to close its async generators."""
    try:
        yield
    finally:
        if _sessions.pop(loop, None):
            await opened.close()


@atexit.register
def _abandon(only_closed: bool = False) -> None:
    """Drop the sessions of loops that were never shut down."""
    for loop in list(_sessions):
        if (loop.is_closed() or not only_closed) and (entry := _sessions.pop(loop, None)):
            opened, keeper = entry
            opened.detach()
            # Left open, the generator's finalizer would schedule `aclose()` on a loop that never runs again.
            with suppress(StopIteration):
                keeper.aclose().send(None)


def route_to(url: URL) -> dict[str, Any]:
    """The `proxy` and `ssl` options of a request to this address."""
    route: dict[str, Any] = {}
    if not _is_loopback(url.host or "") and not urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        proxies = urllib.request.getproxies()
        if proxy := proxies.get(url.scheme) or proxies.get("all"):
            route["proxy"] = URL(proxy if "://" in proxy else f"http://{proxy}")
            if route["proxy"].scheme not in ("http", "https"):
                raise ConfigError(
                    f"only HTTP proxies work, and the environment names a {route['proxy'].scheme} one"
                )
    if url.scheme == "https":
        variables = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
        bundles = tuple(dict.fromkeys(filter(None, map(os.environ.get, variables))))
        route["ssl"] = _tls_context(bundles) if bundles else True
    return route


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


@cache
def _tls_context(bundles: tuple[str, ...]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    for bundle in bundles:
        try:
            context.load_verify_locations(bundle)
        except OSError as error:
            raise ConfigError(
                f"the CA file {bundle}, named in the environment, cannot be used: {error}"
            ) from None
    return context
