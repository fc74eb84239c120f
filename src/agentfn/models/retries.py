"""Trying a model call again: the one loop, and the rules for when and with which model."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, Protocol, TypeVar

from agentfn.errors import AgentError, ModelError, RefusalError, TruncatedError

MAX_RETRY_AFTER = 120.0
MAX_BACKOFF = 30.0


class Retrying(Protocol):
    max_retries: int
    retry_delay: float


M = TypeVar("M", bound=Retrying)
R = TypeVar("R")
T = TypeVar("T")


async def retried(
    prepare: Callable[[], Awaitable[R]],
    attempt: Callable[[R], Awaitable[T]],
    failed: Callable[[R, AgentError], Awaitable[float | None]],
) -> T:
    """Make attempts, each with a fresh request, until one succeeds or `failed` gives no seconds to wait."""
    while True:
        request = await prepare()
        try:
            return await attempt(request)
        except AgentError as error:
            if (delay := await failed(request, error)) is None:
                raise
        await asyncio.sleep(delay)


class Attempts(Generic[M]):
    """Decides, after each failure of one model call, which of the models to ask next and when."""

    def __init__(self, models: Sequence[M]) -> None:
        self.model, *self._later = models
        self._failures = 0

    def will_retry(self, error: ModelError) -> bool:
        """Whether the same model gets another attempt after this failure."""
        has_attempts = self._failures + 1 < self.model.max_retries
        return error.retryable and has_attempts and (error.retry_after or 0) <= MAX_RETRY_AFTER

    def delay_after(self, error: ModelError) -> float | None:
        """Seconds to wait before the next attempt, or None to give up."""
        if self.will_retry(error):
            backoff = min(self.model.retry_delay * 2.0 ** min(self._failures, 30), MAX_BACKOFF)
            self._failures, asked = self._failures + 1, error.retry_after
            return backoff * random.uniform(0.75, 1.25) if asked is None else asked * random.uniform(1, 1.1)
        if not self._later or isinstance(error, RefusalError | TruncatedError):
            return None
        self.model, self._failures = self._later.pop(0), 0
        return 0.0

    def turn_to(self, model: M) -> None:
        if model is not self.model:
            self.model, self._failures = model, 0
