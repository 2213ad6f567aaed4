"""Text, regex, word and header search over a capture's exchanges. A *head* is an exchange's URL and headers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

from capsift import progress
from capsift.cache import IndexFolder
from capsift.content.decoder_input import Content
from capsift.errors import InvalidParameter
from capsift.model import Side, WebSocketMessage
from capsift.redaction.collector import JOINED_MESSAGES

from .caller_regexes import compile_regex
from .percent_decoded_search import decoded_forms, offset_as_written
from .reader import ExchangeStore
from .regex_scan import RegexScanner
from .request_rows import RequestRow, request_row
from .schema import BODY
from .search_terms import UNSPACED, WORD, WholeTermFinder, terms_of
from .word_index import WordIndex

Mode = Literal["text", "words", "regex", "header"]
Scope = Literal["all", "url", "req_headers", "resp_headers", "req_body", "resp_body"]

# In the order of the parts of a head in the word index.
_HEAD_SCOPES: tuple[Scope, ...] = ("url", "req_headers", "resp_headers")
_BODY_SCOPES: dict[str, Scope] = {"request": "req_body", "response": "resp_body"}
# Each selects a request's index and that part of its head.
_HEAD_QUERIES: dict[Scope, str] = {
    "url": "SELECT idx, CAST(url AS BLOB) FROM exchanges",
    "req_headers": "SELECT idx, CAST(request AS BLOB) FROM heads",
    "resp_headers": "SELECT idx, CAST(response AS BLOB) FROM heads",
}
# Each selects that part of many heads as one text, joined by line breaks.
_JOINED_HEAD_QUERIES: dict[Scope, str] = {
    "url": "SELECT CAST(group_concat(url, char(10)) AS BLOB) FROM exchanges",
    "req_headers": "SELECT CAST(group_concat(request, char(10)) AS BLOB) FROM heads",
    "resp_headers": "SELECT CAST(group_concat(response, char(10)) AS BLOB) FROM heads",
}
_ROWS_JOINED = 500
# A term in a script without spaces is found by a scan, which gives no BM25 rank, so all its matches get this one.
_UNSPACED_RANK = -1.0

_FindSpan = Callable[[bytes], tuple[int, int] | None]
"""Returns the start and the end of the first match in a text, or None."""


@dataclass(frozen=True)
class SearchHit:
    """A request that matches a search."""

    request: RequestRow
    scopes: list[Scope]
    """The parts of the exchange that match."""
    text: str
    """The whole text of the first of those parts."""
    start: int
    """Where in `text` the first match starts."""
    end: int
    content: Content | None = None
    """The body or the WebSocket message that matches."""
    is_in_raw_bytes: bool = False
    """Whether `text` is that body as it was sent, since its decoded form does not match."""
    messages: Sequence[WebSocketMessage] = ()
    """All messages of the request's WebSocket, if the match is in them."""
    message_number: int | None = None
    """The message that matches. None if the match is in a text that several of them make."""


class _Match(NamedTuple):
    """A range of bytes in a text."""

    text: bytes
    start: int
    end: int
    is_in_raw_bytes: bool = False
    """Whether `text` is a body's raw bytes, though the body also has a decoded text, in which nothing matched."""


class _Place(NamedTuple):
    """A part of an exchange in which a search found a match."""

    scope: Scope
    body_id: int = 0
    """0 for the URL and the headers."""
    number: int = BODY
    """A WebSocket message's number, or `JOINED_MESSAGES` for the text that several make, or else `BODY`."""


