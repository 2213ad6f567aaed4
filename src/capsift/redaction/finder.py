"""Finds secrets in text: known ones in every spelling, others by shape and entropy."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick

from capsift.codecs.search import plain_forms, unescaped, views
from capsift.codecs.views import View

from .names import suspicion_of
from .patterns import KNOWN_FORMAT, random_spans, reads_as_words

_ANCHOR = 24
_OPENING = 12
_TOKEN = re.compile(rb"[A-Za-z0-9+/_-]+={0,2}")
_JOINED_BEFORE = re.compile(rb"[A-Za-z0-9]\Z|[0-9]\.\Z")
_AFTER_A_NAME = re.compile(rb"""\\*["']?\s?[:=]""")
_PLACES = (b"form:", b"json:", b"query:", b"multipart:", b'name="')
_JOINED_AFTER = re.compile(rb"[A-Za-z0-9]|\.[0-9]")


class Hit(NamedTuple):
    """A secret as one view reads it."""

    view: View
    start: int
    end: int
    value: str


class Span(NamedTuple):
    start: int
    end: int
    value: str


class KnownSecrets:
    """Some secrets, ready to be searched for all at once. The automaton holds only their ends, to stay small."""

    def __init__(self, values: Iterable[str]) -> None:
        self._by_ending: dict[bytes, dict[int, dict[bytes, str]]] = {}
        self._by_opening: dict[bytes, bytes] = {}
        self.longest = 0
        for value in sorted(values):
            for position, form in enumerate(plain_forms(value) if value else ()):
                forms = self._by_ending.setdefault(form[-_ANCHOR:], {}).setdefault(len(form), {})
                if form and (position == 0 or form not in forms):
                    forms[form] = value
            token = value.encode()
            self.longest = max(self.longest, len(token))
            if len(token) > _OPENING and _TOKEN.fullmatch(token) and not reads_as_words(value[:_OPENING]):
                self._by_opening[token[:_OPENING]] = token
        self._anchors = [anchor for anchor in {*self._by_ending, *self._by_opening} if anchor]
        self._automaton = BytesAhoCorasick(self._anchors) if self._anchors else None

    def hits(self, view: View) -> Iterator[Hit]:
        data = view.data
        found = self._automaton.find_matches_as_indexes(data, overlapping=True) if self._automaton else []
        for number, start, end in found:
            anchor = self._anchors[number]
            for size, forms in self._by_ending.get(anchor, {}).items():
                if size <= end and (value := forms.get(data[end - size : end])) and _stands_out(view, end - size, end):
                    yield Hit(view, end - size, end, value)
            if (whole := self._by_opening.get(anchor)) and not data[start - 1 : start].isalnum():
                # The start of a token, as a log line or a body that was cut short would have it.
                stop = start + _shared_length(whole, data[start : start + len(whole)])
                if stop < start + len(whole) and not data[stop : stop + 1].isalnum():
                    yield Hit(view, start, stop, data[start:stop].decode())


def _shared_length(one: bytes, other: bytes) -> int:
    """Of the start that they have in common."""
    shorter = min(len(one), len(other))
    return next((at for at in range(shorter) if one[at] != other[at]), shorter)


def _stands_out(view: View, start: int, end: int) -> bool:
    """A short secret, a word or a number may be part of something else by chance; it counts only on its own."""
    data = view.data
    found = data[start:end]
    if found.isalpha() and suspicion_of(found.decode()) and _is_a_name(data, start, end):
        return False  # hiding the name of the field too would tell that the password is "password"
    if len(found) >= (12 if found.isalpha() or found.isdigit() else 6):
        return True
    if view.recoded and len(found) < 4:
        return False
    return not _JOINED_BEFORE.search(data[max(start - 2, 0) : start]) and not _JOINED_AFTER.match(data, end)


def _is_a_name(data: bytes, start: int, end: int) -> bool:
    return bool(_AFTER_A_NAME.match(data, end) or data.endswith(_PLACES, 0, start))


class SecretFinder:
    def __init__(self, min_length: int, min_bits: float) -> None:
        self.known: list[KnownSecrets] = []
        self._min_length, self._min_bits = min_length, min_bits

    def named_hits(self, data: bytes) -> Iterator[Hit]:
        """Known secrets and well-known formats, in any view."""
        for view in views(data):
            for secrets in self.known:
                yield from secrets.hits(view)
            if not view.recoded and len(view.data) >= 16:
                for match in KNOWN_FORMAT.finditer(view.data):
                    yield Hit(view, match.start(), match.end(), match.group().decode())

    def random_hits(self, data: bytes) -> Iterator[Hit]:
        *_, view = unescaped(View(data))
        text = view.data.decode("latin-1")
        for start, end in random_spans(text, self._min_length, self._min_bits):
            yield Hit(view, start, end, text[start:end])

    def spans(self, data: bytes, *, by_entropy: bool = True) -> list[Span]:
        """What to hide, in order and without overlaps."""
        spans = _merged(map(_span, self.named_hits(data)))
        if by_entropy and len(data) >= self._min_length:
            spans = _merged([*spans, *map(_span, self.random_hits(blanked(data, spans)))])
        return spans


def blanked(data: bytes, spans: Iterable[Span], filler: bytes = b" ") -> bytes:
    """With the filler for each byte of the spans, so that all else keeps its place."""
    rest = bytearray(data)
    for start, end, _ in spans:
        rest[start:end] = filler * (end - start)
    return bytes(rest)


def _span(hit: Hit) -> Span:
    start, end, _ = hit.view.locate(hit.start, hit.end)
    return Span(start, end, hit.value)


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end, -len(span.value))):
        covered = merged[-1].end if merged else 0
        if span.end > covered:
            merged.append(span._replace(start=max(span.start, covered)))
    return merged
