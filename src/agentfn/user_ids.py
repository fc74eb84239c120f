"""Users' ids and roles, and the names that make a memory key one user's own."""

import re
from contextlib import suppress

from msgspec import DecodeError
from msgspec.json import decode, encode

MAX_USER_ID_LENGTH = 400
MAX_ROLE_LENGTH = 100

_OWNED = re.compile(r"(user|web):(\[.*)", re.DOTALL)


def checked_user(user: object, name: str = "user_id") -> str:
    """The id as text. The error does not quote it, since a token is easily given by mistake."""
    if type(user) is int:
        user = str(user)
    if not isinstance(user, str):
        raise TypeError(f"{name} must be text or a whole number, not {type(user).__name__}")
    if not (user.strip() and user.isprintable() and len(user) <= MAX_USER_ID_LENGTH):
        raise TypeError(f"{name} must be 1 to {MAX_USER_ID_LENGTH} printable characters, not all blank")
    return str.__str__(user)


def checked_role(role: object, name: str) -> str:
    if not (isinstance(role, str) and role.strip() and role.isprintable() and len(role) <= MAX_ROLE_LENGTH):
        raise TypeError(
            f"{name} must be a role, 1 to {MAX_ROLE_LENGTH} printable characters, not {role!r:.80}"
        )
    return str.__str__(role)


def thread_key(agent: str, user: str, thread_id: str) -> str:
    """Keys hold their names as JSON, so that no choice of names makes two of them collide."""
    return f"web:{encode([agent, user, thread_id]).decode()}"


def users_key(user: str | None, key: str) -> str:
    """The full key that `key` stands for under a user. One that is that user's already stays as it is."""
    if user is None or parts_of(key)[0] == user:
        return key
    return f"user:{encode([user, key]).decode()}"


def parts_of(key: str) -> tuple[str, str]:
    """The user whom a full key names, and its name under that user: for a thread, its agent's. Or blanks."""
    if found := _OWNED.match(key):
        with suppress(DecodeError, UnicodeError):
            names = decode(found[2], type=list[str])
            if encode(names).decode() == found[2] and len(names) == (2 if found[1] == "user" else 3):
                return (names[0], names[1]) if found[1] == "user" else (names[1], names[0])
    return "", ""


def is_thread(key: str) -> bool:
    return key.startswith("web:") and bool(parts_of(key)[0])


def short_key(key: str) -> str:
    """The key as its user knows it."""
    return (key.startswith("user:") and parts_of(key)[1]) or key