class Search:
    """One search, which runs in the constructor. Raises InvalidParameter for a query that is empty or not valid."""

    def __init__(
        self, store: ExchangeStore, folder: IndexFolder, word_index_limit: int, query: str, mode: Mode, scope: Scope
    ) -> None:
        """`word_index_limit` is how many bytes of each body a search for words covers, or 0 for all."""
        if not query.strip():
            raise InvalidParameter("The query is empty. Give text to look for.")
        self._store = store
        self._scopes = _scopes_to_search(scope, mode)
        self._mode = mode
        self._regex = _regex_for(query, mode)
        self._finders: list[_FindSpan] = [self._span_of_regex]
        """The ways to locate a hit's match, the best first."""
        if mode == "words":
            terms = terms_of(query)
            self._finders.insert(0, WholeTermFinder(terms).span_in)
            with closing(WordIndex(store, folder, word_index_limit)) as words:
                self._places = self._ranked(words, terms)
        else:
            self._places = self._scan(self._regex)
        self.indexes = list(self._places)
        """The matching requests: the best first in a search for words, and otherwise in index order."""

    def _scan(self, regex: Any) -> dict[int, list[_Place]]:
        """Return the places that match, by request, in index order."""
        places: dict[int, list[_Place]] = defaultdict(list)
        with RegexScanner(regex) as scanner:
            for scope in _HEAD_SCOPES:
                if scope in self._scopes:
                    for index in scanner.matching(self._heads_worth_searching(scope, scanner)):
                        places[index].append(_Place(scope))
            if self._scopes.intersection(_BODY_SCOPES.values()):
                for index, place in self._body_places(scanner.matching(self._store.searchable_bodies())):
                    places[index].append(place)
        return dict(sorted(places.items()))

    def _heads_worth_searching(self, scope: Scope, scanner: RegexScanner) -> Iterator[tuple[int, bytes, None]]:
        """Yield `(index, text, None)` for this part of each head that may match, as written and then decoded.

        The None stands for the second text that the scanner accepts in a row, which only a body has.

        Fetching a row takes much longer than searching its text. So the heads are first searched in blocks, each
        joined into one text, and only the rows of a block that may match are fetched.
        """
        in_block = "WHERE idx BETWEEN ? AND ?"
        for block in self._index_blocks():
            joined = self._store._value(f"{_JOINED_HEAD_QUERIES[scope]} {in_block}", block)
            if not any(map(scanner.may_match_any, self._head_forms(joined or b""))):
                continue
            for index, text in self._store._db.execute(f"{_HEAD_QUERIES[scope]} {in_block}", block):
                for form in self._head_forms(text):
                    yield index, form, None

    def _index_blocks(self) -> Iterator[tuple[int, int]]:
        """Yield the first and the last index of each block of `_ROWS_JOINED` requests."""
        first = self._store._value("SELECT min(idx) FROM exchanges")
        while first is not None:
            progress.checkpoint()
            last = first + _ROWS_JOINED - 1
            yield first, last
            first = self._store._value("SELECT min(idx) FROM exchanges WHERE idx > ?", (last,))

    def _head_forms(self, written: bytes) -> list[bytes]:
        """Return the forms in which a URL or headers are searched, the written one first."""
        if self._mode == "header":  # decoded, a value with `%0A` would seem to start another header
            return [written]
        return [written, *decoded_forms(written)]

    def _body_places(self, body_ids: list[int]) -> Iterator[tuple[int, _Place]]:
        """Yield the request and the place of each occurrence of these bodies that is within the scope."""
        # The joined text of a WebSocket's messages comes first, since it makes a better snippet than one piece.
        holders = sorted(self._store.holders(body_ids), key=_is_joined_messages, reverse=True)
        for index, side, number, body_id in holders:
            if _BODY_SCOPES[side] in self._scopes:
                yield index, _Place(_BODY_SCOPES[side], body_id, number)

    def _ranked(self, words: WordIndex, terms: list[str]) -> dict[int, list[_Place]]:
        """Return the places of the requests that have every term somewhere, the best by BM25 first."""
        places: dict[int, list[_Place]] = defaultdict(list)
        ranks: dict[int, float] = defaultdict(float)
        indexes_by_term = []
        for term in terms:
            indexes = set()
            for index, place, rank in self._occurrences(words, term):
                indexes.add(index)
                places[index].append(place)
                ranks[index] += rank
            indexes_by_term.append(indexes)
        with_every_term = set.intersection(*indexes_by_term)
        best_first = sorted(with_every_term, key=lambda index: (ranks[index], index))
        return {index: places[index] for index in best_first}

    def _occurrences(self, words: WordIndex, term: str) -> Iterator[tuple[int, _Place, float]]:
        """Return the request, place and rank of each occurrence of a term. A lower rank is better."""
        if UNSPACED.search(term):
            return self._scanned_occurrences(term)
        return self._indexed_occurrences(words, term)

    def _scanned_occurrences(self, term: str) -> Iterator[tuple[int, _Place, float]]:
        text = term.rstrip("*")  # a scan finds a prefix as it finds any substring
        for index, places in self._scan(compile_regex(text, literal=True)).items():
            for place in places:
                yield index, place, _UNSPACED_RANK

    def _indexed_occurrences(self, words: WordIndex, term: str) -> Iterator[tuple[int, _Place, float]]:
        matches = words.find(term)
        for (index, part), rank in matches.heads.items():
            if _HEAD_SCOPES[part] in self._scopes:
                yield index, _Place(_HEAD_SCOPES[part]), rank
        for index, place in self._body_places(list(matches.bodies)):
            yield index, place, matches.bodies[place.body_id]

    def scopes_of(self, index: int) -> list[Scope]:
        """Return the parts that match in one of `indexes`."""
        return list(dict.fromkeys(place.scope for place in self._places[index]))

    def hit(self, index: int) -> SearchHit:
        """Return the details of one of `indexes`."""
        request = request_row(self._store, index)
        scopes = self.scopes_of(index)
        place = self._places[index][0]
        match = self._best_match(index, place)
        if match is None:  # the word index may match where the regex does not, since it ignores accents
            return SearchHit(request, scopes, text="", start=0, end=0)
        hit = SearchHit(
            request,
            scopes,
            _decoded(match.text),
            # The match has offsets in bytes, and the hit has them in characters.
            start=len(_decoded(match.text[: match.start])),
            end=len(_decoded(match.text[: match.end])),
            content=self._content(index, place),
            is_in_raw_bytes=match.is_in_raw_bytes,
        )
        return self._with_messages(hit, place.number)

    def _with_messages(self, hit: SearchHit, number: int) -> SearchHit:
        """Return the hit with its WebSocket's messages, if `number` says that the match is in those."""
        if number == BODY:
            return hit
        messages = self._store.get(hit.request.index).messages
        return replace(hit, messages=messages, message_number=None if number == JOINED_MESSAGES else number)

    def _content(self, index: int, place: _Place) -> Content | None:
        """Return the body or the WebSocket message at this place, or None for the URL and the headers."""
        if not place.body_id:
            return None
        if place.number == BODY:
            side: Side = "request" if place.scope == _BODY_SCOPES["request"] else "response"
            return Content.of(self._store.get(index).side(side))
        return Content(self._store._value("SELECT data FROM bodies WHERE id = ?", (place.body_id,)))

    def _span_of_regex(self, text: bytes) -> tuple[int, int] | None:
        found = self._regex.search(text)
        return found.span() if found else None

    def _best_match(self, index: int, place: _Place) -> _Match | None:
        for find in self._finders:
            match = self._match_in_body(place, find) if place.body_id else self._match_in_head(index, place, find)
            if match:
                return match
        return None

    def _match_in_body(self, place: _Place, find: _FindSpan) -> _Match | None:
        """Return the first match in the body's decoded text, if it has one, or else in its bytes."""
        ((readable, data),) = self._store._rows("SELECT readable, data FROM bodies WHERE id = ?", (place.body_id,))
        if readable and (span := find(readable)):
            return _Match(readable, *span)
        if span := find(data):
            return _Match(data, *span, is_in_raw_bytes=bool(readable))
        return None

    def _match_in_head(self, index: int, place: _Place, find: _FindSpan) -> _Match | None:
        """Return the first match in the URL or the headers, as a range of their written text.

        A decoded form is never given out, since decoding alters a secret with `+` or `%`, which masking then misses.
        """
        ((_index, written),) = self._store._rows(f"{_HEAD_QUERIES[place.scope]} WHERE idx = ?", (index,))
        if span := find(written):
            return _Match(written, *span)
        for form in decoded_forms(written):
            if span := find(form):
                start, end = (offset_as_written(written, offset) for offset in span)
                return _Match(written, start, end)
        return None


