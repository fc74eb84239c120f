"""Keeping credentials out of events, recordings, errors and child processes."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from agentfn.errors import ModelError
from agentfn.messages.jsontext import to_data, to_text

MASK = "***"
SHORTEST_SECRET = 8
"""A shorter word is a placeholder such as "none", which also occurs where it is no secret."""

_SECRET_NAME = re.compile(
    r"(?i:api.?key|secret|passw|passphrase|authorization|authentication|credential|bearer|cookie"
    r"|connection.?string|token$|(?<!cache)[_-]keys?$|(^|[_-])(auth|jwt|pwd|sig|signature)$|^key$)"
    r"|(?<![Cc]ache)Keys?$"
)
_ADDRESS_NAME = re.compile(r"(?i)(url|uri|base|endpoint)$")
_LOGIN = re.compile(r"(?<=://)([^/?\s:@]*:)?([^/?\s]+)(?=@)")
_SCHEMA_MAPS = ("properties", "$defs", "definitions")
"""In a JSON Schema these hold the user's own names, and "password" there is only a field to fill."""

_given_variables: set[str] = set()
_given_values: set[str] = set()
"""Both outlive their model: a program keeps one entry of a provider.json, and the others are still keys."""
settings_files: set[Path] = set()
"""The files of providers and MCP servers that have been read. They hold keys, so a sandbox hides them."""


@lru_cache(1024)
def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


@lru_cache(1024)
def _is_all_secret(name: str) -> bool:
    """Any name will do for a credential among these."""
    return name == "extra_query" or name.lower().endswith("headers")


class _Masker:
    """Copies request data without its credentials.

    Recordings are matched by their masked requests, so a change in what is masked changes their format.
    """

    def __init__(self) -> None:
        self.found: list[tuple[str, str]] = []
        """Each text that was masked, after the name that it stood under."""

    def copy(self, value: Any, name: str = "", secret: str = "") -> Any:
        """`secret` is the name, here or further out, that makes every text in `value` a credential."""
        if isinstance(value, str):
            return self._mask(secret, value) if secret else self._text(name, value)
        if isinstance(value, (dict, Mapping)):  # a dict is much quicker to recognise
            if _is_all_secret(name):
                return {key: self._mask(str(key), item) for key, item in value.items()}
            return {key: self._member(value, key, name, secret) for key in value}
        if isinstance(value, list):
            return [self.copy(item, name, secret) for item in value]
        if value is None or isinstance(value, int | float):
            return value
        data = list(value) if isinstance(value, tuple) else to_data(value)  # as it is sent
        masked = self.copy(data, name, secret)
        return value if masked == data else masked

    def _member(self, holder: Mapping[Any, Any], key: Any, holder_name: str, secret: str) -> Any:
        name, value = str(key), holder[key]
        if holder_name in _SCHEMA_MAPS and not isinstance(value, str):
            return self.copy(value, "", secret)
        is_filter = name == "key" and "value" in holder  # as in {"key": "region", "value": "eu"}
        if (_is_secret(name) and not is_filter) or _is_all_secret(name):
            secret = name
        return self.copy(value, name, "" if name == "type" else secret)  # an error may have to name the kind

    def _text(self, name: str, text: str) -> str:
        if "@" not in text and "?" not in text:
            return text
        text = _LOGIN.sub(lambda login: (login[1] or "") + self._mask("password", unquote(login[2])), text)
        address, mark, query = text.partition("?")
        if not (mark and _ADDRESS_NAME.search(name)):
            return text
        for parameter, _, value in (pair.partition("=") for pair in query.split("&")):
            self.found += [(parameter, value or parameter), (parameter, unquote(value))]
        return f"{address}?{MASK}"

    def _mask(self, name: str, value: Any) -> str:
        self.found.append((name, str(value)))
        return MASK


def shown_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """A copy of request data without header values, or any text under a name like "api_key"."""
    shown: dict[str, Any] = _Masker().copy(fields)
    return shown


def tools_without_secrets(definitions: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """A provider's tool may hold the credentials for a server that it is to call."""
    return list(map(shown_fields, definitions))


def secrets_in(value: Any) -> list[tuple[str, str]]:
    """The names and texts of what `shown_fields` masks."""
    (masker := _Masker()).copy(value)
    return masker.found


def redact(error: ModelError, secrets: Iterable[str]) -> None:
    """Providers quote the key that they reject, or the whole request as JSON."""
    words = {form for word in _words(secrets) for form in (word, to_text([word])[2:-2])}
    for word in sorted(words, key=len, reverse=True):  # one may be a part of another
        # A message that has been cut short may end with only the key's start.
        error.args = (re.sub(rf"{re.escape(word)}|{re.escape(word[:16])}[\w-]*", MASK, str(error)),)
        error.code = error.code and error.code.replace(word, MASK)


def note_variable(name: str) -> None:
    _given_variables.add(name)


def note_key(key: str) -> None:
    _given_values.update(_words([key]))


def note_fields(fields: dict[str, Any]) -> None:
    # Not every header's value: one such as the program's own address is masked only to be safe.
    _given_values.update(_words(text for name, text in secrets_in(fields) if _is_secret(name)))


def variables_with_keys() -> set[str]:
    """The environment variables that hold a key which this process's models have been given."""
    environment, names = dict(os.environ), _given_variables.copy()
    keys = _given_values.union(_words(environment.get(name, "") for name in names))
    # A placeholder such as "lm-studio" may well be a part of the PATH.
    long_keys = [key for key in keys if len(key) >= 2 * SHORTEST_SECRET]
    return names | {
        name
        for name, text in environment.items()
        if text.strip() in keys or any(key in text for key in long_keys)
    }


def _words(secrets: Iterable[str]) -> list[str]:
    return [word for secret in secrets for word in secret.split() if len(word) >= SHORTEST_SECRET]
