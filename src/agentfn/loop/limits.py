"""Budgets for a turn."""

from dataclasses import dataclass, fields

from agentfn.errors import ConfigError
from agentfn.messages.wire import LLMUsage


@dataclass(frozen=True)
class Limits:
    """What one turn may spend, its forks and nested agents included. None is no limit."""

    tokens: int | None = None
    model_calls: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        for name in (f.name for f in fields(self)):
            value = getattr(self, name)
            if value is not None and (
                isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0
            ):
                raise ConfigError(f"Limits.{name} must be a number of at least 0 or None, not {value!r}")


class Budget:
    """What a turn has spent. Spending also counts toward each turn that it is nested in."""

    def __init__(self, limits: Limits | None, outer: "Budget | None") -> None:
        self.usage: LLMUsage | None = None
        self._limits = limits
        self._model_calls = 0
        self._chain: tuple[Budget, ...] = outer._chain if outer else ()
        self._chain = (*self._chain, self)

    def spent(self) -> str | None:
        """The limit that forbids another model call. Time is watched by the turn itself."""
        for budget in self._chain:
            if (limits := budget._limits) is not None:
                if (
                    limits.tokens is not None
                    and (budget.usage.total_tokens if budget.usage else 0) >= limits.tokens
                ):
                    return "tokens"
                if limits.model_calls is not None and budget._model_calls >= limits.model_calls:
                    return "model_calls"
        return None

    def count_call(self) -> None:
        for budget in self._chain:
            budget._model_calls += 1

    def count_usage(self, usage: LLMUsage | None) -> None:
        if usage is not None:
            for budget in self._chain:
                budget.usage = (budget.usage or LLMUsage()) + usage
