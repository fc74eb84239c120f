"""Reading and checking what users set: request fields, a model's settings, and files of settings."""

import json
import math
import os
import re
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from agentfn.errors import ConfigError
from agentfn.messages.file_contents import text_in
from agentfn.messages.jsontext import MAX_JSON_DEPTH
from agentfn.models.secrets import note_fields, settings_files

_OURS = {
    "model": "the model is the decorator's first argument, or using(model=...)",
    "messages": "give earlier messages as the history",
    "input": "give earlier messages as the history",  # the Responses protocol's name for the messages
    "stream": "stream is an option",
    "tools": "give tools as toolkit=[...]",
}
_DICTS = ("response_format", "extra_body", "extra_headers", "extra_query")


def check_not_ours(fields: Mapping[str, Any]) -> None:
    """Refuse a field that would replace what agentfn writes. Tools in `extra_body` are only added."""
    extra = fields.get("extra_body")
    for name in (*fields, *(extra.keys() - {"tools"} if isinstance(extra, Mapping) else ())):
        if name in _OURS:
            raise TypeError(f"no request field may replace {name}: {_OURS[name]}")


def checked_fields(fields: Any) -> dict[str, Any]:
    if not (isinstance(fields, Mapping) and all(isinstance(name, str) for name in fields)):
        raise TypeError(f"fields must be a dict of request fields by name, not {type(fields).__name__}")
    check_not_ours(fields)
    for name, value in fields.items():
        if name == "n" and value != 1:
            raise TypeError("n must be 1, because a turn goes on from one reply")
        if name in ("api_key", "api_keys", "base_url"):
            raise TypeError(f"{name} belongs to the model, as in OpenAICompatible(key, model_name, base_url)")
        if name in _DICTS and not isinstance(value, dict | None):
            raise TypeError(f"{name} must be a dict, not {type(value).__name__}")
        if name == "extra_headers" and not all(
            isinstance(text, str) and text.isprintable() for text in (value or {}).values()
        ):
            raise TypeError("the values of extra_headers must be text on one line")
        if name == "timeout":  # it is not sent, and may be an httpx.Timeout
            if not (isinstance(value, int | float | None) or hasattr(value, "read")):
                raise TypeError(f"timeout must be a number of seconds, not {type(value).__name__}")
        elif odd := not_json(value):
            raise TypeError(f"the request field {name} must be JSON data, and it holds {odd}")
    note_fields(dict(fields))
    return dict(fields)


def not_json(value: Any, depth: int = 0) -> str | None:
    """The first thing in `value` that is not JSON data, named without its contents."""
    if depth > MAX_JSON_DEPTH:
        return f"more than {MAX_JSON_DEPTH} levels"
    if isinstance(value, dict) and not all(isinstance(key, str | int) for key in value):
        return "a key that is not text"
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return next(filter(None, (not_json(item, depth + 1) for item in items)), None)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return None if isinstance(value, str | int | float | None) else f"a {type(value).__name__}"


def check_settings(init: Callable[..., None], arguments: Mapping[str, Any], but: Container[str]) -> None:
    """Check a constructor's arguments against its annotations."""
    for name, kind in init.__annotations__.items():
        if name in arguments and name not in but:
            value = arguments[name]
            try:  # msgspec would refuse a subclass of float, such as NumPy's
                msgspec.convert(float(value) if isinstance(value, float) else value, kind)
            except msgspec.ValidationError as error:
                raise ConfigError(f"{name} is wrong: {error}") from None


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
