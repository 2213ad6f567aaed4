"""Reads text through every registered encoding, to find a value however it is encoded.

Tracing and masking both search these views, so that what one can find the other can hide. Time and memory are linear
in the text.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from .codec import CODECS
from .decoded_views import View
from .unescaping import UnescapedView, unescaper_for

MAX_ESCAPE_ROUNDS = 4

# A value of at least this many bytes is also sought with spaces for its plus signs.
_SHORTEST_WITH_LOST_PLUS = 8
# A UUID or a digest, which may be written in either case.
_HEX_ID = re.compile(r"[0-9A-Fa-f-]{32,}")
# A form is sent in its page's character set, and does not say which that is.
_FORM_CHARSETS = ("gb18030", "big5", "cp932", "euc_jp", "cp949", "cp1251", "cp1252", "latin-1")


def unescaped(view: View) -> list[View]:
    """Return the view, followed by what it reads as after each round of undoing escapes."""
    unescaper = unescaper_for(CODECS.escapes)
    rounds = [view]
    while len(rounds) <= MAX_ESCAPE_ROUNDS:
        data = unescaper.undo(view.data)
        if data == view.data:
            break
        view = UnescapedView(view, data, unescaper)
        rounds.append(view)
    return rounds


def fully_unescaped(data: bytes) -> View:
    """Return the view in which the text has no escapes left."""
    return unescaped(View(data))[-1]


def views(data: bytes) -> Iterator[View]:
    """Yield every view of the text, the plainest first."""
    return _views_of(View(data), 0)


def _views_of(outer: View, depth: int) -> Iterator[View]:
    """Yield `outer` and its decoded views.

    `depth` is the number of alphabet encodings, such as base64 or hex, that were undone to get `outer`.
    """
    yield outer  # a search often ends here
    rounds = unescaped(outer)
    yield from rounds[1:]
    without_escapes = rounds[-1]
    for codec in CODECS.searched_alphabets:
        if depth > codec.max_depth:
            continue
        try:
            for view in codec.views(without_escapes):
                if view.may_hold_encodings():
                    yield from _views_of(view, depth + 1)
                else:
                    yield view
        except Exception as error:
            CODECS.report_failure(codec.name, error)


def plain_forms(value: str) -> list[bytes]:
    """Return what a value may read as in a view: itself, unescaped, as HTML forms send it, and hex in either case."""
    data = value.encode()
    spellings = [view.data for view in unescaped(View(data))]
    spellings.append(data.replace(b" ", b"+"))
    if len(data) >= _SHORTEST_WITH_LOST_PLUS:  # a form that does not escape its plus signs is decoded with spaces
        spellings.append(data.replace(b"+", b" "))
    if _HEX_ID.fullmatch(value):
        spellings += [data.lower(), data.upper()]
    if not value.isascii():
        for charset in _FORM_CHARSETS:
            with suppress(UnicodeError):
                spellings.append(value.encode(charset))
    return list(dict.fromkeys(spellings))
