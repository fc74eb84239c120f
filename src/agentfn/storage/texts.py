"""Long strings in stored JSON, such as files and replies. A conversation stores each once, under its digest.

In the JSON, a tab and the quoted digest stand for the string. That is still JSON, and no data can imitate it:
a tab inside a string is escaped, and the encoder writes none between values.
"""

import hashlib
import re

from agentfn.errors import StoreError
from agentfn.storage.query import Query

LEAST_BYTES = 1024

_NEXT_LONG = re.compile(
    rb'(?:[^"]++|"[^"\\]{0,%(short)d}+"|"(?:[^"\\]|\\.){0,%(short)d}+")*+("(?:[^"\\]++|\\.)*+")'
    % {b"short": LEAST_BYTES - 1}
)
_REFERENCE = re.compile(rb'\t"([0-9a-f]{32})"')


def packed(query: Query, key: str, json: bytes, run_id: str = "") -> str:
    """The JSON to store. With a `run_id`, texts that nothing else needs are pruned with that run."""
    pieces, start, whole = [], 0, memoryview(json)
    while len(json) - start > LEAST_BYTES and (found := _NEXT_LONG.match(json, start)):
        text = whole[found.start(1) : found.end()]
        digest = hashlib.sha256(text).hexdigest()[:32]
        _store(query, key, digest, run_id, text)
        pieces += [json[start : found.start(1)], b'\t"%b"' % digest.encode()]
        start = found.end()
    return b"".join([*pieces, json[start:]]).decode()


def _store(query: Query, key: str, digest: str, run_id: str, text: memoryview) -> None:
    where = "WHERE key = ? AND digest = ?"
    owners = [owner for (owner,) in query(f"SELECT run_id FROM agentfn_texts {where}", key, digest)]
    if "" in owners or run_id in owners:
        return
    if owners and not run_id:
        statement = f"UPDATE agentfn_texts SET run_id = '' {where} AND run_id = ? RETURNING key"
        if query(statement, key, digest, owners[0]):
            return
    query("INSERT INTO agentfn_texts VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", key, digest, run_id, text)


def unpacked(query: Query, key: str, stored: str) -> str | bytes:
    """The JSON that `packed` was given."""
    if "\t" not in stored:
        return stored

    def load(reference: re.Match[bytes]) -> bytes:
        statement = "SELECT data FROM agentfn_texts WHERE key = ? AND digest = ? LIMIT 1"
        if not (rows := query(statement, key, reference[1].decode())):
            raise StoreError(
                f"the memory store is damaged: a file or a long text of the key {key!r} is missing"
            )
        return bytes(rows[0][0])

    return _REFERENCE.sub(load, stored.encode())
