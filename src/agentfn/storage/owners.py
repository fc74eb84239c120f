"""A user's row. Its token keeps a turn from writing once its user is erased.

The row is also a lock, which a transaction takes before any other. `lock_user` comes before the others.
"""

import os
from typing import NamedTuple

from agentfn.errors import LeaseLostError
from agentfn.storage.query import Query


class Ownership(NamedTuple):
    """Whom a turn's key belongs to."""

    user: str
    token: str
    """The user's token when the turn began. Empty for a writer that has none yet."""
    agent: str
    """Empty if the key is no conversation, so that no other shares its experiences or searches it."""


class UserErased(LeaseLostError):
    def __init__(self) -> None:
        super().__init__("the user of this turn has been erased")


def lock_user(query: Query, user: str, token: str = "") -> str:
    """Keep others who lock the user waiting, and give the token. Without one, the row is made if need be."""
    if token:
        rows = query(
            "UPDATE agentfn_users SET token = token WHERE id = ? AND token = ? RETURNING id", user, token
        )
        if not rows:
            raise UserErased
        return token
    statement = """INSERT INTO agentfn_users AS u (id, token) VALUES (?, ?)
        ON CONFLICT (id) DO UPDATE SET token = u.token RETURNING token"""
    return str(query(statement, user, os.urandom(12).hex())[0][0])


def share_user(query: Query, user: str) -> str:
    """Keep an erasure, but no other turn, waiting for this transaction. Gives the token, if any."""
    rows = query("SELECT token FROM agentfn_users WHERE id = ? FOR KEY SHARE", user) if user else []
    return str(rows[0][0]) if rows else ""


def hold_user(query: Query, owner: Ownership | None) -> None:
    """`share_user`, which raises if the user has been erased since the token was read."""
    if owner is None:
        return
    token = share_user(query, owner.user)
    if owner.token and token != owner.token:
        raise UserErased
    if not token:
        lock_user(query, owner.user)
