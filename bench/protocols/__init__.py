"""The server's side of each protocol, with the events and the fields that its provider sends.

Each module has `said(request)`, which gives the role and the text of each message but the system's.
Its `answer(reply, pieces)` and `tool_calls(reply, calls)` give a reply's events.
"""

from typing import Any, NamedTuple

import msgspec

PAUSE = b""
"""Stands before each piece of text or of arguments. A script that sets a pace waits there."""

Calls = dict[str, list[str]]
"""The pieces of each call's arguments, by its id."""


class Reply(NamedTuple):
    number: int
    """It goes into the ids, because some libraries merge replies that share one."""
    usage_is_asked_for: bool
    """Only Chat Completions leaves the usage out otherwise."""


def named_event(kind: str, **fields: Any) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), msgspec.json.encode({"type": kind, **fields}))


def text_in(content: str | list[dict[str, Any]] | None) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())
