"""The HTTP status behind a failed request, which the SDK's errors omit."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import httpx2
from mcp.shared.exceptions import ConnectionClosedError, MCPError

_SAYS_NOTHING = "Server returned an error response"
"""The SDK's message for a response whose body is no JSON-RPC error."""

_REFUSALS = {
    401: "The server does not accept the credentials.",
    403: "The credentials do not allow it.",
    413: "Its arguments are too large.",
    429: "The server has had too many requests.",
}

_responses: ContextVar[list[httpx2.Response]] = ContextVar("mcp_responses")


class HTTPFailure(Exception):
    """Its message is for the model."""

    def __init__(self, response: httpx2.Response, error: MCPError) -> None:
        self.status = status = response.status_code
        outcome = f", so the call was not run. {_REFUSALS[status]}" if status in _REFUSALS else "."
        sentences = [f"HTTP {status}{', and the outcome is unknown.' if status >= 500 else outcome}"]
        if scope := re.search(r'\bscope="([^"]{1,200})"', response.headers.get("www-authenticate", "")):
            sentences.append(f"It needs the scope {scope[1]}.")
        if wait := response.headers.get("retry-after", "")[:40]:
            sentences.append(f"Try again after {wait}{' s' * wait.isdigit()}.")
        if not isinstance(error, ConnectionClosedError) and str(error) != _SAYS_NOTHING:
            sentences.append(str(error))
        super().__init__(" ".join(sentences))


async def note_response(response: httpx2.Response) -> None:
    """A hook for the HTTP client. The SDK posts each message in its sender's context."""
    if response.request.method == "POST":
        _responses.get([]).append(response)


@contextmanager
def naming_http_errors() -> Iterator[None]:
    """Raise `HTTPFailure` for a request that is answered with an error status. A 404 means a lost session."""
    responses: list[httpx2.Response] = []
    token = _responses.set(responses)
    try:
        yield
    except MCPError as error:
        if responses and responses[-1].is_error and responses[-1].status_code != 404:
            raise HTTPFailure(responses[-1], error) from None
        raise
    finally:
        _responses.reset(token)
