"""Spreading requests over API keys."""

import os
import re
import threading
import time
from collections.abc import Collection, Iterable
from functools import cached_property

from agentfn.errors import (
    AuthenticationError,
    ConfigError,
    ModelError,
    QuotaError,
    RateLimitError,
    SignInError,
)
from agentfn.models.secrets import key_variables, note_key
from agentfn.models.tokens import KeyFunction, Tokens, tokens_of

_VARIABLE = re.compile(r"\$\{(\w+)\}")

REST_SECONDS = {RateLimitError: 10.0, QuotaError: 600.0, AuthenticationError: 600.0, SignInError: 600.0}
"""How long a key is passed over after each kind of failure, unless the provider names a time."""

Keys = Iterable[str | KeyFunction] | str | KeyFunction
Key = str | Tokens


class APIKeyPool:
    """One or more API keys for a model. Each request takes the least busy one that has not just failed.

    Args:
        api_keys: Each is a key, or `"${ENV_VAR}"`, which is read at first use. It may also be a sync or async
            function that gives a token, or a token and the Unix time at which it expires.
        provider_id: The provider's name, such as "openai".
    """

    def __init__(self, api_keys: Keys, provider_id: str = "") -> None:
        self.provider_id = provider_id
        keys = [*api_keys] if isinstance(api_keys, Iterable) and not isinstance(api_keys, str) else [api_keys]
        if not keys or not all(isinstance(key, str) or callable(key) for key in keys):
            raise ConfigError("api_keys must be a list of one or more strings or functions")
        self._given = [key for key in keys if isinstance(key, str)]
        self._functions = [tokens_of(key) for key in keys if callable(key)]
        for given in self._given:
            if variable := _VARIABLE.fullmatch(given.strip()):
                key_variables.add(variable[1])
            else:
                note_key(given)
        self._where = provider_id
        self._lock = threading.Lock()
        self._resting_until: dict[Key, float] = {}

    @cached_property
    def _busy(self) -> dict[Key, int]:
        """Open requests per key, least recently used first. The first read resolves and checks the keys."""
        keys: list[Key] = [*self._functions]
        for given in self._given:
            variable = _VARIABLE.fullmatch(given.strip())
            key = (os.environ.get(variable[1], "") if variable else given).strip()
            if variable and not key:
                raise ConfigError(f"{self._where}: no API key; set the environment variable {variable[1]}")
            if not (key.isascii() and key.isprintable()):
                raise ConfigError(
                    f"{self._where}: an API key holds a line break or a character outside ASCII"
                )
            note_key(key)  # remember the value, as its variable may be changed or unset later
            keys.append(key)
        return dict.fromkeys(keys, 0)

    def _read_keys(self) -> list[Key]:
        """The keys, or a `ConfigError` if one of them cannot be read."""
        return list(self._busy)

    @property
    def _has_only_failed(self) -> bool:
        """Whether a key is a function that has been asked, and has never given a token."""
        return any(tokens.has_only_failed for tokens in self._functions)

    def _acquire(self, tried: Collection[Key]) -> Key | None:
        """Take a key. A first try always gets one; a later try gets an untried, non-resting key or None."""
        with self._lock:
            rests = {key: self._rest_left(key) for key in self._busy if key not in tried}
            key = min(rests, key=lambda key: (rests[key], self._busy[key]), default=None)
            if key is None or (tried and rests[key]):
                return None
            self._busy[key] = self._busy.pop(key) + 1
            return key

    def _rest_left(self, key: Key) -> float:
        return max(self._resting_until.get(key, 0) - time.monotonic(), 0)

    def _release(self, key: Key) -> None:
        with self._lock:
            self._busy[key] -= 1

    def _rest(self, key: Key, error: ModelError) -> bool:
        """Rest a key if it is to blame for the error, and say whether it is."""
        seconds = REST_SECONDS.get(type(error))
        if seconds is not None:
            asked = error.retry_after if isinstance(error, RateLimitError) else None
            self._resting_until[key] = time.monotonic() + (seconds if asked is None else asked)
        return seconds is not None

    def __repr__(self) -> str:
        return f"APIKeyPool(<{len(self._given) + len(self._functions)} keys>, {self.provider_id!r})"
