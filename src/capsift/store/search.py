"""Text, regex, word and header search over a capture's exchanges."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote_plus

from capsift import progress
from capsift.cache import IndexFolder
from capsift.content.text import to_text
from capsift.errors import InvalidParameter

from .filters import compile_regex
from .reader import ExchangeStore
from .regex_scan import RegexScanner

Mode = Literal["text", "words", "regex", "header"]
Scope = Literal["all", "url", "req_headers", "resp_headers", "req_body", "resp_body"]

_HEAD_SCOPES: tuple[Scope, ...] = ("url", "req_headers", "resp_headers")
_BODY_SCOPES: dict[str, Scope] = {"request": "req_body", "response": "resp_body"}
_HEADS = "SELECT idx, url, request, response FROM exchanges JOIN heads USING (idx)"
# The word index cannot part scripts that are written without spaces.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")


class Place(NamedTuple):
    scope: Scope
    body_id: int = 0


class Match(NamedTuple):
    text: str
    start: int
    end: int


class Search:
    """`found` maps each matching exchange, best or first first, to the places that match."""

    def __init__(
        self, store: ExchangeStore, folder: IndexFolder, word_index_limit: int, query: str, mode: Mode, scope: Scope
    ) -> None:
        if not query.strip():
            raise InvalidParameter("The query is empty. Give text to look for.")
        self._store, self._folder, self._word_index_limit = store, folder, word_index_limit
        self._scopes = {*_HEAD_SCOPES, *_BODY_SCOPES.values()} if scope == "all" else {scope}
        self._store.db.create_function("unquoted", 1, lambda text: unquote_plus(text).encode())
        if mode == "words":
            terms = [phrase or word for phrase, word in re.findall(r'"([^"]+)"|(\S+)', query)]
            words = [word for term in terms for word in re.findall(r"[^\W_]+", term)]
            self._regex = compile_regex("(?i)" + "|".join(words))
            self.found = self._ranked([term for term in terms if re.search(r"[^\W_]", term)])
            return
        if mode == "header":
            self._scopes &= {"req_headers", "resp_headers"}
            if not self._scopes:
                raise InvalidParameter("mode=header searches headers. Use scope all, req_headers or resp_headers.")
            query = rf"(?im)^\Q{query.strip().rstrip(':').replace(chr(92), '')}\E: .*"
        self._regex = compile_regex(query, literal=mode == "text")
        self.found = self._scan(self._regex)

    def _scan(self, regex: Any) -> dict[int, list[Place]]:
        found: dict[int, list[Place]] = defaultdict(list)
        with RegexScanner(regex) as scanner:
            for scope in (scope for scope in _HEAD_SCOPES if scope in self._scopes):
                for index in scanner.matching(self._store.db.execute(_head_query(scope))):
                    found[index].append(Place(scope))
            if self._scopes - set(_HEAD_SCOPES):
                for index, place in self._body_places(scanner.matching(self._store.searchable_bodies())):
                    found[index].append(place)
        return dict(sorted(found.items()))

    def _body_places(self, body_ids: list[int]) -> Iterator[tuple[int, Place]]:
        for index, side, _, body_id in self._store.holders(body_ids):
            if _BODY_SCOPES[side] in self._scopes:
                yield index, Place(_BODY_SCOPES[side], body_id)

    def _ranked(self, terms: list[str]) -> dict[int, list[Place]]:
        """The exchanges that have every term somewhere, by BM25."""
        if not terms:
            raise InvalidParameter("The query holds no word. Use mode=text to look for punctuation.")
        limit = self._word_index_limit
        folder = self._folder.part("words", [self._store.path], lambda f: _index_words(self._store, f, limit), limit)
        scores: list[dict[int, float]] = []
        places: dict[int, list[Place]] = defaultdict(list)
        with closing(sqlite3.connect(f"{(folder / 'words.db').as_uri()}?mode=ro", uri=True)) as words:
            for term in terms:
                scores.append(defaultdict(float))
                for index, place, score in self._term_hits(words, term):
                    scores[-1][index] += score
                    places[index].append(place)
        common = set(scores[0]).intersection(*scores[1:])
        return {index: places[index] for index in sorted(common, key=lambda i: (sum(s[i] for s in scores), i))}

    def _term_hits(self, words: sqlite3.Connection, term: str) -> Iterator[tuple[int, Place, float]]:
        if _UNSPACED.search(term):
            scanned = self._scan(compile_regex(term, literal=True))
            yield from ((index, place, -1.0) for index, places in scanned.items() for place in places)
            return
        phrase = '"' + term.replace('"', '""').replace("\0", " ") + '"' + ("*" if term.endswith("*") else "")
        ranks = dict(words.execute("SELECT rowid, rank FROM words WHERE words MATCH ?", (phrase,)))
        for row, rank in ranks.items():
            index, part = divmod(-row - 1, len(_HEAD_SCOPES))
            if row < 0 and _HEAD_SCOPES[part] in self._scopes:
                yield index, Place(_HEAD_SCOPES[part]), rank
        for index, place in self._body_places([row for row in ranks if row > 0]):
            yield index, place, ranks[place.body_id]

    def first_match(self, index: int) -> Match:
        """The text of the exchange's first matching place, and where in it the match lies."""
        scope, body_id = self.found[index][0]
        if body_id:
            readings = self._store.rows("SELECT readable, data FROM bodies WHERE id = ?", (body_id,))[0]
        else:
            readings = self._store.rows(f"{_head_query(scope)} WHERE idx = ?", (index,))[0][1:]
        for data in filter(None, readings):
            if match := self._regex.search(data):
                text, start, end = (
                    part.decode(errors="replace") for part in (data, data[: match.start()], data[: match.end()])
                )
                return Match(text, len(start), len(end))
        return Match("", 0, 0)


def _head_query(scope: Scope) -> str:
    """Index, text, and the text with percent escapes undone if it has any."""
    table, column = (
        ("exchanges", "url") if scope == "url" else ("heads", "request" if scope == "req_headers" else "response")
    )
    is_escaped = f"instr({column}, '%')" + " OR instr(url, '+')" * (scope == "url")
    return f"SELECT idx, CAST({column} AS BLOB), CASE WHEN {is_escaped} THEN unquoted({column}) END FROM {table}"


def _index_words(store: ExchangeStore, folder: Path, body_limit: int) -> None:
    """Bodies are rows from 1 by their id, and the three parts of each head are rows from -1 down."""
    with closing(sqlite3.connect(folder / "words.db")) as words:
        words.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            "CREATE VIRTUAL TABLE words USING fts5(text, content='')"
        )
        insert = "INSERT INTO words (rowid, text) VALUES (?, ?)"
        for index, url, *headers in store.db.execute(f"{_HEADS} ORDER BY idx DESC"):
            parts = list(enumerate([unquote_plus(url), *headers], index * len(_HEAD_SCOPES) + 1))
            words.executemany(insert, [(-row, text) for row, text in reversed(parts)])
        bodies = store.rows("SELECT coalesce(max(id), 1) FROM bodies")[0][0]
        for body_id, data, readable in store.searchable_bodies():
            progress.report("indexing words", body_id / bodies)
            words.execute(
                insert, (body_id, to_text((readable or data)[: body_limit or None], "text/plain; charset=utf-8"))
            )
        words.commit()
