"""What the three protocols share: settings, keys, rate limit and headers."""

import logging
import os
import re
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import aclosing
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self
from urllib.parse import urlsplit

from agentfn.errors import BadRequestError, ConfigError, ModelError, RateLimitError
from agentfn.messages.jsontext import encode
from agentfn.models.base import MAX_RETRY_AFTER, Batches, Model, ModelCall, Switches
from agentfn.models.chunks import Reader
from agentfn.models.keys import APIKeyPool, TokenBucket
from agentfn.models.providers import provider_at

if TYPE_CHECKING:
    from yarl import URL

log = logging.getLogger("agentfn")


def _check_number(name: str, value: Any, least: float, *, whole: bool = False, optional: bool = True) -> None:
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, int if whole else int | float) or not value >= least:
        raise ConfigError(f"{name} must be a {'whole ' * whole}number of at least {least:g}, not {value!r}")


class HTTPModel(Model):
    """A model behind an HTTP API.

    Args:
        max_retries: Attempts at one model call, the first included.
        retry_delay: Seconds before the second attempt; the wait doubles from there.
        rate_limit_capacity: The burst of a token bucket of requests.
        rate_limit_refill_rate: Its requests per second.
        context_window: Tokens that the model can take; compaction goes by it.
        api_params: Request fields that a call may override.
        first_token_timeout: Seconds until the first token, or the whole reply if it is not streamed.
        idle_timeout: Seconds between tokens.
    """

    _api: ClassVar[str]
    _path: ClassVar[str]
    _reader: ClassVar[type[Reader]]
    _optional_fields: ClassVar[dict[str, str]] = {}
    """Fields that we add unasked, each with the words of a rejection that makes us drop it for good."""

    def __init__(
        self,
        api_key_pool: APIKeyPool | Iterable[str] | str,
        model_name: str,
        base_url: str,
        max_retries: int = 5,
        retry_delay: float = 1.0,
        rate_limit_capacity: float | None = None,
        rate_limit_refill_rate: float | None = None,
        context_window: int | None = None,
        api_params: dict[str, Any] | None = None,
        *,
        connect_timeout: float | None = 10.0,
        first_token_timeout: float | None = 600.0,
        idle_timeout: float | None = 300.0,
    ) -> None:
        if not (isinstance(model_name, str) and model_name):
            raise ConfigError("model_name must be a string that is not empty")
        try:
            address = urlsplit(base_url)
            usable = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except (ValueError, AttributeError, TypeError):
            usable = False
        if not usable or address.username:
            raise ConfigError(
                "base_url must be an http:// or https:// address, with no user name or password"
            )
        if not isinstance(api_params, dict | None):
            raise ConfigError("api_params must be an object of request fields")
        _check_number("max_retries", max_retries, 0, whole=True, optional=False)
        _check_number("retry_delay", retry_delay, 0, optional=False)
        _check_number("rate_limit_capacity", rate_limit_capacity, 1)
        _check_number("rate_limit_refill_rate", rate_limit_refill_rate, 1e-6)
        _check_number("context_window", context_window, 1, whole=True)
        _check_number("connect_timeout", connect_timeout, 0.001)
        _check_number("first_token_timeout", first_token_timeout, 0.001)
        _check_number("idle_timeout", idle_timeout, 0.001)

        self.api_key_pool = api_key_pool if isinstance(api_key_pool, APIKeyPool) else APIKeyPool(api_key_pool)
        self.model_name = model_name
        self.base_url = base_url
        self.max_retries = max_retries
        self.retry_delay = retry_delay
        self.context_window = context_window
        self.api_params = dict(api_params or {})
        self._timeouts = (connect_timeout, first_token_timeout, idle_timeout)
        limited = rate_limit_capacity or rate_limit_refill_rate
        self._bucket = TokenBucket(rate_limit_capacity or 1, rate_limit_refill_rate or 1) if limited else None
        self._provider = provider_at(base_url, self.api_key_pool.provider_id)
        self._schema_with_tools = self._provider.schema_with_tools
        self._schema_mode = self._provider.schema_mode
        self._rejected_fields: set[str] = set()

    @classmethod
    def load_from_json_file(cls, json_path: str | os.PathLike[str]) -> dict[str, dict[str, Self]]:
        """`{provider: {model_name: model}}` from a provider.json. An entry's `"api"` overrides this class."""
        from agentfn.models.config import read_provider_file

        return read_provider_file(json_path, cls)  # type: ignore[return-value]

    @abstractmethod
    def _body(self, call: ModelCall, fields: dict[str, Any]) -> dict[str, Any]:
        """The request in the protocol's own form. `fields` may be changed."""

    def _auth_headers(self, key: str) -> dict[str, str]:
        header = self._provider.key_header
        return {header: key} if header else {"authorization": f"Bearer {key}"} if key else {}

    @cached_property
    def _source(self) -> str:
        return f"{self._api}:{urlsplit(self.base_url).netloc}/{self.model_name}"

    @cached_property
    def _endpoint(self) -> tuple["URL", dict[str, Any]]:
        from yarl import URL

        from agentfn.models.connections import route_to

        base = URL(self.base_url)
        # A base_url may already end with the protocol's path, or with its /v1.
        path = base.path.rstrip("/").removesuffix(self._path)
        path = path.removesuffix("/v1") if self._path.startswith("/v1/") else path
        url = base.with_path(path + self._path).with_query(base.query)
        return url, route_to(url)

    async def _attempt(self, call: ModelCall) -> Batches:
        # Only now: aiohttp is slow to import, and tests may never need it.
        from agentfn.models.transport import Timeouts, post

        Switches.check_real_call(self)
        fields = self.api_params | call.fields
        extra_body, extra_headers = (
            fields.pop("extra_body", None) or {},
            fields.pop("extra_headers", None) or {},
        )
        url, route = self._endpoint
        if extra_query := fields.pop("extra_query", None):
            url = url.update_query(extra_query)
        timeouts = Timeouts(*self._timeouts_for(fields.pop("timeout", ...)))
        added = [name for name in self._optional_fields if name not in fields and name not in extra_body]
        body = (
            self._body(call, {name: value for name, value in fields.items() if value is not None})
            | extra_body
        )

        pool = self.api_key_pool
        failures: dict[str, ModelError] = {}
        while (key := pool._acquire(failures)) is not None:
            begun = False
            try:
                if self._bucket is not None:
                    await self._bucket.take()
                for name in self._rejected_fields.intersection(added):
                    body.pop(name, None)
                headers = self._auth_headers(key) | {
                    name.lower(): text for name, text in extra_headers.items()
                }
                reply = post(url, headers, encode(body), route, timeouts, self._reader())
                async with aclosing(reply):
                    async for batch in reply:
                        begun = True
                        yield batch
                return
            except ModelError as error:
                _redact(error, [*pool._busy, *extra_headers.values(), *url.query.values()])
                blamed = [
                    name
                    for name in added
                    if name in body and re.search(self._optional_fields[name], str(error))
                ]
                if blamed and isinstance(error, BadRequestError) and not begun:
                    self._rejected_fields.update(blamed)
                elif not pool._rest(key, error) or begun:
                    raise
                else:
                    log.info("%s: resting a key after %s", self.model_name, type(error).__name__)
                    failures[key] = error
            finally:
                pool._release(key)
        # Report the key that can be used again soonest.
        failure = min(failures.values(), key=lambda error: (not error.retryable, error.retry_after or 0))
        if not failure.retryable and (rest := pool._shortest_rest()) <= MAX_RETRY_AFTER:
            raise RateLimitError(
                f"the other keys are rate-limited, and one failed: {failure}", retry_after=rest
            )
        raise failure

    def _timeouts_for(self, timeout: Any) -> tuple[float | None, float | None, float | None]:
        """As in the OpenAI SDK: a number limits each wait, None lifts the limits, an httpx.Timeout works."""
        if timeout is ...:
            return self._timeouts
        read = getattr(timeout, "read", timeout)
        return getattr(timeout, "connect", timeout), read, read


def _redact(error: ModelError, secrets: list[str]) -> None:
    """Providers quote the key that they reject."""
    # A short word is a placeholder such as "none", and hiding it would garble the message.
    for word in (word for secret in secrets for word in secret.split() if len(word) >= 8):
        # A message that has been cut short may end with only the key's start.
        error.args = (re.sub(rf"{re.escape(word)}|{re.escape(word[:16])}[\w-]*", "***", str(error)),)
        error.code = error.code and error.code.replace(word, "***")
