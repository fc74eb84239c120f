"""What a model call costs, in US dollars."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct

from agentfn.errors import ConfigError
from agentfn.messages.deferred import defer
from agentfn.messages.wire import Cost, LLMUsage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

Prices = Mapping[str, float | Decimal]
"""Dollars for a million tokens: `input`, `output` and, optionally, `cached_input`."""


def is_amount(value: object) -> bool:
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    return is_number and not Decimal(str(value)).is_nan() and Decimal(str(value)) >= 0


def checked_prices(prices: Any) -> Prices | None:
    if prices is None:
        return None
    if not (isinstance(prices, Mapping) and prices.keys() - {"cached_input"} == {"input", "output"}):
        raise ConfigError(
            "prices must have input and output, and may have cached_input, "
            f"each in dollars for a million tokens; not {prices!r:.100}"
        )
    for name, value in prices.items():
        if not is_amount(value) or Decimal(value).is_infinite():
            raise ConfigError(f"prices[{name!r}] must be a number of at least 0, not {value!r}")
    return dict(prices)


class Listing(NamedTuple):
    """How to find a model in the table of the `prices` extra."""

    model_name: str
    base_url: str
    provider: str | None
    """The provider's name in the table, used only if the lookup by address fails."""

    @property
    def context_window(self) -> int | None:
        found = _look_up(self)
        return found[1].context_window if found else None


@lru_cache(1024)
def _look_up(listing: Listing) -> "tuple[Provider, ModelInfo] | None":
    if find_spec("genai_prices") is None:
        return None
    from genai_prices.data_snapshot import get_snapshot

    for provider, url in ((None, listing.base_url), (listing.provider, None)):
        with suppress(LookupError):
            if provider or url:
                return get_snapshot().find_provider_model(listing.model_name, None, provider, url)
    return None


class Tariff(Struct, frozen=True):
    """The ways to learn what one model's calls cost."""

    prices: Prices | None = None
    listing: Listing | None = None
    reported: bool = False
    """The provider puts the cost in each reply's usage."""

    @property
    def is_known(self) -> bool:
        return bool(self.reported or self.prices or (self.listing and _look_up(self.listing)))

    def cost(self, usage: LLMUsage | None) -> Cost:
        """A call's cost. One that needs the price table, which is slow to load, is computed when read."""
        if usage is None:
            return None
        if usage.cost is not None and is_amount(usage.cost):
            return Decimal(str(usage.cost))
        if self.prices is None and self.listing is None:
            return None
        details = usage.prompt_tokens_details
        # Clamped, because the table refuses a part that is larger than its whole.
        cached = min((details and details.cached_tokens) or 0, usage.prompt_tokens)
        written = min((details and details.cache_write_tokens) or 0, usage.prompt_tokens - cached)
        # Some providers count reasoning only in the total, and charge for it as output.
        output = max(usage.completion_tokens, usage.total_tokens - usage.prompt_tokens)
        if prices := self.prices:
            tokens = {"input": usage.prompt_tokens - cached, "cached_input": cached, "output": output}
            rates = {name: Decimal(str(prices.get(name, prices["input"]))) for name in tokens}
            return sum((rates[name] * count for name, count in tokens.items()), Decimal(0)) / 1_000_000
        counts = {"input_tokens": usage.prompt_tokens, "output_tokens": output}
        counts |= {"cache_read_tokens": cached, "cache_write_tokens": written}
        return defer(_listed_cost, self.listing, counts, datetime.now(UTC))


def _listed_cost(listing: Listing, counts: dict[str, int], when: datetime) -> Decimal | None:
    if (found := _look_up(listing)) is None:
        return None
    from genai_prices import Usage

    provider, model = found
    return model.calc_price(Usage(**counts), provider, genai_request_timestamp=when).total_price
