"""A full-text index of a store, built at the first search for words.

Bodies and heads share one table, and the row id tells them apart. A body's row id is its own id, from 1 up. A *head* is
an exchange's URL, request headers and response headers, with a negative row id for each: request 0 has -1 to -3,
request 1 has -4 to -6, and so on.
"""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from capsift import progress, sqlite_files
from capsift.cache import IndexFolder
from capsift.content.text import to_text

from .reader import ExchangeStore
from .search_terms import UNSPACED

_FILE = "words.db"
_URL, _REQUEST_HEADERS, _RESPONSE_HEADERS = range(3)
_PARTS_PER_HEAD = 3
_INSERT = "INSERT INTO words (rowid, text) VALUES (?, ?)"
_UNSPACED_RUN = re.compile(UNSPACED.pattern + "+")


class WordMatches(NamedTuple):
    """The BM25 rank of each text that holds a term. Lower is better."""

    heads: dict[tuple[int, int], float]
    """The ranks by the request's index and the part of its head: 0 URL, 1 request headers, 2 response headers."""
    bodies: dict[int, float]
    """The ranks by the body's id."""


class WordIndex:
    def __init__(self, store: ExchangeStore, folder: IndexFolder, body_limit: int) -> None:
        """`body_limit` is how many bytes of each body are indexed, or 0 for all."""

        def build(draft: Path) -> None:
            with closing(sqlite_files.open_draft(draft / _FILE, page_size=4096)) as db:
                db.execute("CREATE VIRTUAL TABLE words USING fts5(text, content='')")
                _index_heads(store, db)
                _index_bodies(store, db, body_limit)
                db.commit()

        self._db = sqlite_files.open_read_only(folder.part("words", [store.path], build, body_limit) / _FILE)

    def close(self) -> None:
        self._db.close()

    def find(self, term: str) -> WordMatches:
        """Look up a word or a phrase. One that ends in `*` is a prefix."""
        matches = WordMatches({}, {})
        for row, rank in self._db.execute("SELECT rowid, rank FROM words WHERE words MATCH ?", (_quoted(term),)):
            if row > 0:
                matches.bodies[row] = rank
            else:
                index, part = divmod(-row - 1, _PARTS_PER_HEAD)  # the inverse of `_head_row`
                matches.heads[index, part] = rank
        return matches


def _quoted(term: str) -> str:
    """Return the term as an FTS5 phrase, so that nothing in it is read as query syntax."""
    escaped = term.replace('"', '""').replace("\0", " ")
    if term.endswith("*"):
        return f'"{escaped}"*'
    return f'"{escaped}"'


def _head_row(index: int, part: int) -> int:
    return -(index * _PARTS_PER_HEAD + part + 1)


def _index_heads(store: ExchangeStore, db: sqlite3.Connection) -> None:
    # FTS5 is fast only if the row ids rise. Those of heads are negative, so the requests and their parts go backwards.
    query = "SELECT idx, url, request, response FROM exchanges JOIN heads USING (idx) ORDER BY idx DESC"
    for index, url, request_headers, response_headers in store._db.execute(query):
        rows = [
            (_head_row(index, _RESPONSE_HEADERS), _spaced(_with_decoded_lines(response_headers))),
            (_head_row(index, _REQUEST_HEADERS), _spaced(_with_decoded_lines(request_headers))),
            (_head_row(index, _URL), _spaced(_with_decoded_lines(url))),
        ]
        db.executemany(_INSERT, rows)


def _with_decoded_lines(text: str) -> str:
    """Return the text, followed by a decoded copy of each line that has percent escapes."""
    if "%" not in text:
        return text
    decoded = [unquote(line) for line in text.split("\n") if "%" in line]
    return "\n".join([text, *decoded])


def _index_bodies(store: ExchangeStore, db: sqlite3.Connection, limit: int) -> None:
    last_id = store._value("SELECT coalesce(max(id), 1) FROM bodies")
    for body_id, data, readable in store.searchable_bodies():
        progress.report("indexing words", body_id / last_id)
        text = readable or data  # `readable` is the body's decoded text, and is None where the bytes serve as they are
        if limit:
            text = text[:limit]
        db.execute(_INSERT, (body_id, _spaced(to_text(text, "text/plain; charset=utf-8"))))


def _spaced(text: str) -> str:
    """Put spaces around what is written without any, so that `iPhone` in `购买iPhone手机` is a word of its own."""
    if text.isascii():
        return text
    return _UNSPACED_RUN.sub(r" \g<0> ", text)
