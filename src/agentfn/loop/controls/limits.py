"""Budgets for a turn."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Protocol

from agentfn.errors import ConfigError
from agentfn.events.outcome import Stop
from agentfn.messages.deferred import defer, value_of
from agentfn.messages.steps import Spent
from agentfn.messages.wire import Cost, LLMUsage, copy_usage
from agentfn.models.base import Model
from agentfn.models.prices import is_amount
from agentfn.user_code import process_lock


@dataclass(frozen=True)
class Limits:
    """A budget for one turn, given as `limits=`, or for a whole job, given as `budget=`. None is no limit.

    Agents that run inside the turn count too. Once a limit is spent, a chat agent's turn ends with the status
    "limit", and an `@llm_function` raises `Aborted`.
    """

    tokens: int | None = None
    """The most input and output tokens. It is checked before each model call, so the last may go over."""
    model_calls: int | None = None
    """The most model calls. A call and its retries count as one."""
    seconds: float | None = None
    """The longest that the work may take, without the time for which it is paused."""
    cost: float | Decimal | None = None
    """The most US dollars, checked as `tokens` is. A model with no known price is a `ConfigError`."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not is_amount(value):
                raise ConfigError(f"Limits.{name} must be a number of at least 0 or None, not {value!r}")


class Meter(Protocol):
    """Counts model calls toward the users for whom a turn and those around it work."""

    @property
    def limits_cost(self) -> bool: ...
    async def used_up(self) -> Stop | None: ...
    def charge(self, tokens: int, cost: Decimal | None) -> Callable[[], Awaitable[None]]:
        """Starts the write at once, so that an abort cannot lose it, and gives a way to wait for it."""


class Budget:
    """What a turn has spent. Spending also counts toward each turn that it is nested in.

    An agent that a sync tool calls spends from another thread, hence the lock.
    """

    def __init__(self, limits: Limits | None = None, outer: "Budget | None" = None) -> None:
        self.usage: LLMUsage | None = None
        self._limits = limits
        self.model_calls = self.estimated = self.forks = 0
        self._began = time.perf_counter()
        """When the turn would have begun, had it never been paused or interrupted."""
        self._timer: asyncio.TimerHandle | None = None
        self._stop: Callable[[str], None] | None = None
        self._costs: list[Cost] = []
        self._outer: tuple[Budget, ...] = (*outer._outer, outer) if outer else ()
        self._limits_cost: bool = bool((limits and limits.cost is not None) or (outer and outer._limits_cost))

    @property
    def cost(self) -> Cost:
        if None in self._costs or (self.model_calls and not self._costs):
            return None
        return defer(_total, tuple(self._costs))

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    def watch_clock(self, stop: Callable[[str], None] | None) -> None:
        """Have `stop` called once the seconds are spent. This replaces an earlier watch, and None ends it."""
        self._stop = stop
        if self._timer is not None:
            self._timer.cancel()
        if stop and self._limits and (seconds := self._limits.seconds) is not None:
            left = float(seconds) - self.seconds
            self._timer = asyncio.get_running_loop().call_later(left, stop, "seconds")

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """The time inside it does not count toward the seconds."""
        stopped_at = time.perf_counter()
        if self._timer is not None:
            self._timer.cancel()
        yield
        self._began += time.perf_counter() - stopped_at
        self.watch_clock(self._stop)

    def spent(self) -> str | None:
        """The limit that forbids another model call, if any. For the seconds, see `watch_clock`."""
        for budget in (*self._outer, self) if self._outer or self._limits else ():
            if (limits := budget._limits) is None:
                continue
            tokens = (budget.usage or LLMUsage()).total_tokens + budget.estimated
            if limits.tokens is not None and tokens >= limits.tokens:
                return "tokens"
            if limits.model_calls is not None and budget.model_calls >= limits.model_calls:
                return "model_calls"
            if limits.cost is not None:
                # The total is None after a reply without usage, which may have cost anything.
                total = _total(budget._costs)
                if total is None or total >= Decimal(str(limits.cost)):
                    return "cost"
        return None

    def check_price(self, model: Model, has_cost_quota: bool) -> None:
        chain = model.chain if self._limits_cost or has_cost_quota else ()
        if unpriced := [each for each in chain if not each.call_tariff.is_known]:
            raise ConfigError(
                f"{'Limits' if self._limits_cost else 'A budget or a Quota'}(cost=...) needs the price of "
                f"{unpriced[0].model_name}. Give the model "
                "prices={'input': ..., 'output': ...}, or install agentfn's 'prices' extra if that lists it."
            )

    def carry_over(self, spent: Spent) -> None:
        """Start from what the turn spent before it was resumed, which the turns around it have counted."""
        self._began = min(self._began, time.perf_counter() - spent.seconds)
        self.estimated = spent.estimated
        if spent.model_calls >= max(self.model_calls, 1):  # a run's events may know of more than its steps
            self.model_calls, self.usage = spent.model_calls, copy_usage(spent.usage)
            self._costs = [spent.cost]

    def so_far(self) -> Spent:
        with process_lock("budgets"):
            if self._costs:  # summed only once, however many steps ask
                self._costs = [_total(self._costs)]
            seconds, cost = round(self.seconds, 3), value_of(self.cost)
            return Spent(self.model_calls, seconds, self.usage, cost, self.estimated)

    def count_calls(self) -> None:
        with process_lock("budgets"):
            for budget in (*self._outer, self):
                budget.model_calls += 1

    def count_fork(self) -> int:
        """Give how many forks the outermost turn has been asked for, this one included."""
        with process_lock("budgets"):
            outermost = self._outer[0] if self._outer else self
            outermost.forks += 1
            return outermost.forks

    def count_unreported(self, estimate: Callable[[], int]) -> None:
        """Count a call that came without usage, which would otherwise never reach a limit on tokens."""
        limited = [b for b in (*self._outer, self) if b._limits and b._limits.tokens is not None]
        tokens = estimate() if limited else 0
        with process_lock("budgets"):
            for budget in limited:
                budget.estimated += tokens

    def count_usage(self, usage: LLMUsage | None, cost: Cost) -> None:
        with process_lock("budgets"):
            for budget in (*self._outer, self):
                budget._costs.append(cost)
                if usage is not None:
                    budget.usage = budget.usage + usage if budget.usage else copy_usage(usage)


def _total(costs: list[Cost]) -> Decimal | None:
    known = [amount for cost in costs if (amount := value_of(cost)) is not None]
    return sum(known, Decimal(0)) if len(known) == len(costs) else None
