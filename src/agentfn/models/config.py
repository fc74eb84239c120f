"""Models from a provider.json."""

import inspect
import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentfn.errors import ConfigError
from agentfn.messages.file_contents import text_in
from agentfn.models.http.keys import APIKeyPool
from agentfn.models.http.model import HTTPModel
from agentfn.models.secrets import settings_files


def read_json_file(path: str | os.PathLike[str]) -> Any:
    """A JSON file that a person wrote, so with comments and trailing commas. An error names the place."""
    data = Path(path).read_bytes()
    settings_files.add(Path(path).resolve())
    try:
        with suppress(json.JSONDecodeError, UnicodeError):  # json5 reads this too, but far more slowly
            return json.loads(data, object_pairs_hook=_without_repeats)
        import json5

        return json5.loads(text_in(data), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        reason = re.sub(r"^<string>:(\d+) (.*) at (column \d+)$", r"\2 at line \1 \3", str(error))
        raise ConfigError(f"{path} is not valid JSON: {reason}") from None


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"{name!r} appears twice in one object")
        found[name] = value
    return found


def read_provider_file(
    path: str | os.PathLike[str], default_api: str, classes: Mapping[str, type[HTTPModel]]
) -> dict[str, dict[str, HTTPModel]]:
    """The models of a provider.json, by provider and name. `classes` maps each protocol to its class."""
    data = read_json_file(path)
    if not isinstance(data, dict):
        raise ConfigError(f"{path} must hold an object: {{provider: [entry, ...]}}")
    models: dict[str, dict[str, HTTPModel]] = {}
    for provider, entries in data.items():
        if not isinstance(entries, list):
            raise ConfigError(f"{path}: {provider} must be a list of entries")
        models[provider] = {}
        for position, entry in enumerate(entries):
            name = entry.get("model_name") if isinstance(entry, dict) else None
            where = f"{path}: {provider}[{position}]" + (f" ({name})" if name else "")
            try:
                model = _from_entry(entry, provider, default_api, classes)
            except ConfigError as error:
                raise ConfigError(f"{where}: {error}") from None
            if name in models[provider]:
                raise ConfigError(f"{where}: model_name is the same as in an earlier entry")
            model.api_key_pool._where = f"{where}: api_keys"
            models[provider][model.model_name] = model
    _check_some_key([model for by_name in models.values() for model in by_name.values()])
    return models


def _from_entry(
    entry: Any, provider: str, default_api: str, classes: Mapping[str, type[HTTPModel]]
) -> HTTPModel:
    if not isinstance(entry, dict):
        raise ConfigError("an entry must be an object")
    known = ["api", "api_keys", *list(inspect.signature(HTTPModel).parameters)[1:]]
    for name in entry:
        if name not in known:
            raise ConfigError(f"there is no field {name!r}; the fields are {', '.join(known)}")
    for name in ("model_name", "api_keys", "base_url"):
        if name not in entry:
            raise ConfigError(f"{name} is missing")
    settings = {name: _as_meant(value) for name, value in entry.items()}
    api, keys = settings.pop("api", default_api), settings.pop("api_keys")
    if not isinstance(api, str) or api.lower() not in classes:
        raise ConfigError(f"api must be one of {', '.join(classes)}, not {api!r}")
    pool = APIKeyPool(keys if isinstance(keys, list | str) else [], provider)
    return classes[api.lower()](pool, **settings)


def _as_meant(value: Any) -> Any:
    """Text without stray spaces, and 3.0 as a whole number."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.strip() if isinstance(value, str) else value


def _check_some_key(models: list[HTTPModel]) -> None:
    """Raise unless at least one model has a key. A shared file may list providers that this user lacks."""
    failures = []
    for model in models:
        try:
            if model.api_key_pool._busy:
                return
        except ConfigError as error:
            failures.append(error)
    if failures:
        raise failures[0]
