"""Stops other sites' pages, which run in the same browser, from using the application."""

import ipaddress
import re
from collections.abc import Iterable

from starlette.requests import Request

from agentfn.errors import ConfigError
from agentfn.web.errors import Refused

_ORIGIN = re.compile(r"https?://([^/\s]+)")
_PORT = re.compile(r":\d*$")


class Origins:
    """Checks the Origin header and, with `checks_host`, the Host header against DNS rebinding."""

    def __init__(self, allowed: Iterable[str], checks_host: bool) -> None:
        if isinstance(allowed, str):
            raise TypeError("origins must be a list of origins, not one string")
        self._allowed, self._checks_host = {origin.lower() for origin in allowed}, checks_host
        if odd := [origin for origin in self._allowed if not _ORIGIN.fullmatch(origin)]:
            raise ConfigError(f"an origin is written like https://example.com:8443, not {odd[0]!r}")
        self._names = {"localhost", *(_PORT.sub("", origin.partition("//")[2]) for origin in self._allowed)}

    def check(self, request: Request) -> None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        name = _PORT.sub("", host)
        if self._checks_host and not (name in self._names or _is_address(name)):
            raise Refused(403, "the Host header is neither localhost, an address nor in `origins`", "Host")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}", *self._allowed):
            raise Refused(403, "the Origin header is neither this host nor in `origins`", "Origin")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name.strip("[]"))
    except ValueError:
        return False
    return True
