"""What the three protocols share: settings, keys, rate limit and headers."""

import hashlib
import logging
import warnings
from contextlib import aclosing
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar
from urllib.parse import quote, urlsplit

from msgspec import Meta
from msgspec.structs import replace

from agentfn.errors import ConfigError, ContextOverflowError, ModelError, ModelTimeoutError, RateLimitError
from agentfn.messages.content import estimate_tokens, text_of
from agentfn.messages.jsontext import encode, to_text
from agentfn.models.audience import Traits
from agentfn.models.base import MAX_RETRY_AFTER, Batches, Model, ModelCall, Switches
from agentfn.models.http.keys import APIKeyPool, Key, Keys
from agentfn.models.http.rate_limit import RateLimit, shared_limit
from agentfn.models.http.request import ANTHROPIC, ANTHROPIC_VERSION, PROTOCOLS, RESPONSES, Protocol, Request
from agentfn.models.http.token_counts import Tally
from agentfn.models.prices import Listing, Prices, Tariff, checked_prices
from agentfn.models.providers import provider_at, provider_for
from agentfn.models.reply.chunks import as_dict, dicts_in, only
from agentfn.models.reply.failures import reclassed
from agentfn.models.secrets import note_fields, redact, secrets_in
from agentfn.models.settings import check_not_ours, check_settings
from agentfn.models.tokens import Token

if TYPE_CHECKING:
    from yarl import URL

log = logging.getLogger("agentfn")

SMALLEST_WINDOW = 4096
"""Ollama's default context window on a machine with little video memory."""


_Seconds = Annotated[float, Meta(ge=0.001)] | None


