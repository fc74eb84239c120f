"""Ranks texts by SQLite's full-text search, in a database that lasts for one query."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing

from agentfn.messages.jsontext import well_formed


def best_matches(texts: Iterable[str], phrases: list[str], most: int) -> list[int]:
    """The places of the texts with any of the phrases, by BM25. Case, accents and endings are ignored."""
    # In quotes, no word is an operator.
    quoted = ('"{}"'.format(well_formed(each).replace('"', " ").replace("\0", " ")) for each in phrases)
    with closing(sqlite3.connect(":memory:")) as index:
        tokenizer = "porter unicode61 remove_diacritics 2"
        index.execute(f"CREATE VIRTUAL TABLE texts USING fts5(text, content='', tokenize='{tokenizer}')")
        index.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", enumerate(texts))
        statement = "SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY bm25(texts), rowid LIMIT ?"
        return [place for (place,) in index.execute(statement, (" OR ".join(quoted), most))]
