"""A value to look for, in every spelling and as a digest."""

import base64
import hashlib
import html.entities
import json
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from capsift.codecs.search import plain_forms, views
from capsift.codecs.views import MAX_BASE64_DEPTH

DIGESTS = ("md5", "sha1", "sha256")
MIN_LENGTH = 4
_ANCHOR = 16
_WIDEST_SPELLING = 16
# Below this length, a value that `-` or `_` joins to more text is part of another value.
_BEYOND_CHANCE = 16
_ALPHANUMERIC = re.compile(rb"[A-Za-z0-9]+")


class Sighting(NamedTuple):
    via: tuple[str, ...]
    spelled: bytes
    """The text that spells it."""
    is_digest: bool


class Target:
    """`anchors` are short literals, one of which is in any spelling, so that a fast scan can rule out most text."""

    def __init__(self, value: str) -> None:
        self.value = value
        self._forms = plain_forms(value)
        self._digests = {name: hashlib.new(name, value.encode(), usedforsecurity=False).digest() for name in DIGESTS}
        anchors = {anchor for form in self._forms for anchor in _anchors(form)}
        for digest in self._digests.values():
            digits = digest.hex().encode()[:_ANCHOR]
            anchors |= {digits, digits.upper(), _longest_run(base64.b64encode(digest))}
        self.anchors = sorted(filter(None, anchors))
        self._automaton = BytesAhoCorasick(self.anchors, matchkind=MatchKind.LeftmostFirst)

    def may_be_in(self, data: bytes) -> bool:
        return bool(self._automaton.find_matches_as_indexes(data))

    def sighting(self, data: bytes) -> Sighting | None:
        """The plainest whole occurrence in the text."""
        return min(self._sightings(data), key=lambda seen: (seen.is_digest, len(seen.via)), default=None)

    def _sightings(self, data: bytes) -> Iterator[Sighting]:
        for window in self._windows(data):
            if seen := next(self._in_window(window), None):
                yield seen
                if not seen.via:
                    return

    def _windows(self, data: bytes) -> Iterator[bytes]:
        """The stretches around the anchors, wide enough that no spelling reaches an edge."""
        reach = _WIDEST_SPELLING * len(self._forms[0]) + 256
        start = end = -1
        for _, first, last in self._automaton.find_matches_as_indexes(data):
            if first - reach > end or start < 0:
                if start >= 0:
                    yield data[start:end]
                start = max(first - reach, 0)
            end = last + reach
        if start >= 0:
            yield data[start:end]

    def _in_window(self, window: bytes) -> Iterator[Sighting]:
        for view in views(window):
            for form in self._forms:
                at = view.data.find(form)
                while at >= 0 and not _is_whole(view.data, at, at + len(form)):
                    at = view.data.find(form, at + 1)
                if at >= 0:
                    start, end, via = view.locate(at, at + len(form))
                    yield Sighting(via, window[start:end], False)
            for name, digest in self._digests.items() if view.recoded else ():
                if (at := view.data.find(digest)) >= 0:
                    start, end, via = view.locate(at, at + len(digest))
                    yield Sighting((*via[:-1], f"{name}-{via[-1]}"), window[start:end], True)


def _is_whole(data: bytes, start: int, end: int) -> bool:
    edges = (
        (data[start : start + 1], data[max(start - 2, 0) : start][::-1]),
        (data[end - 1 : end], data[end : end + 2]),
    )
    for own, beyond in edges:
        neighbour, next_one = beyond[:1], beyond[1:]
        if own.isalnum() and neighbour.isalnum():
            return False
        is_hyphenated = neighbour in (b"-", b"_") and next_one.isalnum()
        is_decimal = neighbour == b"." and own.isdigit() and next_one.isdigit()
        if (is_hyphenated or is_decimal) and own.isalnum() and end - start < _BEYOND_CHANCE:
            return False
    return True


def _longest_run(data: bytes) -> bytes:
    """Letters and digits, which escaping leaves alone. The end is kept, since tokens of one kind share their start."""
    return max(_ALPHANUMERIC.findall(data), key=len, default=b"")[-_ANCHOR:]


def _anchors(form: bytes) -> Iterator[bytes]:
    run, text = _longest_run(form), form.decode(errors="ignore")
    if len(run) < MIN_LENGTH and text.encode() != form:  # in a legacy character set, and so in a form
        first = next(at for at, byte in enumerate(form) if byte > 127)
        start = form[first : first + 4]
        yield from (start, quote(start, safe="").encode(), quote(start, safe="").lower().encode())
        return
    if len(run) >= MIN_LENGTH:
        piece, inside = run.decode(), [run]
    else:
        piece = next((character for character in text if not character.isascii()), run.decode() or text[:1])
        inside = [spelling.encode()[:_ANCHOR] for spelling in (text, quote(text, safe=""), json.dumps(text)[1:-1])]
    yield from _escaped(piece)
    yield from (inside[0].hex().encode(), inside[0].hex().upper().encode())
    for depth in range(MAX_BASE64_DEPTH):
        inside = [_longest_run(stable) for data in inside for stable in _base64_cores(data)]
        for letters in inside:
            half = len(letters) // 2
            # Where base64 is wrapped in lines, one half is whole.
            yield from (letters[:half], letters[half:]) if half >= 5 and not depth else [letters]


def _escaped(piece: str) -> Iterator[bytes]:
    """The piece, and how it starts when every character of it is escaped."""
    yield piece.encode()
    start = piece[:MIN_LENGTH]
    units = re.findall("....", start.encode("utf-16-be").hex())
    for case in (str.lower, str.upper):
        percent = "".join(f"%{case(f'{byte:02x}')}" for byte in start.encode())
        yield percent.encode()
        yield "".join(f"\\u{case(unit)}" for unit in units[: None if start.isascii() else 1]).encode()
        yield "".join(f"&#x{case(f'{ord(character):x}')};" for character in start).encode()
        if not start.isascii():
            yield from (percent.replace("%", "%25").encode(), f"%5Cu{case(units[0])}".encode())
    yield "".join(f"&#{ord(character)};" for character in start).encode()
    if start and (name := html.entities.codepoint2name.get(ord(start[0]))):
        yield f"&{name};".encode()


def _base64_cores(data: bytes) -> Iterator[bytes]:
    """For each of the three alignments, the base64 letters that depend on `data` alone."""
    for lead in range(3):
        yield base64.b64encode(bytes(lead) + data)[-(-lead * 4 // 3) : (lead + len(data)) * 4 // 3]
