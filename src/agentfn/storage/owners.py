"""A user's row. It serves as a lock, and its token keeps a turn from writing once its user is erased."""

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


def hold_user(query: Query, owner: Ownership | None) -> None:
    """Raise if the user has been erased. An erasure, but no other turn, waits for this transaction."""
    if owner and not owner.token:
        lock_user(query, owner.user)
    elif owner and not query(
        "SELECT 1 FROM agentfn_users WHERE id = ? AND token = ? FOR KEY SHARE", *owner[:2]
    ):
        raise UserErased