class HTTPModel(Model):
    """A model behind an HTTP API. Give it to `@llm_chat` or `@llm_function`, or call `chat` yourself."""

    _api: ClassVar[str]

    def __init__(
        self,
        api_key_pool: APIKeyPool | Keys,
        model_name: Annotated[str, Meta(min_length=1)],
        base_url: str,
        max_retries: Annotated[int, Meta(ge=0)] = 5,
        retry_delay: Annotated[float, Meta(ge=0)] = 1.0,
        rate_limit_capacity: Annotated[float, Meta(ge=1)] | None = None,
        rate_limit_refill_rate: Annotated[float, Meta(ge=1e-6)] | None = None,
        context_window: Annotated[int, Meta(ge=1)] | None = None,
        api_params: dict[str, Any] | None = None,
        *,
        connect_timeout: _Seconds = 10.0,
        first_token_timeout: _Seconds = 600.0,
        idle_timeout: _Seconds = 300.0,
        prices: Prices | None = None,
        tokens_per_minute: Annotated[int, Meta(ge=1, le=10**15)] | None = None,
    ) -> None:
        """Set up a model at an HTTP address, to give to `@llm_chat` or `@llm_function`. Nothing is sent yet.

        Args:
            api_key_pool: An API key, which may be written `"${ENV_VAR}"`, a list of keys or an `APIKeyPool`.
            model_name: The provider's name for the model.
            base_url: The API's address, such as "https://api.openai.com/v1".
            max_retries: Attempts at one model call, the first included.
            retry_delay: Seconds before the second attempt; the wait doubles from there.
            rate_limit_capacity: How many requests may go out in one burst.
            rate_limit_refill_rate: How many requests may go out each second, over time.
            context_window: Tokens that the model can take. Long conversations are summarised to fit it.
            api_params: Request fields for every call, such as `temperature`, which a call may override.
            connect_timeout: Seconds to make the connection.
            first_token_timeout: Seconds until the first token, or the whole reply if it comes in one piece.
            idle_timeout: Seconds between tokens.
            prices: US dollars for a million tokens, such as `{"input": 2, "output": 10}`.
            tokens_per_minute: The provider's limit for all the keys together, which requests wait to keep.
        """
        check_settings(HTTPModel.__init__, locals(), but=("api_key_pool", "base_url", "prices"))
        try:
            check_not_ours({name: value for name, value in (api_params or {}).items() if name != "tools"})
        except TypeError as error:
            raise ConfigError(f"api_params: {error}") from None
        try:
            address = urlsplit(base_url)
            usable = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except (ValueError, AttributeError, TypeError):
            usable = False
        if not usable or address.username:
            raise ConfigError(
                "base_url must be an http:// or https:// address, with no user name or password"
            )

        self.api_key_pool = api_key_pool if isinstance(api_key_pool, APIKeyPool) else APIKeyPool(api_key_pool)
        self.model_name = model_name
        usual_port = "" if address.port else ":443" if address.scheme == "https" else ":80"
        self.base_url, self.host = base_url, address.netloc.removesuffix(":") + usual_port
        self.max_retries = max_retries
        self.retry_delay = retry_delay
        self.context_window = context_window
        if prices is not None:  # else the class may have them
            self.prices = checked_prices(prices)
        self.api_params = dict(api_params or {})
        note_fields(self.api_params | {"base_url": base_url})
        self._timeouts = (connect_timeout, first_token_timeout, idle_timeout)
        self._rates = (rate_limit_capacity, rate_limit_refill_rate, tokens_per_minute)
        self._counts_tokens = tokens_per_minute is not None
        self._own_limit = RateLimit(*self._rates) if any(self._rates) and not self._counts_tokens else None
        self._provider = provider_for(base_url, self.api_key_pool.provider_id, self._api, model_name)
        # Skip the price table for a self-hosted server: it is not listed, and the table is slow to load.
        listed_as = self._provider.listed_as
        may_be_listed = listed_as or address.scheme == "https"
        listed_name = model_name.removeprefix(self._provider.model_prefix)
        percent = 100 if "/locations/global" in address.path else self._provider.regional_percent
        listing = Listing(listed_name, base_url.partition("?")[0], listed_as, percent)
        self._listing = listing if may_be_listed else None

    @cached_property
    def context_window(self) -> int | None:  # type: ignore[override]
        """How many tokens the model can take: its setting or, for a named model, the price table's figure."""
        return self._listing.context_window if self._listing else None

    @property
    def call_tariff(self) -> Tariff:
        return Tariff(checked_prices(self.prices), self._listing, self._provider.reports_cost)

    @cached_property
    def provider_label(self) -> str:
        known = provider_at(f"//{self.host}") or self.api_key_pool.provider_id
        return known or ("anthropic" if self._api == "anthropic" else "openai")

    def _auth_headers(self, protocol: Protocol, key: str | Token) -> dict[str, str]:
        is_messages, provider = protocol is ANTHROPIC, self._provider
        headers = {"anthropic-version": ANTHROPIC_VERSION} if is_messages and not provider.raw_predict else {}
        if isinstance(key, Token):
            return headers | key.headers | {"authorization": f"Bearer {key.text}"}
        for name in provider.key_headers or ("x-api-key" if is_messages else "authorization",):
            if name != "authorization":
                headers[name] = key
            elif key:
                headers[name] = f"Bearer {key}"
        return headers

    @cached_property
    def source_name(self) -> str:
        return f"{self._api}:{urlsplit(self.base_url).netloc}/{self.model_name}"

    @property
    def job_identity(self) -> tuple[str, dict[str, Any]]:
        # A gateway may choose the model by the path.
        return f"{self.source_name} {urlsplit(self.base_url).path.rstrip('/')}", self.api_params

    @property
    def request_traits(self) -> Traits:
        return self._provider

    @cached_property
    def _endpoints(self) -> tuple[dict[str, "URL"], dict[str, Any]]:
        """The URL for each protocol, and the proxy and TLS options for reaching them."""
        from yarl import URL

        from agentfn.models.http.connections import route_to

        base = URL(self.base_url)
        # A base_url may already end with a protocol's path, or with its /v1.
        root = base.path.rstrip("/")
        for protocol in PROTOCOLS.values():
            root = root.removesuffix(protocol.path)
        urls = {}
        for api, protocol in PROTOCOLS.items():
            start = root.removesuffix("/v1") if protocol.path.startswith("/v1/") else root
            urls[api] = base.with_path(start + protocol.path).with_query(base.query)
        if self._provider.raw_predict:
            path = f"{base.raw_path.rstrip('/')}/{quote(self.model_name, safe='@')}:streamRawPredict"
            urls["anthropic"] = base.with_path(path, encoded=True).with_query(base.query)
        return urls, route_to(base)

    @cached_property
    def _account(self) -> frozenset[object]:
        """What models that share tokens per minute have in common. It outlives them, so it holds no key."""
        keys = self.api_key_pool._read_keys()
        texts = sorted(key for key in keys if isinstance(key, str))
        digest = hashlib.sha256(repr((self.base_url, self.model_name, texts)).encode()).digest()
        return frozenset([digest, self._rates, *(key for key in keys if not isinstance(key, str))])

    def _request(self, call: ModelCall) -> Request:
        return Request(call, self._api, self.model_name, self.api_params, self._provider)

    def _part_named_by(self, error: ModelError, call: ModelCall) -> str:
        return self._request(call).part_named_by(error)

    async def attempt_reply(self, call: ModelCall) -> Batches:
        from agentfn.models.http.transport import Timeouts, get_json, post  # aiohttp is slow to import

        Switches.check_real_call(self)
        if self._provider.window_path and self.context_window:
            self._check_fits(call)
        request = self._request(call)
        urls, route = self._endpoints
        timeouts = Timeouts(*self._timeouts)
        if request.timeout is not ...:
            # As in the OpenAI SDK: a number limits each wait, None lifts the limits, an httpx.Timeout works.
            read = getattr(request.timeout, "read", request.timeout)
            timeouts = Timeouts(getattr(request.timeout, "connect", request.timeout), read, read)
        pool = self.api_key_pool
        failures: dict[Key, ModelError] = {}
        rejected: dict[Key, Token] = {}
        limit = self._own_limit
        if self._counts_tokens:
            limit = shared_limit(self._account, partial(RateLimit, *self._rates))
        while (key := pool._acquire(failures)) is not None:
            begun, protocol, token = False, request.protocol, None
            booking = None
            url = urls[protocol.api].update_query(request.query) if request.query else urls[protocol.api]
            try:
                if limit is not None:
                    tally = Tally(request.body, self._provider.rate_count) if self._counts_tokens else None
                    booking = await limit.take(tally, call.in_line)
                sent = key if isinstance(key, str) else (token := await key.get(rejected.get(key)))
                headers = self._auth_headers(protocol, sent) | request.headers
                reply = post(url, headers, encode(request.body), route, timeouts, protocol.reader())
                async with aclosing(reply):
                    async for batch in reply:
                        if not begun:
                            begun = True
                            self._learn_from(request)
                            if token:
                                token.kept_until = 0
                        if booking:
                            booking.tally.add(batch)
                        yield batch
                if booking:
                    booking.tally.is_whole = True
                if (path := self._provider.window_path) and not self.context_window:
                    self._learn_window(await get_json(url.with_path(path), headers, route))
                    self._check_fits(call)
                return
            except ModelError as raised:
                secrets = secrets_in([self.api_params, call.fields, call.provider_tools])
                keys = [each for each in pool._read_keys() if isinstance(each, str)]
                keys += [each.text for each in (token, *rejected.values()) if each]
                redact(raised, [*keys, *url.query.values(), *(text for _, text in secrets)])
                error = reclassed(raised, self._provider.errors)
                if booking:
                    booking.was_refused = not (begun or isinstance(error, ModelTimeoutError))
                    booking.pause = self._pause_after(error, key)
                # Before any correction, which would take an expired token for a missing protocol.
                if token and error.status == 401 and not begun and key not in rejected:
                    rejected[key] = token
                    continue
                if not begun and request.correct(error):
                    continue
                # If the provider says not to retry, do not try the other keys either.
                if not pool._rest(key, error) or begun or (type(error).retryable and not error.retryable):
                    raise request.best_explanation(error) from None
                log.info("%s: resting a key after %s", self.model_name, type(error).__name__)
                failures[key] = error
            finally:
                pool._release(key)
                if limit and booking:
                    limit.settle(booking)
        # Report the key that can be used again soonest.
        failure = min(failures.values(), key=lambda error: (not error.retryable, error.retry_after or 0))
        rest = min(map(pool._rest_left, pool._read_keys()))
        if not failure.retryable and rest <= MAX_RETRY_AFTER:
            raise RateLimitError(
                f"the other keys are rate-limited, and one failed: {failure}", retry_after=rest
            )
        raise failure

    def _pause_after(self, error: ModelError, key: Key) -> float | None:
        """How long a 429 holds up all requests. It does not if another key is free, or if no call retries."""
        pool = self.api_key_pool
        if not isinstance(error, RateLimitError) or not error.retryable:
            return None
        seconds = self.retry_delay if error.retry_after is None else error.retry_after
        rests = [pool._rest_left(other) for other in pool._read_keys() if other != key]
        return min([seconds, *rests]) if all(rests) and seconds <= MAX_RETRY_AFTER else None

    def _learn_from(self, request: Request) -> None:
        """Keep the corrections that have made a request succeed."""
        if request.corrections and request.corrections_last:
            self._provider = replace(self._provider, **request.corrections)
        if request.protocol is RESPONSES and self._provider.may_lack_responses:
            self._provider = replace(self._provider, may_lack_responses=False)
        if request.dropped:
            message = "%s needs the Responses protocol, which lacks these fields; they were not sent: %s"
            log.warning(message, self.model_name, ", ".join(request.dropped))

    def _learn_window(self, about: Any) -> None:
        """Ollama knows the window once the model is loaded."""
        for loaded in dicts_in(as_dict(about).get("models")):
            if loaded.get("name") in (self.model_name, f"{self.model_name}:latest"):
                self.context_window = only(int, loaded.get("context_length"))

    def _check_fits(self, call: ModelCall) -> None:
        """Raise the overflow that Ollama would hide by dropping the oldest messages."""
        tokens = sum(estimate_tokens(text_of(m.get("content"))) for m in call.messages)
        window = self.context_window or SMALLEST_WINDOW
        if tokens + estimate_tokens(to_text(call.tools)) <= window:
            return
        problem = (
            f"the conversation is longer than the context window of {self.model_name}, "
            f"{'' if self.context_window else 'by default '}{window} tokens, and Ollama would drop the "
            "oldest messages. Raise OLLAMA_CONTEXT_LENGTH on the server, or set auto_compact=True."
        )
        if self.context_window:
            raise ContextOverflowError(problem)
        warnings.warn(problem, stacklevel=1)  # the window may well be larger, as a cloud model's is