def _is_joined_messages(holder: tuple[int, Side, int, int]) -> bool:
    _index, _side, number, _body_id = holder
    return number == JOINED_MESSAGES


def _decoded(data: bytes) -> str:
    return data.decode(errors="replace")


def _scopes_to_search(scope: Scope, mode: Mode) -> set[Scope]:
    """Return the scopes that `scope` stands for. Raises InvalidParameter if it does not fit the mode."""
    if mode not in get_args(Mode):
        raise InvalidParameter(f"mode must be one of {', '.join(get_args(Mode))}.")
    if scope not in get_args(Scope):
        raise InvalidParameter(f"scope must be one of {', '.join(get_args(Scope))}.")
    scopes = {scope}
    if scope == "all":
        scopes = set(_HEAD_SCOPES).union(_BODY_SCOPES.values())
    if mode == "header":
        scopes &= {"req_headers", "resp_headers"}
        if not scopes:
            raise InvalidParameter("mode=header searches headers. Use scope all, req_headers or resp_headers.")
    return scopes


def _regex_for(query: str, mode: Mode) -> Any:
    """Return the regex that finds a match in a text. In a search for words, any one of them matches."""
    if mode == "words":
        return compile_regex("(?i)" + "|".join(WORD.findall(query)))
    if mode == "header":
        # Between \Q and \E only a backslash means anything, and no header's name has one.
        name = query.strip().rstrip(":").replace("\\", "")
        return compile_regex(rf"(?im)^\Q{name}\E: .*")
    return compile_regex(query, literal=mode == "text")
