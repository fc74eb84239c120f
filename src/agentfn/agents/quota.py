"""`Quota`: what one user may spend over time."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Literal

from agentfn.errors import ConfigError
from agentfn.models.prices import is_amount

if TYPE_CHECKING:
    from agentfn.memory.reference import SelfReference


@dataclass(frozen=True)
class Quota:
    """What each user may spend in a calendar month, a day or an hour, in UTC. Give it as `quota=`.

    Set `cost`, `tokens` or both. The turn needs a `user_id`, and memory or a `store`. Once the quota is used
    up, a chat agent's turn ends with the status "limit", and an `@llm_function` raises `Aborted`.
    """

    cost: float | Decimal | None = None
    """The most US dollars in one period. None is no limit."""
    tokens: int | None = None
    """The most input and output tokens in one period. None is no limit."""
    per: Literal["month", "day", "hour"] = "month"
    store: "SelfReference | None" = field(default=None, kw_only=True)
    """Where the spending is counted, for an agent that has no memory."""

    def __post_init__(self) -> None:
        if self.cost is None and self.tokens is None:
            raise ConfigError("a Quota needs a cost, a number of tokens, or both")
        if self.cost is not None and not is_amount(self.cost):
            raise ConfigError(f"Quota.cost must be a number of at least 0 or None, not {self.cost!r}")
        if self.tokens is not None and not (is_amount(self.tokens) and self.tokens % 1 == 0):
            raise ConfigError(
                f"Quota.tokens must be a whole number of at least 0 or None, not {self.tokens!r}"
            )
        if self.per not in ("month", "day", "hour"):
            raise ConfigError(f"Quota.per must be 'month', 'day' or 'hour', not {self.per!r:.80}")
        if self.store is not None:
            from agentfn.memory.reference import SelfReference

            if not isinstance(self.store, SelfReference):
                raise ConfigError(f"Quota.store must be a SelfReference, not {type(self.store).__name__}")
