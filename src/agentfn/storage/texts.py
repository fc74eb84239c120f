r"""Long strings in stored JSON, such as files and replies. A conversation stores each once, under its digest.

In the JSON, `"\/NAME"` stands for a text, and `"\/NAME:HEADER"` for a file: a string of base64, perhaps
after the header of a data URL. A file is stored as its bytes. No data can imitate a reference, because
the encoder never escapes a slash. A name is a digest, and the number of the pieces that are stored.

Decoding loses the escaped slash, so stored JSON must go through `unpacked` before it is decoded and
written again.
"""

import binascii
import hashlib
import io
import re
from collections import defaultdict
from contextlib import suppress

from agentfn.errors import StoreError
from agentfn.storage.query import BIG_BYTES, Query, leave_event_loop

LEAST_BYTES = 1024
PIECE_BYTES = 3 * 2**16
"""A connection to PostgreSQL keeps buffers as large as its largest row. Base64 takes three bytes at once."""

# Each string is tried first as one without escaped quotes, which is several times as quick to match.
_NEXT_LONG = re.compile(
    rb'(?>[^"]*+"(?:[^"]{0,%(short)d}+(?<!\\)|(?>[^"\\]|\\.){0,%(short)d}+)")*+'
    rb'[^"]*+"([^"]*+(?<!\\)|(?>[^"\\]++|\\.)*+)"' % {b"short": LEAST_BYTES - 1}
)
_BARE_QUOTE = re.compile(rb'[^\\]"')
_HEADER = re.compile(rb'(?:data:[^,"\\]{,200},)?')
_REFERENCE = re.compile(r'"\\/([0-9a-f]{32}-(\d+))(:[^"]*)?"')


class MissingText(StoreError):
    def __init__(self, key: str) -> None:
        super().__init__(f"the memory store is damaged: a file or a long text of the key {key!r} is missing")


def packed(query: Query, key: str, json: bytes, run_id: str = "") -> str:
    """The JSON to store. With a `run_id`, texts that nothing else uses are pruned with that run."""
    if len(json) > BIG_BYTES:
        leave_event_loop()
    # A long string fills one of these windows. Most writes have none, and need no closer look.
    size = LEAST_BYTES // 2
    if all(_BARE_QUOTE.search(json, end - size, end) for end in range(size, len(json), size)):
        return json.decode()
    pieces, texts, end, whole = list[bytes](), dict[str, memoryview](), 0, memoryview(json)
    while found := _NEXT_LONG.match(json, end):
        data, suffix = _stored_form(whole[found.start(1) : found.end(1)])
        name = f"{hashlib.sha256(data).hexdigest()[:32]}-{-(-len(data) // PIECE_BYTES)}"
        texts[name] = data
        pieces += json[end : found.start(1)], b'\\/%b%b"' % (name.encode(), suffix)
        end = found.end()
    if texts:
        _store(query, key, run_id, texts)
    return b"".join([*pieces, json[end:]]).decode()


def _stored_form(string: memoryview) -> tuple[memoryview, bytes]:
    """The bytes to store, and what the reference needs besides their name."""
    header = _HEADER.findall(string[:256].tobytes())[0]
    base64 = string[len(header) :]
    with suppress(binascii.Error):
        data = binascii.a2b_base64(base64, strict_mode=True)
        # The decoder also takes odd padding and spare bits, which would not come back.
        groups = max(len(data) - 1, 0) // 3
        if base64[4 * groups :] == binascii.b2a_base64(data[3 * groups :], newline=False):
            return memoryview(data), b":" + header
    return string, b""


def _store(query: Query, key: str, run_id: str, texts: dict[str, memoryview]) -> None:
    # The lock keeps `drop_unused` away until the new use is committed.
    statement = "SELECT name FROM agentfn_texts WHERE key = ? AND name = ANY(?) AND piece = 0 FOR KEY SHARE"
    known = {name for (name,) in query(statement, key, [*texts])}
    for name in sorted(texts):  # in one order, so that two writers never wait for each other
        statement = "INSERT INTO agentfn_texts VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        for number, start in enumerate(() if name in known else range(0, len(texts[name]), PIECE_BYTES)):
            query(statement, key, name, number, texts[name][start : start + PIECE_BYTES])
        query("INSERT INTO agentfn_text_uses VALUES (?, ?, ?) ON CONFLICT DO NOTHING", key, name, run_id)


def unpacked(query: Query, key: str, stored: str, files: bool = True) -> str | bytes:
    """The JSON that `packed` was given. Without `files`, a short string is left in the place of each."""
    if not (references := [each for each in _REFERENCE.finditer(stored) if files or each[3] is None]):
        return stored
    if len(references) > 16:  # any one that is big leaves the loop when it is read
        leave_event_loop()
    texts = defaultdict[str, list[bytes]](list)
    statement = "SELECT name, data FROM agentfn_texts WHERE key = ? AND name = ANY(?) ORDER BY name, piece"
    for name, data in query(statement, key, [*{each[1] for each in references}]):
        texts[name].append(data)
    json, end = io.BytesIO(), 0
    for reference in references:
        name, count, suffix = reference.groups("")
        if len(texts[name]) != int(count):
            raise MissingText(key)
        json.write(f'{stored[end : reference.start()]}"{suffix[1:]}'.encode())
        json.writelines(binascii.b2a_base64(each, newline=False) if suffix else each for each in texts[name])
        end = reference.end() - 1
    json.write(stored[end:].encode())
    return json.getvalue()


def drop_unused(query: Query) -> None:
    """Delete the texts that only pruned runs have used. One that a writer has locked is left for later."""
    of_pruned = "u.run_id <> '' AND NOT EXISTS (SELECT 1 FROM agentfn_runs WHERE id = u.run_id)"
    statement = f"""SELECT key, name FROM agentfn_texts WHERE piece = 0
        AND (key, name) IN (SELECT key, name FROM agentfn_text_uses u WHERE {of_pruned})
        FOR UPDATE SKIP LOCKED"""
    for text in query(statement):
        query(f"DELETE FROM agentfn_text_uses AS u WHERE key = ? AND name = ? AND {of_pruned}", *text)
        if not query("SELECT 1 FROM agentfn_text_uses WHERE key = ? AND name = ? LIMIT 1", *text):
            query("DELETE FROM agentfn_texts WHERE key = ? AND name = ?", *text)
